/* Reading rows back as shares. SQL only finds them: filtering and grouping are the query's own
 * code. */
#include <inttypes.h>
#include <stdlib.h>

#include "decoder/store/facts.h"
#include "decoder/store/sqlite/internal.h"

enum { FIRST_DIMENSION_COLUMN = 5, ANY_USER = -1, NO_SUCH_USER = -2 };

struct period {
    enum tier_id tier;
    int64_t time_ns;
};

struct loaded_name {
    uint64_t key; /* the id in the database, and the dimension */
    uint32_t value;
    bool loaded;
};

struct reading {
    struct database *db;
    const struct scan *scan;
    struct names *names;
    struct warnings *warnings;
    dimension_set columns;
    int64_t user; /* its id in the database */

    struct period *periods;
    size_t period_count, period_capacity;
    uint64_t rows;

    struct map loaded_names;
    struct share_stream out;
};

/* Planning */

static void warn_if_expired(struct reading *reading, struct span range, enum hour_state state,
                            const char *what)
{
    const int64_t first = database_number(
        reading->db, -1,
        "SELECT min(time) FROM hour_ages WHERE time >= ? AND time < ? AND state = ?", "si",
        in_seconds(span_round_out(range, NS_PER_HOUR)), (int64_t)state);

    if (first >= 0 && reading->warnings && !reading->scan->request.quiet)
        facts_warn_expired(reading->warnings, what, MAX_OF(first * NS_PER_SECOND, range.start_ns));
}

/* Lists the tier's fresh periods within `wanted`, and leaves there the time that they do not cover.
 */
static void plan_tier(struct reading *reading, enum tier_id tier, struct span_set *wanted)
{
    const int64_t step_ns = tiers[tier].step_ns;
    struct span_set found = {0};

    for (const struct span *span = wanted->spans; span < wanted->spans + wanted->count; span++) {
        const struct span whole = {time_ceil(span->start_ns, step_ns),
                                   time_floor(span->end_ns, step_ns)};
        sqlite3_stmt *row = database_query(reading->db,
                                           "SELECT time, rows FROM periods WHERE tier = ? AND time "
                                           ">= ? AND time < ? AND NOT stale",
                                           "ts", tiers[tier].name, in_seconds(whole));

        while (database_next(reading->db, row)) {
            const int64_t time_ns = sqlite3_column_int64(row, 0) * NS_PER_SECOND;

            reading->periods = memory_reserve(reading->periods, &reading->period_capacity,
                                              reading->period_count + 1, sizeof *reading->periods);
            reading->periods[reading->period_count++] = (struct period){tier, time_ns};
            reading->rows += (uint64_t)sqlite3_column_int64(row, 1);
            span_set_add(&found, (struct span){time_ns, time_ns + step_ns});
        }
        if (!tiers[tier].derived)
            warn_if_expired(reading, *span, HOUR_WITHOUT_MINUTES, "minutes");
    }
    for (size_t i = 0; i < found.count; i++)
        span_set_remove(wanted, found.spans[i]);
    span_set_release(&found);
}

static void plan(struct reading *reading, enum tier_id tier)
{
    struct span_set wanted = {0};

    span_set_add(&wanted, reading->scan->request.range);
    for (bool derived = true; derived && wanted.count; tier--) {
        plan_tier(reading, tier, &wanted);
        derived = tiers[tier].derived;
    }
    warn_if_expired(reading, reading->scan->request.range, HOUR_GONE, "hours");
    span_set_release(&wanted);
}

static int64_t find_only_user(const struct reading *reading)
{
    const struct query *filter = reading->scan->filter;
    const struct condition *only = NULL;

    for (size_t i = 0; filter && i < filter->where_count; i++) {
        if (!DIMENSION_IS(filter->where[i].dimension, user) || filter->where[i].negated)
            continue;
        if (only)
            return ANY_USER;
        only = &filter->where[i];
    }
    if (!only || only->number == NAME_NONE)
        return only ? 0 : ANY_USER;
    return database_number(reading->db, NO_SUCH_USER, "SELECT id FROM names WHERE text = ?", "t",
                           names_text(reading->names, only->number));
}

