#include "decoder/cli/table.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"
#include "common/units.h"

enum { COLUMN_GAP = 2, BAR_CELLS = 20, EIGHTHS = 8 };

/* A wider cell is printed whole, and moves only the rest of its own row. */
enum { ALIGNED_WIDTH_MAX = 64 };

struct table_column {
    enum alignment alignment;
    size_t width;
};

void table_add_column(struct table *table, const char *heading, enum alignment alignment)
{
    table->columns = memory_resize(table->columns, table->column_count + 1, sizeof *table->columns);
    table->columns[table->column_count++] = (struct table_column){.alignment = alignment};
    table_add_text(table, heading);
}

void table_add_text(struct table *table, const char *text)
{
    struct table_column *column = &table->columns[table->cell_count % table->column_count];
    char *cell = text_printable(text ? text : "-");
    const size_t width = text_width(cell);

    if (width <= ALIGNED_WIDTH_MAX)
        column->width = MAX_OF(column->width, width);
    table->cells =
        memory_reserve(table->cells, &table->cell_capacity, table->cell_count + 1, sizeof cell);
    table->cells[table->cell_count++] = cell;
}

void table_add_cell(struct table *table, const char *format, ...)
{
    char text[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    table_add_text(table, text);
}

void table_add_bytes(struct table *table, double bytes)
{
    char text[UNIT_TEXT_SIZE];

    table_add_text(table, bytes_format(bytes, text));
}

void table_add_rate(struct table *table, double bits_per_second)
{
    char text[UNIT_TEXT_SIZE];

    table_add_text(table, isfinite(bits_per_second) ? rate_format(bits_per_second, text) : NULL);
}

const char *percent_format(double part, double whole, char text[PERCENT_TEXT_SIZE])
{
    const double percent = whole > 0 ? 100 * part / whole : 0;

    if (percent > 0 && percent < 0.05)
        return "<0.1%";
    if (percent >= 99.95 && percent < 100)
        return ">99.9%";
    snprintf(text, PERCENT_TEXT_SIZE, "%.1f%%", percent);
    return text;
}

void table_add_percent(struct table *table, double part, double whole)
{
    char text[PERCENT_TEXT_SIZE];

    table_add_text(table, percent_format(part, whole, text));
}

static _Thread_local struct {
    bool given, has_unicode;
} far_terminal;

void terminal_assume_unicode(bool has_unicode)
{
    far_terminal.given = true;
    far_terminal.has_unicode = has_unicode;
}

bool terminal_has_unicode(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};

    if (far_terminal.given)
        return far_terminal.has_unicode;
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *locale = getenv(variables[i]);

        if (locale && *locale)
            return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
    }
    return false;
}

void table_add_bar(struct table *table, double part, double whole)
{
    static const char *const blocks[EIGHTHS + 1] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    const bool unicode = terminal_has_unicode();
    char bar[BAR_CELLS * sizeof "█"] = "", *end = bar;

    for (long left = whole > 0 ? lround(fmin(part / whole, 1) * BAR_CELLS * EIGHTHS) : 0; left > 0;
         left -= EIGHTHS)
        end = stpcpy(end, unicode ? blocks[MIN_OF(left, EIGHTHS)] : left >= EIGHTHS / 2 ? "#" : "");
    table_add_text(table, bar);
}

/* Spaces wait until text follows them, so that no line ends in any. */
static void print_row(const struct table *table, char *const *cells, FILE *out)
{
    size_t spaces = 0;

    for (size_t i = 0; i < table->column_count; i++) {
        const struct table_column *column = &table->columns[i];
        const size_t padding = column->width - MIN_OF(column->width, text_width(cells[i]));

        spaces += column->alignment == ALIGN_RIGHT ? padding : 0;
        if (*cells[i]) {
            fprintf(out, "%*s%s", (int)spaces, "", cells[i]);
            spaces = 0;
        }
        spaces += COLUMN_GAP + (column->alignment == ALIGN_LEFT ? padding : 0);
    }
    fputc('\n', out);
}

void table_print(struct table *table, FILE *out)
{
    for (size_t i = 0; table->column_count && i + table->column_count <= table->cell_count;
         i += table->column_count)
        print_row(table, table->cells + i, out);
    for (size_t i = 0; i < table->cell_count; i++)
        free(table->cells[i]);
    free(table->cells);
    free(table->columns);
    *table = (struct table){0};
}
