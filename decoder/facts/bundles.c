#include "decoder/facts/bundles.h"

#include <stdlib.h>

static bool bundle_passes(const struct query *query, name_id bundle)
{
    return query_matches_on(query, &(struct share){.bundle = bundle},
                            offsetof(struct share, bundle));
}

static bool link_passes(const struct query *query, const struct config *config, struct names *names,
                        name_id link)
{
    const char *bundle = config_find_bundle(config, names_text(names, link));

    return query_matches_link(query, link) && bundle_passes(query, names_add(names, bundle));
}

/* A link that is not configured is in no bundle, and can only be let in by leaving others out. */
void query_resolve_bundles(struct query *query, const struct config *config, struct names *names)
{
    if (!query_filters_by(query, offsetof(struct share, bundle)))
        return;

    const struct column *link = column_after(NULL, SHARE_COLUMN(link));
    const bool takes_others = bundle_passes(query, NAME_NONE);
    struct query resolved = *query;
    size_t chosen = 0;

    resolved.where = NULL;
    resolved.where_count = 0;
    FOR_EACH_CONDITION (it, query)
        if (!COLUMN_IS(it->dimension, bundle) && (takes_others || it->dimension != link))
            query_insert_condition(&resolved, *it);
    for (size_t i = 0; i < config->link_count; i++) {
        const name_id name = names_add(names, config->links[i].name);
        const bool passes = link_passes(query, config, names, name);

        chosen += passes;
        if (passes != takes_others)
            query_insert_condition(&resolved, (struct condition){link, !passes, .number = name});
    }

    /* A contradiction, as with no condition on links all would pass. */
    for (int negated = 0; !takes_others && !chosen && negated < 2; negated++)
        query_insert_condition(&resolved, (struct condition){link, negated, .number = NAME_NONE});
    free(query->where);
    *query = resolved;
}
