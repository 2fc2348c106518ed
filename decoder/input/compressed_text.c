#include "decoder/input/compressed_text.h"

#include "common/memory.h"
#include "probe/file/source.h"

enum {
    RECOGNISE_BYTES = 64 << 10,

    /* Records shrink to between a tenth and a hundredth. A bomb needs far more to do harm. */
    EXPANSION_MAX = 500,
    EXPANSION_FREE_BYTES = 8 << 20,
};

struct unpacking {
    struct source *packed, *text;
    bool failed;
    struct error cause;
};

/* Fails as an end of file: stdio would reduce the cause to an errno. */
static ssize_t read_text(void *context, char *buffer, size_t size)
{
    struct unpacking *unpacking = context;
    struct source *text = unpacking->text;
    const int status =
        source_offset(text) >
                EXPANSION_FREE_BYTES + EXPANSION_MAX * source_offset(unpacking->packed)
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

static bool holds_records(struct source *text)
{
    if (!text->decompressed)
        return false;

    /* A failure comes up again when reading gets there. */
    source_need(text, RECOGNISE_BYTES, &(struct error){0});
    return text_records_recognise(text->at, source_available(text));
}

bool compressed_text_read(const void *data, size_t size, struct names *names,
                          const struct text_visitor *visitor)
{
    struct unpacking unpacking = {.packed = source_of_memory(data, size)};

    unpacking.text = source_decompress(unpacking.packed, &unpacking.cause);

    const bool recognised = holds_records(unpacking.text);
    if (recognised) {
        FILE *in = memory_checked(
            fopencookie(&unpacking, "r", (cookie_io_functions_t){.read = read_text}));

        text_records_read(in, names, visitor);
        fclose(in);
    }
    if (unpacking.failed)
        visitor->damaged(visitor->context, unpacking.cause.message);
    source_close(unpacking.text);
    return recognised;
}
