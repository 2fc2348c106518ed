/*
 * Reading rows. The commits' versions are sent with every query, so that a whole answer is of one
 * moment. ClickHouse filters and groups; the question's own code does both again.
 */
#include "decoder/store/clickhouse/internal.h"

/* The query travels in a URL, which the server limits. A longer filter is left to the caller. */
enum { FILTER_BYTES_MAX = 4000 };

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
    const struct column *dimension = condition->dimension;
    char unused[VALUE_TEXT_SIZE];

    if (dimension->type == COLUMN_ADDRESS) {
        add_prefix(sql, dimension->name, &condition->prefix);
        return;
    }
    buffer_printf(sql, "%s %s ", dimension->name, condition->negated ? "!=" : "=");
    if (dimension->type == COLUMN_NAME || dimension->type == COLUMN_WORD) {
        const char *text = column_format(dimension, &condition->number, names, unused);

        add_bytes(sql, text, text ? strlen(text) : 0);
    } else {
        buffer_printf(sql, "%" PRIu32, condition->number);
    }
}

/* A prefix's range may hold more than the prefix does, so it can only choose, never refuse. */
static void add_filter(struct buffer *sql, const struct row_request *request, column_set lacking)
{
    const column_set kept = tier_columns(request->unit, request->shape) & ~lacking;
    const struct query *filter = request->filter;
    const size_t start = sql->size;

    for (size_t i = 0; filter && i < filter->where_count;) {
        const struct column *dimension = filter->where[i].dimension;
        struct buffer choices = {0};
        bool has_pattern = false; /* any row may fit it, as far as SQL knows */

        for (; i < filter->where_count && filter->where[i].dimension == dimension; i++) {
            const bool negated = filter->where[i].negated;

            has_pattern |= filter->where[i].is_glob && !negated;
            if (filter->where[i].is_glob || dimension->type == COLUMN_TIME ||
                !(kept & column_bit_at(dimension->offset)) ||
                (dimension->type == COLUMN_ADDRESS && negated))
                continue;
            buffer_printf(negated ? sql : &choices, "%s",
                          negated ? " AND " : (choices.size ? " OR " : ""));
            add_condition(negated ? sql : &choices, &filter->where[i], request->names);
        }
        if (choices.size && !has_pattern)
            buffer_printf(sql, " AND (%s)", choices.data);
        buffer_release(&choices);
    }
    if (sql->size - start > FILTER_BYTES_MAX)
        sql->size = start;
}

/* Reading */

static void make_query(struct buffer *sql, const struct row_request *request, column_set lacking,
                       struct span periods)
{
    const column_set wanted = columns_after_time(request->columns);
    char stem[TIER_NAME_SIZE];

    buffer_printf(sql, "SELECT min(time_ns)");
    FOR_EACH_COLUMN (column, wanted) {
        if (column->merge == MERGE_KEY)
            buffer_printf(sql, ", %s", column->name);
        else if (column->merge == MERGE_MIN)
            buffer_printf(sql, ", minIf(%s, %s > 0)", column->name, column->name);
        else
            buffer_printf(sql, ", %s(%s)", column->merge == MERGE_SUM ? "sum" : "max",
                          column->name);
    }
    buffer_printf(sql, " FROM %s_rows WHERE " WANTED_SQL "%s",
                  tier_name(request->unit, request->shape, stem), PERIODS_OF(periods),
                  request->counted_only ? " AND counted" : "");
    if (request->columns != wanted)
        buffer_printf(sql, " AND time_ns >= %" PRId64 " AND time_ns < %" PRId64,
                      request->range.start_ns, request->range.end_ns);
    add_filter(sql, request, lacking);
    buffer_printf(sql, " GROUP BY intDiv(time_ns, %" PRId64 ")", MAX_OF(request->step_ns, 1));
    FOR_EACH_COLUMN (column, wanted & ~measure_columns())
        buffer_printf(sql, ", %s", column->name);
    if (request->rows_max)
        buffer_printf(sql, " LIMIT %" PRIu64, request->rows_max + 1);
}

static void read_row(struct response *response, column_set wanted, struct names *names,
                     struct fact *fact)
{
    const uint64_t time_ns = response_number(response);

