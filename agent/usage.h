/* --usage: services' logs, read on a thread of their own, so that no disk can stall the drain. */
#pragma once

#include "common/options.h"
#include "proto/batch.h"

struct usage_feed;

/* Positions are kept in the folder `spool`. NULL without paths, which the functions all accept. */
struct usage_feed *usage_feed_start(const struct argument_list *paths, const char *spool,
                                    const char *host);

/* Lends the waiting records to a batch. They are offered again until they are confirmed. */
void usage_feed_lend(struct usage_feed *feed, bool last, struct names *names,
                     struct batch_rows *rows);
void usage_feed_confirm(struct usage_feed *feed);

void usage_feed_stop(struct usage_feed *feed);
