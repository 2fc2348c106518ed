#include "proto/flow_columns.h"

#include "common/memory.h"
#include "common/timestamp.h"
#include "proto/sort.h"

/* A sort key, from the top: addr_b, proto, port_b, addr_a. */
enum {
    ADDRESS_BITS = 20,
    PORT_AT = ADDRESS_BITS,
    PROTO_AT = PORT_AT + 16,
    ADDR_B_AT = PROTO_AT + 8
};
enum { PREFETCH_ROWS = 12, CACHE_LINE_BYTES = 64 };

_Static_assert(BATCH_ADDRESSES_MAX <= 1 << ADDRESS_BITS, "an address's index fits its bits");

/* Lowers *per_packet until it fits `packets` times into `amount`. It seldom has to divide. */
static inline void fit_per_packet(uint64_t *per_packet, uint64_t amount, uint64_t packets)
{
    if ((__uint128_t)*per_packet * packets > amount)
        *per_packet = amount / packets;
}

static void keep_used_paths(struct flow_draft *draft, const struct flow_path *paths,
                            size_t path_count, struct arena *arena)
{
    draft->paths = arena_alloc(arena, MIN_OF(path_count, draft->count), sizeof *draft->paths);
    for (size_t i = 0; i < path_count; i++) {
        if (draft->path_index[i]) {
            draft->path_index[i] = (uint32_t)draft->path_count;
            draft->paths[draft->path_count++] = paths[i];
        }
    }
}

int flows_encode(const struct flow *flows, size_t count, const struct flow_path *paths,
                 size_t path_count, struct encoder *encoder, struct flow_draft *draft,
                 struct error *err)
{
    uint64_t bytes_per_packet = UINT32_MAX, framing_per_packet = UINT32_MAX;
    uint32_t latest_ms = 0;

    *draft = (struct flow_draft){
        .flows = flows,
        .count = count,
        .tickets = arena_alloc(&encoder->arena, count, sizeof *draft->tickets),
        .path_index = arena_alloc(&encoder->arena, path_count, sizeof *draft->path_index),
    };
    memset(draft->path_index, 0, path_count * sizeof *draft->path_index);
    for (size_t i = 0; i < count; i++) {
        if (flows[i].path >= path_count)
            return error_set(err, "a flow has path %u of %zu", flows[i].path, path_count);
        draft->path_index[flows[i].path] = true;
        for (size_t end = 0; end < 2; end++) {
            const struct flow_side *side = &flows[i].side[end];
            const struct volume *volume = &side->volume;

            draft->tickets[i][end] = address_set_add(&encoder->addresses, &flows[i].addr[end]);
            fit_per_packet(&bytes_per_packet, volume->bytes, volume->packets);
            fit_per_packet(&framing_per_packet, volume->bytes - volume->ip_bytes, volume->packets);
            latest_ms = MAX_OF(latest_ms, MAX_OF(side->first_ms, side->last_ms));
        }
    }
    draft->bytes_per_packet = bytes_per_packet;
    draft->framing_per_packet = framing_per_packet;
    draft->latest_ms = latest_ms;
    keep_used_paths(draft, paths, path_count, &encoder->arena);
    return 0;
}

static struct sort_item *sorted_flows(const struct flow_draft *draft, struct encoder *encoder)
{
    struct sort_item *items = arena_alloc(&encoder->arena, draft->count, 2 * sizeof *items);
    const uint32_t *index_of = encoder->addresses.index_of_ticket;

    for (uint32_t i = 0; i < draft->count; i++) {
        const struct flow *flow = &draft->flows[i];

        items[i].row = i;
        items[i].key = (uint64_t)index_of[draft->tickets[i][1]] << ADDR_B_AT |
                       (uint64_t)flow->proto << PROTO_AT | (uint64_t)flow->port[1] << PORT_AT |
                       index_of[draft->tickets[i][0]];
    }
    sort_by_key(items, draft->count);
    return items;
}

struct span {
    int64_t first_ms, last_ms;
};

/* The earlier time is the first, even where the clock stepped back. */
static inline struct span span_of(const struct flow_side *side)
{
    return (struct span){MIN_OF(side->first_ms, side->last_ms),
                         MAX_OF(side->first_ms, side->last_ms)};
}

