#include "decoder/query/completeness.h"

#include "common/text.h"
#include "common/units.h"
#include "decoder/facts/mask.h"
#include "decoder/query/clocks.h"
#include "decoder/query/completeness_hosts.h"
#include "decoder/query/completeness_mirrors.h"
#include "decoder/query/late_exports.h"
#include "decoder/query/near_values.h"

/* Of any figure of an answer: with more than this in doubt, nobody should bill by it. */
#define DOUBT_MAX 0.005

/* A connection may have begun this long before the range, or begin this long after it. */
#define HANDSHAKE_REACH_NS (10 * NS_PER_MINUTE)

/* A second join of so many flows, or of one in so many, is hardly felt. */
enum { CHEAP_FLOWS = 50000, CHEAP_PART = 16 };

/* Sites and links */

/* `offset` is that of src_site, dst_site or link. */
static bool lets_pass(const struct query *query, size_t offset, name_id name)
{
    return query_matches_on(
        query, &(struct share){.src_site = name, .dst_site = name, .link = name}, offset);
}

/* By its name or by a pattern, not merely by leaving out others. */
static bool asks_for(const struct query *query, size_t offset, name_id name)
{
    FOR_EACH_CONDITION (it, query)
        if (it->dimension->offset == offset && !it->negated)
            return lets_pass(query, offset, name);
    return false;
}

/* Whether the question holds that end to sites that have a probe. */
static bool end_is_watched(const struct catalog *catalog, const struct query *query, size_t end,
                           struct span range)
{
    for (size_t i = 0; i < catalog->config->site_count; i++) {
        const name_id site = names_add(catalog->names, catalog->config->sites[i].name);

        if (lets_pass(query, end, site) && !site_is_watched(catalog, site, range))
            return false;
    }
    return true;
}

static void check_sites(const struct catalog *catalog, const struct query *query, struct span range)
{
    const size_t ends[] = {offsetof(struct share, src_site), offsetof(struct share, dst_site)};

    if (query_scope(query) == SCOPE_EACH_LINK ||
        catalog->warnings->of_kind[WARNING_NO_TRAFFIC_DATA] ||
        catalog->warnings->of_kind[WARNING_HOST_COUNTS])
        return;
    for (size_t end = 0; end < COUNT_OF(ends); end++) {
        if (!query_filters_by(query, ends[end]) ||
            end_is_watched(catalog, query, ends[!end], range))
            continue;
        for (size_t i = SITE_EXTERNAL + 1; i < catalog->config->site_count; i++) {
            const char *name = catalog->config->sites[i].name;
            const name_id site = names_add(catalog->names, name);

            if (asks_for(query, ends[end], site) && !site_is_watched(catalog, site, range))
                warnings_add(catalog->warnings, WARNING_UNWATCHED_SITE,
                             "no probe watches site %s at that time, so this is only the part of "
                             "its traffic that crossed another site's link",
                             name);
        }
    }
}

static bool has_data(const struct catalog *catalog, const struct query *query, name_id link,
                     struct span range)
{
    return query_matches_link(query, link) && span_length(link_covered_span(catalog, link, range));
}

/* Whether the answer adds the link to one that has data: as asked, or in their bundle's row. */
static bool is_summed_with_data(const struct catalog *catalog, const struct query *query,
                                const struct catalog_link *link, struct span range)
{
    const bool is_asked = asks_for(query, offsetof(struct share, link), link->name);
    const bool has_bundle_row = link->bundle && query_matches_link(query, link->name) &&
                                query_groups_by(query, offsetof(struct share, bundle));

    for (size_t i = 0; (is_asked || has_bundle_row) && i < catalog->links.count; i++) {
        const struct catalog_link *other = map_item(&catalog->links, i);

        if ((is_asked || other->bundle == link->bundle) &&
            has_data(catalog, query, other->name, range))
            return true;
    }
    return false;
}

/* The scan warns only if no link has data. */
static void check_links(const struct catalog *catalog, const struct query *query, struct span range)
{
    for (size_t i = 0; i < catalog->links.count; i++) {
        const struct catalog_link *link = map_item(&catalog->links, i);

        if (!link->name || !is_summed_with_data(catalog, query, link, range) ||
            has_data(catalog, query, link->name, range))
            continue;

        struct warning *warning =
            warnings_add(catalog->warnings, WARNING_NO_TRAFFIC_DATA,
                         "no probe covers that time on link %s, so its traffic is missing",
                         names_text(catalog->names, link->name));

        warning_place(warning, link->name, range);
        warning->leaves_incomplete = true;
    }
}

