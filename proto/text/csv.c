#include "proto/text/csv.h"

#include <csv.h>
#include <ctype.h>
#include <stdlib.h>

#include "common/memory.h"
#include "common/text.h"
#include "proto/text/counters.h"
#include "proto/text/fields.h"

/* A quoted cell may span lines, but a stray quote must not swallow the file. */
enum { COLUMNS_MAX = 1024, ROW_LINES_MAX = 20 };

#define ROLE(role) (1U << (role))
#define OCTETS (ROLE(HOLDS_IN_OCTETS) | ROLE(HOLDS_OUT_OCTETS))
#define ONE_VALUE (ROLE(HOLDS_HEADING) | ROLE(HOLDS_VALUE))

struct row {
    struct csv_parser parser;
    char *cells[COLUMNS_MAX];
    size_t count; /* up to the last that is not empty; may pass COLUMNS_MAX */
    size_t seen;
    bool ended;
};

struct table {
    struct counter_table *counters;
    char delimiter;
    bool usable; /* its header was good */
    bool has_one_value;
    char *texts[COLUMNS_MAX]; /* that the headings point into */
    struct heading headings[COLUMNS_MAX];
    size_t column_count, time_column;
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

/* Two of the needed columns are enough, so that a misspelt third gets a message. */
static bool is_header(const struct row *row)
{
    unsigned roles = 0;

    for (size_t i = 0; i < row->count && i < COLUMNS_MAX; i++) {
        char *text = memory_strdup(row->cells[i] ?: "");

        roles |= ROLE(heading_parse(text).role);
        free(text);
    }
    return __builtin_popcount(roles &
                              (OCTETS | ROLE(HOLDS_TIME) | ROLE(HOLDS_LINK) | ROLE(HOLDS_RATE))) +
               ((roles & ONE_VALUE) == ONE_VALUE) >=
           2;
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

static void forget_header(struct table *table)
{
    while (table->column_count)
        free(table->texts[--table->column_count]);
    table->usable = false;
}

static bool has_labels(const struct heading *heading)
{
    return memcmp(&heading->labels, &(struct port_labels){0}, sizeof heading->labels) != 0;
}

/* Columns of several ports have labels that tell them apart. */
static int check_repeats(const struct table *table, struct error *err)
{
    const struct heading *last[HOLDS_OTHER + 1][RANK_OWN + 1] = {0};

    for (const struct heading *it = table->headings; it < table->headings + table->column_count;
         it++) {
        if (has_labels(it) || (it->role > HOLDS_LINK && it->role != HOLDS_TIME))
            continue;
        if (last[it->role][it->rank])
            return error_set(err, "the header has two columns named %s", it->name);
        last[it->role][it->rank] = it;
    }
    return 0;
}

static int read_header(struct table *table, const struct row *row, struct error *err)
{
    unsigned roles = 0;

    forget_header(table);
    table->column_count = MIN_OF(row->seen, (size_t)COLUMNS_MAX);
    for (size_t i = 0; i < table->column_count; i++) {
        table->texts[i] = memory_strdup(row->cells[i] ?: "");
        table->headings[i] = heading_parse(table->texts[i]);
        roles |= ROLE(table->headings[i].role);
        if (table->headings[i].role == HOLDS_TIME)
            table->time_column = i;
    }
    table->has_one_value = !(roles & OCTETS) && (roles & ONE_VALUE) == ONE_VALUE;

    const unsigned lacking = (ROLE(HOLDS_TIME) | (table->has_one_value ? 0 : OCTETS)) & ~roles;

    if (lacking & OCTETS && roles & ROLE(HOLDS_RATE))
        return error_set(err, "the columns are rates; export the running totals ifHCInOctets and "
                              "ifHCOutOctets as they are");
    if (lacking)
        return error_set(err, "the header has no column %s; counters need " TEXT_COUNTER_COLUMNS,
                         lacking & ROLE(HOLDS_TIME)        ? "time"
                         : lacking & ROLE(HOLDS_IN_OCTETS) ? "in_octets"
                                                           : "out_octets");
    if (check_repeats(table, err) < 0)
        return -1;
    table->usable = true;
    return 0;
}

/* A missed poll leaves its cells empty. Here some are not there at all. */
static bool is_cut_short(const struct table *table, const struct row *row)
{
    for (size_t i = row->seen; i < table->column_count; i++)
        if (ROLE(table->headings[i].role) & (OCTETS | ROLE(HOLDS_LINK) | ONE_VALUE))
            return true;
    return false;
}

static int read_row(struct table *table, struct row *row, size_t line, bool is_comment,
                    struct error *err)
{
    const char *time = table->usable ? row->cells[table->time_column] : NULL;

    /* Files that were joined with cat repeat the header, and so do InfluxDB's tables. */
    if (!(time && isdigit((unsigned char)*time)) && is_header(row))
        return read_header(table, row, err);
    if (row->count == 0 || is_comment || !table->usable)
        return 0;
    if (row->count > table->column_count || is_cut_short(table, row))
        return error_set(err, "the row has %zu cells, but the header has %zu", row->seen,
                         table->column_count);
    counter_table_add(table->counters,
                      &(struct counter_row){line, table->column_count, table->headings, row->cells,
                                            table->delimiter, table->has_one_value});
    return 0;
}

int text_csv_read(struct text_file *file, struct text_line *line, struct names *names,
                  const struct text_visitor *visitor, struct error *err)
{
    struct table *table = memory_alloc(1, sizeof *table);
    int status = 1;

    table->counters = counter_table_new(names, visitor);
    table->delimiter = text_csv_delimiter(line);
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
        row_start(&row, table->delimiter);
        row_add_line(&row, line);
        for (size_t lines = 1; !row.ended && !is_comment && lines < ROW_LINES_MAX &&
                               (status = text_file_read(file, line, err)) > 0;
             lines++)
            row_add_line(&row, line);
        if (!row.ended && !is_comment)
            text_report(visitor, first_line, "a quote is still open on line %zu", line->number);
        else if (read_row(table, &row, first_line, is_comment, &cause) < 0)
            text_report(visitor, first_line, "%s", cause.message);
        row_release(&row);
    }
    counter_table_finish(table->counters);
    forget_header(table);
    free(table);
    return status;
}
