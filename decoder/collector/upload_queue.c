#include "decoder/collector/upload_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/files.h"
#include "decoder/archive/archive.h"
#include "decoder/archive/inbox.h"

/* The intake takes whole logs, and a bounded amount at a time. */
enum { LOG_BYTES_MAX = 32 << 20 };

/* On the stack of the thread that waits for it. */
struct put {
    struct put *next;
    uint8_t head[UPLOAD_HEAD_BYTES];
    struct bytes batches;
    struct span span;
    bool done;
    int result;
    struct error *err;
};

struct waiting_log {
    uint64_t number, count, bytes;
    struct span_set times;
};

struct upload_queue {
    char *folder;

    /* These belong to the thread that set `writing`, else to the one that has the mutex. */
    int fd; /* -1 between logs */
    uint64_t number, size;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    bool writing, sealing;
    struct put *first, **last; /* the next group */
    struct waiting_log *logs;  /* by number */
    size_t log_count, log_capacity;
    struct span_set filed;
};

/* What waits */

static void note_waiting(struct upload_queue *queue, uint64_t number, size_t size, struct span span)
{
    if (!queue->log_count || queue->logs[queue->log_count - 1].number != number) {
        queue->logs = memory_reserve(queue->logs, &queue->log_capacity, queue->log_count + 1,
                                     sizeof *queue->logs);
        queue->logs[queue->log_count++] = (struct waiting_log){.number = number};
    }

    struct waiting_log *log = &queue->logs[queue->log_count - 1];
    log->count++;
    log->bytes += size;

    /* A socket that is still open is not centuries of work. */
    if (span.end_ns >= TIME_MAX)
        span.end_ns = span.start_ns + NS_PER_MINUTE;
    span_set_add(&log->times, span);
}

static void note_earlier_log(void *context, const struct inbox_file *file)
{
    struct upload_queue *queue = context;

    if (!file->log_number)
        return;

    struct upload_cursor cursor = {.fd = open(file->path, O_RDONLY | O_CLOEXEC),
                                   .file_size = (uint64_t)file->status->st_size};
    struct error ignored; /* the intake reports it */

    queue->number = file->log_number + 1;
    if (cursor.fd < 0)
        return;
    while (upload_cursor_next(&cursor, &ignored) > 0)
        note_waiting(queue, file->log_number, cursor.size, cursor.span);
    close(cursor.fd);
}

void upload_queue_note_filed(struct upload_queue *queue, uint64_t number)
{
    size_t kept = 0;

    pthread_mutex_lock(&queue->mutex);
    for (size_t i = 0; i < queue->log_count; i++) {
        if (queue->logs[i].number > number) {
            queue->logs[kept++] = queue->logs[i];
        } else {
            span_set_add_all(&queue->filed, &queue->logs[i].times);
            span_set_release(&queue->logs[i].times);
        }
    }
    queue->log_count = kept;
    pthread_mutex_unlock(&queue->mutex);
}

void upload_queue_forget_filed(struct upload_queue *queue)
{
    pthread_mutex_lock(&queue->mutex);
    span_set_release(&queue->filed);
    pthread_mutex_unlock(&queue->mutex);
}

struct waiting_uploads upload_queue_waiting(struct upload_queue *queue)
{
    struct waiting_uploads waiting = {0};
    struct span_set times = {0};

    pthread_mutex_lock(&queue->mutex);
    span_set_add_all(&times, &queue->filed);
    for (size_t i = 0; i < queue->log_count; i++) {
        waiting.count += queue->logs[i].count;
        waiting.bytes += queue->logs[i].bytes;
        span_set_add_all(&times, &queue->logs[i].times);
    }
    pthread_mutex_unlock(&queue->mutex);
    waiting.time_ns = span_set_overlap(&times, ALL_TIME);
    span_set_release(&times);
    return waiting;
}

/* The current log. These leave errno if they fail. */

static void end_log(struct upload_queue *queue)
{
    if (queue->fd < 0)
        return;
    close(queue->fd);
    queue->fd = -1;
    queue->number++;
    queue->size = 0;
}

/* The folder is opened for each log, so that one which was removed is not written in vain. */
static int start_log(struct upload_queue *queue, const char *name)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    int folder = open(queue->folder, flags);

    if (folder < 0 && errno == ENOENT && folder_make(queue->folder, &(struct error){0}) == 0)
        folder = open(queue->folder, flags);
    if (folder < 0)
        return -1;
    queue->fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);

    /* Some file systems cannot sync a folder, and need not. */
    const int cause = queue->fd < 0 || (fsync(folder) < 0 && errno != EINVAL) ? errno : 0;
    queue->number += cause == EEXIST;
    close(folder);
    errno = cause;
    return cause ? -1 : 0;
}

