/*
 * Numeric spellings are read by hand, because every record has two: the usual one takes a fifth of
 * the time that GLib's ISO 8601 parser or strptime() does. strptime() reads the names of months.
 */
#include "common/timestamp.h"

#include <ctype.h>
#include <endian.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "common/memory.h"
#include "common/units.h"

int64_t time_read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t time_now(void)
{
    return time_read_clock(CLOCK_REALTIME);
}

int64_t time_monotonic(void)
{
    return time_read_clock(CLOCK_MONOTONIC);
}

int64_t time_wall_offset(void)
{
    for (;;) {
        const int64_t before_ns = time_monotonic(), wall_ns = time_now();

        if (time_monotonic() - before_ns < CLOCK_STEP_MIN_NS / 4)
            return wall_ns - before_ns;
    }
}

/* In 2001. From then on a number's length tells its unit, and 20260302140000 fits none. */
#define FINER_UNIX_TIME_MIN (INT64_C(1000000000) * NS_PER_SECOND)

struct civil_time {
    int year, month, day, hour, minute, second, nanosecond;
    int offset_minutes;
};

/* Each take_ function moves *at past what it recognises. */

static inline bool take_char(const char **at, char wanted)
{
    const bool found = **at == wanted;

    *at += found;
    return found;
}

static inline void take_spaces(const char **at)
{
    while (**at == ' ' || **at == '\t')
        (*at)++;
}

static bool take_word(const char **at, const char *word)
{
    const bool found = strncasecmp(*at, word, strlen(word)) == 0;

    *at += found ? strlen(word) : 0;
    return found;
}

static inline bool take_digits(const char **at, int fewest, int most, int *value)
{
    int count = 0, number = 0;

    for (; count < most && (*at)[count] >= '0' && (*at)[count] <= '9'; count++)
        number = number * 10 + ((*at)[count] - '0');
    *at += count;
    *value = number;
    return count >= fewest;
}

static bool take_date(const char **at, struct civil_time *time)
{
    if (!take_digits(at, 4, 4, &time->year))
        return false;

    const char separator = **at;
    if (separator != '-' && separator != '/' && separator != '.')
        return take_digits(at, 2, 2, &time->month) && take_digits(at, 2, 2, &time->day);
    return take_char(at, separator) && take_digits(at, 1, 2, &time->month) &&
           take_char(at, separator) && take_digits(at, 1, 2, &time->day);
}

static inline void take_decimals(const char **at, struct civil_time *time)
{
    if (take_char(at, '.') || take_char(at, ','))
        for (unsigned weight = NS_PER_SECOND / 10; **at >= '0' && **at <= '9'; weight /= 10)
            time->nanosecond += (int)weight * (*(*at)++ - '0');
}

static bool take_clock_digits(const char **at, struct civil_time *time)
{
    if (!take_digits(at, 1, 2, &time->hour))
        return false;
    take_char(at, ':');
    if (!take_digits(at, 2, 2, &time->minute))
        return false;
    if (!take_char(at, ':') && !isdigit((unsigned char)**at))
        return true;
    if (!take_digits(at, 2, 2, &time->second))
        return false;
    take_decimals(at, time);
    return true;
}

static bool take_clock(const char **at, struct civil_time *time)
{
    if (!take_clock_digits(at, time))
        return false;
    take_spaces(at);

    const bool afternoon = take_word(at, "PM");
    if (!afternoon && !take_word(at, "AM"))
        return true;
    if (time->hour < 1 || time->hour > 12)
        return false;
    time->hour = time->hour % 12 + 12 * afternoon;
    return true;
}

