/* probe-decode slow */
#include "decoder/query/slow.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "decoder/cli/command.h"
#include "decoder/cli/csv.h"
#include "decoder/cli/prose.h"
#include "decoder/cli/table.h"
#include "decoder/query/answer.h"
#include "decoder/query/episodes.h"
#include "decoder/query/tcp_answer.h"

struct slow_options {
    double threshold;
};

/* The table has all the rows, and so many of them are told in sentences. */
enum { ROWS_TOLD = 5 };

static const char *value_text(const struct slow *slow, const struct slow_row *row, size_t column,
                              char text[VALUE_TEXT_SIZE])
{
    const struct column *by = slow->query->by[column];

    return query_format_value(slow->query, column, column_value(by, &row->values),
                              slow->catalog->names, text);
}

static void csv_add_figure(struct csv *csv, double value)
{
    if (isnan(value))
        csv_add_text(csv, NULL);
    else
        csv_add_number(csv, "%.6g", value);
}

static void print_csv(const struct slow *slow, FILE *out)
{
    struct csv csv = {.out = out};
    char text[VALUE_TEXT_SIZE];

    for (size_t i = 0; i < slow->query->by_count; i++)
        fprintf(out, "%s,", slow->query->by[i]->name);
    fputs("bytes,bps,rtt_ms,min_rtt_ms,retransmitted,limit", out);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        fprintf(out, ",limits.%s", limit_name(limit));
    fputc('\n', out);
    for (size_t at = 0; at < query_rows_kept(slow->query, slow->row_count); at++) {
        const struct slow_row *row = &slow->rows[at];

        for (size_t i = 0; i < slow->query->by_count; i++)
            csv_add_text(&csv, value_text(slow, row, i, text));
        csv_add_number(&csv, "%" PRIu64, row->bytes);
        csv_add_number(&csv, "%.0f", slow_row_bps(row));
        csv_add_figure(&csv, tcp_rtt_ms(&row->tcp));
        csv_add_figure(&csv, tcp_min_rtt_ms(&row->tcp));
        csv_add_figure(&csv, tcp_retransmitted_part(&row->tcp));
        csv_add_text(&csv, limit_name(row->limit));
        for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
            csv_add_figure(&csv, slow_row_part(row, limit));
        csv_end_row(&csv);
    }
}

static void add_columns(struct table *table, const struct query *query)
{
    static const char *const figures[] = {"BYTES", "RATE", "RTT", "MIN RTT", "RETRANS"};
    char heading[VALUE_TEXT_SIZE];

    for (size_t i = 0; i < query->by_count; i++) {
        snprintf(heading, sizeof heading, "%s", query->by[i]->name);
        for (char *at = heading; *at; at++)
            *at = (char)toupper(*at);
        table_add_column(table, heading, ALIGN_LEFT);
    }
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        table_add_column(table, figures[i], ALIGN_RIGHT);
    table_add_column(table, "LIMIT", ALIGN_LEFT);
}

static void add_round_trip(struct table *table, double rtt_ms)
{
    if (isnan(rtt_ms))
        table_add_text(table, NULL);
    else
        table_add_cell(table, rtt_ms < 1 ? "%.2f ms" : "%.1f ms", rtt_ms);
}

static void add_row(struct table *table, const struct slow *slow, const struct slow_row *row)
{
    char text[VALUE_TEXT_SIZE];

    for (size_t i = 0; i < slow->query->by_count; i++)
        table_add_text(table, value_text(slow, row, i, text));
    table_add_bytes(table, (double)row->bytes);
    table_add_rate(table, slow_row_bps(row));
    add_round_trip(table, tcp_rtt_ms(&row->tcp));
    add_round_trip(table, tcp_min_rtt_ms(&row->tcp));
    if (isnan(tcp_retransmitted_part(&row->tcp)))
        table_add_text(table, NULL);
    else
        table_add_percent(table, tcp_retransmitted_part(&row->tcp), 1);
    table_add_cell(table, "%s %.0f%%", limit_name(row->limit),
                   100 * slow_row_part(row, row->limit));
}

