/*
 * Picks each packet independently, so the chance may change at any moment. Long frames may have a
 * better chance than short ones: they carry the bytes, while short ones make the work.
 */
#pragma once

#include <stdbool.h>

#include "common/burst.h"

enum frame_class { FRAME_SHORT, FRAME_LONG, FRAME_CLASSES };
enum { LONG_FRAME_BYTES = 512 };

struct sampler {
    uint64_t state;
    uint32_t one_in[FRAME_CLASSES]; /* that of short frames is never the smaller */
    uint64_t bar[FRAME_CLASSES];    /* a draw up to this is a pick */
};

struct picks {
    struct packet packets[FRAME_CLASSES][BURST_MAX];
    uint32_t count[FRAME_CLASSES];
};

/* Every frame has the chance 1 in `one_in`. */
void sampler_init(struct sampler *sampler, uint64_t seed, uint32_t one_in);

/* Short frames get the chance 1 in `one_in`, and long ones a better one. */
void sampler_set_rate(struct sampler *sampler, uint32_t one_in);

/* Only packets whose bit is set in `eligible` are picked. */
void sampler_pick(struct sampler *sampler, const struct packet *packets, uint32_t count,
                  uint64_t eligible, struct picks *picks);

/* How many frames this one stands for; 0 if it is not picked. */
uint32_t sampler_weigh(struct sampler *sampler, uint32_t wire_bytes);
