/*
 * Shares one queue's frames among several loops, for traffic that RSS leaves on one queue. The loop
 * that polls sorts frames into a channel for each loop, its own too. Only pointers are passed, and
 * they come back: the polling loop frees every mbuf, so their headers stay in its cache.
 */
#pragma once

#include "dpdk/frame.h"

struct spread;
struct channel;

/* Channel 0 is the polling loop's. The queue need not have its pool yet. */
struct spread *spread_new(const struct queue *queue, unsigned channel_count, bool driver_copies,
                          struct error *err);
void spread_free(struct spread *spread);
struct channel *spread_channel(struct spread *spread, unsigned index);

/* How many channels get frames. The polling loop's gets none if polling keeps it busy enough. */
unsigned spread_metering_count(const struct spread *spread);

/* The most frames that its channels hold. */
unsigned spread_capacity(const struct spread *spread);

/*
 * For the polling loop, also without frames: a burst that is not full is sent once it has waited a
 * little. Frames of one hash always take one channel. If that is full the call waits, so the frames
 * behind stay in the NIC's ring, where a drop is counted.
 */
void spread_frames(struct spread *spread, const struct frames *frames, const uint32_t *hashes,
                   int64_t now_ns);

/* Sends on all that is left. No frame may follow. */
void spread_close(struct spread *spread);

/*
 * For a channel's loop: the next burst, stamped with that loop's time. False if none waits. Its
 * bytes last until it is given back, which must be before the next call.
 */
bool channel_take(struct channel *channel, int64_t now_ns, struct burst *burst);
void channel_give_back(struct channel *channel);
unsigned channel_backlog_percent(const struct channel *channel);

/* Closed, and nothing is left to take. */
bool channel_ended(const struct channel *channel);

/* From any thread: how many frames were sent into it. */
uint64_t channel_frames(const struct channel *channel);