/* Owners */

/* The traffic that the answer would have, were all owners known. */
struct unowned {
    struct query query;
    struct volume by_reason[REASON_COUNT];
    struct map pending_hosts;
};

static void add_unowned(void *context, const struct share *shares, size_t count)
{
    struct unowned *unowned = context;

    for (const struct share *it = shares; it < shares + count; it++) {
        if (!query_matches(&unowned->query, it))
            continue;
        volume_add(&unowned->by_reason[it->reason], &it->volume);
        if (it->reason == REASON_PENDING && it->host)
            map_obtain(&unowned->pending_hosts, &it->host);
    }
}

/* Bytes without an owner have these all the same. */
static bool holds_without_owner(const struct traffic *traffic, const struct column *dimension)
{
    if (traffic->unmasked && !(mask_public_columns() & column_bit_at(dimension->offset)))
        return false;
    return dimension->of_the_wire || COLUMN_IS(dimension, host) || COLUMN_IS(dimension, reason);
}

static bool filters_by_owner(const struct traffic *traffic, const struct query *query)
{
    FOR_EACH_COLUMN (column, query_filter_columns(query))
        if (!holds_without_owner(traffic, column))
            return true;
    return false;
}

bool query_groups_by_owner(const struct query *query)
{
    for (size_t i = 0; i < query->by_count; i++)
        if (!query->by[i]->of_the_wire)
            return true;
    return false;
}

static bool read_unowned(struct unowned *unowned, const struct traffic *traffic,
                         const struct query *query, struct span range, column_set more_columns)
{
    static const enum reason doubts[] = {REASON_PENDING, REASON_AGENT_GAP, REASON_NO_SOCKET};
    struct query *own = &unowned->query;

    *own = (struct query){
        .where = memory_alloc(query->where_count + COUNT_OF(doubts), sizeof *own->where)};
    for (size_t i = 0; i < query->where_count; i++)
        if (holds_without_owner(traffic, query->where[i].dimension))
            own->where[own->where_count++] = query->where[i];
    for (size_t i = 0;
         !(query_filter_columns(query) & SHARE_COLUMN(reason)) && i < COUNT_OF(doubts); i++)
        own->where[own->where_count++] =
            (struct condition){column_after(NULL, SHARE_COLUMN(reason)), .number = doubts[i]};
    memset(unowned->by_reason, 0, sizeof unowned->by_reason);

    const bool whole = scan_aside(traffic, (struct scan){
                                               .range = range,
                                               .wanted = WANT(FACT_SHARE),
                                               .scope = query_scope(query),
                                               .needed = query_filter_columns(own) | more_columns,
                                               .filter = own,
                                               .shares = add_unowned,
                                               .context = unowned,
                                           });

    query_release(own);
    return whole;
}

static void warn_of_pending(const struct traffic *traffic, const struct query *query,
                            struct span range, uint64_t bytes)
{
    const struct catalog *catalog = traffic->catalog;
    struct unowned unowned = {.pending_hosts = SET_OF(name_id)};
    char hosts[256] = "", amount[UNIT_TEXT_SIZE];

    read_unowned(&unowned, traffic, query, range, SHARE_COLUMN(host));
    for (size_t i = 0; i < unowned.pending_hosts.count; i++)
        text_list_add(hosts, sizeof hosts,
                      names_text(catalog->names, *(name_id *)map_item(&unowned.pending_hosts, i)));
    warnings_add(catalog->warnings, WARNING_PENDING,
                 "%s have no owner yet, as the records of %s have not arrived: wait, or check that "
                 "the agents run and their spools are shipped",
                 bytes_format((double)bytes, amount), *hosts ? hosts : "some hosts");
    map_release(&unowned.pending_hosts);
}

static void add_handshake(void *clocks, enum fact_kind kind, const struct fact *fact)
{
    (void)kind;
    handshakes_add(&((struct clocks *)clocks)->handshakes, fact);
}

/* Nearly every answer has a few bytes without a socket, which must not double its cost. */
static struct span latest_part(const struct catalog *catalog, struct span range)
{
    uint64_t all = 0, flows = 0;

