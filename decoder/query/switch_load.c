#include "decoder/query/switch_load.h"

#include <math.h>
#include <stdlib.h>

#include "decoder/query/taut_string.h"

/* Less than this is the two clocks' disagreement, not loss. */
#define LOSS_MIN 0.02

#define LAG_MAX_SECONDS ((double)SWITCH_LAG_MAX_NS / NS_PER_SECOND)

/* The steadiest total is too low at a peak. It is raised to the likeliest by at most this part. */
#define PEAK_RAISE_MAX 0.05

/* So many steps on each side show how old it may be. */
enum { NEIGHBOURS = 20 };

/* The time between two readings. */
struct step {
    struct span span;
    double seconds;
    double octets, seen;   /* by the switch, and by the probe in the switch's terms */
    double closing_rate;   /* the most that the probe saw in a second, shortly before the end */
    double jitter_seconds; /* by which it stands out from both neighbours */
    double missing;        /* the octets that the probe is believed to have missed */
};

/* One of the load's steps within one of the switch's. */
struct slice {
    size_t point; /* an index */
    double seconds, seen;
};

struct slices {
    struct slice *items;
    size_t count, capacity;
};

static double seconds_of(int64_t length_ns)
{
    return (double)length_ns / NS_PER_SECOND;
}

static void cut_slices(struct load_series *series, struct span span, struct slices *slices)
{
    slices->count = 0;
    for (int64_t at_ns = time_floor(span.start_ns, series->step_ns); at_ns < span.end_ns;
         at_ns += series->step_ns) {
        const struct span whole = {at_ns, at_ns + series->step_ns};
        const struct span inside = span_intersect(whole, span);
        const struct load_point *point = map_obtain(&series->points, &at_ns);
        const double octets =
            ((double)point->seen.bytes + series->fcs_bytes * (double)point->seen.packets) *
            (1 - point->copied_part);

        slices->items = memory_reserve(slices->items, &slices->capacity, slices->count + 1,
                                       sizeof *slices->items);
        slices->items[slices->count++] =
            (struct slice){map_index(&series->points, point), seconds_of(span_length(inside)),
                           octets * (double)span_set_overlap(&series->covered, inside) /
                               (double)MAX_OF(span_set_overlap(&series->covered, whole), 1)};
    }
}

/* How old readings may be */

static double median_of_three(double a, double b, double c)
{
    return fmax(fmin(a, b), fmin(fmax(a, b), c));
}

/* At either end, the one neighbour stands for both. */
static void find_neighbours(const struct step *steps, size_t count, size_t at,
                            const struct step *three[3])
{
    const size_t before = at ? at - 1 : MIN_OF(1, count - 1);

    three[0] = &steps[before];
    three[1] = &steps[at];
    three[2] = &steps[at + 1 < count ? at + 1 : before];
}

/* In seconds of the middle step's traffic; negative for a dip. */
static double stands_out_by(const struct step *const three[3], bool against_seen)
{
    double levels[3];

    for (size_t i = 0; i < 3; i++)
        levels[i] = three[i]->octets / (against_seen ? three[i]->seen : three[i]->seconds);

    const double median = median_of_three(levels[0], levels[1], levels[2]);

    return levels[1] == median ? 0 : (levels[1] - median) / median * three[1]->seconds;
}

/*
 * With a refresh every R seconds, each step holds one of two lengths of time that differ by R, and
 * the rarer never comes twice in a row. That shows against the clock and against the probe alike,
 * which a burst or a change of loss does not.
 */
static double find_jitter(const struct step *steps, size_t count, size_t at)
{
    const struct step *three[3];

    find_neighbours(steps, count, at, three);

    const double by_clock = stands_out_by(three, false);
    const double by_probe = three[0]->seen > 0 && three[1]->seen > 0 && three[2]->seen > 0
                                ? stands_out_by(three, true)
                                : by_clock;

    return count == 1
               ? LAG_MAX_SECONDS
               : copysign(fmin(fmin(fabs(by_clock), fabs(by_probe)), LAG_MAX_SECONDS), by_probe);
}

/* The most that may have crossed between the last refresh and the reading before step `at`. */
static double find_lag_octets(const struct step *steps, size_t count, size_t at)
{
    const struct step *three[3];
    double seconds = 0, rates[3];

    for (size_t i = at - MIN_OF(at, NEIGHBOURS); i < MIN_OF(at + NEIGHBOURS, count); i++) {
        const struct step *it = &steps[i];

        /* A first or last step may be a real change, unless it has less than the probe saw. */
        if ((i > 0 && i + 1 < count) || it->octets < (1 - LOSS_MIN) * it->seen)
            seconds = MAX_OF(seconds, fabs(it->jitter_seconds));
        else if (i == at)
            seconds = MAX_OF(seconds, it->jitter_seconds);
    }
    find_neighbours(steps, count, at ? at - 1 : 0, three);
    for (size_t i = 0; i < 3; i++)
        rates[i] = three[i]->octets / three[i]->seconds;
    return seconds * fmax(median_of_three(rates[0], rates[1], rates[2]), three[1]->closing_rate);
}

