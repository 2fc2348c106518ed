#include "decoder/query/series.h"

#include <stdlib.h>

#include "decoder/query/completeness.h"
#include "decoder/query/part_minutes.h"
#include "decoder/query/percentile.h"

enum { POINTS_WANTED = 240, KEY_WORDS_MAX = sizeof(struct share) / sizeof(uint64_t) };

/* Steps below a minute take many rows, so only a short range gets them unasked. */
#define FINE_RANGE_MAX_NS (16 * NS_PER_MINUTE)
#define USUAL_INTERVAL_NS (10 * NS_PER_SECOND)

/* Whole minutes, hours and days, which rollups hold. */
static const int64_t steps_seconds[] = {1,   2,    5,    10,   30,    60,    120,   300,  600,
                                        900, 1800, 3600, 7200, 10800, 21600, 43200, 86400};

static int64_t choose_step(const struct query *query, int64_t step_min_ns, int64_t slot_ns)
{
    const int64_t length_ns = span_length(query->range);
    const int64_t least_ns = MAX_OF(MAX_OF(length_ns / POINTS_WANTED, step_min_ns),
                                    length_ns > FINE_RANGE_MAX_NS ? NS_PER_MINUTE : 0);

    if (query->step_ns)
        return time_ceil(query->step_ns, slot_ns);
    for (size_t i = 0; i < COUNT_OF(steps_seconds); i++) {
        const int64_t step_ns = steps_seconds[i] * NS_PER_SECOND;

        if (step_ns >= least_ns && step_ns % slot_ns == 0)
            return step_ns;
    }
    return time_ceil(MAX_OF(least_ns, 1), NS_PER_DAY);
}

/* Stops one past the limit. */
static void list_calendar_steps(struct series *series)
{
    const struct query *query = series->query;
    int64_t *starts_ns = memory_resize(series->starts_ns, SERIES_POINTS_MAX + 2, sizeof *starts_ns);
    size_t count = 0;

    starts_ns[0] = query_step(query, query->range.start_ns).start_ns;
    for (; starts_ns[count] < query->range.end_ns && count <= SERIES_POINTS_MAX; count++)
        starts_ns[count + 1] = query_step(query, starts_ns[count]).end_ns;
    series->starts_ns = starts_ns;
    series->point_count = count;
    series->range = (struct span){starts_ns[0], starts_ns[count]};
    series->step_ns = calendar_grain_ns(query->zone, series->range);
}

size_t series_point(const struct series *series, int64_t time_ns)
{
    const int64_t usual_ns = MAX_OF(span_length(series->range) / (int64_t)series->point_count, 1);
    size_t point =
        MIN_OF((size_t)((time_ns - series->range.start_ns) / usual_ns), series->point_count - 1);

    while (point > 0 && time_ns < series_step(series, point).start_ns)
        point--;
    while (point + 1 < series->point_count && time_ns >= series_step(series, point).end_ns)
        point++;
    return point;
}

/* Scanning */

static bool is_blank(const struct series *series, const struct share *share)
{
    char text[VALUE_TEXT_SIZE];

    for (size_t i = 0; i < series->query->by_count; i++) {
        const struct column *dimension = series->query->by[i];

        if (column_format(dimension, column_value(dimension, share), series->catalog->names, text))
            return false;
    }
    return true;
}

static uint32_t obtain_group(struct series *series, const struct share *share)
{
    const size_t known = series->groups.count;
    uint64_t key[KEY_WORDS_MAX] = {0};

    query_put_values(series->query, share, key);

    const uint32_t group = (uint32_t)map_index(&series->groups, map_obtain(&series->groups, key));
    if (group == known)
        series_group(series, group)->blank = is_blank(series, share);
    return share->reason && series_group(series, group)->blank ? SERIES_NOBODY : group;
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct series *series = context;
    const bool all_count = query_scope(series->query) == SCOPE_EACH_LINK;

    if (series->cells.count > SERIES_CELLS_MAX)
        return;
    loads_add(&series->loads, shares, count);
    for (const struct share *share = shares; share < shares + count; share++) {
        if (!query_matches(series->query, share) || !span_holds(series->counted, share->time_ns))
            continue;

        const struct series_cell_key key = {
            {share->link, share->direction},
            obtain_group(series, share),
            (uint32_t)series_point(series, share->time_ns),
        };
        struct series_cell *cell = map_obtain(&series->cells, &key);

        cell->bytes += share->volume.bytes;
        if (!all_count && !share->counted)
            continue;
        cell->counted_bytes += share->volume.bytes;
        volume_add(&series->by_reason[share->reason], &share->volume);
        volume_add(key.group == SERIES_NOBODY ? &series->nobody
                                              : &series_group(series, key.group)->volume,
                   &share->volume);
    }
}