    range.end_ns = MIN_OF(range.end_ns, time_ceil(catalog->probed.end_ns, NS_PER_MINUTE));
    range.start_ns = MAX_OF(range.start_ns, range.end_ns - NS_PER_HOUR);
    for (size_t i = 0; i < catalog->batch_count; i++)
        all += catalog->batches[i].counts.flows;
    for (size_t i = catalog_seek(catalog, range.end_ns); i--;) {
        flows += catalog->batches[i].counts.flows;
        if (flows > MAX_OF(all / CHEAP_PART, CHEAP_FLOWS))
            return span_intersect(range,
                                  (struct span){catalog->batches[i].header.start_ns, TIME_MAX});
    }
    return range;
}

/* A clock that is off makes its host's flows miss their sockets. */
static void check_clocks(const struct traffic *traffic, struct span range)
{
    struct warnings *warnings = traffic->catalog->warnings;
    struct traffic nearby = *(traffic->unmasked ?: traffic);
    struct clocks clocks;

    /* A collector's search of its batches is too slow for every answer; its joins looked nearby. */
    if (!traffic->catalog->batch_count)
        nearby.match_handshakes = NULL;
    clocks_init(&clocks);
    if (!warnings->of_kind[WARNING_CLOCK_OFFSET]) {
        scan_aside(&nearby, (struct scan){.range = span_intersect(range, ALL_TIME),
                                          .wanted = WANT(FACT_HANDSHAKE),
                                          .scope = SCOPE_EACH_LINK,
                                          .facts = add_handshake,
                                          .context = &clocks});
        clocks_estimate(&clocks, &nearby);
    }
    clocks_release(&clocks);
    if (traffic->unmasked)
        mask_warnings(warnings);
    for (size_t i = 0; i < warnings->count; i++)
        if (warnings->items[i].kind == WARNING_CLOCK_OFFSET)
            warnings->items[i].leaves_incomplete = true;
}

static void check_owners(const struct traffic *traffic, const struct query *query,
                         struct span range, const struct volume *by_reason, uint64_t least_bytes)
{
    uint64_t total = 0;

    for (size_t reason = 0; reason < REASON_COUNT; reason++)
        total += by_reason[reason].bytes;

    const double doubt_bytes = DOUBT_MAX * (double)MIN_OF(total, least_bytes);
    const column_set of_peers =
        SHARE_COLUMN(peer_user) | SHARE_COLUMN(peer_program) | SHARE_COLUMN(peer_host);
    struct warnings *warnings = traffic->catalog->warnings;
    struct unowned unowned = {.pending_hosts = SET_OF(name_id)};
    const bool known =
        !filters_by_owner(traffic, query) || read_unowned(&unowned, traffic, query, range, 0);

    map_release(&unowned.pending_hosts);
    if (!known)
        return;
    if (filters_by_owner(traffic, query))
        by_reason = unowned.by_reason;
    if ((double)by_reason[REASON_PENDING].bytes > doubt_bytes)
        warn_of_pending(traffic, query, range, by_reason[REASON_PENDING].bytes);

    const double no_socket_bytes = (double)by_reason[REASON_NO_SOCKET].bytes;
    const struct span around = span_round_out(span_widen(range, HANDSHAKE_REACH_NS), NS_PER_MINUTE);

    if (no_socket_bytes > doubt_bytes)
        check_clocks(traffic, no_socket_bytes > DOUBT_MAX * (double)total
                                  ? around
                                  : latest_part(traffic->catalog, around));

    /* A peer's records are missed without a reason to show for it. */
    if (by_reason[REASON_AGENT_GAP].bytes || query_dimensions(query) & of_peers)
        return;
    for (size_t i = 0; i < warnings->count; i++)
        if (warning_is_of_an_agent(&warnings->items[i]))
            warnings->items[i].leaves_incomplete = false;
}

void completeness_check(const struct traffic *traffic, const struct query *query, struct span range,
                        enum scope scope, const struct volume by_reason[REASON_COUNT],
                        uint64_t least_bytes)
{
    bool is_empty = true;

    for (size_t reason = 0; reason < REASON_COUNT; reason++)
        is_empty &= !by_reason[reason].bytes;
    if (is_empty)
        suggest_near_values(traffic, query, range);
    completeness_check_hosts(traffic, query, range, scope);
    check_sites(traffic->catalog, query, range);
    check_links(traffic->catalog, query, range);
    late_exports_warn(traffic->catalog, query, range);
    completeness_check_mirrors(traffic, query, range, scope);
    check_owners(traffic, query, range, by_reason, least_bytes);
}
