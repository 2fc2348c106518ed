#include "decoder/archive/new_files.h"

#include <stdlib.h>
#include <time.h>

/* Each file costs a sync, and one under this size costs little to read for nothing. */
enum { FILE_BYTES_MIN = 512 << 10, FILE_BYTES_MAX = 32 << 20 };

#define SLICE_NS (10 * NS_PER_SECOND)

struct new_frame {
    struct archived_file times;
    size_t offset, size;
};

struct archived_file *new_files_add(struct new_files *files, const void *frame, size_t size)
{
    files->bytes = memory_reserve(files->bytes, &files->bytes_capacity, files->size + size, 1);
    memcpy(files->bytes + files->size, frame, size);
    files->frames =
        memory_reserve(files->frames, &files->capacity, files->count + 1, sizeof *files->frames);
    files->frames[files->count] = (struct new_frame){.offset = files->size, .size = size};
    files->size += size;
    return &files->frames[files->count++].times;
}

/* Orders frames by length class, and then by the step of time in which they start. */
static int compare_steps(const struct new_frame *a, const struct new_frame *b, int64_t step_ns)
{
    const int by_class =
        COMPARE(span_length_class(a->times.span), span_length_class(b->times.span));

    return by_class ? by_class
                    : COMPARE(a->times.span.start_ns / step_ns, b->times.span.start_ns / step_ns);
}

static int compare_frames(const void *left, const void *right)
{
    const struct new_frame *a = left, *b = right;
    const int by_slice = compare_steps(a, b, SLICE_NS);

    return by_slice ? by_slice : COMPARE(a->offset, b->offset);
}

static char *folder_of(struct span span)
{
    static const char *const classes[] = {"", "/over-2m", "/over-1h", "/over-1d"};
    const time_t seconds = span.start_ns / NS_PER_SECOND;
    char hour[sizeof "2026-03-02/14"];
    struct tm tm;

    strftime(hour, sizeof hour, "%Y-%m-%d/%H", gmtime_r(&seconds, &tm));
    return memory_printf(ARCHIVE_BATCHES "/%s%s", hour, classes[span_length_class(span)]);
}

/* Whether `next` goes into the file, of that size, that has the frame before it. */
static bool continues_file(const struct new_frame *next, uint64_t size)
{
    return size < FILE_BYTES_MAX &&
           !compare_steps(next - 1, next, size < FILE_BYTES_MIN ? NS_PER_HOUR : SLICE_NS);
}

int new_files_write(struct new_files *files, struct archive *archive, int64_t arrived_ns,
                    struct error *err)
{
    uint8_t *content = NULL;
    size_t capacity = 0;
    int result = 0;

    if (files->count)
        qsort(files->frames, files->count, sizeof *files->frames, compare_frames);
    for (size_t at = 0; at < files->count && result == 0;) {
        struct archived_file file = {.arrived_ns = arrived_ns};
        char *folder = folder_of(files->frames[at].times.span);

        do {
            const struct new_frame *frame = &files->frames[at++];

            content = memory_reserve(content, &capacity, file.size + frame->size, 1);
            memcpy(content + file.size, files->bytes + frame->offset, frame->size);
            file.size += frame->size;
            file.span = span_hull(file.span, frame->times.span);
            file.busy = span_hull(file.busy, frame->times.busy);
        } while (at < files->count && continues_file(&files->frames[at], file.size));
        result = archive_write_batches(archive, folder, file, content, err);
        free(folder);
    }
    files->count = files->size = 0;
    free(content);
    return result;
}

void new_files_release(struct new_files *files)
{
    free(files->frames);
    free(files->bytes);
}
