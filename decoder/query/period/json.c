/* A review as an answer. */
#include <math.h>

#include "decoder/query/answer.h"
#include "decoder/query/period/period.h"

static json_t *whole_json(double number)
{
    return isnan(number) ? json_null() : json_integer(llround(number));
}

static json_t *part_json(double part)
{
    return json_real(round(1e4 * part) / 1e4);
}

static json_t *seconds_json(int64_t length_ns)
{
    return json_real((double)length_ns / NS_PER_SECOND);
}

static json_t *day_json(int64_t time_ns)
{
    char text[TIME_TEXT_SIZE];

    return time_ns ? json_string(time_format(time_ns, text)) : json_null();
}

char *forecast_sentence(const struct forecast *forecast, const struct time_zone *zone)
{
    const double last =
        forecast->week_count ? 100 * forecast->weeks[forecast->week_count - 1].utilization : 0;
    char earliest[TIME_TEXT_SIZE], likely[TIME_TEXT_SIZE], latest[TIME_TEXT_SIZE];

    local_date_format(zone, forecast->earliest_ns, earliest);
    switch (forecast->outlook) {
    case OUTLOOK_NO_SPEED:
        return memory_strdup("No forecast, as the link has no known speed.");
    case OUTLOOK_TOO_SHORT:
        return memory_printf("No forecast: it needs %d whole weeks of 5-minute rates, and has %zu.",
                             FORECAST_WEEKS_MIN, forecast->week_count);
    case OUTLOOK_REACHED:
        return memory_printf("At capacity: the latest week's p95 is %.0f%% of the speed.",
                             fmin(last, 100));
    case OUTLOOK_GROWING:
        return memory_printf("The p95 is at %.0f%% and gains %.1f points a week. It reaches "
                             "capacity around %s, between %s and %s.",
                             last, 100 * forecast->growth_a_week,
                             local_date_format(zone, forecast->likely_ns, likely), earliest,
                             forecast->latest_ns
                                 ? local_date_format(zone, forecast->latest_ns, latest)
                                 : "over three years ahead");
    default:
        return memory_printf(
            "The p95 is at %.0f%%, with no clear trend to capacity in %zu weeks: not %s %s.", last,
            forecast->week_count, forecast->earliest_ns ? "before" : "within",
            forecast->earliest_ns ? earliest : "three years");
    }
}

static json_t *forecast_json(const struct forecast *forecast, const struct time_zone *zone)
{
    char *sentence = forecast_sentence(forecast, zone);
    json_t *weeks = json_array();

    for (size_t i = 0; i < forecast->week_count; i++) {
        json_t *week = json_object();

        answer_put_span(week, forecast->weeks[i].span);
        json_object_set_new(week, "utilization", part_json(forecast->weeks[i].utilization));
        json_array_append_new(weeks, week);
    }

    json_t *object = json_pack(
        "{ss so so so so so ss}", "outlook", outlook_name(forecast->outlook), "likely",
        day_json(forecast->likely_ns), "earliest", day_json(forecast->earliest_ns), "latest",
        day_json(forecast->latest_ns), "growth_a_week",
        forecast->outlook >= OUTLOOK_GROWING ? part_json(forecast->growth_a_week) : json_null(),
        "weeks", weeks, "sentence", sentence);

    free(sentence);
    return object;
}

static json_t *figures_json(const struct period_link *link, enum which_period which)
{
    const struct link_figures *figures = &link->in[which];

    if (figures->seconds <= 0)
        return json_null();
    return json_pack("{sf so so so so so}", "measured_seconds", figures->seconds, "bytes",
                     whole_json(figures->bytes), "average_bps",
                     whole_json(link_figures_bps(figures)), "p95_bps", whole_json(figures->p95_bps),
                     "full_seconds", link->speed_bps ? seconds_json(figures->full_ns) : json_null(),
                     "episodes", whole_json(link->speed_bps ? (double)figures->episodes : NAN));
}

static json_t *link_json(const struct period_review *review, const struct period_link *link)
{
    json_t *hours = json_array();

    for (const struct hour_of_week *it = link->hours; it < link->hours + HOURS_A_WEEK; it++)
        json_array_append_new(hours, whole_json(hour_of_week_bps(it)));
    return json_pack(
        "{ss? ss? so so so so so}", "link", names_text(review->catalog->names, link->key.link),
        "direction", direction_name(link->key.direction), "speed_bps",
        whole_json(link->speed_bps ? (double)link->speed_bps : NAN), "period",
        figures_json(link, THIS_PERIOD), "previous", figures_json(link, PREVIOUS_PERIOD),
        "forecast", forecast_json(&link->forecast, review->query.zone), "hour_of_week_bps", hours);
}

