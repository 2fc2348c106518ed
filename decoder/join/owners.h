/* Who pays for a flow, or why nobody does. docs/attribution.md states the rules. */
#pragma once

#include "decoder/facts/share.h"
#include "decoder/join/accounts.h"
#include "decoder/join/listeners.h"
#include "decoder/join/unmatched.h"

struct owners {
    struct catalog *catalog;
    struct socket_index index;
    struct accounts accounts;
    struct host_sites host_sites;
    struct share_stream *out;
    struct unmatched *unmatched; /* may be NULL */

    /* The verdict on the current flow */
    struct holders ends[2];
    int client;
    int payer; /* an end, or -1 */
    enum reason reason;
    int own_end;         /* the payer, or the end that the reason is about */
    name_id unpaid_host; /* whose agent should have known */
};

void owners_init(struct owners *owners, struct catalog *catalog, struct share_stream *out,
                 struct unmatched *unmatched);
void owners_release(struct owners *owners);

/* Decides which end is the client and which pays. */
void owners_judge(struct owners *owners, const struct flow_match *match);

/*
 * `share` is what end `sender` of the judged flow sent, and is the last in the stream. It gets its
 * owner, or is replaced by the parts of several.
 */
void owners_charge(struct owners *owners, int sender, struct share *share);
