#include "decoder/join/sightings.h"

#include <stdlib.h>

void sightings_init(struct sightings *sightings, const struct catalog *catalog)
{
    *sightings = (struct sightings){
        .slot_start_ns = INT64_MIN,
        .pairs = MAP_OF(struct sighting, key),
        .sampled_directions = memory_alloc(catalog->links.count, 1),
    };
}

void sightings_release(struct sightings *sightings)
{
    map_release(&sightings->pairs);
    free(sightings->sampled_directions);
}

static void note(struct sightings *sightings, const struct catalog *catalog,
                 const struct stored_batch *batch, struct sighting_key key, enum direction by_mac,
                 uint64_t bytes)
{
    const struct catalog_link *link = map_item(&catalog->links, key.link);
    const enum direction direction = direction_at(link->site, key.src_site, key.dst_site, by_mac);

    if (!bytes || sites_are_local(key.src_site, key.dst_site))
        return;

    struct sighting *sighting = map_obtain(&sightings->pairs, &key);
    sighting->bytes += bytes;
    sighting->bytes_in += direction == DIRECTION_IN ? bytes : 0;
    if (batch->header.sample_max > 1)
        sightings->sampled_directions[key.link] |= 1U << direction;
}

static void scan_batch(struct sightings *sightings, struct catalog *catalog,
                       const struct placer *placer, struct stored_batch *batch)
{
    const struct loaded_batch *loaded = catalog_load(catalog, batch);
    const uint32_t link = catalog_feed(catalog, batch)->link;
    struct flow flows[64];
    size_t count;

    if (!loaded)
        return;
    for (size_t i = 0; i < loaded->counts.tallies; i++) {
        const struct tally *tally = &loaded->tallies[i];

        if (tally->kind == TALLY_OVERFLOW)
            note(sightings, catalog, batch,
                 (struct sighting_key){tally->src_site, tally->dst_site, link}, tally->direction,
                 tally->volume.bytes);
    }
    while ((count = batch_reader_flows(catalog->reader, flows, COUNT_OF(flows)))) {
        for (const struct flow *flow = flows; flow < flows + count; flow++) {
            const struct flow_path *path = &loaded->paths[flow->path];
            name_id sites[2];

            placer_find_sites(placer, flow, path, sites);
            for (int end = 0; end < 2; end++)
                note(sightings, catalog, batch,
                     (struct sighting_key){sites[end], sites[!end], link}, path->direction[end],
                     flow->side[end].volume.bytes);
        }
    }
}

void sightings_scan(struct sightings *sightings, struct catalog *catalog,
                    const struct placer *placer, int64_t slot_start_ns)
{
    const size_t after = catalog_seek(catalog, slot_start_ns + catalog->slot_ns);

    sightings->slot_start_ns = slot_start_ns;
    map_clear(&sightings->pairs);
    memset(sightings->sampled_directions, 0, catalog->links.count);
    for (size_t i = catalog_seek(catalog, slot_start_ns); i < after; i++) {
        struct stored_batch *batch = &catalog->batches[i];

        if (batch->header.kind == SOURCE_PROBE && (batch->counts.flows || batch->counts.tallies))
            scan_batch(sightings, catalog, placer, batch);
    }
}
