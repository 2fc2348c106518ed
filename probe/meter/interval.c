#include "probe/meter/interval.h"

#include <stdlib.h>

#include "common/memory.h"

#define SWAP_PAIR(pair)                            \
    do {                                           \
        const __typeof__(*(pair)) first = *(pair); \
        (pair)[0] = (pair)[1];                     \
        (pair)[1] = first;                         \
    } while (0)

/* The keys are the leading members of the records, which have no padding between them. */
enum {
    FLOW_KEY_BYTES = offsetof(struct flow, opening),
    PATH_KEY_BYTES = offsetof(struct flow_path, direction) + 2,
};

struct indexed_flow {
    uint8_t key[FLOW_KEY_BYTES];
    bool has_row;
    uint32_t row;
};

struct interval *interval_new(const struct config_version *version, int64_t start_ns)
{
    struct interval *interval = memory_alloc(1, sizeof *interval);

    interval->version = version;
    interval->start_ns = start_ns;
    interval->from_ns = INT64_MAX;
    interval->totals = TOTALS_EMPTY;
    interval->flow_index = MAP_OF(struct indexed_flow, key);
    interval->paths =
        (struct map){.key_size = PATH_KEY_BYTES, .item_size = sizeof(struct flow_path)};
    tally_table_init(&interval->tallies, version->config->site_count);
    return interval;
}

void interval_free(struct interval *interval)
{
    if (!interval)
        return;
    free(interval->flows);
    free(interval->marks);
    free(interval->tally_rows);
    map_release(&interval->flow_index);
    map_release(&interval->paths);
    tally_table_destroy(&interval->tallies);
    free(interval);
}

static uint32_t intern_path(struct interval *interval, const struct flow_path *path)
{
    return (uint32_t)map_index(&interval->paths, map_obtain(&interval->paths, path));
}

/* The first row with this row's tuple and path. */
static uint32_t intern_flow(struct interval *interval, size_t row)
{
    struct indexed_flow *indexed = map_obtain(&interval->flow_index, &interval->flows[row]);

    if (!indexed->has_row)
        indexed->row = (uint32_t)row;
    indexed->has_row = true;
    return indexed->row;
}

/* Writes an entry as the row after the last. A local flow is tallied instead, and gives false. */
static bool draft_row(struct interval *interval, const struct flow_table *table, uint32_t line)
{
    const struct config_version *version = interval->version;
    const struct entry *entry = &table->lines[line].entry;
    struct flow *flow = &interval->flows[interval->flow_count];
    struct flow_path path;

    key_unpack(&entry->key, flow_table_tail(table, line), flow, &path);
    for (unsigned end = 0; end < 2; end++) {
        flow->side[end] = flow_table_side(table, line, end);
        interval->marks[interval->flow_count].of_end[end] = entry_side_marks(&entry->side[end]);
    }
    if (version->config->site_map) {
        site_id sites[2];

        if (!config_version_place_flow(version, flow, &path, sites)) {
            for (unsigned end = 0; end < 2; end++)
                if (flow->side[end].volume.packets)
                    tally_table_add(&interval->tallies, TALLY_LOCAL, path.direction[end],
                                    TALLY_NO_DETAIL, &flow->side[end].volume);
            return false;
        }
        path.site[0] = version->site_names[sites[0]];
        path.site[1] = version->site_names[sites[1]];
    }
    flow->path = intern_path(interval, &path);
    return true;
}

static void reserve_rows(struct interval *interval, size_t count)
{
    interval->flows =
        memory_reserve(interval->flows, &interval->flow_capacity, count, sizeof *interval->flows);
    memory_prefer_huge(interval->flows, interval->flow_capacity * sizeof *interval->flows);
    interval->marks =
        memory_resize(interval->marks, interval->flow_capacity, sizeof *interval->marks);
}

