#include "decoder/facts/handshakes.h"

#include <stdlib.h>

void handshakes_init(struct handshakes *handshakes, bool by_link)
{
    *handshakes = (struct handshakes){MAP_OF(struct address_handshakes, key), by_link};
}

void handshakes_release(struct handshakes *handshakes)
{
    map_release(&handshakes->addresses);
}

static bool is_at_home(const struct handshake *handshake)
{
    return handshake->direction == DIRECTION_OUT;
}

static bool is_later(const struct handshake *a, const struct handshake *b)
{
    if (a->opened_ns != b->opened_ns)
        return a->opened_ns > b->opened_ns;
    if (a->sport != b->sport || a->dport != b->dport)
        return a->sport != b->sport ? a->sport > b->sport : a->dport > b->dport;
    return addr_compare(&a->dst, &b->dst) > 0;
}

static struct handshakes_key key_of(const struct handshakes *handshakes, const struct share *share)
{
    return (struct handshakes_key){share->src, handshakes->by_link ? share->link : NAME_NONE};
}

bool handshakes_would_keep(const struct handshakes *handshakes, const struct share *share,
                           int64_t opened_ns)
{
    const struct handshakes_key key = key_of(handshakes, share);
    const struct address_handshakes *address = map_find(&handshakes->addresses, &key);
    const struct handshake *last = address ? &address->kept[HANDSHAKES_KEPT - 1] : NULL;

    return !address || address->count < HANDSHAKES_KEPT || last->direction != share->direction ||
           opened_ns >= last->opened_ns;
}

void handshakes_add(struct handshakes *handshakes, const struct fact *fact)
{
    const struct share *share = &fact->share;
    const struct handshake added = {share->dst,     share->sport,    share->dport,
                                    share->time_ns, fact->opened_ns, fact->clock_offset_ns,
                                    share->link,    share->host,     share->direction};
    const struct handshakes_key key = key_of(handshakes, share);
    struct address_handshakes *address = map_obtain(&handshakes->addresses, &key);
    size_t at = 0;

    /* The probe at the host's own site sees a handshake without the WAN's delay. */
    if (address->count && is_at_home(address->kept) != is_at_home(&added)) {
        if (!is_at_home(&added))
            return;
        address->count = 0;
    }
    while (at < address->count && is_later(&address->kept[at], &added))
        at++;
    if (at == HANDSHAKES_KEPT || (at < address->count && !is_later(&added, &address->kept[at])))
        return;
    address->count += address->count < HANDSHAKES_KEPT;
    memmove(&address->kept[at + 1], &address->kept[at], (address->count - 1 - at) * sizeof added);
    address->kept[at] = added;
}

void handshakes_flush(struct handshakes *handshakes, struct fact_sink sink)
{
    struct fact fact = fact_of_interval(NAME_NONE, 0);

    for (size_t i = 0; i < handshakes->addresses.count; i++) {
        const struct address_handshakes *address = map_item(&handshakes->addresses, i);

        for (const struct handshake *it = address->kept; it < address->kept + address->count;
             it++) {
            fact.share.time_ns = it->time_ns;
            fact.share.src = address->key.addr;
            fact.share.dst = it->dst;
            fact.share.sport = it->sport;
            fact.share.dport = it->dport;
            fact.share.link = it->link;
            fact.share.host = it->host;
            fact.share.direction = it->direction;
            fact.opened_ns = it->opened_ns;
            fact.clock_offset_ns = it->clock_offset_ns;
            fact_sink_put(sink, FACT_HANDSHAKE, &fact);
        }
    }
    map_clear(&handshakes->addresses);
}

bool handshakes_are_unmatched(const struct address_handshakes *address)
{
    const struct handshake *const end = address->kept + address->count;

    for (const struct handshake *it = address->kept; it < end; it++) {
        size_t agreeing = 0;

        for (const struct handshake *other = address->kept; it->host && other < end; other++)
            agreeing +=
                other->host && llabs(other->clock_offset_ns - it->clock_offset_ns) <= AGREEMENT_NS;
        if (2 * agreeing > address->count)
            return false;
    }
    return true;
}
