#include "decoder/query/why.h"

#include <math.h>
#include <stdlib.h>

#include "common/units.h"
#include "decoder/query/answer.h"
#include "decoder/query/counters.h"
#include "decoder/query/episodes.h"

/* A scan must not decide how much memory an answer takes. Past this, known ends still grow. */
enum { ENDS_TRACKED_MAX = 1 << 20 };

/* A smaller part of the load is noise, not a change. */
#define CHANGE_MIN 0.005

#define STEP_WITHOUT_PROBES_NS (10 * NS_PER_SECOND)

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

/* Episodes */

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
    struct why_peak *peak = map_obtain(&why->peaks, &series->key);

    peak->speed_bps = series->speed_bps;
    peak->utilization = fmax(peak->utilization, load_peak(series, why->range));
}

static void find_all_episodes(struct why *why, const struct loads *loads, struct span searched)
{
    const struct load_series *all = (const struct load_series *)loads->series.items;

    for (size_t first = 0, after = 0; first < loads->series.count; first = after) {
        while (after < loads->series.count && all[after].key.link == all[first].key.link)
            after++;
        if (!all[first].speed_bps)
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

static int compare_keys(const void *left, const void *right, void *names)
{
    const struct load_key *a = left, *b = right;
    const int order = names_compare(names, a->link, b->link);

    return order ? order : COMPARE(a->direction, b->direction);
}

static int compare_episodes(const void *left, const void *right, void *names)
{
    const struct episode *a = left, *b = right;
    const int order = compare_keys(&a->series->key, &b->series->key, names);

    return order ? order : COMPARE(a->span.start_ns, b->span.start_ns);
}

/* Where the episodes of a link and direction lie among all. */
struct episode_run {
    struct load_key key;
    size_t first, count;
};

static void order_episodes(struct why *why)
{
    map_sort(&why->peaks, compare_keys, why->catalog->names);
    if (why->episode_count)
        qsort_r(why->episodes, why->episode_count, sizeof *why->episodes, compare_episodes,
                why->catalog->names);
    for (size_t i = 0; i < why->episode_count; i++) {
        struct episode_run *run = map_obtain(&why->episode_runs, &why->episodes[i].series->key);

        if (!run->count++)
            run->first = i;
    }
}

/* Movers */

static void add_end(struct why *why, const struct mover *mover, const struct fact *fact,
                    bool during, uint64_t bytes)
{
    const struct why_end_key key = {
        .addr = fact->address,
        .mover = (uint32_t)map_index(&why->movers, mover),
        .is_peer = fact->role == MOVER_PEER,
        .during = during,
        .host = fact->share.host,
        .user = fact->share.peer_user,
        .program = fact->share.peer_program,
    };

    /* Minutes keep no addresses. */
    if (!key.host && addr_equal(&key.addr, &ADDR_UNKNOWN))
        return;

    /* The time before comes first, and must leave room for the episode. */
    const size_t room = during ? ENDS_TRACKED_MAX : ENDS_TRACKED_MAX / 8;
    struct why_end *end =
        why->ends.count < room ? map_obtain(&why->ends, &key) : map_find(&why->ends, &key);

    if (end)
        end->bytes += bytes;
    if (end && during)
        ((struct mover *)map_item(&why->movers, key.mover))->named_bytes[key.is_peer] += bytes;
}

static void add_mover(struct why *why, const struct episode *episode, const struct fact *fact,
                      bool during, const struct volume *volume)
{
    const struct share *share = &fact->share;
    struct mover *mover = map_obtain(
        &why->movers, &(struct mover_key){(uint32_t)(episode - why->episodes), share->reason,
                                          share->user, share->program, share->job, share->service});

    if (fact->role == MOVER_WHOLE)
        volume_add(during ? &mover->during : &mover->before, volume);
    else
        add_end(why, mover, fact, during, volume->bytes);
}

/* A sum over more time than is wanted of it is taken to be spread evenly. Two passes may get it. */
static void add_within(struct why *why, struct episode *episode, bool during, enum fact_kind kind,
                       const struct fact *fact)
{
    const struct span period = share_period(&fact->share);
    const int64_t within_ns = span_overlap(during ? episode->span : episode->before,
                                           span_intersect(period, why->scanned));
    const struct volume volume = splitter_next(&(struct splitter){.whole = fact->share.volume},
                                               (double)within_ns / (double)span_length(period));

    if (within_ns && kind == FACT_MOVER)
        add_mover(why, episode, fact, during, &volume);
    else if (during && fact->part == PART_UNATTRIBUTED)
        episode->unattributed_bytes += volume.bytes;
}

static void on_reading(void *context, enum fact_kind kind, const struct fact *fact)
{
    struct why *why = context;
    const struct span period = share_period(&fact->share);
    const struct episode_run *run =
        map_find(&why->episode_runs, &(struct load_key){fact->share.link, fact->share.direction});

    if (!run)
        return;

    const size_t after = run->first + run->count;
    size_t low = run->first, high = after;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (why->episodes[middle].span.end_ns > period.start_ns)
            high = middle;
        else
            low = middle + 1;
    }
    for (struct episode *it = &why->episodes[low];
         it < why->episodes + after && span_overlap(span_hull(it->before, it->span), period);
         it++) {
        add_within(why, it, false, kind, fact);
        add_within(why, it, true, kind, fact);
    }
}

/* Ranking */

static int compare_ends(const void *left, const void *right, void *names)
{
    const struct why_end *a = left, *b = right;
    int order = COMPARE(b->bytes, a->bytes);

    order = order ? order : names_compare(names, a->key.host, b->key.host);
    order = order ? order : addr_compare(&a->key.addr, &b->key.addr);
    order = order ? order : names_compare(names, a->key.user, b->key.user);
    return order ? order : names_compare(names, a->key.program, b->key.program);
}

static void list_ends(struct why *why)
{
    map_sort(&why->ends, compare_ends, why->catalog->names);
    for (size_t i = 0; i < why->ends.count; i++) {
        const struct why_end *end = map_item(&why->ends, i);
        struct mover *mover = map_item(&why->movers, end->key.mover);
        struct why_ends *ends = end->key.is_peer ? &mover->peers : &mover->hosts;

        /* One who was squeezed out, or to too little to be kept by host, is shown as before. */
        if (!end->key.during && mover->named_bytes[end->key.is_peer])
            continue;
        if (ends->count < WHY_ENDS_LISTED)
            ends->busiest[ends->count] = end;
        ends->count++;
    }
}

static int compare_changes(const void *left, const void *right, void *names)
{
    const struct mover *a = *(const struct mover *const *)left,
                       *b = *(const struct mover *const *)right;
    int order = COMPARE(fabs(mover_change_bps(b)), fabs(mover_change_bps(a)));

    order = order ? order : names_compare(names, a->key.user, b->key.user);
    order = order ? order : names_compare(names, a->key.program, b->key.program);
    order = order ? order : names_compare(names, a->key.job, b->key.job);
    order = order ? order : names_compare(names, a->key.service, b->key.service);
    return order ? order : COMPARE(a->key.reason, b->key.reason);
}

static void rate_mover(struct episode *episode, struct mover *mover)
{
    const double before_seconds = fmax(episode->load_before.seconds, 1e-9);

    mover->during_bps = 8 * (double)mover->during.bytes / episode->load.seconds;
    mover->before_bps = 8 * (double)mover->before.bytes / before_seconds;
    mover->error_bps = 8 * hypot((double)volume_error(&mover->during) / episode->load.seconds,
                                 (double)volume_error(&mover->before) / before_seconds);

    /* Parts of a minute are rounded one by one. */
    const uint64_t most =
        mover->key.reason == REASON_OVERFLOW ? 0 : mover->during.bytes - mover->during.bytes / 1000;

    mover->hosts.more = mover->named_bytes[false] < most;
    mover->peers.more = mover->named_bytes[true] < most;

    const double change_bps = mover_change_bps(mover);
    if (fabs(change_bps) <= fmax(CHANGE_MIN * episode->load.seen_bps, mover->error_bps))
        return;

    /* At most 1 / CHANGE_MIN can have grown, so these lists stay short. */
    const struct mover ***list = change_bps > 0 ? &episode->grew : &episode->shrank;
    size_t *count = change_bps > 0 ? &episode->grew_count : &episode->shrank_count;
    *list = memory_resize(*list, *count + 1, sizeof(void *));
    (*list)[(*count)++] = mover;
    episode->growth_bps += fmax(change_bps, 0);
}

static void rank_movers(struct why *why)
{
    list_ends(why);
    for (size_t i = 0; i < why->movers.count; i++) {
        struct mover *mover = map_item(&why->movers, i);

        rate_mover(&why->episodes[mover->key.episode], mover);
    }
    for (size_t i = 0; i < why->episode_count; i++) {
        struct episode *it = &why->episodes[i];

        it->unattributed_bps = 8 * (double)it->unattributed_bytes / it->load.seconds;
        if (it->grew)
            qsort_r(it->grew, it->grew_count, sizeof(void *), compare_changes, why->catalog->names);
        if (it->shrank)
            qsort_r(it->shrank, it->shrank_count, sizeof(void *), compare_changes,
                    why->catalog->names);
    }
}

/* The two passes */

static bool wants_link(void *context, name_id link)
{
    const struct why *why = context;

    return query_matches_link(why->query, link);
}

static void on_load(void *context, enum fact_kind kind, const struct fact *load)
{
    struct why *why = context;
    const bool by_hour = span_set_overlap(&why->catalog->hours_only, share_period(&load->share));

    (void)kind;
    loads_add(&why->loads[by_hour ? BY_HOUR : BY_INTERVAL], &load->share, 1);
}

static void add_switches(struct why *why, struct loads *loads, struct span range)
{
    const struct catalog *catalog = why->catalog;

    for (size_t i = 0; i < catalog->counter_count;) {
        const name_id link = catalog->counters[i].link;

        if (wants_link(why, link))
            loads_add_switch(loads, link, range);
        i = counters_seek(catalog, link + 1, INT64_MIN);
    }
}

static void divide_time(struct why *why, struct span range, int64_t step_ns)
{
    const struct span_set *hours = &why->catalog->hours_only;

    loads_init(&why->loads[BY_INTERVAL], why->catalog, step_ns);
    loads_init(&why->loads[BY_HOUR], why->catalog, NS_PER_HOUR);
    why->loads[BY_HOUR].least_ns = why->loads[BY_INTERVAL].least_ns;
    span_set_add(&why->loads[BY_HOUR].left_out, ALL_TIME);
    for (size_t i = 0; i < hours->count; i++) {
        span_set_add(&why->loads[BY_INTERVAL].left_out, hours->spans[i]);
        span_set_remove(&why->loads[BY_HOUR].left_out, hours->spans[i]);
    }

    /* No loads are read outside the range, which must not look like an idle link. */
    range = span_round_out(range, step_ns);
    for (struct loads *loads = why->loads; loads < why->loads + WHY_STEPS; loads++) {
        span_set_add(&loads->left_out, (struct span){0, range.start_ns});
        span_set_add(&loads->left_out, (struct span){range.end_ns, TIME_MAX});
    }
}

static int scan_loads(struct why *why, const struct traffic *traffic, struct error *err)
{
    struct scan scan = {
        .range = {MAX_OF(why->range.start_ns - EPISODE_LOOKBACK_NS, 0), why->range.end_ns},
        .wanted = WANT(FACT_LOAD),
        .scope = SCOPE_EACH_LINK,
        .takes_hours = true,
        .wants_counters = true,
        .facts = on_load,
        .wants_link = wants_link,
        .context = why,
    };

    if (traffic_describe(traffic, &scan.range, false, err) < 0)
        return -1;
    scan.step_ns = why->catalog->slot_ns ? why->catalog->slot_ns : STEP_WITHOUT_PROBES_NS;
    scan.range.start_ns = time_floor(scan.range.start_ns, scan.step_ns);
    why->range = range_fit_to_hours(why->catalog, why->range);
    divide_time(why, scan.range, scan.step_ns);
    if (traffic->scan(traffic, &scan, err) < 0)
        return -1;
    for (struct loads *loads = why->loads; loads < why->loads + WHY_STEPS; loads++) {
        if (loads == why->loads || why->catalog->hours_only.count)
            add_switches(why, loads, scan.range);
        loads_finish(loads);
        find_all_episodes(why, loads, scan.range);
    }
    order_episodes(why);
    return 0;
}

static int scan_movers(struct why *why, const struct traffic *traffic, struct error *err)
{
    struct span_set times = {0}, edges = {0};
    struct scan scan = {
        .wanted = WANT(FACT_MOVER) | WANT(FACT_TALLY),
        .scope = SCOPE_EACH_LINK,
        .edges = &edges,
        .filter = why->query->where_count ? why->query : NULL,
        .takes_hours = true,
        .quiet = true,
        .facts = on_reading,
        .wants_link = wants_link,
        .context = why,
    };
    int result = 0;

    for (const struct episode *it = why->episodes; it < why->episodes + why->episode_count; it++) {
        span_set_add(&times, it->before);
        span_set_add(&times, it->span);
        edges_add(&edges, it->before);
        edges_add(&edges, it->span);
    }
    for (size_t i = 0; result == 0 && i < times.count; i++) {
        why->scanned = scan.range = times.spans[i];
        result = traffic->scan(traffic, &scan, err);
    }
    span_set_release(&times);
    span_set_release(&edges);
    return result;
}

int why_make(struct why *why, const struct traffic *traffic, const struct query *query,
             double threshold, struct error *err)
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
    if (scan_loads(why, traffic, err) < 0 || scan_movers(why, traffic, err) < 0)
        return -1;
    rank_movers(why);
    return 0;
}

void why_release(struct why *why)
{
    for (size_t i = 0; i < why->episode_count; i++) {
        free(why->episodes[i].grew);
        free(why->episodes[i].shrank);
    }
    free(why->episodes);
    map_release(&why->peaks);
    map_release(&why->movers);
    map_release(&why->ends);
    map_release(&why->episode_runs);
    loads_release(&why->loads[BY_INTERVAL]);
    loads_release(&why->loads[BY_HOUR]);
}
