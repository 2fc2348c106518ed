/* Integers out of untrusted bytes, at any alignment. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

/* In this machine's byte order. */
static inline uint16_t load16(const uint8_t *at)
{
    uint16_t value;

    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint32_t load32(const uint8_t *at)
{
    uint32_t value;

    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint64_t load64(const uint8_t *at)
{
    uint64_t value;

    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint16_t load_be16(const uint8_t *at)
{
    return be16toh(load16(at));
}

static inline uint32_t load_be32(const uint8_t *at)
{
    return be32toh(load32(at));
}
