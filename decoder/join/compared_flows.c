#include "decoder/join/compared_flows.h"

#include <stdlib.h>

#include "common/hash.h"
#include "decoder/facts/share.h"

struct flow_reader {
    const struct catalog *catalog;
    const struct map *comparisons;
    struct map flows;
    int64_t origin_ns;
    int slot;
};

static double seconds_of(int64_t time_ns)
{
    return (double)time_ns / NS_PER_SECOND;
}

static uint64_t hash_traffic(const struct seen_traffic *traffic)
{
    const struct flow *flow = traffic->flow;
    uint64_t hash = hash_bytes(&traffic->key, sizeof(struct site_pair), flow ? flow->proto : 0);

    for (int turn = 0; flow && turn < 2; turn++)
        hash = hash_bytes(&flow->addr[traffic->sender ^ turn], sizeof(struct addr),
                          hash + flow->port[traffic->sender ^ turn]);
    return hash;
}

static void add_traffic(void *context, const struct seen_traffic *traffic)
{
    struct flow_reader *reader = context;
    const struct comparison *comparison = map_find(
        reader->comparisons, &(struct site_pair){traffic->key.src_site, traffic->key.dst_site});

    if (!traffic->crosses_wan || !comparison || comparison->finding == FINDING_SOUND ||
        !comparison->whole[reader->slot])
        return;

    const struct batch_header *header = traffic->header;
    const struct span active = traffic->flow ? flow_side_span(&traffic->flow->side[traffic->sender],
                                                              batch_interval_start_ns(header))
                                             : (struct span){header->start_ns, header->end_ns};

    for (int at = AT_SENDER; at <= AT_WITNESS; at++) {
        if (!observer_counts(&comparison->observers[at], reader->catalog, traffic->key.link,
                             traffic->direction))
            continue;

        struct compared_flow *flow = map_obtain(&reader->flows, &(uint64_t){hash_traffic(traffic)});

        flow->comparison = (uint32_t)map_index(reader->comparisons, comparison);
        flow->links[at] = traffic->key.link;
        flow->is_overflow = !traffic->flow;
        piece_add(&flow->pieces[at][reader->slot],
                  (struct piece){(float)traffic->volume->ip_bytes, (float)traffic->volume->packets,
                                 (float)traffic->volume->variance,
                                 (float)seconds_of(active.start_ns - reader->origin_ns),
                                 (float)seconds_of(active.end_ns - reader->origin_ns)});
    }
}

static int compare_flows(const void *left, const void *right)
{
    const struct compared_flow *a = left, *b = right;

    return a->comparison != b->comparison ? COMPARE(a->comparison, b->comparison)
                                          : memcmp(a->links, b->links, sizeof a->links);
}

struct map compared_flows_read(const struct map *comparisons, struct catalog *catalog,
                               const struct placer *placer,
                               const struct sightings seen[SLOTS_COMPARED])
{
    struct flow_reader reader = {catalog, comparisons, MAP_OF(struct compared_flow, hash),
                                 seen[SLOT_CURRENT].slot_start_ns, 0};

    for (; reader.slot < SLOTS_COMPARED; reader.slot++)
        sightings_visit(catalog, placer, seen[reader.slot].slot_start_ns, add_traffic, &reader);
    if (reader.flows.count)
        qsort(reader.flows.items, reader.flows.count, sizeof(struct compared_flow), compare_flows);
    return reader.flows;
}
