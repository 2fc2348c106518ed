/* A series as an answer: cells summed into bands, and bytes turned into rates. */
#include <math.h>
#include <stdlib.h>

#include "decoder/query/answer.h"
#include "decoder/query/counters.h"
#include "decoder/query/episodes.h"
#include "decoder/query/series.h"
#include "decoder/query/why.h"

/* After the rows' own bands. */
enum { BAND_REST, BAND_NOBODY, BAND_TOTAL, EXTRA_BANDS };

/* Bytes by band and point: for each of the loads, and after those for what is counted once. */
struct grid {
    const struct series *series;
    double *bytes;
    double *seconds; /* by point: how long any wanted link was covered */
};

static double *band_of(const struct grid *grid, size_t load, size_t band)
{
    const struct series *series = grid->series;

    return grid->bytes + (load * (series->row_count + EXTRA_BANDS) + band) * series->point_count;
}

static double *covered_seconds(const struct series *series, const struct span_set *covered)
{
    double *seconds = memory_alloc(series->point_count, sizeof *seconds);

    for (size_t i = 0; i < series->point_count; i++)
        seconds[i] = (double)span_set_overlap(covered, series_step(series, i)) / NS_PER_SECOND;
    return seconds;
}

static struct grid make_grid(const struct series *series)
{
    const struct map *loads = &series->loads.series;
    const size_t rows = series->row_count;
    struct span_set covered = {0};
    struct grid grid = {
        .series = series,
        .bytes = memory_alloc((loads->count + 1) * (rows + EXTRA_BANDS) * series->point_count,
                              sizeof(double)),
    };

    for (size_t i = 0; i < series->cells.count; i++) {
        const struct series_cell *cell = map_item(&series->cells, i);
        const size_t load = map_index(loads, map_find(loads, &cell->key.load));
        const size_t band = cell->key.group == SERIES_NOBODY
                                ? rows + BAND_NOBODY
                                : series_group(series, cell->key.group)->band;

        band_of(&grid, load, band)[cell->key.point] += (double)cell->bytes;
        band_of(&grid, loads->count, band)[cell->key.point] += (double)cell->counted_bytes;
        band_of(&grid, loads->count, rows + BAND_TOTAL)[cell->key.point] +=
            (double)cell->counted_bytes;
    }
    for (size_t i = 0; i < loads->count; i++) {
        const struct load_series *load = map_item(loads, i);

        span_set_add_all(&covered, &load->covered);
    }
    grid.seconds = covered_seconds(series, &covered);
    span_set_release(&covered);
    return grid;
}

static json_t *rate_json(double bytes, double seconds)
{
    return seconds > 0 ? json_integer(llround(8 * bytes / seconds)) : json_null();
}

static json_t *rates_json(const struct series *series, const double *bytes, const double *seconds)
{
    json_t *list = json_array();

    for (size_t i = 0; i < series->point_count; i++)
        json_array_append_new(list, rate_json(bytes[i], seconds[i]));
    return list;
}

/* Links */

static json_t *switch_json(const struct series *series, const struct load_key *key)
{
    if (key->direction != DIRECTION_IN && key->direction != DIRECTION_OUT)
        return json_null();

    const struct counter_steps steps =
        counter_steps_find(series->catalog, key->link, series->counted);
    double *octets = memory_alloc(series->point_count, sizeof *octets);
    double *seconds = memory_alloc(series->point_count, sizeof *seconds);

    for (size_t i = 0; i < steps.count; i++) {
        const struct counter_step *step = &steps.items[i];
        const struct span inside = span_intersect(step->span, series->counted);

        for (size_t at = series_point(series, inside.start_ns);
             at < series->point_count && span_overlap(series_step(series, at), inside); at++) {
            const double length_ns = (double)span_overlap(series_step(series, at), inside);

            octets[at] +=
                (double)step->octets[key->direction] * length_ns / (double)span_length(step->span);
            seconds[at] += length_ns / NS_PER_SECOND;
        }
    }

    json_t *rates = steps.count ? rates_json(series, octets, seconds) : json_null();
    free(octets);
    free(seconds);
    free(steps.items);
    return rates;
}

