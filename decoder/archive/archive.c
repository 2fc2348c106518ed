#include "decoder/archive/archive.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/files.h"
#include "decoder/input/host_time.h"

/*
 * A batch that is dated over ten minutes ahead is kept and joined, but says nothing of how recently
 * its source spoke: that would hide a silence, and open the console, until that time came.
 */
#define REFUSE_THE_FUTURE(table)                                     \
    "DELETE FROM " table " WHERE start_ns > arrived_ns + 600e9;"     \
    "UPDATE " table " SET end_ns = max(start_ns + 1, arrived_ns)"    \
    "  WHERE end_ns > arrived_ns + 600e9;"                           \
    "CREATE TRIGGER " table "_of_the_future BEFORE INSERT ON " table \
    "  WHEN new.end_ns > new.arrived_ns + 600e9 BEGIN SELECT RAISE(IGNORE); END;"

/* Times are nanoseconds. An absent name is '', so that it can be part of a key. */
static const char *const upgrades[] = {
    "CREATE TABLE files (path TEXT PRIMARY KEY, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,"
    "  busy_start_ns INTEGER NOT NULL, busy_end_ns INTEGER NOT NULL, size INTEGER NOT NULL,"
    "  arrived_ns INTEGER NOT NULL, retired INTEGER NOT NULL DEFAULT 0);"
    "CREATE INDEX files_by_end ON files (end_ns);"
    /* The sequence numbers that have been stored, as ranges. */
    "CREATE TABLE runs (source TEXT, run INTEGER, first INTEGER, last INTEGER NOT NULL,"
    "  arrived_ns INTEGER NOT NULL, PRIMARY KEY (source, run, first)) WITHOUT ROWID;"
    "CREATE TABLE feeds (kind INTEGER, name TEXT, point TEXT, site TEXT, start_ns INTEGER NOT NULL,"
    "  end_ns INTEGER NOT NULL, interval_ns INTEGER NOT NULL, stopped INTEGER NOT NULL,"
    "  arrived_ns INTEGER NOT NULL, PRIMARY KEY (kind, name, point)) WITHOUT ROWID;"
    "CREATE TABLE claims (address BLOB, host TEXT, start_ns INTEGER NOT NULL,"
    "  end_ns INTEGER NOT NULL, arrived_ns INTEGER NOT NULL, PRIMARY KEY (address, host))"
    "  WITHOUT ROWID;"
    /* The whole minutes that usage records span, where that is more than one. */
    "CREATE TABLE usage_spans (end_ns INTEGER, start_ns INTEGER, arrived_ns INTEGER NOT NULL,"
    "  PRIMARY KEY (end_ns, start_ns)) WITHOUT ROWID;"
    "CREATE TABLE times (list TEXT, start_ns INTEGER, end_ns INTEGER NOT NULL,"
    "  PRIMARY KEY (list, start_ns)) WITHOUT ROWID;",

    /* The wall clock when the collector last ran. */
    "CREATE TABLE clock (id INTEGER PRIMARY KEY, seen_ns INTEGER NOT NULL);"
    /* For each hour, the joins that started in it, and the rollups' generation after the last. */
    "CREATE TABLE joins (hour INTEGER PRIMARY KEY, start_ns INTEGER NOT NULL,"
    "  end_ns INTEGER NOT NULL, generation INTEGER NOT NULL);" REFUSE_THE_FUTURE("feeds")
        REFUSE_THE_FUTURE("claims"),

    /* Which batch first had each id, with that record's span; and where ids came again. */
    "CREATE TABLE record_ids (id INTEGER PRIMARY KEY, batch INTEGER NOT NULL,"
    "  start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, arrived_ns INTEGER NOT NULL);"
    "CREATE INDEX record_ids_by_arrival ON record_ids (arrived_ns);"
    "CREATE TABLE repeated_ids (end_ns INTEGER, start_ns INTEGER, id INTEGER,"
    "  batch INTEGER NOT NULL, arrived_ns INTEGER NOT NULL, PRIMARY KEY (end_ns, start_ns, id))"
    "  WITHOUT ROWID;"
    "CREATE INDEX repeated_ids_by_arrival ON repeated_ids (arrived_ns);",

    /* For each join, the hashes of the addresses that it left unmatched; NULL for too many. */
    "CREATE TABLE unmatched (start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,"
    "  written_ns INTEGER NOT NULL, hashes BLOB);"
    "CREATE INDEX unmatched_by_end ON unmatched (end_ns);"
    "CREATE INDEX unmatched_by_age ON unmatched (written_ns);"

    /* Time between two batches of an agent or a poller. It is a gap unless nothing is missing. */
    "CREATE TABLE silences (kind INTEGER, name TEXT, start_ns INTEGER, end_ns INTEGER NOT NULL,"
    "  is_gap INTEGER NOT NULL, arrived_ns INTEGER NOT NULL, PRIMARY KEY (kind, name, start_ns))"
    "  WITHOUT ROWID;"
    "CREATE INDEX silences_by_end ON silences (end_ns);"

    /* How late the records of a router's exports have lately come. */
    "CREATE TABLE lateness (link TEXT, point TEXT, late_ns INTEGER NOT NULL,"
    "  PRIMARY KEY (link, point)) WITHOUT ROWID;",
};

