#include "ship/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/files.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "proto/shipping.h"
#include "proto/text/records.h"

/* For files that were not renamed into the spool, but are being written there. */
#define REST_NS (2 * NS_PER_SECOND)

enum { READ_BYTES_MIN = 64 << 10 };

static bool has_rested(const struct queued_file *file)
{
    return llabs(time_now() - file->version.modified_ns) >= REST_NS;
}

static bool is_unchanged(const struct queued_file *file, const struct stat *status)
{
    const struct file_version version = file_version_of(status);

    return memcmp(&version, &file->version, sizeof version) == 0;
}

/* After a call that left errno. The spool's cap or another shipper may have taken the file. */
static void note_failure(struct queued_file *file, const char *action)
{
    file->gone = errno == ENOENT;
    if (file->gone)
        return;
    log_warning("cannot %s %s: %m", action, file->path);
    queued_file_delay(file, true);
}

/* Leaves errno if it fails. Never replaces a file that was set aside before. */
static int set_aside(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    char *folder = memory_printf("%.*s" REJECTED_FOLDER, (int)(name - path), path);
    char *kept = memory_printf("%s/%s", folder, name);

    if (access(kept, F_OK) == 0) {
        free(kept);
        kept = memory_printf("%s/%08x-%.200s", folder, arc4random(), name);
    }

    const int status = mkdir(folder, FOLDER_MODE) < 0 && errno != EEXIST ? -1 : rename(path, kept);
    free(kept);
    free(folder);
    return status;
}

/* Of a file that the collector has judged to its end. One that has changed since goes again. */
static void dispose(struct queued_file *file)
{
    struct stat status;

    if (lstat(file->path, &status) < 0)
        note_failure(file, "find");
    else if (!is_unchanged(file, &status))
        queued_file_delay(file, false);
    else if ((file->refused ? set_aside(file->path) : unlink(file->path)) < 0)
        note_failure(file, file->refused ? "set aside" : "remove");
    else
        file->gone = true;
}

/* Packing */

/* -1 if the file is not to be sent now. */
static int open_locked(struct queued_file *file)
{
    const int fd = open(file->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    const bool taken = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0) {
        note_failure(file, "read");
    } else if (status.st_nlink == 0 || !S_ISREG(status.st_mode)) {
        file->gone = true;
    } else {
        if (!is_unchanged(file, &status)) {
            file->version = file_version_of(&status);
            file->done_bytes = 0;
            file->refused = false;
        }
        if (!taken && (!file->is_text || has_rested(file)))
            return fd;
        queued_file_delay(file, false);
    }
    if (fd >= 0)
        close(fd);
    return -1;
}

/* Reads what comes next in the file to the end of the body, without counting it in. */
static bool read_ahead(struct upload *upload, const struct upload_part *part, size_t size)
{
    upload->body = memory_reserve(upload->body, &upload->capacity, upload->size + size + 1, 1);

    const ssize_t got =
        pread(part->fd, upload->body + upload->size, size, (off_t)part->file->done_bytes);
    if (got < 0)
        note_failure(part->file, "read");
    else if ((size_t)got < size)
        queued_file_delay(part->file, false);
    return got == (ssize_t)size;
}

/*
 * The size of the frames that fit the limit, or else of the first; 0 if that needs more of the
 * file. Damage counts as a frame that reaches to the next, and is for the collector to judge.
 */
static size_t measure_frames(struct bytes window, bool is_all, size_t limit, bool *several)
{
    size_t end = 0, frames = 0;
    struct error ignored;

    while (end < window.size) {
        struct bytes frame = {window.data + end, window.size - end};

        if (frame_measure(frame, &frame.size, &ignored) < 0) {
            if (!is_all)
                break;
            frame.size = frame_find(window, end + 1) - end;
        }
        if (frames > 0 && end + frame.size > limit)
            break;
        frames += frame.size < sizeof(uint32_t) || !frame_is_skippable(frame);
        end += frame.size;
    }
    *several = frames > 1;
    return frames > 0 || is_all ? end : 0;
}

static bool read_frames(struct upload *upload, struct upload_part *part, size_t limit)
{
    const uint64_t left = part->file->version.size - part->file->done_bytes;
    const size_t most = MIN_OF(left, UPLOAD_BYTES_MAX);

    for (size_t wanted = MAX_OF(limit, READ_BYTES_MIN);; wanted *= 2) {
        const size_t size = MIN_OF(wanted, most);

        if (!read_ahead(upload, part, size))
            return false;
        part->size = measure_frames((struct bytes){upload->body, size}, size == most, limit,
                                    &upload->divisible);
        if (part->size || size == most)
            return true;
    }
}

