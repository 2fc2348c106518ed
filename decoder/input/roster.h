/* Which addresses have an agent: those in a heartbeat, and the local ends of socket records. */
#pragma once

#include "common/addr.h"
#include "common/map.h"
#include "common/names.h"
#include "decoder/input/spans.h"

/*
 * An agent that was heard from this long before or after a flow still answers for its address.
 * Without a limit, installing an agent would change the owners of all the traffic before it.
 */
#define ROSTER_HORIZON_NS NS_PER_DAY

struct address_claim {
    struct span span; /* from the first time that the host had the address to the last */
    name_id host;
    uint32_t next; /* the same address's next claim, counted from 1 */
};

struct roster {
    struct map addresses;
    struct address_claim *claims;
    size_t claim_count, claim_capacity;
};

void roster_init(struct roster *roster);
void roster_release(struct roster *roster);

void roster_add(struct roster *roster, const struct addr *addr, name_id host, struct span span);

/* The claim nearest to that time, or NULL if the address has no agent. */
const struct address_claim *roster_find(const struct roster *roster, const struct addr *addr,
                                        int64_t time_ns);
