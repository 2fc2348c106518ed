/*
 * Why a link was full. The links' loads show the episodes; the movers of each episode, and of the
 * time before it, show who grew and who was squeezed.
 */
#pragma once

#include "decoder/query/load_history.h"

#define WHY_THRESHOLD_DEFAULT 0.9

/* Growth or a squeeze is named if it is this part of the largest, and there is room. */
#define WHY_NAMED_PART_MIN 0.25

enum { WHY_ENDS_LISTED = 5, WHY_CAUSES_MAX = 3 };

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
    uint64_t busiest_process; /* see process_rank() */
};

struct why_ends {
    const struct why_end *busiest[WHY_ENDS_LISTED];
    size_t count; /* of all, listed or not */
    bool more;    /* there were others, too small to be kept by name */
};

enum mover_set {
    MOVERS_ALL,    /* whatever the conditions; of a store, only the largest */
    MOVERS_CHOSEN, /* by conditions other than on link and direction, if there are any */
    MOVERS_USERS,  /* summed over all that they ran, and exact */
    MOVERS_SMALL,  /* all of a cause's, from whole minutes, where the largest leave much out */
};

/* An owner, summed over its hosts; or all that has no owner for one reason. */
struct mover {
    struct mover_key {
        uint32_t episode;
        uint32_t set;
        uint32_t reason;
        name_id user, program, job, service;
        name_id team; /* only where sign-on hides the user */
    } key;
    struct volume before, during;
    struct tcp_sums tcp_before, tcp_during;
    uint64_t just_before_bytes, after_bytes; /* in the step before, and in the episode's `after` */
    struct span last; /* the last step of the episode in which it moved anything */
    uint64_t last_bytes;
    uint64_t named_bytes[2]; /* during the episode: of its hosts, and of its peers */
    double before_bps, during_bps, error_bps;
    struct why_ends hosts, peers; /* during the episode */
    bool squeezed;
};

enum cause_field { CAUSE_PROGRAM, CAUSE_JOB, CAUSE_SERVICE, CAUSE_FIELDS };

/* A user who grew, or a reason for having none. */
struct cause {
    size_t mover;                 /* an index, of one of MOVERS_USERS */
    enum mover_set parts;         /* the movers that it is made of */
    double kept_bps;              /* of its movers among MOVERS_ALL, before plus during */
    name_id values[CAUSE_FIELDS]; /* each has most of the growth, or is NAME_NONE */
    bool ran_more;                /* the user has other traffic than that with these values */
    size_t job_count;             /* of those that grew */
    double share;                 /* of all growth */
};

struct episode {
    const struct load_series *series;
    struct span span;
    struct span before; /* empty if no probe covers the time before */
    struct span after;
    bool ongoing;
    struct load_average load, load_before;
    struct bundle_load *bundle; /* NULL if the link is in none */
    uint64_t unattributed_bytes;
    double unattributed_bps;

    const struct mover **grew, **shrank; /* the largest change first */
    size_t grew_count, shrank_count;
    const struct mover **victims; /* all that were squeezed, whether they shrank or not */
    size_t victim_count, victim_capacity;

    /* No condition changes these. */
    double growth_bps;                   /* of all users who grew */
    struct cause causes[WHY_CAUSES_MAX]; /* the largest, and those near it */
    size_t cause_count;
    name_id service; /* the one that grew most, over all its users */
    double service_share;
};

/* The fullest step of a link and direction. */
struct why_peak {
    struct load_key key;
    uint64_t speed_bps;
    double utilization;
};

/* A time in which a link's switch discarded packets, though the link was not full. */
struct microburst {
    struct load_key key;
    struct span span;
    uint64_t discards;
    double utilization; /* of the fullest step between two readings */
    struct tcp_sums tcp;
    name_id worst_user; /* who retransmitted most */
};

struct why {
    struct catalog *catalog;
    const struct query *query;
    struct span range;
    double threshold;
    bool only_full; /* a link of no known speed has no episode */
    struct load_history history;
    struct map peaks;         /* by link and direction */
    struct episode *episodes; /* the same, and by time */
    size_t episode_count, episode_capacity;
    struct map movers, ends;
    struct map episode_runs;
    struct microburst *bursts; /* the most discards first */
    size_t burst_count;
};

/* It must be released even if this fails. */
int why_make(struct why *why, const struct traffic *traffic, const struct query *query,
             double threshold, struct error *err);
void why_release(struct why *why);

/* why_make in two steps, for those who want only links that were full, or not their causes. */
int why_find_full(struct why *why, const struct traffic *traffic, const struct query *query,
                  double threshold, struct error *err);
int why_explain(struct why *why, const struct traffic *traffic, struct error *err);

/* "90%", "90" or "0.9", into a double. */
int why_parse_threshold(const char *text, void *threshold, struct error *err);

static inline double mover_change_bps(const struct mover *mover)
{
    return mover->during_bps - mover->before_bps;
}

/* Whether most of its senders gave TCP's own account of the episode. */
static inline bool mover_has_health(const struct mover *mover)
{
    return tcp_known_us(&mover->tcp_during) > mover->tcp_during.wait_us[TCP_UNKNOWN];
}

static inline const struct mover *cause_mover(const struct why *why, const struct cause *cause)
{
    return map_item(&why->movers, cause->mover);
}

/* Plain sentences, as an array of strings. */
json_t *episode_sentences(const struct why *why, const struct episode *episode);
json_t *burst_sentences(const struct why *why, const struct microburst *burst);

enum { WHY_TIMELINE_POINTS = 60 };

struct timeline_view {
    struct span span;
    int64_t step_ns;
    size_t count;
    double occupied_bps[WHY_TIMELINE_POINTS]; /* NAN where there is no data */
};

/* The load from the time before to a little after. */
struct timeline_view episode_timeline(const struct episode *episode);

/* Its link, time, load and cause, without the movers. */
json_t *episode_summary_json(const struct why *why, const struct episode *episode);
json_t *bursts_json(const struct why *why);
json_t *why_json(const struct why *why);
