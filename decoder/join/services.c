#include "decoder/join/services.h"

#include <math.h>
#include <stdlib.h>

struct active_usage {
    struct usage_record record; /* its id comes first, and is the key */
    double payload;             /* the service's own, over the record's span */
};

/* One user's and dataset's part of a route in the current slot. */
struct portion {
    struct service_route route;
    name_id user, dataset;
    double usage;
};

struct route_portions {
    struct service_route route;
    size_t first, count;
    double usage, payload;
};

static struct service_route route_of(const struct usage_record *record)
{
    return (struct service_route){record->service, record->src_site, record->dst_site};
}

static struct span usage_span(const struct usage_record *record)
{
    return span_of_record(record->start_ns, record->end_ns);
}

void services_init(struct services *services, struct catalog *catalog,
                   const struct accounts *accounts, const struct placer *placer,
                   struct share_stream *out)
{
    *services = (struct services){
        .catalog = catalog,
        .accounts = accounts,
        .placer = placer,
        .out = out,
        .active = MAP_OF(struct active_usage, record.id),
        .routes = MAP_OF(struct route_portions, route),
    };
    payload_init(&services->payload);
}

void services_release(struct services *services)
{
    payload_release(&services->payload);
    map_release(&services->active);
    map_release(&services->routes);
    free(services->portions);
}

struct span services_usage_span(struct catalog *catalog, struct span range)
{
    const struct span slots = span_round_out(range, MAX_OF(catalog->slot_ns, 1));
    const struct indexed_rows *rows;
    struct span span = {0};

    for (size_t cursor = 0; (rows = row_index_next(&catalog->usage, &cursor, slots));) {
        const struct usage_record *records = catalog_read_usage(catalog, rows);

        for (size_t i = 0; records && i < rows->count; i++) {
            const struct span own = usage_span(&records[i]);

            if (span_overlap(own, slots))
                span = span_hull(span, usage_is_weighed(own) ? own : span_intersect(own, slots));
        }
    }
    return span;
}

/* Telemetry that can match nothing would otherwise vanish without a word. */
static void warn_if_unknown(const struct catalog *catalog, const struct usage_record *record)
{
    const struct config *config = catalog->config;
    const char *service = names_text(catalog->names, record->service);
    const name_id sites[2] = {record->src_site, record->dst_site};
    size_t at = 0;

    while (service && at < config->service_count && strcmp(config->services[at].name, service) != 0)
        at++;
    if (service && at == config->service_count)
        warnings_add(catalog->warnings, WARNING_UNUSED_USAGE,
                     "usage records of \"%s\" pass no bytes on: the configuration needs a "
                     "[service %s] section that names its accounts",
                     service, service);
    for (int end = 0; end < 2 && config->site_map; end++) {
        const char *site = names_text(catalog->names, sites[end]);

        for (at = 0; site && at < config->site_count && strcmp(config->sites[at].name, site) != 0;)
            at++;
        if (at == config->site_count)
            warnings_add(
                catalog->warnings, WARNING_UNUSED_USAGE,
                "usage records for the site \"%s\" pass no bytes on: the configuration has "
                "no such site",
                site);
    }
}

/* A proxy knows no sites, so it logs an address in place of one, perhaps with a port. */
static name_id site_named(const struct services *services, name_id name)
{
    const struct placer *placer = services->placer;
    const char *text = names_text(services->catalog->names, name);
    struct error ignored;
    struct addr addr;
    uint16_t port;

    if (!placer->map || !text || !strpbrk(text, ".:") ||
        (addr_parse(text, &addr, &ignored) < 0 && endpoint_parse(text, &addr, &port, &ignored) < 0))
        return name;
    for (size_t site = 0; site < services->catalog->config->site_count; site++)
        if (placer->site_names[site] == name)
            return name;
    return placer->site_names[site_map_find(placer->map, &addr)];
}

static void activate(struct services *services, const struct indexed_rows *rows, struct span slot)
{
    const struct usage_record *records = catalog_read_usage(services->catalog, rows);

    for (size_t i = 0; records && i < rows->count; i++) {
        struct usage_record record = records[i];
        const struct span span = usage_span(&record);

        if (span.end_ns <= slot.start_ns)
            continue;
        record.src_site = site_named(services, record.src_site);
        record.dst_site = site_named(services, record.dst_site);

        const double payload = usage_is_weighed(span)
                                   ? payload_within(&services->payload, route_of(&record), span)
                                   : 0;

        if (payload <= 0)
            warn_if_unknown(services->catalog, &record);
        *(struct active_usage *)map_obtain(&services->active, &record.id) =
            (struct active_usage){record, payload};
    }
}

static void retire(struct services *services, struct span slot)
{
    struct map kept = MAP_OF(struct active_usage, record.id);

    for (size_t i = 0; i < services->active.count; i++) {
        const struct active_usage *usage = map_item(&services->active, i);

        if (usage_span(&usage->record).end_ns > slot.start_ns)
            *(struct active_usage *)map_obtain(&kept, &usage->record.id) = *usage;
    }
    map_release(&services->active);
    services->active = kept;
}

