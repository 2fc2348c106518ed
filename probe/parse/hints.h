/* Hints to the compiler, for the packet path. */
#pragma once

#define ALWAYS_INLINE __attribute__((always_inline)) static inline
#define NEVER_INLINE __attribute__((noinline)) static
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/*
 * The busiest loops are inlined a second time into a function with this mark, or written again for
 * vectors. Such a function may run only if CPU_HAS_AVX2.
 */
#ifdef __x86_64__
#define FOR_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define CPU_HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
#else
#define FOR_AVX2
#define CPU_HAS_AVX2 0
#endif
