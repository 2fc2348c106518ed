/* What a review says of traffic: who grew, and what went from site to site. */
#include <math.h>
#include <stdlib.h>

#include "decoder/query/answer.h"
#include "decoder/query/completeness.h"
#include "decoder/query/period/parts.h"

struct reading {
    struct period_review *review;
    struct comparison *comparison;
    enum which_period which;
    struct volume by_reason[REASON_COUNT];
    bool has_datasets;
};

static void comparison_init(struct comparison *comparison, const struct query *query,
                            const char *dimensions)
{
    comparison->query = *query;
    if (dimensions) {
        comparison->query.by_count = 0;
        query_add_dimensions(&comparison->query, dimensions, &(struct error){0});
    }
    comparison->groups.key_size =
        (query_values_size(&comparison->query) + sizeof(bool) + 7) / 8 * 8;
    comparison->groups.item_size = comparison->groups.key_size + sizeof(struct compared);
}

static struct compared *compared_of(const struct comparison *comparison, void *group)
{
    return (struct compared *)((char *)group + comparison->groups.key_size);
}

static bool is_too_large(const struct reading *reading)
{
    return reading->review->groups_max &&
           reading->comparison->groups.count > reading->review->groups_max;
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct reading *reading = context;
    struct comparison *comparison = reading->comparison;
    uint64_t key[sizeof *shares / sizeof(uint64_t)] = {0};

    for (const struct share *it = shares; it < shares + count && !is_too_large(reading); it++) {
        const bool unattributed = it->reason && comparison == &reading->review->growth;

        if (!query_matches(&comparison->query, it))
            continue;
        memcpy(query_put_values(&comparison->query, it, key), &unattributed, sizeof unattributed);

        struct compared *row = compared_of(comparison, map_obtain(&comparison->groups, key));

        row->unattributed = unattributed;
        volume_add(&row->in[reading->which], &it->volume);
        volume_add(&reading->by_reason[it->reason], &it->volume);
        reading->has_datasets |= it->dataset != NAME_NONE;
    }
}

static int read_shares(struct reading *reading, const struct traffic *traffic, column_set more,
                       bool quiet, struct error *err)
{
    const struct query *query = &reading->comparison->query;
    const struct scan scan = {
        .range = reading->review->periods[reading->which].past,
        .wanted = WANT(FACT_SHARE),
        .scope = query_scope(query),
        .needed = query_dimensions(query) | more,
        .filter = query,
        .quiet = quiet,
        .shares = on_shares,
        .links_of = &reading->review->query,
        .context = reading,
    };

    if (traffic->scan(traffic, &scan, err) < 0)
        return -1;
    if (!is_too_large(reading))
        return 0;
    error_format(err, "the answer has more than %zu rows before --top: ask for fewer dimensions",
                 reading->review->groups_max);
    return PERIOD_TOO_LARGE;
}

int period_read_traffic(struct period_review *review, const struct traffic *traffic,
                        enum which_period which, struct error *err)
{
    struct reviewed_period *period = &review->periods[which];
    struct reading growth = {review, &review->growth, .which = which};
    struct reading sites = {review, &review->sites, .which = which};
    int result;

    if (which == THIS_PERIOD) {
        comparison_init(&review->growth, &review->query, NULL);
        comparison_init(&review->sites, &review->query, "src_site,dst_site");
    }
    if ((result = read_shares(&growth, traffic, SHARE_COLUMN(reason), false, err)) < 0 ||
        (result = read_shares(&sites, traffic, SHARE_COLUMN(dataset), true, err)) < 0)
        return result;
    for (size_t reason = 0; reason < REASON_COUNT; reason++)
        volume_add(&period->volume, &growth.by_reason[reason]);
    completeness_check(traffic, &review->query, period->past, query_scope(&review->query),
                       growth.by_reason, UINT64_MAX);
    return which == THIS_PERIOD && sites.has_datasets ? period_find_copies(review, traffic, err)
                                                      : 0;
}

/* Ranking */

struct ranking {
    const struct comparison *comparison;
    const struct names *names;
    bool by_change;
};

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct ranking *ranking = context;
    const struct query *query = &ranking->comparison->query;
    const struct compared *a = left, *b = right;
    int order = ranking->by_change ? COMPARE(b->change_bps, a->change_bps)
                                   : COMPARE(b->in[THIS_PERIOD].bytes, a->in[THIS_PERIOD].bytes);

    for (size_t i = 0; !order && i < query->by_count; i++)
        order = column_compare(query->by[i], query_value(query, a->values, i),
                               query_value(query, b->values, i), ranking->names);
    return order ?: COMPARE(a->unattributed, b->unattributed);
}

static void rank_rows(const struct period_review *review, struct comparison *comparison,
                      bool by_change)
{
    comparison->row_count = comparison->groups.count;
    comparison->rows = memory_alloc(comparison->row_count, sizeof *comparison->rows);
    for (size_t i = 0; i < comparison->row_count; i++) {
        struct compared *row = &comparison->rows[i];

        *row = *compared_of(comparison, map_item(&comparison->groups, i));
        row->values = map_item(&comparison->groups, i);

        /* With nothing before, the largest come first. With nothing now, nobody is known to have
         * shrunk. */
        if (review->periods[THIS_PERIOD].seconds > 0)
            row->change_bps = period_bps(review, row->in, THIS_PERIOD) -
                              fmax(period_bps(review, row->in, PREVIOUS_PERIOD), 0);
    }
    qsort_r(comparison->rows, comparison->row_count, sizeof *comparison->rows, compare_rows,
            &(struct ranking){comparison, review->catalog->names, by_change});
}

double period_change_error_bps(const struct period_review *review, const struct compared *row)
{
    const struct volume errors[PERIOD_COUNT] = {{.bytes = volume_error(&row->in[THIS_PERIOD])},
                                                {.bytes = volume_error(&row->in[PREVIOUS_PERIOD])}};

    return hypot(fmax(period_bps(review, errors, THIS_PERIOD), 0),
                 fmax(period_bps(review, errors, PREVIOUS_PERIOD), 0));
}

void period_rank_traffic(struct period_review *review)
{
    struct comparison *growth = &review->growth;
    size_t kept = 0;

    rank_rows(review, growth, true);
    rank_rows(review, &review->sites, false);
    for (size_t i = 0; i < growth->row_count; i++)
        if (fabs(growth->rows[i].change_bps) > period_change_error_bps(review, &growth->rows[i]))
            growth->rows[kept++] = growth->rows[i];
    growth->row_count = kept;
}

const struct compared *period_changed(const struct period_review *review, bool grew, size_t rank)
{
    const struct comparison *growth = &review->growth;

    if (rank >= query_rows_kept(&review->query, growth->row_count))
        return NULL;

    const struct compared *row = &growth->rows[grew ? rank : growth->row_count - 1 - rank];

    return (row->change_bps > 0) == grew ? row : NULL;
}
