#include "dpdk/spread.h"

#include <stdio.h>
#include <stdlib.h>

#include <rte_malloc.h>
#include <rte_pause.h>
#include <rte_prefetch.h>
#include <rte_ring.h>

#include "common/memory.h"

enum {
    CHANNEL_BURSTS = 16,
    HASH_BUCKETS = 256,
    WAIT_MAX_NS = 200000,

    /* What receiving and sorting a frame costs, against metering it. */
    POLLING_PERCENT = 40,
    COPYING_PERCENT = 100, /* with a driver that copies each frame */
};

struct channel {
    struct rte_ring *full, *used; /* of struct frames: to the channel's loop, and back */
    const struct queue *queue;
    bool driver_copies;
    atomic_bool closed;

    struct frames *taken __rte_cache_aligned; /* by the channel's loop */

    /* The polling loop's own. */
    struct frames *filling __rte_cache_aligned;
    struct frames *spare[CHANNEL_BURSTS];
    unsigned spare_count;
    _Atomic uint64_t frames;

    struct frames bursts[CHANNEL_BURSTS];
};

struct spread {
    int64_t flushed_ns;
    struct channel *by_hash[HASH_BUCKETS];
    unsigned channel_count, metering_count;
    struct channel channels[];
};

static struct rte_ring *make_ring(const struct queue *queue, unsigned channel, const char *role)
{
    char name[RTE_RING_NAMESIZE];

    snprintf(name, sizeof name, "%s_%u_%u_%u", role, queue->port_id, queue->id, (uint8_t)channel);
    return rte_ring_create(name, CHANNEL_BURSTS, queue->socket,
                           RING_F_SP_ENQ | RING_F_SC_DEQ | RING_F_EXACT_SZ);
}

/*
 * The polling loop meters less, so that all are equally busy. The shares never change, because
 * that would part a frame from its copy or its other fragments.
 */
static void share_out(struct spread *spread, unsigned polling_percent)
{
    const unsigned others = spread->channel_count - 1;
    const unsigned spare_percent = 100 - MIN_OF(others * polling_percent, 100u);
    const unsigned own = HASH_BUCKETS * spare_percent / 100 / spread->channel_count;

    spread->metering_count = others + (own > 0);
    for (unsigned i = 0; i < HASH_BUCKETS; i++)
        spread->by_hash[i] = &spread->channels[i < own || !others ? 0 : 1 + i % others];
}

struct spread *spread_new(const struct queue *queue, unsigned channel_count, bool driver_copies,
                          struct error *err)
{
    struct spread *spread =
        rte_zmalloc_socket(NULL, sizeof *spread + channel_count * sizeof(struct channel),
                           RTE_CACHE_LINE_SIZE, queue->socket);

    while (spread && spread->channel_count < channel_count) {
        struct channel *channel = &spread->channels[spread->channel_count++];

        channel->full = make_ring(queue, spread->channel_count, "full");
        channel->used = make_ring(queue, spread->channel_count, "used");
        channel->queue = queue;
        channel->driver_copies = driver_copies;
        channel->filling = &channel->bursts[0];
        for (unsigned i = 1; i < CHANNEL_BURSTS; i++)
            channel->spare[channel->spare_count++] = &channel->bursts[i];
        if (!channel->full || !channel->used) {
            spread_free(spread);
            spread = NULL;
        }
    }
    if (!spread) {
        error_format(err, "DPDK is out of memory; raise -m, or reserve more hugepages");
        return NULL;
    }
    share_out(spread, driver_copies ? COPYING_PERCENT : POLLING_PERCENT);
    return spread;
}

void spread_free(struct spread *spread)
{
    for (unsigned i = 0; spread && i < spread->channel_count; i++) {
        rte_ring_free(spread->channels[i].full);
        rte_ring_free(spread->channels[i].used);
    }
    rte_free(spread);
}

struct channel *spread_channel(struct spread *spread, unsigned index)
{
    return &spread->channels[index];
}

unsigned spread_metering_count(const struct spread *spread)
{
    return spread->metering_count;
}

