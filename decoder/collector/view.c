#include "decoder/collector/view.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/units.h"
#include "decoder/archive/archive.h"
#include "decoder/archive/inbox.h"
#include "decoder/archive/outdated.h"
#include "decoder/archive/staleness.h"
#include "decoder/join/clock_match.h"
#include "decoder/join/join.h"
#include "decoder/join/losses.h"
#include "decoder/store/scan.h"

/* A stored row costs a scan about what this many bytes of batches cost a join. */
enum { BATCH_BYTES_A_ROW = 8 };

/* Batches are joined this much at a time, so that memory does not follow the range. */
enum { CHUNK_BYTES = 32 << 20 };

/* Of the limit on one question. */
enum { COSTLY_PART = 32 };

/* How far back from the latest unmatched handshake its host's records are searched for. */
#define CLOCK_SEARCH_NS (15 * NS_PER_MINUTE)

/* The collector is always a little behind the present, which needs no warning. */
#define LIVE_NS (2 * NS_PER_MINUTE)

struct view {
    struct view_request request;
    struct archive archive;
    struct span extent;
    struct span_set pending, expired;
    bool refused;

    struct store *store; /* NULL if its rollups were made with another configuration */
    struct traffic traffic;
    struct mask mask;
    struct catalog *batches;
};

static bool is_masked(const struct view *view)
{
    return view->request.viewer && !view->request.viewer->sees_all;
}

bool view_recognise(const char *folder)
{
    char *index = memory_printf("%s/" ARCHIVE_INDEX, folder);
    const bool found = access(index, F_OK) == 0;

    free(index);
    return found;
}

char *view_config_path(const char *folder)
{
    char *path = memory_printf("%s/" ARCHIVE_CONFIG, folder);
    char *batches = memory_printf("%s/" ARCHIVE_BATCHES, folder);
    const bool found = access(path, F_OK) == 0 && access(batches, F_OK) == 0;

    free(batches);
    if (found)
        return path;
    free(path);
    return NULL;
}

struct config *view_load_config(const char *folder, struct error *err)
{
    char *path = memory_printf("%s/" ARCHIVE_CONFIG, folder);
    struct config *config = config_load(path, err);

    free(path);
    return config;
}

struct view *view_open(const struct view_request *request, struct error *err)
{
    struct view *view = memory_alloc(1, sizeof *view);

    view->request = *request;
    if (archive_open(&view->archive, request->folder, request->config, false, err) == 0 &&
        staleness_find(&view->archive, request->up_to_the_minute, &view->pending, err) == 0) {
        inbox_add_times(request->folder, archive_margin_ns(&view->archive), &view->pending);
        archive_read_times(&view->archive, TIME_PENDING, &view->pending);
        archive_read_times(&view->archive, TIME_EXPIRED, &view->expired);
        view->extent = archive_extent(&view->archive);
        if (database_check(view->archive.index, err) == 0)
            return view;
    }
    view_close(view);
    return NULL;
}

void view_close(struct view *view)
{
    if (!view)
        return;
    catalog_free(view->batches);
    mask_release(&view->mask);
    catalog_free(view->traffic.catalog);
    store_close(view->store);
    archive_close(&view->archive);
    span_set_release(&view->pending);
    span_set_release(&view->expired);
    free(view);
}

struct span view_extent(const struct view *view)
{
    return view->extent;
}

int64_t view_probe_interval_ns(struct view *view)
{
    return archive_probe_interval_ns(&view->archive);
}

bool view_refused(const struct view *view)
{
    return view->refused;
}

int64_t view_pending_since(const struct view *view, int64_t time_ns)
{
    const size_t at = span_set_seek(&view->pending, time_ns);

    return at < view->pending.count ? MIN_OF(view->pending.spans[at].start_ns, time_ns) : time_ns;
}

bool view_batches_have_expired(const struct view *view, struct span range)
{
    return span_set_overlap(&view->expired, range);
}

bool view_batches_are_costly(struct view *view, struct span range)
{
    const uint64_t limit = view->request.batch_bytes_max;

    return limit && archive_bytes_within(&view->archive, range) > limit / COSTLY_PART;
}

/* Batches */

static void warn_if_expired(const struct view *view, struct span range)
{
    if (span_set_overlap(&view->expired, range))
        warn_of_expiry(view->request.warnings, "batches",
                       span_set_extent(&view->expired, range).start_ns);
}

struct catalog *view_catalog(struct view *view, struct span range, struct error *err)
{
    warn_if_expired(view, range);
    catalog_free(view->batches);
    return view->batches = archive_catalog(&view->archive, range, true, view->request.names,
                                           view->request.warnings, err);
}

int view_add_to_catalog(struct view *view, struct catalog *catalog, struct span range,
                        struct error *err)
{
    warn_if_expired(view, range);
    return archive_add_to_catalog(&view->archive, catalog, range, true, err);
}

