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

static void remove_fcs(struct packet *frame)
{
    if (frame->wire_bytes > FCS_BYTES)
        frame->wire_bytes -= FCS_BYTES;
}

uint32_t mirror_restore(struct mirror *mirror, const struct burst *burst, struct burst *restored)
{
    const struct mirror_config *config = &mirror->config;

    restored->count = 0;
    restored->link_type = config->over_erspan ? LINK_TYPE_ETHERNET : burst->link_type;
    for (const struct packet *packet = burst->packets; packet < burst->packets + burst->count;
         packet++) {
        struct packet frame = *packet;

        if (config->over_erspan && !parse_erspan(&mirror->scout, burst->link_type, packet, &frame))
            continue;
        if (config->frames_have_fcs)
            remove_fcs(&frame);
        frame.captured_bytes = MIN_OF(frame.captured_bytes, frame.wire_bytes);
        if (config->over_erspan) {
            /* The switch may have truncated the frame, or a router fragmented its wrapper. */
            const uint32_t stated_bytes = parse_stated_bytes(&mirror->scout, &frame);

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

enum direction mirror_direction(const struct mirror *mirror, uint32_t link_type,
                                const struct packet *packet)
{
    if (link_type != LINK_TYPE_ETHERNET || packet->captured_bytes < ETHERNET_BYTES)
        return DIRECTION_NONE;

    const bool to = is_router(&mirror->config.router_macs, packet->data);
    const bool from = is_router(&mirror->config.router_macs, packet->data + MAC_BYTES);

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