/* Text has no safe place to cut, so it goes whole; one byte too many has it refused. */
static bool read_text(struct upload *upload, struct upload_part *part)
{
    struct queued_file *file = part->file;
    const size_t head_size = MIN_OF(file->version.size, READ_BYTES_MIN);

    if (!read_ahead(upload, part, head_size))
        return false;
    file->gone = !text_records_recognise(upload->body, head_size);
    part->size = MIN_OF(file->version.size, UPLOAD_BYTES_MAX + 1);
    return !file->gone && read_ahead(upload, part, part->size);
}

static size_t limit_for(const struct queued_file *file, size_t limit)
{
    return file->upload_limit ? MIN_OF(file->upload_limit, limit) : limit;
}

static bool can_be_joined(const struct queued_file *file, size_t room)
{
    return !file->is_text && file->done_bytes == 0 && file->version.size > 0 &&
           file->version.size <= room;
}

/* False once the upload is full. */
static bool add_file(struct upload *upload, struct queued_file *file, size_t limit)
{
    struct upload_part part = {file, open_locked(file), 0};
    bool added = false;

    if (part.fd < 0)
        return true;

    const bool joins = can_be_joined(file, limit - MIN_OF(upload->size, limit));
    if (file->done_bytes && file->done_bytes == file->version.size) {
        dispose(file); /* which failed before */
    } else if (upload->part_count == 0) {
        added = file->is_text ? read_text(upload, &part) : read_frames(upload, &part, limit);
    } else if (joins) {
        part.size = file->version.size;
        added = read_ahead(upload, &part, part.size);
        upload->divisible |= added;
    }
    if (added) {
        upload->parts[upload->part_count++] = part;
        upload->size += part.size;
    } else {
        close(part.fd);
    }
    return upload->part_count == 0 || (joins && upload->part_count < UPLOAD_FILES_MAX);
}

void upload_pack(struct upload *upload, struct queue *queue, bool oldest, size_t limit)
{
    const size_t count = queue->files.count;
    const int64_t now_ns = time_monotonic();

    for (size_t i = 0; i < count; i++) {
        struct queued_file *file = map_item(&queue->files, oldest ? i : count - 1 - i);

        if (file->gone || file->due_ns > now_ns)
            continue;
        if (!add_file(upload, file, limit_for(file, limit)))
            break;
        if (upload->part_count)
            limit = limit_for(file, limit);
    }
}

/* Settling */

static void advance(const struct upload_part *part, struct shipping_totals *totals)
{
    struct queued_file *file = part->file;

    file->done_bytes = file->is_text ? file->version.size : file->done_bytes + part->size;
    if (file->done_bytes < file->version.size)
        return;
    totals->set_aside += file->refused;
    totals->files += !file->refused;
    dispose(file);
}

/* Halving finds the one file or frame that is to blame in a few uploads, and the rest get in. */
static void settle_refusal(const struct upload *upload, const struct upload_part *part,
                           enum verdict verdict, const struct error *reason,
                           struct shipping_totals *totals)
{
    struct queued_file *file = part->file;

    if (upload->divisible) {
        file->upload_limit = (upload->size + 1) / 2;
    } else if (verdict == VERDICT_BARRED) {
        log_warning("%s waits: %s", file->path, reason->message);
        file->upload_limit = 1;
        queued_file_delay(file, true);
    } else if (!has_rested(file)) {
        queued_file_delay(file, false);
    } else {
        log_warning("%s is refused from byte %llu, and goes to " REJECTED_FOLDER "/ beside it: %s",
                    file->path, (unsigned long long)file->done_bytes, reason->message);
        file->refused = true;
        file->upload_limit = 0;
        advance(part, totals);
    }
}

void upload_settle(struct upload *upload, enum verdict verdict, const struct error *reason,
                   struct shipping_totals *totals)
{
    if (verdict == VERDICT_STORED) {
        totals->uploads++;
        totals->bytes += upload->size;
    }
    for (size_t i = 0; i < upload->part_count; i++) {
        if (verdict == VERDICT_STORED)
            advance(&upload->parts[i], totals);
        else if (verdict != VERDICT_FAILED)
            settle_refusal(upload, &upload->parts[i], verdict, reason, totals);
        close(upload->parts[i].fd);
    }
    upload->part_count = upload->size = 0;
    upload->divisible = false;
}

void upload_release(struct upload *upload)
{
    free(upload->body);
}
