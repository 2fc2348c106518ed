/* Finds what stands around the link's frames, from the outside in. */
#include <endian.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <zlib.h>

#include "common/memory.h"
#include "probe/parse/decode.h"
#include "probe/survey/conversations.h"
#include "probe/survey/findings.h"

enum {
    FCS_BYTES = 4,
    PADDED_BYTES = 60,
    UNPADDED_BYTES_MIN = PADDED_BYTES + 8, /* also where two tags were added after the padding */
};

/* The most frequent of some 16-bit values. */
struct vote {
    uint32_t counts[UINT16_MAX + 1], total;
    uint16_t winner;
};

static void vote_for(struct vote *vote, uint32_t value)
{
    const uint16_t choice = (uint16_t)MIN_OF(value, (uint32_t)UINT16_MAX);

    vote->total++;
    if (++vote->counts[choice] > vote->counts[vote->winner])
        vote->winner = choice;
}

static bool is_carried(const struct vote *vote, unsigned percent)
{
    return vote->total &&
           100 * (uint64_t)vote->counts[vote->winner] >= percent * (uint64_t)vote->total;
}

/* The mirror's tunnel */

/* VXLAN can be sent to any port, and only its inside gives it away. */
static void find_vxlan_port(struct survey *survey, struct parser *parser)
{
    struct vote *ports = memory_alloc(1, sizeof *ports);
    struct mirror_config trial = survey->settings;
    struct parsed parsed;
    uint64_t opened = 0;

    parser_configure(parser, &trial);
    FOR_EACH_SAMPLED (frame, survey->sample) {
        parse_packet(parser, frame->link_type, &frame->packet, &parsed);
        if (parsed.verdict == VERDICT_FLOW && parsed.proto == IPPROTO_UDP && !parsed.tunnel &&
            !parser->udp_layers[parsed.port[1]])
            vote_for(ports, parsed.port[1]);
    }
    trial.vxlan_ports = (struct port_list){{ports->winner}, 1};
    parser_configure(parser, &trial);
    FOR_EACH_SAMPLED (frame, survey->sample) {
        parse_packet(parser, frame->link_type, &frame->packet, &parsed);
        opened += parsed.tunnel == TUNNEL_VXLAN;
    }
    if (ports->winner && 2 * opened > survey->sampled_frames)
        survey->settings.vxlan_ports = trial.vxlan_ports;
    free(ports);
}

/* What the frames would be, if the mirror came in one kind of tunnel. */
struct trial {
    uint64_t frames, readable, later_fragments, between_sites;
    struct map outer, inner;
};

static void try_frame(struct trial *trial, const struct survey *survey, struct parser *parser,
                      const struct sampled_frame *frame)
{
    const struct site_map *sites = survey->config->site_map;
    struct packet mirrored;
    struct parsed parsed;
    const bool delivered = parse_mirrored(parser, frame->link_type, &frame->packet, &mirrored);

    parse_packet(parser, frame->link_type, &frame->packet, &parsed);
    trial->later_fragments += !delivered && parsed.later_fragment;
    if (!delivered)
        return;

    const struct addr *ends = parsed.tunnel ? parsed.outer : parsed.addr;

    trial->frames++;
    trial->between_sites += sites && site_map_find(sites, ends) != site_map_find(sites, ends + 1);
    conversations_add(&trial->outer, ends);
    parse_packet(parser, LINK_TYPE_ETHERNET, &mirrored, &parsed);
    trial->readable += parsed.verdict != VERDICT_MALFORMED;
    if (parsed.verdict == VERDICT_FLOW)
        conversations_add(&trial->inner, parsed.addr);
}

/*
 * VXLAN and GRE also carry real traffic across a link. But then the tunnel's ends answer each
 * other, while a mirror's tunnel goes one way and has both directions inside.
 */
static bool is_delivered_in(struct survey *survey, struct parser *parser,
                            enum mirror_delivery delivery)
{
    struct trial trial = {.outer = MAP_OF(struct conversation, ends),
                          .inner = MAP_OF(struct conversation, ends)};
    struct mirror_config settings = survey->settings;

    settings.delivery = (uint8_t)delivery;
    parser_configure(parser, &settings);
    FOR_EACH_SAMPLED (frame, survey->sample)
        try_frame(&trial, survey, parser, frame);

    const bool doubtful = (delivery == DELIVERY_VXLAN || delivery == DELIVERY_GRE) &&
                          !conversations_count_answered(&trial.inner);
    const bool found = 2 * trial.readable > survey->sampled_frames - trial.later_fragments &&
                       10 * conversations_count_answered(&trial.outer) < trial.frames &&
                       !(doubtful && 2 * trial.between_sites > trial.frames);

