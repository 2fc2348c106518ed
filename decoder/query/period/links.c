/* What a review says of links: their loads, episodes, causes and outlooks. */
#include <math.h>

#include "decoder/query/percentile.h"
#include "decoder/query/period/parts.h"

/* NULL for a direction that the question leaves out. */
static struct period_link *obtain_link(struct period_review *review,
                                       const struct load_series *series)
{
    if (!query_matches_on(&review->query, &(struct share){.direction = series->key.direction},
                          offsetof(struct share, direction)))
        return NULL;

    struct period_link *link = map_obtain(&review->links, &series->key);

    link->speed_bps = series->speed_bps;
    return link;
}

/* Hour by hour of the zone's clocks, or of UTC's where the series has nothing finer. */
static void add_hours(struct period_review *review, const struct load_series *series,
                      enum which_period which)
{
    const struct time_zone *zone = review->query.zone;
    const struct span range =
        span_intersect(review->periods[which].past, span_set_hull(&series->covered));
    struct period_link *link = span_length(range) ? obtain_link(review, series) : NULL;
    struct span hour = {0, time_ceil(range.start_ns, series->step_ns)};

    while (link && hour.end_ns < range.end_ns) {
        const int64_t left_ns =
            NS_PER_HOUR - (time_zone_clock_ns(zone, hour.end_ns) + NS_PER_DAY) % NS_PER_HOUR;

        hour = (struct span){
            hour.end_ns, time_ceil(MIN_OF(hour.end_ns + left_ns, range.end_ns), series->step_ns)};

        const struct load_average load = load_average(series, hour);
        struct hour_of_week *sum = &link->hours[calendar_hour_of_week(zone, hour.start_ns)];
        const double bytes = load.seen_bps * load.seconds / 8;

        link->in[which].bytes += bytes;
        link->in[which].seconds += load.seconds;
        if (which == THIS_PERIOD)
            *sum = (struct hour_of_week){sum->bytes + bytes, sum->seconds + load.seconds};
    }
}

static void add_cause(struct period_review *review, const struct episode *episode, struct span full)
{
    const struct mover_key who = episode->cause_count
                                     ? cause_mover(&review->why, episode->causes)->key
                                     : (struct mover_key){0};
    struct period_cause *cause =
        map_obtain(&review->causes, &(struct period_cause_key){who.user, who.team, who.reason});

    span_set_add(&cause->full, full);
    if (!cause->longest || span_length(episode->span) > span_length(cause->longest->span))
        cause->longest = episode;
}

static void add_episodes(struct period_review *review, const struct why *why,
                         enum which_period which)
{
    struct reviewed_period *period = &review->periods[which];

    for (const struct episode *it = why->episodes; it != why->episodes + why->episode_count; it++) {
        const struct span full = span_intersect(it->span, period->past);
        struct period_link *link = obtain_link(review, it->series);

        if (!link || !span_length(full))
            continue;
        link->in[which].full_ns += span_length(full);
        link->in[which].episodes++;
        span_set_add(&period->full, full);
        if (which == THIS_PERIOD)
            add_cause(review, it, full);
    }
}

static int compare_causes(const void *left, const void *right, void *names)
{
    const struct period_cause *a = left, *b = right;

    return COMPARE(span_set_overlap(&b->full, ALL_TIME), span_set_overlap(&a->full, ALL_TIME))
               ?: names_compare(names, a->key.user, b->key.user)
               ?: names_compare(names, a->key.team, b->key.team)
               ?: COMPARE(a->key.reason, b->key.reason);
}

int period_read_links(struct period_review *review, const struct traffic *traffic,
                      enum which_period which, struct error *err)
{
    struct why previous, *why = which == THIS_PERIOD ? &review->why : &previous;

    review->link_query.range = review->periods[which].past;

    const int result =
        why_find_full(why, traffic, &review->link_query, review->threshold, err) < 0 ||
                (which == THIS_PERIOD && why_explain(why, traffic, err) < 0)
            ? -1
            : 0;