/*
 * A record's bytes are taken to have moved when the service's payload did. In a slot where none
 * did, `by_time` spreads them evenly, so that a stray acknowledgement still finds its users.
 */
static double usage_within(const struct services *services, const struct active_usage *usage,
                           struct span slot, bool by_time)
{
    const struct span span = usage_span(&usage->record), inside = span_intersect(span, slot);
    const double bytes = (double)usage->record.bytes;

    if (by_time || usage->payload <= 0)
        return bytes * (double)span_length(inside) / (double)span_length(span);
    return bytes * payload_within(&services->payload, route_of(&usage->record), inside) /
           usage->payload;
}

/* By text within a route, so that whole bytes fall alike in whatever order the input came. */
static int compare_portions(const void *left, const void *right, void *names)
{
    const struct portion *a = left, *b = right;
    int order = memcmp(&a->route, &b->route, sizeof a->route);

    order = order ? order : names_compare(names, a->user, b->user);
    order = order ? order : names_compare(names, a->dataset, b->dataset);
    return order ? order : COMPARE(a->usage, b->usage);
}

static void list_portions(struct services *services, struct span slot)
{
    services->portion_count = 0;
    services->portions = memory_reserve(services->portions, &services->portion_capacity,
                                        services->active.count, sizeof *services->portions);
    map_clear(&services->routes);
    for (size_t i = 0; i < services->active.count; i++) {
        const struct active_usage *usage = map_item(&services->active, i);
        const struct service_route route = route_of(&usage->record);

        if (!span_overlap(usage_span(&usage->record), slot))
            continue;

        struct route_portions *portions = map_obtain(&services->routes, &route);
        const double payload = payload_within(&services->payload, route, slot);
        const double used = usage_within(services, usage, slot, payload <= 0);

        /* With none in the slot, the payload to compare with is spread by time like the usage. */
        portions->payload = payload > 0
                                ? payload
                                : fmax(portions->payload, usage->payload * used /
                                                              fmax((double)usage->record.bytes, 1));
        if (used > 0)
            services->portions[services->portion_count++] =
                (struct portion){route, usage->record.user, usage->record.dataset, used};
    }
}

/* Makes one portion of each user and dataset, and points each route at its own. */
static void merge_portions(struct services *services)
{
    struct portion *portions = services->portions;
    size_t kept = 0;

    qsort_r(portions, services->portion_count, sizeof *portions, compare_portions,
            services->catalog->names);
    for (size_t i = 0; i < services->portion_count; i++) {
        struct route_portions *route = map_obtain(&services->routes, &portions[i].route);

        if (route->count && portions[kept - 1].user == portions[i].user &&
            portions[kept - 1].dataset == portions[i].dataset) {
            portions[kept - 1].usage += portions[i].usage;
            continue;
        }
        if (!route->count++)
            route->first = kept;
        portions[kept++] = portions[i];
    }
    for (size_t i = 0; i < kept; i++)
        ((struct route_portions *)map_obtain(&services->routes, &portions[i].route))->usage +=
            portions[i].usage;
}

void services_enter_slot(struct services *services, struct span slot)
{
    const struct indexed_rows *rows;

    retire(services, slot);
    while ((rows = row_index_next(&services->catalog->usage, &services->cursor, slot)))
        activate(services, rows, slot);
    list_portions(services, slot);
    merge_portions(services);
}

static const struct route_portions *find_portions(const struct services *services,
                                                  const struct share *share)
{
    const struct service_route forth = {share->service, share->src_site, share->dst_site};
    const struct service_route back = {share->service, share->dst_site, share->src_site};
    const struct route_portions *found =
        share->returning ? map_find(&services->routes, &back) : NULL;

    return found ? found : map_find(&services->routes, &forth);
}

static void split_share(struct services *services, const struct share *share,
                        const struct route_portions *route)
{
    const double whole = fmax(route->usage, route->payload);
    struct splitter splitter = {.whole = share->volume};
    struct share part;
    double passed = 0;

    for (size_t i = route->first; i < route->first + route->count; i++) {
        const struct portion *portion = &services->portions[i];

        passed += portion->usage;
        if (!splitter_next_share(&splitter, share, passed / whole, &part))
            continue;

        struct share *given = share_stream_add(services->out, &part);
        given->dataset = portion->dataset;
        if (!portion->user) /* an anonymous request's bytes stay the service's */
            continue;
        given->basis = BASIS_SERVICE;
        given->user = portion->user;
        given->team = accounts_find(services->accounts, portion->user).team;
    }
    if (splitter_next_share(&splitter, share, 1, &part))
        share_stream_add(services->out, &part);
}

void services_pass_on(void *context, const struct share *shares, size_t count)
{
    struct services *services = context;

    for (const struct share *share = shares; share < shares + count; share++) {
        const struct route_portions *route = share->service ? find_portions(services, share) : NULL;

        if (route)
            split_share(services, share, route);
        else
            share_stream_add(services->out, share);
    }
    share_stream_flush(services->out);
}
