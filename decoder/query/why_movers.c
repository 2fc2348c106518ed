/* Each owner's traffic around each episode: who grew, who shrank, and at which hosts. */
#include "decoder/query/why_movers.h"

#include <math.h>
#include <stdlib.h>

#include "decoder/query/answer.h"

/* A scan must not decide how much memory an answer takes. Past this, known ends still grow. */
enum { ENDS_TRACKED_MAX = 1 << 20 };

/* A smaller part of the load is noise, not a change. */
#define CHANGE_MIN 0.005

struct reading {
    struct why *why;
    enum mover_set set; /* that FACT_MOVER goes to */
    struct span scanned;
};

/* Reading */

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

    if (!end)
        return;
    end->bytes += bytes;
    end->busiest_process = MAX_OF(end->busiest_process, fact->share.busiest_process);
    if (during)
        ((struct mover *)map_item(&why->movers, key.mover))->named_bytes[key.is_peer] += bytes;
}

/* A sum over more time than is wanted of it is taken to be spread evenly. Two passes may get it. */
static double fraction_within(const struct reading *reading, const struct share *share,
                              struct span span)
{
    const struct span period = share_period(share);

    return (double)span_overlap(span_intersect(span, reading->scanned), period) /
           (double)span_length(period);
}

static struct volume part_within(const struct reading *reading, const struct share *share,
                                 struct span span)
{
    return splitter_next(&(struct splitter){.whole = share->volume},
                         fraction_within(reading, share, span));
}

static void add_tcp_within(struct tcp_sums *sum, const struct reading *reading,
                           const struct share *share, struct span span)
{
    const struct tcp_sums part =
        tcp_sums_part(&share->tcp, 0, fraction_within(reading, share, span));

    tcp_sums_add(sum, &part);
}

static void add_to_mover(const struct reading *reading, struct mover *mover,
                         const struct episode *episode, const struct share *share)
{
    const struct volume before = part_within(reading, share, episode->before),
                        during = part_within(reading, share, episode->span);

    volume_add(&mover->before, &before);
    volume_add(&mover->during, &during);
    add_tcp_within(&mover->tcp_before, reading, share, episode->before);
    add_tcp_within(&mover->tcp_during, reading, share, episode->span);
    mover->just_before_bytes += part_within(reading, share, step_before(episode)).bytes;
    mover->after_bytes += part_within(reading, share, episode->after).bytes;
    if (!during.bytes)
        return;

    const struct span steps = span_round_out(share_period(share), episode->series->step_ns);

    if (steps.start_ns > mover->last.start_ns) {
        mover->last = steps;
        mover->last_bytes = 0;
    }
    if (steps.start_ns == mover->last.start_ns)
        mover->last_bytes += during.bytes;
}

/* It has no shares, but grows and shrinks like any traffic without an owner. */
static void add_unreadable(const struct reading *reading, const struct episode *episode,
                           const struct share *share)
{
    struct why *why = reading->why;
    const uint32_t index = (uint32_t)(episode - why->episodes);
    const struct mover_key keys[] = {user_key_of(index, share),
                                     mover_key_of(index, MOVERS_ALL, share)};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        add_to_mover(reading, map_obtain(&why->movers, &keys[i]), episode, share);
}

static void add_fact(const struct reading *reading, struct episode *episode, enum fact_kind kind,
                     const struct fact *fact)
{
    struct why *why = reading->why;
    const struct share *share = &fact->share;
    const uint32_t index = (uint32_t)(episode - why->episodes);

    if (kind == FACT_TALLY) {
        if (share->reason)
            episode->unattributed_bytes += part_within(reading, share, episode->span).bytes;
        if (share->reason == REASON_UNREADABLE)
            add_unreadable(reading, episode, share);
        return;
    }

    const struct mover_key key =
        kind == FACT_SHARE ? user_key_of(index, share) : mover_key_of(index, reading->set, share);
    struct mover *mover = map_obtain(&why->movers, &key);

    if (fact->role == MOVER_WHOLE) {
        add_to_mover(reading, mover, episode, share);
        return;
    }
    if (span_overlap(episode->before, share_period(share)))
        add_end(why, mover, fact, false, part_within(reading, share, episode->before).bytes);
    if (span_overlap(episode->span, share_period(share)))
        add_end(why, mover, fact, true, part_within(reading, share, episode->span).bytes);
}

static void on_reading(void *context, enum fact_kind kind, const struct fact *fact)
{
    const struct reading *reading = context;
    const struct why *why = reading->why;
    const struct span period = share_period(&fact->share);
    const struct episode_run *run =
        map_find(&why->episode_runs, &(struct load_key){fact->share.link, fact->share.direction});

    if (!run)
        return;

    const size_t after = run->first + run->count;
    size_t low = run->first, high = after;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (why->episodes[middle].after.end_ns > period.start_ns)
            high = middle;
        else
            low = middle + 1;
    }
    for (struct episode *it = &why->episodes[low];
         it < why->episodes + after &&
         span_overlap(span_hull(span_hull(it->before, step_before(it)), it->after), period);
         it++)
        add_fact(reading, it, kind, fact);
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    for (const struct share *share = shares; share < shares + count; share++)
        on_reading(context, FACT_SHARE, &(struct fact){.share = *share});
}

/* Conditions on link and direction have chosen the episodes already. */
enum mover_set why_set_of_rows(const struct why *why)
{
    return query_filter_columns(why->query) & ~(SHARE_COLUMN(link) | SHARE_COLUMN(direction))
               ? MOVERS_CHOSEN
               : MOVERS_ALL;
}

