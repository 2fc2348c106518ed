/*
 * The answer of `review`: a period against the one before. Periods may differ in length and have
 * gaps, so they are compared by rates over the time that was measured.
 */
#pragma once

#include <math.h>

#include "decoder/query/period/forecast.h"
#include "decoder/query/why.h"

enum which_period { THIS_PERIOD, PREVIOUS_PERIOD, PERIOD_COUNT };

#define PERIOD_MAX_NS (366 * NS_PER_DAY + NS_PER_HOUR)

/* One direction of a link. */
struct period_link {
    struct load_key key;
    uint64_t speed_bps;
    struct link_figures {
        double seconds; /* 0: nothing was measured */
        double bytes;
        double p95_bps; /* NAN where 5-minute rates have expired */
        int64_t full_ns;
        size_t episodes;
    } in[PERIOD_COUNT];
    struct hour_of_week {
        double bytes, seconds;
    } hours[HOURS_A_WEEK];
    struct forecast forecast;
};

/* A user, or a reason for having none, and the episodes that they caused. */
struct period_cause {
    struct period_cause_key {
        name_id user;
        name_id team;    /* only where sign-on hides the user */
        uint32_t reason; /* with none of these: nobody grew */
    } key;
    struct span_set full; /* on any link, so two links' views of one episode count once */
    const struct episode *longest;
};

/* Traffic by some dimensions, in both periods. */
struct comparison {
    struct query query;
    struct map groups; /* each is the dimensions' values, a flag, and then a struct compared */
    struct compared {
        const void *values;
        bool unattributed;
        struct volume in[PERIOD_COUNT];
        double change_bps;
    } * rows;
    size_t row_count;
};

/* A dataset that went to one site several times. */
struct repeated_copy {
    struct repeated_key {
        name_id dataset, dst_site;
    } key;
    size_t copies;
    uint64_t bytes, largest_bytes;
    name_id *users; /* by name */
    size_t user_count;
};

struct period_review {
    struct catalog *catalog;
    struct query query;
    double threshold;
    struct reviewed_period {
        struct span span;
        struct span past; /* the part that can have data by now */
        double seconds;   /* that any wanted link's probes cover */
        struct volume volume;
        struct span_set full;
    } periods[PERIOD_COUNT];

    struct map links; /* by name and direction */
    struct why why;
    struct query link_query; /* with only the conditions on link and direction */
    struct map causes;       /* the longest first */

    struct comparison growth; /* by change, from the most growth to the most loss */
    struct comparison sites;  /* the largest first */
    struct map repeated;      /* the most bytes beyond one copy first */
    size_t groups_max;
};

/* What period_review_make returns besides 0 and -1. */
enum { PERIOD_WRONG_QUERY = -2, PERIOD_TOO_LARGE = -3 };

/*
 * An end that the query leaves open is the end of the data, and such a start a week before the end.
 * `groups_max` may be 0 for no limit. It must be released even if this fails.
 */
int period_review_make(struct period_review *review, const struct traffic *traffic,
                       const struct query *query, double threshold, size_t groups_max,
                       struct error *err);
void period_review_release(struct period_review *review);

/* NAN if nothing was measured. */
static inline double period_bps(const struct period_review *review, const struct volume *in,
                                enum which_period which)
{
    const double seconds = review->periods[which].seconds;

    return seconds > 0 ? 8 * (double)in[which].bytes / seconds : NAN;
}

static inline double link_figures_bps(const struct link_figures *figures)
{
    return figures->seconds > 0 ? 8 * figures->bytes / figures->seconds : NAN;
}

static inline double hour_of_week_bps(const struct hour_of_week *hour)
{
    return hour->seconds > 0 ? 8 * hour->bytes / hour->seconds : NAN;
}

/* Whether some link has both a speed and data. */
bool period_knows_when_full(const struct period_review *review, enum which_period which);

/* Half the width of the 95% interval around a row's change. */
double period_change_error_bps(const struct period_review *review, const struct compared *row);

/* The rows that grew or shrank by more than their error, as many as --top keeps; NULL after them.
 */
const struct compared *period_changed(const struct period_review *review, bool grew, size_t rank);

/* One sentence. Free it. */
char *forecast_sentence(const struct forecast *forecast, const struct time_zone *zone);

json_t *period_review_json(const struct period_review *review);
