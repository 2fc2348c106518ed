/*
 * GLib reads the zone database, because the C library has one zone for a whole process and the
 * collector answers in many at once. It gives only offsets; the rest is arithmetic on "clock time",
 * which is local time counted as if it were UTC.
 */
#include "decoder/facts/calendar.h"

#include <ctype.h>
#include <glib.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

/* 1 January 1970 was a Thursday. */
#define FIRST_MONDAY_NS (-3 * NS_PER_DAY)

/* Where a range has no start: some zones had offsets of odd seconds in the 1970s. */
#define YEAR_2000_NS (INT64_C(946684800) * NS_PER_SECOND)

struct time_zone {
    GTimeZone *rules;
    char *name;
};

/* A name may come from a request, so it must not lead out of the database. */
static bool is_zone_name(const char *name)
{
    const char *at = name;

    while (isalnum((unsigned char)*at) || (*at && strchr("/_+-", *at)))
        at++;
    return !*at && isupper((unsigned char)*name);
}

/* By path, as GLib would take "UTC+2" for a POSIX rule, which means two hours behind UTC. */
static GTimeZone *read_rules(const char *name)
{
    char *path = memory_printf("%s/%s", getenv("TZDIR") ?: "/usr/share/zoneinfo", name);
    GTimeZone *rules = is_zone_name(name) ? g_time_zone_new_identifier(path) : NULL;

    free(path);
    return rules;
}

struct time_zone *time_zone_open(const char *name, struct error *err)
{
    const bool is_utc = !strcasecmp(name, "UTC");
    GTimeZone *rules = is_utc ? g_time_zone_new_utc() : read_rules(name);

    if (!rules) {
        error_format(err,
                     "\"%.64s\" is not in the zone database; write it as Europe/Oslo, "
                     "America/New_York or UTC (timedatectl list-timezones has them all)",
                     name);
        return NULL;
    }

    struct time_zone *zone = memory_alloc(1, sizeof *zone);

    *zone = (struct time_zone){rules, memory_strdup(is_utc ? "UTC" : name)};
    return zone;
}

void time_zone_close(struct time_zone *zone)
{
    if (!zone)
        return;
    g_time_zone_unref(zone->rules);
    free(zone->name);
    free(zone);
}

const char *time_zone_name(const struct time_zone *zone)
{
    return zone ? zone->name : "UTC";
}

static int64_t offset_ns(const struct time_zone *zone, int64_t time_ns)
{
    if (!zone)
        return 0;

    const int interval =
        g_time_zone_find_interval(zone->rules, G_TIME_TYPE_UNIVERSAL, time_ns / NS_PER_SECOND);

    return g_time_zone_get_offset(zone->rules, interval) * NS_PER_SECOND;
}

int64_t time_zone_clock_ns(const struct time_zone *zone, int64_t time_ns)
{
    return time_ns + offset_ns(zone, time_ns);
}

/* When clocks show a time: by the offset before any change near it, and by the one after. */
struct clock_moments {
    int64_t before_ns, after_ns;
    bool before_holds, after_holds;
};

static struct clock_moments find_moments(const struct time_zone *zone, int64_t clock_ns)
{
    const int64_t before_ns = clock_ns - offset_ns(zone, clock_ns - NS_PER_DAY);
    const int64_t after_ns = clock_ns - offset_ns(zone, clock_ns + NS_PER_DAY);

    return (struct clock_moments){before_ns, after_ns,
                                  time_zone_clock_ns(zone, before_ns) == clock_ns,
                                  time_zone_clock_ns(zone, after_ns) == clock_ns};
}

/* The first of two. A midnight that clocks skip is the moment at which they do. */
static int64_t time_of_clock(const struct time_zone *zone, int64_t clock_ns)
{
    const struct clock_moments it = find_moments(zone, clock_ns);
    const int64_t time_ns = it.after_holds && !it.before_holds ? it.after_ns : it.before_ns;

    return MIN_OF(MAX_OF(time_ns, 0), TIME_MAX);
}

/* Writing */

