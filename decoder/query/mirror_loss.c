#include "decoder/query/mirror_loss.h"

#include <math.h>
#include <stdlib.h>

#include "decoder/query/counters.h"
#include "decoder/query/late_exports.h"

/* How old a reading may be. */
#define AGE_MAX_NS (20 * NS_PER_SECOND)

/*
 * Readings of varying age make some steps come out short. While none does by much, the ages differ
 * by little more than half a step. While none does at all, by no more than this either.
 */
#define STEADY_AGE_MAX_NS (16 * NS_PER_SECOND)
#define STEADY_AGE_PART 0.55
#define MUCH_SHORT 0.25
enum { STEADY_STEPS_MIN = 3 };

/* An outage that is too short to prove by the totals is looked for within so many steps. */
#define OUTAGE_MIN_SECONDS 3
enum { OUTAGE_STEPS_MAX = 3 };

#define TOLERANCE 0.005
#define SIGMAS 4.5

/* A mirror may strip a tag, and leaves out LACP, STP and LLDP. */
enum { TAG_BYTES = 4, CONTROL_BYTES_A_SECOND = 200 };

/* Nothing is known of a frame that the probe dropped, and it is no fault of the mirror's. */
enum { DROPPED_FRAME_BYTES = 9216 };

struct seen {
    double bytes, frames, variance;
};

/* By direction; DIRECTION_NONE has the exact total. */
struct total_step {
    int64_t start_ns;
    struct seen own[DIRECTION_OUT + 1], before[DIRECTION_OUT + 1];
};

struct probe_totals probe_totals_make(name_id link, struct span range, int64_t step_ns)
{
    return (struct probe_totals){link, range, step_ns, MAP_OF(struct total_step, start_ns)};
}

void probe_totals_release(struct probe_totals *totals)
{
    map_release(&totals->steps);
}

static struct seen seen_plus(struct seen sum, struct seen part, double times)
{
    return (struct seen){sum.bytes + times * part.bytes, sum.frames + times * part.frames,
                         sum.variance + times * part.variance};
}

/* What has no direction may be of either. A copy that the mirror made never crossed the link. */
void probe_totals_add(struct probe_totals *totals, const struct fact *tally)
{
    const struct share *share = &tally->share;
    const struct seen part = {(double)share->volume.bytes, (double)share->volume.packets,
                              share->volume.variance};
    struct seen *own =
        ((struct total_step *)map_obtain(&totals->steps,
                                         &(int64_t){time_floor(share->time_ns, totals->step_ns)}))
            ->own;

    for (enum direction way = DIRECTION_NONE; tally->part == PART_DROPPED && way <= DIRECTION_OUT;
         way++)
        own[way].bytes += DROPPED_FRAME_BYTES * part.frames;
    if (tally->part == PART_SEEN || tally->part == PART_DUPLICATE)
        own[DIRECTION_NONE] =
            seen_plus(own[DIRECTION_NONE], part, tally->part == PART_SEEN ? 1 : -1);
    for (enum direction way = DIRECTION_IN; way <= DIRECTION_OUT; way++)
        if (tally->part < PART_DUPLICATE && share->direction != DIRECTION_IN + DIRECTION_OUT - way)
            own[way] = seen_plus(own[way], part, 1);
}

