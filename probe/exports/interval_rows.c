#include "probe/exports/interval_rows.h"

#include <stdlib.h>

#include "common/memory.h"
#include "probe/meter/key.h"

/*
 * Until the interval is finished, a flow's `path` is its VLAN and end 0's direction, or with
 * PATH_TUNNEL an index into `tunnels`.
 */
enum { PATH_DIRECTION_SHIFT = 16, PATH_TUNNEL = 1 << 30 };

enum { PATH_KEY_BYTES = offsetof(struct flow_path, direction) + 2 };

#define MAP_OF_PATHS \
    ((struct map){.key_size = PATH_KEY_BYTES, .item_size = sizeof(struct flow_path)})

struct tally_sum {
    struct tally_sum_key {
        name_id label;
        uint8_t kind, direction;
        uint16_t may_be_copy;
    } key;
    struct volume volume;
};

/* What decides a path, and its index among those of the batch. */
struct known_path {
    struct known_path_key {
        uint32_t code;
        site_id sites[2];
    } key;
    uint32_t index; /* plus 1 */
};

struct interval_rows *interval_rows_new(int64_t start_ns)
{
    struct interval_rows *rows = memory_alloc(1, sizeof *rows);

    rows->flows =
        (struct map){.key_size = sizeof(struct row_key), .item_size = sizeof(struct flow)};
    interval_rows_reuse(rows, start_ns);
    return rows;
}

void interval_rows_reuse(struct interval_rows *rows, int64_t start_ns)
{
    struct map flows = rows->flows;
    uint8_t *copies = rows->copies;
    const size_t copies_capacity = rows->copies_capacity;

    map_clear(&flows);
    map_release(&rows->tunnels);
    map_release(&rows->tallies);
    map_release(&rows->paths);
    free(rows->counters);
    free(rows->tally_rows);
    *rows = (struct interval_rows){
        .start_ns = start_ns,
        .sample_max = 1,
        .flows = flows,
        .copies = copies,
        .copies_capacity = copies_capacity,
        .tunnels = MAP_OF_PATHS,
        .tallies = MAP_OF(struct tally_sum, key),
        .paths = MAP_OF_PATHS,
    };
}

void interval_rows_free(struct interval_rows *rows)
{
    if (!rows)
        return;
    map_release(&rows->flows);
    interval_rows_reuse(rows, 0);
    free(rows->copies);
    free(rows);
}

/* Adding */

/* Where one side of a flow has both, what may be a copy is one. */
static void add_to_flow(struct flow *flow, uint8_t *copies, const struct staged_row *row)
{
    struct flow_side *side = &flow->side[row->sender];
    const unsigned bit = 1U << row->sender;

    if (side->volume.packets && row->may_be_copy != (bool)(*copies & bit)) {
        if (row->may_be_copy)
            return;
        *side = (struct flow_side){0};
    }
    *copies = (uint8_t)((*copies & ~bit) | (unsigned)row->may_be_copy << row->sender);
    flow_side_add(side, &row->side);
}

static void add_staged(struct interval_rows *rows)
{
    const size_t before = rows->flows.count;
    uint32_t indexes[MAP_BURST];

    rows->copies = memory_reserve(rows->copies, &rows->copies_capacity, before + MAP_BURST, 1);
    memset(rows->copies + before, 0, MAP_BURST);
    map_obtain_burst(&rows->flows, rows->staged, sizeof *rows->staged, rows->staged_count, indexes);
    for (size_t i = 0; i < rows->staged_count; i++)
        add_to_flow(map_item(&rows->flows, indexes[i]), &rows->copies[indexes[i]],
                    &rows->staged[i]);
    rows->staged_count = 0;
}

static struct flow_path path_of_code(uint32_t code)
{
    const unsigned direction = code >> PATH_DIRECTION_SHIFT;

    return (struct flow_path){.vlan = (uint16_t)code,
                              .direction = {direction, direction_from_end(direction, 1)}};
}

static uint32_t add_tunnel(struct interval_rows *rows, uint32_t code,
                           const struct flow_path *tunnel, unsigned sender)
{
    struct flow_path path = path_of_code(code);

    path.tunnel = tunnel->tunnel;
    path.tunnel_id = tunnel->tunnel_id;
    path.outer[sender] = tunnel->outer[0];
    path.outer[!sender] = tunnel->outer[1];
    return PATH_TUNNEL | (uint32_t)map_index(&rows->tunnels, map_obtain(&rows->tunnels, &path));
}

static void add_tally(struct interval_rows *rows, struct tally_sum_key key,
                      const struct volume *volume)
{
    volume_add(&((struct tally_sum *)map_obtain(&rows->tallies, &key))->volume, volume);
}

/* End 1 is the one with the lower port. That is mostly the server, by which a batch is sorted. */
static void stage_flow(struct interval_rows *rows, const struct link_traffic *traffic,
                       const struct flow_side *part)
{
    struct staged_row *row = &rows->staged[rows->staged_count];
    const unsigned sender = traffic->port[0] != traffic->port[1]
                                ? traffic->port[0] < traffic->port[1]
                                : addr_compare(&traffic->addr[0], &traffic->addr[1]) < 0;
    const uint32_t code =
        direction_from_end(traffic->direction, sender) << PATH_DIRECTION_SHIFT | traffic->vlan;
    struct flow flow;

    memset(&flow, 0, sizeof row->key);
    for (unsigned end = 0; end < 2; end++) {
        flow.addr[end] = traffic->addr[end ^ sender];
        flow.port[end] = traffic->port[end ^ sender];
    }
    flow.path = traffic->tunnel ? add_tunnel(rows, code, traffic->tunnel, sender) : code;
    flow.proto = traffic->proto;
    flow.encrypted = traffic->encrypted;
    memcpy(&row->key, &flow, sizeof row->key);
    row->side = *part;
    row->sender = sender;
    row->may_be_copy = traffic->may_be_copy;
    if (++rows->staged_count == MAP_BURST)
        add_staged(rows);
}

