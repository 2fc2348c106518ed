/* probe-decode chargeback */
#include "decoder/query/chargeback.h"

#include <inttypes.h>
#include <math.h>

#include "common/units.h"
#include "decoder/cli/command.h"
#include "decoder/cli/csv.h"
#include "decoder/cli/prose.h"
#include "decoder/cli/report_output.h"
#include "decoder/cli/suspects.h"
#include "decoder/cli/table.h"
#include "decoder/query/answer.h"
#include "decoder/query/counters.h"

#define UNATTRIBUTED "(unattributed)"

static bool has_amounts(const struct chargeback *chargeback)
{
    return chargeback->bill.link_count;
}

static const char *value_text(const struct chargeback *chargeback, const struct charge *charge,
                              size_t column, char text[VALUE_TEXT_SIZE])
{
    return query_format_value(&chargeback->query, column, charge_value(chargeback, charge, column),
                              chargeback->catalog->names, text);
}

/* What has no owner is marked in its last column, after any value that it has there. Free it. */
static char *cell_text(const struct chargeback *chargeback, const struct charge *charge,
                       size_t column)
{
    char text[VALUE_TEXT_SIZE];
    const char *value = value_text(chargeback, charge, column, text);

    if (charge->unattributed && column + 1 == chargeback->query.by_count)
        return memory_printf("%s%s" UNATTRIBUTED, value ?: "", value ? " " : "");
    return value ? memory_strdup(value) : NULL;
}

/* The rows alone, so that a spreadsheet's sum of a column is the total. */
static void print_csv(const struct chargeback *chargeback, FILE *out)
{
    struct csv csv = {.out = out};
    char amount[UNIT_TEXT_SIZE];

    for (size_t i = 0; i < chargeback->query.by_count; i++)
        fprintf(out, "%s,", chargeback->query.by[i]->name);
    fprintf(out, "bytes,packets,error,share,p95_bps,p95_error_bps%s\n",
            has_amounts(chargeback) ? ",amount,coverage" : "");
    for (size_t i = 0; i < chargeback->charge_count; i++) {
        const struct charge *charge = &chargeback->charges[i];

        for (size_t column = 0; column < chargeback->query.by_count; column++) {
            char *text = cell_text(chargeback, charge, column);

            csv_add_text(&csv, text);
            free(text);
        }
        csv_add_number(&csv, "%" PRIu64, charge->volume.bytes);
        csv_add_number(&csv, "%" PRIu64, charge->volume.packets);
        csv_add_number(&csv, "%" PRIu64, volume_error(&charge->volume));
        csv_add_number(&csv, "%.6f",
                       (double)charge->volume.bytes /
                           fmax((double)chargeback->total.volume.bytes, 1));
        csv_add_number(&csv, "%" PRIu64, charge->p95.bytes);
        csv_add_number(&csv, "%" PRIu64, volume_error(&charge->p95));
        if (has_amounts(chargeback)) {
            csv_add_number(&csv, "%s", amount_format(charge->cents, amount));
            csv_add_number(&csv, "%.6f", bill_coverage(&chargeback->bill));
        }
        csv_end_row(&csv);
    }
}

static bool is_sampled(const struct chargeback *chargeback)
{
    return chargeback->total.volume.variance + chargeback->total.p95.variance > 0;
}

/* Of the links' whole percentiles, which conditions do not change. */
static double billed_bps(const struct chargeback *chargeback)
{
    double sum = 0;

    for (size_t i = 0; i < chargeback->link_count; i++)
        sum += round(billed_link_bps(&chargeback->links[i]));
    return sum;
}

