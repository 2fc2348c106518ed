#include "decoder/input/warnings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"

enum { LISTED_MAX = 20 };

static const struct {
    const char *code;
    bool incomplete;
} kinds[WARNING_KIND_COUNT] = {
    [WARNING_DAMAGED_INPUT] = {"damaged-input", true},
    [WARNING_GAP] = {"gap", true},
    [WARNING_DROPPED_FRAMES] = {"dropped-frames", true},
    [WARNING_LOST_EXPORTS] = {"lost-exports", true},
    [WARNING_UNKNOWN_SAMPLING_RATE] = {"unknown-sampling-rate", true},
    [WARNING_LATE_EXPORTS] = {"late-exports", true},
    [WARNING_EXPORTS_STOOD_IN] = {"exports-stood-in", false},
    [WARNING_AGENT_LOSS] = {"agent-loss", true},
    [WARNING_NO_WHOLE_OBSERVER] = {"no-whole-observer", true},
    [WARNING_PROBE_PASSED_OVER] = {"probe-passed-over", false},
    [WARNING_OVERLAPPING_RUNS] = {"overlapping-runs", false},
    [WARNING_UNPLACED_LINKS] = {"unplaced-links", false},
    [WARNING_IGNORED_FILE] = {"ignored-file", false},
    [WARNING_UNALIGNED_TIME] = {"unaligned-time", false},
    [WARNING_NO_TRAFFIC_DATA] = {"no-traffic-data", false},
    [WARNING_ONE_WAY_MIRROR] = {"one-way-mirror", false},
    [WARNING_DUPLICATE_FRAMES] = {"duplicate-frames", true},
    [WARNING_NOT_ERSPAN] = {"not-erspan", false},
    [WARNING_SLICED_FRAMES] = {"sliced-frames", true},
    [WARNING_UNREADABLE_FRAMES] = {"unreadable-frames", true},
    [WARNING_COUNTER_RESET] = {"counter-reset", false},
    [WARNING_NO_COMMON_TIME] = {"no-common-time", false},
    [WARNING_UNUSED_USAGE] = {"unused-usage", false},
    [WARNING_NO_SPEED] = {"no-speed", false},
    [WARNING_NO_COST] = {"no-cost", false},
    [WARNING_PART_OF_PERIOD] = {"part-of-period", true},
    [WARNING_EXPIRED] = {"expired", true},
    [WARNING_NOT_JOINED_YET] = {"not-joined-yet", true},
    [WARNING_CLOCK_OFFSET] = {"clock-offset", false},
    [WARNING_UNKNOWN_NAME] = {"unknown-name", false},
    [WARNING_NO_MATCH] = {"no-match", false},
    [WARNING_FROM_MINUTES] = {"from-minutes", false},
    [WARNING_OLD_CONFIGURATION] = {"old-configuration", false},
    [WARNING_LOSSY_MIRROR] = {"lossy-mirror", true},
    [WARNING_HOST_COUNTS] = {"host-counts", true},
    [WARNING_PENDING] = {"pending", true},
    [WARNING_UNWATCHED_SITE] = {"unwatched-site", true},
    [WARNING_LOST_ROLLUPS] = {"lost-rollups", true},
};

/* Takes the message. */
static struct warning *record(struct warnings *warnings, enum warning_kind kind, char *message)
{
    struct warning *last = NULL;

    for (size_t i = 0; i < warnings->count; i++) {
        if (warnings->items[i].kind != kind)
            continue;
        last = &warnings->items[i];
        if (!strcmp(last->message, message)) {
            free(message);
            return last;
        }
    }

    const size_t count = ++warnings->of_kind[kind];
    if (count > LISTED_MAX) {
        free(message);
        message = memory_printf("and %zu more of this kind", count - LISTED_MAX);
    }
    if (last && count > LISTED_MAX + 1) {
        free(last->message);
        last->message = message;
        return last;
    }
    warnings->items = memory_reserve(warnings->items, &warnings->capacity, warnings->count + 1,
                                     sizeof *warnings->items);
    warnings->items[warnings->count] = (struct warning){
        .kind = kind, .message = message, .leaves_incomplete = kinds[kind].incomplete};
    return &warnings->items[warnings->count++];
}

struct warning *warnings_add(struct warnings *warnings, enum warning_kind kind, const char *format,
                             ...)
{
    char text[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return record(warnings, kind, text_printable(text));
}

void warnings_add_foreign(struct warnings *warnings, const char *code, const char *message)
{
    const enum warning_kind kind = MIN_OF(warning_kind_of_code(code), WARNING_KIND_COUNT - 1);

    warnings->of_kind[kind]++;
    warnings->items = memory_reserve(warnings->items, &warnings->capacity, warnings->count + 1,
                                     sizeof *warnings->items);
    warnings->items[warnings->count++] =
        (struct warning){.kind = kind, .message = text_printable(message)};
}

void warning_place(struct warning *warning, name_id link, struct span span)
{
    warning->link = span_length(warning->span) && warning->link != link ? NAME_NONE : link;
    warning->span = span_hull(warning->span, span);
}

void warnings_drop_repeats(struct warnings *warnings)
{
    struct warning *const items = warnings->items;
    size_t kept = 0;

    for (size_t i = 0; i < warnings->count; i++) {
        struct warning *first = items;

        while (first < items + kept &&
               (first->kind != items[i].kind || strcmp(first->message, items[i].message) != 0))
            first++;
        if (first == items + kept) {
            items[kept++] = items[i];
            continue;
        }
        first->leaves_incomplete |= items[i].leaves_incomplete;
        warnings->of_kind[first->kind]--;
        free(items[i].message);
    }
    warnings->count = kept;
}

void warnings_release(struct warnings *warnings)
{
    for (size_t i = 0; i < warnings->count; i++)
        free(warnings->items[i].message);
    free(warnings->items);
    *warnings = (struct warnings){0};
}

const char *warning_code(enum warning_kind kind)
{
    return kinds[kind].code;
}

enum warning_kind warning_kind_of_code(const char *code)
{
    enum warning_kind kind = 0;

    while (kind < WARNING_KIND_COUNT && strcmp(code, kinds[kind].code) != 0)
        kind++;
    return kind;
}

bool warning_is_of_counting_once(enum warning_kind kind)
{
    return kind == WARNING_NO_WHOLE_OBSERVER || kind == WARNING_PROBE_PASSED_OVER ||
           kind == WARNING_UNPLACED_LINKS;
}

bool warning_is_of_an_agent(const struct warning *warning)
{
    return warning->kind == WARNING_AGENT_LOSS ||
           (warning->kind == WARNING_GAP && text_starts_with(warning->message, "the agent on "));
}

bool warnings_leave_complete(const struct warnings *warnings)
{
    for (size_t i = 0; i < warnings->count; i++)
        if (warnings->items[i].leaves_incomplete)
            return false;
    return true;
}

void warnings_put_json(const struct warnings *warnings, json_t *answer)
{
    json_t *list = json_array();

    for (size_t i = 0; i < warnings->count; i++) {
        const struct warning *it = &warnings->items[i];

        json_array_append_new(list, json_pack("{ss ss so*}", "code", kinds[it->kind].code,
                                              "message", it->message, "incomplete",
                                              it->leaves_incomplete ? json_true() : NULL));
    }
    json_object_set_new(answer, "complete", json_boolean(warnings_leave_complete(warnings)));
    json_object_set_new(answer, "warnings", list);
}
