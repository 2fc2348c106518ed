/* cmocka with the headers that it needs, and what many unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "common/hash.h"
#include "common/memory.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_contains(text, part)                  \
    do {                                             \
        if (!strstr(text, part))                     \
            fail_msg("'%s' lacks '%s'", text, part); \
    } while (0)

/* The same numbers in every run. */
static inline uint64_t random_next(void)
{
    static uint64_t counter;

    return hash_mix(hash_mix(++counter, 1), 2);
}

static inline uint64_t random_below(uint64_t bound)
{
    return random_next() % bound;
}
