#include "decoder/archive/inbox.h"

#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/text.h"
#include "decoder/archive/archive.h"
#include "decoder/archive/upload_log.h"
#include "decoder/input/folder.h"
#include "decoder/input/record_batches.h"

#define CLAIMED_PREFIX ".claimed."

enum { CLAIMED_NAME_BYTES = 200 };

static bool is_the_collectors(const char *name)
{
    return !strcmp(name, ARCHIVE_BATCHES) || !strcmp(name, ARCHIVE_REJECTED) ||
           !strcmp(name, ARCHIVE_CONFIG) || strstr(name, ".sqlite");
}

void inbox_visit(const char *folder, inbox_visitor *visit, void *context)
{
    char *roots[] = {(char *)folder, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, folder_compare_names);

    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        const char *name = entry->fts_name;
        const bool at_top = entry->fts_level == 1;
        const bool claimed = entry->fts_info == FTS_F && text_starts_with(name, CLAIMED_PREFIX);

        if (entry->fts_level == 0 || (at_top && !strcmp(name, ARCHIVE_ACCEPTED)))
            continue;
        if (!claimed && (name[0] == '.' || (at_top && is_the_collectors(name)))) {
            fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_F) {
            const bool accepted =
                entry->fts_level == 2 && !strcmp(entry->fts_parent->fts_name, ARCHIVE_ACCEPTED);

            visit(context, &(struct inbox_file){
                               .path = entry->fts_path,
                               .name = name + (claimed ? strlen(CLAIMED_PREFIX) : 0),
                               .log_number = accepted ? upload_log_number(name) : 0,
                               .claimed = claimed,
                               .status = entry->fts_statp,
                           });
        }
    }
    if (walk)
        fts_close(walk);
}

char *inbox_claimed_path(const struct inbox_file *file)
{
    const size_t size = strlen(file->name);

    /* A long name keeps its end, which may say that it is a batch file. */
    return memory_printf("%.*s/" CLAIMED_PREFIX "%s", (int)(strrchr(file->path, '/') - file->path),
                         file->path, file->name + size - MIN_OF(size, (size_t)CLAIMED_NAME_BYTES));
}

/* Readers */

struct inbox_reading {
    struct batch_reader *reader;
    void (*upload)(struct inbox_reading *reading, const char *path, struct upload_cursor *cursor);
    void (*input)(struct inbox_reading *reading, struct input *input);

    struct span_set *times;
    int64_t margin_ns;

    struct catalog *catalog;
    struct span window;
};

static int open_waiting(const struct inbox_file *file)
{
    const int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
    char *claimed = inbox_claimed_path(file);
    int fd = open(file->path, flags);

    if (fd < 0)
        fd = open(claimed, flags);
    free(claimed);
    return fd;
}

static void read_waiting(void *context, const struct inbox_file *file)
{
    struct inbox_reading *reading = context;
    const int fd = open_waiting(file);
    struct upload_cursor cursor = {.fd = fd, .file_size = (uint64_t)file->status->st_size};
    struct error ignored; /* the collector reports it */
    struct input input;
    int status = -1;

    if (fd < 0)
        return;
    while (file->log_number && (status = upload_cursor_next(&cursor, &ignored)) > 0)
        reading->upload(reading, file->path, &cursor);

    /* A damaged log is a damaged batch file. */
    if (status < 0 &&
        input_open(&input, file->path, fd, cursor.file_size, reading->reader, &ignored) == 0) {
        if (input.kind == INPUT_BATCHES || input.kind == INPUT_RECORDS)
            reading->input(reading, &input);
        input_release(&input);
    }
    upload_cursor_release(&cursor);
    close(fd);
}

static void add_time(const struct inbox_reading *reading, struct span span)
{
    span_set_add(reading->times, span_intersect(span_widen(span, reading->margin_ns), ALL_TIME));
}

static void add_upload_time(struct inbox_reading *reading, const char *path,
                            struct upload_cursor *cursor)
{
    (void)path;
    add_time(reading, cursor->span);
}

static void add_batch_time(void *context, const struct input_batch *batch)
{
    const struct inbox_reading *reading = context;
    struct error ignored; /* the join reports damage */
    const struct loaded_batch *loaded =
        batch->counts->usage || batch->counts->counters
            ? batch_reader_load(reading->reader, batch->frame, batch->place, &ignored)
            : NULL;

    add_time(reading, batch_reach(batch->header, loaded));
}

static void ignore_damage(void *context, const char *message)
{
    (void)context, (void)message;
}

static void add_input_times(struct inbox_reading *reading, struct input *input)
{
    input_read(input, reading->reader,
               &(struct input_visitor){add_batch_time, ignore_damage, NULL, reading});
}

void inbox_add_times(const char *folder, int64_t margin_ns, struct span_set *times)
{
    struct names *names = names_new();
    struct inbox_reading reading = {batch_reader_new(names), add_upload_time, add_input_times,
                                    .times = times, .margin_ns = margin_ns};

    inbox_visit(folder, read_waiting, &reading);
    batch_reader_free(reading.reader);
    names_free(names);
}

static void add_upload(struct inbox_reading *reading, const char *path,
                       struct upload_cursor *cursor)
{
    struct bytes batches;
    struct error cause;

    if (!span_overlap(cursor->span, reading->window))
        return;
    if (upload_cursor_read(cursor, &batches, &cause) == 0)
        catalog_add_batch_bytes(reading->catalog, path, batches.data, batches.size);
    else
        warnings_add(reading->catalog->warnings, WARNING_DAMAGED_INPUT, "%s: %s", path,
                     cause.message);
}

static void add_input(struct inbox_reading *reading, struct input *input)
{
    catalog_add_input(reading->catalog, input, false, NULL, NULL);
}

void inbox_add_to_catalog(const char *folder, struct span window, struct catalog *catalog)
{
    inbox_visit(folder, read_waiting,
                &(struct inbox_reading){catalog->reader, add_upload, add_input, .catalog = catalog,
                                        .window = window});
}
