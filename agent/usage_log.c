/*
 * A rename, a truncation and a restart are one case: our marks are matched, by content, against the
 * log and its rotated siblings. A sibling that matches none is read only if it changed since we
 * last had everything. Rotated files stay open, as the service may still write there.
 */
#include "agent/usage_log.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/hash.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/timestamp.h"

enum { LINE_BYTES_MAX = 1 << 16, HASHED_BYTES = 1024 };

struct file {
    int fd;
    char *path;
    bool in_long_line;
};

struct usage_log {
    char *path;
    struct usage_position at;
    struct file files[USAGE_FILES_MAX]; /* of the first marks; those after them are unmatched */
    size_t file_count;
    ino_t inode; /* of the file at `path`; 0 if there is none */
    bool must_match;
    int fault;               /* errno, as last logged */
    int64_t warned_until_ns; /* of the compressed files that changed before this */
    char buffer[LINE_BYTES_MAX];
};

int64_t usage_log_now(void)
{
    return time_read_clock(CLOCK_REALTIME_COARSE);
}

static int64_t changed_ns(const struct stat *about)
{
    return about->st_mtim.tv_sec * NS_PER_SECOND + about->st_mtim.tv_nsec;
}

static uint64_t hash_before(int fd, uint64_t end)
{
    char bytes[HASHED_BYTES];
    const size_t size = MIN_OF(end, sizeof bytes);

    return pread(fd, bytes, size, (off_t)(end - size)) == (ssize_t)size ? hash_bytes(bytes, size, 0)
                                                                        : 0;
}

static bool head_matches(int fd, const struct usage_mark *mark)
{
    return hash_before(fd, MIN_OF(mark->offset, (uint64_t)HASHED_BYTES)) == mark->head_hash;
}

static bool matches(int fd, const struct usage_mark *mark)
{
    return !mark->offset ||
           (head_matches(fd, mark) && hash_before(fd, mark->offset) == mark->tail_hash);
}

static void move_mark(struct usage_mark *mark, int fd, uint64_t offset)
{
    mark->offset = offset;
    mark->head_hash = hash_before(fd, MIN_OF(offset, (uint64_t)HASHED_BYTES));
    mark->tail_hash = hash_before(fd, offset);
}

static bool find_mark(const struct usage_position *old, int fd, uint64_t size, bool is_rotated,
                      struct usage_mark *found)
{
    for (const struct usage_mark *mark = old->marks; mark < old->marks + old->count; mark++) {
        /* We may have read lines that came between a copy and the truncation. */
        const bool is_short_copy = is_rotated && size < mark->offset && head_matches(fd, mark);

        if (mark->offset > found->offset && (is_short_copy || matches(fd, mark))) {
            *found = *mark;
            move_mark(found, fd, MIN_OF(size, mark->offset));
        }
    }
    return found->offset;
}

/* Gives 0 or an errno. */
static int consider(struct usage_log *log, const struct usage_position *old, const char *path)
{
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    const bool is_rotated = path != log->path;
    struct usage_mark mark = {0};
    struct stat about;

    if (fd < 0)
        return errno;

    const int fault = fstat(fd, &about) < 0 || !S_ISREG(about.st_mode) ? ESPIPE
                      : log->file_count == USAGE_FILES_MAX             ? EMFILE
                                                                       : 0;
    if (fault || (!find_mark(old, fd, (uint64_t)about.st_size, is_rotated, &mark) && is_rotated &&
                  changed_ns(&about) < old->complete_ns)) {
        close(fd);
        return fault;
    }
    if (!is_rotated)
        log->inode = about.st_ino;
    log->at.marks[log->file_count] = mark;
    log->files[log->file_count++] = (struct file){fd, memory_strdup(path), false};
    return 0;
}

static void close_files(struct usage_log *log)
{
    while (log->file_count) {
        close(log->files[--log->file_count].fd);
        free(log->files[log->file_count].path);
    }
}

/* Compression keeps a file's time. Gives the time from which the next would be news. */
static int64_t warn_of_compressed(const char *path, int64_t news_from_ns)
{
    struct stat about;

    if (stat(path, &about) < 0 || changed_ns(&about) < news_from_ns)
        return 0;
    log_warning("the usage log was rotated to %s, which cannot be read, and its last lines may be "
                "lost; use logrotate's delaycompress",
                path);
    return changed_ns(&about) + 1;
}