static int compare_steps(const void *left, const void *right, void *unused)
{
    (void)unused;
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

struct witness {
    const struct probe_totals *totals;
    enum direction direction;
    unsigned fcs_bytes;
    int64_t skew_ns;
    bool has_intervals; /* else the steps are too long to be prorated */
};

/* All that the probe saw before that time, as the switch would count it. */
static struct seen seen_until(const struct witness *witness, int64_t time_ns)
{
    const struct map *steps = &witness->totals->steps;
    size_t low = 0, high = steps->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (((const struct total_step *)map_item(steps, middle))->start_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return (struct seen){0};

    const struct total_step *step = map_item(steps, low - 1);
    struct seen seen =
        seen_plus(step->before[witness->direction], step->own[witness->direction],
                  fmin((double)(time_ns - step->start_ns) / (double)witness->totals->step_ns, 1));

    seen.bytes += witness->fcs_bytes * seen.frames;
    return seen;
}

static struct seen seen_during(const struct witness *witness, struct span span)
{
    return seen_plus(seen_until(witness, span.end_ns), seen_until(witness, span.start_ns), -1);
}

static double octets_of(const struct witness *witness, const struct counter_step *step)
{
    return (double)(witness->direction ? step->octets[witness->direction]
                                       : step->octets[DIRECTION_IN] + step->octets[DIRECTION_OUT]);
}

/* The most that a switch may count for it. */
static double most_counted(struct seen seen, int64_t length_ns)
{
    return (1 + TOLERANCE) * seen.bytes + TAG_BYTES * seen.frames +
           CONTROL_BYTES_A_SECOND * (double)length_ns / NS_PER_SECOND;
}

/* By what part the switch's count fell short of the probe's in any step; 1 if that is not known. */
static double worst_shortfall(const struct witness *witness, const struct counter_step *steps,
                              size_t count)
{
    /* The exact total shows it best, whichever direction is judged. */
    struct witness both = *witness;
    double worst = 0;

    both.direction = DIRECTION_NONE;
    for (size_t i = 0; i < count; i++)
        worst = fmax(worst, 1 - (octets_of(&both, &steps[i]) + 1) /
                                    (seen_during(&both, steps[i].span).bytes + 1));
    return witness->has_intervals && count >= STEADY_STEPS_MIN ? worst : 1;
}

/*
 * As seen_until, but the least (`side` -1) or the most (1) that it may be. Only the traffic that a
 * step shares with its neighbours is taken to be even; the rest may be a burst at any moment of it.
 */
static struct seen seen_until_at_worst(const struct witness *witness, int64_t time_ns, int side)
{
    const int64_t step_ns = witness->totals->step_ns, start_ns = time_floor(time_ns, step_ns);
    const int64_t edge_ns = side < 0 ? start_ns : time_ceil(time_ns, step_ns);
    struct seen even = {.bytes = witness->has_intervals ? INFINITY : 0};

    for (int64_t at_ns = start_ns - step_ns; at_ns <= start_ns + step_ns; at_ns += step_ns) {
        const struct seen seen = seen_during(witness, (struct span){at_ns, at_ns + step_ns});

        even = seen.bytes < even.bytes ? seen : even;
    }
    return seen_plus(seen_until(witness, edge_ns), even,
                     (double)(time_ns - edge_ns) / (double)step_ns);
}

static bool exceeds(const struct witness *witness, const struct counter_step *step)
{
    return octets_of(witness, step) >
           1.02 * most_counted(seen_during(witness, step->span), span_length(step->span));
}

/*
 * Of unbroken steps within `sound`: the most by which the switch's count between any two readings
 * exceeds all that the probe saw from the earliest moment that the first may be of to the last.
 */
static double proved_loss(const struct witness *witness, const struct counter_step *steps,
                          size_t count, struct span sound, double shortfall)
{
    const bool steady = shortfall <= TOLERANCE;
    double counted = 0, least = INFINITY, least_variance = 0, proved = 0;

    for (const struct counter_step *it = steps; it < steps + count; it++) {
        const int64_t half_step_ns = (int64_t)(STEADY_AGE_PART * (double)span_length(it->span));
        const int64_t from_ns =
            it->span.start_ns - MIN_OF(steady ? STEADY_AGE_MAX_NS : AGE_MAX_NS,
                                       shortfall < MUCH_SHORT ? half_step_ns : AGE_MAX_NS);
        const int64_t until_ns = it->span.end_ns + (steady ? 0 : witness->skew_ns);
        struct seen from =
            steady ? seen_until(witness, from_ns) : seen_until_at_worst(witness, from_ns, -1);
        const struct seen until =
            steady ? seen_until(witness, until_ns) : seen_until_at_worst(witness, until_ns, 1);

        /* Before the probe's time, traffic is taken to have been as it then was. */
        const bool assumes = from_ns < sound.start_ns && steady && it + 1 < steps + count &&
                             exceeds(witness, it + 1);

        if (assumes)
            from = seen_plus(seen_until(witness, sound.start_ns), seen_during(witness, it->span),
                             (double)(from_ns - sound.start_ns) / (double)span_length(it->span));
        if ((assumes || from_ns >= sound.start_ns) &&
            counted - most_counted(from, from_ns - sound.start_ns) < least) {
            least = counted - most_counted(from, from_ns - sound.start_ns);
            least_variance = from.variance;
        }
        counted += octets_of(witness, it);
        if (until_ns <= sound.end_ns)
            proved = fmax(proved, counted - most_counted(until, until_ns - sound.start_ns) - least -
                                      SIGMAS * sqrt(fmax(until.variance - least_variance, 0)));
    }
    return proved;
}

static double seen_rate(const struct witness *witness, struct span span)
{
    return seen_during(witness, span).bytes / (double)span_length(span);
}

/*
 * The age of steady readings may jump, but that raises the switch's count and does not lower the
 * probe's. So where the probe's dips and the switch's does not, both readings are equally old.
 */
static double loss_in_dip(const struct witness *witness, struct span span, double counted)
{
    const int64_t length_ns = span_length(span);
    const double seen = seen_during(witness, span).bytes, missed = counted - seen;
    const double rate_around =
        fmin(seen_rate(witness, (struct span){span.start_ns - AGE_MAX_NS, span.start_ns}),
             seen_rate(witness, (struct span){span.end_ns, span.end_ns + AGE_MAX_NS}));
    double most = 0;

    if (missed < rate_around * OUTAGE_MIN_SECONDS * NS_PER_SECOND ||
        seen + missed / 2 > rate_around * (double)length_ns)
        return 0;
    for (int64_t age_ns = -witness->skew_ns; age_ns <= STEADY_AGE_MAX_NS; age_ns += NS_PER_SECOND) {
        const struct seen aged =
            seen_plus(seen_until_at_worst(witness, span.end_ns - age_ns, 1),
                      seen_until_at_worst(witness, span.start_ns - age_ns, -1), -1);

        most = fmax(most, most_counted(aged, length_ns));
    }
    return counted - most;
}

static double outage_loss(const struct witness *witness, const struct counter_step *steps,
                          size_t count, struct span sound)
{
    double proved = 0;

    for (size_t first = 0; first < count; first++) {
        double counted = 0;

        for (size_t last = first; last < MIN_OF(count, first + OUTAGE_STEPS_MAX); last++) {
            const struct span span = span_hull(steps[first].span, steps[last].span),
                              around = span_widen(span, AGE_MAX_NS);

            counted += octets_of(witness, &steps[last]);
            if (span_overlap(around, sound) == span_length(around))
                proved = fmax(proved, loss_in_dip(witness, span, counted));
        }
    }
    return proved;
}

static void add_run(struct mirror_loss *loss, const struct witness *witness,
                    const struct counter_step *steps, size_t count, struct span sound)
{
    const struct span span = {steps->span.start_ns, steps[count - 1].span.end_ns};
    const double shortfall = worst_shortfall(witness, steps, count);
    double proved = proved_loss(witness, steps, count, sound, shortfall), counted = 0;

    if (proved <= 0 && shortfall <= TOLERANCE && witness->direction == DIRECTION_NONE)
        proved = outage_loss(witness, steps, count, sound);
    for (size_t i = 0; i < count; i++)
        counted += octets_of(witness, &steps[i]);
    loss->switch_bytes += counted;
    loss->span = span_hull(loss->span, span);
    if (proved > 0)
        loss->bytes +=
            fmax(proved, shortfall <= TOLERANCE ? counted - seen_during(witness, span).bytes : 0);
}

struct mirror_loss mirror_loss_find(struct probe_totals *totals, const struct catalog *catalog,
                                    enum direction direction, struct span range)
{
    const struct witness witness = {
        totals, direction, link_counted_fcs_bytes(catalog, totals->link),
        catalog->config->clock_skew_ns, totals->step_ns == catalog->slot_ns};
    const struct span covered = link_probed_span(catalog, totals->link, range);
    const struct counter_steps steps = counter_steps_find_quietly(catalog, totals->link, covered);
    struct span_set sound =
        link_sound_time(catalog, totals->link,
                        link_probed_span(catalog, totals->link, totals->range), MEASURED_BY_PROBE);
    struct mirror_loss loss = {0};
    struct seen sums[DIRECTION_OUT + 1] = {0};
    size_t after = 0;

    map_sort(&totals->steps, compare_steps, NULL);
    for (size_t i = 0; i < totals->steps.count; i++) {
        struct total_step *step = map_item(&totals->steps, i);

        for (enum direction way = DIRECTION_NONE; way <= DIRECTION_OUT; way++) {
            step->before[way] = sums[way];
            sums[way] = seen_plus(sums[way], step->own[way], 1);
        }
    }
    for (const struct span *span = sound.spans; span < sound.spans + sound.count; span++) {
        while (after < steps.count && steps.items[after].span.end_ns <= span->end_ns) {
            const size_t first = after++;

            if (steps.items[first].span.start_ns < span->start_ns)
                continue;
            while (after < steps.count && steps.items[after].span.end_ns <= span->end_ns &&
                   steps.items[after].span.start_ns == steps.items[after - 1].span.end_ns)
                after++;
            add_run(&loss, &witness, &steps.items[first], after - first, *span);
        }
    }
    if (loss.bytes <= TOLERANCE * loss.switch_bytes)
        loss.bytes = 0;
    span_set_release(&sound);
    free(steps.items);
    return loss;
}

static struct span_set find_sound_time(const struct catalog *catalog, name_id link,
                                       struct span within, enum measured_by witness)
{
    const struct catalog_link *known = map_find(&catalog->links, &link);
    struct span_set sound = {0};

    if (known && known->witnesses & 1 << witness)
        span_set_add(&sound, within);
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);
        int64_t since_ns = 0;

        if (feed->key.kind != SOURCE_PROBE || feed->key.name != link ||
            feed->measured_by != witness)
            continue;
        span_set_remove(&sound, feed_awaited_span(feed));
        for (size_t k = 0; k < feed->covered.count; since_ns = feed->covered.spans[k++].end_ns)
            span_set_remove(&sound, (struct span){since_ns, feed->covered.spans[k].start_ns});
        span_set_remove(&sound, (struct span){since_ns, TIME_MAX});
        span_set_remove_all(&sound, &feed->gaps);
    }
    return sound;
}

struct span_set link_sound_time(const struct catalog *catalog, name_id link, struct span within,
                                enum measured_by worst)
{
    struct span_set sound = {0};

    for (enum measured_by witness = MEASURED_BY_PROBE; witness <= worst; witness++) {
        struct span_set own = find_sound_time(catalog, link, within, witness);

        span_set_add_all(&sound, &own);
        span_set_release(&own);
    }
    return sound;
}
