/* For each link: what the switch counted, what the probe saw, and where each byte went. */
#pragma once

#include "decoder/query/clocks.h"

/* In, out, and what has neither direction: local and non-IP frames, and transit, without a MAC. */
enum { LEDGER_UNKNOWN = DIRECTION_NONE, LEDGER_DIRECTIONS = DIRECTION_OUT + 1 };

struct ledger_figures {
    uint64_t frames, bytes;
    struct volume parts[PART_COUNT];
    uint64_t reasons[REASON_COUNT];

    /* During the time that is compared with the switch */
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

/* An address behind unattributed bytes. */
struct ledger_suspect {
    struct ledger_suspect_key {
        struct addr addr;
        uint32_t reason;
        name_id host;
    } key;
    uint64_t bytes;
};

enum { LEDGER_SUSPECTS_MAX = 10 };

struct link_ledger {
    name_id link;
    struct span covered;
    struct span_set probed; /* all the time that is */
    struct ledger_figures all, directions[LEDGER_DIRECTIONS];
    uint64_t dropped_frames;

    struct span_set compared; /* empty if there is nothing to compare */
    unsigned fcs_bytes;
    bool has_discards;

    struct map details, suspects;
    const struct ledger_suspect *worst[LEDGER_SUSPECTS_MAX];
    size_t worst_count;
};

struct ledger {
    struct catalog *catalog;
    const struct query *query;
    struct link_ledger *links; /* by name */
    size_t link_count;
    struct clocks clocks;

    /* Conditions other than on the link leave only some traffic, which no counter can be held to.
     */
    bool filtered;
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

/* "install the agent on 10.2.0.6". Free it. */
char *ledger_suggest_fix(const struct ledger *ledger, const struct ledger_suspect *suspect);

json_t *ledger_json(const struct ledger *ledger);
