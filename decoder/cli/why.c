/* probe-decode why */
#include "decoder/query/why.h"

#include <math.h>

#include "common/units.h"
#include "decoder/cli/command.h"
#include "decoder/cli/csv.h"
#include "decoder/cli/prose.h"
#include "decoder/cli/table.h"
#include "decoder/query/answer.h"
#include "decoder/query/counters.h"
#include "decoder/query/episodes.h"

struct why_options {
    double threshold;
};

enum { TIMELINE_ROWS = 4, TIMELINE_COLUMNS = 60, EIGHTHS = 8 };

/* Those who grew, then those who shrank; NULL after the last that --top keeps. */
static const struct mover *mover_at(const struct why *why, const struct episode *episode,
                                    size_t index)
{
    const size_t grew = query_rows_kept(why->query, episode->grew_count);

    if (index < grew)
        return episode->grew[index];
    return index - grew < query_rows_kept(why->query, episode->shrank_count)
               ? episode->shrank[index - grew]
               : NULL;
}

static void print_csv(const struct why *why, FILE *out)
{
    const struct names *names = why->catalog->names;
    struct csv csv = {.out = out};
    const struct mover *mover;
    char time[TIME_TEXT_SIZE];

    fputs("link,direction,start,end,user,program,job,service,reason,hosts,before_bps,during_bps,"
          "error_bps\n",
          out);
    for (size_t at = 0; at < why->episode_count; at++) {
        const struct episode *episode = &why->episodes[at];

        for (size_t i = 0; (mover = mover_at(why, episode, i)); i++) {
            csv_add_text(&csv, names_text(names, episode->series->key.link));
            csv_add_text(&csv, direction_name(episode->series->key.direction));
            csv_add_text(&csv, local_time_format(why->query->zone, episode->span.start_ns, time));
            csv_add_text(&csv, local_time_format(why->query->zone, episode->span.end_ns, time));
            csv_add_text(&csv, names_text(names, mover->key.user));
            csv_add_text(&csv, names_text(names, mover->key.program));
            csv_add_text(&csv, names_text(names, mover->key.job));
            csv_add_text(&csv, names_text(names, mover->key.service));
            csv_add_text(&csv, reason_name(mover->key.reason));
            csv_add_number(&csv, "%zu", mover->hosts.count);
            if (span_length(episode->before))
                csv_add_number(&csv, "%.0f", mover->before_bps);
            else
                csv_add_text(&csv, NULL);
            csv_add_number(&csv, "%.0f", mover->during_bps);
            csv_add_number(&csv, "%.0f", mover->error_bps);
            csv_end_row(&csv);
        }
    }
}

/* What to draw in a cell that is filled so far, from 0 to 1. */
static const char *timeline_cell(double fill)
{
    static const char *const blocks[EIGHTHS + 1] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const long eighths = isnan(fill) ? 0 : lround(fmax(fmin(fill, 1), 0) * EIGHTHS);

    if (terminal_has_unicode())
        return blocks[eighths];
    return eighths > EIGHTHS / 2 ? "#" : eighths > 0 ? "." : " ";
}

static void print_timeline(const struct time_zone *zone, const struct episode *episode, FILE *out)
{
    const struct timeline_view view = episode_timeline(episode);
    const size_t repeat = MIN_OF(TIMELINE_COLUMNS / MAX_OF(view.count, 1), 3),
                 width = view.count * repeat;
    double top_bps = (double)episode->series->speed_bps;
    char rate[UNIT_TEXT_SIZE], span[SPAN_TEXT_SIZE];

    for (size_t i = 0; i < view.count && !episode->series->speed_bps; i++)
        top_bps = fmax(top_bps, view.occupied_bps[i]);
    for (int row = TIMELINE_ROWS - 1; row >= 0; row--) {
        fprintf(out, "%13s |",
                row == TIMELINE_ROWS - 1 ? rate_format(top_bps, rate)
                : row                    ? ""
                                         : "0");
        for (size_t i = 0; i < width; i++)
            fputs(timeline_cell(view.occupied_bps[i / repeat] / top_bps * TIMELINE_ROWS - row),
                  out);
        fputs("|\n", out);
    }

    fprintf(out, "%15s", "");
    for (size_t i = 0; i < width; i++) {
        const int64_t start_ns = view.span.start_ns + (int64_t)(i / repeat) * view.step_ns;
        const struct span point = {start_ns, start_ns + view.step_ns};

        fputc(span_overlap(point, episode->span)     ? '^'
              : span_overlap(point, episode->before) ? '-'
                                                     : ' ',
              out);
    }
    fprintf(out, "  (- before, ^ episode)\n%15s%s\n\n", "",
            local_span_format(zone, view.span, span));
}

