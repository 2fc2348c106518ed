/*
 * A nameless temporary file. Input that cannot be read by time as it stands (a capture, text,
 * a pipe) waits here as batches, not in memory. The first failure sticks, so writers need not
 * check.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

struct scratch {
    bool opened;
    int fd;
    uint64_t size;
    int failure; /* an errno */
};

/* Returns where the bytes went. */
uint64_t scratch_append(struct scratch *scratch, const void *data, size_t size);
int scratch_read(struct scratch *scratch, uint64_t offset, void *data, size_t size,
                 struct error *err);
int scratch_check(const struct scratch *scratch, struct error *err);
void scratch_release(struct scratch *scratch);
