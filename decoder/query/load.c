#include "decoder/query/load.h"

#include <math.h>
#include <stdlib.h>

#include "decoder/query/counters.h"

/* Less than this is the two clocks' disagreement, not loss. */
#define LOSS_MIN 0.02

/* An average over longer says nothing of any moment. */
#define COUNTER_STEP_MAX_NS NS_PER_HOUR

void loads_init(struct loads *loads, const struct catalog *catalog, int64_t step_ns)
{
    *loads = (struct loads){catalog, step_ns, step_ns / 4, MAP_OF(struct load_series, key), {0}};
}

void loads_release(struct loads *loads)
{
    for (size_t i = 0; i < loads->series.count; i++) {
        struct load_series *series = map_item(&loads->series, i);

        span_set_release(&series->covered);
        map_release(&series->points);
    }
    map_release(&loads->series);
    span_set_release(&loads->left_out);
}

static struct load_series *obtain_series(struct loads *loads, name_id link, uint32_t direction)
{
    struct load_series *series = map_obtain(&loads->series, &(struct load_key){link, direction});

    if (series->step_ns)
        return series;
    series->step_ns = loads->step_ns;
    series->least_ns = loads->least_ns;
    series->points = MAP_OF(struct load_point, start_ns);
    return series;
}

/* A store's coverage and counters are whole only once its shares are in. */
static struct load_series *describe(const struct loads *loads, struct load_series *series)
{
    if (series->described)
        return series;
    series->described = true;
    series->fcs_bytes = link_counted_fcs_bytes(loads->catalog, series->key.link);
    series->speed_bps = link_speed_bps(loads->catalog, series->key.link);
    link_add_covered(loads->catalog, series->key.link, &series->covered);
    for (size_t i = 0; i < loads->left_out.count; i++)
        span_set_remove(&series->covered, loads->left_out.spans[i]);
    return series;
}

void loads_reopen(struct loads *loads)
{
    for (size_t i = 0; i < loads->series.count; i++) {
        struct load_series *series = map_item(&loads->series, i);

        for (size_t k = 0; series->described && k < series->points.count; k++) {
            struct load_point *point = map_item(&series->points, k);

            *point = (struct load_point){.start_ns = point->start_ns, .seen = point->seen};
        }
        series->described = false;
    }
}

void loads_add(struct loads *loads, const struct share *shares, size_t count)
{
    for (const struct share *share = shares; share < shares + count; share++) {
        struct load_series *series = obtain_series(loads, share->link, share->direction);
        struct load_point *point =
            map_obtain(&series->points, &(int64_t){time_floor(share->time_ns, loads->step_ns)});

        volume_add(&point->seen, &share->volume);
    }
}

/* The switch */

/* One of our steps within one of the switch's. */
struct slice {
    struct load_point *point;
    int64_t length_ns, blind_ns; /* all of it, and the part that no probe covers */
    double seen_octets;
};

static struct slice cut_slice(struct load_series *series, int64_t start_ns, struct span reading)
{
    const struct span step = {start_ns, start_ns + series->step_ns};
    const struct span inside = span_intersect(step, reading);
    const int64_t covered_ns = span_set_overlap(&series->covered, inside);
    struct load_point *point = map_obtain(&series->points, &start_ns);
    const double octets =
        (double)point->seen.bytes + series->fcs_bytes * (double)point->seen.packets;

    return (struct slice){point, span_length(inside), span_length(inside) - covered_ns,
                          covered_ns ? octets * (double)covered_ns /
                                           (double)span_set_overlap(&series->covered, step)
                                     : 0};
}

static bool is_near_boundary(int64_t time_ns, int64_t step_ns)
{
    return (time_ns + step_ns / 20) % step_ns <= step_ns / 10;
}

/*
 * Time that no probe covers gets the switch's average. A mirror loses most where it carries most,
 * so the rest is spread in proportion to what was seen. That needs readings on our boundaries: with
 * others a burst beside a reading would look like loss, so there steps are only raised to the
 * average.
 */