static void begin(struct series *series, const struct catalog *catalog, const struct query *query)
{
    const size_t key_size = MAX_OF((query_values_size(query) + 7) / 8 * 8, 8);

    *series = (struct series){
        .query = query,
        .catalog = catalog,
        .groups = {.key_size = key_size, .item_size = key_size + sizeof(struct series_group)},
        .cells = MAP_OF(struct series_cell, key),
    };
}

static void set_step(struct series *series, const struct series_options *options, int64_t slot_ns)
{
    const column_set asked = query_dimensions(series->query);
    struct span parts[2];

    series->step_ns = choose_step(series->query, options->step_min_ns, slot_ns);
    series->range = span_round_out(series->query->range, series->step_ns);
    series->point_count = (size_t)(span_length(series->range) / series->step_ns);
    if (series->query->step_unit)
        list_calendar_steps(series);
    series->counted = span_intersect(series->range, options->counted);
    part_minutes_find(series->counted, parts);
    series->divides_minutes = options->divides_minutes && series->step_ns % NS_PER_MINUTE == 0 &&
                              asked & ~shape_columns(SHAPE_USERS) &&
                              !(asked & ~shape_columns(SHAPE_DETAILS)) &&
                              (span_length(parts[0]) || span_length(parts[1]));
}

static int scan_shares(const struct series *series, const struct traffic *traffic,
                       const struct scan *scan, struct error *err)
{
    return series->divides_minutes ? part_minutes_scan(traffic, scan, err)
                                   : traffic->scan(traffic, scan, err);
}

/* An interval counts if it starts within the range. */
static void begin_loads(const struct series *series, struct loads *loads, int64_t step_ns)
{
    const int64_t slot_ns = series->catalog->slot_ns ?: 1;

    loads_init(loads, series->catalog, step_ns);
    span_set_add(&loads->left_out, ALL_TIME);
    span_set_remove(&loads->left_out, (struct span){time_ceil(series->counted.start_ns, slot_ns),
                                                    time_ceil(series->counted.end_ns, slot_ns)});
}

static int scan(struct series *series, const struct traffic *traffic, struct error *err)
{
    const struct query *query = series->query;
    const struct scan wanted = {
        .range = series->counted,
        .wanted = WANT(FACT_SHARE),
        .scope = query_scope(query) == SCOPE_EACH_LINK ? SCOPE_EACH_LINK : SCOPE_BOTH,
        .needed = query_dimensions(query) | SHARE_COLUMN(link) | SHARE_COLUMN(direction) |
                  SHARE_COLUMN(reason) | SHARE_COLUMN(time_ns),
        .step_ns = series->step_ns,
        .wants_counters = true,
        .shares = on_shares,
        .links_of = query,
        .context = series,
    };

    if (series->point_count > SERIES_POINTS_MAX) {
        error_format(err, "that is %s%zu points, and the limit is %d: ask for a longer step",
                     series->starts_ns ? "at least " : "", series->point_count, SERIES_POINTS_MAX);
        return SERIES_WRONG_QUERY;
    }
    begin_loads(series, &series->loads, series->step_ns);
    if (scan_shares(series, traffic, &wanted, err) < 0)
        return -1;
    if (series->cells.count > SERIES_CELLS_MAX) {
        error_format(err, "there are too many groups to draw: ask for fewer dimensions or less "
                          "time, or add a condition");
        return SERIES_TOO_LARGE;
    }
    series->covered = scan_covered_span(traffic->catalog, &wanted);
    return 0;
}