const char *local_time_format(const struct time_zone *zone, int64_t time_ns,
                              char text[TIME_TEXT_SIZE])
{
    const int64_t clock_ns = time_zone_clock_ns(zone, time_ns);
    const int minutes = (int)(llabs(clock_ns - time_ns) / NS_PER_MINUTE);

    if (clock_ns == time_ns || clock_ns < 0 || (clock_ns - time_ns) % NS_PER_MINUTE)
        return time_format(time_ns, text);

    const size_t size = strlen(time_format(clock_ns, text)) - strlen("Z");

    snprintf(text + size, TIME_TEXT_SIZE - size, "%c%02d:%02d", clock_ns > time_ns ? '+' : '-',
             minutes / 60, minutes % 60);
    return text;
}

const char *local_span_format(const struct time_zone *zone, struct span span,
                              char text[SPAN_TEXT_SIZE])
{
    const int64_t start_ns = time_floor(span.start_ns, NS_PER_MS);
    const int64_t end_ns = time_floor(span.end_ns, NS_PER_MS);
    char start[TIME_TEXT_SIZE], end[TIME_TEXT_SIZE], length[TIME_TEXT_SIZE];

    snprintf(text, SPAN_TEXT_SIZE, "%s to %s (%s)", local_time_format(zone, start_ns, start),
             local_time_format(zone, end_ns, end), duration_format(end_ns - start_ns, length));
    return text;
}

const char *local_date_format(const struct time_zone *zone, int64_t time_ns,
                              char text[TIME_TEXT_SIZE])
{
    local_time_format(zone, time_ns, text);
    text[strlen("2026-03-29")] = '\0';
    return text;
}

/* Periods */

static const char *const unit_names[] = {
    [CALENDAR_DAY] = "day", [CALENDAR_WEEK] = "week", [CALENDAR_MONTH] = "month"};

enum calendar_unit calendar_unit_find(const char *text)
{
    for (enum calendar_unit unit = CALENDAR_DAY; unit <= CALENDAR_MONTH; unit++)
        if (!strcasecmp(text, unit_names[unit]))
            return unit;
    return CALENDAR_NONE;
}

const char *calendar_unit_name(enum calendar_unit unit)
{
    return unit_names[unit];
}

/* Counted from a Monday before any clock time, so that division rounds down. */
static int64_t clock_floor(int64_t clock_ns, int64_t step_ns)
{
    return FIRST_MONDAY_NS + time_floor(clock_ns - FIRST_MONDAY_NS, step_ns);
}

static struct span clock_period(enum calendar_unit unit, int64_t clock_ns)
{
    const int64_t length_ns = unit == CALENDAR_WEEK ? NS_PER_WEEK : NS_PER_DAY;
    const int64_t start_ns = clock_floor(clock_ns, length_ns);
    struct tm first;

    if (unit != CALENDAR_MONTH)
        return (struct span){start_ns, start_ns + length_ns};
    gmtime_r(&(time_t){start_ns / NS_PER_SECOND}, &first);
    first.tm_mday = 1;

    struct tm next = first;

    next.tm_mon++;
    return (struct span){timegm(&first) * NS_PER_SECOND, timegm(&next) * NS_PER_SECOND};
}

static struct span period_of_clock(const struct time_zone *zone, enum calendar_unit unit,
                                   int64_t clock_ns)
{
    const struct span clock = clock_period(unit, clock_ns);

    return (struct span){time_of_clock(zone, clock.start_ns), time_of_clock(zone, clock.end_ns)};
}

struct span calendar_period(const struct time_zone *zone, enum calendar_unit unit, int64_t time_ns)
{
    const int64_t clock_ns = time_zone_clock_ns(zone, time_ns);
    const struct span period = period_of_clock(zone, unit, clock_ns);

    /* Clocks that go back just after midnight show the day before once more. */
    return time_ns < period.end_ns ? period : period_of_clock(zone, unit, clock_ns + NS_PER_DAY);
}

static struct span period_before(const struct time_zone *zone, enum calendar_unit unit,
                                 struct span period)
{
    return calendar_period(zone, unit, MAX_OF(period.start_ns - 1, 0));
}