static void print_movers(const struct why *why, const struct episode *episode, FILE *out)
{
    static const char *const headings[] = {"",      "USER",   "PROGRAM", "JOB",   "SERVICE",
                                           "HOSTS", "BEFORE", "DURING",  "CHANGE"};
    enum { FIRST_FIGURE = 5 };
    const struct names *names = why->catalog->names;
    const struct mover *mover;
    struct table table = {0};
    char change[UNIT_TEXT_SIZE], error[UNIT_TEXT_SIZE];

    for (size_t i = 0; i < COUNT_OF(headings); i++)
        table_add_column(&table, headings[i], i < FIRST_FIGURE ? ALIGN_LEFT : ALIGN_RIGHT);
    for (size_t i = 0; (mover = mover_at(why, episode, i)); i++) {
        const double change_bps = mover_change_bps(mover);

        table_add_text(&table, change_bps > 0 ? "grew" : mover->squeezed ? "squeezed" : "shrank");
        if (mover->key.reason)
            table_add_cell(&table, "(%s)", reason_name(mover->key.reason));
        else
            table_add_text(&table, names_text(names, mover->key.user));
        table_add_text(&table, names_text(names, mover->key.program));
        table_add_text(&table, names_text(names, mover->key.job));
        table_add_text(&table, names_text(names, mover->key.service));
        table_add_cell(&table, "%zu", mover->hosts.count);
        table_add_rate(&table, span_length(episode->before) ? mover->before_bps : NAN);
        table_add_rate(&table, mover->during_bps);
        table_add_cell(&table, "%c%s%s%s", change_bps > 0 ? '+' : '-',
                       rate_format(fabs(change_bps), change), mover->error_bps > 0 ? " +/- " : "",
                       mover->error_bps > 0 ? rate_format(mover->error_bps, error) : "");
    }
    fputc('\n', out);
    table_print(&table, out);
}

static void print_episode(const struct why *why, const struct episode *episode, FILE *out)
{
    const struct load_key *key = &episode->series->key;
    json_t *sentences = episode_sentences(why, episode);
    char span[SPAN_TEXT_SIZE];

    print_line(out, "%s%s%s, %s", link_label(why->catalog->names, key->link),
               key->direction ? " " : "", key->direction ? direction_name(key->direction) : "",
               local_span_format(why->query->zone, episode->span, span));
    fputc('\n', out);
    print_timeline(why->query->zone, episode, out);
    for (size_t i = 0; i < json_array_size(sentences); i++)
        print_paragraph(out, json_string_value(json_array_get(sentences, i)));
    json_decref(sentences);
    if (episode->grew_count || episode->shrank_count)
        print_movers(why, episode, out);
}

static void print_no_episodes(const struct why *why, FILE *out)
{
    if (!why->peaks.count && why->catalog->warnings->of_kind[WARNING_NO_TRAFFIC_DATA]) {
        fputs("There is no data for that time, so nothing says whether a link was full.\n", out);
        return;
    }
    fprintf(out, "No link is known to have reached %g%% of its speed.\n", 100 * why->threshold);
    for (size_t i = 0; i < why->peaks.count; i++) {
        const struct why_peak *peak = map_item(&why->peaks, i);
        const char *direction = direction_name(peak->key.direction);

        print_line(out, "  %s %s peaked at %.0f%%.",
                   link_label(why->catalog->names, peak->key.link),
                   direction ? direction : "both ways", 100 * peak->utilization);
    }
}

static void print_burst(const struct why *why, const struct microburst *burst, FILE *out)
{
    json_t *sentences = burst_sentences(why, burst);
    char span[SPAN_TEXT_SIZE];

    fputc('\n', out);
    print_line(out, "%s %s, %s", link_label(why->catalog->names, burst->key.link),
               direction_name(burst->key.direction),
               local_span_format(why->query->zone, burst->span, span));
    for (size_t i = 0; i < json_array_size(sentences); i++)
        print_paragraph(out, json_string_value(json_array_get(sentences, i)));
    json_decref(sentences);
}

static void print_table(const struct why *why, FILE *out)
{
    for (size_t i = 0; i < why->episode_count; i++) {
        fputs(i ? "\n\n" : "", out);
        print_episode(why, &why->episodes[i], out);
    }
    if (!why->episode_count)
        print_no_episodes(why, out);
    for (size_t i = 0; i < why->burst_count; i++)
        print_burst(why, &why->bursts[i], out);
    print_completeness(why->catalog->warnings, out);
}

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    const struct why_options *options = invocation->options;
    struct why why;
    const int result =
        why_make(&why, &invocation->traffic, &invocation->query,
                 options->threshold > 0 ? options->threshold : WHY_THRESHOLD_DEFAULT, err);

    if (result == 0 && invocation->format == FORMAT_JSON)
        answer_write(why_json(&why), invocation->out);
    else if (result == 0 && invocation->format == FORMAT_CSV)
        print_csv(&why, invocation->out);
    else if (result == 0)
        print_table(&why, invocation->out);
    why_release(&why);
    return result < 0 ? EXIT_FAILED : EXIT_DONE;
}

static const struct option_spec options[] = {
    {"threshold", "PERCENT", why_parse_threshold, offsetof(struct why_options, threshold),
     "the part of its speed at which a link is full; default: 90%"},
    {0},
};

const struct command why_command = {
    .name = "why",
    .brief = "when a link was full, who caused it and who was squeezed",
    .usage =
        {
            .synopsis = "probe-decode why INPUT... [OPTION]...",
            .summary =
                "Finds the episodes in which a link was full. For each, ranks who grew against "
                "the\n"
                "time before and who was squeezed. For a link with no known speed, explains the\n"
                "time between --since and --until instead.",
            .examples = "probe-decode why spool --config wanprobe.conf --since -2h\n"
                        "probe-decode why spool counters.csv --where link=ny-wan --threshold 80%",
        },
    .traits = USES_ROLLUPS | READS_INPUTS | LIMITS_ROWS,
    .lookback_ns = EPISODE_LOOKBACK_NS,
    .lookahead_ns = EPISODE_LOOKAHEAD_NS,
    .options = options,
    .options_size = sizeof(struct why_options),
    .run = run,
};
