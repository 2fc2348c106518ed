#include "decoder/cli/report_output.h"

#include <ctype.h>
#include <inttypes.h>

#include "common/units.h"
#include "decoder/cli/csv.h"
#include "decoder/cli/prose.h"
#include "decoder/cli/table.h"

static const char *value_text(const struct report *report, const void *row, size_t column,
                              char text[VALUE_TEXT_SIZE])
{
    return query_format_value(report->query, column, report_value(report, row, column),
                              report->names, text);
}

/* CSV */

static void add_csv_volume(struct csv *csv, const struct volume *volume)
{
    csv_add_number(csv, "%" PRIu64, volume->bytes);
    csv_add_number(csv, "%" PRIu64, volume->packets);
    csv_add_number(csv, "%" PRIu64, volume_error(volume));
    csv_end_row(csv);
}

void report_print_csv(const struct report *report, FILE *out)
{
    const struct query *query = report->query;
    struct csv csv = {.out = out};
    char text[VALUE_TEXT_SIZE];

    for (size_t i = 0; i < query->by_count; i++)
        csv_add_text(&csv, query->by[i]->name);
    csv_add_text(&csv, "bytes");
    csv_add_text(&csv, "packets");
    csv_add_text(&csv, "error");
    csv_end_row(&csv);

    for (size_t row = 0; row < report->row_count; row++) {
        for (size_t i = 0; i < query->by_count; i++)
            csv_add_text(&csv, value_text(report, report->rows[row], i, text));
        add_csv_volume(&csv, report_volume(report, report->rows[row]));
    }
    if (report->rest_rows) {
        for (size_t i = 0; i < query->by_count; i++)
            csv_add_text(&csv, i ? NULL : "(rest)");
        add_csv_volume(&csv, &report->rest);
    }
}

/* Table */

void report_add_headings(struct table *table, const struct query *query)
{
    for (size_t i = 0; i < query->by_count; i++) {
        const struct column *dimension = query->by[i];
        char heading[VALUE_TEXT_SIZE] = "";

        for (size_t k = 0; dimension->name[k]; k++)
            heading[k] = (char)toupper(dimension->name[k]);
        table_add_column(table, heading,
                         dimension->type == COLUMN_NUMBER ? ALIGN_RIGHT : ALIGN_LEFT);
    }
}

static void add_columns(struct table *table, const struct report *report)
{
    report_add_headings(table, report->query);
    table_add_column(table, "BYTES", ALIGN_RIGHT);
    if (report->total.variance > 0)
        table_add_column(table, "+/- (95%)", ALIGN_RIGHT);
    table_add_column(table, "RATE", ALIGN_RIGHT);
    table_add_column(table, "SHARE", ALIGN_RIGHT);
    table_add_column(table, "", ALIGN_LEFT);
}

static void add_figures(struct table *table, const struct report *report,
                        const struct volume *volume, double seconds, uint64_t full_bar_bytes)
{
    const double bytes = (double)volume->bytes;

    table_add_bytes(table, bytes);
    if (report->total.variance > 0)
        table_add_bytes(table, (double)volume_error(volume));
    table_add_rate(table, bytes * 8 / seconds);
    table_add_percent(table, bytes, (double)report->total.bytes);
    table_add_bar(table, bytes, (double)full_bar_bytes);
}

/* A row that is no group: a label, and figures without a bar. */
static void add_sum(struct table *table, const struct report *report, const char *label,
                    const struct volume *volume)
{
    for (size_t i = 0; i < report->query->by_count; i++)
        table_add_text(table, i ? "" : label);
    add_figures(table, report, volume, report_seconds(report, NULL), 0);
}

static void print_rows(const struct report *report, FILE *out)
{
    struct table table = {0};
    char text[VALUE_TEXT_SIZE];
    uint64_t largest = 0;

    for (size_t row = 0; row < report->row_count; row++)
        largest = MAX_OF(largest, report_volume(report, report->rows[row])->bytes);

    add_columns(&table, report);
    for (const void **row = report->rows; row < report->rows + report->row_count; row++) {
        for (size_t i = 0; i < report->query->by_count; i++)
            table_add_text(&table, value_text(report, *row, i, text));
        add_figures(&table, report, report_volume(report, *row), report_seconds(report, *row),
                    largest);
    }
    if (report->rest_rows) {
        snprintf(text, sizeof text, "(%zu more)", report->rest_rows);
        add_sum(&table, report, text, &report->rest);
    }
    add_sum(&table, report, "total", &report->total);
    table_print(&table, out);
}

static void print_reasons(const struct report *report, FILE *out)
{
    const uint64_t unattributed = report->total.bytes - report->by_reason[REASON_NONE].bytes;
    char bytes[UNIT_TEXT_SIZE], percent[PERCENT_TEXT_SIZE];

    if (!unattributed) {
        fputs("Every byte has an owner.\n", out);
        return;
    }
    fprintf(out, "Unattributed: %s (%s)\n", bytes_format((double)unattributed, bytes),
            percent_format((double)unattributed, (double)report->total.bytes, percent));
    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        if (report->by_reason[reason].bytes)
            fprintf(out, "  %-9s  %8s  %s\n", reason_name(reason),
                    bytes_format((double)report->by_reason[reason].bytes, bytes),
                    reason_meaning(reason));
}

static bool has_list_as_value(const struct report *report)
{
    for (size_t i = 0; i < report->query->where_count; i++) {
        const struct condition *condition = &report->query->where[i];

        if (condition->dimension->type == COLUMN_NAME && condition->number != NAME_NONE &&
            strchr(names_text(report->names, condition->number), ','))
            return true;
    }
    return false;
}

static bool hides_traffic(const struct warnings *warnings)
{
    return warnings->of_kind[WARNING_UNREADABLE_FRAMES] || warnings->of_kind[WARNING_NOT_ERSPAN] ||
           warnings->of_kind[WARNING_DAMAGED_INPUT];
}

void report_print_table(const struct report *report, const struct warnings *warnings, FILE *out)
{
    char span[SPAN_TEXT_SIZE];

    if (span_length(report->covered))
        fprintf(out, "%s%s\n\n", local_span_format(report->query->zone, report->covered, span),
                query_scope(report->query) == SCOPE_EACH_LINK ? ", all that crossed each link"
                                                              : "");
    if (report->row_count) {
        print_rows(report, out);
        fputc('\n', out);
        print_reasons(report, out);
    } else {
        fputs(report->query->where_count ? "No traffic matches.\n"
              : hides_traffic(warnings)  ? "No WAN traffic could be counted; see the warnings.\n"
                                         : "No WAN traffic.\n",
              out);
        if (has_list_as_value(report))
            fputs("--where takes one value: repeat it for each.\n", out);
    }
    print_completeness(warnings, out);
}
