#include "proto/text_csv.h"

#include <csv.h>
#include <ctype.h>
#include <stdlib.h>

#include "common/memory.h"
#include "common/text.h"
#include "common/units.h"
#include "proto/text_fields.h"

/* A quoted cell may span lines, but a stray quote must not swallow the file. */
enum { COLUMNS_MAX = 1024, ROW_LINES_MAX = 20, HEADER_CELL_SIZE = 32 };

static const enum text_key required_keys[] = {KEY_TIME, KEY_LINK, KEY_IN_OCTETS, KEY_OUT_OCTETS};

struct row {
    struct csv_parser parser;
    char *cells[COLUMNS_MAX];
    size_t count; /* up to the last that is not empty; may pass COLUMNS_MAX */
    size_t seen;
    bool ended;
};

struct table {
    struct names *names;
    const struct text_visitor *visitor;
    char delimiter;
    bool usable; /* its header was good */
    enum text_key keys[COLUMNS_MAX];
    size_t column_count;
    size_t digits_kept; /* the most that a number with an exponent has shown */
};

static void on_cell(void *text, size_t size, void *context)
{
    struct row *row = context;
    const char *cell = size > 0 ? text_trim(text) : "";

    if (*cell && row->seen < COLUMNS_MAX)
        row->cells[row->seen] = memory_strdup(cell);
    row->seen++;
    if (*cell)
        row->count = row->seen;
}

static void on_row_end(int terminator, void *context)
{
    (void)terminator;
    ((struct row *)context)->ended = true;
}

static void row_start(struct row *row, char delimiter)
{
    memset(row, 0, sizeof *row);
    csv_init(&row->parser, CSV_APPEND_NULL | CSV_REPALL_NL);
    csv_set_delim(&row->parser, (unsigned char)delimiter);
}

static void row_add_line(struct row *row, const struct text_line *line)
{
    /* libcsv grows a cell in equal steps, 128 bytes unless told, which is quadratic in a long one.
     */
    csv_set_blk_size(&row->parser, MAX_OF(line->size, csv_get_buffer_size(&row->parser)) + 1);
    csv_parse(&row->parser, line->text, line->size, on_cell, on_row_end, row);
    csv_parse(&row->parser, "\n", 1, on_cell, on_row_end, row);
}

static void row_release(struct row *row)
{
    for (size_t i = 0; i < row->count && i < COLUMNS_MAX; i++)
        free(row->cells[i]);
    csv_free(&row->parser);
}

/* "In Octets" is in_octets. */
static enum text_key key_of_heading(const char *cell)
{
    char name[HEADER_CELL_SIZE];

    snprintf(name, sizeof name, "%s", cell ? cell + strspn(cell, "# ") : "");
    for (char *at = name; (at = strpbrk(at, " -"));)
        *at = '_';
    return text_key_find(name, strlen(name), KEY_TYPE);
}

/* Two of the required names are enough, so that a misspelt third gets a message. */
static bool is_header(const struct row *row)
{
    size_t found = 0;

    for (size_t i = 0; i < row->count && i < COLUMNS_MAX; i++) {
        const enum text_key key = key_of_heading(row->cells[i]);

        for (size_t j = 0; j < COUNT_OF(required_keys); j++)
            found += key == required_keys[j];
    }
    return found >= 2;
}

char text_csv_delimiter(const struct text_line *line)
{
    for (const char *delimiter = ",;\t|"; line->whole && *delimiter; delimiter++) {
        struct row row;

        row_start(&row, *delimiter);
        row_add_line(&row, line);

        const bool found = is_header(&row);
        row_release(&row);
        if (found)
            return *delimiter;
    }
    return 0;
}

static int read_header(struct table *table, const struct row *row, struct error *err)
{
    bool present[KEY_COUNT + 1] = {0};

    table->usable = false;
    table->column_count = MIN_OF(row->seen, (size_t)COLUMNS_MAX);
    for (size_t i = 0; i < table->column_count; i++) {
        const enum text_key key = table->keys[i] = key_of_heading(row->cells[i]);

        if (key != KEY_COUNT && present[key])
            return error_set(err, "the header has two columns named %s", text_keys[key].text);
        present[key] = true;
    }
    for (size_t i = 0; i < COUNT_OF(required_keys); i++)
        if (!present[required_keys[i]])
            return error_set(err,
                             "the header has no column %s; counters need time, link, "
                             "in_octets and out_octets",
                             text_keys[required_keys[i]].text);
    table->usable = true;
    return 0;
}

/* The size of the thousands separator at `at`, or 0. */
static size_t separator_size(const char *at)
{
    static const char *const separators[] = {",", ".", " ", "'", "_", "\u00a0", "\u202f", "\u2019"};

    for (size_t i = 0; i < COUNT_OF(separators); i++)
        if (strncmp(at, separators[i], strlen(separators[i])) == 0)
            return strlen(separators[i]);
    return 0;
}

static const char digits[] = "0123456789";

/*
 * "1.25E+2" is 125. "1.2E+2" may be that too, rounded: it is 120 only if the file has shown that it
 * keeps three digits. Leaves other text alone.
 */
