/*
 * The pcapng format: blocks, in sections that each have their own byte order and interfaces.
 * An interface has its own link type and clock. Blocks without packets are passed over.
 */
#include "common/log.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "probe/file/format.h"

enum {
    BLOCK_SECTION = 0x0a0d0d0a,
    BLOCK_INTERFACE = 1,
    BLOCK_OLD_PACKET = 2,
    BLOCK_SIMPLE_PACKET = 3,
    BLOCK_PACKET = 6,

    BLOCK_HEAD_BYTES = 8,   /* type and length */
    BLOCK_FRAME_BYTES = 12, /* those, and the length again at the end */
    SECTION_BYTES = 16,
    INTERFACE_BYTES = 8,
    PACKET_BYTES = 20,
    SIMPLE_PACKET_BYTES = 4,
    OPTION_BYTES = 4,

    BYTE_ORDER_MAGIC = 0x1a2b3c4d,
    VERSION_MAJOR = 1,
    OPTION_END = 0,
    OPTION_TIME_RESOLUTION = 9,
    OPTION_TIME_OFFSET = 14,
    RESOLUTION_BINARY = 0x80,
    INTERFACES_MAX = 65536,
};

struct block {
    uint32_t type;
    const uint8_t *body;
    uint32_t size; /* of the body */
    bool swapped;
};

enum outcome { BLOCK_DAMAGED = -1, BLOCK_TAKEN, BLOCK_LEFT /* for the next burst */ };

bool pcapng_has_magic(uint32_t magic)
{
    return magic == BLOCK_SECTION;
}

static int check_size(const struct block *block, uint32_t size, struct error *err)
{
    if (block->size < size)
        return error_set(err, "corrupt: a block of type %u is too short", block->type);
    return 0;
}

static int read_section(struct capture *capture, const struct block *block, struct error *err)
{
    if (check_size(block, SECTION_BYTES, err))
        return -1;

    const unsigned version = file_load16(block->body + 4, block->swapped);

    if (version != VERSION_MAJOR)
        return error_set(err, "pcapng version %u is unknown; only version 1 can be read", version);
    capture->swapped = block->swapped;
    capture->pcapng.interface_count = 0;
    return 0;
}

static int set_resolution(struct pcapng_interface *interface, uint8_t resolution, struct error *err)
{
    const uint64_t base = resolution & RESOLUTION_BINARY ? 2 : 10;
    uint64_t ticks = 1;

    for (unsigned exponent = resolution & (RESOLUTION_BINARY - 1); exponent; exponent--)
        if (__builtin_mul_overflow(ticks, base, &ticks))
            return error_set(err, "corrupt: an interface has time resolution 0x%02x", resolution);
    interface->ticks_per_second = ticks;
    interface->tick_ns = NS_PER_SECOND % ticks ? 0 : (uint32_t)(NS_PER_SECOND / ticks);
    return 0;
}

static int read_options(struct pcapng_interface *interface, const struct block *block,
                        struct error *err)
{
    for (uint32_t at = INTERFACE_BYTES; at + OPTION_BYTES <= block->size;) {
        const uint16_t code = file_load16(block->body + at, block->swapped);
        const uint32_t size = file_load16(block->body + at + 2, block->swapped);
        const uint8_t *value = block->body + at + OPTION_BYTES;

        if (code == OPTION_END)
            break;
        at += OPTION_BYTES + (size + 3) / 4 * 4;
        if (at > block->size)
            return error_set(err, "corrupt: an interface's option runs past its block");
        if (code == OPTION_TIME_RESOLUTION && size == 1 && set_resolution(interface, *value, err))
            return -1;
        if (code == OPTION_TIME_OFFSET && size == sizeof(int64_t))
            interface->offset_seconds =
                (int64_t)(block->swapped ? __builtin_bswap64(load64(value)) : load64(value));
    }
    return 0;
}

static int read_interface(struct pcapng_state *state, const struct block *block, struct error *err)
{
    if (check_size(block, INTERFACE_BYTES, err))
        return -1;
    if (state->interface_count == INTERFACES_MAX)
        return error_set(err, "a section has more than %d interfaces", INTERFACES_MAX);

    struct pcapng_interface interface = {
        .link_type = file_load16(block->body, block->swapped),
        .snap_bytes = file_load32(block->body + 4, block->swapped) ?: UINT32_MAX,
        .ticks_per_second = 1000000,
        .tick_ns = 1000,
    };

    if (read_options(&interface, block, err))
        return -1;
    state->interfaces = memory_reserve(state->interfaces, &state->interface_capacity,
                                       state->interface_count + 1, sizeof interface);
    state->interfaces[state->interface_count++] = interface;
    return 0;
}

/* Merged files can have impossible times on sound packets. Such a packet keeps the last good time.
 */