static int scan_movers(struct why *why, const struct traffic *traffic, enum mover_set set,
                       struct error *err)
{
    struct span_set times = {0}, edges = {0};
    struct reading reading = {.why = why, .set = set};
    struct scan scan = {
        .wanted = WANT(FACT_MOVER) | (set == MOVERS_ALL ? WANT(FACT_SHARE) | WANT(FACT_TALLY) : 0),
        .scope = SCOPE_EACH_LINK,
        .needed = SHARE_COLUMN(link) | SHARE_COLUMN(direction) | SHARE_COLUMN(user) |
                  SHARE_COLUMN(reason),
        .edges = &edges,
        .filter = set == MOVERS_CHOSEN ? why->query : NULL,
        .takes_hours = true,
        .wants_tcp = true,
        .quiet = true,
        .shares = on_shares,
        .facts = on_reading,
        .links_of = why->query,
        .context = &reading,
    };
    int result = 0;

    for (const struct episode *it = why->episodes; it < why->episodes + why->episode_count; it++) {
        const struct span parts[] = {it->before, step_before(it), it->span, it->after};

        for (size_t i = 0; i < COUNT_OF(parts); i++) {
            span_set_add(&times, parts[i]);
            edges_add(&edges, parts[i]);
        }
    }
    span_set_keep(&times, &(struct span_set){&why->history.range, 1, 1});
    for (size_t i = 0; result == 0 && i < times.count; i++) {
        reading.scanned = scan.range = times.spans[i];
        result = traffic->scan(traffic, &scan, err);
    }
    span_set_release(&times);
    span_set_release(&edges);
    return result;
}

static void rate_mover(const struct episode *episode, struct mover *mover)
{
    const double before_seconds = episode->load_before.seconds;

    mover->during_bps = bps_of(mover->during.bytes, episode->load.seconds);
    mover->before_bps = bps_of(mover->before.bytes, before_seconds);
    mover->error_bps = hypot(bps_of(volume_error(&mover->during), episode->load.seconds),
                             bps_of(volume_error(&mover->before), before_seconds));

    /* A user's ends come from their movers. */
    if (mover->key.set == MOVERS_USERS)
        return;

    /* Parts of a minute are rounded one by one. */
    const uint64_t most =
        mover->key.reason == REASON_OVERFLOW || mover->key.reason == REASON_UNREADABLE
            ? 0
            : mover->during.bytes - mover->during.bytes / 1000;

    mover->hosts.more = mover->named_bytes[false] < most;
    mover->peers.more = mover->named_bytes[true] < most;
}

int why_read_movers(struct why *why, const struct traffic *traffic, struct error *err)
{
    if (scan_movers(why, traffic, MOVERS_ALL, err) < 0 ||
        (why_set_of_rows(why) == MOVERS_CHOSEN &&
         scan_movers(why, traffic, MOVERS_CHOSEN, err) < 0))
        return -1;
    for (size_t i = 0; i < why->movers.count; i++) {
        struct mover *mover = map_item(&why->movers, i);

        rate_mover(&why->episodes[mover->key.episode], mover);
    }
    return 0;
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

int movers_compare(const struct mover *a, const struct mover *b, const struct names *names)
{
    int order = COMPARE(fabs(mover_change_bps(b)), fabs(mover_change_bps(a)));

    order = order ? order : names_compare(names, a->key.user, b->key.user);
    order = order ? order : names_compare(names, a->key.program, b->key.program);
    order = order ? order : names_compare(names, a->key.job, b->key.job);
    order = order ? order : names_compare(names, a->key.service, b->key.service);
    order = order ? order : names_compare(names, a->key.team, b->key.team);
    return order ? order : COMPARE(a->key.reason, b->key.reason);
}

static int compare_changes(const void *left, const void *right, void *names)
{
    return movers_compare(*(const struct mover *const *)left, *(const struct mover *const *)right,
                          names);
}

bool mover_has_changed(const struct episode *episode, const struct mover *mover)
{
    return fabs(mover_change_bps(mover)) >
           fmax(CHANGE_MIN * episode->load.seen_bps, mover->error_bps);
}

static void list_mover(struct episode *episode, const struct mover *mover)
{
    const bool grew = mover_change_bps(mover) > 0;

    /* At most 1 / CHANGE_MIN can have grown, so these lists stay short. */
    const struct mover ***list = grew ? &episode->grew : &episode->shrank;
    size_t *count = grew ? &episode->grew_count : &episode->shrank_count;

    *list = memory_resize(*list, *count + 1, sizeof(void *));
    (*list)[(*count)++] = mover;
}

void why_list_movers(struct why *why)
{
    const enum mover_set rows = why_set_of_rows(why);

    list_ends(why);
    for (size_t i = 0; i < why->movers.count; i++) {
        struct mover *mover = map_item(&why->movers, i);
        struct episode *episode = &why->episodes[mover->key.episode];

        if (mover->key.set == rows && mover_has_changed(episode, mover))
            list_mover(episode, mover);
    }
    for (size_t i = 0; i < why->episode_count; i++) {
        struct episode *it = &why->episodes[i];

        it->unattributed_bps = bps_of(it->unattributed_bytes, it->load.seconds);
        if (it->grew)
            qsort_r(it->grew, it->grew_count, sizeof(void *), compare_changes, why->catalog->names);
        if (it->shrank)
            qsort_r(it->shrank, it->shrank_count, sizeof(void *), compare_changes,
                    why->catalog->names);
    }
}
