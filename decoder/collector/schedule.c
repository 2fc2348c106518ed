#include "decoder/collector/schedule.h"

/* With an interval of 10 s and a page that asks every few, a transfer still shows within 30 s. */
#define WAIT_NS (15 * NS_PER_SECOND)

/* While sources keep being heard from for the first time, there are likely more to come. */
#define NEWCOMERS_NS (2 * NS_PER_SECOND)
#define SLOT_WITHOUT_PROBES_NS (10 * NS_PER_SECOND)

/* Joining a minute again for late data takes at most this part of a core. */
enum { REDO_PART = 20 };

struct present present_read(struct archive *archive, int64_t now_ns)
{
    return (struct present){
        now_ns,
        database_number(archive->index, TIME_MAX,
                        "SELECT min(iif(end_ns - start_ns <= interval_ns AND arrived_ns > ?, "
                        "start_ns, end_ns)) "
                        "FROM feeds WHERE NOT stopped AND end_ns > ?",
                        "ii", now_ns - NEWCOMERS_NS, now_ns - RECENT_NS),
        database_number(archive->index, SLOT_WITHOUT_PROBES_NS,
                        "SELECT max(interval_ns) FROM feeds WHERE kind = ? AND end_ns > ?", "ii",
                        (int64_t)SOURCE_PROBE, now_ns - NS_PER_HOUR),
    };
}

/* The piece of a recent minute to join now; empty if there is none. */
static struct span choose_piece(struct recent_minute *recent, int64_t ready_until_ns,
                                const struct span_set *pending, int64_t now_ns)
{
    struct period *period = &recent->period;
    const struct span minute = period->minutes;
    const struct span joined = {minute.start_ns, MAX_OF(period->joined_until_ns, minute.start_ns)};
    const struct span next = {joined.end_ns, MIN_OF(ready_until_ns, minute.end_ns)};

    if (span_set_overlap(pending, joined) && now_ns >= recent->redo_after_ns &&
        next.end_ns >= joined.end_ns) {
        period_reset(period);
        return (struct span){minute.start_ns, next.end_ns};
    }
    if (span_set_overlap(pending, next) || (period->writer && next.end_ns == minute.end_ns))
        return next;
    return (struct span){0};
}

size_t schedule_recent(struct schedule *schedule, struct present present, struct span_set *pending,
                       struct join_job *jobs)
{
    const int64_t first_ns = time_floor(present.now_ns - RECENT_NS, NS_PER_MINUTE);
    const int64_t ready_until_ns =
        time_floor(MAX_OF(present.sent_until_ns, present.now_ns - WAIT_NS), present.slot_ns);
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(schedule->recent); i++) {
        const int64_t start_ns = first_ns + (int64_t)i * NS_PER_MINUTE;
        const struct span minute = {start_ns, start_ns + NS_PER_MINUTE};
        struct recent_minute *recent =
            &schedule->recent[(size_t)(start_ns / NS_PER_MINUTE) % COUNT_OF(schedule->recent)];

        if (recent->period.minutes.start_ns != start_ns) {
            /* One that is still unfinished, after a stall, is joined again like any earlier one. */
            if (recent->period.writer)
                span_set_add(pending, recent->period.minutes);
            period_reset(&recent->period);
            *recent = (struct recent_minute){.period.minutes = minute};
        }

        const struct span piece = choose_piece(recent, ready_until_ns, pending, present.now_ns);

        /* A first piece replaces the whole minute. */
        const struct span undone = {piece.start_ns == start_ns ? piece.end_ns : minute.end_ns,
                                    minute.end_ns};

        if (span_length(piece))
            jobs[count++] = (struct join_job){
                .period = &recent->period, .piece = piece, .settles = piece, .undoes = undone};
        span_set_remove(pending, minute);
    }
    return count;
}

void schedule_note(struct schedule *schedule, const struct join_job *job, int64_t now_ns)
{
    for (struct recent_minute *it = schedule->recent;
         it < schedule->recent + COUNT_OF(schedule->recent); it++) {
        if (job->period != &it->period)
            continue;
        it->redo_after_ns = now_ns + REDO_PART * it->period.cost_ns;
        if (job->state != JOB_DONE)
            period_reset(&it->period);
    }
}

void schedule_reset(struct schedule *schedule)
{
    for (size_t i = 0; i < COUNT_OF(schedule->recent); i++)
        period_reset(&schedule->recent[i].period);
}

/* Up to an hour that has traffic, or any length that has none. */
static struct span choose_minutes(struct archive *archive, struct span stretch)
{
    const int64_t filed_until_ns =
        time_ceil(database_number(archive->index, 0,
                                  "SELECT max(end_ns) FROM files WHERE end_ns > ? AND start_ns < ? "
                                  "AND NOT retired AND (busy_end_ns > busy_start_ns OR "
                                  "end_ns - start_ns <= 3600e9)",
                                  "s", stretch),
                  NS_PER_MINUTE);
    struct span period = {MAX_OF(stretch.start_ns, time_floor(stretch.end_ns - 1, NS_PER_HOUR)),
                          stretch.end_ns};

    if (filed_until_ns <= period.start_ns)
        return (struct span){MAX_OF(stretch.start_ns, filed_until_ns), stretch.end_ns};
    while (span_length(period) > NS_PER_MINUTE &&
           archive_bytes_within(archive, period) > WRITER_BATCH_BYTES)
        period.start_ns = period.end_ns - time_floor(span_length(period) / 2, NS_PER_MINUTE);
    return period;
}

struct span schedule_earlier(struct archive *archive, struct span_set *pending, bool earliest)
{
    const struct span minutes =
        choose_minutes(archive, pending->spans[earliest ? 0 : pending->count - 1]);

    span_set_remove(pending, minutes);
    return minutes;
}