static bool take_offset(const char **at, struct civil_time *time)
{
    int hours, minutes = 0;

    take_spaces(at);
    if (take_char(at, 'Z') || take_char(at, 'z'))
        return true;

    const bool named =
        isalpha((unsigned char)**at) && (take_word(at, "UTC") || take_word(at, "GMT"));
    const int sign = take_char(at, '+') ? 1 : take_char(at, '-') ? -1 : 0;
    if (sign == 0)
        return named;
    if (!take_digits(at, 1, 2, &hours))
        return false;
    if ((take_char(at, ':') || isdigit((unsigned char)**at)) && !take_digits(at, 2, 2, &minutes))
        return false;
    time->offset_minutes = sign * (hours * 60 + minutes);

    /* Go and Java repeat the zone by name: "+0100 CET", "+01:00[Europe/Paris]". */
    if (**at == '[' && strchr(*at, ']')) {
        *at = strchr(*at, ']') + 1;
    } else if (**at == ' ' && strspn(*at + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") >= 3) {
        for ((*at)++; isupper((unsigned char)**at);)
            (*at)++;
    }
    return hours < 24 && minutes < 60;
}

/*
 * Dates with the month's name, as in mail, HTTP and logs. The year stays 0 if it is yet to come.
 * curl_getdate() will not do: of the nine spellings in our tests it refuses three and reads one
 * five hours wrong, and it takes a time without a zone for UTC.
 */
static bool take_worded_time(const char **at, struct civil_time *time)
{
    static const char *const formats[] = {
        "%a, %d %b %Y ", "%a %d %b %Y ", "%d %b %Y ", "%d-%b-%Y ", "%d/%b/%Y:",
        "%b %d, %Y ",    "%a %b %d %Y ", "%b %d %Y ", "%a %b %d ", "%a %d %b ",
    };

    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm tm = {.tm_year = -1900};
        const char *end = strptime(*at, formats[i], &tm);

        *time = (struct civil_time){
            .year = tm.tm_year + 1900, .month = tm.tm_mon + 1, .day = tm.tm_mday};
        if (end && take_clock(&end, time)) {
            *at = end;
            return true;
        }
    }
    return false;
}

/* date(1) writes "UTC 2026" after the clock, and git "2026 +0100". */
static bool take_offset_and_year(const char **at, struct civil_time *time)
{
    if (isdigit((unsigned char)**at))
        return take_digits(at, 4, 4, &time->year) && take_offset(at, time);
    if (!take_offset(at, time))
        return false;
    take_spaces(at);
    return take_digits(at, 4, 4, &time->year);
}

static bool take_numeric_time(const char **at, struct civil_time *time)
{
    if (!take_date(at, time))
        return false;
    if (**at == '\0')
        return true;
    if (!take_char(at, 'T') && !take_char(at, 't') && !take_char(at, ' ') && !take_char(at, '_'))
        return false;
    take_spaces(at);
    return take_clock(at, time);
}

static inline bool is_on_the_calendar(const struct civil_time *time)
{
    static const int month_days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    const bool leap = time->year % 4 == 0 && (time->year % 100 != 0 || time->year % 400 == 0);

    return time->month >= 1 && time->month <= 12 && time->day >= 1 &&
           time->day <= month_days[time->month - 1] + (leap && time->month == 2) &&
           time->hour < 24 && time->minute < 60 && time->second <= 60;
}

static inline int64_t unix_seconds(const struct civil_time *time)
{
    /* Years counted from March end with the leap day, and their months repeat 153 days in five. */
    enum { DAYS_BEFORE_1970 = 719468 };
    const int64_t year = time->year - (time->month <= 2), month = (time->month + 9) % 12;
    const int64_t days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 +
                         time->day - 1 - DAYS_BEFORE_1970;

    return ((days * 24 + time->hour) * 60 + time->minute - time->offset_minutes) * 60 +
           time->second;
}

/* With `has_offset` NULL, there must be one. */
static int parse_calendar_time(const char *text, int64_t *time_ns, bool *has_offset,
                               struct error *err)
{
    struct civil_time time = {0};
    const char *at = text;

    if (!take_numeric_time(&at, &time)) {
        at = text;
        if (!take_worded_time(&at, &time))
            return error_set(
                err, "'%.80s' is not a time such as 2026-03-02T14:00:00Z, or Unix seconds", text);
    }
    const bool is_local = has_offset && time.year && *at == '\0';
    const bool is_placed = time.year ? take_offset(&at, &time) : take_offset_and_year(&at, &time);
    take_spaces(&at);
    if (has_offset)
        *has_offset = !is_local;
    if (!(is_placed || is_local) || *at != '\0')
        return error_set(err,
                         "'%.80s' does not end in an offset from UTC; write it as "
                         "2026-03-02T14:00:00Z or 2026-03-02T09:00:00-05:00",
                         text);
    if (!is_on_the_calendar(&time))
        return error_set(err, "'%.80s' is not on the calendar", text);

