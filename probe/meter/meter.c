/* A meter's clock: which interval's table a packet belongs in, and when a table is handed over. */
#include "probe/meter/meter.h"

#include <stdlib.h>

#include "common/hash.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "probe/meter/pages.h"

struct meter *meter_new(const struct meter_plan *plan, struct error *err)
{
    /* Pages of its own: no cache line is shared with another meter. */
    struct meter *meter = pages_map(sizeof *meter, PAGES_SMALL, err);
    const bool replay = plan->clock == CLOCK_OF_PACKETS;

    if (!meter)
        return NULL;
    meter->plan = *plan;
    meter->version = *plan->latest_version;
    mirror_init(&meter->mirror, meter->version->link);
    meter->position_ns = POSITION_UNKNOWN;
    meter->governor = GOVERNOR_EXACT;
    sampler_init(&meter->sampler, plan->seed, plan->sample == SAMPLE_AUTO ? 1 : plan->sample);

    while (meter->interval_table_count < (replay ? TABLES_MAX : TABLES_LIVE)) {
        struct interval_table *table = &meter->tables[meter->interval_table_count++];

        table->mirror = &meter->mirror;
        table->interval_ns = plan->interval_ns;
        sampler_init(&table->newcomers, hash_mix(plan->seed, meter->interval_table_count), 1);
        reserve_init(&table->reserve, plan->flow_limit);
        /* A reload may add sites. */
        tally_table_init(&table->tallies, replay ? meter->version->config->site_count : SITES_MAX);
        if (flow_table_init(&table->flows, plan->flow_limit, replay, err)) {
            meter_free(meter);
            return NULL;
        }
    }
    return meter;
}

void meter_free(struct meter *meter)
{
    if (!meter)
        return;
    for (unsigned i = 0; i < meter->interval_table_count; i++) {
        flow_table_destroy(&meter->tables[i].flows);
        reserve_destroy(&meter->tables[i].reserve);
        tally_table_destroy(&meter->tables[i].tallies);
    }
    mirror_destroy(&meter->mirror);
    pages_unmap(meter, sizeof *meter);
}

void meter_return_table(struct meter *meter, struct interval_table *table)
{
    struct doorbell *doorbell = meter->plan.doorbell;

    flow_table_clear(&table->flows);
    reserve_clear(&table->reserve);
    tally_table_clear(&table->tallies);

    pthread_mutex_lock(&doorbell->lock);
    /* Pairs with the acquire in find_blank_table(). */
    atomic_store_explicit(&table->handed_over, false, memory_order_release);
    pthread_cond_broadcast(&doorbell->table_freed);
    pthread_mutex_unlock(&doorbell->lock);
}

static struct interval_table *find_blank_table(struct meter *meter)
{
    for (struct interval_table *table = meter->tables;
         table < meter->tables + meter->interval_table_count; table++)
        if (table != meter->current && table != meter->previous &&
            !atomic_load_explicit(&table->handed_over, memory_order_acquire))
            return table;
    return NULL;
}

static void hand_over(struct interval_table *table)
{
    /* Pairs with the recorder's thread's acquire. */
    if (table)
        atomic_store_explicit(&table->handed_over, true, memory_order_release);
}

static void note_sampling(struct meter *meter)
{
    struct interval_table *table = meter->current;
    const uint32_t one_in =
        meter->sampler.one_in[FRAME_SHORT] * table->newcomers.one_in[FRAME_SHORT];

    table->totals.sample_max = MAX_OF(table->totals.sample_max, one_in);
}

static void start_table(struct meter *meter, struct interval_table *table, int64_t time_ns)
{
    const struct config_version *latest = *meter->plan.latest_version;

    if (latest != meter->version)
        mirror_configure(&meter->mirror, latest->link);
    table->version = meter->version = latest;
    table->start_ns = table->from_ns = time_floor(time_ns, table->interval_ns);
    table->until_ns = table->start_ns + table->interval_ns;
    table->totals = TOTALS_EMPTY;
    table->overran = false;
    meter->current = table;
    note_sampling(meter);
}

static bool table_covers(const struct interval_table *table, int64_t time_ns)
{
    return table && (uint64_t)(time_ns - table->start_ns) < (uint64_t)table->interval_ns;
}