/* `lead` is side a, if this is side b and a has packets. */
static inline void encode_side(const struct flow_draft *draft, const struct flow_side *side,
                               const struct flow_side *lead, pb_side *columns, size_t row)
{
    static const struct flow_side silent;

    if (side->volume.packets == 0) {
        side = &silent;
        lead = NULL;
    }

    const struct volume *volume = &side->volume;
    const struct span span = span_of(side);
    columns->packets[row] = volume->packets;
    columns->extra_bytes[row] = volume->bytes - volume->packets * draft->bytes_per_packet;
    columns->extra_framing[row] =
        volume->bytes - volume->ip_bytes - volume->packets * draft->framing_per_packet;
    memcpy(&columns->variance[row], &volume->variance, sizeof volume->variance);
    columns->tcp_flags[row] = side->tcp_flags;
    if (lead) {
        columns->first[row] = span.first_ms - span_of(lead).first_ms;
        columns->last[row] = span.last_ms - span_of(lead).last_ms;
    } else {
        /* A short flow ends soon after its start, and a long one just before the interval does. */
        const int64_t on = span.last_ms - span.first_ms, back = draft->latest_ms - span.last_ms;

        columns->first[row] = span.first_ms;
        columns->last[row] = on <= back ? on : -1 - back;
    }
}

static inline void prefetch_flow(const struct flow *flow)
{
    for (size_t at = offsetof(struct flow, port); at < sizeof *flow; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)flow + at);
    __builtin_prefetch((const char *)(flow + 1) - 1);
}

pb_flows *flows_finish(const struct flow_draft *draft, struct encoder *encoder)
{
    if (draft->count == 0)
        return NULL;

    const struct sort_item *items = sorted_flows(draft, encoder);
    pb_flows *columns = columns_new(&encoder->arena, PB_DESCRIPTOR(flows), draft->count);
    uint64_t key_before = 0;

    columns->a = columns_new(&encoder->arena, PB_DESCRIPTOR(side), draft->count);
    columns->b = columns_new(&encoder->arena, PB_DESCRIPTOR(side), draft->count);
    columns->bytes_per_packet = draft->bytes_per_packet;
    columns->framing_per_packet = draft->framing_per_packet;
    columns->latest_ms = draft->latest_ms;

    for (size_t row = 0; row < draft->count; row++) {
        const struct flow *flow = &draft->flows[items[row].row];
        const struct flow_side *lead = flow->side[0].volume.packets ? &flow->side[0] : NULL;
        const uint64_t key = items[row].key;
        const bool same_server = key >> PORT_AT == key_before >> PORT_AT;

        if (row + PREFETCH_ROWS < draft->count)
            prefetch_flow(&draft->flows[items[row + PREFETCH_ROWS].row]);
        columns->addr_b[row] = (key >> ADDR_B_AT) - (key_before >> ADDR_B_AT);
        columns->proto[row] = flow->proto;
        columns->port_b[row] = flow->port[1];
        columns->addr_a[row] = (same_server ? key - key_before : key) % (1 << ADDRESS_BITS);
        columns->port_a[row] = flow->port[0];
        columns->path[row] = draft->path_index[flow->path];
        columns->opening[row] = flow->opening;
        columns->encrypted[row] = flow->encrypted;
        encode_side(draft, &flow->side[0], NULL, columns->a, row);
        encode_side(draft, &flow->side[1], lead, columns->b, row);
        key_before = key;
    }
    columns_omit_zeros(&columns->base);
    columns_omit_zeros(&columns->a->base);
    columns_omit_zeros(&columns->b->base);
    return columns;
}

/* Turns the deltas of both address columns into indexes. */
static int prepare_ends(pb_flows *columns, size_t count, const struct flow_limits *limits,
                        struct error *err)
{
    uint64_t addr_a = 0, addr_b = 0, proto = 0, port_b = 0;

    for (size_t row = 0; row < count; row++) {
        const uint64_t server_changes =
            columns->addr_b[row] | (columns->proto[row] ^ proto) | (columns->port_b[row] ^ port_b);

        proto = columns->proto[row];
        port_b = columns->port_b[row];
        addr_a = columns->addr_a[row] += addr_a & -(uint64_t)(server_changes == 0);
        addr_b = columns->addr_b[row] += addr_b;
        if (addr_a >= limits->address_count || addr_b >= limits->address_count)
            return error_set(err, "flow %zu has an address that is not in the batch's list", row);
        if (columns->path[row] >= limits->path_count)
            return error_set(err, "flow %zu has a path that is not in the batch's list", row);
        if (proto > UINT8_MAX || (port_b | columns->port_a[row]) > UINT16_MAX ||
            columns->opening[row] > OPENING_HANDSHAKE || columns->encrypted[row] > 1)
            return error_set(err, "flow %zu has a protocol, port or flag out of range", row);
    }
    return 0;
}

