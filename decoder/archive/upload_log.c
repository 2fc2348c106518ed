#include "decoder/archive/upload_log.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "common/files.h"
#include "proto/shipping.h"

#define LOG_SUFFIX ".log"

enum { NUMBER_DIGITS = 16, HEAD_MAGIC = ZSTD_MAGIC_SKIPPABLE_START + 7 };

/* Little-endian. */
struct __attribute__((packed)) head {
    uint32_t magic, rest_size; /* as in any skippable frame */
    uint32_t size, checksum;   /* of the batches */
    uint64_t start_ns, end_ns;
    uint32_t head_checksum; /* of all before it, or a damaged size would pass for a cut upload */
};

_Static_assert(sizeof(struct head) == UPLOAD_HEAD_BYTES, "the head has no padding");

char *upload_log_name(uint64_t number)
{
    return memory_printf("%0*" PRIu64 LOG_SUFFIX, NUMBER_DIGITS, number);
}

uint64_t upload_log_number(const char *name)
{
    return strspn(name, "0123456789") == NUMBER_DIGITS && !strcmp(name + NUMBER_DIGITS, LOG_SUFFIX)
               ? strtoull(name, NULL, 10)
               : 0;
}

static uint32_t checksum_of(const struct head *head)
{
    return htole32(upload_checksum(head, offsetof(struct head, head_checksum)));
}

void upload_head_encode(struct bytes batches, struct span span, uint8_t head[UPLOAD_HEAD_BYTES])
{
    struct head fields = {
        .magic = htole32(HEAD_MAGIC),
        .rest_size = htole32(sizeof fields - offsetof(struct head, size)),
        .size = htole32((uint32_t)batches.size),
        .checksum = htole32(upload_checksum(batches.data, batches.size)),
        .start_ns = htole64((uint64_t)span.start_ns),
        .end_ns = htole64((uint64_t)span.end_ns),
    };

    fields.head_checksum = checksum_of(&fields);
    memcpy(head, &fields, sizeof fields);
}

static int64_t decode_time(uint64_t stored)
{
    return (int64_t)MIN_OF(le64toh(stored), (uint64_t)TIME_MAX);
}

int upload_cursor_next(struct upload_cursor *cursor, struct error *err)
{
    const uint64_t at = cursor->offset + cursor->size;
    struct head head;

    if (at + sizeof head > cursor->file_size)
        return 0;
    if (file_read_at(cursor->fd, at, &head, sizeof head, err) < 0)
        return -1;
    if (le32toh(head.magic) != HEAD_MAGIC || head.head_checksum != checksum_of(&head))
        return error_set(err, "offset %" PRIu64 ": the head of an upload is corrupt", at);
    cursor->offset = at + sizeof head;
    cursor->size = le32toh(head.size);
    cursor->checksum = le32toh(head.checksum);
    cursor->span = (struct span){decode_time(head.start_ns), decode_time(head.end_ns)};
    return cursor->offset + cursor->size <= cursor->file_size;
}

int upload_cursor_read(struct upload_cursor *cursor, struct bytes *batches, struct error *err)
{
    cursor->buffer = memory_reserve(cursor->buffer, &cursor->capacity, cursor->size, 1);
    if (file_read_at(cursor->fd, cursor->offset, cursor->buffer, cursor->size, err) < 0)
        return -1;
    if (upload_checksum(cursor->buffer, cursor->size) != cursor->checksum)
        return error_set(err, "offset %" PRIu64 ": an upload is corrupt", cursor->offset);
    *batches = (struct bytes){cursor->buffer, cursor->size};
    return 0;
}

void upload_cursor_release(struct upload_cursor *cursor)
{
    free(cursor->buffer);
}
