#include "probe/file/byte_stream.h"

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

struct file_stream {
    struct byte_stream stream;
    int fd;
    struct byte_stream_buffer buffer;
};

int byte_stream_need(struct byte_stream *stream, size_t size, struct error *err)
{
    int result = 1;

    while (result > 0 && byte_stream_available(stream) < size)
        result = stream->extend(stream, size, err);
    return result;
}

void byte_stream_close(struct byte_stream *stream)
{
    if (stream)
        stream->close(stream);
}

uint8_t *byte_stream_make_room(struct byte_stream *stream, struct byte_stream_buffer *buffer,
                               size_t wanted, size_t *room)
{
    const size_t kept = byte_stream_available(stream);

    if (kept && stream->at != buffer->bytes)
        memmove(buffer->bytes, stream->at, kept);
    buffer->bytes =
        memory_reserve(buffer->bytes, &buffer->capacity, MAX_OF(wanted, BUFFER_BYTES), 1);
    stream->at = buffer->bytes;
    stream->end = buffer->bytes + kept;
    *room = buffer->capacity - kept;
    return buffer->bytes + kept;
}

static int read_more(struct file_stream *file, size_t wanted, struct error *err)
{
    size_t room;
    uint8_t *free_space = byte_stream_make_room(&file->stream, &file->buffer, wanted, &room);
    const ssize_t size = TEMP_FAILURE_RETRY(read(file->fd, free_space, room));

    if (size < 0)
        return error_set(err, "cannot read: %m");
    byte_stream_append(&file->stream, (size_t)size);
    return size > 0;
}

static int extend_stream(struct byte_stream *stream, size_t wanted, struct error *err)
{
    struct file_stream *file = (struct file_stream *)stream;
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

static int extend_regular(struct byte_stream *stream, size_t wanted, struct error *err)
{
    struct file_stream *file = (struct file_stream *)stream;
    const int result = read_more(file, wanted, err);
    struct stat status;

    if (result)
        return result;
    if (!fstat(file->fd, &status) && (uint64_t)status.st_size < stream->end_offset)
        return error_set(err, "the file shrank while it was being read");
    stream->awaits_writer = file_has_writer(file->fd);
    return 0;
}

static void close_file(struct byte_stream *stream)
{
    struct file_stream *file = (struct file_stream *)stream;

    close(file->fd);
    free(file->buffer.bytes);
    free(file);
}

struct byte_stream *byte_stream_open(const char *path, struct error *err)
{
    const bool is_stdin = !strcmp(path, "-");
    const int fd =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (fd < 0) {
        error_format(err, "cannot open: %m");
        return NULL;
    }

    struct file_stream *file = memory_alloc(1, sizeof *file);
    const bool regular = !is_stdin && !fstat(fd, &status) && S_ISREG(status.st_mode);

    file->fd = fd;
    file->stream.rereadable = regular;
    file->stream.extend = regular ? extend_regular : extend_stream;
    file->stream.close = close_file;
    return &file->stream;
}

static int extend_nothing(struct byte_stream *stream, size_t wanted, struct error *err)
{
    (void)stream, (void)wanted, (void)err;
    return 0;
}

static void close_memory(struct byte_stream *stream)
{
    free(stream);
}

struct byte_stream *byte_stream_of_memory(const void *data, size_t size)
{
    struct byte_stream *stream = memory_alloc(1, sizeof *stream);

    *stream = (struct byte_stream){
        .at = data,
        .end = (const uint8_t *)data + size,
        .end_offset = size,
        .extend = extend_nothing,
        .close = close_memory,
    };
    return stream;
}