static int append(int fd, const struct put *put)
{
    struct iovec parts[] = {{(void *)put->head, sizeof put->head},
                            {(void *)put->batches.data, put->batches.size}};

    while (parts[0].iov_len || parts[1].iov_len) {
        ssize_t written = TEMP_FAILURE_RETRY(writev(fd, parts, COUNT_OF(parts)));

        if (written < 0)
            return -1;
        for (struct iovec *part = parts; part < parts + COUNT_OF(parts); part++) {
            const size_t done = MIN_OF((size_t)written, part->iov_len);

            *part = (struct iovec){(char *)part->iov_base + done, part->iov_len - done};
            written -= (ssize_t)done;
        }
    }
    return 0;
}

/* After a failure nobody knows what the log's end holds, so the next group starts another. */
static int write_group(struct upload_queue *queue, const struct put *group, struct error *err)
{
    if (queue->size >= LOG_BYTES_MAX)
        end_log(queue);

    char *name = upload_log_name(queue->number);
    int result = queue->fd < 0 ? start_log(queue, name) : 0;
    uint64_t size = queue->size;

    for (const struct put *put = group; put && result == 0; put = put->next) {
        result = append(queue->fd, put);
        size += sizeof put->head + put->batches.size;
    }
    if (result == 0 && (result = fdatasync(queue->fd)) == 0) {
        queue->size = size;
    } else {
        error_format(err, "cannot write %s/%s: %m", queue->folder, name);

        /* To free the space. If this fails, what stays is a copy of what will be sent again. */
        (void)!ftruncate(queue->fd, (off_t)queue->size);
        end_log(queue);
    }
    free(name);
    return result;
}

/* Groups */

/* Called with the mutex, which it lets go meanwhile so that the next group can form. */
static void write_waiting(struct upload_queue *queue)
{
    struct put *group = queue->first;
    struct error cause;

    queue->first = NULL;
    queue->last = &queue->first;
    queue->writing = true;
    pthread_mutex_unlock(&queue->mutex);

    const int result = write_group(queue, group, &cause);

    pthread_mutex_lock(&queue->mutex);
    for (struct put *put = group; put; put = put->next) {
        if (result == 0)
            note_waiting(queue, queue->number, put->batches.size, put->span);
        else
            *put->err = cause;
        put->result = result;
        put->done = true;
    }
    queue->writing = false;
    pthread_cond_broadcast(&queue->changed);
}

int upload_queue_put(struct upload_queue *queue, struct bytes batches, struct span span,
                     struct error *err)
{
    struct put put = {.batches = batches, .span = span, .err = err};

    upload_head_encode(batches, span, put.head);
    pthread_mutex_lock(&queue->mutex);
    *queue->last = &put;
    queue->last = &put.next;
    while (!put.done) {
        if (queue->writing || queue->sealing)
            pthread_cond_wait(&queue->changed, &queue->mutex);
        else
            write_waiting(queue);
    }
    pthread_mutex_unlock(&queue->mutex);
    return put.result;
}

uint64_t upload_queue_seal(struct upload_queue *queue)
{
    pthread_mutex_lock(&queue->mutex);
    queue->sealing = true; /* or one group after another could keep us waiting */
    while (queue->writing)
        pthread_cond_wait(&queue->changed, &queue->mutex);
    end_log(queue);

    const uint64_t number = queue->number;
    queue->sealing = false;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
    return number;
}

struct upload_queue *upload_queue_new(const char *folder)
{
    struct upload_queue *queue = memory_alloc(1, sizeof *queue);

    queue->folder = memory_printf("%s/" ARCHIVE_ACCEPTED, folder);
    queue->fd = -1;
    queue->number = 1;
    queue->last = &queue->first;
    pthread_mutex_init(&queue->mutex, NULL);
    pthread_cond_init(&queue->changed, NULL);
    inbox_visit(folder, note_earlier_log, queue);
    return queue;
}

void upload_queue_free(struct upload_queue *queue)
{
    if (!queue)
        return;
    end_log(queue);
    upload_queue_note_filed(queue, UINT64_MAX);
    span_set_release(&queue->filed);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->mutex);
    free(queue->logs);
    free(queue->folder);
    free(queue);
}