static void add_counter_step(struct load_series *series, struct span reading, double octets)
{
    const int64_t step_ns = series->step_ns, first_ns = time_floor(reading.start_ns, step_ns);
    const double per_ns = octets / (double)span_length(reading);
    double seen = 0, blind = 0;

    for (int64_t at_ns = first_ns; at_ns < reading.end_ns; at_ns += step_ns) {
        const struct slice slice = cut_slice(series, at_ns, reading);

        slice.point->switch_ns += slice.length_ns;
        seen += slice.seen_octets;
        blind += per_ns * (double)slice.blind_ns;
    }

    const double missing = octets - seen, to_blind = fmin(missing, blind);
    const bool in_proportion = seen > 0 && is_near_boundary(reading.start_ns, step_ns) &&
                               is_near_boundary(reading.end_ns, step_ns);
    for (int64_t at_ns = first_ns; missing > octets * LOSS_MIN && at_ns < reading.end_ns;
         at_ns += step_ns) {
        const struct slice slice = cut_slice(series, at_ns, reading);

        if (in_proportion)
            slice.point->unseen_bytes +=
                (missing - to_blind) * slice.seen_octets / seen +
                (blind > 0 ? to_blind * per_ns * (double)slice.blind_ns / blind : 0);
        else
            slice.point->unseen_bytes +=
                fmax(per_ns * (double)slice.length_ns - slice.seen_octets, 0);
    }
}

/* Readings within one of our steps count as one: its average says nothing of its parts. */
static size_t merge_within_step(const struct counter_steps *steps, size_t at, int64_t step_ns,
                                struct counter_step *merged)
{
    const int64_t start_ns = steps->items[at].span.start_ns;
    const int64_t end_ns =
        MIN_OF(time_floor(start_ns, step_ns) + step_ns, start_ns + COUNTER_STEP_MAX_NS);

    for (*merged = steps->items[at++]; at < steps->count; at++) {
        const struct counter_step *next = &steps->items[at];

        if (next->span.start_ns != merged->span.end_ns || next->span.end_ns > end_ns)
            break;
        merged->span.end_ns = next->span.end_ns;
        merged->octets[DIRECTION_IN] += next->octets[DIRECTION_IN];
        merged->octets[DIRECTION_OUT] += next->octets[DIRECTION_OUT];
    }
    return at;
}

void loads_add_switch(struct loads *loads, name_id link, struct span range)
{
    const struct counter_steps steps = counter_steps_find_quietly(loads->catalog, link, range);
    struct counter_step step;

    for (size_t at = 0; at < steps.count;) {
        at = merge_within_step(&steps, at, loads->step_ns, &step);

        /* Outside the range no shares were added, which must not look like loss. */
        if (span_length(step.span) > COUNTER_STEP_MAX_NS ||
            span_overlap(step.span, range) < span_length(step.span) ||
            span_set_overlap(&loads->left_out, step.span))
            continue;
        for (enum direction way = DIRECTION_IN; way <= DIRECTION_OUT; way++)
            add_counter_step(describe(loads, obtain_series(loads, link, way)), step.span,
                             (double)step.octets[way]);
    }
    free(steps.items);
}

/* Reading */

static int compare_series(const void *left, const void *right, void *names)
{
    const struct load_key *a = left, *b = right;
    const int order = names_compare(names, a->link, b->link);

    return order ? order : COMPARE(a->direction, b->direction);
}

static int compare_points(const void *left, const void *right, void *unused)
{
    const struct load_point *a = left, *b = right;

    (void)unused;
    return COMPARE(a->start_ns, b->start_ns);
}

void loads_finish(struct loads *loads)
{
    map_sort(&loads->series, compare_series, loads->catalog->names);
    for (size_t i = 0; i < loads->series.count; i++)
        map_sort(&describe(loads, map_item(&loads->series, i))->points, compare_points, NULL);
}

size_t load_seek(const struct load_series *series, int64_t time_ns)
{
    size_t low = 0, high = series->points.count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (load_point_at(series, middle)->start_ns >= time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct load_average load_average(const struct load_series *series, struct span span)
{
    int64_t known_ns = span_set_overlap(&series->covered, span);
    double seen = 0, packets = 0, unseen = 0;

    for (size_t i = load_seek(series, span.start_ns); i < load_seek(series, span.end_ns); i++) {
        const struct load_point *point = load_point_at(series, i);
        const struct span step = {point->start_ns, point->start_ns + series->step_ns};

        seen += (double)point->seen.bytes;
        packets += (double)point->seen.packets;
        unseen += point->unseen_bytes;
        if (point->unseen_bytes > 0)
            known_ns += MAX_OF(point->switch_ns - span_set_overlap(&series->covered, step), 0);
    }
    if (!known_ns)
        return (struct load_average){0};

    /* The lost frames are taken to be of the same sizes as those that were seen. */
    const double seconds = (double)known_ns / NS_PER_SECOND,
                 counted = seen + series->fcs_bytes * packets;
    const double overhead =
        series->fcs_bytes && counted > 0 ? PREAMBLE_AND_GAP_BYTES * packets / counted : 0;
    return (struct load_average){seconds, 8 * seen / seconds, 8 * unseen / seconds,
                                 8 * (counted + unseen) * (1 + overhead) / seconds};
}