static const char *const time_lists[] = {[TIME_PENDING] = "pending",
                                         [TIME_EXPIRED] = "expired",
                                         [TIME_OUTDATED] = "outdated",
                                         [TIME_SKIPPED] = "skipped",
                                         [TIME_COUNTED] = "counted"};

char *archive_path(const struct archive *archive, const char *relative)
{
    return memory_printf("%s/%s", archive->folder, relative);
}

int archive_open(struct archive *archive, const char *folder, const struct config *config,
                 bool writes, struct error *err)
{
    *archive = (struct archive){.folder = memory_strdup(folder), .config = config};

    char *batches = archive_path(archive, ARCHIVE_BATCHES),
         *index = archive_path(archive, ARCHIVE_INDEX);
    archive->lock = open(batches, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (archive->lock < 0 || (!writes && flock(archive->lock, LOCK_SH) < 0))
        error_format(err, "cannot open %s: %m", batches);
    else
        archive->index = database_open(
            index, &(struct schema){upgrades, COUNT_OF(upgrades), .oldest_readable = 1}, writes,
            err);
    free(batches);
    free(index);
    if (archive->index)
        return 0;
    archive_close(archive);
    return -1;
}

void archive_close(struct archive *archive)
{
    database_close(archive->index);
    if (archive->folder && archive->lock >= 0)
        close(archive->lock);
    span_set_release(&archive->lost);
    free(archive->folder);
    *archive = (struct archive){0};
}

bool archive_has_config(const char *folder, const struct config *config)
{
    char *path = memory_printf("%s/" ARCHIVE_CONFIG, folder);
    struct file_content saved = {0};
    struct error unreadable;
    const bool same = file_read(path, &saved, &unreadable) == 0 &&
                      saved.size == config->text_size &&
                      !memcmp(saved.data, config->text, saved.size);

    file_content_release(&saved);
    free(path);
    return same;
}

void archive_list_file(struct archive *archive, const struct archived_file *file)
{
    database_run(archive->index, "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, 0)",
                 "tssii", file->path, file->span, file->busy, (int64_t)file->size,
                 file->arrived_ns);
}

void archive_retire_file(struct archive *archive, const char *path)
{
    database_run(archive->index, "UPDATE files SET retired = 1 WHERE path = ?", "t", path);
}

int archive_write_batches(struct archive *archive, const char *folder, struct archived_file file,
                          const void *data, struct error *err)
{
    char *full_folder = archive_path(archive, folder);
    char *path = memory_printf("%s/%08x%08x" BATCH_SUFFIX, folder, arc4random(), arc4random());
    const int result =
        file_publish(full_folder, path + strlen(folder) + 1, data, file.size, true, err);

    file.path = path;
    if (result == 0) {
        archive_list_file(archive, &file);
        archive->new_files = archive->new_files ? archive->new_files : names_new();
        names_add(archive->new_files, path);
    }
    free(full_folder);
    free(path);
    return result;
}

int archive_commit_files(struct archive *archive, int result, struct error *err)
{
    /* After a sync that failed, the commit may yet turn out to have reached the disk. */
    bool listed = result == 0 && (result = database_check(archive->index, err)) == 0;

    if (listed && (result = database_commit(archive->index, err)) < 0)
        listed = database_failure_code(archive->index) != SQLITE_FULL;
    database_rollback(archive->index);
    for (name_id id = 1; !listed && archive->new_files && id < names_count(archive->new_files);
         id++) {
        char *path = archive_path(archive, names_text(archive->new_files, id));

        unlink(path);
        free(path);
    }
    names_free(archive->new_files);
    archive->new_files = NULL;
    return result;
}

void archive_read_times(struct archive *archive, enum time_list list, struct span_set *set)
{
    database_collect_spans(archive->index,
                           database_query(archive->index,
                                          "SELECT start_ns, end_ns FROM times WHERE list = ?", "t",
                                          time_lists[list]),
                           set);
}

void archive_subtract_times(struct archive *archive, enum time_list list, struct span_set *set)
{
    struct span_set listed = {0};

    if (set->count)
        archive_read_times(archive, list, &listed);
    span_set_remove_all(set, &listed);
    span_set_release(&listed);
}

void archive_note_join(struct archive *archive, struct span span, int64_t generation)
{
    database_run(archive->index,
                 "INSERT INTO joins VALUES (?1, ?2, ?3, ?4) ON CONFLICT (hour) DO UPDATE SET "
                 "start_ns = min(start_ns, ?2), end_ns = max(end_ns, ?3), "
                 "generation = max(generation, ?4)",
                 "isi", span.start_ns / NS_PER_HOUR, span, generation);
}

/* Takes `before` apart. */
static void note_joins(struct archive *archive, struct span_set *before,
                       const struct span_set *after)
{
    span_set_remove_all(before, after);
    archive_subtract_times(archive, TIME_EXPIRED, before);
    for (size_t i = 0; i < before->count; i++)
        archive_note_join(archive, before->spans[i], database_rollups_generation());
}

/* What is unchanged is not written, so that a full disk fails as little as it can. */
void archive_write_times(struct archive *archive, enum time_list list, const struct span_set *set)
{
    struct span_set old = {0};

    archive_read_times(archive, list, &old);
    if (old.count != set->count ||
        (old.count && memcmp(old.spans, set->spans, old.count * sizeof *old.spans) != 0)) {
        database_run(archive->index, "DELETE FROM times WHERE list = ?", "t", time_lists[list]);
        for (size_t i = 0; i < set->count; i++)
            database_run(archive->index, "INSERT INTO times VALUES (?, ?, ?)", "ts",
                         time_lists[list], set->spans[i]);
        if (list == TIME_PENDING)
            note_joins(archive, &old, set);
    }
    span_set_release(&old);
}

void archive_split_by_expiry(struct archive *archive, const struct span_set *time,
                             struct span_set *joinable, struct span_set *expired)
{
    if (!time->count)
        return;

    struct span_set gone = {0}, kept = {0};
    span_set_add(&kept, span_round_out(database_span(archive->index,
                                                     "SELECT min(start_ns), max(end_ns) FROM files "
                                                     "WHERE NOT retired",
                                                     ""),
                                       NS_PER_MINUTE));
    archive_read_times(archive, TIME_EXPIRED, &gone);
    span_set_remove_all(&kept, &gone);
    for (size_t i = 0; i < time->count; i++) {
        span_set_add_common(joinable, &kept, time->spans[i]);
        span_set_add_common(expired, &gone, time->spans[i]);
    }
    span_set_release(&gone);
    span_set_release(&kept);
}

int64_t archive_margin_ns(struct archive *archive)
{
    const int64_t interval_ns = database_number(archive->index, HOST_SLOT_NS,
                                                "SELECT max(interval_ns) FROM feeds WHERE kind = ?",
                                                "i", (int64_t)SOURCE_PROBE);
    const int64_t spread_ns = database_number(
        archive->index, 0, "SELECT ? FROM feeds WHERE point GLOB '" EXPORT_POINT "*' LIMIT 1", "i",
        SPREAD_MAX_NS);

    /* The interval's own length, and then its neighbour, the skew or a router's spread. */
    return interval_ns + MAX_OF(MAX_OF(interval_ns, spread_ns), archive->config->clock_skew_ns);
}

int64_t archive_first_probed_ns(struct archive *archive)
{
    return MAX_OF(database_number(archive->index, TIME_MAX,
                                  "SELECT min(start_ns) FROM feeds WHERE kind = ?", "i",
                                  (int64_t)SOURCE_PROBE),
                  1);
}

struct span archive_counted_span(struct archive *archive)
{
    return database_span(archive->index, "SELECT start_ns, end_ns FROM times WHERE list = ?", "t",
                         time_lists[TIME_COUNTED]);
}

/* From when hosts may first count to when they last may. */
static struct span find_hosts_extent(struct archive *archive, struct span probed)
{
    struct span heard = archive_counted_span(archive);

    if (span_length(probed) && !(archive->config && archive->config->host_counts))
        heard.end_ns = MIN_OF(heard.end_ns, time_floor(probed.start_ns, NS_PER_MINUTE));
    return span_length(heard) ? heard : (struct span){0};
}

/* An index that was made again knows of the sources of expired time only that there were some. */
struct span archive_extent(struct archive *archive)
{
    const struct span probed =
        database_span(archive->index, "SELECT min(start_ns), max(end_ns) FROM feeds WHERE kind = ?",
                      "i", (int64_t)SOURCE_PROBE);
    const struct span heard = span_hull(probed, find_hosts_extent(archive, probed));
    const struct span expired = database_span(
        archive->index,
        "SELECT min(start_ns), max(end_ns) FROM times WHERE list = 'expired' AND end_ns <= ?", "i",
        span_length(heard) ? heard.start_ns : time_now());

    return span_hull(heard, expired);
}

int64_t archive_probe_interval_ns(struct archive *archive)
{
    sqlite3_stmt *row =
        database_query(archive->index,
                       "SELECT DISTINCT interval_ns FROM feeds WHERE kind = ?1 AND interval_ns > 0 "
                       "AND end_ns + ?2 > (SELECT max(end_ns) FROM feeds WHERE kind = ?1)",
                       "ii", (int64_t)SOURCE_PROBE, NS_PER_HOUR);
    int64_t common_ns = 0;

    while (database_next(archive->index, row)) {
        const int64_t interval_ns = sqlite3_column_int64(row, 0);

        common_ns = common_interval_ns(common_ns ?: interval_ns, interval_ns);
    }
    return common_ns;
}

uint64_t archive_bytes_within(struct archive *archive, struct span span)
{
    return (uint64_t)database_number(
        archive->index, 0,
        "SELECT sum(size) FROM files WHERE end_ns > ? AND start_ns < ? AND NOT retired", "s", span);
}

struct span archive_joinable_extent(struct archive *archive)
{
    const struct span heard =
        database_span(archive->index, "SELECT min(start_ns), max(end_ns) FROM feeds", "");
    const struct span busy = database_span(archive->index,
                                           "SELECT min(busy_start_ns), max(busy_end_ns) FROM files "
                                           "WHERE busy_end_ns > busy_start_ns AND NOT retired",
                                           "");
    const struct span extent = span_hull(span_hull(archive_extent(archive), heard),
                                         span_hull(busy, archive_counted_span(archive)));

    return (struct span){time_floor(extent.start_ns, NS_PER_MINUTE), extent.end_ns};
}

void archive_read_filed_time(struct archive *archive, struct span within, struct span_set *minutes)
{
    sqlite3_stmt *row =
        database_query(archive->index,
                       "SELECT busy_start_ns, busy_end_ns FROM files WHERE end_ns > ? "
                       "AND start_ns < ? AND NOT retired ORDER BY end_ns",
                       "s", within);

    while (database_next(archive->index, row))
        span_set_add(minutes,
                     span_intersect(span_round_out(column_span(row, 0), NS_PER_MINUTE), within));
}
