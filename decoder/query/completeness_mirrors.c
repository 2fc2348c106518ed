#include "decoder/query/completeness_mirrors.h"

#include <math.h>

#include "common/units.h"
#include "decoder/query/counters.h"
#include "decoder/query/mirror_loss.h"

/* The longest ranges that are compared by the interval, and by the hour. Beyond, by the day. */
#define BY_INTERVAL_MAX_NS (3 * NS_PER_HOUR)
#define BY_HOUR_MAX_NS (7 * NS_PER_DAY)

/* Of the switch's count: what may still be missing where other probes stood in. */
#define MISSING_MAX 0.005

static bool is_polled(void *polled, name_id link)
{
    return map_find(polled, &link);
}

static void add_tally(void *polled, enum fact_kind kind, const struct fact *tally)
{
    (void)kind;
    probe_totals_add(map_find(polled, &tally->share.link), tally);
}

static bool read_totals(struct map *polled, const struct traffic *traffic, struct span range,
                        int64_t step_ns)
{
    const int64_t unit_ns = step_ns < NS_PER_HOUR ? NS_PER_HOUR : NS_PER_DAY;
    struct span_set edges = {0};

    for (size_t i = 0; i < polled->count; i++) {
        struct probe_totals *totals = map_item(polled, i);

        probe_totals_release(totals);
        *totals = probe_totals_make(totals->link, range, step_ns);
    }

    if (step_ns < NS_PER_DAY)
        edges_add_within_each(&edges, range, unit_ns);

    const bool whole = scan_aside(traffic, (struct scan){.range = range,
                                                         .wanted = WANT(FACT_TALLY),
                                                         .scope = SCOPE_EACH_LINK,
                                                         .edges = &edges,
                                                         .skips_owners = true,
                                                         .facts = add_tally,
                                                         .wants_link = is_polled,
                                                         .context = polled});

    span_set_release(&edges);
    return whole;
}

/* By direction: what was counted of a site's traffic, wherever that was, less what its links saw.
 */
struct made_up {
    const struct catalog *catalog;
    name_id site;
    unsigned fcs_bytes;
    double bytes[DIRECTION_OUT + 1], variance;
    struct map other_ends; /* the sites that it was seen to talk to */
};

static void add_made_up(void *context, const struct share *shares, size_t count)
{
    struct made_up *made_up = context;

    for (const struct share *it = shares; it < shares + count; it++) {
        const struct catalog_link *link = map_find(&made_up->catalog->links, &it->link);
        const double bytes = (double)(it->volume.bytes + made_up->fcs_bytes * it->volume.packets) *
                             (it->counted - (link && link->site == made_up->site));

        if ((it->src_site != made_up->site && it->dst_site != made_up->site) ||
            it->measured_by == MEASURED_BY_HOST)
            continue;
        map_obtain(&made_up->other_ends,
                   it->src_site == made_up->site ? &it->dst_site : &it->src_site);
        made_up->bytes[it->src_site == made_up->site ? DIRECTION_OUT : DIRECTION_IN] += bytes;
        made_up->bytes[DIRECTION_NONE] += bytes;
        made_up->variance += bytes != 0 ? it->volume.variance : 0;
    }
}

static size_t links_with_data(const struct catalog *catalog)
{
    size_t count = 0;

    for (size_t i = 0; i < catalog->links.count; i++)
        count += ((const struct catalog_link *)map_item(&catalog->links, i))->has_batches;
    return count;
}

static bool asks_about(const struct query *query, name_id src_site, name_id dst_site)
{
    const struct share share = {.src_site = src_site, .dst_site = dst_site};

    return query_matches_on(query, &share, offsetof(struct share, src_site)) &&
           query_matches_on(query, &share, offsetof(struct share, dst_site));
}

/* Nobody stands in for what a site exchanges with one that has no probe, however little it is. */
static bool lacks_a_stand_in(const struct made_up *made_up, const struct query *query,
                             struct span range)
{
    for (size_t i = 0; i < made_up->other_ends.count; i++) {
        const name_id other = *(const name_id *)map_item(&made_up->other_ends, i);

        if (!site_is_watched(made_up->catalog, other, range) &&
            (asks_about(query, made_up->site, other) || asks_about(query, other, made_up->site)))
            return true;
    }
    return false;
}

static bool others_stood_in(const struct traffic *traffic, const struct query *query, name_id link,
                            struct span range, const struct mirror_loss losses[DIRECTION_OUT + 1])
{
    const struct catalog *catalog = traffic->catalog;
    struct made_up made_up = {
        catalog, ((struct catalog_link *)map_find(&catalog->links, &link))->site,
        .other_ends = SET_OF(name_id), .fcs_bytes = link_counted_fcs_bytes(catalog, link)};
    bool all = links_with_data(catalog) > 1 &&
               scan_aside(traffic,
                          (struct scan){.range = range,
                                        .wanted = WANT(FACT_SHARE),
                                        .scope = SCOPE_BOTH,
                                        .needed = SHARE_COLUMN(src_site) | SHARE_COLUMN(dst_site) |
                                                  SHARE_COLUMN(measured_by),
                                        .skips_owners = true,
                                        .shares = add_made_up,
                                        .context = &made_up});

