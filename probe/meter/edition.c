#include "probe/meter/edition.h"

#include <stdlib.h>

#include "common/memory.h"

struct edition *edition_new(const struct meter_settings *settings, struct edition *older)
{
    const struct config *config = settings->config;
    const struct link_config *link = config_find_link(config, settings->link);
    struct edition *edition = memory_alloc(1, sizeof *edition);
    struct names *names = names_new();
    name_id *site_names = memory_alloc(config->site_count, sizeof *site_names);

    for (size_t i = 0; config->site_map && i < config->site_count; i++)
        site_names[i] = names_add(names, config->sites[i].name);
    *edition = (struct edition){
        .number = older ? older->number + 1 : 0,
        .config = config,
        .link = link,
        .names = names,
        .site_names = site_names,
        .older = older,
    };
    edition->blank_header = (struct batch_header){
        .kind = SOURCE_PROBE,
        .source = names_add(names, settings->source),
        .interval_ns = settings->interval_ns,
        .link = names_add(names, settings->link),
        .point = names_add(names, settings->point),
        .site = link ? site_names[link->site] : NAME_NONE,
        .sample_max = 1,
    };
    return edition;
}

bool edition_place_flow(const struct edition *edition, const struct flow *flow,
                        const struct flow_path *path, site_id sites[2])
{
    const site_id link_site = edition->link ? edition->link->site : SITE_EXTERNAL;
    const int group = flow_group_end(flow);

    site_map_find_pair(edition->config->site_map, flow->addr,
                       path->tunnel == TUNNEL_NONE ? NULL : path->outer, sites);
    if (group < 0 || sites[group] != SITE_EXTERNAL)
        return sites[0] != sites[1];

    /* Multicast from elsewhere is here because this site listens. */
    if (sites[!group] != link_site)
        sites[group] = link_site;
    return true;
}

void edition_free(struct edition *edition)
{
    for (struct edition *older; edition; edition = older) {
        older = edition->older;
        config_free(edition->owned_config);
        names_free(edition->names);
        free(edition->site_names);
        free(edition);
    }
}

void edition_free_before(struct edition *latest, uint64_t number)
{
    struct edition *oldest = latest;

    while (oldest->number > number && oldest->older)
        oldest = oldest->older;
    edition_free(oldest->older);
    oldest->older = NULL;
}
