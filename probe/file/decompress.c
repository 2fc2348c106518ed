/*
 * A compressed file as a stream over another. Every format may have several members, as `cat`
 * makes. Each format's own library is called, because libarchive hides damage: it checks no gzip
 * checksum, takes a corrupt member for the end, and drops what it had unpacked before a cut.
 */
#define ZLIB_CONST
#include <bzlib.h>
#include <lz4frame.h>
#include <lzma.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#include "common/memory.h"
#include "probe/file/byte_stream.h"
#include "probe/parse/bytes.h"

enum {
    MAGIC_BYTES = 4,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    XZ_MEMORY_MAX = 256 << 20, /* xz -9 needs a quarter of it */
};

struct decompressor {
    struct byte_stream stream;
    struct byte_stream *raw;
    struct byte_stream_buffer buffer;
    const struct codec *codec;
    bool inside_member;
    const char *damage; /* held until the bytes before it have been read */

    /* One is in use. A step sets its own up when it needs it. */
    z_stream gzip;
    ZSTD_DStream *zstd;
    lzma_stream xz;
    bz_stream bzip2;
    LZ4F_dctx *lz4;
};

/* Each step_ function unpacks some of the raw window, and returns how many bytes that gave. */

static size_t step_gzip(struct decompressor *state, uint8_t *out, size_t room)
{
    z_stream *stream = &state->gzip;

    if (!stream->state && inflateInit2(stream, GZIP_WINDOW_BITS) != Z_OK)
        memory_checked(NULL);
    stream->next_in = state->raw->at;
    stream->avail_in = (uInt)MIN_OF(byte_stream_available(state->raw), BYTE_STREAM_WINDOW_MAX);
    stream->next_out = out;
    stream->avail_out = (uInt)room;

    const int status = inflate(stream, Z_NO_FLUSH);

    state->raw->at = stream->next_in;
    state->inside_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        inflateReset(stream);
    else if (status != Z_OK && status != Z_BUF_ERROR)
        state->damage = stream->msg ?: zError(status);
    return room - stream->avail_out;
}

/* A call that fails gives nothing, so each is fed one block, as the library's hint measures it. */
static size_t step_zstd(struct decompressor *state, uint8_t *out, size_t room)
{
    ZSTD_inBuffer input = {state->raw->at, 0, 0};
    ZSTD_outBuffer output = {.size = room};

    output.dst = out;
    if (!state->zstd)
        state->zstd = memory_checked(ZSTD_createDStream());

    size_t hint = state->inside_member ? ZSTD_decompressStream(state->zstd, &output, &input) : 1;

    if (hint && !ZSTD_isError(hint) && !output.pos) {
        input.size = MIN_OF(byte_stream_available(state->raw), hint);
        hint = ZSTD_decompressStream(state->zstd, &output, &input);
    }
    state->raw->at += input.pos;
    state->inside_member = hint != 0;
    if (ZSTD_isError(hint))
        state->damage = ZSTD_getErrorName(hint);
    return output.pos;
}

/* The library joins the members itself, so it must be told where the file ends. */
static size_t step_xz(struct decompressor *state, uint8_t *out, size_t room)
{
    lzma_stream *stream = &state->xz;

    if (!stream->internal && lzma_stream_decoder(stream, XZ_MEMORY_MAX, LZMA_CONCATENATED))
        memory_checked(NULL);
    stream->next_in = state->raw->at;
    stream->avail_in = byte_stream_available(state->raw);
    stream->next_out = out;
    stream->avail_out = room;

    const lzma_ret status = lzma_code(stream, stream->avail_in ? LZMA_RUN : LZMA_FINISH);

    state->raw->at = stream->next_in;
    state->inside_member = status != LZMA_STREAM_END;
    if (status == LZMA_MEMLIMIT_ERROR)
        state->damage = "it needs more than 256 MiB of memory; if it is sound, decompress it first";
    else if (status != LZMA_OK && status != LZMA_STREAM_END && status != LZMA_BUF_ERROR)
        state->damage = "it is corrupt";
    return room - stream->avail_out;
}

