/* For each link: what the switch counted, what the probe saw, and where each byte went. */
#pragma once

#include "decoder/query/clocks.h"
#include "decoder/query/suspects.h"

/* In, out, and what has neither direction: local and non-IP frames, and transit, without a MAC. */
enum { LEDGER_UNKNOWN = DIRECTION_NONE, LEDGER_DIRECTIONS = DIRECTION_OUT + 1 };

struct ledger_figures {
    uint64_t frames, bytes;
    struct volume parts[PART_COUNT];
    uint64_t reasons[REASON_COUNT];
    uint64_t billed_to_server; /* of the attributed bytes: the client has no agent */

    /* During the time that is compared with the switch */
    bool is_compared;
    uint64_t switch_bytes, switch_discards;
    double probe_bytes, probe_frames;
};

/* What some non-IP or malformed frames are. */
struct ledger_detail {
    struct ledger_detail_key {
        uint32_t part;
        name_id label;
    } key;
    struct volume volume;
};

enum switch_comparison {
    SWITCH_COMPARED,
    SWITCH_NO_COUNTERS,
    SWITCH_NO_COMMON_TIME,
    SWITCH_FILTERED
};

struct link_ledger {
    name_id link;
    bool by_hosts; /* no probe or router has any of the time, so the figures are the hosts' own */
    struct span covered;
    struct span_set probed; /* all the time that is */
    struct ledger_figures all, directions[LEDGER_DIRECTIONS];
    uint64_t dropped_frames;

    struct span_set compared; /* empty if there is nothing to compare */
    enum switch_comparison comparison;
    unsigned fcs_bytes;
    bool has_discards;

    struct map details;
    struct map suspects, clients; /* behind unattributed bytes, and those billed to a server */
};

struct ledger {
    struct catalog *catalog;
    const struct query *query;
    struct link_ledger *links; /* by name */
    size_t link_count;
    struct clocks clocks;

    bool filtered;     /* by more than the link */
    bool sums_shares;  /* by more than the direction too, which no tally or counter can be */
    struct map places; /* of each link in `links` */
};

/* The ledger must be released even if this fails. */
int ledger_make(struct ledger *ledger, const struct traffic *traffic, const struct query *query,
                struct error *err);
void ledger_release(struct ledger *ledger);

/* The exact bytes less the sum of the parts, which sampling makes estimates. */
int64_t ledger_residual(const struct ledger_figures *figures);

/* What the mirror or the probe lost. */
int64_t ledger_unseen(const struct link_ledger *link, const struct ledger_figures *figures);

/* Of the switch's count, the part that is not unseen. */
double ledger_explained(const struct link_ledger *link, const struct ledger_figures *figures);

/* What to do about it; NULL if it is nothing to speak of. */
const char *ledger_unseen_fix(const struct ledger *ledger, const struct link_ledger *link);

/* Why the switch is not compared. */
const char *ledger_comparison_code(enum switch_comparison comparison);
const char *ledger_comparison_text(enum switch_comparison comparison);

struct verdict {
    char *text;
    char *fix; /* NULL if the figures can be trusted */
};

/* Of one link, or with NULL of all. */
struct verdict ledger_verdict(const struct ledger *ledger, const struct link_ledger *link);
void verdict_release(struct verdict *verdict);

json_t *ledger_json(const struct ledger *ledger);
