/* Brings a receiver's incidents up to date, by asking the data folder what anyone could. */
#pragma once

#include "common/config.h"
#include "decoder/notify/incidents.h"

/* A message about an episode that was last full longer ago than this would be of no use. */
#define NEWS_NS (5 * NS_PER_MINUTE)

struct watch {
    const char *folder;
    const struct config *config;
    const struct notify_config *receiver;
    uint64_t batch_bytes_max;
    int64_t started_ns; /* until the collector has run for a while, every source looks silent */
};

int watch_look(const struct watch *watch, struct incidents *incidents, struct error *err);
