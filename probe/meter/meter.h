/* A meter as the recorder sees it. Its users see only recorder.h. */
#pragma once

#include <pthread.h>

#include "probe/meter/filter.h"
#include "probe/meter/governor.h"
#include "probe/meter/interval_table.h"
#include "probe/meter/recorder.h"
#include "probe/meter/sampler.h"

/* One table is counted in and one read out. A replay keeps a third for times that step back. */
enum { TABLES_LIVE = 2, TABLES_MAX = 3 };

#define POSITION_UNKNOWN INT64_C(-1)
#define POSITION_CLOSED INT64_MAX

/* How a replay's meters and the recorder's thread wake each other. A live meter never touches it.
 */
struct doorbell {
    pthread_mutex_t lock;
    pthread_cond_t rung;
    pthread_cond_t table_freed;
    bool has_news;
};

struct meter_plan {
    struct config_version *_Atomic const *latest_version; /* the recorder's */
    struct filter *filter;                                /* may be NULL */
    struct doorbell *doorbell;
    enum meter_clock clock;
    int64_t interval_ns;
    uint32_t flow_limit;
    uint32_t sample;
    uint64_t seed;
};

struct meter {
    struct interval_table tables[TABLES_MAX];
    unsigned interval_table_count;
    struct interval_table *current;  /* NULL before the first packet or tick */
    struct interval_table *previous; /* of a replay: still open */
    int64_t now_ns;                  /* of the last tick */
    struct meter_plan plan;
    const struct config_version *version;
    struct mirror mirror;
    struct sampler sampler;
    struct governor governor;

    /* The start of the earliest open interval. Stored after the hand-over that it implies. */
    _Atomic int64_t position_ns;
    _Atomic uint64_t version_number; /* likewise: no later table has an older one */
};

struct meter *meter_new(const struct meter_plan *plan, struct error *err);
void meter_free(struct meter *meter);

/* For the recorder's thread: blanks an interval table that was handed over, and gives it back. */
void meter_return_table(struct meter *meter, struct interval_table *table);
