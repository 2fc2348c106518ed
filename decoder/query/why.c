#include "decoder/query/why.h"

#include <math.h>
#include <stdlib.h>

#include "common/units.h"
#include "decoder/query/completeness.h"
#include "decoder/query/counters.h"
#include "decoder/query/episodes.h"
#include "decoder/query/near_values.h"
#include "decoder/query/why_bundle.h"
#include "decoder/query/why_movers.h"

int why_parse_threshold(const char *text, void *threshold, struct error *err)
{
    __uint128_t billionths;
    const char *rest = decimal_scan(text, &billionths);
    const bool percent = rest && (!strcmp(rest, "%") || billionths > BILLION);

    if (!rest || (*rest && strcmp(rest, "%") != 0) || !billionths ||
        billionths > (__uint128_t)100 * BILLION)
        return error_set(err, "\"%.64s\" is not a part of the link's speed, such as 90%% or 0.9",
                         text);
    *(double *)threshold = (double)billionths / (double)BILLION / (percent ? 100 : 1);
    return 0;
}

static bool wants_series(const struct why *why, const struct load_series *series)
{
    return query_matches_on(why->query, &(struct share){.direction = series->key.direction},
                            offsetof(struct share, direction));
}

static void add_episode(struct why *why, const struct load_series *series, struct span span,
                        int64_t not_before_ns)
{
    struct episode episode = {.series = series, .span = span};

    episode.before = episode_baseline(series, span.start_ns, not_before_ns);
    episode.after = episode_aftermath(series, span);
    episode.ongoing = series->speed_bps && episode_is_ongoing(series, span);
    episode.load = load_average(series, span);
    episode.load_before = load_average(series, episode.before);
    why->episodes = memory_reserve(why->episodes, &why->episode_capacity, why->episode_count + 1,
                                   sizeof episode);
    why->episodes[why->episode_count++] = episode;
}

/* An episode that began before the range is followed back, for its cause lies before that. */
static void find_episodes(struct why *why, const struct load_series *series, struct span searched)
{
    int64_t not_before_ns = searched.start_ns;

    for (struct span span; span_length(span = episode_find(series, searched, why->threshold));) {
        if (span_overlap(span, why->range))
            add_episode(why, series, span, not_before_ns);
        not_before_ns = searched.start_ns = span.end_ns;
    }
}

static struct span whole_steps(const struct load_series *series, struct span range)
{
    const int64_t step_ns = series->step_ns;
    const struct span data = span_set_hull(&series->covered);

    return (struct span){
        MAX_OF(time_ceil(range.start_ns, step_ns), time_floor(data.start_ns, step_ns)),
        time_ceil(MIN_OF(range.end_ns, data.end_ns), step_ns)};
}

/* With no speed nothing can be called full, so the range given is explained, in its busier
 * direction. */
static void take_range_as_episode(struct why *why, const struct loads *loads, size_t first,
                                  size_t after)
{
    const struct span range = why->range;
    const struct load_series *busiest = NULL;
    double most_bps = 0;

    for (size_t i = first; i < after; i++) {
        const struct load_series *series = map_item(&loads->series, i);
        const double bps = load_average(series, whole_steps(series, range)).occupied_bps;

        if (wants_series(why, series) && bps > most_bps) {
            busiest = series;
            most_bps = bps;
        }
    }
    if (busiest && span_length(range) < span_length(ALL_TIME))
        add_episode(why, busiest, whole_steps(busiest, range), 0);
    else if (busiest)
        warnings_add(why->catalog->warnings, WARNING_NO_SPEED,
                     "link %s has no known speed, so nothing says when it was full: set `speed` in "
                     "its [link] section, or name the time with --since and --until",
                     link_label(why->catalog->names, busiest->key.link));
}

static void note_peak(struct why *why, const struct load_series *series)
{
    const struct span steps = span_round_out(why->range, series->step_ns);

    /* No data is no peak of 0. */
    if (load_average(series, steps).seconds <= 0)
        return;

    struct why_peak *peak = map_obtain(&why->peaks, &series->key);

    peak->speed_bps = series->speed_bps;
    peak->utilization = fmax(peak->utilization, load_peak(series, steps));
}

