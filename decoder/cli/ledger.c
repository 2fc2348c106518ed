/* probe-decode ledger */
#include "decoder/query/ledger.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "common/units.h"
#include "decoder/cli/command.h"
#include "decoder/cli/csv.h"
#include "decoder/cli/prose.h"
#include "decoder/cli/suspects.h"
#include "decoder/cli/table.h"
#include "decoder/query/answer.h"
#include "decoder/query/counters.h"

enum { TOTAL, IN, OUT, UNKNOWN, COLUMN_COUNT };

static const struct ledger_figures *column_figures(const struct link_ledger *link, int column)
{
    static const int directions[] = {
        [IN] = DIRECTION_IN, [OUT] = DIRECTION_OUT, [UNKNOWN] = LEDGER_UNKNOWN};

    return column == TOTAL ? &link->all : &link->directions[directions[column]];
}

/* CSV */

static void add_csv_switch(struct csv *csv, const struct link_ledger *link, int column)
{
    const struct ledger_figures *figures = column_figures(link, column);
    const int64_t values[] = {(int64_t)figures->switch_bytes, llround(figures->probe_bytes),
                              llround(figures->probe_frames), ledger_unseen(link, figures)};

    for (size_t i = 0; i < COUNT_OF(values); i++) {
        if (figures->is_compared)
            csv_add_number(csv, "%" PRId64, values[i]);
        else
            csv_add_text(csv, NULL);
    }
}

static void print_csv(const struct ledger *ledger, FILE *out)
{
    static const char *const directions[COLUMN_COUNT] = {"all", "in", "out", "unknown"};
    struct csv csv = {.out = out};

    fputs("link,direction,frames,bytes", out);
    for (size_t part = 0; part < PART_COUNT; part++)
        fprintf(out, ",%s", ledger_part_name(part));
    fputs(",residual,dropped_frames,switch_bytes,probe_bytes,probe_frames,unseen\n", out);

    for (size_t row = 0; row < ledger->link_count * COLUMN_COUNT; row++) {
        const struct link_ledger *link = &ledger->links[row / COLUMN_COUNT];
        const int column = (int)(row % COLUMN_COUNT);
        const struct ledger_figures *figures = column_figures(link, column);

        csv_add_text(&csv, names_text(ledger->catalog->names, link->link));
        csv_add_text(&csv, directions[column]);
        csv_add_number(&csv, "%" PRIu64, figures->frames);
        csv_add_number(&csv, "%" PRIu64, figures->bytes);
        for (size_t part = 0; part < PART_COUNT; part++)
            csv_add_number(&csv, "%" PRIu64, figures->parts[part].bytes);
        csv_add_number(&csv, "%" PRId64, ledger_residual(figures));
        if (column == TOTAL)
            csv_add_number(&csv, "%" PRIu64, link->dropped_frames);
        else
            csv_add_text(&csv, NULL);
        add_csv_switch(&csv, link, column);
        csv_end_row(&csv);
    }
}

/* Table */

/* A line of the ledger; NAN leaves a column blank. */
struct line {
    double bytes[COLUMN_COUNT];
};

#define LINE_OF(expression)                                                 \
    ({                                                                      \
        struct line line_;                                                  \
        for (int column = 0; column < COLUMN_COUNT; column++) {             \
            const struct ledger_figures *it = column_figures(link, column); \
            line_.bytes[column] = (double)(expression);                     \
        }                                                                   \
        line_;                                                              \
    })

static void add_line(struct table *table, int depth, const char *label, struct line line,
                     double whole)
{
    table_add_cell(table, "%*s%s", 2 * depth, "", label);
    for (int column = 0; column < COLUMN_COUNT; column++) {
        if (isnan(line.bytes[column]))
            table_add_text(table, "");
        else
            table_add_bytes(table, line.bytes[column]);
        if (column == TOTAL)
            table_add_percent(table, line.bytes[TOTAL], whole);
    }
}

static void add_switch_lines(struct table *table, const struct link_ledger *link)
{
    const double whole = (double)link->all.switch_bytes;

    add_line(table, 0, "switch counted", LINE_OF(it->is_compared ? (double)it->switch_bytes : NAN),
             whole);
    add_line(table, 1, link->by_hosts ? "explained by the hosts" : "seen by the probe",
             LINE_OF(it->probe_bytes), whole);
    if (link->fcs_bytes)
        add_line(table, 1, "their checksums (FCS)", LINE_OF(it->probe_frames * link->fcs_bytes),
                 whole);
    add_line(table, 1, "unseen", LINE_OF(ledger_unseen(link, it)), whole);
    for (size_t i = 0; i < table->column_count; i++)
        table_add_text(table, "");
}

static void add_part_lines(struct table *table, const struct ledger *ledger,
                           const struct link_ledger *link, enum ledger_part part)
{
    static const char *const labels[PART_COUNT] = {"attributed", "unattributed", "local",
                                                   "not IP",     "malformed",    "duplicate"};
    const double whole = (double)link->all.bytes;

    add_line(table, 1, labels[part], LINE_OF(it->parts[part].bytes), whole);
    if (part == PART_ATTRIBUTED && link->all.billed_to_server)
        add_line(table, 2, "billed to the server", LINE_OF(it->billed_to_server), whole);
    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        if (part == PART_UNATTRIBUTED && link->all.reasons[reason])
            add_line(table, 2, reason_name(reason), LINE_OF(it->reasons[reason]), whole);
    for (size_t i = 0; i < link->details.count; i++) {
        const struct ledger_detail *detail = map_item(&link->details, i);

        if (detail->key.part == part)
            add_line(table, 2, names_text(ledger->catalog->names, detail->key.label),
                     (struct line){{(double)detail->volume.bytes, NAN, NAN, NAN}}, whole);
    }
}

