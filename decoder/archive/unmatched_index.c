#include "decoder/archive/unmatched_index.h"

/* An agent's heartbeat reaches a day at most, and data that is later than that is rare. */
#define KEPT_NS (2 * NS_PER_DAY)

struct unmatched_join {
    struct span span;
    struct unmatched unmatched;
};

/* A longer join that this lies within stays, and can only make the answer wider than it need be. */
void unmatched_index_write(struct archive *archive, struct span span,
                           const struct unmatched *unmatched)
{
    const struct map *hashes = &unmatched->hashes;
    struct database *db = archive->index;

    database_run(db, "DELETE FROM unmatched WHERE written_ns < ?", "i", time_now() - KEPT_NS);
    database_run(db, "DELETE FROM unmatched WHERE start_ns >= ?1 AND end_ns > ?1 AND end_ns <= ?2",
                 "s", span);

    sqlite3_stmt *insert = database_query(
        db, "INSERT INTO unmatched (start_ns, end_ns, written_ns, hashes) VALUES (?, ?, ?, ?)",
        "si", span, time_now());

    if (insert)
        sqlite3_bind_blob(insert, 4, unmatched->everything ? NULL : hashes->items ?: "",
                          (int)(hashes->count * hashes->item_size), SQLITE_TRANSIENT);
    database_next(db, insert);
}

static bool is_loaded(const struct unmatched_cache *cache, struct span span)
{
    return span_set_overlap(&cache->loaded, span);
}

static void load(struct archive *archive, struct unmatched_cache *cache, struct span span)
{
    sqlite3_stmt *row = database_query(
        archive->index,
        "SELECT start_ns, end_ns, hashes FROM unmatched WHERE end_ns > ? AND start_ns < ?", "s",
        span);

    while (database_next(archive->index, row)) {
        struct unmatched_join join = {column_span(row, 0), UNMATCHED_NONE};

        if (is_loaded(cache, join.span))
            continue;
        join.unmatched.everything = sqlite3_column_type(row, 2) == SQLITE_NULL;

        const char *hashes = sqlite3_column_blob(row, 2);
        const size_t size = join.unmatched.hashes.item_size;

        for (size_t at = 0; at + size <= (size_t)sqlite3_column_bytes(row, 2); at += size)
            map_obtain(&join.unmatched.hashes, hashes + at);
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
            if (unmatched_has(&it->unmatched, &addresses[i]))
                span_set_add(found, span_intersect(it->span, span));
    }
    span_set_add_all(found, &unknown);
    span_set_release(&unknown);
}

void unmatched_cache_release(struct unmatched_cache *cache)
{
    for (size_t i = 0; i < cache->count; i++)
        map_release(&cache->joins[i].unmatched.hashes);
    free(cache->joins);
    span_set_release(&cache->loaded);
}
