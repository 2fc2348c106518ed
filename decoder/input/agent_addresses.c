#include "decoder/input/agent_addresses.h"

#include <stdlib.h>

struct claimed_address {
    struct addr addr;
    uint32_t first_claim;
};

void agent_addresses_init(struct agent_addresses *agent_addresses)
{
    *agent_addresses = (struct agent_addresses){.addresses = MAP_OF(struct claimed_address, addr)};
}

void agent_addresses_release(struct agent_addresses *agent_addresses)
{
    map_release(&agent_addresses->addresses);
    free(agent_addresses->claims);
}

void agent_addresses_add(struct agent_addresses *agent_addresses, const struct addr *addr,
                         name_id host, struct span span)
{
    struct claimed_address *address = map_obtain(&agent_addresses->addresses, addr);

    for (uint32_t at = address->first_claim; at; at = agent_addresses->claims[at - 1].next) {
        struct address_claim *claim = &agent_addresses->claims[at - 1];

        if (claim->host == host) {
            claim->span = span_hull(claim->span, span);
            return;
        }
    }
    agent_addresses->claims =
        memory_reserve(agent_addresses->claims, &agent_addresses->claim_capacity,
                       agent_addresses->claim_count + 1, sizeof *agent_addresses->claims);
    agent_addresses->claims[agent_addresses->claim_count++] =
        (struct address_claim){span, host, address->first_claim};
    address->first_claim = (uint32_t)agent_addresses->claim_count;
}

void agent_addresses_visit(const struct agent_addresses *agent_addresses, claim_visitor *visit,
                           void *context)
{
    for (size_t i = 0; i < agent_addresses->addresses.count; i++) {
        const struct claimed_address *address = map_item(&agent_addresses->addresses, i);

        for (uint32_t at = address->first_claim; at; at = agent_addresses->claims[at - 1].next)
            visit(context, &address->addr, &agent_addresses->claims[at - 1]);
    }
}

const struct address_claim *agent_addresses_find(const struct agent_addresses *agent_addresses,
                                                 const struct addr *addr, int64_t time_ns)
{
    const struct claimed_address *address = map_find(&agent_addresses->addresses, addr);
    const struct address_claim *nearest = NULL;
    int64_t nearest_ns = AGENT_ADDRESS_HORIZON_NS;

    for (uint32_t at = address ? address->first_claim : 0; at;
         at = agent_addresses->claims[at - 1].next) {
        const struct address_claim *claim = &agent_addresses->claims[at - 1];
        const int64_t distance_ns =
            MAX_OF(claim->span.start_ns - time_ns, time_ns - claim->span.end_ns);

        if (distance_ns < nearest_ns && claim->span.start_ns - time_ns <= AGENT_ADDRESS_LEAD_NS) {
            nearest = claim;
            nearest_ns = distance_ns;
        }
    }
    return nearest;
}
