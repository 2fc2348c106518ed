/* Vectors that hold one field of eight frames, a frame in each lane. For x86-64 only. */
#pragma once

#include <immintrin.h>
#include <stddef.h>
#include <stdint.h>

#include "probe/parse/hints.h"

enum { LANES = 8 };

typedef uint32_t lanes __attribute__((vector_size(4 * LANES)));

/* Turns four vectors that each have 16 bytes of packets n and n + 4 into four fields, or back. */
FOR_AVX2 ALWAYS_INLINE void transpose(lanes rows[4])
{
    const __m256i a = _mm256_unpacklo_epi32((__m256i)rows[0], (__m256i)rows[1]);
    const __m256i b = _mm256_unpackhi_epi32((__m256i)rows[0], (__m256i)rows[1]);
    const __m256i c = _mm256_unpacklo_epi32((__m256i)rows[2], (__m256i)rows[3]);
    const __m256i d = _mm256_unpackhi_epi32((__m256i)rows[2], (__m256i)rows[3]);

    rows[0] = (lanes)_mm256_unpacklo_epi64(a, c);
    rows[1] = (lanes)_mm256_unpackhi_epi64(a, c);
    rows[2] = (lanes)_mm256_unpacklo_epi64(b, d);
    rows[3] = (lanes)_mm256_unpackhi_epi64(b, d);
}

FOR_AVX2 ALWAYS_INLINE lanes from_network_order(lanes words)
{
    const lanes order = {0x00010203, 0x04050607, 0x08090a0b, 0x0c0d0e0f,
                         0x00010203, 0x04050607, 0x08090a0b, 0x0c0d0e0f};

    return (lanes)_mm256_shuffle_epi8((__m256i)words, (__m256i)order);
}

/* The 16 bytes at that offset from each pointer, as four words. */
FOR_AVX2 ALWAYS_INLINE void load_words(lanes words[4], const uint8_t *const from[LANES], size_t at)
{
#pragma GCC unroll 4
    for (unsigned n = 0; n < 4; n++)
        words[n] = (lanes)_mm256_loadu2_m128i((const void *)(from[n + 4] + at),
                                              (const void *)(from[n] + at));
    transpose(words);
}

/* One of those words. All 16 bytes must be there. */
FOR_AVX2 ALWAYS_INLINE lanes load_word(const uint8_t *const from[LANES], size_t at, unsigned word)
{
    lanes words[4];

    load_words(words, from, at);
    return words[word];
}