/* The load may be NULL. It has time beyond the range, so that an episode at its edge is found. */
static void add_episodes(json_t *list, const struct load_series *load, struct span left,
                         struct span range)
{
    struct span found;

    while (load && load->speed_bps && load->key.direction != DIRECTION_TRANSIT &&
           span_length(found = episode_find(load, left, WHY_THRESHOLD_DEFAULT))) {
        const double utilization = load_average(load, found).occupied_bps / (double)load->speed_bps;

        left.start_ns = found.end_ns;
        if (!span_overlap(found, range))
            continue;

        json_t *episode = json_object();

        answer_put_span(episode, span_intersect(found, range));
        json_object_set_new(episode, "utilization", json_real(round(1e4 * utilization) / 1e4));
        json_array_append_new(list, episode);
    }
}

static json_t *episodes_json(const struct series *series, const struct load_series *load)
{
    const struct loads *fine = series->history.loads;
    json_t *list = json_array();

    if (!series->has_history) {
        add_episodes(list, load, ALL_TIME, series->counted);
        return list;
    }

    /* An older release's minutes have no loads, but are finer than their hours. */
    const struct span_set *hours = &series->catalog->hours_only;
    const struct load_series *coarse =
        series->step_ns < NS_PER_HOUR ? load : map_find(&fine[BY_HOUR].series, &load->key);

    for (size_t i = 0; i < hours->count; i++)
        add_episodes(list, coarse, hours->spans[i], series->counted);
    add_episodes(list, map_find(&fine[BY_INTERVAL].series, &load->key), ALL_TIME, series->counted);
    return list;
}

static json_t *load_json(const struct series *series, const struct load_series *load,
                         const double *seconds)
{
    double *bytes = memory_alloc(series->point_count, sizeof *bytes);

    for (size_t i = load_seek(load, series->range.start_ns);
         i < load_seek(load, series->range.end_ns); i++) {
        const struct load_point *point = load_point_at(load, i);

        bytes[series_point(series, point->start_ns)] += (double)point->seen.bytes;
    }

    json_t *rates = rates_json(series, bytes, seconds);
    free(bytes);
    return rates;
}

static json_t *link_json(const struct grid *grid, size_t index)
{
    const struct series *series = grid->series;
    const struct load_series *load = map_item(&series->loads.series, index);
    const size_t rows = series->row_count;
    double *seconds = covered_seconds(series, &load->covered);
    json_t *object = json_object(), *bands = json_array();

    for (size_t row = 0; row < rows; row++)
        json_array_append_new(bands, rates_json(series, band_of(grid, index, row), seconds));
    answer_put_text(object, "link", names_text(series->catalog->names, load->key.link));
    answer_put_text(
        object, "bundle",
        names_text(series->catalog->names, catalog_bundle_of(series->catalog, load->key.link)));
    answer_put_text(object, "direction", direction_name(load->key.direction));
    json_object_set_new(object, "speed_bps",
                        load->speed_bps ? json_integer((json_int_t)load->speed_bps) : json_null());
    json_object_set_new(object, "rows_bps", bands);
    json_object_set_new(object, "rest_bps",
                        rates_json(series, band_of(grid, index, rows + BAND_REST), seconds));
    json_object_set_new(object, "unattributed_bps",
                        rates_json(series, band_of(grid, index, rows + BAND_NOBODY), seconds));
    json_object_set_new(object, "seen_bps", load_json(series, load, seconds));
    json_object_set_new(object, "switch_bps", switch_json(series, &load->key));
    json_object_set_new(object, "episodes", episodes_json(series, load));
    free(seconds);
    return object;
}

/* Rows */

