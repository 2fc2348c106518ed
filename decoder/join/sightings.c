#include "decoder/join/sightings.h"

#include <stdlib.h>

void sightings_init(struct sightings *sightings, const struct catalog *catalog)
{
    *sightings = (struct sightings){
        .slot_start_ns = INT64_MIN,
        .pairs = MAP_OF(struct sighting, key),
        .feeds = SET_OF(struct addr[2]),
        .links = memory_alloc(catalog->links.count, sizeof *sightings->links),
    };
}

void sightings_release(struct sightings *sightings)
{
    map_release(&sightings->pairs);
    map_release(&sightings->feeds);
    free(sightings->links);
}

static inline void place(struct seen_traffic *traffic, name_id link_site, name_id src_site,
                         name_id dst_site, enum direction by_mac)
{
    traffic->key.src_site = src_site;
    traffic->key.dst_site = dst_site;
    traffic->direction = direction_at(link_site, src_site, dst_site, by_mac);
    traffic->crosses_wan = !sites_are_local(src_site, dst_site);
}

/* Inlined, so that the scan of every slot makes no call for a flow. */
__attribute__((always_inline)) static inline void visit_batch(struct catalog *catalog,
                                                              const struct placer *placer,
                                                              struct stored_batch *batch,
                                                              traffic_visitor *visit, void *context)
{
    if (batch->header.kind != SOURCE_PROBE || batch->passed_over ||
        !(batch->counts.flows || batch->counts.tallies))
        return;

    const struct loaded_batch *loaded = catalog_load(catalog, batch);
    struct seen_traffic it = {.key.link = catalog_feed(catalog, batch)->link,
                              .header = &batch->header};
    const name_id site = ((struct catalog_link *)map_item(&catalog->links, it.key.link))->site;
    struct flow flows[64];
    size_t count;

    for (size_t i = 0; loaded && i < loaded->counts.tallies; i++) {
        const struct tally *tally = &loaded->tallies[i];

        place(&it, site, tally->src_site, tally->dst_site, tally->direction);
        it.crosses_wan &= tally->kind == TALLY_OVERFLOW;
        it.volume = &tally->volume;
        if (it.volume->bytes)
            visit(context, &it);
    }
    while (loaded && (count = batch_reader_flows(catalog->reader, flows, COUNT_OF(flows)))) {
        for (it.flow = flows; it.flow < flows + count; it.flow++) {
            const struct flow_path *path = &loaded->paths[it.flow->path];
            const struct placement where = placer_place(placer, it.flow, path, site);
            const name_id *sites = where.sites;

            for (it.sender = 0; it.sender < 2; it.sender++) {
                place(&it, site, sites[it.sender], sites[!it.sender], path->direction[it.sender]);
                it.crosses_wan &= !where.from_afar;
                it.is_arriving_feed = where.from_afar && it.direction == DIRECTION_IN;
                it.volume = &it.flow->side[it.sender].volume;
                if (it.volume->bytes)
                    visit(context, &it);
            }
        }
    }
}

static inline void add_traffic(void *context, const struct seen_traffic *traffic)
{
    struct sightings *sightings = context;
    struct link_sightings *link = &sightings->links[traffic->key.link];

    volume_add(&link->parts, traffic->volume);
    if (traffic->is_arriving_feed)
        map_obtain(&sightings->feeds, (struct addr[]){traffic->flow->addr[traffic->sender],
                                                      traffic->flow->addr[!traffic->sender]});
    if (!traffic->crosses_wan)
        return;

    struct sighting *sighting = map_obtain(&sightings->pairs, &traffic->key);

    volume_add(&sighting->volume, traffic->volume);
    if (traffic->direction == DIRECTION_IN)
        volume_add(&sighting->inbound, traffic->volume);
    if (traffic->header->sample_max > 1)
        link->sampled_directions |= 1U << traffic->direction;
}

void sightings_scan(struct sightings *sightings, struct catalog *catalog,
                    const struct placer *placer, int64_t slot_start_ns)
{
    const size_t after = catalog_seek(catalog, slot_start_ns + catalog->slot_ns);

    sightings->slot_start_ns = slot_start_ns;
    sightings->flow_count = 0;
    map_clear(&sightings->pairs);
    map_clear(&sightings->feeds);
    memset(sightings->links, 0, catalog->links.count * sizeof *sightings->links);
    for (size_t i = catalog_seek(catalog, slot_start_ns); i < after; i++) {
        struct stored_batch *batch = &catalog->batches[i];

        if (batch->header.kind != SOURCE_PROBE || batch->passed_over)
            continue;

        struct link_sightings *link = &sightings->links[catalog_feed(catalog, batch)->link];

        sightings->flow_count += batch->counts.flows;
        link->exact_bytes += batch->header.bytes;
        visit_batch(catalog, placer, batch, add_traffic, sightings);
    }
}

void sightings_visit(struct catalog *catalog, const struct placer *placer, int64_t slot_start_ns,
                     traffic_visitor *visit, void *context)
{
    const size_t after = catalog_seek(catalog, slot_start_ns + catalog->slot_ns);

    for (size_t i = catalog_seek(catalog, slot_start_ns); i < after; i++)
        visit_batch(catalog, placer, &catalog->batches[i], visit, context);
}
