#include "decoder/query/period/period.h"

#include <stdlib.h>

#include "decoder/query/counters.h"
#include "decoder/query/period/parts.h"

/* A collector has joined what is older than this. */
#define SETTLED_NS (2 * NS_PER_MINUTE)

static int64_t settled_ns(void)
{
    return time_floor(time_now() - SETTLED_NS, NS_PER_MINUTE);
}

static int close_range(struct period_review *review, const struct traffic *traffic,
                       struct error *err)
{
    struct query *query = &review->query;
    struct span *range = &query->range;

    if (range->end_ns == ALL_TIME.end_ns) {
        const struct scan all = {
            .range = *range, .scope = SCOPE_EACH_LINK, .quiet = true, .links_of = query};

        if (traffic->scan(traffic, &all, err) < 0)
            return -1;

        const int64_t data_end_ns = scan_covered_span(traffic->catalog, &all).end_ns;

        range->end_ns = MIN_OF(data_end_ns ?: TIME_MAX, settled_ns());
        if (range->end_ns <= range->start_ns)
            range->end_ns = data_end_ns ?: MIN_OF(range->start_ns + NS_PER_WEEK, TIME_MAX);
    }
    if (range->start_ns == ALL_TIME.start_ns)
        range->start_ns = calendar_add_days(query->zone, range->end_ns, -7);
    if (span_length(*range) <= PERIOD_MAX_NS)
        return 0;
    error_format(err, "a review is of a year at most: name a week or a month, or both of its ends");
    return PERIOD_WRONG_QUERY;
}

static void choose_periods(struct period_review *review)
{
    review->periods[THIS_PERIOD].span = review->query.range;
    review->periods[PREVIOUS_PERIOD].span =
        calendar_previous(review->query.zone, review->query.range);
    for (struct reviewed_period *it = review->periods; it < review->periods + PERIOD_COUNT; it++) {
        const struct span settled = {it->span.start_ns, MIN_OF(it->span.end_ns, settled_ns())};

        it->past = span_length(settled) ? settled : it->span;
    }
}

/* A link that has no data at all in the period before is only new. */
static void measure_coverage(struct period_review *review, enum which_period which)
{
    const struct catalog *catalog = review->catalog;
    struct reviewed_period *period = &review->periods[which];
    struct span_set any = {0};
    char length[TIME_TEXT_SIZE], first[TIME_TEXT_SIZE];

    for (size_t i = 0; i < catalog->links.count; i++) {
        const name_id link = ((const struct catalog_link *)map_item(&catalog->links, i))->name;
        struct span_set covered = {0}, lacking = {0};

        if (!query_matches_link(&review->query, link))
            continue;
        link_add_covered(catalog, link, &covered);
        span_set_add_all(&any, &covered);
        span_set_add(&lacking, period->past);
        span_set_remove_all(&lacking, &covered);
        if (lacking.count && (which == THIS_PERIOD || span_set_overlap(&covered, period->past)))
            warnings_add(
                catalog->warnings, WARNING_PART_OF_PERIOD,
                "link %s has no data for %s, first at %s; rates are of the time that was measured",
                link_label(catalog->names, link),
                duration_format(time_ceil(span_set_overlap(&lacking, period->past), NS_PER_SECOND),
                                length),
                time_format(lacking.spans->start_ns, first));
        span_set_release(&covered);
        span_set_release(&lacking);
    }
    period->seconds = (double)span_set_overlap(&any, period->past) / NS_PER_SECOND;
    span_set_release(&any);
}

static int read_period(struct period_review *review, const struct traffic *traffic,
                       enum which_period which, struct error *err)
{
    if (period_read_links(review, traffic, which, err) < 0)
        return -1;
    measure_coverage(review, which);
    return period_read_traffic(review, traffic, which, err);
}

/* Its warnings say which period they are of. That it has no data is plain from the answer. */
static int read_previous(struct period_review *review, const struct traffic *traffic,
                         struct error *err)
{
    struct warnings *warnings = traffic->catalog->warnings;
    const struct warnings kept = warnings_set_aside(warnings);
    const int result = span_length(review->periods[PREVIOUS_PERIOD].span)
                           ? read_period(review, traffic, PREVIOUS_PERIOD, err)
                           : 0;
    struct warnings heard = warnings_set_aside(warnings);

    warnings_put_back(warnings, kept);
    for (const struct warning *it = heard.items; it != heard.items + heard.count; it++)
        if (it->leaves_incomplete && review->periods[PREVIOUS_PERIOD].seconds > 0)
            warnings_add(warnings, it->kind, "in the period before, %s", it->message)
                ->leaves_incomplete = true;
    warnings_release(&heard);
    return result;
}

static void keep_link_conditions(struct period_review *review)
{
    const struct query *query = &review->query;
    struct query *own = &review->link_query;

    *own = (struct query){.where = memory_alloc(query->where_count, sizeof *own->where), .top = 1};
    FOR_EACH_CONDITION (it, query)
        if (!(column_bit_at(it->dimension->offset) & ~shape_columns(SHAPE_LOADS)) &&
            it->dimension->type != COLUMN_TIME)
            own->where[own->where_count++] = *it;
}

int period_review_make(struct period_review *review, const struct traffic *traffic,
                       const struct query *query, double threshold, size_t groups_max,
                       struct error *err)
{
    *review = (struct period_review){
        .catalog = traffic->catalog,
        .query = *query,
        .threshold = threshold,
        .links = MAP_OF(struct period_link, key),
        .causes = MAP_OF(struct period_cause, key),
        .repeated = MAP_OF(struct repeated_copy, key),
        .groups_max = groups_max,
    };
    if (query_dimensions(query) & SHARE_COLUMN(time_ns)) {
        error_format(err, "a review compares two periods, so time cannot group or filter it");
        return PERIOD_WRONG_QUERY;
    }
    if (!query->by_count)
        query_add_dimensions(&review->query, "user", err);
    keep_link_conditions(review);

    int result = close_range(review, traffic, err);

    choose_periods(review);
    if (result < 0 || (result = read_period(review, traffic, THIS_PERIOD, err)) < 0 ||
        (result = read_previous(review, traffic, err)) < 0)
        return result;
    period_rank_traffic(review);
    return period_read_percentiles(review, traffic, err);
}

void period_review_release(struct period_review *review)
{
    for (size_t i = 0; i < review->causes.count; i++)
        span_set_release(&((struct period_cause *)map_item(&review->causes, i))->full);
    for (size_t i = 0; i < review->repeated.count; i++)
        free(((struct repeated_copy *)map_item(&review->repeated, i))->users);
    for (size_t i = 0; i < PERIOD_COUNT; i++)
        span_set_release(&review->periods[i].full);
    map_release(&review->links);
    map_release(&review->causes);
    map_release(&review->repeated);
    map_release(&review->growth.groups);
    map_release(&review->sites.groups);
    free(review->growth.rows);
    free(review->sites.rows);
    why_release(&review->why);
    free(review->link_query.where);
}
