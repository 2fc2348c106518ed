#include "decoder/store/sqlite/sqlite_store.h"

#include <stdlib.h>

#include "decoder/store/sqlite/internal.h"

/* An hour or a day is summed once it has been over for this long. */
#define SETTLED_NS (2 * NS_PER_MINUTE)
#define UPKEEP_BUDGET_NS (2 * NS_PER_SECOND)

const struct tier tiers[TIER_COUNT] = {
    [TIER_MINUTES] = {"minutes", NS_PER_MINUTE, rollup_details, false},
    [TIER_HOURS] = {"hours", NS_PER_HOUR, rollup_details, true},
    [TIER_OWNER_MINUTES] = {"owner_minutes", NS_PER_MINUTE, rollup_owners, false},
    [TIER_OWNER_HOURS] = {"owner_hours", NS_PER_HOUR, rollup_owners, true},
    [TIER_OWNER_DAYS] = {"owner_days", NS_PER_DAY, rollup_owners, true},
};

static struct database *database_of(const struct store *store)
{
    return ((const struct sqlite_store *)store)->db;
}

/* Writing */

static void mark_stale(struct database *db, enum tier_id tier, int64_t time_ns)
{
    database_run(db, "INSERT OR REPLACE INTO periods VALUES (?, ?, 0, 1)", "ti", tiers[tier].name,
                 time_floor(time_ns, tiers[tier].step_ns) / NS_PER_SECOND);
}

/* Of the hours in `period` that have rows or counters: what is derived from them is stale, and they
 * are young. */
static void touch_hours(struct database *db, struct span period)
{
    sqlite3_stmt *row = database_query(
        db,
        "SELECT time / 3600 FROM periods WHERE tier = 'minutes' AND time >= ?1 AND time < ?2 UNION "
        "SELECT time_ns / 3600000000000 FROM counters WHERE time_ns >= ?3 AND time_ns < ?4",
        "ss", in_seconds(period), period);
    struct span_set hours = {0};

    while (database_next(db, row))
        span_set_add(&hours,
                     (struct span){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 0) + 1});
    for (size_t i = 0; i < hours.count; i++) {
        for (int64_t hour = hours.spans[i].start_ns; hour < hours.spans[i].end_ns; hour++) {
            for (enum tier_id tier = 0; tier < TIER_COUNT; tier++)
                if (tiers[tier].derived)
                    mark_stale(db, tier, hour * NS_PER_HOUR);
            database_run(db, "INSERT OR REPLACE INTO hour_ages VALUES (?, ?, ?)", "iii",
                         hour * 3600, time_now(), (int64_t)HOUR_WHOLE);
        }
    }
    span_set_release(&hours);
}

struct replacement {
    struct database *db;
    const struct names *names;
    struct rollup details;
    int64_t grain_ns; /* whole minutes and whole intervals */
    int64_t current_ns;
};

static void write_minutes(struct replacement *replacement)
{
    struct rollup owners;

    rollup_init(&owners, rollup_owners(), NS_PER_MINUTE);
    rollup_add_rows(&owners, &replacement->details);
    sqlite_write_rows(replacement->db, TIER_MINUTES, &replacement->details, replacement->names);
    sqlite_write_rows(replacement->db, TIER_OWNER_MINUTES, &owners, replacement->names);
    map_clear(&replacement->details.rows);
    rollup_release(&owners);
}

/* Batches come in order of time, so a minute is written, and forgotten, when the next begins. */
static void on_batch(void *context, const struct batch_header *header)
{
    struct replacement *replacement = context;
    const int64_t minute_ns = time_floor(header->start_ns, replacement->grain_ns);

    if (minute_ns > replacement->current_ns)
        write_minutes(replacement);
    replacement->current_ns = minute_ns;
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct replacement *replacement = context;

    rollup_add(&replacement->details, shares, count);
}

static int replace(struct store *store, struct catalog *catalog, struct span period,
                   struct error *err)
{
    struct database *db = database_of(store);
    struct replacement replacement = {
        .db = db,
        .names = catalog->names,
        .grain_ns =
            common_interval_ns(catalog->slot_ns ? catalog->slot_ns : NS_PER_MINUTE, NS_PER_MINUTE)};
    const struct join_request request = {.range = period,
                                         .scope = JOIN_BOTH,
                                         .shares = on_shares,
                                         .batch = on_batch,
                                         .context = &replacement};

    database_begin(db);
    touch_hours(db, period);
    sqlite_delete_rows(db, TIER_MINUTES, period);
    sqlite_delete_rows(db, TIER_OWNER_MINUTES, period);
    sqlite_delete_facts(db, period);

    rollup_init(&replacement.details, rollup_details(), NS_PER_MINUTE);
    const int result = join_run(catalog, &request, err);
    write_minutes(&replacement);
    rollup_release(&replacement.details);
    if (result < 0) {
        database_rollback(db);
        return -1;
    }
    sqlite_write_facts(db, catalog, period);
    touch_hours(db, period);
    return database_commit(db, err);
}

/* Upkeep */

static int derive(struct database *db, enum tier_id tier, struct span period, struct error *err)
{
    struct names *names = names_new();
    struct rollup rollup;
    const struct scan scan = {
        .request = {.range = period, .scope = JOIN_BOTH, .shares = rollup_add, .context = &rollup},
        .needed = tiers[tier].kept(),
    };

    rollup_init(&rollup, tiers[tier].kept(), tiers[tier].step_ns);
    database_begin(db);
    sqlite_scan_rows(db, tier - 1, &scan, names, NULL, 0, err);
    sqlite_delete_rows(db, tier, period);
    sqlite_write_rows(db, tier, &rollup, names);
    rollup_release(&rollup);
    names_free(names);
    return database_commit(db, err);
}

