/* Hints to the compiler, for the packet path. */
#pragma once

#define ALWAYS_INLINE __attribute__((always_inline)) static inline
#define NEVER_INLINE __attribute__((noinline)) static
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
