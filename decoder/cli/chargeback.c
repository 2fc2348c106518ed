/* probe-decode chargeback */
#include "decoder/query/chargeback.h"

#include <inttypes.h>
#include <math.h>

#include "common/units.h"
#include "decoder/cli/command.h"
#include "decoder/cli/csv.h"
#include "decoder/cli/prose.h"
#include "decoder/cli/suspects.h"
#include "decoder/cli/table.h"
#include "decoder/query/answer.h"
#include "decoder/query/counters.h"

#define UNATTRIBUTED "(unattributed)"

/* Users' rows alone, so that a spreadsheet's sum of a column is the total. */
static void print_csv(const struct chargeback *chargeback)
{
    const struct names *names = chargeback->catalog->names;
    struct csv csv = {.out = stdout};

    puts("team,user,bytes,packets,error,share,p95_bps,p95_error_bps");
    for (size_t i = 0; i < chargeback->charge_count; i++) {
        const struct charge *charge = &chargeback->charges[i];

        csv_add_text(&csv, names_text(names, charge->key.team));
        csv_add_text(&csv,
                     charge->key.unattributed ? UNATTRIBUTED : names_text(names, charge->key.user));
        csv_add_number(&csv, "%" PRIu64, charge->volume.bytes);
        csv_add_number(&csv, "%" PRIu64, charge->volume.packets);
        csv_add_number(&csv, "%" PRIu64, volume_error(&charge->volume));
        csv_add_number(&csv, "%.6f",
                       (double)charge->volume.bytes /
                           fmax((double)chargeback->total.volume.bytes, 1));
        csv_add_number(&csv, "%" PRIu64, charge->p95.bytes);
        csv_add_number(&csv, "%" PRIu64, volume_error(&charge->p95));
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
        sum += billed_link_bps(&chargeback->links[i]);
    return sum;
}

static void add_row(struct table *table, const struct chargeback *chargeback, const char *team,
                    const char *user, const struct charge *charge)
{
    table_add_text(table, team);
    table_add_text(table, user);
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
}

static void print_charges(const struct chargeback *chargeback)
{
    static const char *const figures[] = {"BYTES", "PART IN P95"};
    const struct names *names = chargeback->catalog->names;
    struct table table = {0};

    table_add_column(&table, "TEAM", ALIGN_LEFT);
    table_add_column(&table, "USER", ALIGN_LEFT);
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        table_add_column(&table, figures[i], ALIGN_RIGHT);
        if (is_sampled(chargeback))
            table_add_column(&table, "+/- (95%)", ALIGN_RIGHT);
        table_add_column(&table, "SHARE", ALIGN_RIGHT);
    }
    if (chargeback->total.billed_to_server)
        table_add_column(&table, "BILLED AS SERVER", ALIGN_RIGHT);
    for (size_t i = 0, after; i < chargeback->charge_count; i = after) {
        const struct charge team = chargeback_team(chargeback, i, &after);
        const char *name = team.key.team ? names_text(names, team.key.team) : "(no team)";

        add_row(&table, chargeback, team.key.unattributed ? UNATTRIBUTED : name, "", &team);
        for (; i < after && !team.key.unattributed; i++)
            add_row(&table, chargeback, "", names_text(names, chargeback->charges[i].key.user),
                    &chargeback->charges[i]);
    }
    add_row(&table, chargeback, "total", "", &chargeback->total);
    table_print(&table, stdout);
}

static void print_table(const struct chargeback *chargeback)
{
    char span[SPAN_TEXT_SIZE], rate[UNIT_TEXT_SIZE], time[TIME_TEXT_SIZE];

    if (span_length(chargeback->covered))
        printf("%s\n\n", local_span_format(chargeback->query->zone, chargeback->covered, span));
    print_charges(chargeback);
    print_suspects(&chargeback->clients, chargeback->catalog);
    if (chargeback->link_count)
        puts("\n95th percentile of 5-minute rates, in each link's busier direction:");
    for (size_t i = 0; i < chargeback->link_count; i++) {
        const struct billed_link *link = &chargeback->links[i];

        print_line(stdout, "  %s %s: %s of %zu sample%s%s%s",
                   link_label(chargeback->catalog->names, link->link),
                   link->direction ? direction_name(link->direction) : "both ways",
                   rate_format(billed_link_bps(link), rate), link->samples,
                   link->samples == 1 ? "" : "s", span_length(link->sample) ? ", at " : "",
                   span_length(link->sample)
                       ? local_time_format(chargeback->query->zone,
                                           time_floor(link->sample.start_ns, NS_PER_SECOND), time)
                       : "");
    }
    print_completeness(chargeback->catalog->warnings, stdout);
}

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    struct chargeback chargeback;
    const int result = chargeback_make(&chargeback, &invocation->traffic, &invocation->query, err);

    if (result == 0 && invocation->format == FORMAT_JSON)
        answer_write(chargeback_json(&chargeback), stdout);
    else if (result == 0 && invocation->format == FORMAT_CSV)
        print_csv(&chargeback);
    else if (result == 0)
        print_table(&chargeback);
    chargeback_release(&chargeback);
    return result < 0 ? EXIT_FAILED : EXIT_DONE;
}

const struct command chargeback_command = {
    .name = "chargeback",
    .brief = "each team's and user's volume, and part in the 95th percentile",
    .usage =
        {
            .synopsis = "probe-decode chargeback INPUT... [OPTION]...",
            .summary = "For each team and user: the volume, counted once, and their part in each "
                       "link's 95th\n"
                       "percentile of 5-minute rates. Rows sum to the total.",
            .examples =
                "probe-decode chargeback data --config wanprobe.conf --where link=ny-wan \\\n"
                "    --since 2026-03-01T00:00Z --until 2026-04-01T00:00Z --format csv",
        },
    .traits = READS_INPUTS | USES_ROLLUPS,
    .run = run,
};