/* Opens FILE.1 and FILE-20260302. Says whether there are others, such as FILE.2.gz. */
static bool consider_rotated(struct usage_log *log, const struct usage_position *old,
                             int64_t read_until_ns)
{
    const int64_t news_from_ns = MAX_OF(read_until_ns, log->warned_until_ns);
    char *pattern = memory_printf("%s[._-][0-9]*", log->path);
    bool any_compressed = false;
    glob_t found = {0};

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i], *suffix = path + strnlen(path, strlen(log->path));
        const bool compressed = suffix[strspn(suffix, "0123456789._-:T")];
        const int fault = compressed ? 0 : consider(log, old, path);
        const int64_t warned_ns = compressed ? warn_of_compressed(path, news_from_ns) : 0;

        if (fault)
            log_warning("cannot read the rotated usage log %s: %s", path, strerror(fault));
        log->warned_until_ns = MAX_OF(log->warned_until_ns, warned_ns);
        any_compressed |= compressed;
    }
    globfree(&found);
    free(pattern);
    return any_compressed;
}

static bool is_still_open(const struct usage_log *log, const struct usage_mark *mark)
{
    for (size_t i = 0; i < log->file_count; i++)
        if (head_matches(log->files[i].fd, mark))
            return true;
    return !mark->offset;
}

/* `drained_ns` is when the open files were last read to their ends, or 0 if that failed. */
static void match_files(struct usage_log *log, int64_t drained_ns)
{
    const struct usage_position old = log->at;

    close_files(log);
    log->inode = 0;

    const int fault = consider(log, &old, log->path);
    if (fault && fault != log->fault)
        log_warning("waiting for the usage log %s: %s", log->path,
                    fault == ESPIPE ? "it is not a plain file" : strerror(fault));
    log->fault = fault;

    const bool any_compressed = consider_rotated(log, &old, MAX_OF(old.complete_ns, drained_ns));
    log->must_match = fault && fault != ENOENT;
    if (!log->must_match && !drained_ns && !any_compressed && old.count &&
        !is_still_open(log, &old.marks[0]))
        log_warning("the usage log %s was emptied or moved away, and any lines after line %" PRIu64
                    " are lost; rotate it within its folder",
                    log->path, old.marks[0].line);
    if (log->must_match)
        close_files(log);
    log->at.count = log->file_count;
    if (log->must_match)
        log->at = old;
}

/* False if lines remain that could not be passed on. */
static bool read_file(struct usage_log *log, size_t index, usage_line_taker *take, void *context)
{
    struct file *file = &log->files[index];
    struct usage_mark *mark = &log->at.marks[index];

    for (bool has_room = true; has_room;) {
        const ssize_t size = pread(file->fd, log->buffer, sizeof log->buffer, (off_t)mark->offset);
        char *at = log->buffer, *const end = at + MAX_OF(size, 0);

        /* Checked after the read, so that the bytes are known to follow the mark. */
        if (size < 0 || !matches(file->fd, mark)) {
            log->must_match = true;
            return false;
        }
        /* A service that does not append leaves a hole after a truncation. */
        while (at < end && !*at)
            at++;
        for (char *newline; (newline = memchr(at, '\n', (size_t)(end - at))); at = newline + 1) {
            has_room = file->in_long_line ||
                       take(context, file->path, mark->line + 1, at, (size_t)(newline - at));
            if (!has_room)
                break;
            file->in_long_line = false;
            mark->line++;
        }
        if (has_room && at == log->buffer) {
            if (size < LINE_BYTES_MAX)
                return true;
            if (!file->in_long_line)
                log_warning("%s:%" PRIu64 ": a line may have at most 64 KiB", file->path,
                            mark->line + 1);
            file->in_long_line = true;
            at = end;
        }
        move_mark(mark, file->fd, mark->offset + (uint64_t)(at - log->buffer));
    }
    return false;
}

static bool read_files(struct usage_log *log, usage_line_taker *take, void *context)
{
    bool complete = true;

    for (size_t i = 0; i < log->file_count; i++)
        complete &= read_file(log, i, take, context);
    return complete;
}

void usage_log_read(struct usage_log *log, usage_line_taker *take, void *context,
                    struct usage_position *position)
{
    const int64_t start_ns = usage_log_now();
    bool complete = read_files(log, take, context);
    struct stat about;

    if (log->must_match || (stat(log->path, &about) < 0 ? 0 : about.st_ino) != log->inode) {
        match_files(log, complete && !log->must_match ? time_now() : 0);
        complete = read_files(log, take, context);
    }
    if (complete && !log->must_match)
        log->at.complete_ns = start_ns;
    *position = log->at;
}

struct usage_log *usage_log_new(const char *path, const struct usage_position *position)
{
    struct usage_log *log = memory_alloc(1, sizeof *log);

    log->path = memory_strdup(path);
    log->at = *position;
    log->must_match = true;
    return log;
}

void usage_log_free(struct usage_log *log)
{
    close_files(log);
    free(log->path);
    free(log);
}
