#include "decoder/query/completeness_hosts.h"

#include "common/units.h"

#define HOSTS_CAVEAT "hosts without an agent are missing, and headers are estimated"

struct hosts_part {
    struct query query;
    uint64_t bytes;
};

static void add_shares(void *context, const struct share *shares, size_t count)
{
    struct hosts_part *part = context;

    for (const struct share *it = shares; it < shares + count; it++)
        if (it->measured_by == MEASURED_BY_HOST && query_matches(&part->query, it))
            part->bytes += it->volume.bytes;
}

/* Of all owners, as one who is missing from the hosts' counts may be the one asked about. */
static uint64_t read_hosts_part(const struct traffic *traffic, const struct query *query,
                                struct span range, enum scope scope)
{
    struct hosts_part part = {.query.where =
                                  memory_alloc(query->where_count, sizeof *query->where)};

    for (size_t i = 0; i < query->where_count; i++)
        if (query->where[i].dimension->of_the_wire)
            part.query.where[part.query.where_count++] = query->where[i];
    scan_aside(traffic, (struct scan){.range = range,
                                      .wanted = WANT(FACT_SHARE),
                                      .scope = scope,
                                      .needed = query_filter_columns(&part.query) |
                                                SHARE_COLUMN(measured_by),
                                      .filter = &part.query,
                                      .takes_hours = true,
                                      .skips_owners = true,
                                      .shares = add_shares,
                                      .context = &part});
    query_release(&part.query);
    return part.bytes;
}

void completeness_check_hosts(const struct traffic *traffic, const struct query *query,
                              struct span range, enum scope scope)
{
    const struct catalog *catalog = traffic->catalog;
    struct span by_hosts = {0};
    bool has_probes = false;
    char amount[UNIT_TEXT_SIZE];

    for (size_t i = 0; i < catalog->links.count; i++) {
        const struct catalog_link *link = map_item(&catalog->links, i);

        if (!query_matches_link(query, link->name))
            continue;
        by_hosts = span_hull(by_hosts, link_hosted_span(catalog, link->name, range));
        has_probes |= span_length(link_probed_span(catalog, link->name, range)) > 0;
    }
    if (!span_length(by_hosts))
        return;
    if (!has_probes) {
        warnings_add(
            catalog->warnings, WARNING_HOST_COUNTS,
            "no probe or router saw this, so these are the hosts' own counts: " HOSTS_CAVEAT);
        return;
    }

    const uint64_t bytes = read_hosts_part(
        traffic, query, span_intersect(range, span_round_out(by_hosts, NS_PER_HOUR)),
        scope == SCOPE_BOTH ? query_scope(query) : scope);

    if (bytes)
        warnings_add(catalog->warnings, WARNING_HOST_COUNTS,
                     "%s that no probe or router saw are by the hosts' own counts: " HOSTS_CAVEAT,
                     bytes_format((double)bytes, amount));
}
