#include "decoder/input/text_input.h"

#include <stdlib.h>
#include <string.h>

#include "common/files.h"
#include "common/memory.h"
#include "probe/file/source.h"

enum {
    RECOGNISE_BYTES = 64 << 10,

    /* Records shrink to between a tenth and a hundredth. A bomb needs far more to do harm. */
    EXPANSION_MAX = 500,
    EXPANSION_FREE_BYTES = 8 << 20,
};

bool text_input_recognise(struct bytes head, bool *compressed)
{
    struct error later; /* a failure comes up again when reading gets there */
    struct source *text = source_decompress(source_of_memory(head.data, head.size), &later);

    source_need(text, RECOGNISE_BYTES, &later);
    *compressed = text->decompressed;

    const bool recognised = text_records_recognise(text->at, source_available(text));
    source_close(text);
    return recognised;
}

/* The input's head, and then the rest of its file. */
struct input_source {
    struct source source;
    const struct input *input;
    struct source_buffer buffer;
};

static int read_more(struct source *source, size_t wanted, struct error *err)
{
    struct input_source *raw = (struct input_source *)source;
    const uint64_t left = raw->input->size - source->end_offset;
    size_t room;

    if (!left)
        return 0;

    uint8_t *free_space = source_make_room(source, &raw->buffer, wanted, &room);
    room = MIN_OF(room, left);
    if (file_read_at(raw->input->fd, source->end_offset, free_space, room, err) < 0)
        return -1;
    source_append(source, room);
    return 1;
}

static void free_buffer(struct source *source)
{
    free(((struct input_source *)source)->buffer.bytes);
}

struct unpacking {
    struct source *raw, *text;
    bool failed;
    struct error cause;
};

/* Fails as an end of file: stdio would reduce the cause to an errno. */
static ssize_t read_text(void *context, char *buffer, size_t size)
{
    struct unpacking *unpacking = context;
    struct source *text = unpacking->text;
    const int status =
        source_offset(text) > EXPANSION_FREE_BYTES + EXPANSION_MAX * source_offset(unpacking->raw)
            ? error_set(&unpacking->cause,
                        "it expands more than %d times, which records do not; if it is sound, "
                        "decompress it first",
                        EXPANSION_MAX)
            : source_need(text, 1, &unpacking->cause);

    unpacking->failed |= status < 0;
    if (unpacking->failed)
        return 0;
    size = MIN_OF(size, source_available(text));
    memcpy(buffer, text->at, size);
    text->at += size;
    return (ssize_t)size;
}

void text_input_read(const struct input *input, struct names *names,
                     const struct text_visitor *visitor)
{
    struct input_source raw = {
        .source = {.at = input->head.data,
                   .end = input->head.data + input->head.size,
                   .end_offset = input->head.size,
                   .extend = read_more,
                   .close = free_buffer},
        .input = input,
    };
    struct unpacking unpacking = {.raw = &raw.source};

    unpacking.text = source_decompress(unpacking.raw, &unpacking.cause);

    FILE *in =
        memory_checked(fopencookie(&unpacking, "r", (cookie_io_functions_t){.read = read_text}));
    text_records_read(in, names, visitor);
    fclose(in);
    if (unpacking.failed)
        visitor->damaged(visitor->context, unpacking.cause.message);
    source_close(unpacking.text);
}