static int check_cost(struct view *view, const struct span_set *time, struct error *err)
{
    const uint64_t limit = view->request.batch_bytes_max;
    char needed[UNIT_TEXT_SIZE], allowed[UNIT_TEXT_SIZE];
    uint64_t bytes = 0;

    for (size_t i = 0; limit && i < time->count; i++)
        bytes += archive_bytes_within(&view->archive, time->spans[i]);
    view->refused = bytes > limit;
    if (view->refused)
        return error_set(err,
                         "this question must read %s of batches, and the limit is %s: ask about "
                         "less time, or use the command line on the collector's folder",
                         bytes_format((double)bytes, needed), bytes_format((double)limit, allowed));
    return 0;
}

static struct span first_chunk(struct view *view, struct span span)
{
    while (span_length(span) > NS_PER_MINUTE &&
           archive_bytes_within(&view->archive, span) > CHUNK_BYTES) {
        const int64_t end_ns = time_ceil(span.start_ns + span_length(span) / 2, NS_PER_MINUTE);

        if (end_ns >= span.end_ns)
            break;
        span.end_ns = end_ns;
    }
    return span;
}

static int scan_chunk(struct view *view, struct scan scan, struct span chunk, struct error *err)
{
    struct catalog *facts = view->traffic.catalog;
    struct warnings unheard = {0};
    struct catalog *catalog = archive_catalog(&view->archive, chunk, true, facts->names,
                                              scan.quiet ? &unheard : facts->warnings, err);
    struct notes notes = {0};

    scan.range = chunk;
    scan.partial = true;

    const int result = catalog ? join_run(catalog, &scan, NULL, err) : -1;

    if (result == 0) {
        scan.quiet = true; /* the warnings are the view's already */
        notes_collect(&notes, catalog, span_round_out(chunk, MAX_OF(catalog->slot_ns, 1)));
        notes_apply(&notes, facts, &scan);
        for (size_t i = 0; scan.wants_counters && i < catalog->counter_count; i++)
            catalog_add_counter(facts, &catalog->counters[i]);
    }
    notes_release(&notes);
    catalog_free(catalog);
    warnings_release(&unheard);
    return result;
}

static int scan_batches(struct view *view, const struct scan *scan, const struct span_set *time,
                        struct error *err)
{
    int result = check_cost(view, time, err);

    for (size_t i = 0; i < time->count; i++) {
        if (!scan->quiet)
            warn_if_expired(view, time->spans[i]);
        for (struct span left = time->spans[i]; result == 0 && span_length(left);) {
            const struct span chunk = first_chunk(view, left);

            result = scan_chunk(view, *scan, chunk, err);
            left.start_ns = chunk.end_ns;
        }
    }
    return result;
}

/* As much of the time around the latest one as the limit allows. Only its host's batches are read.
 */
static void match_in_batches(const struct traffic *traffic, struct handshakes *handshakes)
{
    struct view *view = traffic->context;
    const uint64_t limit = view->request.batch_bytes_max ?: UINT64_MAX;
    struct warnings unheard = {0};
    int64_t latest_ns = 0, reach_ns = CLOCK_SEARCH_NS;

    for (size_t i = 0; i < handshakes->addresses.count; i++) {
        const struct address_handshakes *address = map_item(&handshakes->addresses, i);

        if (handshakes_are_unmatched(address))
            latest_ns = MAX_OF(latest_ns, address->kept->opened_ns);
    }
    if (!latest_ns)
        return;

    const struct span moment = {latest_ns, latest_ns + 1};
    const struct span asked = span_intersect(view->request.range, view->extent);
    struct span reach = span_hull(span_widen(moment, reach_ns), asked);

    for (; reach_ns > NS_PER_MINUTE &&
           archive_bytes_within(&view->archive, reach) > MIN_OF(limit, 8 * (uint64_t)CHUNK_BYTES);
         reach_ns /= 2)
        reach = span_widen(moment, reach_ns);

    struct catalog *catalog = archive_catalog(&view->archive, reach, true, traffic->catalog->names,
                                              &unheard, &(struct error){0});

    if (catalog)
        handshakes_match_far(handshakes, 1, catalog);
    catalog_free(catalog);
    warnings_release(&unheard);
}

/* The store */

/* Time whose batches have expired is only in the store, whatever has come for it since. */
static void find_stale(const struct view *view, struct span range, struct span_set *stale)
{
    for (size_t i = 0; i < view->pending.count; i++)
        span_set_add(stale,
                     span_intersect(span_round_out(view->pending.spans[i], NS_PER_MINUTE), range));
    span_set_remove_all(stale, &view->expired);
}

static void warn_if_behind(struct view *view, const struct store_scan *request)
{
    const struct span data =
        span_length(view->extent) ? span_round_out(view->extent, NS_PER_MINUTE) : ALL_TIME;
    const struct span past = span_intersect(span_intersect(request->scan->range, data),
                                            (struct span){0, time_now() - LIVE_NS});
    struct span_set lacking = {0};

    /* Another collector may be behind with its minutes. */
    for (size_t i = 0; i < request->unwritten.count; i++)
        if (span_overlap(request->unwritten.spans[i], past))
            archive_read_filed_time(&view->archive,
                                    span_intersect(request->unwritten.spans[i], past), &lacking);
    if (lacking.count || span_set_overlap(&view->pending, past))
        warnings_add(
            view->request.warnings, WARNING_NOT_JOINED_YET,
            "the collector has data for this time that it has yet to join: ask again in a moment");
    span_set_release(&lacking);
}

