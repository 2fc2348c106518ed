#include "probe/meter/stage.h"

ALWAYS_INLINE void stage_item(const struct flow_table *table, struct item *item, struct key key,
                              uint32_t hash, unsigned sender, uint32_t wire_bytes,
                              const struct parsed *parsed)
{
    __builtin_prefetch(flow_table_bucket(table, hash));
    item->key = key;
    item->overhead_bytes = wire_bytes - parsed->ip_bytes;
    item->hash = hash;
    item->wire_bytes = wire_bytes;
    item->sender = (uint8_t)sender;
    item->tcp_flags = parsed->tcp_flags;
    item->greeting = parsed->greeting;
}

ALWAYS_INLINE void stage_stack(struct stage *stage, const struct flow_table *table,
                               const struct packet *packets, struct stack_group group,
                               enum stack_form form)
{
    const struct stack stack = stack_in_form(group.stack, form);
    const struct key_hasher hasher = table->hasher;
    const bool wide = form != FORM_IPV4;
    packet_set staged = group.packets;

    FOR_EACH_PACKET (i, group.packets) {
        const struct packet packet = packets[i];
        struct key_tail tail;
        struct parsed parsed;
        struct key key;

        /* IPv6 may have mapped addresses, which make a narrow key. */
        if (UNLIKELY(!stack_lengths_fit(&stack, &packet) ||
                     (form == FORM_IPV6 && !load64(packet.data + stack.ip.at + 8)))) {
            staged ^= packet_set_of(i);
            continue;
        }
        stack_read(&stack, &packet, &parsed);

        const unsigned sender =
            wide ? key_make_wide(&key, &tail, &parsed)
                 : key_make_narrow(&key, be64toh(load64(parsed.ip_header + 12)), &parsed);

        if (wide)
            stage->tails[i] = tail;
        stage_item(table, &stage->items[i], key, key_hash(&hasher, &key, wide ? &tail : NULL),
                   sender, packet.wire_bytes, &parsed);
    }
    *(wide ? &stage->wide : &stage->narrow) |= staged;
}

ALWAYS_INLINE void stage_any_stack(struct stage *stage, const struct flow_table *table,
                                   const struct packet *packets, struct stack_group group)
{
    switch (stack_form(group.stack)) {
    case FORM_IPV4:
        stage_stack(stage, table, packets, group, FORM_IPV4);
        break;
    case FORM_IPV6:
        stage_stack(stage, table, packets, group, FORM_IPV6);
        break;
    case FORM_IPV4_IN_IPV4:
        stage_stack(stage, table, packets, group, FORM_IPV4_IN_IPV4);
        break;
    case FORM_OTHER_TUNNEL:
        stage_stack(stage, table, packets, group, FORM_OTHER_TUNNEL);
        break;
    }
}

FOR_AVX2 static void stage_group_avx2(struct stage *stage, const struct flow_table *table,
                                      const struct packet *packets, struct stack_group group)
{
#ifdef __x86_64__
    const enum stack_form form = stack_form(group.stack);

    if ((form == FORM_IPV4 || form == FORM_IPV4_IN_IPV4) && group.stack->proto != IPPROTO_ESP)
        group.packets ^= stage_lanes(stage, table, packets, group);
#endif
    if (group.packets)
        stage_any_stack(stage, table, packets, group);
}

void stage_groups(struct stage *stage, const struct flow_table *table,
                  const struct grouped_burst *burst, packet_set wanted)
{
    for (unsigned i = 0; i < burst->group_count; i++) {
        const struct stack_group group = {burst->groups[i].stack,
                                          burst->groups[i].packets & wanted};

        if (burst->use_avx2 && group.packets)
            stage_group_avx2(stage, table, burst->packets, group);
        else
            stage_any_stack(stage, table, burst->packets, group);
    }
}

void stage_parsed(struct stage *stage, const struct flow_table *table, size_t index,
                  uint32_t wire_bytes, const struct parsed *parsed)
{
    struct key key;
    struct key_tail *tail = &stage->tails[index];
    const unsigned sender = key_make(&key, tail, parsed);
    const uint32_t hash = key_hash(&table->hasher, &key, key_is_wide(&key) ? tail : NULL);

    stage_item(table, &stage->items[index], key, hash, sender, wire_bytes, parsed);
    *(key_is_wide(&key) ? &stage->wide : &stage->narrow) |= packet_set_of(index);
}
