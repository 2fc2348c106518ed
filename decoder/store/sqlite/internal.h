/* What the SQLite store's files share. */
#pragma once

#include "decoder/archive/database.h"
#include "decoder/facts/rollup.h"
#include "decoder/store/store.h"

enum tier_id {
    TIER_MINUTES,
    TIER_HOURS,
    TIER_OWNER_MINUTES,
    TIER_OWNER_HOURS,
    TIER_OWNER_DAYS,
    TIER_COUNT
};

struct tier {
    const char *name; /* of its view; the table is NAME_rows */
    int64_t step_ns;
    dimension_set (*kept)(void);
    bool derived; /* from the tier before it */
};

extern const struct tier tiers[TIER_COUNT];
extern const struct schema sqlite_schema;

/* What is left of an hour. */
enum hour_state { HOUR_WHOLE, HOUR_WITHOUT_MINUTES, HOUR_GONE };

struct sqlite_store {
    struct store base;
    struct database *db;
};

static inline bool dimension_is_text(const struct dimension *dimension)
{
    return dimension->type == DIMENSION_NAME || dimension->type == DIMENSION_WORD;
}

/* As the `time` columns hold it. */
static inline struct span in_seconds(struct span span)
{
    return (struct span){span.start_ns / NS_PER_SECOND, span.end_ns / NS_PER_SECOND};
}

/* ", user, team": the dimensions' columns, each after a comma. Free it. */
char *sqlite_columns(dimension_set set);

/* rows.c */
void sqlite_write_rows(struct database *db, enum tier_id tier, struct rollup *rollup,
                       const struct names *names);
void sqlite_delete_rows(struct database *db, enum tier_id tier, struct span span);

/* scan.c: from that tier where it is fresh and fits, else from finer ones. */
int sqlite_scan_rows(struct database *db, enum tier_id tier, const struct scan *scan,
                     struct names *names, struct warnings *warnings, uint64_t rows_max,
                     struct error *err);

/* facts.c */
void sqlite_delete_facts(struct database *db, struct span span);
void sqlite_write_facts(struct database *db, const struct catalog *catalog, struct span period);
void sqlite_read_facts(struct database *db, const struct scan *scan, struct catalog *catalog);
