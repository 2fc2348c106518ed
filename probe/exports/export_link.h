/* Picks one link's records from a router's, and scales them to what crossed the link. */
#pragma once

#include "probe/exports/timeline.h"
#include "probe/parse/parse.h"

struct export_link {
    const char *name;                /* may be NULL */
    struct exporter_config exporter; /* if not given, every record is the link's */
    bool takes_counters;
    struct names *names;
    struct timeline *timeline;
    struct parser parser;

    uint64_t records, other_records;
    uint32_t other_ifindex[2]; /* of the latest that was not the link's */
    int64_t counted_at_port_ns[DIRECTION_OUT + 1];

    /* By the interfaces' order: each one's latest reading, and which are not in a sum yet. */
    struct port_counters ports[EXPORTER_INTERFACES_MAX];
    uint64_t fresh_ports;
    bool has_counters, counters_restarted;
};

/* Its arguments are those of timeline_new. */
struct export_link *export_link_new(const struct meter_settings *settings, const char *name,
                                    struct names *names, int64_t started_ns, struct batch_sink sink,
                                    struct error *err);

void export_link_add(struct export_link *link, const struct export_record *record);
void export_link_add_counters(struct export_link *link, const struct port_counters *counters);

/* The router has sent something that could be read. */
void export_link_hear(struct export_link *link, int64_t now_ns);

/* If the router has sent records, and none was the link's. */
void export_link_warn_if_unmatched(const struct export_link *link);

/* As timeline_finish. */
int export_link_finish(struct export_link *link, int64_t now_ns, struct error *err);