    const int64_t seconds = unix_seconds(&time);
    if (seconds < 0 || seconds + (time.nanosecond > 0) > TIME_MAX / NS_PER_SECOND)
        return error_set(err, "'%.80s' is not between the years 1970 and 2200", text);
    *time_ns = seconds * NS_PER_SECOND + time.nanosecond;
    return 0;
}

/*
 * Whether eight bytes fit a pattern in which each 0 stands for any digit. Byte N of *pairs gets the
 * number that the digits at N and N + 1 make.
 */
static inline bool fits_pattern(const char *text, const char pattern[static 8], uint64_t *pairs)
{
    uint64_t word, wanted, headroom = 0;

    memcpy(&word, text, sizeof word);
    memcpy(&wanted, pattern, sizeof wanted);
#pragma GCC unroll 8
    for (size_t i = 0; i < sizeof word; i++)
        headroom |= (uint64_t)(pattern[i] == '0' ? 0x7f - 9 : 0x7f) << i * 8;
    word = le64toh(word ^ wanted);
    *pairs = word * 10 + (word >> 8);
    return !((word | (word + headroom)) & UINT64_C(0x8080808080808080));
}

static inline int pair_at(uint64_t pairs, unsigned position)
{
    return (uint8_t)(pairs >> position * 8);
}

/* 2026-03-02T14:00:00Z, with any decimals, as nearly every program writes it. */
static inline bool parse_usual_time(const char *text, size_t size, int64_t *time_ns)
{
    enum { WHOLE_SIZE = sizeof "2026-03-02T14:00:00" - 1 };
    uint64_t date, day, clock;

    if (size <= WHOLE_SIZE || !fits_pattern(text, "0000-00-", &date) ||
        !fits_pattern(text + 8, "00T00:00", &day) || !fits_pattern(text + 11, "00:00:00", &clock))
        return false;

    struct civil_time time = {
        .year = pair_at(date, 0) * 100 + pair_at(date, 2),
        .month = pair_at(date, 5),
        .day = pair_at(day, 0),
        .hour = pair_at(clock, 0),
        .minute = pair_at(clock, 3),
        .second = pair_at(clock, 6),
    };
    const char *at = text + WHOLE_SIZE;

    take_decimals(&at, &time);
    if (*at != 'Z' || at + 1 != text + size || time.year < 1970 || time.year >= 2199 ||
        !is_on_the_calendar(&time))
        return false;
    *time_ns = unix_seconds(&time) * NS_PER_SECOND + time.nanosecond;
    return true;
}

int time_parse_sized(const char *text, size_t size, int64_t *time_ns, struct error *err)
{
    return parse_usual_time(text, size, time_ns) ? 0 : time_parse(text, time_ns, err);
}

int time_parse(const char *text, int64_t *time_ns, struct error *err)
{
    return time_parse_clock(text, time_ns, NULL, err);
}

int time_parse_clock(const char *text, int64_t *time_ns, bool *has_offset, struct error *err)
{
    __uint128_t ns;

    take_spaces(&text);
    const char *end = decimal_scan(text + (*text == '@'), &ns);
    if (!end || *end != '\0')
        return parse_calendar_time(text, time_ns, has_offset, err);
    if (has_offset)
        *has_offset = true;
    for (uint64_t per_second = 1000; ns > TIME_MAX && per_second <= BILLION; per_second *= 1000)
        if (ns / per_second >= FINER_UNIX_TIME_MIN && ns / per_second <= TIME_MAX)
            ns /= per_second;
    if (ns > TIME_MAX)
        return error_set(err,
                         "'%.80s' is no Unix time before the year 2200, in seconds, milliseconds, "
                         "microseconds or nanoseconds",
                         text);
    *time_ns = (int64_t)ns;
    return 0;
}

