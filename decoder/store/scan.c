#include "decoder/store/scan.h"

#include <inttypes.h>

#include "decoder/facts/readings.h"
#include "decoder/store/read.h"

enum { HANDSHAKE_ROWS_MAX = 100000 };

/* The rows of one kind of fact. */
struct fact_plans {
    struct plan own;
    struct plan of_shares; /* from which movers or suspects are made */
};

struct scanning {
    struct store *store;
    struct store_scan *request;
    const struct scan *scan;
    struct commit_list commits;
    struct fact_plans plans[FACT_KIND_COUNT];

    /* While rows are read */
    enum fact_kind kind;
    struct share_stream shares;
};

void warn_of_expiry(struct warnings *warnings, const char *what, int64_t first_ns)
{
    char time[TIME_TEXT_SIZE];

    warnings_add(warnings, WARNING_EXPIRED,
                 "this question needs %s that have expired, first at %s; "
                 "whole minutes or hours without addresses, sport and dport are kept longest",
                 what, time_format(first_ns, time));
}

/* Planning */

static bool is_made_of_shares(enum fact_kind kind)
{
    return kind == FACT_MOVER || kind == FACT_SUSPECT;
}

static column_set filter_columns(const struct scan *scan)
{
    return scan->filter ? query_filter_columns(scan->filter) : 0;
}

static bool filter_fits(const struct scan *scan, enum fact_kind kind)
{
    return !is_made_of_shares(kind) || !(filter_columns(scan) & ~reading_filter_columns(kind));
}

/* Minutes are used even where an edge cuts them, as nothing finer has these dimensions. */
static struct plan_need need_of_shares(const struct scan *scan, enum fact_kind kind)
{
    return (struct plan_need){
        .kind = FACT_SHARE,
        .columns = filter_columns(scan) | mover_columns() | SHARE_COLUMN(host) |
                   (kind == FACT_MOVER ? SHARE_COLUMN(peer_host) | SHARE_COLUMN(peer_user) |
                                             SHARE_COLUMN(peer_program)
                                       : SHARE_COLUMN(basis) | SHARE_COLUMN(counted)),
        .longest_ns = NS_PER_MINUTE,
    };
}

static void plan_from_minutes(struct scanning *scanning, enum fact_kind kind, struct span_set *left)
{
    const struct plan_need need = need_of_shares(scanning->scan, kind);
    struct span_set minutes = {0}, answered = {0};

    /* A sum over a minute can be shared out between episodes, but not among suspects. */
    for (size_t i = 0; i < left->count; i++)
        span_set_add(&minutes, kind == FACT_MOVER ? span_round_out(left->spans[i], NS_PER_MINUTE)
                                                  : left->spans[i]);
    span_set_add_all(&answered, &minutes);
    plan_add(&scanning->plans[kind].of_shares, &scanning->commits, &need, &minutes);
    span_set_remove_all(&answered, &minutes);
    span_set_remove_all(left, &answered);
    span_set_release(&minutes);
    span_set_release(&answered);
}

/* Leaves in `left` the time that it cannot answer as well as batches would. */
static void plan_exactly(struct scanning *scanning, enum fact_kind kind, struct span_set *left)
{
    const struct plan_need need = plan_need_of_scan(scanning->scan, kind);

    if (filter_fits(scanning->scan, kind))
        plan_add(&scanning->plans[kind].own, &scanning->commits, &need, left);
    if (is_made_of_shares(kind) && scanning->request->batches_are_costly)
        plan_from_minutes(scanning, kind, left);
}

/* Idle minutes are always answered, and so leave holes in the hours that are not. */
static void fill_hours(const struct scanning *scanning, struct span_set *left)
{
    const struct span_set *hours = &scanning->request->catalog->hours_only;
    struct span_set filled = {0};

    for (size_t i = 0; i < left->count; i++)
        span_set_add(&filled, span_intersect(span_round_out(left->spans[i], NS_PER_HOUR),
                                             scanning->scan->range));
    span_set_keep(&filled, hours);
    span_set_keep(&filled, scanning->request->time);
    span_set_remove_all(&filled, &scanning->request->left);
    span_set_add_all(left, &filled);
    span_set_release(&filled);
}