static void add_figures(struct table *table, const struct chargeback *chargeback,
                        const struct charge *charge)
{
    char amount[UNIT_TEXT_SIZE];

    table_add_bytes(table, (double)charge->volume.bytes);
    if (is_sampled(chargeback))
        table_add_bytes(table, (double)volume_error(&charge->volume));
    table_add_percent(table, (double)charge->volume.bytes, (double)chargeback->total.volume.bytes);
    table_add_rate(table, (double)charge->p95.bytes);
    if (is_sampled(chargeback))
        table_add_rate(table, (double)volume_error(&charge->p95));
    table_add_percent(table, (double)charge->p95.bytes, billed_bps(chargeback));
    if (chargeback->total.billed_to_server)
        table_add_bytes(table, (double)charge->billed_to_server);
    if (has_amounts(chargeback))
        table_add_text(table, amount_format(charge->cents, amount));
}

static void add_sum(struct table *table, const struct chargeback *chargeback, const char *label,
                    const struct charge *sum)
{
    for (size_t i = 0; i < chargeback->query.by_count; i++)
        table_add_text(table, i ? "" : label);
    add_figures(table, chargeback, sum);
}

static void add_row(struct table *table, const struct chargeback *chargeback,
                    const struct charge *charge, bool is_below_team)
{
    for (size_t i = 0; i < chargeback->query.by_count; i++) {
        char *text = cell_text(chargeback, charge, i);

        table_add_text(table, is_below_team && !i ? "" : text);
        free(text);
    }
    add_figures(table, chargeback, charge);
}

static void add_teams(struct table *table, const struct chargeback *chargeback)
{
    char text[VALUE_TEXT_SIZE];

    for (size_t i = 0, after; i < chargeback->charge_count; i = after) {
        const struct charge team = chargeback_team(chargeback, i, &after);

        add_sum(table, chargeback,
                team.unattributed ? UNATTRIBUTED : value_text(chargeback, &team, 0, text) ?: "(no team)", &team);
        for (; i < after && !(team.unattributed && COLUMN_IS(chargeback->query.by[1], user) &&
                              chargeback->query.by_count == 2);
             i++)
            add_row(table, chargeback, &chargeback->charges[i], true);
    }
}

static void print_charges(const struct chargeback *chargeback, FILE *out)
{
    static const char *const figures[] = {"BYTES", "PART IN P95"};
    struct table table = {0};

    report_add_headings(&table, &chargeback->query);
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        table_add_column(&table, figures[i], ALIGN_RIGHT);
        if (is_sampled(chargeback))
            table_add_column(&table, "+/- (95%)", ALIGN_RIGHT);
        table_add_column(&table, "SHARE", ALIGN_RIGHT);
    }
    if (chargeback->total.billed_to_server)
        table_add_column(&table, "BILLED AS SERVER", ALIGN_RIGHT);
    if (has_amounts(chargeback))
        table_add_column(&table, "AMOUNT", ALIGN_RIGHT);
    if (chargeback_has_teams(chargeback) && chargeback->query.by_count > 1)
        add_teams(&table, chargeback);
    else
        for (size_t i = 0; i < chargeback->charge_count; i++)
            add_row(&table, chargeback, &chargeback->charges[i], false);
    add_sum(&table, chargeback, "total", &chargeback->total);
    table_print(&table, out);
}

static void print_costs(const struct chargeback *chargeback, FILE *out)
{
    static const char *const how[] = {
        [BILL_BY_P95] = "shared by each row's part in its 95th percentile",
        [BILL_BY_VOLUME] = "shared by the bytes that crossed it",
        [BILL_UNUSED] = "unattributed, as no traffic was measured",
    };
    const struct bill *bill = &chargeback->bill;
    char month[TIME_TEXT_SIZE], amount[UNIT_TEXT_SIZE], percent[PERCENT_TEXT_SIZE];

    fprintf(out, "Bill for %s (%s): %s\n", bill_month_format(bill, chargeback->query.zone, month),
            time_zone_name(chargeback->query.zone), amount_format(bill->cents, amount));
    for (const struct link_cost *it = bill->links; it < bill->links + bill->link_count; it++) {
        print_line(out, "  %s: %s, %s%s.", link_label(chargeback->catalog->names, it->link),
                   amount_format(it->cents, amount), how[it->basis],
                   it->basis == BILL_BY_VOLUME && bill->basis != it->basis
                       ? ", as nothing is known to have moved at its 95th percentile"
                       : "");
        if (it->covered_ns < span_length(bill->month))
            fprintf(
                out, "    The month has gaps: there is data for %s of it.\n",
                percent_format((double)it->covered_ns, (double)span_length(bill->month), percent));
    }
    fputc('\n', out);
}

