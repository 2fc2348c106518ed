/*
 * Records travel in parcels, with the positions that they reach. A position is saved only once its
 * parcel is in a batch. A crash between the two repeats records, whose ids the decoder knows.
 */
#include "agent/usage.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/usage_log.h"
#include "common/files.h"
#include "common/hash.h"
#include "common/log.h"
#include "common/memory.h"
#include "proto/text_records.h"

enum { PARCEL_BYTES_MAX = 16 << 20, TICK_US = 100000 };

struct parcel {
    struct names *names;
    struct usage_record *records;
    size_t count, capacity, text_bytes;
};

struct source {
    struct usage_log *log;
    char *position_path;
    struct usage_position read, lent, written;
};

struct usage_feed {
    struct source *sources;
    size_t source_count;
    pthread_t thread;
    atomic_bool stopping, must_save;
    pthread_mutex_t lock; /* of `filling` and the positions; never held while a file is used */
    struct parcel filling, lent;
    struct usage_record *rows; /* `lent`, in the batch's names */
};

static bool take_line(void *context, const char *path, uint64_t number, char *line, size_t size)
{
    struct usage_feed *feed = context;
    struct parcel *parcel = &feed->filling;
    struct text_record record;
    struct error err;
    int status = 0;

    pthread_mutex_lock(&feed->lock);
    const bool has_room = parcel->text_bytes < PARCEL_BYTES_MAX;
    if (has_room) {
        parcel->text_bytes += size + 1;
        status = text_record_parse(line, size, parcel->names, &record, &err);
    }
    if (status > 0 && record.type != RECORD_USAGE)
        status = error_set(&err, "only records of the type usage belong here");
    if (status > 0) {
        parcel->records = memory_reserve(parcel->records, &parcel->capacity, parcel->count + 1,
                                         sizeof record.usage);
        parcel->records[parcel->count++] = record.usage;
    }
    pthread_mutex_unlock(&feed->lock);
    if (status < 0)
        log_warning("%s:%" PRIu64 ": %s", path, number, err.message);
    return has_room;
}

static bool load_position(const char *path, struct usage_position *position)
{
    FILE *in = fopen(path, "re");

    if (!in)
        return false;

    const bool sound =
        fread(position, sizeof *position, 1, in) == 1 && position->count <= USAGE_FILES_MAX;
    fclose(in);
    if (!sound)
        log_warning("%s is damaged, so its usage log is read from the top", path);
    return sound;
}

static void save_position(const char *path, const struct usage_position *position)
{
    const char *name = strrchr(path, '/') + 1;
    char *folder = memory_printf("%.*s", (int)(name - 1 - path), path);
    struct error err;

    if (file_publish(folder, name, position, sizeof *position, false, &err) < 0)
        log_warning("%s", err.message);
    free(folder);
}

static void save_positions(struct usage_feed *feed)
{
    if (!atomic_exchange(&feed->must_save, false))
        return;
    for (size_t i = 0; i < feed->source_count; i++) {
        pthread_mutex_lock(&feed->lock);
        const struct usage_position position = feed->sources[i].written;
        pthread_mutex_unlock(&feed->lock);
        save_position(feed->sources[i].position_path, &position);
    }
}

static void read_logs(struct usage_feed *feed)
{
    for (size_t i = 0; i < feed->source_count; i++) {
        struct usage_position position;

        usage_log_read(feed->sources[i].log, take_line, feed, &position);
        pthread_mutex_lock(&feed->lock);
        feed->sources[i].read = position;
        pthread_mutex_unlock(&feed->lock);
    }
}

static void *follow(void *context)
{
    struct usage_feed *feed = context;

    while (!feed->stopping) {
        read_logs(feed);
        save_positions(feed);
        usleep(TICK_US);
    }
    read_logs(feed);
    return NULL;
}

static void finish_reading(struct usage_feed *feed)
{
    if (!atomic_exchange(&feed->stopping, true))
        pthread_join(feed->thread, NULL);
}

struct usage_feed *usage_feed_start(const struct argument_list *paths, const char *spool,
                                    const char *host)
{
    if (!paths->count)
        return NULL;

    struct usage_feed *feed = memory_alloc(1, sizeof *feed);
    feed->sources = memory_alloc(paths->count, sizeof *feed->sources);
    feed->source_count = paths->count;
    feed->filling.names = names_new();
    pthread_mutex_init(&feed->lock, NULL);
    for (size_t i = 0; i < paths->count; i++) {
        struct source *source = &feed->sources[i];
        const char *path = paths->items[i];
        const uint64_t id = hash_bytes(path, strlen(path), hash_bytes(host, strlen(host), 0));

        source->position_path = memory_printf("%s/.usage-%016" PRIx64, spool, id);
        if (!load_position(source->position_path, &source->read))
            source->read = (struct usage_position){.complete_ns = usage_log_now()};
        source->log = usage_log_new(path, &source->read);
    }
    /* A thread is refused only for want of memory or the like. */
    memory_checked(pthread_create(&feed->thread, NULL, follow, feed) == 0 ? feed : NULL);
    return feed;
}

void usage_feed_lend(struct usage_feed *feed, bool last, struct names *names,
                     struct batch_rows *rows)
{
    if (!feed)
        return;
    if (last)
        finish_reading(feed);
    if (!feed->lent.names) {
        pthread_mutex_lock(&feed->lock);
        feed->lent = feed->filling;
        feed->filling = (struct parcel){.names = names_new()};
        for (size_t i = 0; i < feed->source_count; i++)
            feed->sources[i].lent = feed->sources[i].read;
        pthread_mutex_unlock(&feed->lock);
    }
    feed->rows = memory_resize(feed->rows, feed->lent.count + 1, sizeof *feed->rows);
    for (size_t i = 0; i < feed->lent.count; i++) {
        struct usage_record *row = &feed->rows[i];
        name_id *ids[] = {&row->service, &row->src_site, &row->dst_site, &row->user, &row->dataset};

        *row = feed->lent.records[i];
        for (size_t k = 0; k < COUNT_OF(ids); k++)
            *ids[k] = names_add(names, names_text(feed->lent.names, *ids[k]));
    }
    rows->usage = feed->rows;
    rows->usage_count = feed->lent.count;
}

static void empty_parcel(struct parcel *parcel)
{
    if (parcel->names)
        names_free(parcel->names);
    free(parcel->records);
    *parcel = (struct parcel){0};
}

void usage_feed_confirm(struct usage_feed *feed)
{
    if (!feed)
        return;
    empty_parcel(&feed->lent);
    pthread_mutex_lock(&feed->lock);
    for (size_t i = 0; i < feed->source_count; i++)
        feed->sources[i].written = feed->sources[i].lent;
    pthread_mutex_unlock(&feed->lock);
    feed->must_save = true;
}

void usage_feed_stop(struct usage_feed *feed)
{
    if (!feed)
        return;
    finish_reading(feed);
    save_positions(feed);
    for (size_t i = 0; i < feed->source_count; i++) {
        usage_log_free(feed->sources[i].log);
        free(feed->sources[i].position_path);
    }
    empty_parcel(&feed->filling);
    empty_parcel(&feed->lent);
    pthread_mutex_destroy(&feed->lock);
    free(feed->sources);
    free(feed->rows);
    free(feed);
}