/* The billed five minutes */

struct billing {
    struct series *series;
    const struct billed_link *links; /* whose five minutes are being read */
    size_t count;
};

static void on_billed_shares(void *context, const struct share *shares, size_t count)
{
    const struct billing *billing = context;
    struct series *series = billing->series;

    for (const struct share *share = shares; share < shares + count; share++) {
        for (const struct billed_link *it = billing->links; it < billing->links + billing->count;
             it++) {
            if (it->link != share->link || it->direction != share->direction ||
                !query_matches(series->query, share))
                continue;

            const uint32_t group = obtain_group(series, share);
            const double bps = 8 * (double)share->volume.bytes / it->seconds;

            *(group == SERIES_NOBODY ? &series->nobody_billed_bps
                                     : &series_group(series, group)->billed_bps) += bps;
            series->total_billed_bps += bps;
        }
    }
}

static bool wants_billed_link(void *context, name_id link)
{
    const struct billing *billing = context;

    for (size_t i = 0; i < billing->count; i++)
        if (billing->links[i].link == link)
            return true;
    return false;
}

static struct span billed_step(const struct billed_link *link)
{
    return span_round_out(link->sample, BILLING_STEP_NS);
}

static int compare_billed(const void *left, const void *right)
{
    return COMPARE(billed_step(left).end_ns, billed_step(right).end_ns);
}

static struct billed_link *find_billed_links(const struct series *series, size_t *count)
{
    const struct map *fine = &series->history.loads[BY_INTERVAL].series;
    struct query query = *series->query;
    struct loads loads;

    query.range = series->counted;
    loads_init(&loads, series->catalog, BILLING_STEP_NS);
    for (size_t i = 0; i < fine->count; i++)
        loads_add_series(&loads, map_item(fine, i), series->counted);
    loads_finish(&loads);

    struct billed_link *links = bill_links(&loads, &query, count);

    qsort(links, *count, sizeof *links, compare_billed);
    loads_release(&loads);
    return links;
}

/* As chargeback has it. A row's own percentile would need its every five minutes of the range. */
static bool read_billed(struct series *series, const struct traffic *traffic)
{
    size_t count;
    struct billed_link *links = find_billed_links(series, &count);
    struct billing billing = {series, links, 0};
    struct scan scan = {
        .wanted = WANT(FACT_SHARE),
        .scope = SCOPE_EACH_LINK,
        .needed = query_dimensions(series->query) | SHARE_COLUMN(link) | SHARE_COLUMN(direction) |
                  SHARE_COLUMN(reason),
        .quiet = true,
        .shares = on_billed_shares,
        .wants_link = wants_billed_link,
        .context = &billing,
    };
    const struct warnings heard = warnings_set_aside(traffic->catalog->warnings);
    bool whole = span_length(series->covered);

    for (; whole && billing.links < links + count; billing.links += billing.count) {
        for (billing.count = 1; billing.links + billing.count < links + count &&
                                !compare_billed(billing.links, billing.links + billing.count);)
            billing.count++;
        scan.range = span_intersect(billed_step(billing.links), series->counted);
        whole = !span_length(scan.range) ||
                (scan_shares(series, traffic, &scan, &(struct error){0}) == 0 &&
                 warnings_leave_complete(traffic->catalog->warnings));
    }
    warnings_put_back(traffic->catalog->warnings, heard);
    free(links);
    return whole;
}

/* Finishing */

/* A link that is idle or unwatched is shown too. */
static void finish_loads(struct series *series)
{
    const struct map *links = &series->catalog->links;

    for (size_t i = 0; i < links->count; i++) {
        const struct catalog_link *link = map_item(links, i);

        if (!query_matches_link(series->query, link->name))
            continue;
        for (enum direction way = DIRECTION_IN; link->site && way <= DIRECTION_OUT; way++) {
            struct share idle = share_of_interval(link->name, series->range.start_ns);

            idle.direction = way;
            loads_add(&series->loads, &idle, 1);
        }
        if (!series->has_history || series->catalog->hours_only.count)
            loads_add_switch(&series->loads, link->name, series->counted);
    }
    loads_finish(&series->loads);
}

