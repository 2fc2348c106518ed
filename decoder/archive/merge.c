#include "decoder/archive/merge.h"

#include <stdlib.h>

#include "common/files.h"

enum {
    LARGE_BYTES = 8 << 20, /* a file of this size is never merged */
    GROUPS_AT_ONCE = 8,
    FILES_AT_ONCE = 2000,
    GROUP_BYTES_MAX = 32 << 20, /* at once */
};

/* Late batches would have their neighbours merged again and again. */
#define REST_NS NS_PER_MINUTE

/* Files are merged with others of their folder that start in the same step of time. */
static const struct merge_rule {
    int64_t step_ns;
    int64_t under_bytes, span_max_ns; /* which files */
    int64_t impatient_count;          /* so many do not wait until they have rested */
    uint64_t merged_bytes;            /* about the largest result */
} rules[] = {
    /* Tiny files cost little to read, whatever time they hold. */
    {TIME_MAX, 256 << 10, INT64_MAX, 32, 512 << 10},

    /* Others only within their minute, and once the joins of its intervals are over. */
    {NS_PER_MINUTE, LARGE_BYTES, 2 * NS_PER_MINUTE, INT64_MAX, 32 << 20},
};

#define FOLDER_SQL "rtrim(path, replace(path, '/', ''))" /* with its last slash */
#define MERGEABLE_SQL \
    "size < ?2 AND end_ns - start_ns <= ?3 AND NOT retired AND path GLOB '*" BATCH_SUFFIX "'"

struct merged_batch {
    struct batch_identity identity;
    uint64_t offset, size;
};

struct merger {
    struct archive *archive;
    struct batch_reader *reader;
    struct map seen;
    char *frames;
    size_t capacity;
    struct archived_file file;

    /* The current source */
    struct file_content source;
    uint64_t copied_upto;
    bool damaged;
};

/* A crash between a merge and its commit leaves copies, which the next merge drops. */
static void on_batch(void *context, const struct batch_header *header,
                     const struct batch_counts *counts, struct batch_place place)
{
    struct merger *merger = context;
    const struct batch_identity identity = batch_identity_of(header);
    const char *frame = (const char *)merger->source.data + place.offset;

    (void)counts;
    if (place.offset < merger->copied_upto)
        return;
    merger->copied_upto = place.offset + place.size;

    /* Of two that differ, one may be damaged, and only a reader finds out which. */
    struct merged_batch *first = map_obtain(&merger->seen, &identity);
    if (first->size == place.size && !memcmp(merger->frames + first->offset, frame, place.size))
        return;
    *first = (struct merged_batch){identity, merger->file.size, place.size};
    merger->frames =
        memory_reserve(merger->frames, &merger->capacity, merger->file.size + place.size, 1);
    memcpy(merger->frames + merger->file.size, frame, place.size);
    merger->file.size += place.size;
}

/* Damage found this late is left for readers to report, with the bytes as they are. */
static void on_damage(void *context, const char *message)
{
    struct merger *merger = context;

    (void)message;
    merger->damaged = true;
}

static int merge_in(struct merger *merger, sqlite3_stmt *row, struct error *err)
{
    char *path = archive_path(merger->archive, column_text(row, 0));
    const int result = file_read(path, &merger->source, err);

    free(path);
    if (result < 0)
        return -1;
    merger->copied_upto = 0;
    merger->damaged = merger->source.size != (uint64_t)sqlite3_column_int64(row, 6);
    batch_reader_scan(merger->reader, merger->source.data, merger->source.size,
                      &(struct batch_visitor){on_batch, on_damage, merger});
    file_content_release(&merger->source);
    merger->file.span = span_hull(merger->file.span, column_span(row, 1));
    merger->file.busy = span_hull(merger->file.busy, column_span(row, 3));
    merger->file.arrived_ns = MAX_OF(merger->file.arrived_ns, sqlite3_column_int64(row, 5));

    /* A damaged file stays, and is called large so that it is not merged again. */
    if (merger->damaged)
        database_run(merger->archive->index, "UPDATE files SET size = ? WHERE path = ?", "it",
                     (int64_t)LARGE_BYTES, column_text(row, 0));
    else
        archive_retire_file(merger->archive, column_text(row, 0));
    return 0;
}

static int write_merged(struct merger *merger, const char *folder, struct error *err)
{
    const struct archived_file file = merger->file;

    merger->file = (struct archived_file){0};
    map_clear(&merger->seen);
    return file.size ? archive_write_batches(merger->archive, folder, file, merger->frames, err)
                     : 0;
}

static int merge_group(struct merger *merger, const struct merge_rule *rule, const char *slashed,
                       int64_t step, struct error *err)
{
    struct database *db = merger->archive->index;
    char *folder = memory_printf("%.*s", (int)strlen(slashed) - 1, slashed);
    sqlite3_stmt *row = database_query(
        db,
        "SELECT path, start_ns, end_ns, busy_start_ns, busy_end_ns, arrived_ns, size FROM files "
        "WHERE path > ?4 || '/' AND path < ?4 || '0' AND " FOLDER_SQL " = ?4 || '/' "
        "AND start_ns / ?1 = ?5 AND " MERGEABLE_SQL " ORDER BY start_ns, arrived_ns LIMIT ?6",
        "iiitii", rule->step_ns, rule->under_bytes, rule->span_max_ns, folder, step,
        (int64_t)FILES_AT_ONCE);
    uint64_t written = 0;
    int result = 0;

    while (database_next(db, row)) {
        if (result < 0 || written >= GROUP_BYTES_MAX)
            continue;
        result = merge_in(merger, row, err);
        if (result == 0 && merger->file.size >= rule->merged_bytes) {
            written += merger->file.size;
            result = write_merged(merger, folder, err);
        }
    }
    if (result == 0)
        result = write_merged(merger, folder, err);
    free(folder);
    return result;
}

static int apply_rule(struct merger *merger, const struct merge_rule *rule, struct error *err)
{
    struct database *db = merger->archive->index;
    sqlite3_stmt *row = database_query(
        db,
        "SELECT " FOLDER_SQL ", start_ns / ?1 FROM files WHERE " MERGEABLE_SQL " GROUP BY 1, 2 "
        "HAVING count(*) >= ?4 OR (count(*) > 1 AND max(arrived_ns) < ?5) "
        "ORDER BY count(*) DESC LIMIT ?6",
        "iiiiii", rule->step_ns, rule->under_bytes, rule->span_max_ns, rule->impatient_count,
        time_now() - REST_NS, (int64_t)GROUPS_AT_ONCE);
    int result = 0;

    while (database_next(db, row))
        if (result == 0)
            result =
                merge_group(merger, rule, column_text(row, 0), sqlite3_column_int64(row, 1), err);
    return result;
}

int merge_small_files(struct archive *archive, struct error *err)
{
    struct names *names = names_new();
    struct merger merger = {archive, batch_reader_new(names),
                            .seen = MAP_OF(struct merged_batch, identity)};
    int result = 0;

    for (size_t i = 0; i < COUNT_OF(rules) && result == 0; i++)
        result = apply_rule(&merger, &rules[i], err);
    free(merger.frames);
    map_release(&merger.seen);
    batch_reader_free(merger.reader);
    names_free(names);
    return result;
}
