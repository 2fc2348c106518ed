/* The recorder's thread: it collects the meters' tables and drives the batcher. */
#include "probe/meter/recorder.h"

#include <stdlib.h>
#include <time.h>

#include "common/hash.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "probe/meter/batcher.h"
#include "probe/meter/meter.h"
#include "probe/meter/thread.h"

/* A live meter makes no system call, so nothing wakes the thread: it looks this often. */
#define POLL_MAX_NS (20 * NS_PER_MS)

struct recorder {
    struct meter_settings settings;
    struct config_version *_Atomic latest_version;
    struct meter_plan plan;
    struct batcher *batcher;
    struct meter *_Atomic *meters; /* NULL until opened */
    int64_t *positions_ns;
    unsigned meter_count;

    pthread_t thread;
    _Atomic uint64_t rounds;
    struct doorbell doorbell;
    bool finishing; /* under the doorbell's lock */
};

/* Returns whether any meter is still counting. */
static bool read_positions(struct recorder *recorder)
{
    bool counting = false;

    for (unsigned i = 0; i < recorder->meter_count; i++) {
        const struct meter *meter = recorder->meters[i];

        recorder->positions_ns[i] = meter ? meter->position_ns : POSITION_UNKNOWN;
        counting |= recorder->positions_ns[i] != POSITION_CLOSED;
    }
    return counting;
}

static uint64_t oldest_version_of_meters(const struct recorder *recorder)
{
    uint64_t oldest = UINT64_MAX;

    for (unsigned i = 0; i < recorder->meter_count; i++) {
        const struct meter *meter = recorder->meters[i];
        const uint64_t number = meter ? meter->version_number : 0;

        oldest = MIN_OF(oldest, number);
    }
    return oldest;
}

static void collect_tables(struct recorder *recorder)
{
    for (unsigned i = 0; i < recorder->meter_count; i++) {
        struct meter *meter = recorder->meters[i];

        for (unsigned j = 0; meter && j < meter->interval_table_count; j++) {
            struct interval_table *table = &meter->tables[j];

            /* Pairs with the release in the meter's hand_over(). */
            if (atomic_load_explicit(&table->handed_over, memory_order_acquire)) {
                batcher_add_table(recorder->batcher, table);
                meter_return_table(meter, table);
            }
        }
    }
}

/* Returns false once the recorder is finishing. */
static bool wait_for_news(struct recorder *recorder)
{
    struct doorbell *doorbell = &recorder->doorbell;
    const int64_t wake_ns = time_monotonic() + MIN_OF(POLL_MAX_NS, recorder->plan.interval_ns / 8);
    const struct timespec wake = {wake_ns / NS_PER_SECOND, wake_ns % NS_PER_SECOND};

    pthread_mutex_lock(&doorbell->lock);
    if (!doorbell->has_news && recorder->plan.clock == CLOCK_OF_WALL)
        pthread_cond_clockwait(&doorbell->rung, &doorbell->lock, CLOCK_MONOTONIC, &wake);
    while (!doorbell->has_news && recorder->plan.clock == CLOCK_OF_PACKETS)
        pthread_cond_wait(&doorbell->rung, &doorbell->lock);
    doorbell->has_news = false;

    const bool running = !recorder->finishing;

    pthread_mutex_unlock(&doorbell->lock);
    return running;
}

static void *record_loop(void *context)
{
    struct recorder *recorder = context;

    while (wait_for_news(recorder)) {
        /* Positions first: every table that a position implies is then there to collect. */
        const bool counting = read_positions(recorder);
        const uint64_t metered_version = oldest_version_of_meters(recorder);

        collect_tables(recorder);
        if (counting)
            batcher_write_due(recorder->batcher, recorder->positions_ns, recorder->meter_count);

        const uint64_t waiting_version = batcher_oldest_version(recorder->batcher);

        config_version_free_before(recorder->latest_version,
                                   MIN_OF(metered_version, waiting_version));
        recorder->rounds++;
    }
    return NULL;
}

