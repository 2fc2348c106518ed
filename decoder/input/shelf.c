#include "decoder/input/shelf.h"

#include <stdlib.h>
#include <string.h>

enum {
    GATHERED_MAX = 32768,
    BUNDLE_RECORDS_MIN = 64, /* keeps the list short where records are sparse */
};

/* Records that start within one of these need no order among themselves. */
#define GRAIN_NS (10 * NS_PER_SECOND)

struct gathered_record {
    struct span span;
    int64_t grain;
    size_t index;
};

static int compare_gathered(const void *left, const void *right)
{
    const struct gathered_record *a = left, *b = right;

    return a->grain != b->grain ? COMPARE(a->grain, b->grain) : COMPARE(a->index, b->index);
}

static void order_gathered(struct shelf *shelf)
{
    for (size_t i = 1; i < shelf->gathered_count; i++) {
        if (shelf->order[i].grain < shelf->order[i - 1].grain) {
            qsort(shelf->order, shelf->gathered_count, sizeof *shelf->order, compare_gathered);
            return;
        }
    }
}

static void write_gathered(struct shelf *shelf)
{
    const size_t size = shelf->record_size;
    char *records = memory_alloc(BUNDLE_RECORDS_MAX, size);
    struct bundle bundle = {0};

    order_gathered(shelf);
    for (size_t i = 0; i < shelf->gathered_count; i++) {
        const struct gathered_record *record = &shelf->order[i];

        memcpy(records + bundle.count++ * size, shelf->gathered + record->index * size, size);
        bundle.span = span_hull(bundle.span, record->span);
        if (i + 1 == shelf->gathered_count || bundle.count == BUNDLE_RECORDS_MAX ||
            (bundle.count >= BUNDLE_RECORDS_MIN && record[1].grain != record->grain)) {
            bundle.offset = scratch_append(shelf->scratch, records, bundle.count * size);
            shelf_add_bundle(shelf, bundle);
            bundle = (struct bundle){0};
        }
    }
    shelf->gathered_count = 0;
    free(records);
}

void shelf_add_record(struct shelf *shelf, const void *record, struct span span)
{
    if (!shelf->gathered) {
        shelf->gathered = memory_alloc(GATHERED_MAX, shelf->record_size);
        shelf->order = memory_alloc(GATHERED_MAX, sizeof *shelf->order);
    }

    const size_t index = shelf->gathered_count++;
    memcpy(shelf->gathered + index * shelf->record_size, record, shelf->record_size);
    shelf->order[index] = (struct gathered_record){span, span.start_ns / GRAIN_NS, index};
    if (shelf->gathered_count == GATHERED_MAX)
        write_gathered(shelf);
}

void shelf_add_bundle(struct shelf *shelf, struct bundle bundle)
{
    shelf->bundles = memory_reserve(shelf->bundles, &shelf->bundle_capacity,
                                    shelf->bundle_count + 1, sizeof bundle);
    shelf->bundles[shelf->bundle_count++] = bundle;
}

static int compare_bundles(const void *left, const void *right)
{
    const struct bundle *a = left, *b = right;

    if (a->span.start_ns != b->span.start_ns)
        return COMPARE(a->span.start_ns, b->span.start_ns);
    return COMPARE(a->offset, b->offset);
}

static void release_gathered(struct shelf *shelf)
{
    free(shelf->gathered);
    free(shelf->order);
    shelf->gathered = NULL;
    shelf->order = NULL;
}

void shelf_close(struct shelf *shelf)
{
    if (shelf->gathered_count)
        write_gathered(shelf);
    release_gathered(shelf);
    if (shelf->bundle_count)
        qsort(shelf->bundles, shelf->bundle_count, sizeof *shelf->bundles, compare_bundles);
}

void shelf_release(struct shelf *shelf)
{
    release_gathered(shelf);
    free(shelf->bundles);
}

const struct bundle *shelf_next(const struct shelf *shelf, size_t *cursor, struct span span)
{
    while (*cursor < shelf->bundle_count && shelf->bundles[*cursor].span.start_ns <= span.end_ns) {
        const struct bundle *bundle = &shelf->bundles[(*cursor)++];

        if (bundle->span.end_ns >= span.start_ns)
            return bundle;
    }
    return NULL;
}
