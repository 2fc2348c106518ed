/* What probe-ship and the collector agree on. docs/api.md describes the exchange. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <zlib.h>

#include "common/api.h"

/* The codes of refusals that are about what was sent, not about when or to whom. */
#define CODE_INVALID_UPLOAD "invalid-upload"
#define CODE_TOO_LARGE "too-large"
#define CODE_NAME_NOT_ALLOWED "name-not-allowed"

enum {
    UPLOAD_BYTES_MAX = 64 << 20,
    CLIENT_BYTES_PER_SECOND_MIN = 2048, /* a slower client is cut off */
};

/* The receipt repeats it, which no proxy's or portal's "200 OK" does. */
static inline uint32_t upload_checksum(const void *data, size_t size)
{
    return (uint32_t)crc32_z(0, data, size);
}
