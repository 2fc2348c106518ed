#include "decoder/query/report.h"

#include <stdlib.h>

#include "decoder/query/completeness.h"

enum { SHARE_BURST = 64 };

void report_init(struct report *report, const struct query *query, const struct names *names)
{
    size_t size = 0;

    *report = (struct report){.query = query, .names = names, .step_ns = query->step_ns};
    for (size_t i = 0; i < query->by_count; i++) {
        report->value_offsets[i] = size;
        size += column_size(query->by[i]);
    }
    report->groups.key_size = MAX_OF((size + 7) / 8 * 8, 8);
    report->groups.item_size = report->groups.key_size + sizeof(struct volume);
}

void report_release(struct report *report)
{
    map_release(&report->groups);
    free(report->rows);
}

/* A calendar's step takes long to find, and neighbours mostly have the same one. */
static void put_times(const struct report *report, const struct share *const *shares, size_t count,
                      char *at)
{
    struct span step = {0};

    for (size_t i = 0; i < count; i++, at += report->groups.key_size) {
        if (!span_holds(step, shares[i]->time_ns))
            step = query_step(report->query, shares[i]->time_ns);
        memcpy(at, &step.start_ns, sizeof step.start_ns);
    }
}

/* Constant sizes make these plain moves. */
static void put_values(const struct report *report, size_t column,
                       const struct share *const *shares, size_t count, char *keys)
{
    const struct column dimension = *report->query->by[column];
    const size_t key_size = report->groups.key_size;
    char *at = keys + report->value_offsets[column];

    if (dimension.type == COLUMN_ADDRESS)
        for (size_t i = 0; i < count; i++, at += key_size)
            memcpy(at, column_value(&dimension, shares[i]), sizeof(struct addr));
    else if (dimension.type == COLUMN_TIME)
        put_times(report, shares, count, at);
    else
        for (size_t i = 0; i < count; i++, at += key_size)
            memcpy(at, column_value(&dimension, shares[i]), sizeof(uint32_t));
}

/* All keys come first: reading one right after writing its parts would stall. */
static void add_burst(struct report *report, const struct share *const *shares, size_t count)
{
    const size_t key_size = report->groups.key_size;
    char keys[SHARE_BURST * sizeof(struct share)];

    memset(keys, 0, count * key_size);
    for (size_t column = 0; column < report->query->by_count; column++)
        put_values(report, column, shares, count, keys);
    for (size_t i = 0; i < count; i++) {
        const struct volume volume = shares[i]->volume;
        char *group = map_obtain(&report->groups, keys + i * key_size);

        volume_add((struct volume *)(group + key_size), &volume);
        volume_add(&report->by_reason[shares[i]->reason], &volume);
    }
}

static void report_add(void *context, const struct share *shares, size_t count)
{
    struct report *report = context;
    const struct query *query = report->query;

    report->too_many_groups |= report->groups_max && report->groups.count > report->groups_max;
    if (report->too_many_groups)
        return;
    for (const struct share *share = shares; share < shares + count;) {
        const struct share *wanted[SHARE_BURST];
        size_t wanted_count = 0;

        for (; share < shares + count && wanted_count < SHARE_BURST; share++)
            if (!query->where_count || query_matches(query, share))
                wanted[wanted_count++] = share;
        add_burst(report, wanted, wanted_count);
    }
}

static int compare_column(const struct report *report, const void *a, const void *b, size_t column)
{
    return column_compare(report->query->by[column], report_value(report, a, column),
                          report_value(report, b, column), report->names);
}

static int compare_by_size(const void *left, const void *right, void *context)
{
    const struct report *report = context;
    const void *a = *(const void *const *)left, *b = *(const void *const *)right;
    int order = COMPARE(report_volume(report, b)->bytes, report_volume(report, a)->bytes);

    for (size_t i = 0; !order && i < report->query->by_count; i++)
        order = compare_column(report, a, b, i);
    return order;
}

/* by_count if there is none. */
static size_t time_column(const struct query *query)
{
    size_t column = 0;

    while (column < query->by_count && query->by[column]->type != COLUMN_TIME)
        column++;
    return column;
}

static int compare_by_time(const void *left, const void *right, void *context)
{
    const struct report *report = context;
    const int order = compare_column(report, *(const void *const *)left,
                                     *(const void *const *)right, time_column(report->query));

    return order ? order : compare_by_size(left, right, context);
}

