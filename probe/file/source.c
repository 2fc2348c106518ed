#include "probe/file/source.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/daemon.h"
#include "common/files.h"
#include "common/memory.h"

enum {
    /* It stays in a core's cache. Copying into it costs less than mapping and unmapping pages. */
    BUFFER_BYTES = 512 << 10,
    STOP_CHECK_MS = 100,
};

struct file_source {
    struct source source;
    int fd;
    struct source_buffer buffer;
};

int source_need(struct source *source, size_t size, struct error *err)
{
    int result = 1;

    while (result > 0 && source_available(source) < size)
        result = source->extend(source, size, err);
    return result;
}

void source_close(struct source *source)
{
    if (source)
        source->close(source);
}

uint8_t *source_make_room(struct source *source, struct source_buffer *buffer, size_t wanted,
                          size_t *room)
{
    const size_t kept = source_available(source);

    if (kept && source->at != buffer->bytes)
        memmove(buffer->bytes, source->at, kept);
    buffer->bytes =
        memory_reserve(buffer->bytes, &buffer->capacity, MAX_OF(wanted, BUFFER_BYTES), 1);
    source->at = buffer->bytes;
    source->end = buffer->bytes + kept;
    *room = buffer->capacity - kept;
    return buffer->bytes + kept;
}

static int read_more(struct file_source *file, size_t wanted, struct error *err)
{
    size_t room;
    uint8_t *free_space = source_make_room(&file->source, &file->buffer, wanted, &room);
    const ssize_t size = TEMP_FAILURE_RETRY(read(file->fd, free_space, room));

    if (size < 0)
        return error_set(err, "cannot read: %m");
    source_append(&file->source, (size_t)size);
    return size > 0;
}

static int extend_stream(struct source *source, size_t wanted, struct error *err)
{
    struct file_source *file = (struct file_source *)source;
    struct pollfd input = {.fd = file->fd, .events = POLLIN};

    /* A silent pipe must not hold up a stop. */
    while (!daemon_stopping()) {
        if (poll(&input, 1, STOP_CHECK_MS) <= 0)
            continue;

        const int result = read_more(file, wanted, err);

        if (result >= 0 || errno != EAGAIN)
            return result;
    }
    return 0;
}

static int extend_regular(struct source *source, size_t wanted, struct error *err)
{
    struct file_source *file = (struct file_source *)source;
    const int result = read_more(file, wanted, err);
    struct stat status;

    if (result)
        return result;
    if (!fstat(file->fd, &status) && (uint64_t)status.st_size < source->end_offset)
        return error_set(err, "the file shrank while it was being read");
    source->awaits_writer = file_has_writer(file->fd);
    return 0;
}

static void close_file(struct source *source)
{
    struct file_source *file = (struct file_source *)source;

    close(file->fd);
    free(file->buffer.bytes);
    free(file);
}

struct source *source_open(const char *path, struct error *err)
{
    const bool is_stdin = !strcmp(path, "-");
    const int fd =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (fd < 0) {
        error_format(err, "cannot open: %m");
        return NULL;
    }

    struct file_source *file = memory_alloc(1, sizeof *file);
    const bool regular = !is_stdin && !fstat(fd, &status) && S_ISREG(status.st_mode);

    file->fd = fd;
    file->source.rereadable = regular;
    file->source.extend = regular ? extend_regular : extend_stream;
    file->source.close = close_file;
    return &file->source;
}

static int extend_nothing(struct source *source, size_t wanted, struct error *err)
{
    (void)source, (void)wanted, (void)err;
    return 0;
}

static void close_memory(struct source *source)
{
    free(source);
}

struct source *source_of_memory(const void *data, size_t size)
{
    struct source *source = memory_alloc(1, sizeof *source);

    *source = (struct source){
        .at = data,
        .end = (const uint8_t *)data + size,
        .end_offset = size,
        .extend = extend_nothing,
        .close = close_memory,
    };
    return source;
}
