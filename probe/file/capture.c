#include "probe/file/capture.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/memory.h"
#include "probe/file/format.h"

struct capture *capture_open(struct byte_stream *raw)
{
    struct capture *capture = memory_alloc(1, sizeof *capture);
    struct error repeated_later;

    capture->raw = raw;
    capture->stream = byte_stream_decompress(raw, &repeated_later);
    return capture;
}

void capture_close(struct capture *capture)
{
    if (!capture)
        return;
    byte_stream_close(capture->stream);
    free(capture->pcapng.interfaces);
    free(capture);
}

uint64_t capture_file_offset(const struct capture *capture)
{
    return byte_stream_offset(capture->raw);
}

bool capture_is_unfinished(const struct capture *capture)
{
    return capture->raw->awaits_writer;
}

void capture_keep_fcs(struct capture *capture)
{
    capture->keeps_fcs = true;
}

bool capture_take_drops(struct capture *capture, struct capture_drops *drops)
{
    *drops = capture->drops;
    capture->drops = (struct capture_drops){0};
    return drops->nic_frames || drops->kernel_frames;
}

static int choose_format(struct capture *capture, struct error *err)
{
    struct byte_stream *stream = capture->stream;
    const int result = byte_stream_need(stream, sizeof(uint32_t), err);

    if (result < 0)
        return -1;
    if (!byte_stream_available(stream))
        return error_set(err, "it is empty, without even a capture's header");
    if (result && pcap_has_magic(load32(stream->at)))
        capture->walk = pcap_walk;
    else if (result && pcapng_has_magic(load32(stream->at)))
        capture->walk = pcapng_walk;
    else
        return error_set(err,
                         "not a pcap or pcapng capture, plain or in " BYTE_STREAM_COMPRESSIONS);
    return 0;
}

bool capture_recognise(struct capture *capture)
{
    struct error repeated_later;

    return !choose_format(capture, &repeated_later);
}

static int read_burst(struct capture *capture, struct burst *burst, struct error *err)
{
    struct byte_stream *stream = capture->stream;

    if (!capture->walk && choose_format(capture, err))
        return -1;
    for (;;) {
        const int64_t needed = capture->walk(capture, burst, err);

        /* Damage after these packets is met again by the next call. */
        if (burst->count)
            return 1;
        if (needed < 0)
            return -1;

        const int result = byte_stream_need(stream, (size_t)needed, err);

        if (result < 0 || (!result && !byte_stream_available(stream)))
            return result;
        if (!result)
            return error_set(err, "cut short: a record needs %" PRId64 " bytes, and %zu are left",
                             needed, byte_stream_available(stream));
    }
}

int capture_read(struct capture *capture, struct burst *burst, struct error *err)
{
    burst->count = 0;

    const int result = read_burst(capture, burst, err);

    if (result < 0)
        return error_wrap(err, "offset %" PRIu64 "%s", byte_stream_offset(capture->stream),
                          capture->stream->decompressed ? " after decompression" : "");
    return result;
}
