/*
 * Local time: days, weeks and months by the system's zone database. A NULL zone means that none
 * was named: its calendar is UTC's, but it refuses a clock time without an offset.
 */
#pragma once

#include "decoder/input/spans.h"

struct time_zone;

/* By its name in the database: "Europe/Oslo", "UTC". Any thread may open its own. */
struct time_zone *time_zone_open(const char *name, struct error *err);
void time_zone_close(struct time_zone *zone);
const char *time_zone_name(const struct time_zone *zone);

/* What the zone's clocks show, counted as if they showed UTC. */
int64_t time_zone_clock_ns(const struct time_zone *zone, int64_t time_ns);

/* RFC 3339, with the zone's offset at that time. */
const char *local_time_format(const struct time_zone *zone, int64_t time_ns,
                              char text[TIME_TEXT_SIZE]);
const char *local_span_format(const struct time_zone *zone, struct span span,
                              char text[SPAN_TEXT_SIZE]);

/* "2026-03-29". */
const char *local_date_format(const struct time_zone *zone, int64_t time_ns,
                              char text[TIME_TEXT_SIZE]);

/* As time_parse, but also without an offset, and "yesterday 14:00", "last week" and the like. */
int local_time_parse(const struct time_zone *zone, const char *text, int64_t *time_ns,
                     struct error *err);

/* A week starts on Monday. */
enum calendar_unit { CALENDAR_NONE, CALENDAR_DAY, CALENDAR_WEEK, CALENDAR_MONTH };

/* "day", "week" or "month"; any other text is CALENDAR_NONE. */
enum calendar_unit calendar_unit_find(const char *text);
const char *calendar_unit_name(enum calendar_unit unit);

/* The one that holds that time. */
struct span calendar_period(const struct time_zone *zone, enum calendar_unit unit, int64_t time_ns);

/* "this", "last", any date within it, "2026-03" for a month, or "2026-W10" for a week. */
int calendar_parse_period(const struct time_zone *zone, enum calendar_unit unit, const char *text,
                          struct span *period, struct error *err);

/* The same clock time, so many days later or earlier. */
int64_t calendar_add_days(const struct time_zone *zone, int64_t time_ns, int64_t days);

/* The month before a month, as many days before whole days, and else as much time. */
struct span calendar_previous(const struct time_zone *zone, struct span period);

/* The longest step that no midnight in the range falls within: a day in UTC, an hour in Oslo. */
int64_t calendar_grain_ns(const struct time_zone *zone, struct span range);

/* 0 for Monday's first hour. */
enum { HOURS_A_WEEK = 7 * 24 };
unsigned calendar_hour_of_week(const struct time_zone *zone, int64_t time_ns);
