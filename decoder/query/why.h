/*
 * Why a link was full. The links' loads show the episodes; the movers of each episode, and of the
 * time before it, show who grew and who was squeezed.
 */
#pragma once

#include "decoder/query/load.h"

#define WHY_THRESHOLD_DEFAULT 0.9

enum { WHY_ENDS_LISTED = 5 };

/* A machine, by its agent's name or else by its address. */
struct why_end {
    struct why_end_key {
        struct addr addr;
        uint32_t mover;
        uint32_t is_peer;
        name_id host, user, program; /* the last two are a peer's */
        uint32_t during;             /* else before the episode */
    } key;
    uint64_t bytes;
};

struct why_ends {
    const struct why_end *busiest[WHY_ENDS_LISTED];
    size_t count; /* of all, listed or not */
    bool more;    /* there were others, too small to be kept by name */
};

/* An owner, summed over its hosts; or all that has no owner for one reason. */
struct mover {
    struct mover_key {
        uint32_t episode;
        uint32_t reason;
        name_id user, program, job, service;
    } key;
    struct volume before, during;
    uint64_t named_bytes[2]; /* during the episode: of its hosts, and of its peers */
    double before_bps, during_bps, error_bps;
    struct why_ends hosts, peers; /* during the episode */
};

struct episode {
    const struct load_series *series;
    struct span span;
    struct span before; /* empty if no probe covers the time before */
    struct load_average load, load_before;
    uint64_t unattributed_bytes;
    double unattributed_bps;

    const struct mover **grew, **shrank; /* the largest change first */
    size_t grew_count, shrank_count;
    double growth_bps; /* of all that grew */
};

/* The fullest step of a link and direction. */
struct why_peak {
    struct load_key key;
    uint64_t speed_bps;
    double utilization;
};

enum { BY_INTERVAL, BY_HOUR, WHY_STEPS };

struct why {
    struct catalog *catalog;
    const struct query *query;
    struct span range;
    double threshold;
    struct loads loads[WHY_STEPS]; /* by the hour only where nothing finer is kept */
    struct map peaks;              /* by link and direction */
    struct episode *episodes;      /* the same, and by time */
    size_t episode_count, episode_capacity;
    struct map movers, ends;
    struct map episode_runs;
    struct span scanned; /* by the current pass over movers */
};

/* It must be released even if this fails. */
int why_make(struct why *why, const struct traffic *traffic, const struct query *query,
             double threshold, struct error *err);
void why_release(struct why *why);

/* "90%", "90" or "0.9", into a double. */
int why_parse_threshold(const char *text, void *threshold, struct error *err);

static inline double mover_change_bps(const struct mover *mover)
{
    return mover->during_bps - mover->before_bps;
}

/* Plain sentences, as an array of strings. */
json_t *episode_sentences(const struct why *why, const struct episode *episode);

enum { WHY_TIMELINE_POINTS = 60 };

struct timeline_view {
    struct span span;
    int64_t step_ns;
    size_t count;
    double occupied_bps[WHY_TIMELINE_POINTS]; /* NAN where there is no data */
};

/* The load from the time before to a little after. */
struct timeline_view episode_timeline(const struct episode *episode);

json_t *why_json(const struct why *why);