static void plan_roughly(struct scanning *scanning, enum fact_kind kind, struct span_set *left)
{
    const struct scan *scan = scanning->scan;
    const struct plan_need own = plan_need_of_scan(scan, kind), shares = need_of_shares(scan, kind);
    struct fact_plans *plans = &scanning->plans[kind];
    const struct span_set *hours = &scanning->request->catalog->hours_only;

    if (scan->takes_hours && left->count && span_set_overlap(hours, span_set_hull(left))) {
        const size_t before = plans->own.count + plans->of_shares.count;
        const int64_t first_ns = left->spans->start_ns;
        struct span_set taken = {0};

        fill_hours(scanning, left);
        span_set_add_all(&taken, left);
        if (filter_fits(scan, kind))
            plan_add_hours(&plans->own, &scanning->commits, &own, left);
        if (is_made_of_shares(kind))
            plan_add_hours(&plans->of_shares, &scanning->commits, &shares, left);
        if (plans->own.count + plans->of_shares.count > before)
            warn_of_hours(scanning->request->catalog->warnings, first_ns);

        /* Some of an hour's minutes may have readings, and must not count beside it. */
        span_set_remove_all(&taken, left);
        plan_remove_minutes(&plans->own, &taken);
        plan_remove_minutes(&plans->of_shares, &taken);
        span_set_release(&taken);
    }
    if (is_made_of_shares(kind))
        plan_from_minutes(scanning, kind, left);
    if (kind == FACT_SHARE && scan->takes_minutes) {
        struct plan_need uncut = own;

        uncut.edges = NULL;
        uncut.step_ns = uncut.longest_ns = NS_PER_MINUTE;
        plan_add(&plans->own, &scanning->commits, &uncut, left);
    }
}

static void warn_of_lack(const struct scanning *scanning, const struct span_set *left)
{
    const int64_t first_ns = left->spans->start_ns;
    const struct commit_list first =
        commits_within(&scanning->commits, UNIT_MINUTE,
                       span_round_out((struct span){first_ns, first_ns + 1}, NS_PER_MINUTE));
    struct warnings *warnings = scanning->request->catalog->warnings;

    if (first.count && first.items->state != COMMIT_WHOLE)
        warn_of_expiry(warnings, first.items->state == COMMIT_GONE ? "hours" : "minutes", first_ns);
    else if (first.count && !(first.items->shapes & SHAPE(SHAPE_DETAILS)))
        warnings_add(warnings, WARNING_NOT_JOINED_YET,
                     "the store has only sums of the latest minute: ask again when it has ended");
    else
        warn_of_expiry(warnings, "batches", first_ns);
}

static void release_plans(struct scanning *scanning)
{
    for (enum fact_kind kind = 0; kind < FACT_KIND_COUNT; kind++) {
        plan_release(&scanning->plans[kind].own);
        plan_release(&scanning->plans[kind].of_shares);
    }
}

/* Time that is left to the caller for one kind of fact is left for all, as a join gives them all.
 */
static void find_left(struct scanning *scanning)
{
    struct store_scan *request = scanning->request;
    const struct commit_list minutes = commits_within(&scanning->commits, UNIT_MINUTE, ALL_TIME);
    struct span_set written = {0};

    for (size_t i = 0; i < minutes.count; i++)
        span_set_add(&written, commit_span(&minutes.items[i]));
    span_set_add_all(&request->unwritten, request->time);
    span_set_remove_all(&request->unwritten, &written);
    for (enum fact_kind kind = 0; request->has_batches && kind < FACT_KIND_COUNT; kind++) {
        struct span_set left = {0};

        if (!scan_wants(scanning->scan, kind))
            continue;
        span_set_add_all(&left, request->time);
        plan_exactly(scanning, kind, &left);
        span_set_keep(&left, &written);
        span_set_keep(&left, request->has_batches);
        span_set_add_all(&request->left, &left);
        span_set_release(&left);
    }
    release_plans(scanning);
    span_set_release(&written);
}

static void find_hours_only(const struct scanning *scanning)
{
    const struct store_scan *request = scanning->request;
    const struct commit_list minutes = commits_within(&scanning->commits, UNIT_MINUTE, ALL_TIME);

    for (const struct commit *it = minutes.items; it < minutes.items + minutes.count; it++) {
        const bool too_old =
            !(it->shapes & SHAPE(SHAPE_LOADS)) && commit_has_rows(it) &&
            !(request->has_batches && span_set_overlap(request->has_batches, commit_span(it)));

        if (it->state == COMMIT_NOTES_ONLY || (it->state == COMMIT_WHOLE && too_old))
            span_set_add(&request->catalog->hours_only,
                         span_round_out(commit_span(it), NS_PER_HOUR));
    }
}

/* A day is summed from the hours that it has left, and so answers without them. */
static void warn_of_lost_hours(const struct scanning *scanning)
{
    const struct commit_list minutes = commits_within(&scanning->commits, UNIT_MINUTE, ALL_TIME);

    for (const struct commit *it = minutes.items; it < minutes.items + minutes.count; it++) {
        if (it->state == COMMIT_GONE && commit_has_rows(it) &&
            span_set_overlap(scanning->request->time, commit_span(it))) {
            warn_of_expiry(scanning->request->catalog->warnings, "hours",
                           MAX_OF(commit_span(it).start_ns, scanning->scan->range.start_ns));
            return;
        }
    }
}

