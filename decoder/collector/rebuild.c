#include "decoder/collector/rebuild.h"

#include <stdlib.h>

#include "common/files.h"
#include "common/log.h"

struct verification {
    struct batch_reader *scanner, *loader;
    struct file_content file;
    bool damaged;
    struct error damage;
};

static void on_damage(void *context, const char *message)
{
    struct verification *verification = context;

    verification->damaged = true;
    error_format(&verification->damage, "%s", message);
}

static void on_batch(void *context, const struct batch_header *header,
                     const struct batch_counts *counts, struct batch_place place)
{
    struct verification *verification = context;
    const char *frame = (const char *)verification->file.data + place.offset;

    (void)header, (void)counts;
    if (!batch_reader_load(verification->loader, frame, place, &verification->damage))
        verification->damaged = true;
}

/* A file that was cut between two batches shows it only by its size. */
static bool is_sound(const char *path, uint64_t listed_size, struct error *damage)
{
    struct verification verification = {0};

    if (file_read(path, &verification.file, damage) < 0)
        return false;

    struct names *names = names_new();
    verification.scanner = batch_reader_new(names);
    verification.loader = batch_reader_new(names);
    if (verification.file.size < listed_size)
        on_damage(&verification, "it is shorter than it was");
    else if (strstr(basename(path), BATCH_SUFFIX))
        batch_reader_scan(verification.scanner, verification.file.data, verification.file.size,
                          &(struct batch_visitor){on_batch, on_damage, &verification});
    if (verification.damaged)
        error_format(damage, "%s: %s", path, verification.damage.message);
    file_content_release(&verification.file);
    batch_reader_free(verification.scanner);
    batch_reader_free(verification.loader);
    names_free(names);
    return !verification.damaged;
}

static void remove_damaged_time(struct archive *archive, struct span_set *time)
{
    const int64_t margin_ns = archive_margin_ns(archive);
    sqlite3_stmt *row = database_query(
        archive->index, "SELECT path, start_ns, end_ns, size FROM files WHERE NOT retired", "");
    char text[SPAN_TEXT_SIZE];
    struct error damage;

    while (database_next(archive->index, row)) {
        const struct span span = span_round_out(
            span_intersect(span_widen(column_span(row, 1), margin_ns), ALL_TIME), NS_PER_MINUTE);
        char *path = archive_path(archive, column_text(row, 0));

        if (!is_sound(path, (uint64_t)sqlite3_column_int64(row, 3), &damage)) {
            log_error("%s; the rollups of %s stay as they are: send its batches again, and rebuild",
                      damage.message, span_format(span, text));
            span_set_remove(time, span);
        }
        free(path);
    }
}

int rebuild_begin(struct archive *archive, struct error *err)
{
    struct span_set sound = {0}, pending = {0}, expired = {0};

    log_info("verifying the stored batches, to join them again");
    span_set_add(&sound, ALL_TIME);
    remove_damaged_time(archive, &sound);
    database_begin(archive->index);
    archive_read_times(archive, TIME_PENDING, &pending);
    archive_split_by_expiry(archive, &sound, &pending, &expired);
    archive_write_times(archive, TIME_PENDING, &pending);
    span_set_release(&sound);
    span_set_release(&pending);
    span_set_release(&expired);
    return database_commit(archive->index, err);
}
