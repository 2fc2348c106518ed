/* From mbufs to the packets of a burst. */
#pragma once

#include "common/burst.h"

enum { FRAME_HEADERS_BYTES = 512 }; /* more than the headers of any tunnelled packet */

struct rte_mbuf;
struct rte_mempool;

/* One receive call's mbufs, and room for the headers of those that are in pieces. */
struct frames {
    struct rte_mbuf *mbufs[BURST_MAX];
    struct burst burst;
    uint8_t headers[BURST_MAX][FRAME_HEADERS_BYTES];
};

/* Fills the burst. A frame of `cut_bytes` or more may have been cut by the driver. */
void frames_describe(struct frames *frames, unsigned count, uint32_t cut_bytes, int64_t time_ns);

/* Gives back the burst's mbufs, which most likely came from `pool`. */
void frames_free(struct frames *frames, struct rte_mempool *pool);

/*
 * The length on the link of an Ethernet frame that may have been cut to `kept_bytes`, by its IP
 * header. `readable_bytes` of it are at `data`.
 */
uint32_t frame_recover_length(const uint8_t *data, uint32_t readable_bytes, uint32_t kept_bytes);
