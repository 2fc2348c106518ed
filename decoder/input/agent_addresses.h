/* Which addresses have an agent: those in a heartbeat, and the local ends of socket records. */
#pragma once

#include "common/addr.h"
#include "common/map.h"
#include "common/names.h"
#include "decoder/input/spans.h"

/*
 * An agent answers for its address from a little before it is first heard from until long after it
 * is last. Without the first limit, installing one would change the owners of all the traffic
 * before.
 */
#define AGENT_ADDRESS_LEAD_NS (15 * NS_PER_MINUTE)
#define AGENT_ADDRESS_HORIZON_NS NS_PER_DAY

struct address_claim {
    struct span span; /* from the first time that the host had the address to the last */
    name_id host;
    uint32_t next; /* the same address's next claim, counted from 1 */
};

struct agent_addresses {
    struct map addresses;
    struct address_claim *claims;
    size_t claim_count, claim_capacity;
};

void agent_addresses_init(struct agent_addresses *agent_addresses);
void agent_addresses_release(struct agent_addresses *agent_addresses);

void agent_addresses_add(struct agent_addresses *agent_addresses, const struct addr *addr,
                         name_id host, struct span span);

typedef void claim_visitor(void *context, const struct addr *addr,
                           const struct address_claim *claim);
void agent_addresses_visit(const struct agent_addresses *agent_addresses, claim_visitor *visit,
                           void *context);

/* The claim nearest to that time, or NULL if the address has no agent. */
const struct address_claim *agent_addresses_find(const struct agent_addresses *agent_addresses,
                                                 const struct addr *addr, int64_t time_ns);
