/* INPUT operands into a catalog: each file is told apart by its content. */
#pragma once

#include "decoder/input/catalog.h"

struct inputs {
    const char *const *operands; /* FILE, FOLDER, LINK=FILE, LINK=FOLDER, or "-" */
    size_t count;
    const char *link;         /* of raw captures that name none; may be NULL */
    int64_t interval_ns;      /* for metering raw captures */
    int64_t written_since_ns; /* batch files in folders that are older are left out */
};

/* Adds them all. Damage within a file is a warning; a missing operand is an error. */
int gather_inputs(struct catalog *catalog, const struct inputs *inputs, struct error *err);