static int compare_rates(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

static json_t *put_figures(json_t *object, const struct grid *grid, size_t band,
                           const struct volume *volume, double billed_bps)
{
    const struct series *series = grid->series;
    const double *bytes = band_of(grid, series->loads.series.count, band);
    double *rates = memory_alloc(series->point_count, sizeof *rates), seconds = 0, longest = 0;
    size_t count = 0;

    for (size_t i = 0; i < series->point_count; i++) {
        seconds += grid->seconds[i];
        longest = fmax(longest, grid->seconds[i]);
    }

    /* A run's first moments may hold a burst and little time, which would make a false peak. */
    for (size_t i = 0; i < series->point_count; i++)
        if (grid->seconds[i] > longest / 4)
            rates[count++] = bytes[i] / grid->seconds[i];
    qsort(rates, count, sizeof *rates, compare_rates);

    answer_put_volume(object, volume);
    json_object_set_new(object, "average_bps", rate_json((double)volume->bytes, seconds));
    json_object_set_new(object, "peak_bps", count ? rate_json(rates[count - 1], 1) : json_null());
    json_object_set_new(object, "p95_bps",
                        count ? rate_json(rates[count - 1 - count / 20], 1) : json_null());
    json_object_set_new(object, "p95_5m_bps",
                        series->has_billed ? json_integer(llround(billed_bps)) : json_null());
    free(rates);
    return object;
}

static json_t *row_json(const struct grid *grid, size_t rank)
{
    const struct series *series = grid->series;
    const char *value = series_values(series, series->ranked[rank]);
    const struct series_group *group = series_group(series, series->ranked[rank]);
    json_t *row = json_object();

    for (size_t i = 0; i < series->query->by_count; i++) {
        const struct column *dimension = series->query->by[i];

        json_object_set_new(row, dimension->name,
                            column_json(dimension, value, series->catalog->names));
        value += column_size(dimension);
    }
    return put_figures(row, grid, rank, &group->volume, group->billed_bps);
}

static void put_sums(json_t *answer, const struct grid *grid)
{
    const struct series *series = grid->series;
    const size_t rows = series->row_count;
    json_t *rest = json_object(), *reasons = json_object();
    struct volume total = series->by_reason[REASON_NONE];

    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        volume_add(&total, &series->by_reason[reason]);
        if (series->by_reason[reason].bytes)
            answer_put_number(reasons, reason_name(reason), series->by_reason[reason].bytes);
    }
    answer_put_number(rest, "rows", series->rest_rows);
    json_object_set_new(
        answer, "rest",
        put_figures(rest, grid, rows + BAND_REST, &series->rest, series->rest_billed_bps));
    json_object_set_new(answer, "unattributed",
                        put_figures(json_object(), grid, rows + BAND_NOBODY, &series->nobody,
                                    series->nobody_billed_bps));
    json_object_set_new(
        answer, "totals",
        put_figures(json_object(), grid, rows + BAND_TOTAL, &total, series->total_billed_bps));
    json_object_set_new(answer, "reasons", reasons);
}

static void put_steps(json_t *answer, const struct series *series)
{
    char time[TIME_TEXT_SIZE];

    json_object_set_new(answer, "step_seconds",
                        series->starts_ns ? json_null()
                                          : json_real((double)series->step_ns / NS_PER_SECOND));
    if (!series->starts_ns)
        return;

    json_t *starts = json_array();

    for (size_t i = 0; i < series->point_count; i++)
        json_array_append_new(starts, json_string(time_format(series->starts_ns[i], time)));
    json_object_set_new(answer, "step_starts", starts);
}

json_t *series_json(const struct series *series)
{
    const struct grid grid = make_grid(series);
    json_t *answer = json_object(), *rows = json_array(), *links = json_array();

    for (size_t rank = 0; rank < series->row_count; rank++)
        json_array_append_new(rows, row_json(&grid, rank));
    for (size_t i = 0; i < series->loads.series.count; i++) {
        const struct load_series *load = map_item(&series->loads.series, i);

        if (query_matches_on(series->query, &(struct share){.direction = load->key.direction},
                             offsetof(struct share, direction)))
            json_array_append_new(links, link_json(&grid, i));
    }
    answer_put_time(answer, "since", series->range.start_ns);
    answer_put_time(answer, "until", series->range.end_ns);
    put_steps(answer, series);
    json_object_set_new(answer, "links", links);
    json_object_set_new(answer, "rows", rows);
    put_sums(answer, &grid);
    answer_put_span(answer, series->covered);
    warnings_put_json(series->catalog->warnings, answer);
    free(grid.bytes);
    free(grid.seconds);
    return answer;
}