/* An hour cannot be summed again once it has lost minutes, so it lacks any that came later. */
static void warn_of_late_minutes(const struct scanning *scanning, const struct plan *plan)
{
    char time[TIME_TEXT_SIZE];

    for (size_t i = 0; i < plan->count; i++) {
        const struct span span = commit_span(plan->steps[i].commit);
        const struct commit_list hours = commits_within(&scanning->commits, UNIT_HOUR, span);

        for (size_t k = 0; span_length(span) >= NS_PER_HOUR && k < hours.count; k++)
            if (commit_lacks_minutes(&scanning->commits, &hours.items[k]))
                warnings_add(scanning->request->catalog->warnings, WARNING_EXPIRED,
                             "data came for the hour from %s after its other minutes had expired, "
                             "and the hour's sums lack it: ask about those minutes alone",
                             time_format(commit_span(&hours.items[k]).start_ns, time));
    }
}

static int compare_latest_first(const void *left, const void *right)
{
    const struct plan_step *a = left, *b = right;

    return COMPARE(b->commit->period, a->commit->period);
}

/* Only each address's latest few count, and a large fleet has those in its last periods. */
static void keep_latest_handshakes(struct plan *plan)
{
    size_t kept = 0;

    if (plan->rows <= HANDSHAKE_ROWS_MAX)
        return;
    qsort(plan->steps, plan->count, sizeof *plan->steps, compare_latest_first);
    for (plan->rows = 0; plan->rows <= HANDSHAKE_ROWS_MAX; kept++)
        plan->rows += plan->steps[kept].commit->rows[SHAPE_HANDSHAKES];
    plan->count = kept;
}

static void plan_all(struct scanning *scanning)
{
    const struct store_scan *request = scanning->request;

    find_left(scanning);
    if (!scanning->scan->quiet)
        warn_of_lost_hours(scanning);
    if (scanning->scan->takes_hours)
        find_hours_only(scanning);
    for (enum fact_kind kind = 0; kind < FACT_KIND_COUNT; kind++) {
        struct span_set left = {0};

        if (!scan_wants(scanning->scan, kind))
            continue;
        span_set_add_all(&left, request->time);
        span_set_remove_all(&left, &request->left);
        plan_exactly(scanning, kind, &left);
        span_set_remove_all(&left, &request->unwritten);
        plan_roughly(scanning, kind, &left);
        span_set_remove_all(&left, &request->unwritten);
        if (left.count)
            warn_of_lack(scanning, &left);
        warn_of_late_minutes(scanning, &scanning->plans[kind].own);
        if (scanning->plans[kind].of_shares.count)
            warnings_add(request->catalog->warnings, WARNING_FROM_MINUTES,
                         "link readings lack what this question needs, so owners are taken from "
                         "sums by the minute or hour, which have no addresses");
        span_set_release(&left);
    }
}

/* Reading */

static int check_cost(const struct scanning *scanning, struct error *err)
{
    const uint64_t rows_max = scanning->request->rows_max;
    uint64_t rows = 0;

    for (enum fact_kind kind = 0; kind < FACT_KIND_COUNT; kind++)
        rows += scanning->plans[kind].own.rows + scanning->plans[kind].of_shares.rows;
    if (!rows_max || rows <= rows_max || scanning->store->ops->merges_rows ||
        query_only_user(scanning->scan->filter))
        return 0;
    error_format(err,
                 "this question must read %" PRIu64 " rows, and the limit is %" PRIu64
                 ": name a user, or ask about less time or with a longer step",
                 rows, rows_max);
    return STORE_REFUSED;
}

static void on_share(void *context, struct fact *fact)
{
    struct scanning *scanning = context;

    if (volume_is_empty(&fact->share.volume) && !scanning->scan->wants_tcp)
        return;
    fact->share.counted |= scanning->scan->scope == SCOPE_EACH_LINK;
    fact->share.bundle = catalog_bundle_of(scanning->request->catalog, fact->share.link);
    if (scanning->scan->scope == SCOPE_COUNTED_ONCE ||
        scan_wants_link(scanning->scan, fact->share.link))
        share_stream_add(&scanning->shares, &fact->share);
}

static void on_fact(void *context, struct fact *fact)
{
    const struct scanning *scanning = context;
    const struct scan *scan = scanning->scan;

    if ((scanning->kind == FACT_HEALTH || scan_wants_link(scan, fact->share.link)) &&
        (!scan->filter || !is_made_of_shares(scanning->kind) ||
         query_matches(scan->filter, &fact->share)))
        scan->facts(scan->context, scanning->kind, fact);
}

static void on_share_for_readings(void *context, struct fact *fact)
{
    struct readings *readings = context;

    if (scan_wants_link(readings->scan, fact->share.link))
        readings_add(readings, &fact->share, 1);
}