static void add_flows(struct interval *interval, const struct flow_table *table)
{
    /* One table holds no flow twice. */
    const bool merging = interval->flow_count > 0;

    reserve_rows(interval, interval->flow_count + table->flow_count);
    for (size_t row = interval->flow_index.count; row < interval->flow_count; row++)
        intern_flow(interval, row);

    for (uint32_t line = 1; line < table->line_count; line = flow_table_next(table, line)) {
        if (!draft_row(interval, table, line))
            continue;

        const size_t draft = interval->flow_count;
        const size_t row = merging ? intern_flow(interval, draft) : draft;

        if (row == draft) {
            interval->flow_count++;
            continue;
        }
        for (unsigned end = 0; end < 2; end++) {
            const struct flow_side *part = &interval->flows[draft].side[end];

            if (part->volume.packets)
                flow_side_add(&interval->flows[row].side[end], part);
            interval->marks[row].of_end[end] |= interval->marks[draft].of_end[end];
        }
    }
}

void interval_add_table(struct interval *interval, const struct interval_table *table)
{
    struct totals *totals = &interval->totals;

    interval->from_ns = MIN_OF(interval->from_ns, table->from_ns);
    interval->until_ns = MAX_OF(interval->until_ns, table->until_ns);
    totals->frames += table->totals.frames;
    mirror_signs_add(&totals->mirror, &table->totals.mirror);
    totals->bytes += table->totals.bytes;
    totals->nic_drops += table->totals.nic_drops;
    totals->kernel_drops += table->totals.kernel_drops;
    totals->first_frame_ns = MIN_OF(totals->first_frame_ns, table->totals.first_frame_ns);
    totals->last_frame_ns = MAX_OF(totals->last_frame_ns, table->totals.last_frame_ns);
    totals->sample_max = MAX_OF(totals->sample_max, table->totals.sample_max);

    for (uint32_t i = 0; i < table->tallies.count; i++) {
        const struct tally_entry *entry = &table->tallies.entries[i];

        tally_table_add(&interval->tallies, entry->kind, entry->direction, entry->detail,
                        &entry->volume);
    }
    if (table->flows.flow_count)
        add_flows(interval, &table->flows);
}

static void reverse_flow(struct interval *interval, struct flow *flow)
{
    struct flow_path path = *(struct flow_path *)map_item(&interval->paths, flow->path);

    SWAP_PAIR(path.outer);
    SWAP_PAIR(path.site);
    SWAP_PAIR(path.direction);
    flow->path = intern_path(interval, &path);
    SWAP_PAIR(flow->addr);
    SWAP_PAIR(flow->port);
    SWAP_PAIR(flow->side);
}

static void put_clients_first(struct interval *interval, struct openings *openings)
{
    uint8_t *clients = memory_alloc(interval->flow_count, sizeof *clients);

    openings_judge(openings, interval->flows, interval->marks, interval->flow_count, clients);
    for (size_t row = 0; row < interval->flow_count; row++)
        if (clients[row])
            reverse_flow(interval, &interval->flows[row]);
    free(clients);
}

static struct tally name_tally(const struct config_version *version,
                               const struct tally_entry *entry)
{
    struct tally tally = {
        .volume = entry->volume, .kind = entry->kind, .direction = entry->direction};
    char text[REASON_TEXT_SIZE];

    if (entry->detail == TALLY_NO_DETAIL)
        return tally;
    if (entry->kind == TALLY_OVERFLOW) {
        tally.src_site = version->site_names[entry->detail / SITES_MAX];
        tally.dst_site = version->site_names[entry->detail % SITES_MAX];
    } else {
        tally.label = names_add(version->names, reason_label(entry->detail, text));
    }
    return tally;
}

struct batch_rows interval_finish(struct interval *interval, struct openings *openings)
{
    put_clients_first(interval, openings);
    interval->tally_rows = memory_alloc(interval->tallies.count, sizeof *interval->tally_rows);
    for (uint32_t i = 0; i < interval->tallies.count; i++)
        interval->tally_rows[i] = name_tally(interval->version, &interval->tallies.entries[i]);

    return (struct batch_rows){
        .flows = interval->flows,
        .flow_count = interval->flow_count,
        .paths = (const struct flow_path *)interval->paths.items,
        .path_count = interval->paths.count,
        .tallies = interval->tally_rows,
        .tally_count = interval->tallies.count,
    };
}
