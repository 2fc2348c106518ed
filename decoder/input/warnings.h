/* What stands beside an answer: everything that makes it less than it seems. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"
#include "common/names.h"
#include "decoder/input/spans.h"

enum warning_kind {
    WARNING_DAMAGED_INPUT,
    WARNING_GAP,
    WARNING_DROPPED_FRAMES,
    WARNING_LOST_EXPORTS,
    WARNING_UNKNOWN_SAMPLING_RATE,
    WARNING_LATE_EXPORTS,
    WARNING_EXPORTS_STOOD_IN,
    WARNING_AGENT_LOSS,
    WARNING_NO_WHOLE_OBSERVER,
    WARNING_PROBE_PASSED_OVER,
    WARNING_OVERLAPPING_RUNS,
    WARNING_UNPLACED_LINKS,
    WARNING_IGNORED_FILE,
    WARNING_UNALIGNED_TIME,
    WARNING_NO_TRAFFIC_DATA,
    WARNING_ONE_WAY_MIRROR,
    WARNING_DUPLICATE_FRAMES,
    WARNING_NOT_ERSPAN,
    WARNING_SLICED_FRAMES,
    WARNING_UNREADABLE_FRAMES,
    WARNING_COUNTER_RESET,
    WARNING_NO_COMMON_TIME,
    WARNING_CLOCK_OFFSET,
    WARNING_UNUSED_USAGE,
    WARNING_NO_SPEED,
    WARNING_NO_COST,
    WARNING_PART_OF_PERIOD,
    WARNING_EXPIRED,
    WARNING_NOT_JOINED_YET,
    WARNING_UNKNOWN_NAME,
    WARNING_NO_MATCH,
    WARNING_OLD_CONFIGURATION,
    WARNING_LOST_ROLLUPS,
    WARNING_FROM_MINUTES,
    WARNING_LOSSY_MIRROR,
    WARNING_PENDING,
    WARNING_UNWATCHED_SITE,
    WARNING_HOST_COUNTS,
    WARNING_KIND_COUNT,
};

struct warning {
    enum warning_kind kind;
    char *message;          /* printable */
    bool leaves_incomplete; /* as its kind does, until the answer's review knows better */

    /* Where known, what it is about: a store gives it back only to the questions that it touches.
     */
    struct span span;
    name_id link;
};

struct warnings {
    struct warning *items;
    size_t count, capacity;
    size_t of_kind[WARNING_KIND_COUNT];
};

/* A repeat is dropped. Past twenty of a kind, one warning says how many more there are. */
struct warning *warnings_add(struct warnings *warnings, enum warning_kind kind, const char *format,
                             ...) PRINTF_LIKE(3, 4);

/* One that a collector has listed already. A newer one may have kinds that are unknown here. */
void warnings_add_foreign(struct warnings *warnings, const char *code, const char *message);

/* For the one that warnings_add just gave. */
void warning_place(struct warning *warning, name_id link, struct span span);

/* For after messages were changed. The first of each stays. */
void warnings_drop_repeats(struct warnings *warnings);
void warnings_release(struct warnings *warnings);

/* Takes them all out. Putting them back drops whatever has been added in between. */
static inline struct warnings warnings_set_aside(struct warnings *warnings)
{
    const struct warnings kept = *warnings;

    *warnings = (struct warnings){0};
    return kept;
}

static inline void warnings_put_back(struct warnings *warnings, struct warnings kept)
{
    warnings_release(warnings);
    *warnings = kept;
}

const char *warning_code(enum warning_kind kind);

/* WARNING_KIND_COUNT for a code that only a newer release has. */
enum warning_kind warning_kind_of_code(const char *code);

bool warning_is_of_counting_once(enum warning_kind kind);

/* Of an agent's gap or loss. Stores keep only code and message, so it goes by those. */
bool warning_is_of_an_agent(const struct warning *warning);
bool warnings_leave_complete(const struct warnings *warnings);

/* Sets "complete" and "warnings". */
void warnings_put_json(const struct warnings *warnings, json_t *answer);