    fact->share.time_ns = (int64_t)MIN_OF(time_ns, (uint64_t)TIME_MAX);
    FOR_EACH_COLUMN (column, wanted) {
        void *value = (char *)fact + column->offset;
        uint8_t flag;

        if (column->type == COLUMN_NAME) {
            *(name_id *)value = response_name(response, names);
        } else if (column->type == COLUMN_WORD) {
            *(uint32_t *)value = column_value_of_text(
                column, names_text(names, response_name(response, names)), names);
        } else if (column->type == COLUMN_FLAG) {
            response_take(response, &flag, 1);
            *(bool *)value = flag;
        } else {
            response_take(response, value, column_size(column));
        }
    }
}

int64_t clickhouse_count_rows(struct client *client, enum unit unit, enum shape shape,
                              const struct selection *selection, struct error *err)
{
    char stem[TIER_NAME_SIZE];

    if (client_ask(client, (struct request){.versions = &selection->versions}, err,
                   "SELECT count() FROM %s_rows WHERE " WANTED_SQL, tier_name(unit, shape, stem),
                   PERIODS_OF(selection->span)) < 0)
        return -1;
    return (int64_t)(response_number(&client->response) & INT64_MAX);
}

static int read_selection(struct client *client, const struct row_request *request,
                          column_set lacking, const struct selection *selection, struct error *err)
{
    const column_set wanted = columns_after_time(request->columns);
    struct fact fact = row_request_blank(request);
    struct buffer sql = {0};
    uint64_t rows = 0;

    make_query(&sql, request, lacking, selection->span);

    const int result =
        client_ask(client, (struct request){.versions = &selection->versions}, err, "%s", sql.data);

    buffer_release(&sql);
    for (; response_has_more(&client->response); rows++) {
        read_row(&client->response, wanted, request->names, &fact);
        if (!client->response.cut)
            request->row(request->context, &fact);
    }
    if (result < 0 || client_check_response(client, err) < 0)
        return -1;
    if (!request->rows_max || rows <= request->rows_max)
        return 0;
    error_format(err,
                 "this question has more than %" PRIu64 " rows: ask for fewer dimensions, a "
                 "longer step or less time",
                 request->rows_max);
    return STORE_REFUSED;
}

/* A reader may be newer than the collector, which adds columns only when it starts. */
static int find_lacking_columns(struct client *client, const struct row_request *request,
                                column_set *lacking, struct error *err)
{
    const column_set kept = tier_columns(request->unit, request->shape);
    char stem[TIER_NAME_SIZE];

    *lacking = columns_after_time(kept);
    if (client_ask(client, (struct request){0}, err,
                   "SELECT name FROM system.columns WHERE database = '%s' AND table = '%s_rows'",
                   client->url->database, tier_name(request->unit, request->shape, stem)) < 0)
        return -1;
    while (response_has_more(&client->response)) {
        const char *name =
            names_text(request->names, response_name(&client->response, request->names));

        FOR_EACH_COLUMN (column, kept)
            if (name && !strcmp(column->name, name))
                *lacking &= ~column_bit_at(column->offset);
    }
    return client_check_response(client, err);
}

int clickhouse_read_rows(struct store *base, const struct row_request *asked, struct error *err)
{
    struct clickhouse_store *store = (struct clickhouse_store *)base;
    struct client *client = &store->client;
    struct row_request narrowed = *asked, *request = &narrowed;
    struct selection selection = {0};
    char stem[TIER_NAME_SIZE];
    uint64_t committed = 0;
    column_set lacking = 0;

    if (store->schema_version == 1 && find_lacking_columns(client, request, &lacking, err) < 0)
        return -1;
    request->columns &= ~lacking;
    for (size_t i = 0; i < request->commit_count; i++) {
        selection_add(&selection, request->commits[i]);
        committed += request->commits[i]->rows[request->shape];
    }

    /* Counted afterwards, so that it also catches rows that were swept away meanwhile. */
    const int result = read_selection(client, request, lacking, &selection, err);
    const int64_t found =
        result < 0 ? result
                   : clickhouse_count_rows(client, request->unit, request->shape, &selection, err);

    buffer_release(&selection.versions);
    if (found >= 0 && (uint64_t)found != committed)
        return error_set(err,
                         "ClickHouse has %" PRId64 " of the %" PRIu64
                         " rows written to %s.%s_rows for "
                         "this time: if asking again does not help, a shard has lost data, which "
                         "serve --rebuild or export writes again",
                         found, committed, client->url->database,
                         tier_name(request->unit, request->shape, stem));
    return found < 0 ? (int)found : 0;
}
