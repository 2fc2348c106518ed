/*
 * Answering a scan. The commits are read first and sent with every query, so that the whole answer
 * is of one moment. ClickHouse filters and groups; the question's own code does both again.
 */
#include <stdlib.h>

#include "decoder/facts/rollup.h"
#include "decoder/store/clickhouse/internal.h"
#include "decoder/store/facts.h"

/* The query travels in a URL, which the server limits. A longer filter is left to the caller. */
enum { FILTER_BYTES_MAX = 4000 };

struct reading {
    struct client *client;
    const struct scan *scan;
    struct catalog *catalog;
    dimension_set columns;
    enum level level;
    struct selection selected[UNIT_COUNT];
    uint64_t rows, rows_max;
};

/* Planning */

static enum level choose_level(const struct scan *scan, dimension_set columns)
{
    enum level level = LEVEL_OWNERS;

    if (!scan->step_ns || scan->step_ns % NS_PER_MINUTE)
        return LEVEL_FLOWS;
    while (columns & ~level_dimensions(level))
        level--;
    return level;
}

static bool holds_all(struct span range, struct span part)
{
    return span_overlap(range, part) == span_length(part);
}

/* Whether the hour's rows stand for these minutes: it was summed from them, or they have gone. */
static bool can_use_hour(const struct reading *reading, const struct commit *hour,
                         const struct commit *minutes, size_t count)
{
    uint64_t source = 0;
    bool expired = false;

    for (size_t i = 0; i < count; i++) {
        source += (uint64_t)minutes[i].version;
        expired |= minutes[i].state != COMMIT_WHOLE;
    }
    return reading->level != LEVEL_FLOWS && reading->scan->step_ns % NS_PER_HOUR == 0 &&
           holds_all(reading->scan->request.range, commit_span(hour)) &&
           hour->state == COMMIT_WHOLE && (source == hour->source || expired);
}

/* A minute that the range cuts is read from its flows, into `edges`. */
static void plan(struct reading *reading, const struct commit_list *minutes,
                 const struct commit_list *hours, struct selection *edges)
{
    const struct span range = reading->scan->request.range;
    const struct commit *minute = minutes->items, *end = minute + minutes->count;
    const struct commit *hour = hours->items, *hours_end = hour + hours->count;
    bool warned = reading->scan->request.quiet;

    while (minute < end) {
        const int64_t start = minute->period - minute->period % 3600;
        size_t count = 0;

        while (minute + count < end && minute[count].period < start + 3600)
            count++;
        while (hour < hours_end && hour->period < start)
            hour++;
        if (hour < hours_end && hour->period == start &&
            can_use_hour(reading, hour, minute, count)) {
            selection_add(&reading->selected[UNIT_HOUR], hour, reading->level);
            minute += count;
            continue;
        }
        for (; count; count--, minute++) {
            if (!minute->rows[LEVEL_FLOWS] || !span_overlap(range, commit_span(minute)))
                continue;
            if (minute->state == COMMIT_WHOLE && holds_all(range, commit_span(minute)))
                selection_add(&reading->selected[UNIT_MINUTE], minute, reading->level);
            else if (minute->state == COMMIT_WHOLE)
                selection_add(edges, minute, LEVEL_FLOWS);
            else if (!warned)
                facts_warn_expired(reading->catalog->warnings,
                                   minute->state == COMMIT_GONE ? "hours" : "minutes",
                                   MAX_OF(commit_span(minute).start_ns, range.start_ns));
            warned |= minute->state != COMMIT_WHOLE;
        }
    }
}

/* The filter. Values go in as hexadecimal, which has nothing to escape. */

static void add_bytes(struct buffer *sql, const void *bytes, size_t size)
{
    buffer_printf(sql, "unhex('");
    for (size_t i = 0; i < size; i++)
        buffer_printf(sql, "%02x", ((const uint8_t *)bytes)[i]);
    buffer_printf(sql, "')");
}

