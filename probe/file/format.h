/* What the readers of the two file formats share. */
#pragma once

#include "common/memory.h"
#include "probe/file/capture.h"
#include "probe/parse/bytes.h"

/* Larger than any frame, even one that offload has yet to split. */
enum { FRAME_BYTES_MAX = 1 << 30 };

struct pcap_state {
    uint32_t link_type;
    uint32_t captured_max;
    uint32_t record_header_bytes; /* 0 until the file's header was read */
    uint32_t tick_ns;
    uint32_t fcs_bytes;
};

struct pcapng_interface {
    uint32_t link_type;
    uint32_t snap_bytes;
    uint64_t ticks_per_second;
    uint32_t tick_ns; /* 0 unless that is a whole number */
    int64_t offset_seconds;
    uint32_t fcs_bytes;
    uint64_t nic_drops, kernel_drops; /* that the file has told of so far */
    int64_t uncounted_since_ns;       /* its first packet after its last statistics, or -1 */
};

struct pcapng_state {
    struct pcapng_interface *interfaces; /* of this section */
    size_t interface_count, interface_capacity;
    int64_t time_ns; /* of the last packet */
    bool warned_of_time;
};

/*
 * Adds the packets that lie whole in the window to the burst, and stops at one that does not fit
 * there. Returns how many bytes the next record needs, or -1 with the stream at the damage.
 */
typedef int64_t format_walker(struct capture *capture, struct burst *burst, struct error *err);

struct capture {
    struct byte_stream *stream;
    const struct byte_stream *raw; /* `stream`, or the one that it decompresses */
    format_walker *walk;           /* NULL until the format is known */
    bool swapped;                  /* the file's byte order is not this machine's */
    bool keeps_fcs;
    struct capture_drops drops; /* not taken yet */
    struct pcap_state pcap;
    struct pcapng_state pcapng;
};

bool pcap_has_magic(uint32_t magic);
bool pcapng_has_magic(uint32_t magic);
format_walker pcap_walk, pcapng_walk;

static inline uint16_t file_load16(const uint8_t *at, bool swapped)
{
    return swapped ? __builtin_bswap16(load16(at)) : load16(at);
}

static inline uint32_t file_load32(const uint8_t *at, bool swapped)
{
    return swapped ? __builtin_bswap32(load32(at)) : load32(at);
}

static inline void remove_declared_fcs(const struct capture *capture, struct packet *packet,
                                       uint32_t fcs_bytes)
{
    if (capture->keeps_fcs || packet->wire_bytes <= fcs_bytes)
        return;
    packet->wire_bytes -= fcs_bytes;
    packet->captured_bytes = MIN_OF(packet->captured_bytes, packet->wire_bytes);
}

/* Each record's place depends on the one before, and the processor's prefetch stops at a page. */
static inline void prefetch_records(const uint8_t *at)
{
    enum { AHEAD_BYTES = 4096 };

    __builtin_prefetch(at + AHEAD_BYTES, 0, 2);
    __builtin_prefetch(at + AHEAD_BYTES + 64, 0, 2);
}