    for (size_t i = 0; result == 0 && i < LOAD_RESOLUTIONS; i++)
        for (size_t k = 0; k < why->history.loads[i].series.count; k++)
            add_hours(review, map_item(&why->history.loads[i].series, k), which);
    if (result == 0)
        add_episodes(review, why, which);
    map_sort(&review->causes, compare_causes, review->catalog->names);
    if (why == &previous)
        why_release(&previous);
    return result;
}

bool period_knows_when_full(const struct period_review *review, enum which_period which)
{
    for (size_t i = 0; i < review->links.count; i++) {
        const struct period_link *link = map_item(&review->links, i);

        if (link->speed_bps && link->in[which].seconds > 0)
            return true;
    }
    return false;
}

/* Percentiles */

struct samples {
    const struct query *query;
    struct loads loads;
};

static void on_load(void *samples, enum fact_kind kind, const struct fact *load)
{
    (void)kind;
    loads_add(&((struct samples *)samples)->loads, &load->share, 1);
}

/* Time that has only hours is left out: their averages are lower, which would look like growth. */
static int read_samples(struct samples *samples, const struct traffic *traffic, struct span range,
                        struct error *err)
{
    const struct scan scan = {
        .range = range,
        .wanted = WANT(FACT_LOAD),
        .scope = SCOPE_EACH_LINK,
        .step_ns = BILLING_STEP_NS,
        .quiet = true,
        .facts = on_load,
        .links_of = samples->query,
        .context = samples,
    };
    struct span_set *left_out = &samples->loads.left_out;
    const struct warnings heard = warnings_set_aside(traffic->catalog->warnings);
    const bool failed =
        traffic_describe(traffic, &range, false, err) < 0 || traffic->scan(traffic, &scan, err) < 0;

    warnings_put_back(traffic->catalog->warnings, heard);
    span_set_add(left_out, ALL_TIME);
    span_set_remove(left_out, scan.range);
    span_set_add_all(left_out, &traffic->catalog->hours_only);
    loads_finish(&samples->loads);
    return failed ? -1 : 0;
}

static double percentile_bps(const struct period_review *review, const struct load_series *series,
                             struct span period)
{
    const struct span covered = link_covered_span(review->catalog, series->key.link, period);

    if (!span_length(covered) || span_set_overlap(&review->catalog->hours_only, period))
        return NAN;

    const struct billed_link billed = find_percentile(series, covered);

    return billed_link_bps(&billed);
}

static int compare_links(const void *left, const void *right, void *names)
{
    const struct load_key *a = left, *b = right;

    return names_compare(names, a->link, b->link) ?: COMPARE(a->direction, b->direction);
}

int period_read_percentiles(struct period_review *review, const struct traffic *traffic,
                            struct error *err)
{
    const struct span past = review->periods[THIS_PERIOD].past;
    const struct span history = {MAX_OF(past.end_ns - FORECAST_HISTORY_NS - NS_PER_DAY, 0),
                                 past.end_ns};
    struct samples samples = {.query = &review->query};

    loads_init(&samples.loads, review->catalog, BILLING_STEP_NS);
    map_sort(&review->links, compare_links, review->catalog->names);
    for (size_t i = 0; i < review->links.count; i++) {
        const struct load_key *key = map_item(&review->links, i);

        /* So that each has a series, however idle. */
        loads_add(&samples.loads,
                  &(struct share){
                      .link = key->link, .direction = key->direction, .time_ns = past.start_ns},
                  1);
    }

    const int result = read_samples(
        &samples, traffic,
        span_hull(span_hull(history, past), review->periods[PREVIOUS_PERIOD].span), err);

    for (size_t i = 0; result == 0 && i < review->links.count; i++) {
        struct period_link *link = map_item(&review->links, i);
        const struct load_series *series = map_find(&samples.loads.series, &link->key);
        const int64_t data_end_ns = link_covered_span(review->catalog, link->key.link, past).end_ns;

        for (enum which_period which = 0; which < PERIOD_COUNT; which++)
            link->in[which].p95_bps = percentile_bps(review, series, review->periods[which].past);
        link->forecast = forecast_make(series, data_end_ns ?: past.end_ns, review->threshold);
    }
    loads_release(&samples.loads);
    return result;
}
