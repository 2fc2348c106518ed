#include "proto/frames.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "common/hash.h"
#include "common/memory.h"
#include "proto/schema.h"
#include "proto/wire.h"

enum {
    SEGMENT_BATCHES_FIELD = 1,
    BATCH_HEADER_FIELD = 1,
    HEADER_VERSION_FIELD = 1,
    BATCH_BYTES_MIN = 8, /* a header with a version, a kind and its parts is more */
    OPEN_FRAMES = 4,
    FINGERPRINT_BYTES = 4096,
};

struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

struct open_frame {
    uint64_t fingerprint;
    struct buffer content;
    struct frame_batches list;
    size_t list_capacity;
};

/* A frame of many batches stays open, or each of its batches would cost the whole frame. */
struct frame_reader {
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer in;
    size_t wanted; /* how many bytes zstd asks for next; 0 once the frame has ended */
    struct buffer peeked;
    struct open_frame frames[OPEN_FRAMES];
    size_t current;
};

struct frame_reader *frame_reader_new(void)
{
    struct frame_reader *reader = memory_alloc(1, sizeof *reader);

    reader->zstd = memory_checked(ZSTD_createDCtx());
    return reader;
}

void frame_reader_free(struct frame_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < OPEN_FRAMES; i++) {
        free(reader->frames[i].content.data);
        free(reader->frames[i].list.batches);
    }
    free(reader->peeked.data);
    ZSTD_freeDCtx(reader->zstd);
    free(reader);
}

static uint32_t magic_of(struct bytes frame)
{
    uint32_t magic = 0;

    if (frame.size >= sizeof magic)
        memcpy(&magic, frame.data, sizeof magic);
    return le32toh(magic);
}

