/* INPUT operands into a catalog: files, folders, pipes and captures. */
#pragma once

#include "decoder/input/catalog.h"

/* What the files held that the catalog does not tell. */
struct input_content {
    enum input_kind kind; /* of the last one */
    uint64_t records;     /* in text */
    struct span record_span;
};

struct inputs {
    const char *const *operands; /* FILE, FOLDER, LINK=FILE, LINK=FOLDER, or "-" */
    size_t count;
    const char *link;         /* of raw captures that name none; may be NULL */
    int64_t interval_ns;      /* for metering raw captures */
    int64_t written_since_ns; /* batch files in folders that are older are left out */
    bool in_folder;           /* the operands were found in one: ignore those of no known kind */
    struct local_time_reader local_time;
    struct input_content *content; /* filled in, unless NULL */
};

/* Adds them all. Damage within a file is a warning; a missing operand is an error. */
int gather_inputs(struct catalog *catalog, const struct inputs *inputs, struct error *err);
