#include "decoder/input/text_input.h"

#include <stdlib.h>
#include <string.h>

#include "common/files.h"
#include "common/memory.h"
#include "probe/file/byte_stream.h"

enum {
    RECOGNISE_BYTES = 64 << 10,

    /* Records shrink to between a tenth and a hundredth. A bomb needs far more to do harm. */
    EXPANSION_MAX = 500,
    EXPANSION_FREE_BYTES = 8 << 20,
};

bool text_input_recognise(struct bytes head, bool *compressed)
{
    struct error later; /* a failure comes up again when reading gets there */
    struct byte_stream *text =
        byte_stream_decompress(byte_stream_of_memory(head.data, head.size), &later);

    byte_stream_need(text, RECOGNISE_BYTES, &later);
    *compressed = text->decompressed;

    const bool recognised = text_records_recognise(text->at, byte_stream_available(text));
    byte_stream_close(text);
    return recognised;
}

/* The input's head, and then the rest of its file. */
struct input_stream {
    struct byte_stream stream;
    const struct input *input;
    struct byte_stream_buffer buffer;
};

static int read_more(struct byte_stream *stream, size_t wanted, struct error *err)
{
    struct input_stream *raw = (struct input_stream *)stream;
    const uint64_t left = raw->input->size - stream->end_offset;
    size_t room;

    if (!left)
        return 0;

    uint8_t *free_space = byte_stream_make_room(stream, &raw->buffer, wanted, &room);
    room = MIN_OF(room, left);
    if (file_read_at(raw->input->fd, stream->end_offset, free_space, room, err) < 0)
        return -1;
    byte_stream_append(stream, room);
    return 1;
}

static void free_buffer(struct byte_stream *stream)
{
    free(((struct input_stream *)stream)->buffer.bytes);
}

struct unpacking {
    struct byte_stream *raw, *text;
    bool failed;
    struct error cause;
};

/* Fails as an end of file: stdio would reduce the cause to an errno. */
static ssize_t read_text(void *context, char *buffer, size_t size)
{
    struct unpacking *unpacking = context;
    struct byte_stream *text = unpacking->text;
    const int status =
        byte_stream_offset(text) >
                EXPANSION_FREE_BYTES + EXPANSION_MAX * byte_stream_offset(unpacking->raw)
            ? error_set(&unpacking->cause,
                        "it expands more than %d times, which records do not; if it is sound, "
                        "decompress it first",
                        EXPANSION_MAX)
            : byte_stream_need(text, 1, &unpacking->cause);

    unpacking->failed |= status < 0;
    if (unpacking->failed)
        return 0;
    size = MIN_OF(size, byte_stream_available(text));
    memcpy(buffer, text->at, size);
    text->at += size;
    return (ssize_t)size;
}

void text_input_read(const struct input *input, struct names *names,
                     const struct text_visitor *visitor)
{
    struct input_stream raw = {
        .stream = {.at = input->head.data,
                   .end = input->head.data + input->head.size,
                   .end_offset = input->head.size,
                   .extend = read_more,
                   .close = free_buffer},
        .input = input,
    };
    struct unpacking unpacking = {.raw = &raw.stream};

    unpacking.text = byte_stream_decompress(unpacking.raw, &unpacking.cause);

    FILE *in =
        memory_checked(fopencookie(&unpacking, "r", (cookie_io_functions_t){.read = read_text}));
    text_records_read(in, names, visitor);
    fclose(in);
    if (unpacking.failed)
        visitor->damaged(visitor->context, unpacking.cause.message);
    byte_stream_close(unpacking.text);
}