static size_t step_bzip2(struct decompressor *state, uint8_t *out, size_t room)
{
    bz_stream *stream = &state->bzip2;

    if (!stream->state && BZ2_bzDecompressInit(stream, 0, 0) != BZ_OK)
        memory_checked(NULL);
    stream->next_in = (char *)state->raw->at;
    stream->avail_in = (unsigned)MIN_OF(byte_stream_available(state->raw), BYTE_STREAM_WINDOW_MAX);
    stream->next_out = (char *)out;
    stream->avail_out = (unsigned)room;

    const int status = BZ2_bzDecompress(stream);

    state->raw->at = (const uint8_t *)stream->next_in;
    state->inside_member = status != BZ_STREAM_END;
    if (status == BZ_STREAM_END)
        BZ2_bzDecompressEnd(stream);
    else if (status != BZ_OK)
        state->damage = "it is corrupt";
    return room - stream->avail_out;
}

static size_t step_lz4(struct decompressor *state, uint8_t *out, size_t room)
{
    size_t taken = byte_stream_available(state->raw);

    if (!state->lz4 && LZ4F_isError(LZ4F_createDecompressionContext(&state->lz4, LZ4F_VERSION)))
        memory_checked(NULL);

    const size_t hint = LZ4F_decompress(state->lz4, out, &room, state->raw->at, &taken, NULL);

    state->raw->at += taken;
    state->inside_member = hint != 0;
    if (LZ4F_isError(hint))
        state->damage = LZ4F_getErrorName(hint);
    return room;
}

static const struct codec {
    const char *name;
    uint32_t magic, mask; /* of the first four bytes, the first being the highest */
    size_t (*step)(struct decompressor *state, uint8_t *out, size_t room);
} codecs[] = {
    {"gzip", 0x1f8b0000, 0xffff0000, step_gzip}, {"zstd", 0x28b52ffd, 0xffffffff, step_zstd},
    {"zstd", 0x502a4d18, 0xf0ffffff, step_zstd}, /* a skippable frame, as pzstd starts with */
    {"xz", 0xfd377a58, 0xffffffff, step_xz},     {"bzip2", 0x425a6830, 0xfffffff0, step_bzip2},
    {"lz4", 0x04224d18, 0xffffffff, step_lz4},
};

static int extend(struct byte_stream *stream, size_t wanted, struct error *err)
{
    struct decompressor *state = (struct decompressor *)stream;
    size_t room;
    uint8_t *out = byte_stream_make_room(stream, &state->buffer, wanted, &room);

    while (!state->damage) {
        const int has_input = byte_stream_need(state->raw, 1, err);

        if (has_input < 0 || (!has_input && !state->inside_member))
            return has_input;

        const size_t size = state->codec->step(state, out, room);

        byte_stream_append(stream, size);
        if (size)
            return 1;
        if (!has_input && state->inside_member && !state->damage)
            return error_set(err, "the %s data is cut short", state->codec->name);
    }
    return error_set(err, "cannot decompress the %s data: %s", state->codec->name, state->damage);
}

static void close_decompressor(struct byte_stream *stream)
{
    struct decompressor *state = (struct decompressor *)stream;

    inflateEnd(&state->gzip);
    ZSTD_freeDStream(state->zstd);
    lzma_end(&state->xz);
    BZ2_bzDecompressEnd(&state->bzip2);
    LZ4F_freeDecompressionContext(state->lz4);
    byte_stream_close(state->raw);
    free(state->buffer.bytes);
    free(state);
}

struct byte_stream *byte_stream_decompress(struct byte_stream *raw, struct error *err)
{
    const struct codec *codec = codecs;

    /* A failure to read comes up again for whoever reads next. */
    if (byte_stream_need(raw, MAGIC_BYTES, err) <= 0)
        return raw;
    while ((load_be32(raw->at) & codec->mask) != codec->magic)
        if (++codec == codecs + COUNT_OF(codecs))
            return raw;

    struct decompressor *state = memory_alloc(1, sizeof *state);

    state->raw = raw;
    state->codec = codec;
    state->stream = (struct byte_stream){
        .decompressed = true,
        .rereadable = raw->rereadable,
        .extend = extend,
        .close = close_decompressor,
    };
    return &state->stream;
}