static json_t *cause_json(const struct period_review *review, const struct period_cause *cause)
{
    const struct names *names = review->catalog->names;
    const struct episode *episode = cause->longest;
    const name_id *values = episode->causes->values;
    json_t *longest = json_pack(
        "{ss? ss? ss? ss? ss?}", "link", names_text(names, episode->series->key.link), "direction",
        direction_name(episode->series->key.direction), "program",
        names_text(names, values[CAUSE_PROGRAM]), "job", names_text(names, values[CAUSE_JOB]),
        "service", names_text(names, values[CAUSE_SERVICE]));

    answer_put_span(longest, episode->span);
    return json_pack("{ss? ss* ss? so sI so}", "user", names_text(names, cause->key.user), "team",
                     names_text(names, cause->key.team), "reason", reason_name(cause->key.reason),
                     "full_seconds", seconds_json(span_set_overlap(&cause->full, ALL_TIME)),
                     "episodes", (json_int_t)cause->full.count, "longest", longest);
}

static json_t *row_json(const struct period_review *review, const struct comparison *comparison,
                        const struct compared *row)
{
    const struct query *query = &comparison->query;
    const bool has_previous = review->periods[PREVIOUS_PERIOD].seconds > 0;
    json_t *object = json_object();

    for (size_t i = 0; i < query->by_count; i++)
        json_object_set_new(
            object, query->by[i]->name,
            column_json(query->by[i], query_value(query, row->values, i), review->catalog->names));
    if (comparison == &review->growth)
        json_object_set_new(object, "unattributed", json_boolean(row->unattributed));
    answer_put_volume(object, &row->in[THIS_PERIOD]);
    json_object_set_new(object, "previous_bytes",
                        has_previous ? json_integer((json_int_t)row->in[PREVIOUS_PERIOD].bytes)
                                     : json_null());
    json_object_set_new(object, "average_bps",
                        whole_json(period_bps(review, row->in, THIS_PERIOD)));
    json_object_set_new(object, "previous_average_bps",
                        whole_json(period_bps(review, row->in, PREVIOUS_PERIOD)));
    json_object_set_new(object, "change_bps", whole_json(has_previous ? row->change_bps : NAN));
    json_object_set_new(object, "change_error_bps",
                        whole_json(has_previous ? period_change_error_bps(review, row) : NAN));
    return object;
}

static json_t *changed_json(const struct period_review *review, bool grew)
{
    json_t *rows = json_array();

    for (const struct compared *row; (row = period_changed(review, grew, json_array_size(rows)));)
        json_array_append_new(rows, row_json(review, &review->growth, row));
    return rows;
}

static json_t *copy_json(const struct repeated_copy *copy, const struct names *names)
{
    json_t *users = json_array();

    for (size_t i = 0; i < copy->user_count; i++)
        json_array_append_new(users, json_pack("s?", names_text(names, copy->users[i])));
    return json_pack("{ss ss? sI sI sI so}", "dataset", names_text(names, copy->key.dataset),
                     "dst_site", names_text(names, copy->key.dst_site), "copies",
                     (json_int_t)copy->copies, "bytes", (json_int_t)copy->bytes, "repeated_bytes",
                     (json_int_t)(copy->bytes - copy->largest_bytes), "users", users);
}

static json_t *period_json(const struct period_review *review, enum which_period which)
{
    const struct reviewed_period *period = &review->periods[which];
    const bool knows_full = period_knows_when_full(review, which);
    json_t *object = json_object();

    answer_put_span(object, period->span);
    json_object_set_new(object, "measured_seconds", json_real(period->seconds));
    answer_put_volume(object, &period->volume);
    json_object_set_new(
        object, "average_bps",
        whole_json(period->seconds > 0 ? 8 * (double)period->volume.bytes / period->seconds : NAN));
    json_object_set_new(object, "full_seconds",
                        knows_full ? seconds_json(span_set_overlap(&period->full, ALL_TIME))
                                   : json_null());
    json_object_set_new(object, "episodes",
                        whole_json(knows_full ? (double)period->full.count : NAN));
    return object;
}

json_t *period_review_json(const struct period_review *review)
{
    const struct query *query = &review->query;
    json_t *links = json_array(), *causes = json_array(), *sites = json_array(),
           *copies = json_array();

    for (size_t i = 0; i < review->links.count; i++)
        json_array_append_new(links, link_json(review, map_item(&review->links, i)));
    for (size_t i = 0; i < query_rows_kept(query, review->causes.count); i++)
        json_array_append_new(causes, cause_json(review, map_item(&review->causes, i)));
    for (size_t i = 0; i < review->sites.row_count; i++)
        json_array_append_new(sites, row_json(review, &review->sites, &review->sites.rows[i]));
    for (size_t i = 0; i < query_rows_kept(query, review->repeated.count); i++)
        json_array_append_new(copies,
                              copy_json(map_item(&review->repeated, i), review->catalog->names));

    json_t *answer = json_pack(
        "{so so ss sf so so so so so so}", "period", period_json(review, THIS_PERIOD), "previous",
        period_json(review, PREVIOUS_PERIOD), "time_zone", time_zone_name(query->zone), "threshold",
        review->threshold, "links", links, "causes", causes, "grew", changed_json(review, true),
        "shrank", changed_json(review, false), "sites", sites, "repeated_copies", copies);

    warnings_put_json(review->catalog->warnings, answer);
    return answer;
}