static void find_all_episodes(struct why *why, const struct loads *loads, struct span searched)
{
    const struct load_series *all = (const struct load_series *)loads->series.items;

    for (size_t first = 0, after = 0; first < loads->series.count; first = after) {
        while (after < loads->series.count && all[after].key.link == all[first].key.link)
            after++;
        if (!all[first].speed_bps && !why->only_full)
            take_range_as_episode(why, loads, first, after);
        for (size_t i = first; i < after && all[first].speed_bps; i++) {
            if (!wants_series(why, &all[i]))
                continue;
            note_peak(why, &all[i]);
            if (all[i].key.direction != DIRECTION_TRANSIT)
                find_episodes(why, &all[i], searched);
        }
    }
}

static int compare_episodes(const void *left, const void *right, void *names)
{
    const struct episode *a = left, *b = right;
    const int order = load_key_compare(&a->series->key, &b->series->key, names);

    return order ? order : COMPARE(a->span.start_ns, b->span.start_ns);
}

static void order_episodes(struct why *why)
{
    map_sort(&why->peaks, load_key_compare, why->catalog->names);
    if (why->episode_count)
        qsort_r(why->episodes, why->episode_count, sizeof *why->episodes, compare_episodes,
                why->catalog->names);
    for (size_t i = 0; i < why->episode_count; i++) {
        struct episode_run *run = map_obtain(&why->episode_runs, &why->episodes[i].series->key);

        if (!run->count++)
            run->first = i;
    }
}

/* Whether an episode that touches the range may go on after the time that was read. */
static bool may_go_on(const struct why *why)
{
    for (const struct episode *it = why->episodes; it < why->episodes + why->episode_count; it++)
        if (it->after.end_ns + LOAD_MARGIN_NS / 2 > why->history.range.end_ns)
            return why->history.range.end_ns < TIME_MAX;
    return false;
}

/* The hour before the range is read too, and may have data where the range has none. */
static void warn_of_no_data(const struct why *why)
{
    const struct catalog *catalog = why->catalog;
    const struct span earlier = {why->history.range.start_ns, why->range.start_ns};
    char time[TIME_TEXT_SIZE];

    for (size_t i = 0; i < catalog->links.count; i++) {
        const name_id link = ((const struct catalog_link *)map_item(&catalog->links, i))->name;
        const struct span last = link_covered_span(catalog, link, earlier);
        struct span_set covered = {0};

        link_add_covered(catalog, link, &covered);
        if (query_matches_link(why->query, link) && span_length(last) &&
            (link || catalog->links.count == 1) && !span_set_overlap(&covered, why->range))
            warnings_add(catalog->warnings, WARNING_NO_TRAFFIC_DATA,
                         "no probe covers that time on link %s; its data before that ends at %s",
                         link_label(catalog->names, link), time_format(last.end_ns, time));
        span_set_release(&covered);
    }
}

static int read_episodes(struct why *why, const struct traffic *traffic, struct error *err)
{
    struct load_history *history = &why->history;
    const struct span wanted = {MAX_OF(why->range.start_ns - EPISODE_LOOKBACK_NS, 0),
                                why->range.end_ns};
    int64_t ahead_ns = LOAD_MARGIN_NS, end_ns = 0;

    if (load_history_read(history, traffic, why->query, wanted, err) < 0)
        return -1;
    why->range = range_fit_to_hours(why->catalog, why->range);
    do {
        const int64_t read_ns = history->range.end_ns;

        if (load_history_extend(history, read_ns + MIN_OF(ahead_ns, TIME_MAX - read_ns), err) < 0)
            return -1;
        load_history_finish(history);
        why->episode_count = 0;
        map_clear(&why->peaks);
        for (size_t i = 0; i < LOAD_RESOLUTIONS; i++)
            find_all_episodes(why, &history->loads[i], history->range);
        ahead_ns = MIN_OF(8 * ahead_ns, 30 * NS_PER_DAY);
    } while (may_go_on(why));
    order_episodes(why);
    warn_of_no_data(why);
    for (size_t i = 0; i < why->episode_count; i++)
        end_ns = MAX_OF(end_ns, why->episodes[i].span.end_ns);
    return load_history_warn(history, end_ns, err);
}