static int64_t read_time(struct pcapng_state *state, const struct pcapng_interface *interface,
                         const struct block *block)
{
    const __int128_t ticks = (uint64_t)file_load32(block->body + 4, block->swapped) << 32 |
                             file_load32(block->body + 8, block->swapped);
    const __int128_t time_ns =
        (__int128_t)interface->offset_seconds * NS_PER_SECOND +
        (interface->tick_ns ? ticks * interface->tick_ns
                            : ticks * NS_PER_SECOND / interface->ticks_per_second);

    if (time_ns >= 0 && time_ns <= TIME_MAX)
        return (int64_t)time_ns;
    if (!state->warned_of_time)
        log_warning("a capture has times outside the years 1970 to 2200; such a packet is counted "
                    "at the time of the one before it");
    state->warned_of_time = true;
    return state->time_ns;
}

static uint32_t interface_number(const struct block *block)
{
    if (block->type == BLOCK_PACKET)
        return file_load32(block->body, block->swapped);
    return block->type == BLOCK_OLD_PACKET ? file_load16(block->body, block->swapped) : 0;
}

static enum outcome read_packet(struct pcapng_state *state, const struct block *block,
                                struct burst *burst, struct error *err)
{
    const bool simple = block->type == BLOCK_SIMPLE_PACKET;
    const uint32_t header_bytes = simple ? SIMPLE_PACKET_BYTES : PACKET_BYTES;

    if (check_size(block, header_bytes, err))
        return BLOCK_DAMAGED;

    const uint32_t number = interface_number(block);

    if (number >= state->interface_count)
        return error_set(err, "corrupt: a packet is from interface %u, which is not described",
                         number);

    const struct pcapng_interface *interface = &state->interfaces[number];
    struct packet *packet = &burst->packets[burst->count];

    if (burst->count && burst->link_type != interface->link_type)
        return BLOCK_LEFT;
    if (simple) {
        /* It has no time of its own. */
        const uint32_t wire_bytes = file_load32(block->body, block->swapped);

        *packet = (struct packet){block->body + header_bytes, state->time_ns,
                                  MIN_OF(wire_bytes, interface->snap_bytes), wire_bytes};
    } else {
        *packet = (struct packet){
            .data = block->body + header_bytes,
            .time_ns = read_time(state, interface, block),
            .captured_bytes = file_load32(block->body + 12, block->swapped),
            .wire_bytes = file_load32(block->body + 16, block->swapped),
        };
    }
    if (packet->captured_bytes > block->size - header_bytes || packet->wire_bytes > FRAME_BYTES_MAX)
        return error_set(err, "corrupt: a packet claims %u captured bytes of %u",
                         packet->captured_bytes, packet->wire_bytes);

    packet->wire_bytes = MAX_OF(packet->wire_bytes, packet->captured_bytes);
    state->time_ns = packet->time_ns;
    burst->link_type = interface->link_type;
    burst->count++;
    return BLOCK_TAKEN;
}

static enum outcome read_block(struct capture *capture, const struct block *block,
                               struct burst *burst, struct error *err)
{
    switch (block->type) {
    case BLOCK_SECTION:
        return read_section(capture, block, err);
    case BLOCK_INTERFACE:
        return read_interface(&capture->pcapng, block, err);
    case BLOCK_PACKET:
    case BLOCK_OLD_PACKET:
    case BLOCK_SIMPLE_PACKET:
        return read_packet(&capture->pcapng, block, burst, err);
    default:
        return BLOCK_TAKEN;
    }
}

int64_t pcapng_walk(struct capture *capture, struct burst *burst, struct error *err)
{
    struct source *source = capture->source;

    while (burst->count < BURST_MAX && source_available(source) >= BLOCK_FRAME_BYTES) {
        struct block block = {
            .type = file_load32(source->at, capture->swapped),
            .body = source->at + BLOCK_HEAD_BYTES,
            .swapped = capture->swapped,
        };

        prefetch_records(source->at);
        if (block.type == BLOCK_SECTION) {
            block.swapped = load32(block.body) != BYTE_ORDER_MAGIC;
            if (file_load32(block.body, block.swapped) != BYTE_ORDER_MAGIC)
                return error_set(err, "corrupt: a section does not state its byte order");
        }

        const uint32_t length = file_load32(source->at + 4, block.swapped);

        if (length < BLOCK_FRAME_BYTES || length % 4 || length > SOURCE_WINDOW_MAX)
            return error_set(err, "corrupt: a block claims %u bytes", length);
        if (source_available(source) < length)
            return length;
        block.size = length - BLOCK_FRAME_BYTES;
        if (file_load32(block.body + block.size, block.swapped) != length)
            return error_set(err, "corrupt: a block's two lengths differ");

        const enum outcome outcome = read_block(capture, &block, burst, err);

        if (outcome != BLOCK_TAKEN)
            return outcome == BLOCK_DAMAGED ? -1 : (int64_t)length;
        source->at += length;
    }
    return BLOCK_FRAME_BYTES;
}
