/*
 * Records travel in groups, with the positions that they reach. A position is saved only once its
 * group is in a batch. A crash between the two repeats records, whose ids the decoder knows.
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
#include "proto/text/records.h"

enum { GROUP_BYTES_MAX = 16 << 20, TICK_US = 100000 };

struct record_group {
    struct names *names;
    struct usage_record *records;
    size_t count, capacity, text_bytes;
};

struct followed_log {
    struct usage_log *log;
    char *position_path;
    struct usage_position read, lent, written;
};

struct usage_feed {
    struct followed_log *logs;
    size_t source_count;
    pthread_t thread;
    atomic_bool stopping, must_save;
    pthread_mutex_t lock; /* of `filling` and the positions; never held while a file is used */
    struct record_group filling, lent;
    struct usage_record *rows; /* `lent`, in the batch's names */
};

static bool take_line(void *context, const char *path, uint64_t number, char *line, size_t size)
{
    struct usage_feed *feed = context;
    struct record_group *group = &feed->filling;
    struct text_record record;
    struct error err;
    int status = 0;

    pthread_mutex_lock(&feed->lock);
    const bool has_room = group->text_bytes < GROUP_BYTES_MAX;
    if (has_room) {
        group->text_bytes += size + 1;
        status = text_record_parse(line, size, group->names, &record, &err);
    }
    if (status > 0 && record.type != RECORD_USAGE)
        status = error_set(&err, "only records of the type usage belong here");
    if (status > 0) {
        group->records =
            memory_reserve(group->records, &group->capacity, group->count + 1, sizeof record.usage);
        group->records[group->count++] = record.usage;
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
        const struct usage_position position = feed->logs[i].written;
        pthread_mutex_unlock(&feed->lock);
        save_position(feed->logs[i].position_path, &position);
    }
}

static void read_logs(struct usage_feed *feed)
{
    for (size_t i = 0; i < feed->source_count; i++) {
        struct usage_position position;

        usage_log_read(feed->logs[i].log, take_line, feed, &position);
        pthread_mutex_lock(&feed->lock);
        feed->logs[i].read = position;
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
    feed->logs = memory_alloc(paths->count, sizeof *feed->logs);
    feed->source_count = paths->count;
    feed->filling.names = names_new();
    pthread_mutex_init(&feed->lock, NULL);
    for (size_t i = 0; i < paths->count; i++) {
        struct followed_log *followed = &feed->logs[i];
        const char *path = paths->items[i];
        const uint64_t id = hash_bytes(path, strlen(path), hash_bytes(host, strlen(host), 0));

        followed->position_path = memory_printf("%s/.usage-%016" PRIx64, spool, id);
        if (!load_position(followed->position_path, &followed->read))
            followed->read = (struct usage_position){.complete_ns = usage_log_now()};
        followed->log = usage_log_new(path, &followed->read);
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
        feed->filling = (struct record_group){.names = names_new()};
        for (size_t i = 0; i < feed->source_count; i++)
            feed->logs[i].lent = feed->logs[i].read;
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

static void empty_group(struct record_group *group)
{
    if (group->names)
        names_free(group->names);
    free(group->records);
    *group = (struct record_group){0};
}

void usage_feed_confirm(struct usage_feed *feed)
{
    if (!feed)
        return;
    empty_group(&feed->lent);
    pthread_mutex_lock(&feed->lock);
    for (size_t i = 0; i < feed->source_count; i++)
        feed->logs[i].written = feed->logs[i].lent;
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
        usage_log_free(feed->logs[i].log);
        free(feed->logs[i].position_path);
    }
    empty_group(&feed->filling);
    empty_group(&feed->lent);
    pthread_mutex_destroy(&feed->lock);
    free(feed->logs);
    free(feed->rows);
    free(feed);
}