void meter_tick(struct meter *meter, int64_t now_ns, unsigned backlog_percent)
{
    struct interval_table *ended = meter->current;
    const bool automatic = meter->plan.sample == SAMPLE_AUTO;

    if (automatic && governor_watch_queue(&meter->governor, now_ns, backlog_percent))
        sampler_set_rate(&meter->sampler, meter->governor.one_in);
    meter->now_ns = now_ns;
    if (table_covers(ended, now_ns))
        return;

    struct interval_table *blank = find_blank_table(meter);

    if (ended && !blank) {
        ended->overran = true;
        return;
    }
    if (ended && automatic)
        sampler_set_rate(&blank->newcomers,
                         governor_rate_for_table(ended->newcomers.one_in[FRAME_SHORT],
                                                 ended->flows.flow_count, ended->flows.flow_limit));
    start_table(meter, blank, now_ns);
    if (!ended)
        blank->from_ns = now_ns;
    hand_over(ended);
    meter->version_number = meter->version->number;
    meter->position_ns = blank->start_ns;
}

/* A replay's two latest intervals stay open, so jitter around a boundary only swaps them. */
static void turn_to(struct meter *meter, int64_t time_ns)
{
    struct doorbell *doorbell = meter->plan.doorbell;
    struct interval_table *left = meter->current, *blank;

    if (table_covers(meter->previous, time_ns)) {
        meter->current = meter->previous;
        meter->previous = left;
        return;
    }

    pthread_mutex_lock(&doorbell->lock);
    while (!(blank = find_blank_table(meter)))
        pthread_cond_wait(&doorbell->table_freed, &doorbell->lock);
    hand_over(meter->previous);
    meter->previous = left;
    start_table(meter, blank, time_ns);
    meter->position_ns = left ? MIN_OF(left->start_ns, blank->start_ns) : blank->start_ns;
    doorbell->has_news = true;
    pthread_cond_signal(&doorbell->rung);
    pthread_mutex_unlock(&doorbell->lock);
}

/* Returns their bytes. */
static uint64_t sum_up(const struct packet *packets, uint32_t count, struct time_range *times)
{
    struct time_range range = {packets->time_ns, packets->time_ns};
    uint64_t bytes = 0;

    for (const struct packet *packet = packets; packet < packets + count; packet++) {
        bytes += packet->wire_bytes;
        range.first_ns = MIN_OF(range.first_ns, packet->time_ns);
        range.last_ns = MAX_OF(range.last_ns, packet->time_ns);
    }
    *times = range;
    return bytes;
}

/* Adds packets to the totals for as long as they belong in the table, and returns how many did. */
static uint32_t add_totals(struct interval_table *table, const struct packet *packets,
                           uint32_t count, bool any_time, struct time_range *times)
{
    struct totals *totals = &table->totals;
    uint64_t bytes = sum_up(packets, count, times);

    if (!any_time &&
        !(table_covers(table, times->first_ns) && table_covers(table, times->last_ns))) {
        for (count = 1; table_covers(table, packets[count].time_ns);)
            count++;
        bytes = sum_up(packets, count, times);
    }
    totals->frames += count;
    totals->bytes += bytes;
    totals->first_frame_ns = MIN_OF(totals->first_frame_ns, times->first_ns);
    totals->last_frame_ns = MAX_OF(totals->last_frame_ns, times->last_ns);
    return count;
}

static void count_all(struct meter *meter, uint32_t link_type, const struct packet *packets,
                      uint32_t count, struct time_range times, uint32_t weight)
{
    struct grouped_burst grouped;

    templates_match(&meter->mirror.flow_templates, link_type, packets, count, &grouped);
    interval_table_count(meter->current, &grouped, packet_set_all(count), times, weight);
}

static bool is_sampling(const struct meter *meter)
{
    return meter->sampler.one_in[FRAME_SHORT] > 1;
}

/* The frames that are not picked are never read. */
static void count_sample(struct meter *meter, uint32_t link_type, const struct packet *packets,
                         uint32_t count, packet_set eligible, struct time_range times)
{
    struct picks picks;

    note_sampling(meter);
    sampler_pick(&meter->sampler, packets, count, eligible, &picks);
    for (unsigned kind = 0; kind < FRAME_CLASSES; kind++)
        count_all(meter, link_type, picks.packets[kind], picks.count[kind], times,
                  meter->sampler.one_in[kind]);
}