const char *time_format(int64_t time_ns, char text[TIME_TEXT_SIZE])
{
    const time_t seconds = time_ns / NS_PER_SECOND;
    int fraction = (int)(time_ns % NS_PER_SECOND), decimals = 9;
    struct tm tm;
    const size_t size = strftime(text, TIME_TEXT_SIZE, "%FT%T", gmtime_r(&seconds, &tm));

    for (; decimals > 0 && fraction % 1000 == 0; decimals -= 3)
        fraction /= 1000;
    snprintf(text + size, TIME_TEXT_SIZE - size, "%s%.*dZ", decimals ? "." : "", decimals,
             fraction);
    return text;
}

/* Largest first. A unit's first name is the one printed. */
static const struct duration_unit {
    int64_t ns;
    const char *names[6];
} duration_units[] = {
    {7 * NS_PER_DAY, {"w", "week", "weeks"}},
    {NS_PER_DAY, {"d", "day", "days"}},
    {NS_PER_HOUR, {"h", "hr", "hrs", "hour", "hours"}},
    {NS_PER_MINUTE, {"m", "min", "mins", "minute", "minutes"}},
    {NS_PER_SECOND, {"s", "sec", "secs", "second", "seconds"}},
    {NS_PER_MS, {"ms", "msec", "millisecond", "milliseconds"}},
    {1000, {"us", "usec"}},
    {1, {"ns", "nsec"}},
};

/* 0 for an unknown unit. */
static int64_t take_duration_unit(const char **at)
{
    for (size_t i = 0; i < COUNT_OF(duration_units); i++) {
        for (const char *const *name = duration_units[i].names; *name; name++) {
            const char *end = *at;

            if (take_word(&end, *name) && !isalpha((unsigned char)*end)) {
                *at = end;
                return duration_units[i].ns;
            }
        }
    }
    return 0;
}

int duration_parse(const char *text, int64_t *duration_ns, struct error *err)
{
    const char *at = text;
    int64_t total_ns = 0;

    do {
        const bool first = at == text;
        __uint128_t billionths = 0, part;
        int64_t unit_ns = 0;

        at = decimal_scan(at, &billionths);
        if (at)
            unit_ns = first && *at == '\0' ? NS_PER_SECOND : take_duration_unit(&at);
        if (unit_ns == 0)
            return error_set(err, "'%.80s' is not a duration such as 250ms, 10s, 1h30m or 7d",
                             text);
        if (__builtin_mul_overflow(billionths, (uint64_t)unit_ns, &part) ||
            part / BILLION > (uint64_t)(DURATION_MAX - total_ns))
            return error_set(err, "'%.80s' is longer than ten years", text);
        total_ns += (int64_t)(part / BILLION);
        take_spaces(&at);
    } while (*at);
    *duration_ns = total_ns;
    return 0;
}

const char *duration_format(int64_t duration_ns, char text[TIME_TEXT_SIZE])
{
    uint64_t left_ns = duration_ns < 0 ? -(uint64_t)duration_ns : (uint64_t)duration_ns;
    int size = snprintf(text, TIME_TEXT_SIZE, "%s",
                        duration_ns < 0 ? "-"
                        : duration_ns   ? ""
                                        : "0s");

    /* From days on: "30d" reads better than "4w2d". */
    for (size_t i = 1; left_ns; i++) {
        const uint64_t unit_ns = (uint64_t)duration_units[i].ns, count = left_ns / unit_ns;
        const bool is_last = unit_ns <= NS_PER_SECOND && (count > 0 || size > (duration_ns < 0));

        if (!count && !is_last)
            continue;
        size += snprintf(text + size, (size_t)(TIME_TEXT_SIZE - size), "%" PRIu64, count);
        left_ns %= unit_ns;
        /* Seconds and less take decimals: "36.028s", not "36s28ms". */
        if (is_last && left_ns)
            text[size++] = '.';
        for (; is_last && left_ns; left_ns = left_ns * 10 % unit_ns)
            text[size++] = (char)('0' + left_ns * 10 / unit_ns);
        size += snprintf(text + size, (size_t)(TIME_TEXT_SIZE - size), "%s",
                         duration_units[i].names[0]);
    }
    return text;
}
