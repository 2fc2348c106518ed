/*
 * Shares for a range that cuts minutes, without batches. Within a minute a store tells only users
 * apart, so each user's bytes in the part are divided as those of their whole minute are.
 */
#pragma once

#include "decoder/facts/scan.h"

/* The parts of minutes at the two ends of a range; either may be empty. */
void part_minutes_find(struct span range, struct span parts[2]);

/* Like the traffic's own scan, for FACT_SHARE. Totals by user are exact; finer ones are not. */
int part_minutes_scan(const struct traffic *traffic, const struct scan *scan, struct error *err);