/* The switch alone can show that a link was full, but not who filled it. */
static void warn_if_unwatched(const struct why *why, const struct episode *episode)
{
    const struct load_series *series = episode->series;
    char span[SPAN_TEXT_SIZE];

    if (span_length(episode->span) - span_set_overlap(&series->covered, episode->span) >=
        series->step_ns)
        warnings_add(why->catalog->warnings, WARNING_NO_TRAFFIC_DATA,
                     "link %s: no probe covers all of the episode from %s, so owners are missing",
                     link_label(why->catalog->names, series->key.link),
                     span_format(episode->span, span))
            ->leaves_incomplete = true;
}

/* Owners matter only during the episodes and just before. */
static void review(const struct why *why, const struct traffic *traffic)
{
    struct volume by_reason[REASON_COUNT] = {0};
    bool has_chosen = false;

    for (size_t i = 0; i < why->movers.count; i++) {
        const struct mover *mover = map_item(&why->movers, i);

        has_chosen |= mover->key.set == MOVERS_CHOSEN;
        if (mover->key.set == MOVERS_USERS && mover->key.reason < REASON_COUNT) {
            volume_add(&by_reason[mover->key.reason], &mover->before);
            volume_add(&by_reason[mover->key.reason], &mover->during);
        }
    }
    if (why->movers.count && !has_chosen)
        suggest_near_values(traffic, why->query, why->range);
    completeness_check(traffic, why->query, why->range, SCOPE_EACH_LINK, by_reason, UINT64_MAX);
    for (size_t i = 0; i < why->episode_count; i++)
        if (why->episodes[i].series->speed_bps)
            warn_if_unwatched(why, &why->episodes[i]);
}

static void begin(struct why *why, const struct traffic *traffic, const struct query *query,
                  double threshold)
{
    *why = (struct why){
        .catalog = traffic->catalog,
        .query = query,
        .range = query->range,
        .threshold = threshold,
        .peaks = MAP_OF(struct why_peak, key),
        .movers = MAP_OF(struct mover, key),
        .ends = MAP_OF(struct why_end, key),
        .episode_runs = MAP_OF(struct episode_run, key),
    };
}

int why_find_full(struct why *why, const struct traffic *traffic, const struct query *query,
                  double threshold, struct error *err)
{
    begin(why, traffic, query, threshold);
    why->only_full = true;
    return read_episodes(why, traffic, err);
}

int why_explain(struct why *why, const struct traffic *traffic, struct error *err)
{
    if (why_read_movers(why, traffic, err) < 0 || why_find_causes(why, traffic, err) < 0)
        return -1;
    why_read_bundles(why, traffic);
    review(why, traffic);
    why_list_movers(why);
    why_list_victims(why);
    return why_find_bursts(why, traffic, err);
}

int why_make(struct why *why, const struct traffic *traffic, const struct query *query,
             double threshold, struct error *err)
{
    begin(why, traffic, query, threshold);
    if (read_episodes(why, traffic, err) < 0 || why_explain(why, traffic, err) < 0)
        return -1;
    why_read_largest_flows(why, traffic);
    return 0;
}

void why_release(struct why *why)
{
    for (size_t i = 0; i < why->episode_count; i++) {
        bundle_load_free(why->episodes[i].bundle);
        free(why->episodes[i].grew);
        free(why->episodes[i].shrank);
        free(why->episodes[i].victims);
    }
    free(why->episodes);
    free(why->bursts);
    map_release(&why->peaks);
    map_release(&why->movers);
    map_release(&why->ends);
    map_release(&why->episode_runs);
    load_history_release(&why->history);
}
