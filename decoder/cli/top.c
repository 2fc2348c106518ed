/* probe-decode top: the report of the latest data, again and again. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/daemon.h"
#include "decoder/cli/prose.h"
#include "decoder/cli/remote.h"
#include "decoder/cli/report_output.h"
#include "decoder/cli/screen.h"

#define WINDOW_DEFAULT_NS (30 * NS_PER_SECOND)
#define REFRESH_DEFAULT_NS (2 * NS_PER_SECOND)

/* Older files are still read for this long, so that an agent that fell silent is remembered. */
#define MEMORY_NS (15 * NS_PER_MINUTE)

/* Around the rows: headings, sums, reasons and warnings. */
enum { OTHER_LINES = 12 };

struct top_options {
    int64_t window_ns, refresh_ns;
    uint64_t count;
};

/* Returns whether there is any data. */
static bool print_age(int64_t end_ns, FILE *out)
{
    char age[TIME_TEXT_SIZE];

    if (!end_ns)
        fputs("Waiting for a probe's or an agent's first batch.\n", out);
    else
        fprintf(out, "The latest data is %s old.\n",
                duration_format(time_floor(MAX_OF(time_now() - end_ns, 0), NS_PER_SECOND), age));
    return end_ns;
}

static void print_warnings(const struct warnings *warnings, FILE *out)
{
    for (size_t i = 0; i < warnings->count; i++)
        print_line(out, "warning: %s", warnings->items[i].message);
}

static void print_for_people(const struct invocation *invocation, const struct report *report,
                             FILE *out)
{
    const struct catalog *catalog = invocation->catalog;

    if (!print_age(catalog->slot_ns ? catalog->probed.end_ns : 0, out))
        return;
    report_print_table(report, &invocation->warnings, out);
    print_warnings(&invocation->warnings, out);
}

static int show_remote(struct remote *remote, struct invocation *invocation, int64_t window_ns,
                       FILE *out, struct error *err)
{
    char window[TIME_TEXT_SIZE];
    char *more = memory_printf("&window=%s&top=%" PRIu64, duration_format(window_ns, window),
                               invocation->query.top);
    struct remote_answer answer;

    warnings_release(&invocation->warnings);

    const enum exit_status status = remote_ask(remote, invocation, "report", more, &answer, err);

    free(more);
    if (status != EXIT_DONE)
        return daemon_stopping() ? 0 : -1;
    if (invocation->format != FORMAT_TABLE) {
        fputs(answer.text, out);
    } else if (print_age(answer.data_end_ns, out)) {
        fputs(answer.text, out);
        print_warnings(&invocation->warnings, out);
    }
    free(answer.text);
    return 0;
}

static int show_latest(struct invocation *invocation, int64_t window_ns, FILE *out,
                       struct error *err)
{
    struct query query = invocation->query;
    struct report report;

    warnings_release(&invocation->warnings);
    invocation->latest_ns = window_ns + NS_PER_MINUTE;
    if (invocation_read_inputs(invocation, &top_command, err) < 0)
        return -1;

    const struct catalog *catalog = invocation->catalog;
    const int64_t end_ns = MIN_OF(catalog->probed.end_ns, query.range.end_ns);
    if (catalog->slot_ns)
        query.range.start_ns = MAX_OF(query.range.start_ns,
                                      time_floor(MAX_OF(end_ns - window_ns, 0), catalog->slot_ns));
    invocation->written_since_ns = MIN_OF(query.range.start_ns, time_now()) - MEMORY_NS;

    report_init(&report, &query, invocation->names);
    const int result = report_make(&report, &invocation->traffic, err);
    if (result == 0 && invocation->format == FORMAT_JSON)
        report_write_json(&report, &invocation->warnings, out);
    else if (result == 0 && invocation->format == FORMAT_CSV)
        report_print_csv(&report, out);
    else if (result == 0)
        print_for_people(invocation, &report, out);
    report_release(&report);
    invocation_close_inputs(invocation);
    return result;
}

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    const struct top_options *options = invocation->options;
    const int64_t refresh_ns = options->refresh_ns ? options->refresh_ns : REFRESH_DEFAULT_NS;
    struct query *query = &invocation->query;
    const uint64_t top = query->top;
    const int64_t window_ns = options->window_ns ?: WINDOW_DEFAULT_NS;
    struct remote *remote = NULL;
    int result = 0;

    if (!invocation->operands.count) {
        error_format(err, "no INPUT: give the spool folders to follow");
        return EXIT_USAGE;
    }
    if (invocation->is_remote && !(remote = remote_open(invocation, err)))
        return EXIT_USAGE;
    query_default_dimensions(query);
    daemon_catch_stop_signals();

    struct screen *screen = screen_open(invocation->format == FORMAT_TABLE && !options->count);
    for (uint64_t shown = 1; result == 0; shown++) {
        if (screen_lines(screen) > OTHER_LINES && top)
            query->top = MIN_OF(top, screen_lines(screen) - OTHER_LINES);
        result = remote ? show_remote(remote, invocation, window_ns, screen_begin(screen), err)
                        : show_latest(invocation, window_ns, screen_begin(screen), err);
        if (!screen_show(screen) || shown == options->count ||
            (result == 0 && !screen_wait(screen, refresh_ns)))
            break;
    }
    screen_close(screen);
    remote_close(remote);
    if (invocation->format == FORMAT_TABLE)
        invocation->warnings_shown = true;
    return result < 0 ? EXIT_FAILED : EXIT_DONE;
}

static const struct option_spec options[] = {
    {"window", "T", option_duration, offsetof(struct top_options, window_ns),
     "how much of the latest data to sum; default: 30s"},
    {"refresh", "T", option_duration, offsetof(struct top_options, refresh_ns),
     "how often to look; default: 2s"},
    {"count", "N", option_number, offsetof(struct top_options, count), "print N reports and stop"},
    {0},
};

const struct command top_command = {
    .name = "top",
    .brief = "the report, live, following a spool",
    .usage =
        {
            .synopsis = "probe-decode top INPUT... [OPTION]...",
            .summary =
                "Shows the report of the latest data, and follows the spools as they grow. On a\n"
                "terminal it takes the whole screen; q ends it.",
            .examples = "probe-decode top /var/spool/wanprobe --by user,job --where direction=out",
        },
    .traits = TAKES_INPUTS | GROUPS_ROWS | ASKS_BY_ITSELF,
    .options = options,
    .options_size = sizeof(struct top_options),
    .run = run,
};
