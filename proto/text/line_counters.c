#include "proto/text/line_counters.h"

#include <ctype.h>
#include <string.h>

#include "common/text.h"
#include "proto/text/fields.h"

enum { CELLS_MAX = 32 };

/* Line protocol has its first "=" after a comma or space, and so outside any braces. */
static bool is_exposition(const char *line)
{
    return (isalpha((unsigned char)*line) || *line == '_') && line[strcspn(line, "{, ;\t|")] == '{';
}

bool text_line_has_counters(const char *line)
{
    const char *octets = strcasestr(line, "InOctets") ?: strcasestr(line, "OutOctets");

    if (!octets || text_is_comment(line))
        return false;
    if (is_exposition(line))
        return octets < strchr(line, '{') && strstr(line, "} "); /* or it is a CSV's header */
    return strcasestr(line, "InOctets=") || strcasestr(line, "OutOctets=");
}

/* interface,ifName=Et1 ifHCInOctets=12i,ifHCOutOctets=34i 1772460000000000000 */
static void add_line_protocol(struct counter_table *table, char *rest, size_t number)
{
    struct heading headings[CELLS_MAX] = {{.role = HOLDS_LABELS}, {.role = HOLDS_TIME}};
    char *cells[CELLS_MAX];
    struct counter_row row = {number, 2, headings, cells, ',', true};

    cells[0] = text_cut_piece(&rest, " ");
    for (char *fields = rest ? text_cut_piece(&rest, " ") : NULL;
         fields && row.count < CELLS_MAX;) {
        char *value = text_cut_piece(&fields, ",");

        headings[row.count] = heading_parse(text_cut_piece(&value, "="));
        if (!value || !*value || headings[row.count].role >= HOLDS_TIME)
            continue;

        char *last = value + strlen(value) - 1;

        if (strchr("iu\"", *last))
            *last = '\0';
        cells[row.count++] = value + (*value == '"');
    }
    cells[1] = rest;
    row.has_one_value = !counter_row_has_both_totals(&row);
    if (row.count > 2)
        counter_table_add(table, &row);
}

/* ifHCInOctets{ifName="Et1"} 1.2e+13 1772460000000 */
static void add_exposition(struct counter_table *table, char *rest, size_t number)
{
    const struct heading headings[] = {heading_parse(text_cut_piece(&rest, "}")),
                                       {.role = HOLDS_TIME}};

    if (!rest || headings[0].role >= HOLDS_LINK)
        return;
    rest = text_trim(rest);

    char *value = text_cut_piece(&rest, " ");

    counter_table_add(
        table, &(struct counter_row){number, 2, headings, (char *[]){value, rest}, ',', true});
}

void counter_table_add_line(struct counter_table *table, char *line, size_t number)
{
    line = text_trim(line);
    if (is_exposition(line))
        add_exposition(table, line, number);
    else
        add_line_protocol(table, line, number);
}
