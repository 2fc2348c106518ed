/*
 * Records of one kind, put away so that they can be fetched by time in whatever order they came.
 * They are gathered, ordered by their starts and written to the scratch file as bundles. Only the
 * list of bundles stays in memory.
 */
#pragma once

#include "decoder/input/scratch.h"
#include "decoder/input/spans.h"

enum { BUNDLE_RECORDS_MAX = 1024 };

struct stored_batch;

struct bundle {
    struct span span;           /* holds all of its records */
    struct stored_batch *batch; /* the records are this batch's; if NULL, in the scratch file */
    uint64_t offset;
    uint32_t count;
};

struct shelf {
    struct scratch *scratch;
    size_t record_size;

    struct bundle *bundles; /* once closed, in the order of their starts */
    size_t bundle_count, bundle_capacity;

    char *gathered;
    struct gathered_record *order;
    size_t gathered_count;
};

void shelf_add_record(struct shelf *shelf, const void *record, struct span span);
void shelf_add_bundle(struct shelf *shelf, struct bundle bundle);
void shelf_close(struct shelf *shelf);
void shelf_release(struct shelf *shelf);

/* From a cursor that starts at 0: the next bundle that reaches into `span`, or NULL for now. */
const struct bundle *shelf_next(const struct shelf *shelf, size_t *cursor, struct span span);
