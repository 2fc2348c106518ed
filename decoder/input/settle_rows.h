/* The part of settling that looks into batches: the times, ids and local addresses of records. */
#pragma once

#include "decoder/input/catalog.h"

/* An item of catalog->record_ids. */
struct id_owner {
    uint64_t record_key, batch_key;
    bool counted;
};

/* Fills the catalog's counters and row indexes. Its batches must not move afterwards. */
void settle_rows(struct catalog *catalog);
