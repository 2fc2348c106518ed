/*
 * What a switch's counters add to the load that the probe saw. A switch refreshes them every few
 * seconds, not when asked, so one step between readings may hold the bytes of much more or less
 * time than it lasts. Only what no such lag explains is added, and as evenly as the readings allow.
 */
#pragma once

#include "decoder/query/counters.h"
#include "decoder/query/load.h"

/* A reading is taken to be no older than this. */
#define SWITCH_LAG_MAX_NS (20 * NS_PER_SECOND)

/* For one direction. The steps must follow each other without a gap. */
void switch_load_add(struct load_series *series, const struct counter_step *counted, size_t count);
