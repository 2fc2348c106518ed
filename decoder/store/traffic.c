#include "decoder/store/traffic.h"

#include "decoder/join/losses.h"
#include "decoder/store/scan.h"

/* From the first minute that anyone has written to the last. */
static int find_extent(struct store *store, struct span *extent, struct error *err)
{
    struct span_set hours = {0}, written = {0}, unwritten = {0};
    int result = store->ops->read_revised(store, 0, &hours, err);
    const struct span hull = span_set_hull(&hours);

    /* A day's commit lies at its midnight, which may be long before its first minute. */
    span_set_add(&written, span_intersect(hull, (struct span){0, hull.start_ns + NS_PER_DAY}));
    span_set_add(&written,
                 span_intersect(hull, (struct span){hull.end_ns - NS_PER_HOUR, TIME_MAX}));
    span_set_add_all(&unwritten, &written);
    if (result == 0)
        result = store_remove_written(store, 0, &unwritten, err);
    span_set_remove_all(&written, &unwritten);
    *extent = span_set_hull(&written);
    span_set_release(&hours);
    span_set_release(&written);
    span_set_release(&unwritten);
    return result;
}

/* A minute that nobody has written may be one that a collector is behind with. */
static int warn_of_holes(struct store *store, const struct store_scan *request, struct error *err)
{
    const struct catalog *catalog = request->catalog;
    char length[TIME_TEXT_SIZE];
    struct span extent;

    if (find_extent(store, &extent, err) < 0)
        return -1;
    if (span_set_overlap(&request->unwritten, extent))
        warnings_add(catalog->warnings, WARNING_NOT_JOINED_YET,
                     "no collector or export has written %s of this time to the store",
                     duration_format(span_set_overlap(&request->unwritten, extent), length));
    if (!request->scan->partial && !span_length(scan_covered_span(catalog, request->scan)))
        losses_warn_of_no_data(catalog->warnings, extent);
    warn_of_unaligned_times(catalog, request->scan->range, request->scan->step_ns);
    return 0;
}

static int scan_store(const struct traffic *traffic, const struct scan *scan, struct error *err)
{
    struct span_set time = {0};
    struct store_scan request = {.scan = scan, .catalog = traffic->catalog, .time = &time};

    span_set_add(&time, scan->range);

    int result = store_scan(traffic->context, &request, err);

    catalog_order_counters(traffic->catalog);
    if (result == 0 && !scan->quiet)
        result = warn_of_holes(traffic->context, &request, err);
    span_set_release(&time);
    span_set_release(&request.left);
    span_set_release(&request.unwritten);
    return result < 0 ? -1 : 0;
}

struct traffic traffic_of_store(struct store *store, struct catalog *catalog)
{
    return (struct traffic){catalog, scan_store, NULL, .context = store};
}
