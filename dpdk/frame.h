/* From mbufs to the packets of a burst. */
#pragma once

#include <string.h>

#include "common/burst.h"
#include "dpdk/queue.h"

enum { FRAME_HEADERS_BYTES = 512 }; /* more than the headers of any tunnelled packet */

/* One receive call's mbufs, and room for the headers of those that are in pieces. */
struct frames {
    struct rte_mbuf *mbufs[BURST_MAX];
    bool unusual; /* some mbuf is chained, shared or not the queue's own */
    struct burst burst;
    uint8_t headers[BURST_MAX][FRAME_HEADERS_BYTES];
};

/* Fills the burst from the mbufs that `queue` gave. */
void frames_describe(struct frames *frames, unsigned count, const struct queue *queue,
                     int64_t time_ns);

/* Appends a frame to `to`, which then owns its mbuf. Returns how many `to` has. */
static inline unsigned frames_move(struct frames *to, const struct frames *from, unsigned index)
{
    const unsigned end = to->burst.count;
    struct packet *packet = &to->burst.packets[end];

    to->mbufs[end] = from->mbufs[index];
    *packet = from->burst.packets[index];
    if (unlikely(from->unusual)) {
        to->unusual = true;
        if (packet->data == from->headers[index])
            packet->data = memcpy(to->headers[end], packet->data, packet->captured_bytes);
    }
    return to->burst.count = end + 1;
}

/* Gives the mbufs back, and leaves the burst empty. */
void frames_free(struct frames *frames, struct rte_mempool *pool);

/*
 * The length on the link of an Ethernet frame that may have been cut to `kept_bytes`, by its IP
 * header. `readable_bytes` of it are at `data`.
 */
uint32_t frame_recover_length(const uint8_t *data, uint32_t readable_bytes, uint32_t kept_bytes);
