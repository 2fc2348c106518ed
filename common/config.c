/* Questions to a loaded configuration. config_load.c reads the file. */
#include "common/config.h"

#include <stdlib.h>
#include <string.h>

#include "common/text.h"

static void free_groups(struct group_config *groups, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        word_list_release(&groups[i].users);
        word_list_release(&groups[i].namespaces);
        free(groups[i].name);
    }
    free(groups);
}

void config_free(struct config *config)
{
    if (!config)
        return;
    for (size_t i = 0; i < config->site_count; i++)
        free(config->sites[i].name);
    for (size_t i = 0; i < config->link_count; i++) {
        free(config->links[i].name);
        free(config->links[i].switch_address);
        free(config->links[i].switch_interface);
        free(config->links[i].switch_secrets);
    }
    for (size_t i = 0; i < config->bundle_count; i++) {
        word_list_release(&config->bundles[i].links);
        free(config->bundles[i].name);
    }
    for (size_t i = 0; i < config->notify_count; i++)
        notify_config_release(&config->notify[i]);
    free(config->bundles);
    free(config->notify);
    free_groups(config->services, config->service_count);
    free_groups(config->teams, config->team_count);
    site_map_free(config->site_map);
    store_url_release(&config->store);
    free(config->store_netrc);
    free(config->sites);
    free(config->prefixes);
    free(config->links);
    word_list_release(&config->ignored);
    free(config->text);
    free(config->given_text);
    free(config->path);
    free(config);
}

const struct link_config *config_find_link(const struct config *config, const char *name)
{
    for (size_t i = 0; name && i < config->link_count; i++)
        if (strcmp(config->links[i].name, name) == 0)
            return &config->links[i];
    return NULL;
}

const char *config_find_bundle(const struct config *config, const char *link)
{
    for (size_t i = 0; link && i < config->bundle_count; i++)
        for (size_t k = 0; k < config->bundles[i].links.count; k++)
            if (strcmp(config->bundles[i].links.words[k], link) == 0)
                return config->bundles[i].name;
    return NULL;
}

int config_choose_link(const struct config *config, const char *wanted, const char **link,
                       struct error *err)
{
    char known[512] = "";

    *link = !wanted && config->link_count == 1 ? config->links[0].name : wanted;
    if (!wanted || config->link_count == 0 || config_find_link(config, wanted))
        return 0;
    for (size_t i = 0; i < config->link_count; i++)
        text_list_add(known, sizeof known, config->links[i].name);
    return error_set(err, "unknown link '%.80s'; the configured links are %s", wanted, known);
}
