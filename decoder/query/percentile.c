#include "decoder/query/percentile.h"

#include <stdlib.h>

double billed_link_bps(const struct billed_link *link)
{
    return link->seconds > 0 ? 8 * (double)link->volume.bytes / link->seconds : 0;
}

static int compare_samples(const void *left, const void *right)
{
    const struct billed_link *a = left, *b = right;
    const int order = COMPARE(billed_link_bps(b), billed_link_bps(a));

    return order ? order : COMPARE(a->sample.start_ns, b->sample.start_ns);
}

struct billed_link find_percentile(const struct load_series *series, struct span period)
{
    const int64_t covered_ns = span_set_overlap(&series->covered, period);
    struct billed_link *samples = memory_alloc(series->points.count, sizeof *samples);
    struct billed_link chosen = {.link = series->key.link, .direction = series->key.direction};
    size_t count = 0;

    for (size_t i = 0; i < series->points.count; i++) {
        const struct load_point *point = load_point_at(series, i);
        const struct span span = span_intersect(
            period, (struct span){point->start_ns, point->start_ns + BILLING_STEP_NS});
        const int64_t known_ns = span_set_overlap(&series->covered, span);

        if (2 * known_ns < MIN_OF(BILLING_STEP_NS, covered_ns))
            continue;
        samples[count] = chosen;
        samples[count].sample = span;
        samples[count].seconds = (double)known_ns / NS_PER_SECOND;
        samples[count++].volume = point->seen;
    }
    qsort(samples, count, sizeof *samples, compare_samples);

    const size_t all =
        MAX_OF(count, (size_t)((covered_ns + BILLING_STEP_NS / 2) / BILLING_STEP_NS));
    if (all / 20 < count)
        chosen = samples[all / 20];
    chosen.samples = all;
    free(samples);
    return chosen;
}

struct billed_link *bill_links(const struct loads *loads, const struct query *query, size_t *count)
{
    struct billed_link *links = memory_alloc(loads->series.count, sizeof *links);

    *count = 0;
    for (size_t i = 0; i < loads->series.count; i++) {
        const struct load_series *series = map_item(&loads->series, i);
        const struct billed_link billed = find_percentile(
            series, link_covered_span(loads->catalog, series->key.link, query->range));
        struct billed_link *next = &links[*count];

        if (!query_matches_on(query, &(struct share){.direction = billed.direction},
                              offsetof(struct share, direction)))
            continue;
        if (!*count || next[-1].link != billed.link)
            links[(*count)++] = billed;
        else if (billed_link_bps(&billed) > billed_link_bps(&next[-1]))
            next[-1] = billed;
    }
    return links;
}
