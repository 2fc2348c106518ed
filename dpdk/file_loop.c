/*
 * Ports that read files once. One loop merges their frames by time, so the answer does not depend
 * on how fast each file is read.
 */
#include <inttypes.h>
#include <stdlib.h>

#include <rte_mbuf_dyn.h>

#include "common/daemon.h"
#include "common/memory.h"
#include "dpdk/frame.h"
#include "dpdk/state.h"

enum { NS_PER_STAMP = 1000 }; /* net_pcap stamps frames in microseconds */

struct cursor {
    const struct queue *queue;
    uint64_t received;
    size_t next_odd;
    unsigned next; /* in the burst */
    struct frames frames;
};

struct merge {
    struct cursor *cursors;
    size_t count;
    int stamp_offset;
    const struct dpdk_consumer *consumer;
    void *reader;
    struct burst burst;
};

static void flush(struct merge *merge)
{
    if (merge->burst.count)
        merge->consumer->count(merge->reader, &merge->burst);
    merge->burst.count = 0;
}

/* Leaves the burst empty at the end of the file. */
static int refill(struct cursor *cursor, int stamp_offset, struct error *err)
{
    const struct queue *queue = cursor->queue;
    const struct file_survey *survey = &queue->survey;
    struct frames *frames = &cursor->frames;
    const uint16_t wanted = (uint16_t)MIN_OF(survey->frames - cursor->received, BURST_MAX);

    rte_pktmbuf_free_bulk(frames->mbufs, frames->burst.count);
    const unsigned count = rte_eth_rx_burst(queue->port_id, queue->id, frames->mbufs, wanted);

    frames_describe(frames, count, queue, 0);
    for (unsigned i = 0; i < count; i++, cursor->received++) {
        struct packet *packet = &frames->burst.packets[i];
        const rte_mbuf_timestamp_t stamp =
            *RTE_MBUF_DYNFIELD(frames->mbufs[i], stamp_offset, rte_mbuf_timestamp_t *);

        packet->time_ns = (int64_t)stamp * NS_PER_STAMP;
        if (cursor->next_odd < survey->odd_count &&
            survey->odd[cursor->next_odd].frame == cursor->received)
            packet->wire_bytes = survey->odd[cursor->next_odd++].wire_bytes;
    }
    cursor->next = 0;
    if (count < wanted)
        return error_set(err,
                         "queue %u of DPDK port %u ended after %" PRIu64 " of its file's %" PRIu64
                         " frames; was the file changed?",
                         queue->id, queue->port_id, cursor->received, survey->frames);
    return 0;
}

static const struct packet *head_of(const struct cursor *cursor)
{
    const struct burst *burst = &cursor->frames.burst;

    return cursor->next < burst->count ? &burst->packets[cursor->next] : NULL;
}

static struct cursor *earliest(const struct merge *merge)
{
    struct cursor *best = NULL;

    for (struct cursor *cursor = merge->cursors; cursor < merge->cursors + merge->count; cursor++)
        if (head_of(cursor) && (!best || head_of(cursor)->time_ns < head_of(best)->time_ns))
            best = cursor;
    return best;
}

static int merge_files(struct merge *merge, int64_t duration_ns, struct error *err)
{
    for (size_t i = 0; i < merge->count; i++)
        if (refill(&merge->cursors[i], merge->stamp_offset, err) < 0)
            return -1;

    struct cursor *cursor = earliest(merge);
    const int64_t end_ns =
        cursor && duration_ns ? head_of(cursor)->time_ns + duration_ns : INT64_MAX;

    for (; cursor && head_of(cursor)->time_ns < end_ns; cursor = earliest(merge)) {
        merge->burst.packets[merge->burst.count++] = *head_of(cursor);
        cursor->next++;
        if (merge->burst.count == BURST_MAX || !head_of(cursor))
            flush(merge);
        if (head_of(cursor))
            continue;
        if (daemon_stopping())
            break;
        if (refill(cursor, merge->stamp_offset, err) < 0)
            return -1;
    }
    flush(merge);
    return 0;
}

int dpdk_run_files(struct dpdk *dpdk, const struct dpdk_consumer *consumer, int64_t duration_ns,
                   struct error *err)
{
    const struct loop *loop = &dpdk->loops[0];
    struct merge merge = {
        .count = loop->queue_count,
        .stamp_offset = rte_mbuf_dynfield_lookup(RTE_MBUF_DYNFIELD_TIMESTAMP_NAME, NULL),
        .consumer = consumer,
        .burst.link_type = LINK_TYPE_ETHERNET,
    };

    if (merge.stamp_offset < 0)
        return error_set(err, "this DPDK's net_pcap does not give the file's times; use --read");
    if (!(merge.reader = consumer->open(consumer->context, 0, err)))
        return -1;
    merge.cursors = memory_alloc(merge.count, sizeof *merge.cursors);
    for (size_t i = 0; i < merge.count; i++)
        merge.cursors[i].queue = loop->queues[i];

    const int result = merge_files(&merge, duration_ns, err);

    for (struct cursor *cursor = merge.cursors; cursor < merge.cursors + merge.count; cursor++) {
        const struct file_survey *survey = &cursor->queue->survey;

        if (survey->damage && cursor->received == survey->frames && !head_of(cursor))
            consumer->damaged(consumer->context, survey->damage);
        rte_pktmbuf_free_bulk(cursor->frames.mbufs, cursor->frames.burst.count);
    }
    free(merge.cursors);
    return result;
}
