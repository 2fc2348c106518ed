/*
 * The pcapng format: blocks, in sections that each have their own byte order and interfaces.
 * An interface has its own link type and clock. Its frames' checksums and its drops may be
 * stated for the interface or with each packet. Other blocks are passed over.
 */
#include "common/log.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "probe/file/format.h"
#include "probe/parse/hints.h"

enum {
    BLOCK_SECTION = 0x0a0d0d0a,
    BLOCK_INTERFACE = 1,
    BLOCK_OLD_PACKET = 2,
    BLOCK_SIMPLE_PACKET = 3,
    BLOCK_STATISTICS = 5,
    BLOCK_PACKET = 6,

    BLOCK_HEAD_BYTES = 8,   /* type and length */
    BLOCK_FRAME_BYTES = 12, /* those, and the length again at the end */
    SECTION_BYTES = 16,
    INTERFACE_BYTES = 8,
    PACKET_BYTES = 20,
    SIMPLE_PACKET_BYTES = 4,
    STATISTICS_BYTES = 12,
    OPTION_BYTES = 4,

    BYTE_ORDER_MAGIC = 0x1a2b3c4d,
    VERSION_MAJOR = 1,
    OPTION_END = 0,
    OPTION_TIME_RESOLUTION = 9,
    OPTION_FCS_LENGTH = 13,
    OPTION_TIME_OFFSET = 14,
    OPTION_PACKET_FLAGS = 2,
    OPTION_PACKET_DROPS = 4,
    OPTION_INTERFACE_DROPS = 5,
    OPTION_SYSTEM_DROPS = 7,
    FLAGS_FCS_SHIFT = 5,
    FLAGS_FCS_MASK = 0xf,
    RESOLUTION_BINARY = 0x80,
    INTERFACES_MAX = 65536,
};

struct block {
    uint32_t type;
    const uint8_t *body;
    uint32_t size; /* of the body */
    bool swapped;
};

struct option {
    uint16_t code;
    uint32_t size;
    uint64_t number; /* its value, if that has 1, 4 or 8 bytes */
};

/* Writers put all ones for a count that they lack. No true one comes near this. */
#define DROPS_MAX (UINT64_C(1) << 48)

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

/* Reads the option at *at and moves past it. Returns 1, 0 after the last, or -1 if it overruns. */
ALWAYS_INLINE int next_option(const struct block *block, uint32_t *at, struct option *option)
{
    if (*at + OPTION_BYTES > block->size)
        return 0;

    const uint8_t *head = block->body + *at, *value = head + OPTION_BYTES;

    *option = (struct option){file_load16(head, block->swapped),
                              file_load16(head + 2, block->swapped), 0};
    if (option->code == OPTION_END)
        return 0;
    *at += OPTION_BYTES + (option->size + 3) / 4 * 4;
    if (*at > block->size)
        return -1;
    if (option->size == sizeof(uint8_t))
        option->number = *value;
    else if (option->size == sizeof(uint32_t))
        option->number = file_load32(value, block->swapped);
    else if (option->size == sizeof(uint64_t))
        option->number = block->swapped ? __builtin_bswap64(load64(value)) : load64(value);
    return 1;
}

static int read_options(struct pcapng_interface *interface, const struct block *block,
                        struct error *err)
{
    struct option option;
    int status;

    for (uint32_t at = INTERFACE_BYTES; (status = next_option(block, &at, &option)) > 0;) {
        if (option.code == OPTION_TIME_RESOLUTION && option.size == 1 &&
            set_resolution(interface, (uint8_t)option.number, err))
            return -1;
        if (option.code == OPTION_TIME_OFFSET && option.size == sizeof(int64_t))
            interface->offset_seconds = (int64_t)option.number;
        /* The specification says bits and gives 4 as its example, so writers use both units. */
        if (option.code == OPTION_FCS_LENGTH && option.size == 1)
            interface->fcs_bytes =
                (uint32_t)(option.number < 8 ? option.number : option.number / 8);
    }
    return status ? error_set(err, "corrupt: an interface's option runs past its block") : 0;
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
        .uncounted_since_ns = -1,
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

static bool has_drops(const struct capture *capture)
{
    return capture->drops.nic_frames || capture->drops.kernel_frames;
}

/* They fell between `since_ns` and the latest packet. */
static void add_drops(struct capture *capture, struct pcapng_interface *interface,
                      uint64_t nic_frames, uint64_t kernel_frames, int64_t since_ns)
{
    struct capture_drops *drops = &capture->drops;

    if (!nic_frames && !kernel_frames)
        return;
    drops->since_ns = has_drops(capture) ? MIN_OF(drops->since_ns, since_ns) : since_ns;
    drops->until_ns = capture->pcapng.time_ns;
    drops->nic_frames += nic_frames;
    drops->kernel_frames += kernel_frames;
    interface->nic_drops += nic_frames;
    interface->kernel_drops += kernel_frames;
}

/* A burst ends before it could meet more drops, so that its reader knows when each was. */
static bool must_end(const struct capture *capture, const struct burst *burst)
{
    return burst->count && has_drops(capture);
}

static uint64_t excess(uint64_t total, uint64_t known)
{
    return total > known ? total - known : 0;
}

/* Its counts are totals, which include the drops that came with packets or earlier statistics. */
NEVER_INLINE void read_statistics(struct capture *capture, struct block block)
{
    struct pcapng_state *state = &capture->pcapng;
    uint64_t nic_total = 0, kernel_total = 0;
    struct option option;

    if (block.size < STATISTICS_BYTES ||
        file_load32(block.body, block.swapped) >= state->interface_count)
        return;
    for (uint32_t at = STATISTICS_BYTES; next_option(&block, &at, &option) > 0;) {
        if (option.code == OPTION_INTERFACE_DROPS && option.number < DROPS_MAX)
            nic_total = option.number;
        if (option.code == OPTION_SYSTEM_DROPS && option.number < DROPS_MAX)
            kernel_total = option.number;
    }

    struct pcapng_interface *it = &state->interfaces[file_load32(block.body, block.swapped)];
    const uint64_t added = excess(nic_total + kernel_total, it->nic_drops + it->kernel_drops);
    const uint64_t by_nic = MIN_OF(added, excess(nic_total, it->nic_drops));

    add_drops(capture, it, by_nic, added - by_nic,
              it->uncounted_since_ns < 0 ? state->time_ns : it->uncounted_since_ns);
    it->uncounted_since_ns = -1;
}

/* What a packet's block says beyond its bytes. An option that is damaged costs no packet. */
NEVER_INLINE void read_packet_notes(struct capture *capture, struct pcapng_interface *interface,
                                    struct block block, struct packet *packet)
{
    uint32_t at = PACKET_BYTES + (packet->captured_bytes + 3) / 4 * 4;
    uint32_t fcs_bytes = interface->fcs_bytes;
    uint64_t drops = 0;
    struct option option;

