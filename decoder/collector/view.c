#include "decoder/collector/view.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/units.h"
#include "decoder/archive/archive.h"
#include "decoder/archive/generation.h"
#include "decoder/archive/inbox.h"
#include "decoder/archive/outdated.h"
#include "decoder/join/losses.h"
#include "decoder/store/facts.h"
#include "decoder/store/store.h"

/* A stored row costs a scan about what this many bytes of batches cost a join. */
enum { BATCH_BYTES_A_ROW = 8 };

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
    struct catalog *batches;
};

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
        generation_review(&view->archive, request->up_to_the_minute, &view->pending, err) == 0) {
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

bool view_refused(const struct view *view)
{
    return view->refused;
}

/* Batches */

static void warn_if_expired(const struct view *view, struct span range)
{
    if (span_set_overlap(&view->expired, range))
        facts_warn_expired(
            view->request.warnings, "batches",
            MAX_OF(view->expired.spans[span_set_seek(&view->expired, range.start_ns)].start_ns,
                   range.start_ns));
}

static struct catalog *make_catalog(struct view *view, struct span range, struct warnings *warnings,
                                    struct error *err)
{
    const uint64_t bytes = archive_bytes_within(&view->archive, range),
                   limit = view->request.batch_bytes_max;
    char needed[UNIT_TEXT_SIZE], allowed[UNIT_TEXT_SIZE];

    view->refused = limit && bytes > limit;
    if (view->refused) {
        error_format(err,
                     "this question must read %s of batches, and the limit is %s: ask about less "
                     "time, or use the command line",
                     bytes_format((double)bytes, needed), bytes_format((double)limit, allowed));
        return NULL;
    }
    warn_if_expired(view, range);
    return archive_catalog(&view->archive, range, true, view->request.names, warnings, err);
}

struct catalog *view_catalog(struct view *view, struct span range, struct error *err)
{
    catalog_free(view->batches);
    return view->batches = make_catalog(view, range, view->request.warnings, err);
}

int view_add_to_catalog(struct view *view, struct catalog *catalog, struct span range,
                        struct error *err)
{
    warn_if_expired(view, range);
    return archive_add_to_catalog(&view->archive, catalog, range, true, err);
}

static void on_coverage(void *catalog, const struct coverage_fact *coverage)
{
    facts_add_coverage(catalog, coverage);
}

static int scan_batches(struct view *view, const struct scan *scan, struct span range,
                        struct error *err)
{
    struct join_request request = scan->request;
    struct catalog *facts = view->traffic.catalog;

    if (!span_length(range))
        return 0;

    struct catalog *catalog = make_catalog(view, range, view->request.warnings, err);
    if (!catalog)
        return -1;
    request.range = range;
    request.partial = true;

    const int result = join_run(catalog, &request, err);
    facts_visit(catalog, span_round_out(range, MAX_OF(catalog->slot_ns, 1)),
                &(struct facts_visitor){.coverage = on_coverage, .context = facts});
    for (size_t i = 0; i < catalog->counter_count; i++)
        catalog_add_counter(facts, &catalog->counters[i]);
    catalog_free(catalog);
    return result;
}

/* Rollups */

/* The part of a scan's range that the store answers. */
static struct span find_stored_span(const struct view *view, const struct scan *scan)
{
    const int64_t grain_ns = view->store ? view->store->ops->grain_ns(view->store, scan) : 0;
    struct span range = scan->request.range;
    size_t at = span_set_seek(&view->pending, MAX_OF(range.start_ns, view->extent.start_ns));

    if (!grain_ns)
        return (struct span){0};

    /* Time whose batches have expired is only in the store, whatever has come for it since. */
    if (view->request.up_to_the_minute && at < view->pending.count)
        range.end_ns =
            MIN_OF(range.end_ns, MAX_OF(view->pending.spans[at].start_ns,
                                        time_ceil(span_set_hull(&view->expired).end_ns, grain_ns)));
    return (struct span){time_ceil(range.start_ns, grain_ns), time_floor(range.end_ns, grain_ns)};
}

static int scan_store(struct view *view, const struct scan *scan, struct span stored,
                      struct error *err)
{
    const struct span past = span_intersect(stored, (struct span){0, time_now() - LIVE_NS});
    const struct span data =
        span_length(view->extent) ? span_round_out(view->extent, NS_PER_MINUTE) : ALL_TIME;
    struct scan part = *scan;

    if (!scan->request.quiet && span_set_overlap(&view->pending, span_intersect(past, data)))
        warnings_add(
            view->request.warnings, WARNING_NOT_JOINED_YET,
            "the collector has data for this time that it has yet to join: ask again in a moment");
    if (!scan->request.quiet) {
        outdated_warn(&view->archive, stored, view->request.warnings);
        generation_warn_of_loss(&view->archive, stored, view->request.warnings);
    }
    part.request.range = stored;

    const int result =
        view->store->ops->scan(view->store, &part, view->traffic.catalog,
                               view->request.batch_bytes_max / BATCH_BYTES_A_ROW, err);
    view->refused = result == STORE_REFUSED;
    return result < 0 ? -1 : 0;
}

static int scan_view(const struct traffic *traffic, const struct scan *scan, struct error *err)
{
    struct view *view = traffic->context;
    const struct span range = scan->request.range;

    /* Another collector may be behind with its minutes. */
    if (view->store && store_add_unwritten(view->store, span_intersect(range, view->extent),
                                           &view->pending, err) < 0)
        return view->request.up_to_the_minute
                   ? error_wrap(err,
                                "the store failed, so only %s/" ARCHIVE_BATCHES
                                " can be asked, with --config",
                                view->request.folder)
                   : -1;

    const struct span stored = find_stored_span(view, scan);
    if (!span_length(stored)
            ? scan_batches(view, scan, range, err) < 0
            : scan_store(view, scan, stored, err) < 0 ||
                  scan_batches(view, scan, (struct span){range.start_ns, stored.start_ns}, err) <
                      0 ||
                  scan_batches(view, scan, (struct span){stored.end_ns, range.end_ns}, err) < 0)
        return -1;
    catalog_order_counters(traffic->catalog);
    if (!scan->request.quiet && !span_length(join_covered_span(traffic->catalog, &scan->request)))
        losses_warn_of_no_data(view->request.warnings, view->extent);
    return 0;
}

const struct traffic *view_traffic(struct view *view, struct error *err)
{
    const struct view_request *request = &view->request;

    if (view->traffic.catalog)
        return &view->traffic;

    /* The collector's own questions are always of its own configuration, whatever the file says
     * now. */
    const bool same_config =
        !request->up_to_the_minute || archive_has_config(request->folder, request->config);
    if (same_config && store_exists(request->folder, request->config) &&
        !(view->store = store_open(request->folder, request->config, false, err)))
        return NULL;
    view->traffic = (struct traffic){
        catalog_new(request->config, request->names, request->warnings), scan_view, view};
    return &view->traffic;
}
