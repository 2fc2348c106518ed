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

bool why_wants_series(const struct why *why, const struct load_series *series)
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
        if (span_overlap(span, why->query->range))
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
static void take_range_as_episode(struct why *why, size_t first, size_t after)
{
    const struct span range = why->query->range;
    const struct load_series *busiest = NULL;
    double most_bps = 0;

    for (size_t i = first; i < after; i++) {
        const struct load_series *series = map_item(&why->loads.series, i);
        const double bps = load_average(series, whole_steps(series, range)).occupied_bps;

        if (why_wants_series(why, series) && bps > most_bps) {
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

static void find_all_episodes(struct why *why, struct span searched)
{
    const struct load_series *all = (const struct load_series *)why->loads.series.items;

    for (size_t first = 0, after = 0; first < why->loads.series.count; first = after) {
        while (after < why->loads.series.count && all[after].key.link == all[first].key.link)
            after++;
        if (!all[first].speed_bps)
            take_range_as_episode(why, first, after);
        for (size_t i = first; i < after && all[first].speed_bps; i++)
            if (why_wants_series(why, &all[i]) && all[i].key.direction != DIRECTION_TRANSIT)
                find_episodes(why, &all[i], searched);
    }
}

/* Movers */

/* The episode that the share is in, or that comes next on its link and direction; or NULL. */
static struct episode *find_episode(const struct why *why, const struct share *share)
{
    const struct load_series *series =
        map_find(&why->loads.series, &(struct load_key){share->link, share->direction});
    size_t low = 0, high = series ? why->episode_count : 0;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const struct episode *it = &why->episodes[middle];

        if (it->series > series || (it->series == series && it->span.end_ns > share->time_ns))
            high = middle;
        else
            low = middle + 1;
    }
    return low < why->episode_count && why->episodes[low].series == series ? &why->episodes[low]
                                                                           : NULL;
}

static void add_end(struct why *why, const struct mover *mover, const struct share *share,
                    bool during, bool is_peer)
{
    struct why_end_key key = {
        .mover = (uint32_t)map_index(&why->movers, mover),
        .is_peer = is_peer,
        .during = during,
        .host = is_peer ? share->peer_host : share->host,
        .user = is_peer ? share->peer_user : NAME_NONE,
        .program = is_peer ? share->peer_program : NAME_NONE,
    };

    if (!key.host)
        key.addr = share->src_is_own != is_peer ? share->src : share->dst;

    /* The time before comes first, and must leave room for the episode. */
    const size_t room = during ? ENDS_TRACKED_MAX : ENDS_TRACKED_MAX / 8;
    struct why_end *end =
        why->ends.count < room ? map_obtain(&why->ends, &key) : map_find(&why->ends, &key);
    if (end)
        end->bytes += share->volume.bytes;
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct why *why = context;

    for (const struct share *share = shares; share < shares + count; share++) {
        struct episode *episode = find_episode(why, share);

        if (!episode || !(span_holds(episode->span, share->time_ns) ||
                          span_holds(episode->before, share->time_ns)))
            continue;

        const bool during = span_holds(episode->span, share->time_ns);
        if (during && share->reason)
            episode->unattributed_bps += 8 * (double)share->volume.bytes / episode->load.seconds;
        if (!query_matches(why->query, share))
            continue;

        struct mover *mover =
            map_obtain(&why->movers, &(struct mover_key){(uint32_t)(episode - why->episodes),
                                                         share->reason, share->user, share->program,
                                                         share->job, share->service});
        volume_add(during ? &mover->during : &mover->before, &share->volume);
        if (share->reason != REASON_OVERFLOW) {
            add_end(why, mover, share, during, false);
            add_end(why, mover, share, during, true);
        }
    }
}

/* Ranking */

static int compare_ends(const void *left, const void *right, void *names)
{
    const struct why_end *a = left, *b = right;
    int order = COMPARE(b->bytes, a->bytes);

    order = order ? order : names_compare(names, a->key.host, b->key.host);
    return order ? order : addr_compare(&a->key.addr, &b->key.addr);
}

static void list_ends(struct why *why)
{
    map_sort(&why->ends, compare_ends, why->catalog->names);
    for (size_t i = 0; i < why->ends.count; i++) {
        const struct why_end *end = map_item(&why->ends, i);
        struct mover *mover = map_item(&why->movers, end->key.mover);
        struct why_ends *ends = end->key.is_peer ? &mover->peers : &mover->hosts;

        /* One who was squeezed out altogether is shown where they were before. */
        if (!end->key.during && mover->during.bytes)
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
    return order ? order : names_compare(names, a->key.program, b->key.program);
}

static void rate_mover(struct episode *episode, struct mover *mover)
{
    const double before_seconds = fmax(episode->load_before.seconds, 1e-9);

    mover->during_bps = 8 * (double)mover->during.bytes / episode->load.seconds;
    mover->before_bps = 8 * (double)mover->before.bytes / before_seconds;
    mover->error_bps = 8 * hypot((double)volume_error(&mover->during) / episode->load.seconds,
                                 (double)volume_error(&mover->before) / before_seconds);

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

static void on_load(void *context, const struct share *shares, size_t count)
{
    struct why *why = context;

    loads_add(&why->loads, shares, count);
}

static void add_switches(struct why *why, struct span range)
{
    const struct catalog *catalog = why->catalog;

    for (size_t i = 0; i < catalog->counter_count; i++) {
        const name_id link = catalog->counters[i].link;

        if ((i == 0 || link != catalog->counters[i - 1].link) && wants_link(why, link))
            loads_add_switch(&why->loads, link, range);
    }
}

int why_make(struct why *why, struct catalog *catalog, const struct query *query, double threshold,
             struct error *err)
{
    const int64_t step_ns = catalog->slot_ns ? catalog->slot_ns : STEP_WITHOUT_PROBES_NS;
    struct join_request request = {
        .range = {time_floor(MAX_OF(query->range.start_ns - EPISODE_LOOKBACK_NS, 0), step_ns),
                  query->range.end_ns},
        .scope = JOIN_EACH_LINK,
        .shares = on_load,
        .wants_link = wants_link,
        .context = why,
    };

    *why = (struct why){
        .catalog = catalog,
        .query = query,
        .threshold = threshold,
        .movers = MAP_OF(struct mover, key),
        .ends = MAP_OF(struct why_end, key),
    };
    loads_init(&why->loads, catalog, step_ns);
    if (join_run(catalog, &request, err) < 0)
        return -1;
    add_switches(why, request.range);
    loads_finish(&why->loads);
    find_all_episodes(why, request.range);

    request.range = (struct span){0};
    request.shares = on_shares;
    request.quiet = true;
    for (size_t i = 0; i < why->episode_count; i++)
        request.range =
            span_hull(request.range, span_hull(why->episodes[i].before, why->episodes[i].span));
    if (why->episode_count && join_run(catalog, &request, err) < 0)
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
    map_release(&why->movers);
    map_release(&why->ends);
    loads_release(&why->loads);
}
