#include "probe/mirror/mirror.h"

#include "common/memory.h"
#include "probe/parse/wire.h"

enum {
    FCS_BYTES = 4,
    REMEMBERED_FRAMES = 1 << 16,
    CHECK_FRAMES = 1 << 9,
    CHECK_EVERY_FRAMES = 1 << 20,
};

void mirror_init(struct mirror *mirror, const struct link_config *link)
{
    *mirror = (struct mirror){0};
    parser_init(&mirror->parser, NULL);
    parser_init(&mirror->scout, NULL);
    duplicates_init(&mirror->duplicates, REMEMBERED_FRAMES);
    mirror_configure(mirror, link);
}

void mirror_configure(struct mirror *mirror, const struct link_config *link)
{
    mirror->config = link ? link->mirror : (struct mirror_config){0};
    parser_configure(&mirror->parser, &mirror->config);
    parser_configure(&mirror->scout, &mirror->config);
    templates_init(&mirror->flow_templates, &mirror->scout, GOAL_FLOW);
    templates_init(&mirror->link_templates, &mirror->scout, GOAL_LINK_IP);
    templates_init(&mirror->host_templates, &mirror->scout, GOAL_FLOW);
    duplicates_limit(&mirror->duplicates,
                     mirror->config.drops_duplicates ? REMEMBERED_FRAMES : 2 * CHECK_FRAMES);
}

void mirror_destroy(struct mirror *mirror)
{
    parser_destroy(&mirror->parser);
    parser_destroy(&mirror->scout);
    duplicates_destroy(&mirror->duplicates);
}

/*
 * No setting announces timestamp headers, as a device puts them on all frames of a port. So it is
 * enough to look at each burst's first frame, and during a spot check at all.
 */
static bool finds_timestamps(const struct mirror *mirror, const struct burst *burst)
{
    const uint32_t count = mirror->frames_since_check < CHECK_FRAMES ? burst->count : 1;
    uint32_t offset;

    for (uint32_t i = 0; burst->link_type == LINK_TYPE_ETHERNET && i < count; i++)
        if (parse_find_timestamp(&burst->packets[i], &offset))
            return true;
    return false;
}

bool mirror_alters_frames(struct mirror *mirror, const struct burst *burst)
{
    const struct mirror_config *config = &mirror->config;

    if (config->delivery || config->frames_have_fcs || config->frames_are_sliced ||
        config->trailer_bytes || mirror->has_timestamps)
        return true;
    return mirror->has_timestamps = finds_timestamps(mirror, burst);
}

static void remove_trailer(struct packet *frame, uint32_t bytes)
{
    if (frame->wire_bytes > bytes)
        frame->wire_bytes -= bytes;
    frame->captured_bytes = MIN_OF(frame->captured_bytes, frame->wire_bytes);
}

/* The source's bytes are not ours to change, so what remains of the frame's start is copied. */
static void remove_timestamps(struct packet *frame, uint8_t head[MIRROR_HEAD_BYTES])
{
    uint32_t at, bytes;

    while ((bytes = parse_find_timestamp(frame, &at)) && at < MIRROR_HEAD_BYTES) {
        frame->wire_bytes -= bytes;
        frame->captured_bytes = MIN_OF(frame->captured_bytes - bytes, (uint32_t)MIRROR_HEAD_BYTES);
        memmove(head, frame->data, at);
        memmove(head + at, frame->data + at + bytes, frame->captured_bytes - at);
        frame->data = head;
    }
}

static uint32_t trailer_bytes(const struct mirror_config *config)
{
    return config->trailer_bytes + (config->frames_have_fcs ? FCS_BYTES : 0);
}

/* A remote mirror may truncate a frame, or a router fragment its wrapper. */
static bool goes_by_ip_length(const struct mirror_config *config)
{
    return config->frames_are_sliced || config->delivery;
}

/* False for a frame that is not the link's. */
static bool restore_any(struct mirror *mirror, uint32_t link_type, const struct packet *packet,
                        struct packet *frame, uint8_t head[MIRROR_HEAD_BYTES])
{
    const struct mirror_config *config = &mirror->config;

    *frame = *packet;
    if (config->delivery && !parse_mirrored(&mirror->scout, link_type, packet, frame))
        return false;
    if (config->delivery)
        link_type = LINK_TYPE_ETHERNET;
    remove_trailer(frame, trailer_bytes(config));
    if (link_type == LINK_TYPE_ETHERNET)
        remove_timestamps(frame, head);
    if (goes_by_ip_length(config)) {
        const uint32_t stated_bytes = parse_stated_bytes(&mirror->scout, link_type, frame);

        frame->wire_bytes = MAX_OF(frame->wire_bytes, stated_bytes);
    }
    return true;
}

