#include "decoder/query/load.h"

#include <math.h>
#include <stdlib.h>

#include "decoder/query/switch_load.h"

/* So many times what was seen may be judged by it. */
#define UNSEEN_LIKE_SEEN_MAX 3

/* As parts of a step's bytes that are copies. */
#define DOUBLED_MIN 0.49
#define COPIED_MAX 0.9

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
    series->overhead_bytes = link_line_overhead_bytes(loads->catalog, series->key.link);
    series->speed_bps = link_speed_bps(loads->catalog, series->key.link);
    link_add_covered(loads->catalog, series->key.link, &series->covered);
    span_set_remove_all(&series->covered, &loads->left_out);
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

void loads_add_series(struct loads *loads, const struct load_series *fine, struct span range)
{
    struct load_series *series = obtain_series(loads, fine->key.link, fine->key.direction);
    const size_t after = load_seek(fine, range.end_ns);
    struct load_point *sum = NULL;

    for (size_t i = load_seek(fine, range.start_ns); i < after; i++) {
        const struct load_point *point = load_point_at(fine, i);

        if (!sum || point->start_ns >= sum->start_ns + loads->step_ns)
            sum = map_obtain(&series->points,
                             &(int64_t){time_floor(point->start_ns, loads->step_ns)});
        volume_add(&sum->seen, &point->seen);
    }
}

/* A probe checks only some frames, so where all were doubled, the steps beside it may be too. */
void loads_add_copies(struct loads *loads, const struct fact *tally)
{
    const struct share *share = &tally->share;
    const int64_t start_ns = time_floor(share->time_ns, loads->step_ns);
    const struct map *points = &obtain_series(loads, share->link, share->direction)->points;
    struct load_point *point = map_find(points, &start_ns);

    if (!point || !point->seen.bytes)
        return;
    point->copied_bytes += share->volume.bytes;

    const double part = fmin((double)point->copied_bytes / (double)point->seen.bytes, COPIED_MAX);
    const int64_t reach_ns = part > DOUBLED_MIN && !share->summed_seconds ? loads->step_ns : 0;

    for (int64_t at_ns = start_ns - reach_ns; at_ns <= start_ns + reach_ns; at_ns += loads->step_ns)
        if ((point = map_find(points, &at_ns)))
            point->copied_part = fmax(point->copied_part, part);
}

/* The switch */

/*
 * Readings within one of our steps count as one: its average says nothing of its parts. So does a
 * reading with the next if it repeats the one before, as the switch may not have refreshed it.
 */
static size_t merge_within_step(const struct counter_steps *steps, size_t at, int64_t step_ns,
                                struct counter_step *merged)
{
    const int64_t start_ns = steps->items[at].span.start_ns;
    const int64_t end_ns =
        MIN_OF(time_floor(start_ns, step_ns) + step_ns, start_ns + COUNTER_STEP_MAX_NS);

    for (*merged = steps->items[at++]; at < steps->count; at++) {
        const struct counter_step *next = &steps->items[at];
        const bool repeats = !next[-1].octets[DIRECTION_IN] && !next[-1].octets[DIRECTION_OUT] &&
                             span_length(merged->span) <= SWITCH_LAG_MAX_NS;

        if (next->span.start_ns != merged->span.end_ns || (next->span.end_ns > end_ns && !repeats))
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
    size_t count = 0;

    for (size_t at = 0; at < steps.count;) {
        struct counter_step step;

        at = merge_within_step(&steps, at, loads->step_ns, &step);

        /* Outside the range no shares were added, which must not look like loss. */
        if (span_length(step.span) <= COUNTER_STEP_MAX_NS &&
            span_overlap(step.span, range) == span_length(step.span) &&
            !span_set_overlap(&loads->left_out, step.span))
            steps.items[count++] = step;
    }
    for (size_t first = 0, after = 1; first < count; first = after++) {
        while (after < count &&
               steps.items[after].span.start_ns == steps.items[after - 1].span.end_ns)
            after++;
        for (enum direction way = DIRECTION_IN; way <= DIRECTION_OUT; way++)
            switch_load_add(describe(loads, obtain_series(loads, link, way)), &steps.items[first],
                            after - first);
    }
    free(steps.items);
}

/* Reading */

int load_key_compare(const void *left, const void *right, void *names)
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
    map_sort(&loads->series, load_key_compare, loads->catalog->names);
    for (size_t i = 0; i < loads->series.count; i++)
        map_sort(&describe(loads, map_item(&loads->series, i))->points, compare_points, NULL);
}

size_t load_seek(const struct load_series *series, int64_t time_ns)
{
    size_t low = 0, high = series->points.count;

    if (!high)
        return 0;

    /* Each idle step between the ends leaves one place in doubt, and most series have few. */
    const int64_t after_first_ns = time_ns - load_point_at(series, 0)->start_ns;
    const int64_t before_last_ns = load_point_at(series, high - 1)->start_ns - time_ns;

    if (after_first_ns <= 0 || before_last_ns < 0)
        return after_first_ns <= 0 ? 0 : high;
    low = high - 1 - MIN_OF((size_t)(before_last_ns / series->step_ns), high - 1);
    high = MIN_OF(high, (size_t)((after_first_ns + series->step_ns - 1) / series->step_ns));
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
    double shown = 0, seen = 0, packets = 0, unseen = 0, variance = 0;

    const size_t after = load_seek(series, span.end_ns);

    for (size_t i = load_seek(series, span.start_ns); i < after; i++) {
        const struct load_point *point = load_point_at(series, i);
        const struct span step = {point->start_ns, point->start_ns + series->step_ns};

        shown += (double)point->seen.bytes;
        seen += (double)point->seen.bytes * (1 - point->copied_part);
        packets += (double)point->seen.packets * (1 - point->copied_part);
        variance += point->seen.variance;
        unseen += point->unseen_bytes;
        if (point->unseen_bytes > 0)
            known_ns += MAX_OF(point->switch_ns - span_set_overlap(&series->covered, step), 0);
    }
    if (!known_ns)
        return (struct load_average){0};

    /* Lost frames are taken to be of the sizes that were seen, unless those are too few to say. */
    const double seconds = (double)known_ns / NS_PER_SECOND,
                 counted = seen + series->fcs_bytes * packets;
    const double on_line = seen + series->overhead_bytes * packets;
    const double like_seen = counted > 0 ? fmin(unseen / counted, UNSEEN_LIKE_SEEN_MAX) : 0;

    return (struct load_average){seconds, 8 * shown / seconds, 8 * unseen / seconds,
                                 8 * (on_line + unseen + (on_line - counted) * like_seen) / seconds,
                                 8 * sqrt(variance) * (1 + like_seen) / seconds};
}