bool frame_is_skippable(struct bytes frame)
{
    return (magic_of(frame) & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

bool frame_starts(struct bytes rest)
{
    return magic_of(rest) == ZSTD_MAGICNUMBER || frame_is_skippable(rest);
}

size_t frame_find(struct bytes file, size_t offset)
{
    const uint32_t magic = htole32(ZSTD_MAGICNUMBER);
    const uint8_t *found = memmem(file.data + offset, file.size - offset, &magic, sizeof magic);

    return found ? (size_t)(found - file.data) : file.size;
}

static int cut_short(struct error *err)
{
    return error_set(err, "the zstd frame is cut short");
}

static int too_large(struct error *err)
{
    return error_set(err, "the zstd frame holds more than the limit of %d MiB",
                     FRAME_BYTES_MAX >> 20);
}

static int zstd_failure(size_t status, struct error *err)
{
    if (ZSTD_getErrorCode(status) == ZSTD_error_srcSize_wrong)
        return cut_short(err);
    return error_set(err, "the zstd frame is corrupt (%s)", ZSTD_getErrorName(status));
}

int frame_measure(struct bytes rest, size_t *size, struct error *err)
{
    if (!frame_starts(rest))
        return error_set(err, "no zstd frame starts here");
    *size = ZSTD_findFrameCompressedSize(rest.data, rest.size);
    if (ZSTD_isError(*size))
        return zstd_failure(*size, err);
    return *size > FRAME_BYTES_MAX ? too_large(err) : 0;
}

static void stream_start(struct frame_reader *reader, struct bytes frame, struct buffer *out)
{
    reader->wanted = ZSTD_initDStream(reader->zstd);
    reader->in = (ZSTD_inBuffer){frame.data, 0, 0};
    out->size = 0;
}

/*
 * Decompresses until `out` has `needed` bytes or the frame ends. zstd gets only the input that it
 * asks for, a block at a time, or it would run ahead into the rows.
 */
static int stream_until(struct frame_reader *reader, struct bytes frame, struct buffer *out,
                        size_t needed, struct error *err)
{
    while (out->size < needed && reader->wanted > 0) {
        out->data = memory_reserve(out->data, &out->capacity, out->size + ZSTD_BLOCKSIZE_MAX, 1);

        ZSTD_outBuffer room = {out->data, out->capacity, out->size};
        const size_t read_before = reader->in.pos;
        reader->in.size = MIN_OF(frame.size, reader->in.pos + reader->wanted);
        reader->wanted = ZSTD_decompressStream(reader->zstd, &room, &reader->in);
        if (ZSTD_isError(reader->wanted))
            return zstd_failure(reader->wanted, err);
        if (reader->wanted > 0 && room.pos == out->size && reader->in.pos == read_before)
            return cut_short(err);
        out->size = room.pos;
    }
    return 0;
}

/* Reads the head of the field at *at in the frame's content, and moves *at past that head. */
static int peek_field(struct frame_reader *reader, struct bytes frame, size_t *at,
                      struct wire_field *field, struct error *err)
{
    struct buffer *out = &reader->peeked;

    if (stream_until(reader, frame, out, *at + WIRE_HEAD_BYTES_MAX, err) < 0)
        return -1;
    if (!wire_field_read(out->data + *at, out->size - *at, field))
        *field = (struct wire_field){0};
    *at += field->head_size;
    return 0;
}

enum frame_content frame_peek(struct frame_reader *reader, struct bytes frame, struct bytes *header,
                              struct error *err)
{
    struct wire_field batch, first, version;
    size_t at = 0;

    stream_start(reader, frame, &reader->peeked);
    if (peek_field(reader, frame, &at, &batch, err) < 0 ||
        peek_field(reader, frame, &at, &first, err) < 0 ||
        peek_field(reader, frame, &(size_t){at}, &version, err) < 0)
        return FRAME_DAMAGED;
    if (reader->peeked.size == 0)
        return FRAME_REPACKED;
    if (batch.number != SEGMENT_BATCHES_FIELD || !batch.delimited || !first.delimited ||
        first.number != BATCH_HEADER_FIELD || first.head_size + first.size > batch.size ||
        version.number != HEADER_VERSION_FIELD || version.delimited) {
        error_format(err, "the zstd frame does not hold wanprobe batches");
        return FRAME_FOREIGN;
    }
    if (batch.size > BATCH_BYTES_MAX)
        return error_set(err, "the batch claims %zu bytes; the limit is %d MiB", batch.size,
                         BATCH_BYTES_MAX >> 20);
    if (ZSTD_getFrameContentSize(frame.data, frame.size) != batch.head_size + batch.size)
        return FRAME_REPACKED;
    if (stream_until(reader, frame, &reader->peeked, at + first.size, err) < 0)
        return FRAME_DAMAGED;
    if (reader->peeked.size < at + first.size)
        return cut_short(err);
    *header = (struct bytes){reader->peeked.data + at, first.size};
    return FRAME_ONE_BATCH;
}

static int decompress(struct frame_reader *reader, struct bytes frame, struct buffer *out,
                      struct error *err)
{
    const unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.size);

    if (size == ZSTD_CONTENTSIZE_UNKNOWN || size == ZSTD_CONTENTSIZE_ERROR) {
        stream_start(reader, frame, out);
        if (stream_until(reader, frame, out, (size_t)FRAME_BYTES_MAX + 1, err) < 0)
            return -1;
        return out->size > FRAME_BYTES_MAX ? too_large(err) : 0;
    }
    if (size > FRAME_BYTES_MAX)
        return too_large(err);
    out->data = memory_reserve(out->data, &out->capacity, size, 1);
    out->size = ZSTD_decompressDCtx(reader->zstd, out->data, size, frame.data, frame.size);
    return ZSTD_isError(out->size) ? zstd_failure(out->size, err) : 0;
}

static int list_batches(struct open_frame *frame, struct error *err)
{
    struct bytes rest = {frame->content.data, frame->content.size}, batch;
    struct frame_batches *list = &frame->list;
    struct wire_field field;

    while (rest.size > 0) {
        if (!wire_field_take(&rest, &field, &batch) || field.number != SEGMENT_BATCHES_FIELD ||
            !field.delimited || batch.size < BATCH_BYTES_MIN || batch.size > BATCH_BYTES_MAX)
            return error_set(err, "the zstd frame does not hold whole wanprobe batches");
        list->batches = memory_reserve(list->batches, &frame->list_capacity, list->count + 1,
                                       sizeof *list->batches);
        list->batches[list->count++] = batch;
    }
    return 0;
}

/* Its address would not do: callers reuse buffers. A frame ends in its content's checksum. */
static uint64_t fingerprint_of(struct bytes frame)
{
    const size_t size = MIN_OF(frame.size, (size_t)FINGERPRINT_BYTES);

    return hash_bytes(frame.data + frame.size - size, size,
                      hash_bytes(frame.data, size, frame.size));
}

const struct frame_batches *frame_open(struct frame_reader *reader, struct bytes frame,
                                       struct error *err)
{
    const uint64_t fingerprint = fingerprint_of(frame);

    for (size_t i = 0; i < OPEN_FRAMES; i++)
        if (reader->frames[i].list.count > 1 && reader->frames[i].fingerprint == fingerprint)
            return &reader->frames[i].list;
    if (reader->frames[reader->current].list.count > 1)
        reader->current = (reader->current + 1) % OPEN_FRAMES;

    struct open_frame *open = &reader->frames[reader->current];
    open->fingerprint = fingerprint;
    open->list.count = 0;
    if (decompress(reader, frame, &open->content, err) == 0 && list_batches(open, err) == 0)
        return &open->list;
    open->list.count = 0;
    return NULL;
}

bool batch_find_header(struct bytes batch, struct bytes *header)
{
    struct wire_field field;
    struct bytes content;
    size_t headers = 0;

    while (wire_field_take(&batch, &field, &content)) {
        if (field.number == BATCH_HEADER_FIELD && field.delimited) {
            *header = content;
            headers++;
        }
    }
    return headers == 1;
}