unsigned spread_capacity(const struct spread *spread)
{
    return spread->channel_count * CHANNEL_BURSTS * BURST_MAX;
}

/* Without the mark, x86 compilers fetch a line for reading, and its writer still waits. */
#ifdef __x86_64__
__attribute__((target("prfchw")))
#endif
static void
prefetch_to_write(const struct burst *burst, bool with_data)
{
    for (size_t at = 0; at < sizeof *burst; at += RTE_CACHE_LINE_SIZE)
        __builtin_prefetch((const char *)burst + at, 1);
    for (unsigned i = 0; with_data && i < burst->count; i++) {
        __builtin_prefetch(burst->packets[i].data, 1);
        __builtin_prefetch(burst->packets[i].data + RTE_CACHE_LINE_SIZE, 1);
    }
}

/* What the channel's loop has read is in its cache, and is about to be written again here. */
static void reclaim(struct channel *channel)
{
    for (void *used; rte_ring_sc_dequeue(channel->used, &used) == 0;) {
        struct frames *frames = used;

        prefetch_to_write(&frames->burst, channel->driver_copies);
        frames_free(frames, channel->queue->pool);
        channel->spare[channel->spare_count++] = frames;
    }
}

static void send_burst(struct channel *channel)
{
    /* Only this loop writes, so it needs no locked addition. */
    atomic_store_explicit(&channel->frames, channel_frames(channel) + channel->filling->burst.count,
                          memory_order_relaxed);
    rte_ring_sp_enqueue(channel->full, channel->filling); /* it has room for every burst */
    for (reclaim(channel); !channel->spare_count; reclaim(channel))
        rte_pause();
    channel->filling = channel->spare[--channel->spare_count];
}

static void flush(struct spread *spread)
{
    for (unsigned i = 0; i < spread->channel_count; i++)
        if (spread->channels[i].filling->burst.count)
            send_burst(&spread->channels[i]);
}

void spread_frames(struct spread *spread, const struct frames *frames, const uint32_t *hashes,
                   int64_t now_ns)
{
    for (unsigned i = 0; i < frames->burst.count; i++) {
        struct channel *channel = spread->by_hash[hashes[i] % HASH_BUCKETS];

        if (unlikely(frames_move(channel->filling, frames, i) == BURST_MAX))
            send_burst(channel);
    }
    if (llabs(now_ns - spread->flushed_ns) >= WAIT_MAX_NS) {
        spread->flushed_ns = now_ns;
        flush(spread);
    }
}

void spread_close(struct spread *spread)
{
    flush(spread);
    /* Pairs with the acquire in channel_ended(). */
    for (unsigned i = 0; i < spread->channel_count; i++)
        atomic_store_explicit(&spread->channels[i].closed, true, memory_order_release);
}

/* The frames are in another core's cache. A tunnel's inner headers are on their second line. */
bool channel_take(struct channel *channel, int64_t now_ns, struct burst *burst)
{
    if (rte_ring_sc_dequeue(channel->full, (void **)&channel->taken) < 0)
        return false;

    const struct burst *sent = &channel->taken->burst;

    burst->count = sent->count;
    burst->link_type = LINK_TYPE_ETHERNET;
    for (unsigned i = 0; i < burst->count; i++) {
        burst->packets[i] = sent->packets[i];
        burst->packets[i].time_ns = now_ns;
        rte_prefetch0(sent->packets[i].data);
        rte_prefetch0(sent->packets[i].data + RTE_CACHE_LINE_SIZE);
    }
    return true;
}

void channel_give_back(struct channel *channel)
{
    rte_ring_sp_enqueue(channel->used, channel->taken);
}

/* Frames that are made on demand are never late. */
unsigned channel_backlog_percent(const struct channel *channel)
{
    return channel->queue->ring_frames ? 100 * rte_ring_count(channel->full) / CHANNEL_BURSTS : 0;
}

bool channel_ended(const struct channel *channel)
{
    return atomic_load_explicit(&channel->closed, memory_order_acquire) &&
           rte_ring_empty(channel->full);
}

uint64_t channel_frames(const struct channel *channel)
{
    return atomic_load_explicit(&channel->frames, memory_order_relaxed);
}