    survey->delivery_is_doubtful = found && doubtful;
    map_release(&trial.outer);
    map_release(&trial.inner);
    return found;
}

/* Lengths */

struct lengths {
    struct vote cut_at;                  /* of frames that are shorter than IP says */
    struct vote excess, excess_of_short; /* beyond what IP says, or beyond the padding */
    uint64_t checkable, checksummed;
};

/* False unless its IP header says how long it should be. MACsec rightly adds to that. */
static bool unwrap(struct parser *parser, const struct sampled_frame *frame, struct packet *inner,
                   uint32_t *stated_bytes)
{
    const uint32_t link_type = parser->delivery ? LINK_TYPE_ETHERNET : frame->link_type;

    *inner = frame->packet;
    if (parser->delivery && !parse_mirrored(parser, frame->link_type, &frame->packet, inner))
        return false;
    *stated_bytes = parse_stated_bytes(parser, link_type, inner);
    return *stated_bytes &&
           !(parse_list_layers(parser, link_type, inner) & UINT64_C(1) << LAYER_MACSEC);
}

static bool has_checksum_at(const struct packet *frame, uint32_t at)
{
    return crc32(0, frame->data, at) == le32toh(load32(frame->data + at));
}

/* A device keeps the old checksum before its trailer, or computes a new one behind it. */
static void test_checksum(struct lengths *lengths, const struct packet *frame, uint32_t end)
{
    if (frame->wire_bytes < end + FCS_BYTES || frame->captured_bytes < frame->wire_bytes)
        return;
    lengths->checkable++;
    lengths->checksummed +=
        has_checksum_at(frame, end) || has_checksum_at(frame, frame->wire_bytes - FCS_BYTES);
}

static void find_slicing(struct survey *survey, struct parser *parser, struct lengths *lengths)
{
    struct packet inner;
    uint32_t stated_bytes;

    FOR_EACH_SAMPLED (frame, survey->sample)
        if (unwrap(parser, frame, &inner, &stated_bytes) && inner.wire_bytes < stated_bytes)
            vote_for(&lengths->cut_at, inner.wire_bytes);
    if (!mirror_shows_slices(&(struct mirror_signs){.sliced_frames = lengths->cut_at.total},
                             survey->sampled_frames))
        return;
    survey->sliced_frames = lengths->cut_at.total;
    survey->slice_bytes = lengths->cut_at.winner;
    survey->settings.frames_are_sliced = !survey->settings.delivery;
}

static void find_trailer(struct survey *survey, struct parser *parser, struct lengths *lengths)
{
    struct packet inner;
    uint32_t stated_bytes;

    FOR_EACH_SAMPLED (frame, survey->sample) {
        if (!unwrap(parser, frame, &inner, &stated_bytes) || inner.wire_bytes < stated_bytes ||
            inner.wire_bytes == survey->slice_bytes)
            continue;

        /* A timestamp header is added after the padding. */
        const uint32_t added = parse_find_timestamp(&inner, &(uint32_t){0});
        const uint32_t end = MAX_OF(stated_bytes, MIN_OF(inner.wire_bytes, PADDED_BYTES + added));

        vote_for(stated_bytes < UNPADDED_BYTES_MIN + added ? &lengths->excess_of_short
                                                           : &lengths->excess,
                 inner.wire_bytes - end);
        test_checksum(lengths, &inner, end);
    }

    const struct vote *excess =
        lengths->excess.total ? &lengths->excess : &lengths->excess_of_short;

    if (!is_carried(excess, 90) || excess->winner > TRAILER_BYTES_MAX)
        return;
    survey->fcs_is_verified = 2 * lengths->checksummed > lengths->checkable;
    survey->settings.frames_have_fcs =
        excess->winner >= FCS_BYTES &&
        (survey->fcs_is_verified || (excess->winner == FCS_BYTES && !lengths->checkable));
    survey->settings.trailer_bytes =
        excess->winner - (survey->settings.frames_have_fcs ? FCS_BYTES : 0);
}

void survey_find_framing(struct survey *survey)
{
    struct parser *parser = memory_alloc(1, sizeof *parser);
    struct lengths *lengths = memory_alloc(1, sizeof *lengths);

    parser_init(parser, NULL);
    if (!survey->settings.vxlan_ports.count)
        find_vxlan_port(survey, parser);
    for (unsigned it = DELIVERY_DIRECT + 1; it < DELIVERY_COUNT && !survey->settings.delivery; it++)
        if (is_delivered_in(survey, parser, it))
            survey->settings.delivery = (uint8_t)it;
    parser_configure(parser, &survey->settings);
    find_slicing(survey, parser, lengths);
    find_trailer(survey, parser, lengths);
    parser_destroy(parser);
    free(parser);
    free(lengths);
}