static struct row_request request_rows(struct scanning *scanning, enum fact_kind kind)
{
    const struct scan *scan = scanning->scan;
    const struct plan_need need = plan_need_of_scan(scan, kind);
    const column_set unread = scan->wants_tcp ? 0 : SHARE_COLUMN(volume.ip_bytes) | tcp_columns();
    struct row_request rows = {
        .columns = kind == FACT_LOAD ? shape_columns(SHAPE_LOADS) & ~unread : ~(column_set)0,
        .range = scan->range,
        .step_ns = need.by_time && !scan->takes_hours ? scan->step_ns : 0,
        .filter = is_made_of_shares(kind) ? scan->filter : NULL,
        .rows_max = scanning->request->rows_max,
        .names = scanning->request->catalog->names,
        .row = on_fact,
        .context = scanning,
        .cancellation = scan->cancellation,
    };

    if (kind != FACT_SHARE)
        return rows;
    rows.columns = scan->needed | (measure_columns() & ~unread) |
                   (scan->scope == SCOPE_COUNTED_ONCE ? 0 : SHARE_COLUMN(link)) |
                   (scan->scope == SCOPE_EACH_LINK ? 0 : SHARE_COLUMN(counted));
    rows.step_ns = need.edges ? 0 : need.by_time ? scan->step_ns : TIME_MAX;
    rows.counted_only = scan->scope == SCOPE_COUNTED_ONCE;
    rows.filter = scan->filter;
    rows.row = on_share;
    return rows;
}

static int read_kind(struct scanning *scanning, enum fact_kind kind, struct error *err)
{
    const struct fact_plans *plans = &scanning->plans[kind];
    struct row_request rows = request_rows(scanning, kind);
    struct scan one_kind = *scanning->scan;
    struct readings readings;

    scanning->kind = kind;

    int result = store_read_plan(scanning->store, &plans->own, rows, err);

    share_stream_flush(&scanning->shares);
    if (result < 0 || !plans->of_shares.count)
        return result;
    one_kind.wanted = WANT(kind);
    readings_init(&readings, &one_kind, scanning->request->catalog);
    rows.columns = need_of_shares(&one_kind, kind).columns | measure_columns();
    rows.range = span_round_out(rows.range, NS_PER_MINUTE);
    rows.row = on_share_for_readings;
    rows.context = &readings;
    result = store_read_plan(scanning->store, &plans->of_shares, rows, err);
    readings_flush(&readings);
    readings_release(&readings);
    return result;
}

/* An interval that starts within the range may end an hour after it, as may a counter's step. */
static struct span around(struct span range)
{
    return span_round_out(span_intersect(span_widen(range, NS_PER_HOUR), ALL_TIME), NS_PER_MINUTE);
}

static int read_notes(struct scanning *scanning, struct error *err)
{
    const struct store_scan *request = scanning->request;
    const struct scan *scan = scanning->scan;
    const struct span range = range_fit_to_hours(request->catalog, scan->range);
    struct span_set time[NOTE_KIND_COUNT] = {0};
    struct notes notes = {0};
    int result = 0;

    span_set_add(&time[NOTE_COVERAGE], (struct span){range.start_ns, around(range).end_ns});
    span_set_add_all(&time[NOTE_GAP], request->time);
    span_set_remove_all(&time[NOTE_GAP], &request->left);
    if (!scan->quiet)
        span_set_add_all(&time[NOTE_WARNING], &time[NOTE_GAP]);
    if (scan->wants_counters)
        span_set_add(&time[NOTE_COUNTER], around(range));
    for (enum note_kind kind = 0; kind < NOTE_KIND_COUNT; kind++) {
        for (size_t i = 0; result == 0 && i < time[kind].count; i++)
            result = scanning->store->ops->read_notes(scanning->store, kind, time[kind].spans[i],
                                                      &scanning->commits, request->catalog->names,
                                                      &notes, err);
        notes_apply(&notes, request->catalog, scan);
        span_set_release(&time[kind]);
    }
    notes_release(&notes);
    return result;
}

int store_scan(struct store *store, struct store_scan *request, struct error *err)
{
    const struct scan *scan = request->scan;
    struct scanning scanning = {store, request, scan,
                                .shares = {.deliver = scan->shares, .context = scan->context}};
    int result = store->ops->read_commits(store, around(scan->range), &scanning.commits, err);

    if (result == 0) {
        plan_all(&scanning);
        keep_latest_handshakes(&scanning.plans[FACT_HANDSHAKE].own);
        result = check_cost(&scanning, err);
    }
    for (enum fact_kind kind = 0; result == 0 && kind < FACT_KIND_COUNT; kind++)
        result = read_kind(&scanning, kind, err);
    if (result == 0 && (!scan->quiet || !scan->wanted))
        result = read_notes(&scanning, err);
    release_plans(&scanning);
    free(scanning.commits.items);
    return result;
}