int64_t calendar_add_days(const struct time_zone *zone, int64_t time_ns, int64_t days)
{
    const bool starts_day = calendar_period(zone, CALENDAR_DAY, time_ns).start_ns == time_ns;
    const int64_t clock_ns = time_zone_clock_ns(zone, time_ns);

    return time_of_clock(zone, (starts_day ? clock_floor(clock_ns, NS_PER_DAY) : clock_ns) +
                                   days * NS_PER_DAY);
}

struct span calendar_previous(const struct time_zone *zone, struct span period)
{
    const struct span month = calendar_period(zone, CALENDAR_MONTH, period.start_ns);
    const int64_t days = (span_length(period) + NS_PER_DAY / 2) / NS_PER_DAY;

    if (month.start_ns == period.start_ns && month.end_ns == period.end_ns)
        return span_intersect(period_before(zone, CALENDAR_MONTH, month),
                              (struct span){0, month.start_ns});
    if (days && calendar_add_days(zone, period.start_ns, days) == period.end_ns)
        return (struct span){calendar_add_days(zone, period.start_ns, -days), period.start_ns};
    return (struct span){MAX_OF(period.start_ns - span_length(period), 0), period.start_ns};
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b) {
        const int64_t rest = a % b;

        a = b;
        b = rest;
    }
    return a;
}

int64_t calendar_grain_ns(const struct time_zone *zone, struct span range)
{
    const int64_t start_ns = (range.start_ns ?: MIN_OF(YEAR_2000_NS, range.end_ns)) - NS_PER_SECOND;
    const int64_t end_ns = MIN_OF(range.end_ns, MAX_OF(start_ns, time_now()) + 366 * NS_PER_DAY);
    int64_t grain_ns = NS_PER_DAY;

    /* No offset has lasted less than a week. */
    for (int64_t at_ns = start_ns; zone && at_ns < end_ns + NS_PER_WEEK; at_ns += NS_PER_WEEK)
        grain_ns = common_divisor(grain_ns, llabs(offset_ns(zone, MIN_OF(at_ns, end_ns))));
    return grain_ns;
}

unsigned calendar_hour_of_week(const struct time_zone *zone, int64_t time_ns)
{
    return (unsigned)((time_zone_clock_ns(zone, time_ns) - FIRST_MONDAY_NS) % NS_PER_WEEK /
                      NS_PER_HOUR);
}

/* Reading */

static const struct calendar_word {
    const char *first, *second;
    enum calendar_unit unit;
    bool is_previous;
} words[] = {
    {"today", "", CALENDAR_DAY, false},       {"yesterday", "", CALENDAR_DAY, true},
    {"this", "week", CALENDAR_WEEK, false},   {"last", "week", CALENDAR_WEEK, true},
    {"this", "month", CALENDAR_MONTH, false}, {"last", "month", CALENDAR_MONTH, true},
};

static const char *skip_word(const char *text, const char *word)
{
    if (strncasecmp(text, word, strlen(word)) != 0)
        return NULL;
    text += strlen(word);
    return text + strspn(text, " \t");
}

static struct span period_of_word(const struct time_zone *zone, const struct calendar_word *word)
{
    const struct span present = calendar_period(zone, word->unit, time_now());

    return word->is_previous ? period_before(zone, word->unit, present) : present;
}

/* What follows the words that name a period; NULL if there are none. */
static const char *take_period(const struct time_zone *zone, const char *text, struct span *period)
{
    for (const struct calendar_word *it = words; it < words + COUNT_OF(words); it++) {
        const char *rest = skip_word(text, it->first);

        /* "last-week" needs no quotes in a shell. */
        if (rest && *it->second)
            rest = skip_word(rest + (*rest == '-' || *rest == '_'), it->second);
        if (rest) {
            *period = period_of_word(zone, it);
            return rest;
        }
    }
    return NULL;
}

