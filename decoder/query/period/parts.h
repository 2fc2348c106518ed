/* The parts of a review, in the order in which they are made. */
#pragma once

#include "decoder/query/period/period.h"

/* Episodes, their causes, and each link's figures. */
int period_read_links(struct period_review *review, const struct traffic *traffic,
                      enum which_period which, struct error *err);

/* After both periods' links: percentiles and forecasts. */
int period_read_percentiles(struct period_review *review, const struct traffic *traffic,
                            struct error *err);

/* Adds the period to both comparisons, and with this period finds the repeated copies. */
int period_read_traffic(struct period_review *review, const struct traffic *traffic,
                        enum which_period which, struct error *err);
void period_rank_traffic(struct period_review *review);

int period_find_copies(struct period_review *review, const struct traffic *traffic,
                       struct error *err);
