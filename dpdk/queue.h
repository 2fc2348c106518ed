/* A port's receive queue, and how far its loop is behind. */
#pragma once

#include <stdatomic.h>

#include <rte_mbuf.h>

#include "dpdk/file_survey.h"

/* Each has its own cache lines, because its loop writes to it. */
struct queue {
    uint16_t port_id, id;
    uint32_t cut_bytes;   /* a frame this long may have been cut */
    uint32_t ring_frames; /* 0: frames are made on demand, so none wait */
    uint32_t bursts;      /* in a row that were not empty */
    uint32_t full_bursts; /* in a row */
    unsigned backlog_percent;
    _Atomic uint64_t frames; /* received; the monitor reads it */

    int socket; /* the NUMA node of its loop */
    struct rte_mempool *pool;
    struct spread *spread; /* NULL if its loop meters all of its frames */
    struct file_survey survey;
} __rte_cache_aligned;

/* Takes up to BURST_MAX frames, and brings `frames` and `backlog_percent` up to date. */
unsigned queue_receive(struct queue *queue, struct rte_mbuf **mbufs);
