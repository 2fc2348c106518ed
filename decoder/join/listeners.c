#include "decoder/join/listeners.h"

struct host_site {
    name_id host;
    site_id site;
    bool has_several;
};

struct filling {
    struct map *hosts;
    const struct site_map *map;
};

void host_sites_init(struct host_sites *sites)
{
    *sites = (struct host_sites){.hosts = MAP_OF(struct host_site, host)};
}

void host_sites_release(struct host_sites *sites)
{
    map_release(&sites->hosts);
}

static void add_claim(void *context, const struct addr *addr, const struct address_claim *claim)
{
    const struct filling *filling = context;
    const site_id site = site_map_find(filling->map, addr);

    if (site == SITE_EXTERNAL || addr_is_multicast(addr))
        return;

    struct host_site *host = map_obtain(filling->hosts, &claim->host);

    host->has_several |= host->site != SITE_EXTERNAL && host->site != site;
    host->site = site;
}

void listeners_keep(struct holders *listeners, struct host_sites *sites,
                    const struct catalog *catalog, name_id link_site, bool inbound)
{
    const struct config *config = catalog->config;
    size_t kept = 0;

    listeners->clash = false;
    if (!listeners->count || !link_site || !config->site_map)
        return;
    if (!sites->filled)
        agent_addresses_visit(&catalog->agent_addresses, add_claim,
                              &(struct filling){&sites->hosts, config->site_map});
    sites->filled = true;

    for (size_t i = 0; i < listeners->count; i++) {
        const struct host_site *host = map_find(&sites->hosts, &listeners->items[i].record->host);

        if (!host || host->has_several ||
            inbound ==
                !strcmp(config->sites[host->site].name, names_text(catalog->names, link_site)))
            listeners->items[kept++] = listeners->items[i];
    }
    listeners->count = kept;
}