/* Turns the codes of `first` and `last` into times. Side b passes side a, prepared, as `lead`. */
static int prepare_side(pb_side *side, const pb_side *lead, size_t count, uint64_t latest_ms,
                        struct error *err)
{
    for (size_t row = 0; row < count; row++) {
        uint64_t first = (uint64_t)side->first[row], last = (uint64_t)side->last[row], variance;

        memcpy(&variance, &side->variance[row], sizeof variance);
        if (side->packets[row] == 0) {
            if (first | last | variance | side->extra_bytes[row] | side->extra_framing[row] |
                side->tcp_flags[row])
                return error_set(err, "flow %zu has figures for a side without packets", row);
        } else if (lead && lead->packets[row]) {
            first += (uint64_t)lead->first[row];
            last += (uint64_t)lead->last[row];
        } else {
            last += side->last[row] < 0 ? latest_ms + 1 : first;
        }
        if (first > last || last > latest_ms)
            return error_set(err, "flow %zu has times out of order", row);
        if (variance >= VARIANCE_BITS_LIMIT || side->tcp_flags[row] > UINT8_MAX)
            return error_set(err, "flow %zu has a variance or TCP flags out of range", row);
        side->first[row] = (int64_t)first;
        side->last[row] = (int64_t)last;
    }
    return 0;
}

pb_flows *flows_prepare(pb_flows *columns, size_t count, const struct flow_limits *limits,
                        struct arena *arena, struct error *err)
{
    columns = columns_restore(arena, PB_DESCRIPTOR(flows), columns, count, err);
    if (!columns)
        return NULL;
    if (limits->interval_start_ns + columns->latest_ms * NS_PER_MS > TIME_MAX) {
        error_format(err, "its flows last past the year 2200");
        return NULL;
    }
    columns->a = columns_restore(arena, PB_DESCRIPTOR(side), columns->a, count, err);
    columns->b = columns_restore(arena, PB_DESCRIPTOR(side), columns->b, count, err);
    if (!columns->a || !columns->b || prepare_ends(columns, count, limits, err) < 0 ||
        prepare_side(columns->a, NULL, count, columns->latest_ms, err) < 0 ||
        prepare_side(columns->b, columns->a, count, columns->latest_ms, err) < 0)
        return NULL;
    return columns;
}

static inline void decode_side(const pb_flows *flows, const pb_side *columns, size_t row,
                               struct flow_side *side)
{
    const uint64_t packets = columns->packets[row];
    const uint64_t bytes = packets * flows->bytes_per_packet + columns->extra_bytes[row];

    side->volume.packets = packets;
    side->volume.bytes = bytes;
    side->volume.ip_bytes =
        bytes - packets * flows->framing_per_packet - columns->extra_framing[row];
    side->volume.variance = columns->variance[row];
    side->first_ms = (uint32_t)columns->first[row];
    side->last_ms = (uint32_t)columns->last[row];
    side->tcp_flags = (uint8_t)columns->tcp_flags[row];
}

void flows_decode(const pb_flows *restrict columns, size_t first, size_t count,
                  const struct addr *addresses, struct flow *restrict flows)
{
    for (size_t row = first; row < first + count; row++) {
        struct flow *flow = &flows[row - first];

        flow->addr[0] = addresses[columns->addr_a[row]];
        flow->addr[1] = addresses[columns->addr_b[row]];
        flow->port[0] = (uint16_t)columns->port_a[row];
        flow->port[1] = (uint16_t)columns->port_b[row];
        flow->path = (uint32_t)columns->path[row];
        flow->proto = (uint8_t)columns->proto[row];
        flow->opening = (uint8_t)columns->opening[row];
        flow->encrypted = columns->encrypted[row];
        decode_side(columns, columns->a, row, &flow->side[0]);
        decode_side(columns, columns->b, row, &flow->side[1]);
    }
}
