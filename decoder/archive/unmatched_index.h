/* What joins have left unmatched (join/unmatched.h), kept so that late data can be held against it.
 */
#pragma once

#include "decoder/archive/archive.h"
#include "decoder/join/unmatched.h"

/* Within the index's transaction: the join of that time is done. */
void unmatched_index_write(struct archive *archive, struct span span,
                           const struct unmatched *unmatched);

/* The joins that one filing has looked at. Starts zeroed. */
struct unmatched_cache {
    struct span_set loaded;
    struct unmatched_join *joins;
    size_t count, capacity;
};

/* Adds the part of `span` in which one of the addresses was unmatched, or nobody knows any more. */
void unmatched_index_find(struct archive *archive, struct unmatched_cache *cache, struct span span,
                          const struct addr *addresses, size_t count, struct span_set *found);

void unmatched_cache_release(struct unmatched_cache *cache);