static void recorder_free(struct recorder *recorder)
{
    for (unsigned i = 0; i < recorder->meter_count; i++)
        meter_free(recorder->meters[i]);
    batcher_free(recorder->batcher);
    config_version_free(recorder->latest_version);
    filter_free(recorder->plan.filter);
    free((void *)recorder->meters);
    free(recorder->positions_ns);
    free(recorder);
}

static int check_settings(const struct meter_settings *settings, unsigned meter_count,
                          struct error *err)
{
    if (settings->interval_ns < METER_INTERVAL_MIN_NS ||
        settings->interval_ns > METER_INTERVAL_MAX_NS)
        return error_set(err, "the interval must be from 1ms to 30d");
    if (settings->max_flows > METER_FLOWS_MAX)
        return error_set(err, "the flow table can hold at most %d flows", METER_FLOWS_MAX);
    if (!meter_count)
        return error_set(err, "there is no queue to meter");
    return 0;
}

struct recorder *recorder_start(const struct meter_settings *settings, enum meter_clock clock,
                                unsigned meter_count, struct batch_sink sink, struct error *err)
{
    if (check_settings(settings, meter_count, err))
        return NULL;

    struct recorder *recorder = memory_alloc(1, sizeof *recorder);
    const uint32_t flow_limit = (uint32_t)settings->max_flows ?: METER_FLOWS_DEFAULT;

    recorder->meters = memory_alloc(meter_count, sizeof *recorder->meters);
    recorder->positions_ns = memory_alloc(meter_count, sizeof *recorder->positions_ns);
    recorder->meter_count = meter_count;
    recorder->doorbell = (struct doorbell){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .rung = PTHREAD_COND_INITIALIZER,
        .table_freed = PTHREAD_COND_INITIALIZER,
    };
    recorder->settings = *settings;
    recorder->latest_version = config_version_new(settings, NULL);
    recorder->plan = (struct meter_plan){
        .latest_version = &recorder->latest_version,
        .doorbell = &recorder->doorbell,
        .clock = clock,
        .interval_ns = settings->interval_ns,
        .flow_limit = MAX_OF(flow_limit / meter_count, 1),
        .sample = settings->sample,
        .seed = settings->seed,
    };
    if (!settings->has_seed)
        arc4random_buf(&recorder->plan.seed, sizeof recorder->plan.seed);

    if (settings->filter && !(recorder->plan.filter = filter_new(settings->filter, err)))
        goto fail;
    recorder->batcher = batcher_new(settings, clock, flow_limit, sink, err);
    if (recorder->batcher && !thread_start(&recorder->thread, "export", record_loop, recorder, err))
        return recorder;
fail:
    recorder_free(recorder);
    return NULL;
}

struct meter *recorder_open_meter(struct recorder *recorder, unsigned index, struct error *err)
{
    struct meter_plan plan = recorder->plan;

    plan.seed = hash_mix(plan.seed, index);

    struct meter *meter = meter_new(&plan, err);

    recorder->meters[index] = meter;
    return meter;
}

void recorder_add_loss(struct recorder *recorder, const struct loss *loss)
{
    batcher_add_loss(recorder->batcher, loss);
}

void recorder_reload(struct recorder *recorder, struct config *config)
{
    recorder->settings.config = config;

    struct config_version *version =
        config_version_new(&recorder->settings, recorder->latest_version);

    version->owned_config = config;
    recorder->latest_version = version;
}

uint64_t recorder_progress(const struct recorder *recorder)
{
    return recorder->rounds;
}

bool recorder_failed(const struct recorder *recorder)
{
    return batcher_failed(recorder->batcher);
}

int recorder_finish(struct recorder *recorder, struct error *err)
{
    if (!recorder)
        return 0;

    pthread_mutex_lock(&recorder->doorbell.lock);
    recorder->finishing = recorder->doorbell.has_news = true;
    pthread_cond_signal(&recorder->doorbell.rung);
    pthread_mutex_unlock(&recorder->doorbell.lock);
    pthread_join(recorder->thread, NULL);

    collect_tables(recorder);

    int result = batcher_finish(recorder->batcher, err);

    if (!result && recorder->plan.filter)
        result = filter_check(recorder->plan.filter, err);
    recorder_free(recorder);
    return result;
}
