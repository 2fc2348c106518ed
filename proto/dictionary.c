#include "proto/dictionary.h"

#include <endian.h>
#include <stdlib.h>

#include "common/memory.h"
#include "proto/sort.h"

struct address_set address_set_new(struct arena *arena, size_t most, uint64_t seed)
{
    size_t slot_count = 2;

    while (slot_count < most + most / 2 + 1)
        slot_count *= 2;

    uint32_t *slots = arena_alloc(arena, slot_count, sizeof *slots);
    return (struct address_set){
        .by_ticket = arena_alloc(arena, most, sizeof(struct addr)),
        .slots = memset(slots, 0, slot_count * sizeof *slots),
        .slot_mask = slot_count - 1,
        .seed = seed,
    };
}

static struct sort_item *sorted_tickets(const struct address_set *set, struct arena *arena)
{
    struct sort_item *items = arena_alloc(arena, set->count, 2 * sizeof *items);

    for (uint32_t i = 0; i < set->count; i++)
        items[i] = (struct sort_item){be64toh(set->by_ticket[i].words[1]), i};
    sort_by_key(items, set->count);
    for (uint32_t i = 0; i < set->count; i++)
        items[i].key = be64toh(set->by_ticket[items[i].row].words[0]);
    sort_by_key(items, set->count);
    return items;
}

pb_addresses *address_set_encode(struct address_set *set, struct arena *arena)
{
    uint64_t ipv4_before = 0, high_before = 0, low_before = 0;
    size_t ipv4_count = 0;

    if (set->count == 0)
        return NULL;
    for (uint32_t i = 0; i < set->count; i++)
        ipv4_count += addr_is_ipv4(&set->by_ticket[i]);

    const struct sort_item *items = sorted_tickets(set, arena);
    pb_addresses *list = arena_message(arena, PB_DESCRIPTOR(addresses));
    list->ipv4 = arena_alloc(arena, ipv4_count, sizeof(uint64_t));
    list->ipv6_high = arena_alloc(arena, set->count - ipv4_count, sizeof(uint64_t));
    list->ipv6_low = arena_alloc(arena, set->count - ipv4_count, sizeof(uint64_t));
    set->index_of_ticket = arena_alloc(arena, set->count, sizeof *set->index_of_ticket);

    for (uint32_t i = 0; i < set->count; i++) {
        const struct addr *addr = &set->by_ticket[items[i].row];
        const uint64_t high = be64toh(addr->words[0]), low = be64toh(addr->words[1]);

        if (addr_is_ipv4(addr)) {
            set->index_of_ticket[items[i].row] = (uint32_t)list->n_ipv4;
            list->ipv4[list->n_ipv4++] = (uint32_t)low - ipv4_before;
            ipv4_before = (uint32_t)low;
        } else {
            set->index_of_ticket[items[i].row] = (uint32_t)(ipv4_count + list->n_ipv6_high);
            list->ipv6_high[list->n_ipv6_high++] = high - high_before;
            list->ipv6_low[list->n_ipv6_low++] = high == high_before ? low - low_before : low;
            high_before = high;
            low_before = low;
        }
    }
    return list;
}

int addresses_decode(const pb_addresses *list, struct arena *arena, const struct addr **addresses,
                     size_t *count, struct error *err)
{
    uint64_t ipv4 = 0, high = 0, low = 0;

    *addresses = NULL;
    *count = list ? list->n_ipv4 + list->n_ipv6_high : 0;
    if (!list)
        return 0;
    if (*count > BATCH_ADDRESSES_MAX)
        return error_set(err, "it has %zu addresses; the limit is %d", *count, BATCH_ADDRESSES_MAX);
    if (list->n_ipv6_high != list->n_ipv6_low)
        return error_set(err, "the halves of its IPv6 addresses do not pair up");

    struct addr *next = arena_alloc(arena, *count, sizeof *next);
    *addresses = next;
    for (size_t i = 0; i < list->n_ipv4; i++) {
        ipv4 += list->ipv4[i];
        if (ipv4 > UINT32_MAX)
            return error_set(err, "an IPv4 address has more than 32 bits");
        *next++ = addr_from_ipv4(&(uint32_t){htobe32((uint32_t)ipv4)});
    }
    for (size_t i = 0; i < list->n_ipv6_high; i++) {
        high += list->ipv6_high[i];
        low = list->ipv6_low[i] + (list->ipv6_high[i] == 0 ? low : 0);
        *next++ = (struct addr){.words = {htobe64(high), htobe64(low)}};
    }
    return 0;
}

void name_set_start(struct name_set *set, const struct names *names)
{
    const size_t needed = names ? names_count(names) : 1;

    for (; set->count > 0; set->count--)
        set->index_of_id[set->ids[set->count - 1]] = 0;
    if (needed > set->id_capacity) {
        free(set->index_of_id);
        set->id_capacity = 2 * needed;
        set->index_of_id = memory_alloc(set->id_capacity, sizeof *set->index_of_id);
    }
    set->names = names;
}

uint32_t name_set_add(struct name_set *set, name_id id)
{
    if (id != NAME_NONE && set->index_of_id[id] == 0) {
        set->ids = memory_reserve(set->ids, &set->capacity, set->count + 1, sizeof *set->ids);
        set->ids[set->count++] = id;
        set->index_of_id[id] = (uint32_t)set->count;
    }
    return set->index_of_id[id];
}

void name_set_encode(const struct name_set *set, struct arena *arena, pb_batch *batch)
{
    batch->n_names = set->count;
    batch->names = arena_alloc(arena, set->count, sizeof *batch->names);
    for (size_t i = 0; i < set->count; i++)
        batch->names[i] = (char *)names_text(set->names, set->ids[i]);
}

void name_set_release(struct name_set *set)
{
    free(set->index_of_id);
    free(set->ids);
}

int dictionary_decode(const pb_batch *batch, struct arena *arena, struct names *names,
                      struct dictionary *dictionary, struct error *err)
{
    if (batch->n_names > BATCH_NAMES_MAX)
        return error_set(err, "it has %zu names; the limit is %d", batch->n_names, BATCH_NAMES_MAX);

    name_id *ids = arena_alloc(arena, batch->n_names + 1, sizeof *ids);
    ids[0] = NAME_NONE;
    for (size_t i = 0; i < batch->n_names; i++)
        ids[i + 1] = names_add(names, batch->names[i]);
    dictionary->names = ids;
    dictionary->name_count = batch->n_names + 1;
    return addresses_decode(batch->addresses, arena, &dictionary->addresses,
                            &dictionary->address_count, err);
}
