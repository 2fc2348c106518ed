/*
 * What the batch files cannot tell a new index: which time has expired, and how far the databases
 * had come.
 */
#pragma once

#include "decoder/archive/archive.h"

#define EXPIRY_RECORD_FILE ".expired"

struct expiry_record {
    int64_t index_generation, rollups_generation;
    struct span_set expired;
};

/* One that is absent or damaged reads as empty. */
void expiry_record_read(const char *folder, struct expiry_record *record);

/* From the index, unless that is as it was at the last call. */
int expiry_record_write(struct archive *archive, struct error *err);