/* A time that clocks skip or repeat is refused; a date always has a first moment. */
static int resolve_clock(const struct time_zone *zone, const char *text, int64_t clock_ns,
                         int64_t *time_ns, struct error *err)
{
    const struct clock_moments it = find_moments(zone, clock_ns);
    const bool is_midnight = clock_ns % NS_PER_DAY == 0;
    char first[TIME_TEXT_SIZE], second[TIME_TEXT_SIZE];

    if (!is_midnight && !it.before_holds && !it.after_holds)
        return error_set(err, "clocks in %s skip '%.80s', when they go forward",
                         time_zone_name(zone), text);
    if (!is_midnight && it.before_holds && it.after_holds && it.before_ns != it.after_ns)
        return error_set(err, "clocks in %s show '%.80s' twice; write %s or %s",
                         time_zone_name(zone), text, local_time_format(zone, it.before_ns, first),
                         local_time_format(zone, it.after_ns, second));
    *time_ns = time_of_clock(zone, clock_ns);
    return 0;
}

int local_time_parse(const struct time_zone *zone, const char *text, int64_t *time_ns,
                     struct error *err)
{
    struct span period;
    const char *clock = take_period(zone, text, &period);
    char date[TIME_TEXT_SIZE], spelt[2 * TIME_TEXT_SIZE];
    bool has_offset;

    if (clock && !*clock) {
        *time_ns = period.start_ns;
        return 0;
    }
    if (clock) {
        snprintf(spelt, sizeof spelt, "%s %.39s", local_date_format(zone, period.start_ns, date),
                 clock);
        if (time_parse_clock(spelt, time_ns, &has_offset, err) < 0)
            return error_set(err, "'%.80s' is not a time such as yesterday, or yesterday 14:00",
                             text);
    } else if (time_parse_clock(text, time_ns, &has_offset, err) < 0) {
        return -1;
    }
    if (has_offset)
        return 0;
    if (zone)
        return resolve_clock(zone, text, *time_ns, time_ns, err);
    return error_set(err,
                     "'%.80s' is another time in each zone, and does not end in an offset from "
                     "UTC; name a time zone, or for UTC write %s",
                     text, time_format(*time_ns, date));
}

/* The Monday of "2026-W10", by ISO 8601: a year's first week holds 4 January. */
static bool parse_week_number(const char *text, int64_t *clock_ns)
{
    char *fourth = memory_printf("%.4s-01-04T00:00Z", text), again[TIME_TEXT_SIZE];
    const bool fits = strlen(text) == strlen("2026-W10") && strspn(text + 6, "0123456789") == 2 &&
                      time_parse(fourth, clock_ns, &(struct error){0}) == 0;
    struct tm monday;

    free(fourth);
    if (!fits)
        return false;
    *clock_ns =
        clock_floor(*clock_ns, NS_PER_WEEK) + (strtol(text + 6, NULL, 10) - 1) * NS_PER_WEEK;
    strftime(again, sizeof again, "%G-W%V",
             gmtime_r(&(time_t){*clock_ns / NS_PER_SECOND}, &monday));
    return !strcasecmp(text, again);
}

static bool parse_date(const char *text, const char *day, int64_t *clock_ns)
{
    char *midnight = memory_printf("%s%sT00:00Z", text, day);
    const bool fits = time_parse(midnight, clock_ns, &(struct error){0}) == 0;

    free(midnight);
    return fits;
}

int calendar_parse_period(const struct time_zone *zone, enum calendar_unit unit, const char *text,
                          struct span *period, struct error *err)
{
    int64_t clock_ns;

    for (const struct calendar_word *it = words; it < words + COUNT_OF(words); it++) {
        const char *rest = it->unit == unit ? skip_word(text, it->first) : NULL;

        if (rest && (!*rest || !strcasecmp(rest, it->second))) {
            *period = period_of_word(zone, it);
            return 0;
        }
    }
    if (!parse_date(text, "", &clock_ns) &&
        !(unit == CALENDAR_WEEK ? parse_week_number(text, &clock_ns)
                                : parse_date(text, "-01", &clock_ns)))
        return error_set(err, "\"%.64s\" is not a %s: write %s, a date within it, this or last",
                         text, unit_names[unit], unit == CALENDAR_WEEK ? "2026-W10" : "2026-03");
    *period = period_of_clock(zone, unit, clock_ns);
    return 0;
}
