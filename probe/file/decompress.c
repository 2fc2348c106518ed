/* gzip and zstd as a source over another. Both may have several members, as `cat` makes. */
#define ZLIB_CONST
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#include "common/memory.h"
#include "probe/file/source.h"
#include "probe/parse/bytes.h"

enum { MAGIC_BYTES = 4, GZIP_MAGIC = 0x1f8b, GZIP_WINDOW_BITS = 16 + MAX_WBITS };

struct decompressor {
    struct source source;
    struct source *raw;
    struct source_buffer buffer;
    ZSTD_DStream *zstd; /* NULL for gzip */
    z_stream gzip;
    bool inside_member;
    const char *damage; /* held until the bytes before it have been read */
};

static size_t step_gzip(struct decompressor *state, uint8_t *out, size_t room)
{
    z_stream *stream = &state->gzip;

    stream->next_in = state->raw->at;
    stream->avail_in = (uInt)MIN_OF(source_available(state->raw), SOURCE_WINDOW_MAX);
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

    size_t hint = state->inside_member ? ZSTD_decompressStream(state->zstd, &output, &input) : 1;

    if (hint && !ZSTD_isError(hint) && !output.pos) {
        input.size = MIN_OF(source_available(state->raw), hint);
        hint = ZSTD_decompressStream(state->zstd, &output, &input);
    }
    state->raw->at += input.pos;
    state->inside_member = hint != 0;
    if (ZSTD_isError(hint))
        state->damage = ZSTD_getErrorName(hint);
    return output.pos;
}

static int extend(struct source *source, size_t wanted, struct error *err)
{
    struct decompressor *state = (struct decompressor *)source;
    const char *format = state->zstd ? "zstd" : "gzip";
    size_t room;
    uint8_t *out = source_make_room(source, &state->buffer, wanted, &room);

    while (!state->damage) {
        const int has_input = source_need(state->raw, 1, err);

        if (has_input < 0 || (!has_input && !state->inside_member))
            return has_input;

        const size_t size = state->zstd ? step_zstd(state, out, room) : step_gzip(state, out, room);

        source_append(source, size);
        if (size)
            return 1;
        if (!has_input && state->inside_member && !state->damage)
            return error_set(err, "the %s data is cut short", format);
    }
    return error_set(err, "cannot decompress the %s data: %s", format, state->damage);
}

static void close_decompressor(struct source *source)
{
    struct decompressor *state = (struct decompressor *)source;

    ZSTD_freeDStream(state->zstd);
    inflateEnd(&state->gzip);
    source_close(state->raw);
    free(state->buffer.bytes);
    free(state);
}

static bool is_zstd(const uint8_t *start)
{
    const uint32_t magic = le32toh(load32(start));

    return magic == ZSTD_MAGICNUMBER ||
           (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

struct source *source_decompress(struct source *raw, struct error *err)
{
    /* A failure to read comes up again for whoever reads next. */
    if (source_need(raw, MAGIC_BYTES, err) <= 0 ||
        (load_be16(raw->at) != GZIP_MAGIC && !is_zstd(raw->at)))
        return raw;

    struct decompressor *state = memory_alloc(1, sizeof *state);

    state->raw = raw;
    state->source = (struct source){
        .decompressed = true,
        .rereadable = raw->rereadable,
        .extend = extend,
        .close = close_decompressor,
    };
    if (is_zstd(raw->at) ? !(state->zstd = ZSTD_createDStream())
                         : inflateInit2(&state->gzip, GZIP_WINDOW_BITS) != Z_OK)
        state->damage = "out of memory";
    return &state->source;
}