    if (block.type == BLOCK_OLD_PACKET && load16(block.body + 2) != UINT16_MAX)
        drops = file_load16(block.body + 2, block.swapped);
    while (block.type != BLOCK_SIMPLE_PACKET && next_option(&block, &at, &option) > 0) {
        if (option.code == OPTION_PACKET_FLAGS)
            fcs_bytes = (uint32_t)(option.number >> FLAGS_FCS_SHIFT & FLAGS_FCS_MASK) ?: fcs_bytes;
        if (option.code == OPTION_PACKET_DROPS && option.number < DROPS_MAX)
            drops = option.number;
    }
    if (fcs_bytes)
        remove_declared_fcs(capture, packet, fcs_bytes);
    add_drops(capture, interface, 0, drops, packet->time_ns);
    if (interface->uncounted_since_ns < 0)
        interface->uncounted_since_ns = packet->time_ns;
}

static enum outcome read_packet(struct capture *capture, const struct block *block,
                                struct burst *burst, struct error *err)
{
    struct pcapng_state *state = &capture->pcapng;
    const bool simple = block->type == BLOCK_SIMPLE_PACKET;
    const uint32_t header_bytes = simple ? SIMPLE_PACKET_BYTES : PACKET_BYTES;

    if (check_size(block, header_bytes, err))
        return BLOCK_DAMAGED;

    const uint32_t number = interface_number(block);

    if (number >= state->interface_count)
        return error_set(err, "corrupt: a packet is from interface %u, which is not described",
                         number);

    struct pcapng_interface *interface = &state->interfaces[number];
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
    if (UNLIKELY(block->size - header_bytes - packet->captured_bytes >= OPTION_BYTES ||
                 block->type == BLOCK_OLD_PACKET || interface->fcs_bytes ||
                 interface->uncounted_since_ns < 0)) {
        if (must_end(capture, burst))
            return BLOCK_LEFT;
        state->time_ns = packet->time_ns;
        read_packet_notes(capture, interface, *block, packet);
    }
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
        return read_packet(capture, block, burst, err);
    case BLOCK_STATISTICS:
        if (must_end(capture, burst))
            return BLOCK_LEFT;
        read_statistics(capture, *block);
        return BLOCK_TAKEN;
    default:
        return BLOCK_TAKEN;
    }
}

int64_t pcapng_walk(struct capture *capture, struct burst *burst, struct error *err)
{
    struct byte_stream *stream = capture->stream;

    while (burst->count < BURST_MAX && byte_stream_available(stream) >= BLOCK_FRAME_BYTES) {
        struct block block = {
            .type = file_load32(stream->at, capture->swapped),
            .body = stream->at + BLOCK_HEAD_BYTES,
            .swapped = capture->swapped,
        };

        prefetch_records(stream->at);
        if (block.type == BLOCK_SECTION) {
            block.swapped = load32(block.body) != BYTE_ORDER_MAGIC;
            if (file_load32(block.body, block.swapped) != BYTE_ORDER_MAGIC)
                return error_set(err, "corrupt: a section does not state its byte order");
        }

        const uint32_t length = file_load32(stream->at + 4, block.swapped);

        if (length < BLOCK_FRAME_BYTES || length % 4 || length > BYTE_STREAM_WINDOW_MAX)
            return error_set(err, "corrupt: a block claims %u bytes", length);
        if (byte_stream_available(stream) < length)
            return length;
        block.size = length - BLOCK_FRAME_BYTES;
        if (file_load32(block.body + block.size, block.swapped) != length)
            return error_set(err, "corrupt: a block's two lengths differ");

        const enum outcome outcome = read_block(capture, &block, burst, err);

        if (outcome != BLOCK_TAKEN)
            return outcome == BLOCK_DAMAGED ? -1 : (int64_t)length;
        stream->at += length;
    }
    return BLOCK_FRAME_BYTES;
}
