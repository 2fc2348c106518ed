/* The pcap format: a file header, then a small header before each packet. */
#include "common/memory.h"
#include "common/timestamp.h"
#include "probe/file/format.h"
#include "probe/parse/hints.h"

enum {
    FILE_HEADER_BYTES = 24,
    VERSION_MAJOR = 2,
    LINK_TYPE_MASK = 0xffff,
    FCS_IS_STATED = 1 << 26, /* in the link type's word, whose top 4 bits then count 16-bit words */
    FCS_WORDS_SHIFT = 28,
    USUAL_SNAP_BYTES = 262144, /* allowed in any file: some state a snap length and exceed it */
};

struct variant {
    uint32_t magic;
    uint32_t tick_ns;
    uint32_t record_header_bytes;
};

static const struct variant variants[] = {
    {0xa1b2c3d4, 1000, 16},
    {0xa1b23c4d, 1, 16},
    {0xa1b2cd34, 1000, 24}, /* from patched Linux versions of tcpdump */
};

static const struct variant *find_variant(uint32_t magic)
{
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        if (variants[i].magic == magic || variants[i].magic == __builtin_bswap32(magic))
            return &variants[i];
    return NULL;
}

bool pcap_has_magic(uint32_t magic)
{
    return find_variant(magic);
}

static int read_file_header(struct capture *capture, struct error *err)
{
    const uint8_t *header = capture->stream->at;
    const struct variant *variant = find_variant(load32(header));
    const bool swapped = variant->magic != load32(header);
    const unsigned version = file_load16(header + 4, swapped);
    const uint32_t snap_bytes = file_load32(header + 16, swapped);
    const uint32_t link = file_load32(header + 20, swapped);

    if (version != VERSION_MAJOR)
        return error_set(err, "pcap version %u is unknown; only version 2 can be read", version);
    capture->swapped = swapped;
    capture->pcap = (struct pcap_state){
        .link_type = link & LINK_TYPE_MASK,
        .captured_max = MIN_OF(MAX_OF(snap_bytes, USUAL_SNAP_BYTES),
                               BYTE_STREAM_WINDOW_MAX - variant->record_header_bytes),
        .record_header_bytes = variant->record_header_bytes,
        .tick_ns = variant->tick_ns,
        .fcs_bytes = link & FCS_IS_STATED ? 2 * (link >> FCS_WORDS_SHIFT) : 0,
    };
    capture->stream->at += FILE_HEADER_BYTES;
    return 0;
}

/* Inlined once for each byte order. */
ALWAYS_INLINE int64_t walk_records(struct capture *capture, struct burst *burst, bool swapped,
                                   struct error *err)
{
    const struct pcap_state file = capture->pcap;
    const uint8_t *at = capture->stream->at, *end = capture->stream->end;
    struct packet *packet = burst->packets;
    int64_t needed = file.record_header_bytes;

    for (; packet < burst->packets + BURST_MAX && end - at >= file.record_header_bytes; packet++) {
        const uint32_t captured_bytes = file_load32(at + 8, swapped);
        const uint32_t stated_bytes = file_load32(at + 12, swapped);
        const uint32_t wire_bytes = MAX_OF(stated_bytes, captured_bytes);
        const uint8_t *data = at + file.record_header_bytes;

        prefetch_records(at);
        if (captured_bytes > file.captured_max || wire_bytes - 1 >= FRAME_BYTES_MAX) {
            needed = error_set(err, "corrupt: a packet claims %u captured bytes of %u",
                               captured_bytes, stated_bytes);
            break;
        }
        if (end - data < captured_bytes) {
            needed += captured_bytes;
            break;
        }
        *packet = (struct packet){
            .data = data,
            .time_ns = file_load32(at, swapped) * NS_PER_SECOND +
                       (int64_t)file_load32(at + 4, swapped) * file.tick_ns,
            .captured_bytes = captured_bytes,
            .wire_bytes = wire_bytes,
        };
        at = data + captured_bytes;
    }
    capture->stream->at = at;
    burst->count = (uint32_t)(packet - burst->packets);
    burst->link_type = file.link_type;
    for (uint32_t i = 0; file.fcs_bytes && i < burst->count; i++)
        remove_declared_fcs(capture, &burst->packets[i], file.fcs_bytes);
    return needed;
}

int64_t pcap_walk(struct capture *capture, struct burst *burst, struct error *err)
{
    if (!capture->pcap.record_header_bytes) {
        if (byte_stream_available(capture->stream) < FILE_HEADER_BYTES)
            return FILE_HEADER_BYTES;
        if (read_file_header(capture, err))
            return -1;
    }
    return capture->swapped ? walk_records(capture, burst, true, err)
                            : walk_records(capture, burst, false, err);
}
