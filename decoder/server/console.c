#include "decoder/server/console.h"

#include "decoder/facts/rollup.h"
#include "decoder/query/answer.h"
#include "decoder/query/fleet.h"
#include "decoder/query/part_minutes.h"
#include "decoder/query/series.h"
#include "decoder/web/assets.h"

#define SERIES_RANGE_DEFAULT_NS NS_PER_HOUR
#define FLEET_RANGE_DEFAULT_NS (15 * NS_PER_MINUTE)

struct reply console_find_asset(const char *path)
{
    for (const struct web_asset *asset = web_assets; asset->path; asset++)
        if (!strcmp(asset->path, path))
            return reply_copy(asset->type, asset->bytes, asset->size);
    return (struct reply){0};
}

/* Through the names, as a header need not be valid text. */
static json_t *viewer_json(const struct viewer *viewer, struct names *names)
{
    if (!viewer)
        return json_null();
    return json_pack("{ss ss? ss}", "user", names_text(names, names_add(names, viewer->user)),
                     "team", viewer->team, "sees",
                     viewer->sees_all ? "all"
                     : viewer->team   ? "team"
                                      : "own");
}

int console_answer_info(struct question *question, struct error *err)
{
    const struct span range = question->query.range;
    const int64_t interval_ns = view_probe_interval_ns(question->view);
    json_t *names = json_array(), *of_names = json_array();
    json_t *answer = json_pack("{ss so so}", "version", WANPROBE_VERSION, "dimensions", names,
                               "name_dimensions", of_names);

    (void)err;
    for (size_t i = 0; i < DIMENSION_COUNT; i++) {
        json_array_append_new(names, json_string(columns[i].name));
        if (columns[i].type == COLUMN_NAME)
            json_array_append_new(of_names, json_string(columns[i].name));
    }
    json_object_set_new(answer, "viewer", viewer_json(question->backend->viewer, question->names));
    answer_put_time(answer, "now", time_now());
    answer_put_span(answer, view_extent(question->view));
    json_object_set_new(answer, "interval_seconds",
                        interval_ns ? json_real((double)interval_ns / NS_PER_SECOND) : json_null());

    /* So the page takes every spelling of a time that the command line does, and no other. */
    if (question->has_since)
        answer_put_time(answer, "since", range.start_ns);
    if (range.end_ns != ALL_TIME.end_ns)
        answer_put_time(answer, "until", range.end_ns);
    answer_write(answer, question->out);
    return 0;
}

/* Gives a range the ends that were not asked for. Since 0 is since the first data. */
static struct span close_range(const struct question *question, int64_t end_ns, int64_t length_ns)
{
    const struct span extent = view_extent(question->view);
    struct span range = question->query.range;

    if (range.end_ns == ALL_TIME.end_ns)
        range.end_ns =
            end_ns > range.start_ns ? end_ns : MAX_OF(time_now(), range.start_ns + length_ns);
    if (range.start_ns == ALL_TIME.start_ns)
        range.start_ns = question->has_since && span_overlap(extent, range)
                             ? extent.start_ns
                             : MAX_OF(range.end_ns - length_ns, 0);
    return range;
}

/* Series */

/* The step of the next coarser rollups, if those may have what was too costly or has expired. */
static int64_t find_coarser_step(const struct question *question, const struct series *series)
{
    const struct query *query = &question->query;

    if (query->step_ns || query_dimensions(query) & ~shape_columns(SHAPE_DETAILS) ||
        !(view_refused(question->view) || question->warnings.of_kind[WARNING_EXPIRED]))
        return 0;
    if (series->step_ns < NS_PER_MINUTE)
        return NS_PER_MINUTE;
    return series->step_ns < NS_PER_HOUR ? NS_PER_HOUR : 0;
}

/* Within a minute, the store tells users apart and little else. */
static int64_t find_first_step(const struct question *question)
{
    const column_set asked = query_dimensions(&question->query);

    return asked & ~shape_columns(SHAPE_USERS) && !(asked & ~shape_columns(SHAPE_DETAILS)) &&
                   view_batches_are_costly(question->view, question->query.range)
               ? NS_PER_MINUTE
               : 0;
}

/* An end that was not asked for, or that cuts off no data, may as well be at a whole step. */
static struct span find_counted(const struct question *question)
{
    const struct span asked = question->query.range, extent = view_extent(question->view);

    if (!span_overlap(asked, extent))
        return asked;
    return (struct span){asked.start_ns > extent.start_ns ? asked.start_ns : 0,
                         asked.end_ns < extent.end_ns ? asked.end_ns : TIME_MAX};
}

static bool cut_minutes_lack_batches(struct view *view, struct span range)
{
    struct span parts[2];
    bool lack = false;

    part_minutes_find(range, parts);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        lack |=
            span_length(parts[i]) && parts[i].end_ns < TIME_MAX &&
            (view_batches_have_expired(view, parts[i]) || view_batches_are_costly(view, parts[i]));
    return lack;
}

int console_answer_series(struct question *question, struct error *err)
{
    const struct traffic *traffic = view_traffic(question->view, err);
    const struct span extent = view_extent(question->view);
    struct query *query = &question->query;
    struct series_options options = {.counted = find_counted(question)};
    struct series series;

    if (!traffic || (!query->by_count && query_add_dimensions(query, "user", err) < 0))
        return -1;
    query->range = close_range(question, span_length(extent) ? extent.end_ns : time_now(),
                               SERIES_RANGE_DEFAULT_NS);
    options.step_min_ns = find_first_step(question);
    options.divides_minutes = cut_minutes_lack_batches(question->view, options.counted);

    int result = series_make(&series, traffic, query, &options, err);
    while ((options.step_min_ns = find_coarser_step(question, &series))) {
        series_release(&series);
        warnings_release(&question->warnings);
        result = series_make(&series, traffic, query, &options, err);
    }
    if (result == 0)
        answer_write(series_json(&series), question->out);
    else if (result == SERIES_WRONG_QUERY)
        question->refusal = REFUSAL_BAD_REQUEST;
    else if (result == SERIES_TOO_LARGE)
        question->refusal = REFUSAL_TOO_COSTLY;
    series_release(&series);
    return result < 0 ? -1 : 0;
}

/* Fleet */

int console_answer_fleet(struct question *question, struct error *err)
{
    if (question->query.where_count) {
        question->refusal = REFUSAL_BAD_REQUEST;
        return error_set(err, "where: conditions are on traffic, and this route lists sources");
    }

    const struct span range = close_range(question, time_now(), FLEET_RANGE_DEFAULT_NS);
    const struct traffic *traffic = view_traffic(question->view, err);
    json_t *answer = traffic ? fleet_json(traffic, range, err) : NULL;

    if (!answer)
        return -1;
    answer_write(answer, question->out);
    return 0;
}