/*
 * The steadiest total that fits the readings makes no peak that was not there, but blurs a burst
 * that the probe saw. The steadiest loss is none for a sound mirror, but blurs an outage into the
 * time around it. The smaller of the two has neither fault.
 */
static void find_missing(struct step *steps, size_t count)
{
    struct bounded_point *points = memory_alloc(count + 1, sizeof *points);
    double *total = memory_alloc(count + 1, sizeof *total),
           *shortfall = memory_alloc(count + 1, sizeof *shortfall),
           *lost = memory_alloc(count + 1, sizeof *lost), seen = 0;

    for (size_t i = 0; i < count; i++)
        steps[i].jitter_seconds = find_jitter(steps, count, i);
    points->high = find_lag_octets(steps, count, 0);
    for (size_t i = 0; i < count; i++) {
        const double low = points[i].low + steps[i].octets;

        points[i + 1] = (struct bounded_point){points[i].x + steps[i].seconds, low,
                                               low + find_lag_octets(steps, count, i + 1)};
    }
    taut_string_fit(points, count + 1, total, shortfall);
    for (size_t i = 0; i < count; i++) {
        seen += steps[i].seen;
        points[i + 1].low -= seen;
        points[i + 1].high -= seen;
    }
    taut_string_fit(points, count + 1, lost, NULL);
    for (size_t i = 0; i < count; i++) {
        const double missing = fmin(total[i + 1] - total[i] - steps[i].seen, lost[i + 1] - lost[i]);
        const double octets = steps[i].seen + missing;

        if (missing > LOSS_MIN * octets)
            steps[i].missing =
                missing + fmin(shortfall[i + 1] * steps[i].seconds, PEAK_RAISE_MAX * octets);
    }
    free(points);
    free(total);
    free(shortfall);
    free(lost);
}

/* Where within a step it was missed */

/* For each octet seen, how many were missed in this step and in both its neighbours. */
static double lasting_loss(const struct step *steps, size_t count, size_t at)
{
    const struct step *three[3];
    double loss = INFINITY;

    find_neighbours(steps, count, at, three);
    for (size_t i = 0; i < 3; i++)
        loss = fmin(loss, three[i]->seen > 0 ? three[i]->missing / three[i]->seen : 0);
    return loss;
}

static int compare_rates(const void *left, const void *right)
{
    const struct slice *a = left, *b = right;

    return COMPARE(a->seen / a->seconds, b->seen / b->seconds);
}

/*
 * A lasting loss is in proportion to what was seen. The rest may be from a short outage, which must
 * not swell the time around it, so it raises the lowest slices to one level.
 */
static void spread_missing(struct load_series *series, struct slices *slices,
                           const struct step *step, double loss)
{
    double octets = step->missing - loss * step->seen, seconds = 0;

    if (slices->count > 1)
        qsort(slices->items, slices->count, sizeof *slices->items, compare_rates);
    for (const struct slice *it = slices->items; it < slices->items + slices->count; it++) {
        if (seconds > 0 && (1 + loss) * it->seen / it->seconds >= octets / seconds)
            break;
        octets += (1 + loss) * it->seen;
        seconds += it->seconds;
    }
    for (const struct slice *it = slices->items; it < slices->items + slices->count; it++)
        ((struct load_point *)map_item(&series->points, it->point))->unseen_bytes +=
            fmax(octets / seconds * it->seconds - it->seen, loss * it->seen);
}

/* `slices` are in order of time. A sliver of a step says nothing of the rate. */
static double find_closing_rate(const struct slices *slices)
{
    double rate = 0, seconds = 0;

    for (size_t i = slices->count; i-- && seconds < LAG_MAX_SECONDS;) {
        rate = fmax(rate, slices->items[i].seen / fmax(slices->items[i].seconds, 1));
        seconds += slices->items[i].seconds;
    }
    return rate;
}

void switch_load_add(struct load_series *series, const struct counter_step *counted, size_t count)
{
    struct step *steps = memory_alloc(count, sizeof *steps);
    struct slices slices = {0};

    for (size_t i = 0; i < count; i++) {
        steps[i] = (struct step){counted[i].span, seconds_of(span_length(counted[i].span)),
                                 .octets = (double)counted[i].octets[series->key.direction]};
        cut_slices(series, steps[i].span, &slices);
        steps[i].closing_rate = find_closing_rate(&slices);
        for (const struct slice *it = slices.items; it < slices.items + slices.count; it++) {
            steps[i].seen += it->seen;
            ((struct load_point *)map_item(&series->points, it->point))->switch_ns +=
                llround(it->seconds * NS_PER_SECOND);
        }
    }
    find_missing(steps, count);
    for (size_t i = 0; i < count; i++) {
        if (steps[i].missing <= 0)
            continue;
        cut_slices(series, steps[i].span, &slices);
        spread_missing(series, &slices, &steps[i], lasting_loss(steps, count, i));
    }
    free(slices.items);
    free(steps);
}