/* Leaves in `time` what must come from the batches. */
static int scan_store(struct view *view, const struct scan *scan, struct span_set *time,
                      struct error *err)
{
    struct span_set stored = {0}, has_batches = {0};
    struct store_scan request = {
        .scan = scan,
        .catalog = view->traffic.catalog,
        .rows_max = view->request.batch_bytes_max / BATCH_BYTES_A_ROW,
        .time = &stored,
        .has_batches = &has_batches,
        .batches_are_costly = view_batches_are_costly(view, scan->range),
    };

    span_set_add(&has_batches, ALL_TIME);
    span_set_remove_all(&has_batches, &view->expired);
    span_set_add(&stored, scan->range);
    time->count = 0;
    if (view->request.up_to_the_minute)
        find_stale(view, scan->range, time);
    span_set_remove_all(&stored, time);

    const int result = store_scan(view->store, &request, err);

    view->refused = result == STORE_REFUSED;
    span_set_add_all(time, &request.left);
    if (view->request.up_to_the_minute) {
        span_set_keep(&request.unwritten, &has_batches);
        span_set_add_common(time, &request.unwritten, span_round_out(view->extent, NS_PER_MINUTE));
    } else if (!scan->quiet) {
        warn_if_behind(view, &request);
    }
    span_set_remove_all(&stored, time);
    for (size_t i = 0; !scan->quiet && i < stored.count; i++) {
        outdated_warn(&view->archive, stored.spans[i], view->request.warnings);
        staleness_warn_of_loss(&view->archive, stored.spans[i], view->request.warnings);
    }
    span_set_release(&stored);
    span_set_release(&has_batches);
    span_set_release(&request.left);
    span_set_release(&request.unwritten);
    if (result == -1 && view->store->ops->is_shared && view->request.up_to_the_minute)
        return error_wrap(
            err, "the store failed, so only %s/" ARCHIVE_BATCHES " can be asked, with --config",
            view->request.folder);
    return result < 0 ? -1 : 0;
}

/* Both */

struct late_gaps {
    struct catalog *catalog;
    const struct scan *scan;
};

/* A gap is known only once its source is back, which is after the time was joined. */
static void add_late_gap(void *context, const struct feed_key *source, struct span gap)
{
    const struct late_gaps *late = context;
    struct feed *feed = catalog_obtain_feed(late->catalog, source, NAME_NONE);
    struct span_set unknown = {0};

    span_set_add(&unknown, gap);
    span_set_remove_all(&unknown, &feed->gaps);
    if (!late->scan->quiet && source->kind == SOURCE_AGENT)
        losses_warn_of_gaps(late->catalog, source, &unknown, late->scan->range, "");
    if (!late->scan->quiet || scan_wants(late->scan, FACT_HEALTH))
        span_set_add(&feed->gaps, gap);
    span_set_release(&unknown);
}

static int scan_view(const struct traffic *traffic, const struct scan *asked, struct error *err)
{
    struct view *view = traffic->context;
    struct catalog *catalog = traffic->catalog;
    struct scan scan = *asked;
    struct span_set time = {0};

    scan.cancellation = view->request.cancellation;
    span_set_add(&time, scan.range);
    if (!scan.wanted)
        archive_add_sources(&view->archive, catalog, scan.range);

    const bool failed = (view->store && scan_store(view, &scan, &time, err) < 0) ||
                        scan_batches(view, &scan, &time, err) < 0;

    span_set_release(&time);
    if (failed)
        return -1;
    catalog_order_counters(catalog);
    archive_add_lateness(&view->archive, catalog);
    archive_visit_gaps(&view->archive, scan.range, catalog->names, add_late_gap,
                       &(struct late_gaps){catalog, &scan});
    if (!scan.quiet && !scan.partial && !span_length(scan_covered_span(catalog, &scan)))
        losses_warn_of_no_data(catalog->warnings, view->extent);
    if (!scan.quiet)
        warn_of_unaligned_times(catalog, scan.range, scan.step_ns);
    return database_check(view->archive.index, err);
}

const struct traffic *view_traffic(struct view *view, struct error *err)
{
    const struct view_request *request = &view->request;

    if (view->traffic.catalog)
        return is_masked(view) ? &view->mask.traffic : &view->traffic;

    /* The collector's own questions are always of its own configuration, whatever the file says
     * now. */
    const bool same_config =
        !request->up_to_the_minute || archive_has_config(request->folder, request->config);
    if (same_config && store_exists(request->folder, request->config) &&
        !(view->store = store_open(request->folder, request->config, false, err)))
        return NULL;
    view->traffic =
        (struct traffic){catalog_new(request->config, request->names, request->warnings), scan_view,
                         match_in_batches, .context = view};
    if (!is_masked(view))
        return &view->traffic;
    mask_init(&view->mask, &view->traffic, request->viewer);
    return &view->mask.traffic;
}