/* As restore_any(), for frames whose lengths come from IP. Returns those that it has done. */
static packet_set restore_group(const struct stack_group *group, uint32_t trailer,
                                const struct packet *packets, struct packet *frames)
{
    const struct stack stack = *group->stack;
    packet_set done = group->packets;

    FOR_EACH_PACKET (i, group->packets) {
        const struct packet packet = packets[i];

        if (UNLIKELY(packet.captured_bytes < stack.bytes)) {
            done ^= packet_set_of(i);
            continue;
        }

        const uint32_t ip_end = stack_ip_end(&stack.ip, packet.data);
        const uint32_t wrapper_end =
            stack.has_outer ? stack_ip_end(&stack.outer, packet.data) : UINT32_MAX;
        const uint32_t arrived = MIN_OF(wrapper_end, packet.wire_bytes), end = arrived - trailer;

        if (UNLIKELY(arrived < stack.bytes + trailer || (!stack.padding_max && ip_end != end)))
            done ^= packet_set_of(i);
        frames[i] = (struct packet){
            .data = packet.data + stack.mirrored_at,
            .time_ns = packet.time_ns,
            .captured_bytes = MIN_OF(packet.captured_bytes, end) - stack.mirrored_at,
            .wire_bytes = MAX_OF(end, ip_end) - stack.mirrored_at,
        };
    }
    return done;
}

uint32_t mirror_restore(struct mirror *mirror, const struct burst *burst, struct burst *restored)
{
    const struct mirror_config *config = &mirror->config;
    packet_set left = packet_set_all(burst->count), strays = 0;

    if (goes_by_ip_length(config)) {
        struct grouped_burst grouped;

        templates_match(&mirror->link_templates, burst->link_type, burst->packets, burst->count,
                        &grouped);
        for (unsigned i = 0; i < grouped.group_count; i++)
            left ^= restore_group(&grouped.groups[i], trailer_bytes(config), burst->packets,
                                  restored->packets);
    }
    FOR_EACH_PACKET (i, left)
        if (!restore_any(mirror, burst->link_type, &burst->packets[i], &restored->packets[i],
                         mirror->heads[i]))
            strays |= packet_set_of(i);

    restored->link_type = config->delivery ? LINK_TYPE_ETHERNET : burst->link_type;
    restored->count = strays ? 0 : burst->count;
    if (strays)
        FOR_EACH_PACKET (i, packet_set_all(burst->count) ^ strays)
            restored->packets[restored->count++] = restored->packets[i];
    return burst->count - restored->count;
}

static uint64_t load_mac(const uint8_t *mac)
{
    return (uint64_t)load_be16(mac) << 32 | load_be32(mac + 2);
}

static enum direction direction_by_mac(const struct mac_list *routers, const struct packet *packet)
{
    const uint8_t *macs = packet->data;
    bool to = false, from = false;

    if (packet->captured_bytes < ETHERNET_BYTES)
        return DIRECTION_NONE;
    /* FabricPath's own addresses name switches. */
    if (load_be16(macs + ETHERNET_BYTES - 2) == TYPE_FABRICPATH &&
        packet->captured_bytes >= FABRICPATH_BYTES + ETHERNET_BYTES)
        macs += FABRICPATH_BYTES;

    const uint64_t destination = load_mac(macs), source = load_mac(macs + MAC_BYTES);
    const bool is_ip_multicast = destination >> 24 == 0x01005e || destination >> 32 == 0x3333;

    /* No branch on the way, which is a coin toss. */
    for (size_t i = 0; i < routers->count; i++) {
        to |= destination == load_mac(routers->macs[i]);
        from |= source == load_mac(routers->macs[i]);
    }
    return (from & !to) * DIRECTION_IN + ((to | is_ip_multicast) & !from) * DIRECTION_OUT;
}

void mirror_directions(const struct mirror *mirror, const struct grouped_burst *burst,
                       uint8_t directions[BURST_MAX])
{
    const struct mac_list *routers = &mirror->config.router_macs;

    memset(directions, DIRECTION_NONE, BURST_MAX);
    if (routers->count && burst->link_type == LINK_TYPE_ETHERNET)
        for (uint32_t i = 0; i < burst->count; i++)
            directions[i] = (uint8_t)direction_by_mac(routers, &burst->packets[i]);
}

packet_set mirror_drop_copies(struct mirror *mirror, const struct grouped_burst *burst,
                              struct volume copies[DIRECTION_COUNT])
{
    const packet_set dropped = duplicates_find(&mirror->duplicates, &mirror->scout, burst).all;
    uint8_t directions[BURST_MAX];

    mirror->frames_since_check += burst->count;
    if (dropped)
        mirror_directions(mirror, burst, directions);
    FOR_EACH_PACKET (i, dropped) {
        copies[directions[i]].bytes += burst->packets[i].wire_bytes;
        copies[directions[i]].packets++;
    }
    return packet_set_all(burst->count) ^ dropped;
}

void mirror_spot_check(struct mirror *mirror, uint32_t link_type, const struct packet *packets,
                       uint32_t count, struct mirror_signs *signs)
{
    /* Each interval starts with a check, so that a quiet link gets one too. */
    if (!signs->checked_frames || mirror->frames_since_check >= CHECK_EVERY_FRAMES)
        mirror->frames_since_check = 0;
    if (mirror->frames_since_check < CHECK_FRAMES) {
        struct grouped_burst grouped;

        templates_match(&mirror->flow_templates, link_type, packets, count, &grouped);
        signs->checked_frames += count;
        signs->copied_frames += (unsigned)__builtin_popcountll(
            duplicates_find(&mirror->duplicates, &mirror->scout, &grouped).proofs);
    }
    mirror->frames_since_check += count;
}