static void print_figures(const struct ledger *ledger, const struct link_ledger *link, FILE *out)
{
    static const char *const headings[] = {"TOTAL", "SHARE", "IN", "OUT", "NO DIRECTION"};
    struct table table = {0};

    table_add_column(&table, "", ALIGN_LEFT);
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        table_add_column(&table, headings[i], ALIGN_RIGHT);
    if (link->compared.count)
        add_switch_lines(&table, link);
    add_line(&table, 0, link->by_hosts ? "hosts counted" : "probe saw", LINE_OF(it->bytes),
             (double)link->all.bytes);
    for (enum ledger_part part = 0; part < PART_COUNT; part++)
        if (part <= PART_UNATTRIBUTED || link->all.parts[part].bytes)
            add_part_lines(&table, ledger, link, part);
    if (ledger_residual(&link->all))
        add_line(&table, 1, "residual of sampling", LINE_OF(ledger_residual(it)),
                 (double)link->all.bytes);
    table_print(&table, out);
}

static void print_notes(const struct time_zone *zone, const struct link_ledger *link, FILE *out)
{
    if (link->by_hosts)
        fprintf(out, "\nFrames: about %" PRIu64 ", by the hosts' counts", link->all.frames);
    else
        fprintf(out, "\nFrames: %" PRIu64 " counted, %" PRIu64 " dropped by the probe",
                link->all.frames, link->dropped_frames);
    if (link->has_discards)
        fprintf(out, "; the switch discarded %" PRIu64 " in and %" PRIu64 " out",
                link->directions[DIRECTION_IN].switch_discards,
                link->directions[DIRECTION_OUT].switch_discards);
    fputs(".\n", out);
    if (!link->compared.count) {
        print_line(out, "Not compared with the switch, as %s.",
                   ledger_comparison_text(link->comparison));
        return;
    }

    char span[SPAN_TEXT_SIZE], length[TIME_TEXT_SIZE];
    fprintf(out, "Compared with the switch from %s",
            local_span_format(zone, span_set_hull(&link->compared), span));
    if (link->compared.count > 1)
        fprintf(out, ", of which both cover %s",
                duration_format(time_floor(span_set_overlap(&link->compared, ALL_TIME), NS_PER_MS),
                                length));
    fputs(".\n", out);
}

static void print_table(const struct ledger *ledger, FILE *out)
{
    const struct names *names = ledger->catalog->names;
    struct verdict verdict = ledger_verdict(ledger, NULL);

    print_paragraph(out, verdict.text);
    if (verdict.fix)
        print_line(out, "What to do: %s.", verdict.fix);
    verdict_release(&verdict);
    for (size_t i = 0; i < ledger->link_count; i++) {
        const struct link_ledger *link = &ledger->links[i];
        char span[SPAN_TEXT_SIZE];

        fputc('\n', out);
        print_line(out, "Link %s, %s", link_label(names, link->link),
                   span_length(link->covered)
                       ? local_span_format(ledger->query->zone, link->covered, span)
                       : "no data");
        fputc('\n', out);
        print_figures(ledger, link, out);
        print_notes(ledger->query->zone, link, out);
        print_suspects(&link->suspects, ledger->catalog, out);
        print_suspects(&link->clients, ledger->catalog, out);
    }
    if (ledger->clocks.count) {
        fputc('\n', out);
        print_line(out, "Clocks: of %zu hosts, the furthest from the probes' is %s, at %+.3f s.",
                   ledger->clocks.count, names_text(names, ledger->clocks.offsets->host),
                   (double)ledger->clocks.offsets->offset_ns / NS_PER_SECOND);
    }
    print_completeness(ledger->catalog->warnings, out);
}

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    struct ledger ledger;
    const int result = ledger_make(&ledger, &invocation->traffic, &invocation->query, err);

    if (result == 0 && invocation->format == FORMAT_JSON)
        answer_write(ledger_json(&ledger), invocation->out);
    else if (result == 0 && invocation->format == FORMAT_CSV)
        print_csv(&ledger, invocation->out);
    else if (result == 0)
        print_table(&ledger, invocation->out);
    ledger_release(&ledger);
    return result < 0 ? EXIT_FAILED : EXIT_DONE;
}

const struct command ledger_command = {
    .name = "ledger",
    .brief = "where each link's bytes went, against the switch's counters",
    .usage =
        {
            .synopsis = "probe-decode ledger INPUT... [OPTION]...",
            .summary =
                "For each link and direction: what the switch counted, what the probe saw, and\n"
                "where each byte went. Lists the addresses behind unattributed bytes with a fix\n"
                "for each, and checks the hosts' clocks.",
            .examples = "probe-decode ledger spool counters.csv --config wanprobe.conf\n"
                        "probe-decode ledger spool --where link=ny-wan --since -1h",
        },
    .traits = USES_ROLLUPS | READS_INPUTS,
    .run = run,
};
