#include "dpdk/queue.h"

#include <rte_ethdev.h>

#include "common/burst.h"
#include "common/memory.h"

enum { BURSTS_PER_DEPTH_READ = 8 }; /* reading a ring's depth walks its descriptors */

/*
 * A short burst does not mean an empty ring: ixgbe's vector path gives at most 32 frames a call.
 * Only where the driver cannot tell the depth does a run of full bursts stand in for it.
 */
static void update_backlog(struct queue *queue, unsigned received)
{
    queue->full_bursts = received == BURST_MAX ? queue->full_bursts + 1 : 0;
    if (!received) {
        queue->bursts = queue->backlog_percent = 0;
    } else if (++queue->bursts % BURSTS_PER_DEPTH_READ == 0) {
        const int depth = rte_eth_rx_queue_count(queue->port_id, queue->id);
        const uint64_t waiting =
            depth >= 0 ? (uint64_t)depth : (uint64_t)queue->full_bursts * BURST_MAX;

        queue->backlog_percent = (unsigned)MIN_OF(100 * waiting / queue->ring_frames, 100);
    }
}

unsigned queue_receive(struct queue *queue, struct rte_mbuf **mbufs)
{
    const unsigned count = rte_eth_rx_burst(queue->port_id, queue->id, mbufs, BURST_MAX);
    /* Only this loop writes, so it needs no locked addition. */
    const uint64_t before = atomic_load_explicit(&queue->frames, memory_order_relaxed);

    atomic_store_explicit(&queue->frames, before + count, memory_order_relaxed);
    if (queue->ring_frames)
        update_backlog(queue, count);
    return count;
}