/* Reading */

static uint32_t load_name(struct reading *reading, size_t dimension, int64_t id)
{
    struct loaded_name *name =
        map_obtain(&reading->loaded_names, &(uint64_t){(uint64_t)id * DIMENSION_COUNT + dimension});

    if (!name->loaded) {
        sqlite3_stmt *row =
            database_query(reading->db, "SELECT text FROM names WHERE id = ?", "i", id);

        while (database_next(reading->db, row))
            name->value = dimension_value_of_text(&dimensions[dimension], column_text(row, 0),
                                                  reading->names);
        name->loaded = true;
    }
    return name->value;
}

static void read_row(struct reading *reading, sqlite3_stmt *row, struct share *share)
{
    const struct join_request *request = &reading->scan->request;
    int column = FIRST_DIMENSION_COLUMN;

    for (dimension_set left = reading->columns; left; left &= left - 1, column++) {
        const size_t at = (size_t)__builtin_ctz(left);
        const int64_t stored = sqlite3_column_int64(row, column);

        if (dimension_is_text(&dimensions[at]))
            share_set_value(share, at, stored ? load_name(reading, at, stored) : 0);
        else
            share_set_value(share, at,
                            sqlite3_column_type(row, column) == SQLITE_NULL ? NUMBER_UNKNOWN
                                                                            : (uint32_t)stored);
    }
    share->counted = request->scope == JOIN_EACH_LINK || sqlite3_column_int(row, 0);
    share->volume = (struct volume){
        (uint64_t)sqlite3_column_int64(row, 1), (uint64_t)sqlite3_column_int64(row, 2),
        (uint64_t)sqlite3_column_int64(row, 3), sqlite3_column_double(row, 4)};
    if (!(reading->columns & DIMENSION_BIT(link)) || join_wants_link(request, share->link))
        share_stream_add(&reading->out, share);
}

static void read_period(struct reading *reading, struct period period)
{
    char *columns = sqlite_columns(reading->columns);
    char *sql = memory_printf(
        "SELECT counted, bytes, ip_bytes, packets, variance%s FROM %s_rows WHERE time = ?%s%s",
        columns, tiers[period.tier].name, reading->user == ANY_USER ? "" : " AND user = ?",
        reading->scan->request.scope == JOIN_COUNTED_ONCE ? " AND counted" : "");
    sqlite3_stmt *row = database_query(reading->db, sql, reading->user == ANY_USER ? "i" : "ii",
                                       period.time_ns / NS_PER_SECOND, reading->user);
    struct share share = share_of_interval(NAME_NONE, period.time_ns);

    share.active = (struct span){period.time_ns, period.time_ns + tiers[period.tier].step_ns};
    while (database_next(reading->db, row))
        read_row(reading, row, &share);
    free(sql);
    free(columns);
}

int sqlite_scan_rows(struct database *db, enum tier_id tier, const struct scan *scan,
                     struct names *names, struct warnings *warnings, uint64_t rows_max,
                     struct error *err)
{
    struct reading reading = {
        .db = db,
        .scan = scan,
        .names = names,
        .warnings = warnings,
        .columns = scan->needed & tiers[tier].kept(),
        .loaded_names = MAP_OF(struct loaded_name, key),
        .out = {.deliver = scan->request.shares, .context = scan->request.context},
    };

    if (scan->request.scope != JOIN_COUNTED_ONCE)
        reading.columns |= DIMENSION_BIT(link);
    reading.user = find_only_user(&reading);
    plan(&reading, tier);

    const bool refused = rows_max && reading.rows > rows_max && reading.user == ANY_USER;
    if (refused)
        error_format(err,
                     "this question must read %" PRIu64 " rows, and the limit is %" PRIu64
                     ": name a user, or ask about less time or with a longer step",
                     reading.rows, rows_max);
    for (size_t i = 0; !refused && i < reading.period_count; i++)
        read_period(&reading, reading.periods[i]);
    share_stream_flush(&reading.out);
    free(reading.periods);
    map_release(&reading.loaded_names);
    return refused ? STORE_REFUSED : 0;
}