static void count_with_copies(struct meter *meter, uint32_t link_type, const struct packet *packets,
                              uint32_t count, struct time_range times)
{
    mirror_spot_check(&meter->mirror, link_type, packets, count, &meter->current->totals.mirror);
    if (is_sampling(meter))
        count_sample(meter, link_type, packets, count, packet_set_all(count), times);
    else
        count_all(meter, link_type, packets, count, times, 1);
}

/* Copies go before sampling, which would part them from their originals. */
static void count_originals(struct meter *meter, uint32_t link_type, const struct packet *packets,
                            uint32_t count, struct time_range times)
{
    struct volume copies[DIRECTION_COUNT] = {0};
    struct grouped_burst grouped;

    templates_match(&meter->mirror.flow_templates, link_type, packets, count, &grouped);

    const packet_set originals = mirror_drop_copies(&meter->mirror, &grouped, copies);

    for (unsigned direction = 0; direction < DIRECTION_COUNT; direction++)
        if (copies[direction].packets)
            tally_table_add(&meter->current->tallies, TALLY_DUPLICATE, direction, TALLY_NO_DETAIL,
                            &copies[direction]);
    if (is_sampling(meter))
        count_sample(meter, link_type, packets, count, originals, times);
    else
        interval_table_count(meter->current, &grouped, originals, times, 1);
}

/* Frames that a filter leaves out still show that the link was watched at their time. */
static void follow_clock(struct meter *meter, int64_t time_ns)
{
    if (meter->plan.clock == CLOCK_OF_PACKETS && !table_covers(meter->current, time_ns))
        turn_to(meter, time_ns);
    else if (!meter->current)
        meter_tick(meter, time_ns, 0);
}

static void count_burst(struct meter *meter, const struct burst *burst)
{
    const struct packet *packets = burst->packets;
    uint32_t count = burst->count;
    struct packet kept[BURST_MAX];

    if (!count)
        return;
    if (meter->plan.filter) {
        follow_clock(meter, packets->time_ns);
        count = filter_apply(meter->plan.filter, burst, kept);
        packets = kept;
    }
    while (count) {
        follow_clock(meter, packets->time_ns);

        struct time_range times;
        const uint32_t taken =
            add_totals(meter->current, packets, count, meter->plan.clock == CLOCK_OF_WALL, &times);

        if (meter->mirror.config.drops_duplicates)
            count_originals(meter, burst->link_type, packets, taken, times);
        else
            count_with_copies(meter, burst->link_type, packets, taken, times);
        packets += taken;
        count -= taken;
    }
    if (meter->plan.filter)
        follow_clock(meter, burst->packets[burst->count - 1].time_ns);
}

void meter_count(struct meter *meter, const struct burst *burst)
{
    struct burst restored;

    if (burst->count && mirror_alters_frames(&meter->mirror, burst)) {
        follow_clock(meter, burst->packets->time_ns);
        meter->current->totals.mirror.stray_frames +=
            mirror_restore(&meter->mirror, burst, &restored);
        burst = &restored;
    }
    count_burst(meter, burst);
}

void meter_add_loss(struct meter *meter, int64_t time_ns, const struct loss *loss)
{
    follow_clock(meter, time_ns);
    meter->current->totals.nic_drops += loss->nic_frames;
    meter->current->totals.kernel_drops += loss->kernel_frames;
}

void meter_hash_hosts(struct meter *meter, const struct burst *burst, uint32_t hashes[BURST_MAX])
{
    mirror_hash_hosts(&meter->mirror, burst, hashes);
}

void meter_close(struct meter *meter)
{
    struct interval_table *table = meter->current;

    if (meter->plan.clock == CLOCK_OF_WALL && table_covers(table, meter->now_ns)) {
        const int64_t latest_ns = MAX_OF(meter->now_ns, table->totals.last_frame_ns);

        table->until_ns = MIN_OF(table->until_ns, MAX_OF(latest_ns, table->from_ns) + 1);
    }
    hand_over(meter->previous);
    hand_over(table);
    meter->current = meter->previous = NULL;
    meter->position_ns = POSITION_CLOSED;
}
