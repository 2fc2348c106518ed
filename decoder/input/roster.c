#include "decoder/input/roster.h"

#include <stdlib.h>

struct claimed_address {
    struct addr addr;
    uint32_t first_claim;
};

void roster_init(struct roster *roster)
{
    *roster = (struct roster){.addresses = MAP_OF(struct claimed_address, addr)};
}

void roster_release(struct roster *roster)
{
    map_release(&roster->addresses);
    free(roster->claims);
}

void roster_add(struct roster *roster, const struct addr *addr, name_id host, struct span span)
{
    struct claimed_address *address = map_obtain(&roster->addresses, addr);

    for (uint32_t at = address->first_claim; at; at = roster->claims[at - 1].next) {
        struct address_claim *claim = &roster->claims[at - 1];

        if (claim->host == host) {
            claim->span = span_hull(claim->span, span);
            return;
        }
    }
    roster->claims = memory_reserve(roster->claims, &roster->claim_capacity,
                                    roster->claim_count + 1, sizeof *roster->claims);
    roster->claims[roster->claim_count++] =
        (struct address_claim){span, host, address->first_claim};
    address->first_claim = (uint32_t)roster->claim_count;
}

void roster_visit(const struct roster *roster, claim_visitor *visit, void *context)
{
    for (size_t i = 0; i < roster->addresses.count; i++) {
        const struct claimed_address *address = map_item(&roster->addresses, i);

        for (uint32_t at = address->first_claim; at; at = roster->claims[at - 1].next)
            visit(context, &address->addr, &roster->claims[at - 1]);
    }
}

const struct address_claim *roster_find(const struct roster *roster, const struct addr *addr,
                                        int64_t time_ns)
{
    const struct claimed_address *address = map_find(&roster->addresses, addr);
    const struct address_claim *nearest = NULL;
    int64_t nearest_ns = ROSTER_HORIZON_NS;

    for (uint32_t at = address ? address->first_claim : 0; at; at = roster->claims[at - 1].next) {
        const struct address_claim *claim = &roster->claims[at - 1];
        const int64_t distance_ns =
            MAX_OF(claim->span.start_ns - time_ns, time_ns - claim->span.end_ns);

        if (distance_ns < nearest_ns && claim->span.start_ns - time_ns <= ROSTER_LEAD_NS) {
            nearest = claim;
            nearest_ns = distance_ns;
        }
    }
    return nearest;
}
