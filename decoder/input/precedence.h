/*
 * A link may have both a probe and a router's exports, which are two counts of the same packets.
 * In each slot one of them is used: the probe, unless only the exports are sound.
 */
#pragma once

#include "decoder/input/catalog.h"

/* Sets `passed_over` in feeds and batches. Those must be in the order of their starts. */
void precedence_settle(struct catalog *catalog);
