/*
 * Any bytes as a log of uploads; as batches, which a log must give back whole wherever it is cut;
 * and as a request's body, of which only sound batches may be stored.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "decoder/archive/upload_log.h"
#include "decoder/server/upload.h"
#include "tests/fuzz/fuzz.h"

static struct upload_cursor open_log(const void *data, size_t size)
{
    return (struct upload_cursor){.fd = open(fuzz_file(data, size), O_RDONLY | O_CLOEXEC),
                                  .file_size = size};
}

static void close_log(struct upload_cursor *cursor)
{
    close(cursor->fd);
    upload_cursor_release(cursor);
}

static void read_any(const uint8_t *data, size_t size)
{
    struct upload_cursor cursor = open_log(data, size);
    struct bytes batches;
    struct error err;

    while (upload_cursor_next(&cursor, &err) > 0) {
        REQUIRE(cursor.offset + cursor.size <= size);
        REQUIRE(0 <= cursor.span.start_ns && cursor.span.start_ns <= TIME_MAX);
        REQUIRE(0 <= cursor.span.end_ns && cursor.span.end_ns <= TIME_MAX);
        if (upload_cursor_read(&cursor, &batches, &err) == 0)
            REQUIRE(!memcmp(batches.data, data + cursor.offset, batches.size));
    }
    close_log(&cursor);
}

static void read_own(const uint8_t *data, size_t size)
{
    const size_t each = UPLOAD_HEAD_BYTES + size, kept = 2 * each * data[0] / UINT8_MAX;
    uint8_t *log = memory_alloc(2, each);
    struct bytes batches;
    struct error err;

    for (uint8_t *at = log; at < log + 2 * each; at += each) {
        upload_head_encode((struct bytes){data, size}, (struct span){1, 2}, at);
        memcpy(at + UPLOAD_HEAD_BYTES, data, size);
    }

    struct upload_cursor cursor = open_log(log, kept);
    for (size_t i = 0; i < kept / each; i++) {
        REQUIRE(upload_cursor_next(&cursor, &err) == 1);
        REQUIRE(upload_cursor_read(&cursor, &batches, &err) == 0);
        REQUIRE(batches.size == size && !memcmp(batches.data, data, size));
    }
    REQUIRE(upload_cursor_next(&cursor, &err) == 0);
    close_log(&cursor);
    free(log);
}

static void verify_twice(const uint8_t *data, size_t size)
{
    struct verified_upload upload, again;
    const struct reply reply = upload_verify((struct bytes){data, size}, NULL, NULL, &upload);

    free(reply.body);
    if (reply.status != 200)
        return;

    const struct reply second = upload_verify(upload.batches, NULL, NULL, &again);
    REQUIRE(second.status == 200 && !again.converted);
    REQUIRE(again.span.start_ns == upload.span.start_ns);
    free(second.body);
    free(upload.converted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size) {
        read_any(data, size);
        read_own(data, size);
        verify_twice(data, size);
    }
    return 0;
}