static void add_prefix(struct buffer *sql, const char *column, const struct prefix *prefix)
{
    struct addr last = prefix->addr;

    for (unsigned bit = prefix->length; bit < 128; bit++)
        last.bytes[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
    buffer_printf(sql, "(%s >= toFixedString(", column);
    add_bytes(sql, &prefix->addr, sizeof last);
    buffer_printf(sql, ", 16) AND %s <= toFixedString(", column);
    add_bytes(sql, &last, sizeof last);
    buffer_printf(sql, ", 16))");
}

static void add_condition(struct buffer *sql, const struct condition *condition,
                          const struct names *names)
{
    const struct dimension *dimension = condition->dimension;
    char unused[VALUE_TEXT_SIZE];

    if (dimension->type == DIMENSION_ADDRESS) {
        add_prefix(sql, dimension->name, &condition->prefix);
        return;
    }
    buffer_printf(sql, "%s %s ", dimension->name, condition->negated ? "!=" : "=");
    if (dimension->type == DIMENSION_NAME || dimension->type == DIMENSION_WORD) {
        const char *text = dimension_text(dimension, &condition->number, names, unused);

        add_bytes(sql, text, text ? strlen(text) : 0);
    } else {
        buffer_printf(sql, "%" PRIu32, condition->number);
    }
}

/* A prefix's range may hold more than the prefix does, so it can only choose, never refuse. */
static void add_filter(struct buffer *sql, const struct query *filter, const struct names *names)
{
    const size_t start = sql->size;

    for (size_t i = 0; filter && i < filter->where_count;) {
        const struct dimension *dimension = filter->where[i].dimension;
        struct buffer choices = {0};

        for (; i < filter->where_count && filter->where[i].dimension == dimension; i++) {
            const bool negated = filter->where[i].negated;

            if (dimension->type == DIMENSION_TIME ||
                (dimension->type == DIMENSION_ADDRESS && negated))
                continue;
            buffer_printf(negated ? sql : &choices, "%s",
                          negated ? " AND " : (choices.size ? " OR " : ""));
            add_condition(negated ? sql : &choices, &filter->where[i], names);
        }
        if (choices.size)
            buffer_printf(sql, " AND (%s)", choices.data);
        buffer_release(&choices);
    }
    if (sql->size - start > FILTER_BYTES_MAX)
        sql->size = start;
}

/* Reading */

static void make_query(const struct reading *reading, const char *table, struct span periods,
                       struct buffer *sql)
{
    const struct scan *scan = reading->scan;
    const bool timeless = scan->step_ns == STEP_ANY && !(scan->needed & DIMENSION_BIT(time_ns));
    const int64_t step_ns = timeless ? TIME_MAX : MAX_OF(scan->step_ns, 1);

    buffer_printf(sql, "SELECT min(time_ns), counted, sum(bytes), sum(ip_bytes), sum(packets), "
                       "sum(variance)");
    sql_add_columns(sql, reading->columns);
    buffer_printf(sql, " FROM %s WHERE time_ns >= %" PRId64 " AND time_ns < %" PRId64 "%s", table,
                  scan->request.range.start_ns, scan->request.range.end_ns,
                  scan->request.scope == JOIN_COUNTED_ONCE ? " AND counted" : "");
    add_filter(sql, scan->filter, reading->catalog->names);
    buffer_printf(sql, " AND " WANTED_SQL " GROUP BY counted", PERIODS_OF(periods));
    if (step_ns < TIME_MAX)
        buffer_printf(sql, ", intDiv(time_ns, %" PRId64 ")", step_ns);
    sql_add_columns(sql, reading->columns);
    if (reading->rows_max)
        buffer_printf(sql, " LIMIT %" PRIu64, reading->rows_max + 1);
}

static void read_share(struct reading *reading, struct share *share)
{
    struct response *response = &reading->client->response;
    struct names *names = reading->catalog->names;
    const uint64_t time_ns = response_number(response);
    uint8_t counted;

    share->time_ns = (int64_t)MIN_OF(time_ns, (uint64_t)TIME_MAX);
    response_take(response, &counted, 1);
    share->counted = counted || reading->scan->request.scope == JOIN_EACH_LINK;
    response_take(response, &share->volume, sizeof share->volume);
    for (dimension_set left = reading->columns; left; left &= left - 1) {
        const size_t at = (size_t)__builtin_ctz(left);
        const struct dimension *column = &dimensions[at];

        if (column->type == DIMENSION_NAME)
            share_set_value(share, at, response_name(response, names));
        else if (column->type == DIMENSION_WORD)
            share_set_value(share, at,
                            dimension_value_of_text(
                                column, names_text(names, response_name(response, names)), names));
        else
            response_take(response, (char *)share + column->offset, dimension_size(column));
    }
}

static int read_rows(struct reading *reading, const char *table, const struct selection *selection,
                     struct error *err)
{
    const struct join_request *request = &reading->scan->request;
    struct share_stream out = {.deliver = request->shares, .context = request->context};
    struct share share = share_of_interval(NAME_NONE, 0);
    struct client *client = reading->client;
    struct buffer sql = {0};

    if (!selection->rows)
        return 0;
    make_query(reading, table, selection->span, &sql);

    const int result =
        client_ask(client, (struct request){.versions = &selection->versions}, err, "%s", sql.data);
    buffer_release(&sql);
    for (; response_has_more(&client->response); reading->rows++) {
        read_share(reading, &share);
        if (!(reading->columns & DIMENSION_BIT(link)) || join_wants_link(request, share.link))
            share_stream_add(&out, &share);
    }
    share_stream_flush(&out);
    if (result < 0 || client_check_response(client, err) < 0)
        return -1;
    if (reading->rows_max && reading->rows > reading->rows_max) {
        error_format(err,
                     "this question has more than %" PRIu64 " rows: ask for fewer dimensions, a "
                     "longer step or less time",
                     reading->rows_max);
        return STORE_REFUSED;
    }
    /* Afterwards, so that it also catches rows that were swept away meanwhile. */
    return selection_verify(client, table, selection, err);
}

int clickhouse_scan(struct client *client, const struct scan *scan, struct catalog *catalog,
                    uint64_t rows_max, struct error *err)
{
    const struct span around = span_round_out(
        span_intersect(span_widen(scan->request.range, NS_PER_HOUR), ALL_TIME), NS_PER_MINUTE);
    struct reading reading = {client, scan, catalog, scan->needed & ~DIMENSION_BIT(time_ns),
                              .rows_max = rows_max};
    struct commit_list minutes = {0}, hours = {0};
    struct selection edges = {0};

    reading.level = choose_level(scan, reading.columns);

    int result = commits_read(client, UNIT_MINUTE, around, &minutes, err) < 0
                     ? -1
                     : commits_read(client, UNIT_HOUR, around, &hours, err);
    if (result == 0 && minutes.count && hours.items)
        plan(&reading, &minutes, &hours, &edges);
    for (enum unit unit = 0; unit < UNIT_COUNT; unit++) {
        if (result == 0)
            result = read_rows(&reading, clickhouse_tables[unit][reading.level],
                               &reading.selected[unit], err);
        buffer_release(&reading.selected[unit].versions);
    }
    if (result == 0)
        result = read_rows(&reading, clickhouse_tables[UNIT_MINUTE][LEVEL_FLOWS], &edges, err);
    if (result == 0)
        result = clickhouse_read_facts(client, scan, &minutes, catalog, err);
    buffer_release(&edges.versions);
    free(minutes.items);
    free(hours.items);
    return result;
}