/* Under the conditions that would select it. */
static void print_sentences(const struct slow *slow, const struct slow_row *row, FILE *out)
{
    json_t *sentences = slow_sentences(slow, row, slow->query->zone);
    char text[VALUE_TEXT_SIZE], *title;
    size_t size;
    FILE *words = memory_stream(&title, &size);

    for (size_t i = 0; i < slow->query->by_count; i++) {
        const char *value = value_text(slow, row, i, text);

        if (value)
            fprintf(words, "%s%s=%s", ftell(words) ? " " : "", slow->query->by[i]->name, value);
    }
    fclose(words);
    fputc('\n', out);
    print_line(out, "%s", size ? title : "The rest");
    for (size_t i = 0; i < json_array_size(sentences); i++)
        print_paragraph(out, json_string_value(json_array_get(sentences, i)));
    json_decref(sentences);
    free(title);
}

static void print_table(const struct slow *slow, FILE *out)
{
    const size_t kept = query_rows_kept(slow->query, slow->row_count);
    struct table table = {0};

    if (kept) {
        add_columns(&table, slow->query);
        for (size_t i = 0; i < kept; i++)
            add_row(&table, slow, &slow->rows[i]);
        table_print(&table, out);
    } else {
        fputs(span_length(slow->covered) ? "No TCP transfer matches.\n"
                                         : "There is no data for that time.\n",
              out);
    }
    if (kept < slow->row_count)
        fprintf(out, "%zu more; --top 0 shows all.\n", slow->row_count - kept);
    for (size_t i = 0; i < MIN_OF(kept, ROWS_TOLD); i++)
        print_sentences(slow, &slow->rows[i], out);
    print_completeness(slow->catalog->warnings, out);
}

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    const struct slow_options *options = invocation->options;
    FILE *out = invocation->out;
    struct slow slow;

    slow_default_dimensions(&invocation->query);

    const int result =
        slow_make(&slow, &invocation->traffic, &invocation->query,
                  options->threshold > 0 ? options->threshold : WHY_THRESHOLD_DEFAULT,
                  invocation->groups_max, err);

    invocation->too_costly = slow.too_many_groups;
    if (result == 0 && invocation->format == FORMAT_JSON)
        answer_write(slow_json(&slow), out);
    else if (result == 0 && invocation->format == FORMAT_CSV)
        print_csv(&slow, out);
    else if (result == 0)
        print_table(&slow, out);
    slow_release(&slow);
    return result < 0 ? EXIT_FAILED : EXIT_DONE;
}

static const struct option_spec options[] = {
    {"threshold", "PERCENT", why_parse_threshold, offsetof(struct slow_options, threshold),
     "the part of its speed at which a link is full; default: 90%"},
    {0},
};

const struct command slow_command = {
    .name = "slow",
    .brief = "what limited TCP transfers, and who can act",
    .usage =
        {
            .synopsis = "probe-decode slow INPUT... [OPTION]...",
            .summary =
                "Says what TCP senders waited for: a full link, the path, the receiver, their\n"
                "send buffer or their own program. Without --by, a row is a user, program, job\n"
                "and pair of sites. Those that were held back longest come first.",
            .examples =
                "probe-decode slow spool --config wanprobe.conf --where service=replicator\n"
                "probe-decode slow /var/lib/wanprobe --where user=quant1 --by job,host --since -1h",
        },
    .traits = USES_ROLLUPS | READS_INPUTS | GROUPS_ROWS,
    .lookback_ns = EPISODE_LOOKBACK_NS,
    .lookahead_ns = EPISODE_LOOKAHEAD_NS,
    .options = options,
    .options_size = sizeof(struct slow_options),
    .run = run,
};
