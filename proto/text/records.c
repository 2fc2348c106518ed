/* Tells JSON, CSV and lines of measurements apart, and hands the file to its reader. */
#include "proto/text/records.h"

#include <stdlib.h>

#include "common/memory.h"
#include "proto/text/csv.h"
#include "proto/text/json_object.h"
#include "proto/text/json_stream.h"
#include "proto/text/line_counters.h"

enum { TITLE_LINES_MAX = 100, RECOGNISE_BYTES_MAX = 1 << 20 };

enum text_form { FORM_UNREADABLE = -1, FORM_UNKNOWN, FORM_EMPTY, FORM_JSON, FORM_CSV, FORM_LINES };

static bool is_blank(const char *line)
{
    return line[strspn(line, " \t\r\n")] == '\0';
}

/* Reads up to the line that tells the form. *title_line is the first other text before it, or 0. */
static enum text_form find_form(struct text_file *file, struct text_line *line, size_t *title_line,
                                struct error *err)
{
    *title_line = 0;
    for (size_t titles = 0; titles < TITLE_LINES_MAX;) {
        const int status = text_file_read(file, line, err);

        if (status <= 0)
            return status < 0 ? FORM_UNREADABLE : *title_line ? FORM_UNKNOWN : FORM_EMPTY;

        const bool binary = memchr(line->text, '\0', line->size);
        if (!binary && text_json_starts(line->text))
            return FORM_JSON;
        if (!binary && text_line_has_counters(line->text))
            return FORM_LINES;
        if (!binary && text_csv_delimiter(line))
            return FORM_CSV;
        if (!binary && (is_blank(line->text) || text_is_comment(line->text)))
            continue;
        if (titles++ == 0)
            *title_line = line->number;
        if (binary)
            break;
    }
    return FORM_UNKNOWN;
}

bool text_records_recognise(const void *data, size_t size)
{
    struct text_line line;
    struct error ignored;
    size_t title_line;

    if (size == 0)
        return false;

    FILE *in =
        memory_checked(fmemopen((void *)data, MIN_OF(size, (size_t)RECOGNISE_BYTES_MAX), "r"));
    struct text_file *file = text_file_new(in);
    const enum text_form form = find_form(file, &line, &title_line, &ignored);
    text_file_free(file);
    fclose(in);
    return form > FORM_UNKNOWN;
}

static int read_lines(struct text_file *file, struct text_line *line, struct names *names,
                      const struct text_visitor *visitor, struct error *err)
{
    struct counter_table *table = counter_table_new(names, visitor);
    int status = 1;

    for (; status > 0; status = text_file_read(file, line, err)) {
        if (line->whole && !text_is_comment(line->text))
            counter_table_add_line(table, line->text, line->number);
        else if (!line->whole && line->ends)
            text_report(visitor, line->number, "the line is longer than 1 MiB");
    }
    counter_table_finish(table);
    return status;
}

void text_records_read(FILE *in, struct names *names, const struct text_visitor *visitor)
{
    struct text_file *file = text_file_new(in);
    struct text_line line = {0};
    struct error err;
    size_t title_line;
    const enum text_form form = find_form(file, &line, &title_line, &err);
    int status = form == FORM_UNREADABLE ? -1 : 0;

    if (form == FORM_UNKNOWN)
        text_report(visitor, title_line,
                    "this is neither JSON records nor CSV with the columns " TEXT_COUNTER_COLUMNS);
    if (form == FORM_JSON && title_line)
        text_report(visitor, title_line, "the text before line %zu is not JSON", line.number);
    if (form == FORM_JSON)
        status = text_json_read(file, &line, names, visitor, &err);
    if (form == FORM_CSV)
        status = text_csv_read(file, &line, names, visitor, &err);
    if (form == FORM_LINES)
        status = read_lines(file, &line, names, visitor, &err);
    if (status < 0)
        text_report(visitor, line.number + 1, "%s", err.message);
    text_file_free(file);
}

int text_record_parse(char *line, size_t size, struct names *names, struct text_record *record,
                      struct error *err)
{
    /* The parsers want a NUL and slack after the text, where the caller may have no room. */
    char *copy = memcpy(memory_alloc(size + 1 + TEXT_SLACK_BYTES, 1), line, size);
    char *text = copy + (strncmp(copy, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    int result = 0;

    size -= (size_t)(text - copy);
    if (strlen(text) < size || !(is_blank(text) || text_is_comment(text))) {
        const enum text_status status =
            text_json_parse(&(struct json_scanner){0}, text, size, names, record, err);

        result = status < TEXT_GOOD ? -1 : status == TEXT_GOOD;
    }
    free(copy);
    return result;
}