static void print_table(const struct chargeback *chargeback, FILE *out)
{
    char span[SPAN_TEXT_SIZE], rate[UNIT_TEXT_SIZE], time[TIME_TEXT_SIZE];

    if (has_amounts(chargeback))
        print_costs(chargeback, out);
    if (span_length(chargeback->covered))
        fprintf(out, "%s\n\n",
                local_span_format(chargeback->query.zone, chargeback->covered, span));
    print_charges(chargeback, out);
    print_suspects(&chargeback->clients, chargeback->catalog, out);
    if (chargeback->link_count)
        fputs("\n95th percentile of 5-minute rates, in each link's busier direction:\n", out);
    for (size_t i = 0; i < chargeback->link_count; i++) {
        const struct billed_link *link = &chargeback->links[i];

        print_line(out, "  %s %s: %s of %zu sample%s%s%s",
                   link_label(chargeback->catalog->names, link->link),
                   link->direction ? direction_name(link->direction) : "both ways",
                   rate_format(billed_link_bps(link), rate), link->samples,
                   link->samples == 1 ? "" : "s", span_length(link->sample) ? ", at " : "",
                   span_length(link->sample)
                       ? local_time_format(chargeback->query.zone,
                                           time_floor(link->sample.start_ns, NS_PER_SECOND), time)
                       : "");
    }
    print_completeness(chargeback->catalog->warnings, out);
}

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    struct chargeback_options *options = invocation->options;
    struct chargeback chargeback;

    options->rows_max = invocation->groups_max;
    if (chargeback_check(&invocation->query, options, err) < 0)
        return EXIT_USAGE;

    const int result =
        chargeback_make(&chargeback, &invocation->traffic, &invocation->query, options, err);

    invocation->too_costly = result == CHARGEBACK_TOO_LARGE;
    if (result == 0 && invocation->format == FORMAT_JSON)
        answer_write(chargeback_json(&chargeback), invocation->out);
    else if (result == 0 && invocation->format == FORMAT_CSV)
        print_csv(&chargeback, invocation->out);
    else if (result == 0)
        print_table(&chargeback, invocation->out);
    chargeback_release(&chargeback);
    return result < 0 ? EXIT_FAILED : EXIT_DONE;
}

static const struct option_spec options[] = {
    {"basis", "p95|volume", bill_parse_basis, offsetof(struct chargeback_options, basis),
     "what a month's cost is shared by; default: p95"},
    {0},
};

const struct command chargeback_command = {
    .name = "chargeback",
    .brief = "each team's and user's part in the volume, the 95th percentile and the cost",
    .usage =
        {
            .synopsis = "probe-decode chargeback INPUT... [OPTION]...",
            .summary =
                "For each team and user: the volume, counted once, and their part in each "
                "link's 95th\n"
                "percentile of 5-minute rates. With --month, also their part in each link's\n"
                "monthly_cost. Rows sum to the total.",
            .examples =
                "probe-decode chargeback data --month 2026-03 --time-zone Europe/Oslo --by team\n"
                "probe-decode chargeback data --config wanprobe.conf --where link=ny-wan \\\n"
                "    --since 2026-03-01T00:00Z --until 2026-04-01T00:00Z --format csv",
        },
    .traits = READS_INPUTS | USES_ROLLUPS | NAMES_MONTH | TAKES_BY,
    .options = options,
    .options_size = sizeof(struct chargeback_options),
    .run = run,
};
