#include "probe/meter/config_version.h"

#include <stdlib.h>

#include "common/memory.h"

struct config_version *config_version_new(const struct meter_settings *settings,
                                          struct config_version *older)
{
    const struct config *config = settings->config;
    const struct link_config *link = config_find_link(config, settings->link);
    struct config_version *version = memory_alloc(1, sizeof *version);
    struct names *names = names_new();
    name_id *site_names = memory_alloc(config->site_count, sizeof *site_names);

    for (size_t i = 0; config->site_map && i < config->site_count; i++)
        site_names[i] = names_add(names, config->sites[i].name);
    *version = (struct config_version){
        .number = older ? older->number + 1 : 0,
        .config = config,
        .link = link,
        .names = names,
        .site_names = site_names,
        .older = older,
    };
    version->blank_header = (struct batch_header){
        .kind = SOURCE_PROBE,
        .source = names_add(names, settings->source),
        .interval_ns = settings->interval_ns,
        .link = names_add(names, settings->link),
        .point = names_add(names, settings->point),
        .site = link ? site_names[link->site] : NAME_NONE,
        .sample_max = 1,
    };
    return version;
}

bool config_version_place_flow(const struct config_version *version, const struct flow *flow,
                               const struct flow_path *path, site_id sites[2])
{
    const site_id link_site = version->link ? version->link->site : SITE_EXTERNAL;
    const int group = flow_group_end(flow);

    site_map_find_pair(version->config->site_map, flow->addr,
                       path->tunnel == TUNNEL_NONE ? NULL : path->outer, sites);
    if (group < 0 || sites[group] != SITE_EXTERNAL)
        return sites[0] != sites[1];

    /* Multicast from elsewhere is here because this site listens. */
    if (sites[!group] != link_site)
        sites[group] = link_site;
    return true;
}

void config_version_free(struct config_version *version)
{
    for (struct config_version *older; version; version = older) {
        older = version->older;
        config_free(version->owned_config);
        names_free(version->names);
        free(version->site_names);
        free(version);
    }
}

void config_version_free_before(struct config_version *latest, uint64_t number)
{
    struct config_version *oldest = latest;

    while (oldest->number > number && oldest->older)
        oldest = oldest->older;
    config_version_free(oldest->older);
    oldest->older = NULL;
}
