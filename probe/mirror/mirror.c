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

uint32_t mirror_restore(struct mirror *mirror, const struct burst *burst, struct burst *restored)
{
    const struct mirror_config *config = &mirror->config;
    const uint32_t trailer_bytes =
        config->trailer_bytes + (config->frames_have_fcs ? FCS_BYTES : 0);

    restored->count = 0;
    restored->link_type = config->delivery ? LINK_TYPE_ETHERNET : burst->link_type;
    for (const struct packet *packet = burst->packets; packet < burst->packets + burst->count;
         packet++) {
        struct packet frame = *packet;

        if (config->delivery && !parse_mirrored(&mirror->scout, burst->link_type, packet, &frame))
            continue;
        remove_trailer(&frame, trailer_bytes);
        if (restored->link_type == LINK_TYPE_ETHERNET)
            remove_timestamps(&frame, mirror->heads[restored->count]);
        /* A remote mirror may truncate a frame, or a router fragment its wrapper. */
        if (config->frames_are_sliced || config->delivery) {
            const uint32_t stated_bytes =
                parse_stated_bytes(&mirror->scout, restored->link_type, &frame);

            frame.wire_bytes = MAX_OF(frame.wire_bytes, stated_bytes);
        }
        restored->packets[restored->count++] = frame;
    }
    return burst->count - restored->count;
}

static bool is_router(const struct mac_list *routers, const uint8_t *mac)
{
    for (size_t i = 0; i < routers->count; i++)
        if (!memcmp(routers->macs[i], mac, MAC_BYTES))
            return true;
    return false;
}

static bool is_ip_multicast(const uint8_t *mac)
{
    return !memcmp(mac, "\x01\x00\x5e", 3) || !memcmp(mac, "\x33\x33", 2);
}

enum direction mirror_direction(const struct mirror *mirror, uint32_t link_type,
                                const struct packet *packet)
{
    const struct mac_list *routers = &mirror->config.router_macs;
    const uint8_t *macs = packet->data;

    if (!routers->count || link_type != LINK_TYPE_ETHERNET ||
        packet->captured_bytes < ETHERNET_BYTES)
        return DIRECTION_NONE;
    /* FabricPath's own addresses name switches. */
    if (load_be16(macs + ETHERNET_BYTES - 2) == TYPE_FABRICPATH &&
        packet->captured_bytes >= FABRICPATH_BYTES + ETHERNET_BYTES)
        macs += FABRICPATH_BYTES;

    const bool from = is_router(routers, macs + MAC_BYTES);
    const bool to = is_router(routers, macs) || (!from && is_ip_multicast(macs));

    if (to == from)
        return DIRECTION_NONE;
    return to ? DIRECTION_OUT : DIRECTION_IN;
}

static enum likeness judge(struct mirror *mirror, uint32_t link_type, const struct packet *packet)
{
    struct parsed parsed;

    parse_packet(&mirror->scout, link_type, packet, &parsed);
    return duplicates_judge(&mirror->duplicates, packet, &parsed);
}

uint32_t mirror_drop_copies(struct mirror *mirror, uint32_t link_type, const struct packet *packets,
                            uint32_t count, struct packet *originals,
                            struct volume copies[DIRECTION_COUNT])
{
    uint32_t kept = 0;

    mirror->frames_since_check += count;
    for (const struct packet *packet = packets; packet < packets + count; packet++) {
        if (judge(mirror, link_type, packet) == LIKENESS_ORIGINAL)
            originals[kept++] = *packet;
        else
            volume_add(&copies[mirror_direction(mirror, link_type, packet)],
                       &(struct volume){.bytes = packet->wire_bytes, .packets = 1});
    }
    return kept;
}

void mirror_spot_check(struct mirror *mirror, uint32_t link_type, const struct packet *packets,
                       uint32_t count, struct mirror_signs *signs)
{
    /* Each interval starts with a check, so that a quiet link gets one too. */
    if (!signs->checked_frames || mirror->frames_since_check >= CHECK_EVERY_FRAMES)
        mirror->frames_since_check = 0;
    if (mirror->frames_since_check < CHECK_FRAMES) {
        signs->checked_frames += count;
        for (uint32_t i = 0; i < count; i++)
            signs->copied_frames += judge(mirror, link_type, &packets[i]) == LIKENESS_PROOF;
    }
    mirror->frames_since_check += count;
}
