#include "decoder/archive/unmatched_index.h"

#include <stdlib.h>

/* A join is written after its batches came, so with their retention its row outlasts them. */
#define KEPT_LONGER_NS NS_PER_DAY

struct unmatched_join {
    struct span span;
    bool everything;
    uint32_t *hashes; /* in order */
    size_t count;
};

static int compare_hashes(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static uint32_t *copy_hashes(const void *hashes, size_t count)
{
    uint32_t *copy = memory_alloc(count + 1, sizeof *copy);

    return count ? memcpy(copy, hashes, count * sizeof *copy) : copy;
}

/* A longer join that this lies within stays, and can only make the answer wider than it need be. */
void unmatched_index_write(struct archive *archive, struct span span,
                           const struct unmatched *unmatched)
{
    const size_t count = unmatched->hashes.count;
    uint32_t *hashes = copy_hashes(unmatched->hashes.items, count);
    struct database *db = archive->index;

    qsort(hashes, count, sizeof *hashes, compare_hashes);
    database_run(db, "DELETE FROM unmatched WHERE written_ns < ?", "i",
                 time_now() - KEPT_LONGER_NS - archive->config->keep_batches_ns);
    database_run(db, "DELETE FROM unmatched WHERE start_ns >= ?1 AND end_ns > ?1 AND end_ns <= ?2",
                 "s", span);

    sqlite3_stmt *insert = database_query(
        db, "INSERT INTO unmatched (start_ns, end_ns, written_ns, hashes) VALUES (?, ?, ?, ?)",
        "si", span, time_now());

    if (insert)
        sqlite3_bind_blob(insert, 4, unmatched->everything ? NULL : hashes,
                          (int)(count * sizeof *hashes), SQLITE_TRANSIENT);
    database_next(db, insert);
    free(hashes);
}

static void load(struct archive *archive, struct unmatched_cache *cache, struct span span)
{
    sqlite3_stmt *row = database_query(
        archive->index,
        "SELECT start_ns, end_ns, hashes FROM unmatched WHERE end_ns > ? AND start_ns < ?", "s",
        span);

    while (database_next(archive->index, row)) {
        struct unmatched_join join = {.span = column_span(row, 0)};

        if (span_set_overlap(&cache->loaded, join.span))
            continue;
        join.everything = sqlite3_column_type(row, 2) == SQLITE_NULL;
        join.count = (size_t)sqlite3_column_bytes(row, 2) / sizeof *join.hashes;
        join.hashes = copy_hashes(sqlite3_column_blob(row, 2), join.count);
        cache->joins =
            memory_reserve(cache->joins, &cache->capacity, cache->count + 1, sizeof join);
        cache->joins[cache->count++] = join;
    }
    span_set_add(&cache->loaded, span);
}

void unmatched_index_find(struct archive *archive, struct unmatched_cache *cache, struct span span,
                          const struct addr *addresses, size_t count, struct span_set *found)
{
    struct span_set unknown = {0};

    if (span_set_overlap(&cache->loaded, span) < span_length(span))
        load(archive, cache, span);
    span_set_add(&unknown, span);
    for (const struct unmatched_join *it = cache->joins; it < cache->joins + cache->count; it++) {
        if (!span_overlap(it->span, span))
            continue;
        span_set_remove(&unknown, it->span);
        for (size_t i = 0; i < count; i++)
            if (it->everything || bsearch(&(uint32_t){unmatched_hash(&addresses[i])}, it->hashes,
                                          it->count, sizeof *it->hashes, compare_hashes))
                span_set_add(found, span_intersect(it->span, span));
    }
    span_set_add_all(found, &unknown);
    span_set_release(&unknown);
}

void unmatched_cache_release(struct unmatched_cache *cache)
{
    for (size_t i = 0; i < cache->count; i++)
        free(cache->joins[i].hashes);
    free(cache->joins);
    span_set_release(&cache->loaded);
}