static int expand_exponent(struct table *table, char **cell, struct error *err)
{
    enum { EXPONENT_MAX = 19, DOUBLE_DIGITS = 15 };
    const char *const text = *cell;
    uint64_t exponent;

    if (strspn(text, digits) != 1)
        return 0;

    const char *const decimals = text + 1 + (text[1] == '.' || text[1] == ',');
    const size_t count = strspn(decimals, digits);
    if (tolower((unsigned char)decimals[count]) != 'e' ||
        number_parse(decimals + count + 1, 0, EXPONENT_MAX, &exponent, err) < 0)
        return 0;
    table->digits_kept = MAX_OF(table->digits_kept, MIN_OF(1 + count, (size_t)DOUBLE_DIGITS));
    if (1 + exponent > table->digits_kept)
        return error_set(err,
                         "'%.40s' has lost digits in a spreadsheet; format the column as text "
                         "or a whole number and export it again",
                         text);

    const size_t given = MIN_OF(count, (size_t)exponent);
    if (strspn(decimals + given, "0") < count - given)
        return 0;

    char *whole = memory_printf("%c%.*s%.*s", text[0], (int)given, decimals,
                                (int)(exponent - given), "00000000000000");
    free(*cell);
    *cell = whole;
    return 0;
}

/* Takes a spreadsheet's formatting off a whole number: "1,234,567.00". Leaves other text alone. */
static int unformat_number(char *cell, char delimiter, struct error *err)
{
    const size_t lead = strspn(cell, digits), size = separator_size(cell + lead);
    const char *const separator = cell + lead, *end = separator;
    size_t groups = 0;

    for (; lead >= 1 && lead <= 3 && size && strncmp(end, separator, size) == 0 &&
           strspn(end + size, digits) == 3;
         groups++)
        end += size + 3;
    if (groups == 1 && !*end && (*separator == '.' || (*separator == ',' && delimiter != ',')))
        return error_set(err, "'%s' may have decimals or thousands; write digits alone", cell);
    if (lead == 0 || (*end && (!strchr(".,", *end) || end[1 + strspn(end + 1, "0")] != '\0')))
        return 0;

    char *out = cell;
    for (const char *at = cell; at < end; at++)
        if (isdigit((unsigned char)*at))
            *out++ = *at;
    *out = '\0';
    return 0;
}

static int read_counter(struct table *table, struct row *row, struct error *err)
{
    struct text_fields fields = {.values[KEY_TYPE] = {"counter", strlen("counter")}};
    struct text_record record;

    if (row->count > table->column_count)
        return error_set(err, "the row has %zu cells, but the header has %zu", row->count,
                         table->column_count);
    for (size_t i = 0; i < row->count; i++) {
        const enum text_key key = table->keys[i];
        char **cell = &row->cells[i];

        /* A spreadsheet's "type" or "id" column means something else, such as the port's. */
        if (!*cell || key < KEY_LINK || key == KEY_COUNT)
            continue;
        if (key >= KEY_IN_OCTETS && key <= KEY_SPEED &&
            (expand_exponent(table, cell, err) < 0 ||
             unformat_number(*cell, table->delimiter, err) < 0))
            return error_wrap(err, "%s", text_keys[key].text);
        fields.values[key] = (struct text_value){*cell, strlen(*cell)};
    }
    if (text_fields_parse(&fields, table->names, &record, err) != TEXT_GOOD)
        return -1;
    table->visitor->found(table->visitor->context, &record);
    return 0;
}

static int read_row(struct table *table, struct row *row, bool is_comment, struct error *err)
{
    /* Files that were joined with cat repeat the header. */
    if (is_header(row))
        return read_header(table, row, err);
    return row->count == 0 || is_comment || !table->usable ? 0 : read_counter(table, row, err);
}

int text_csv_read(struct text_file *file, struct text_line *line, struct names *names,
                  const struct text_visitor *visitor, struct error *err)
{
    struct table table = {
        .names = names, .visitor = visitor, .delimiter = text_csv_delimiter(line)};
    int status = 1;

    for (; status > 0; status = status > 0 ? text_file_read(file, line, err) : status) {
        const size_t first_line = line->number;
        const bool is_comment = text_is_comment(line->text);
        struct error cause;
        struct row row;

        if (!line->whole || memchr(line->text, '\0', line->size)) {
            if (line->ends)
                text_report(visitor, first_line, "the row is not text, or is longer than 1 MiB");
            continue;
        }
        row_start(&row, table.delimiter);
        row_add_line(&row, line);
        for (size_t lines = 1; !row.ended && !is_comment && lines < ROW_LINES_MAX &&
                               (status = text_file_read(file, line, err)) > 0;
             lines++)
            row_add_line(&row, line);
        if (!row.ended && !is_comment)
            text_report(visitor, first_line, "a quote is still open on line %zu", line->number);
        else if (read_row(&table, &row, is_comment, &cause) < 0)
            text_report(visitor, first_line, "%s", cause.message);
        row_release(&row);
    }
    return status;
}