static void report_finish(struct report *report)
{
    const struct query *query = report->query;
    const size_t count = report->groups.count;

    for (size_t reason = 0; reason < REASON_COUNT; reason++)
        volume_add(&report->total, &report->by_reason[reason]);

    report->rows = memory_alloc(count, sizeof(void *));
    for (size_t i = 0; i < count; i++)
        report->rows[i] = map_item(&report->groups, i);
    qsort_r(report->rows, count, sizeof(void *), compare_by_size, report);

    report->row_count = query_rows_kept(query, count);
    report->rest_rows = count - report->row_count;
    for (size_t i = report->row_count; i < count; i++)
        volume_add(&report->rest, report_volume(report, report->rows[i]));
    if (time_column(query) < query->by_count)
        qsort_r(report->rows, report->row_count, sizeof(void *), compare_by_time, report);
}

static uint64_t least_bytes(const struct report *report)
{
    uint64_t least = UINT64_MAX;

    for (size_t i = 0; query_groups_by_owner(report->query) && i < report->row_count; i++)
        least = MIN_OF(least, report_volume(report, report->rows[i])->bytes);
    return least;
}

int report_make(struct report *report, const struct traffic *traffic, struct error *err)
{
    const struct query *query = report->query;
    const struct scan scan = {
        .range = query->range,
        .wanted = WANT(FACT_SHARE),
        .scope = query_scope(query),
        .needed = query_dimensions(query) | SHARE_COLUMN(reason),
        .step_ns = query_scan_step_ns(query),
        .filter = query,
        .wants_counters = true,
        .shares = report_add,
        .links_of = query,
        .context = report,
    };

    if (traffic->scan(traffic, &scan, err) < 0)
        return -1;
    if (report->too_many_groups)
        return error_set(err,
                         "the answer has more than %zu rows before --top: ask for fewer "
                         "dimensions, a longer step or less time",
                         report->groups_max);
    report->covered = scan_covered_span(traffic->catalog, &scan);
    report->step_ns = MAX_OF(report->step_ns, traffic->catalog->slot_ns);
    report_finish(report);
    completeness_check(traffic, query, scan.range, scan.scope, report->by_reason,
                       least_bytes(report));
    return 0;
}

double report_seconds(const struct report *report, const void *row)
{
    const size_t column = time_column(report->query);
    struct span span = report->covered;

    if (row && column < report->query->by_count) {
        int64_t start_ns;

        memcpy(&start_ns, report_value(report, row, column), sizeof start_ns);
        span = span_intersect(span, report->query->step_unit
                                        ? query_step(report->query, start_ns)
                                        : (struct span){start_ns, start_ns + report->step_ns});
    }
    return (double)span_length(span) / NS_PER_SECOND;
}

static json_t *row_json(const struct report *report, const void *row)
{
    json_t *object = json_object();

    for (size_t i = 0; i < report->query->by_count; i++) {
        const struct column *dimension = report->query->by[i];

        json_object_set_new(object, dimension->name,
                            column_json(dimension, report_value(report, row, i), report->names));
    }
    return answer_put_volume(object, report_volume(report, row));
}

static json_t *summary_json(const struct report *report, const struct warnings *warnings)
{
    json_t *summary = json_object(), *rest = json_object(), *reasons = json_object();
    struct volume unattributed = {0};

    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        volume_add(&unattributed, &report->by_reason[reason]);
        if (report->by_reason[reason].bytes)
            answer_put_number(reasons, reason_name(reason), report->by_reason[reason].bytes);
    }
    answer_put_number(rest, "rows", report->rest_rows);
    json_object_set_new(summary, "rest", answer_put_volume(rest, &report->rest));
    json_object_set_new(summary, "totals", answer_put_volume(json_object(), &report->total));
    json_object_set_new(summary, "unattributed", answer_put_volume(json_object(), &unattributed));
    json_object_set_new(summary, "reasons", reasons);
    answer_put_span(summary, report->covered);
    warnings_put_json(warnings, summary);
    return summary;
}

void report_write_json(const struct report *report, const struct warnings *warnings, FILE *out)
{
    fputs("{\"rows\":[", out);
    for (size_t i = 0; i < report->row_count; i++) {
        json_t *row = row_json(report, report->rows[i]);

        fputs(i ? ",\n" : "\n", out);
        json_dumpf(row, out, JSON_COMPACT);
        json_decref(row);
    }
    fputs("],\n", out);

    json_t *summary = summary_json(report, warnings);
    json_dumpf(summary, out, JSON_COMPACT | JSON_EMBED);
    json_decref(summary);
    fputs("}\n", out);
}