static int compare_groups(const void *left, const void *right, void *context)
{
    const struct series *series = context;
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const char *a_values = series_values(series, a), *b_values = series_values(series, b);
    int order =
        COMPARE(series_group(series, b)->volume.bytes, series_group(series, a)->volume.bytes);

    for (size_t i = 0, at = 0; !order && i < series->query->by_count; i++) {
        const struct column *dimension = series->query->by[i];

        order = column_compare(dimension, a_values + at, b_values + at, series->catalog->names);
        at += column_size(dimension);
    }
    return order;
}

static void rank_groups(struct series *series)
{
    const size_t count = series->groups.count;
    size_t busy = 0;

    series->ranked = memory_alloc(count, sizeof *series->ranked);
    for (uint32_t i = 0; i < count; i++) {
        series->ranked[i] = i;
        busy += series_group(series, i)->volume.bytes > 0;
    }
    qsort_r(series->ranked, count, sizeof *series->ranked, compare_groups, series);
    series->row_count = query_rows_kept(series->query, busy);
    series->rest_rows = busy - series->row_count;
    for (size_t rank = 0; rank < count; rank++) {
        struct series_group *group = series_group(series, series->ranked[rank]);

        group->band = (uint32_t)MIN_OF(rank, series->row_count);
        if (rank < series->row_count)
            continue;
        volume_add(&series->rest, &group->volume);
        series->rest_billed_bps += group->billed_bps;
    }
}

static int check_query(const struct query *query, struct error *err)
{
    if (query_dimensions(query) & SHARE_COLUMN(time_ns))
        return error_set(err, "a series is by time already: use since, until and step");
    if (!query->top || query->top > SERIES_TOP_MAX)
        return error_set(err, "top must be from 1 to %d; a report gives any number of rows",
                         SERIES_TOP_MAX);
    return 0;
}

/* A series can do without, so loads that are too many to read only make its episodes rough. */
static void read_history(struct series *series, const struct traffic *traffic)
{
    const struct span range = span_intersect(
        span_round_out(span_widen(series->counted, LOAD_MARGIN_NS), NS_PER_MINUTE), ALL_TIME);
    struct error err;

    series->has_history =
        load_history_read_quietly(&series->history, traffic, series->query, range, &err) == 0;
    if (!series->has_history)
        warnings_add(traffic->catalog->warnings, WARNING_FROM_MINUTES,
                     "episodes are found by the step, which hides shorter ones: %s", err.message);
}

int series_make(struct series *series, const struct traffic *traffic, const struct query *query,
                const struct series_options *options, struct error *err)
{
    const struct catalog *catalog = traffic->catalog;

    begin(series, catalog, query);
    set_step(series, options, query->step_ns ?: USUAL_INTERVAL_NS);
    if (check_query(query, err) < 0)
        return SERIES_WRONG_QUERY;

    /* A store tells the probes' interval only after a scan, and a step must be a multiple of it. */
    if (series->point_count <= SERIES_POINTS_MAX)
        read_history(series, traffic);
    if (catalog->slot_ns)
        set_step(series, options, catalog->slot_ns);

    const int result = scan(series, traffic, err);

    if (result < 0)
        return result;
    if (series->has_history)
        load_history_finish(&series->history);
    series->has_billed = series->has_history &&
                         !span_set_overlap(&catalog->hours_only, series->counted) &&
                         read_billed(series, traffic);
    finish_loads(series);
    rank_groups(series);
    completeness_check(
        traffic, query, query->range, SCOPE_BOTH, series->by_reason,
        series->row_count && query_groups_by_owner(query)
            ? series_group(series, series->ranked[series->row_count - 1])->volume.bytes
            : UINT64_MAX);
    return 0;
}

void series_release(struct series *series)
{
    loads_release(&series->loads);
    load_history_release(&series->history);
    map_release(&series->groups);
    map_release(&series->cells);
    free(series->ranked);
    free(series->starts_ns);
}
