/*
 * Turns a socket's tuple into the one that the WAN sees, by asking the host's connection tracker.
 * A hook behind NAT would run for every packet on every device; a question costs nothing in the
 * packets' path, and is asked once for each connection and interval.
 */
#pragma once

#include "agent/bpf/shared.h"
#include "common/config.h"
#include "common/timestamp.h"

/* The tracker forgets a connection 10 s after a reset, so it must be asked sooner. */
#define NAT_PATIENCE_NS (5 * NS_PER_SECOND)

struct nat;

struct nat *nat_new(const struct config *config);
void nat_free(struct nat *nat);

void nat_set_sites(struct nat *nat, const struct config *config);

/* Looks at the host again, before a run of nat_translate(). False if it tracks no connection. */
bool nat_refresh(struct nat *nat);

/* Rewrites the key's tuple. False if the connection turns out to stay within a site. */
bool nat_translate(struct nat *nat, struct activity_key *key);

/* Drops the answers so far: a tuple may be used again and get another port. */
void nat_forget(struct nat *nat);
