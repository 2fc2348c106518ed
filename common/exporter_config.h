/* The keys of a [link] that say which router exports its flows, and by which ports. */
#pragma once

#include "common/addr.h"
#include "common/options.h"

enum { EXPORTER_INTERFACES_MAX = 64 };

struct exporter_config {
    bool given;
    struct addr addr;
    uint32_t interfaces[EXPORTER_INTERFACES_MAX]; /* ifIndex; with none, every record counts */
    size_t interface_count;
    unsigned header_bytes;  /* added to each packet of a record that counts IP bytes */
    uint32_t sampling_rate; /* where the export states none; 0 if not given */
};

#define EXPORTER_CONFIG_DEFAULT ((struct exporter_config){.header_bytes = 14})

/* Each takes the whole struct. */
option_parser exporter_parse_address;
option_parser exporter_add_interface;
option_parser exporter_parse_sampling_rate; /* "1000", "1:1000", "1/1000" or "1 in 1000" */

/* The port's place in the list, or -1. */
static inline int exporter_find_interface(const struct exporter_config *config, uint32_t ifindex)
{
    for (size_t i = 0; i < config->interface_count; i++)
        if (config->interfaces[i] == ifindex)
            return (int)i;
    return -1;
}