void interval_rows_add(struct interval_rows *rows, const struct link_traffic *traffic,
                       const struct flow_side *part)
{
    if (!rows->first_arrival_ns || traffic->arrived_ns < rows->first_arrival_ns)
        rows->first_arrival_ns = traffic->arrived_ns;
    rows->last_arrival_ns = MAX_OF(rows->last_arrival_ns, traffic->arrived_ns);
    rows->sample_max = MAX_OF(rows->sample_max, traffic->one_in);
    if (traffic->unscaled)
        rows->loss.counts[EXPORT_UNSCALED_PACKETS] += part->volume.packets;
    if (traffic->addr)
        stage_flow(rows, traffic, part);
    else
        add_tally(rows,
                  (struct tally_sum_key){traffic->label, traffic->tally_kind, traffic->direction,
                                         traffic->may_be_copy},
                  &part->volume);
}

/* Finishing */

static struct flow_path path_of_flow(const struct interval_rows *rows, const struct flow *flow)
{
    return flow->path & PATH_TUNNEL
               ? *(struct flow_path *)map_item(&rows->tunnels, flow->path & ~PATH_TUNNEL)
               : path_of_code(flow->path);
}

static void drop_copies(const struct interval_rows *rows, struct flow *flow, unsigned copies)
{
    const struct flow_path path = path_of_flow(rows, flow);

    for (unsigned end = 0; end < 2; end++)
        if (copies >> end & 1 && rows->drops[path.direction[end]])
            flow->side[end] = (struct flow_side){0};
}

/* Gives the flow its path in the batch. A local flow is tallied instead, and gives false. */
static bool place_flow(struct interval_rows *rows, const struct config_version *version,
                       struct map *known_paths, struct flow *flow)
{
    struct known_path_key key = {flow->path, {SITE_EXTERNAL, SITE_EXTERNAL}};
    struct flow_path path = path_of_flow(rows, flow);

    if (version->config->site_map && !config_version_place_flow(version, flow, &path, key.sites)) {
        for (unsigned end = 0; end < 2; end++)
            add_tally(rows,
                      (struct tally_sum_key){.kind = TALLY_LOCAL, .direction = path.direction[end]},
                      &flow->side[end].volume);
        return false;
    }

    struct known_path *known = map_obtain(known_paths, &key);

    if (!known->index) {
        path.site[0] = version->site_names[key.sites[0]];
        path.site[1] = version->site_names[key.sites[1]];
        known->index = (uint32_t)map_index(&rows->paths, map_obtain(&rows->paths, &path)) + 1;
    }
    flow->path = known->index - 1;
    return true;
}

static void add_to_totals(struct batch_header *header, const struct volume *volume)
{
    header->frames += volume->packets;
    header->bytes += volume->bytes;
}

static size_t finish_tallies(struct interval_rows *rows, struct batch_header *header)
{
    size_t count = 0;

    rows->tally_rows = memory_alloc(rows->tallies.count, sizeof *rows->tally_rows);
    for (size_t i = 0; i < rows->tallies.count; i++) {
        const struct tally_sum *sum = map_item(&rows->tallies, i);

        if (!sum->volume.packets || (sum->key.may_be_copy && rows->drops[sum->key.direction]))
            continue;
        add_to_totals(header, &sum->volume);
        rows->tally_rows[count++] = (struct tally){.volume = sum->volume,
                                                   .label = sum->key.label,
                                                   .kind = sum->key.kind,
                                                   .direction = sum->key.direction};
    }
    return count;
}

struct batch_rows interval_rows_finish(struct interval_rows *rows,
                                       const struct config_version *version,
                                       struct batch_header *header)
{
    struct map known_paths = MAP_OF(struct known_path, key);
    size_t count = 0;

    add_staged(rows);

    struct flow *flows = (struct flow *)rows->flows.items;

    for (size_t i = 0; i < rows->flows.count; i++) {
        struct flow *flow = &flows[i];

        if (rows->copies[i])
            drop_copies(rows, flow, rows->copies[i]);
        if (!(flow->side[0].volume.packets | flow->side[1].volume.packets) ||
            !place_flow(rows, version, &known_paths, flow))
            continue;
        add_to_totals(header, &flow->side[0].volume);
        add_to_totals(header, &flow->side[1].volume);
        if (count++ < i)
            flows[count - 1] = *flow;
    }
    map_release(&known_paths);

    const size_t tally_count = finish_tallies(rows, header);

    return (struct batch_rows){
        .flows = flows,
        .flow_count = count,
        .paths = (const struct flow_path *)rows->paths.items,
        .path_count = rows->paths.count,
        .tallies = rows->tally_rows,
        .tally_count = tally_count,
        .counters = rows->counters,
        .counter_count = rows->counter_count,
    };
}
