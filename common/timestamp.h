/* Times are nanoseconds since the Unix epoch, and durations nanoseconds, both in an int64_t. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "common/error.h"

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)
#define NS_PER_WEEK (7 * NS_PER_DAY)

/* Every time lies in [0, TIME_MAX], the year 2200, so adding a duration cannot overflow. */
#define TIME_MAX (INT64_C(7258118400) * NS_PER_SECOND)
#define DURATION_MAX (3660 * NS_PER_DAY)

enum { TIME_TEXT_SIZE = 40 };

int64_t time_read_clock(clockid_t clock);
int64_t time_now(void);
int64_t time_monotonic(void);

/*
 * Wall time less monotonic time. NTP slews both alike, so only a step or a suspend changes it by
 * CLOCK_STEP_MIN_NS or more.
 */
int64_t time_wall_offset(void);
#define CLOCK_STEP_MIN_NS (2 * NS_PER_MS)

static inline int64_t time_floor(int64_t time_ns, int64_t step_ns)
{
    return time_ns - time_ns % step_ns;
}

static inline int64_t time_ceil(int64_t time_ns, int64_t step_ns)
{
    return time_floor(time_ns + step_ns - 1, step_ns);
}

/* RFC 3339 and its usual other spellings, or Unix time. A time with no offset is refused. */
int time_parse(const char *text, int64_t *time_ns, struct error *err);

/* The same, but a time with no offset is read as UTC's, for the caller to place. */
int time_parse_clock(const char *text, int64_t *time_ns, bool *has_offset, struct error *err);

/* As time_parse, but faster for a caller that knows the strlen(). */
int time_parse_sized(const char *text, size_t size, int64_t *time_ns, struct error *err);

/* RFC 3339 in UTC, with 0, 3, 6 or 9 decimals, as few as are exact. */
const char *time_format(int64_t time_ns, char text[TIME_TEXT_SIZE]);

/* "10s", "250ms", "1h30m", "1.5 h", "30d"; a bare number is seconds. */
int duration_parse(const char *text, int64_t *duration_ns, struct error *err);
const char *duration_format(int64_t duration_ns, char text[TIME_TEXT_SIZE]);