/* Gives 1 if it ran out of time. */
static int derive_tier(struct database *db, enum tier_id tier, const struct span_set *pending,
                       int64_t deadline_ns, struct error *err)
{
    const int64_t step_ns = tiers[tier].step_ns, latest_ns = time_now() - SETTLED_NS - step_ns;

    for (int64_t before = latest_ns / NS_PER_SECOND + 1;;) {
        before = database_number(db, -1,
                                 "SELECT max(time) FROM periods INDEXED BY stale_periods WHERE "
                                 "stale AND tier = ? AND time < ?",
                                 "ti", tiers[tier].name, before);
        if (before < 0)
            return database_check(db, err);
        if (time_monotonic() > deadline_ns)
            return 1;

        const struct span period = {before * NS_PER_SECOND, before * NS_PER_SECOND + step_ns};
        if (!span_set_overlap(pending, period) && derive(db, tier, period, err) < 0)
            return -1;
    }
}

static void expire_hour(struct database *db, struct span hour, enum hour_state state)
{
    for (enum tier_id tier = 0; tier < TIER_COUNT; tier++)
        if (tiers[tier].step_ns <= (state == HOUR_GONE ? NS_PER_HOUR : NS_PER_MINUTE))
            sqlite_delete_rows(db, tier, hour);
    if (state == HOUR_GONE) {
        sqlite_delete_facts(db, hour);
        mark_stale(db, TIER_OWNER_DAYS, hour.start_ns);
    }
    database_run(db, "UPDATE hour_ages SET state = ? WHERE time = ?", "ii", (int64_t)state,
                 hour.start_ns / NS_PER_SECOND);
}

/* Minutes stay while their hour has yet to be summed from them, or may be joined again. */
static int expire(struct database *db, const struct store_upkeep *upkeep, int64_t deadline_ns,
                  struct error *err)
{
    const struct config *config = upkeep->config;
    const int64_t now_ns = upkeep->now_ns;

    database_begin(db);

    sqlite3_stmt *row =
        database_query(db,
                       "SELECT time, iif(written_ns < ?2, ?4, ?3) AS due FROM hour_ages WHERE "
                       "written_ns < ?1 AND state < due AND time NOT IN "
                       "(SELECT time FROM periods INDEXED BY stale_periods WHERE stale AND tier "
                       "GLOB '*hours') ORDER BY written_ns",
                       "iiii", now_ns - config->keep_minutes_ns,
                       now_ns - MAX_OF(config->keep_hours_ns, config->keep_minutes_ns),
                       (int64_t)HOUR_WITHOUT_MINUTES, (int64_t)HOUR_GONE);
    while (database_next(db, row)) {
        const int64_t start_ns = sqlite3_column_int64(row, 0) * NS_PER_SECOND;
        const struct span hour = {start_ns, start_ns + NS_PER_HOUR};

        if (time_monotonic() < deadline_ns && !span_set_overlap(upkeep->held, hour))
            expire_hour(db, hour, (enum hour_state)sqlite3_column_int(row, 1));
    }
    return database_commit(db, err);
}

static int upkeep(struct store *store, const struct store_upkeep *upkeep, struct error *err)
{
    struct database *db = database_of(store);
    const int64_t deadline_ns = time_monotonic() + UPKEEP_BUDGET_NS;
    int result = 0;

    for (enum tier_id tier = 0; tier < TIER_COUNT && result == 0; tier++)
        if (tiers[tier].derived)
            result = derive_tier(db, tier, upkeep->pending, deadline_ns, err);
    return result < 0 ? -1 : expire(db, upkeep, time_monotonic() + UPKEEP_BUDGET_NS, err);
}

/* Reading */

/* The one with the fewest rows that can answer; TIER_COUNT if none can. */
static enum tier_id choose_tier(const struct scan *scan)
{
    const dimension_set needed = scan->needed & ~DIMENSION_BIT(time_ns);

    for (int tier = TIER_COUNT - 1; tier >= 0 && scan->step_ns; tier--)
        if (!(needed & ~tiers[tier].kept()) && scan->step_ns % tiers[tier].step_ns == 0)
            return (enum tier_id)tier;
    return TIER_COUNT;
}

static int64_t grain_ns(const struct store *store, const struct scan *scan)
{
    (void)store;
    return choose_tier(scan) < TIER_COUNT ? NS_PER_MINUTE : 0;
}

static int scan_store(struct store *store, const struct scan *scan, struct catalog *catalog,
                      uint64_t rows_max, struct error *err)
{
    struct database *db = database_of(store);
    const int result = sqlite_scan_rows(db, choose_tier(scan), scan, catalog->names,
                                        catalog->warnings, rows_max, err);

    if (result == 0)
        sqlite_read_facts(db, scan, catalog);
    return result < 0 ? result : database_check(db, err);
}

static void close_store(struct store *store)
{
    database_close(database_of(store));
    free(store);
}

struct store *sqlite_store_open(const char *data_folder, bool writes, struct error *err)
{
    static const struct store_ops ops = {replace, upkeep, grain_ns, scan_store, close_store, NULL};
    char *path = memory_printf("%s/" SQLITE_STORE_FILE, data_folder);
    struct database *db = database_open(path, &sqlite_schema, writes, err);

    free(path);
    if (!db)
        return NULL;

    /* A reader's scans all see one moment. */
    if (!writes)
        database_begin(db);

    struct sqlite_store *store = memory_alloc(1, sizeof *store);
    *store = (struct sqlite_store){{.ops = &ops}, db};
    return &store->base;
}