    for (enum direction way = DIRECTION_NONE; way <= DIRECTION_OUT; way++)
        all &= losses[way].bytes <= 0 ||
               losses[way].bytes - made_up.bytes[way] <=
                   MISSING_MAX * losses[way].switch_bytes + 2 * sqrt(made_up.variance);
    all = all && !lacks_a_stand_in(&made_up, query, range);
    map_release(&made_up.other_ends);
    return all;
}

static void check_link(struct probe_totals *totals, const struct traffic *traffic,
                       const struct query *query, struct span range, enum scope scope)
{
    const struct catalog *catalog = traffic->catalog;
    struct mirror_loss losses[DIRECTION_OUT + 1];
    const struct mirror_loss *worst = losses;
    char lost[UNIT_TEXT_SIZE], counted[UNIT_TEXT_SIZE], span[SPAN_TEXT_SIZE];

    for (enum direction way = DIRECTION_NONE; way <= DIRECTION_OUT; way++) {
        losses[way] = mirror_loss_find(totals, catalog, way, range);
        if (losses[way].bytes > 1.01 * worst->bytes)
            worst = &losses[way];
    }
    if (worst->bytes <= 0)
        return;

    range.end_ns = MAX_OF(range.end_ns, time_ceil(worst->span.end_ns, NS_PER_MINUTE));

    const bool stood_in =
        scope == SCOPE_COUNTED_ONCE && others_stood_in(traffic, query, totals->link, range, losses);

    /* A stand-in has named the link already, unless it is the receiver's. */
    if (stood_in && catalog->warnings->of_kind[WARNING_PROBE_PASSED_OVER])
        return;

    struct warning *warning = warnings_add(
        catalog->warnings, WARNING_LOSSY_MIRROR,
        "link %s: the probe missed %s or more of the %s that the switch counted from %s%s: check "
        "the mirror",
        link_label(catalog->names, totals->link), bytes_format(worst->bytes, lost),
        bytes_format(worst->switch_bytes, counted), span_format(worst->span, span),
        stood_in ? ", which other probes counted" : "");

    warning_place(warning, totals->link, worst->span);
    warning->leaves_incomplete = !stood_in;
}

/* With several probes, one that shows copies is passed over, or else another warning says so. */
static void excuse_copies(const struct catalog *catalog)
{
    for (size_t i = 0; links_with_data(catalog) > 1 && i < catalog->warnings->count; i++)
        if (catalog->warnings->items[i].kind == WARNING_DUPLICATE_FRAMES)
            catalog->warnings->items[i].leaves_incomplete = false;
}

void completeness_check_mirrors(const struct traffic *traffic, const struct query *query,
                                struct span range, enum scope scope)
{
    const struct catalog *catalog = traffic->catalog;
    struct map polled = MAP_OF(struct probe_totals, link);
    struct span covered = {0};

    if (scope == SCOPE_COUNTED_ONCE)
        excuse_copies(catalog);
    for (size_t i = 0; i < catalog->links.count; i++) {
        const name_id link = ((const struct catalog_link *)map_item(&catalog->links, i))->name;
        const struct span own = link_probed_span(catalog, link, range);

        if (span_length(own) && query_matches_link(query, link) &&
            counters_seek(catalog, link, own.end_ns + 1) >
                counters_seek(catalog, link, own.start_ns) + 1) {
            map_obtain(&polled, &link);
            covered = span_hull(covered, own);
        }
    }
    if (!polled.count)
        return;

    /* Where a store no longer has intervals, it may have hours. */
    const struct span time = span_intersect(range, span_round_out(covered, NS_PER_HOUR));
    /* The margins hold the rest of the counters' steps in which the range begins and ends. */
    const struct span with_margin = span_intersect(span_widen(time, NS_PER_MINUTE), ALL_TIME);
    const int64_t long_step_ns = span_length(covered) > BY_HOUR_MAX_NS ? NS_PER_DAY : NS_PER_HOUR;
    const bool known = (span_length(covered) <= BY_INTERVAL_MAX_NS &&
                        read_totals(&polled, traffic, with_margin, catalog->slot_ns)) ||
                       read_totals(&polled, traffic, time, long_step_ns);

    for (size_t i = 0; i < polled.count; i++) {
        if (known)
            check_link(map_item(&polled, i), traffic, query, range, scope);
        probe_totals_release(map_item(&polled, i));
    }
    map_release(&polled);
}
