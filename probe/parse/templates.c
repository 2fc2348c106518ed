#include "probe/parse/templates.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    RANK_EVERY_FRAMES = 1 << 14,
    LEARN_EVERY_MISSES = 31, /* a prime, so that no regular traffic hides a stack */
};

void templates_init(struct templates *templates, struct parser *parser, enum template_goal goal)
{
    *templates = (struct templates){.goal = goal, .parser = parser};
}

ALWAYS_INLINE uint64_t ones_if_zero(window_bytes window)
{
#ifdef __SSE2__
    return -(uint64_t)((unsigned)_mm_movemask_epi8((__m128i)(window == 0)) > 0xfffe);
#else
    uint64_t words[2];

    memcpy(words, &window, sizeof words);
    return -(uint64_t)!(words[0] | words[1]);
#endif
}

/* Returns those that match. Reading a frame's bit from `left` spares a shift. */
ALWAYS_INLINE packet_set match_windows(const struct header_template *known,
                                       const struct packet *packets, packet_set candidates,
                                       unsigned window_count)
{
    const uint32_t reach = known->windows_at[window_count - 1] + (uint32_t)sizeof(window_bytes);
    packet_set matched = 0;

    for (packet_set left = candidates, rest; left; left = rest) {
        const struct packet *packet = &packets[(unsigned)__builtin_ctzll(left)];
        window_bytes differences = {0}, window;

        rest = left & (left - 1);
        if (UNLIKELY(packet->captured_bytes < reach))
            continue;
#pragma GCC unroll 3
        for (unsigned w = 0; w < window_count; w++) {
            memcpy(&window, packet->data + known->windows_at[w], sizeof window);
            differences |= (window & known->masks[w]) ^ known->values[w];
        }
        matched |= (left ^ rest) & ones_if_zero(differences);
    }
    return matched;
}

static unsigned is_tunnel_port(const struct parser *parser, const uint8_t *port)
{
    return parser->tunnel_ports[load_be16(port) / 64] >> load_be16(port) % 64 & 1;
}

/* No mask can say that a port is none of the tunnels'. */
static packet_set find_udp_tunnels(const struct parser *parser, uint32_t udp_at,
                                   const struct packet *packets, packet_set candidates)
{
    packet_set tunnels = 0;

    FOR_EACH_PACKET (i, candidates) {
        if (UNLIKELY(packets[i].captured_bytes < udp_at + UDP_BYTES))
            continue;

        const uint8_t *frame = packets[i].data;
        const uint32_t message_at = MIN_OF(udp_at + UDP_BYTES, packets[i].captured_bytes - 4);
        const bool may_be_one = is_tunnel_port(parser, frame + udp_at) |
                                is_tunnel_port(parser, frame + udp_at + 2) |
                                has_wireguard_type(frame + message_at);

        tunnels |= (packet_set)may_be_one << i;
    }
    return tunnels;
}

static packet_set match(const struct header_template *known, const struct parser *parser,
                        const struct packet *packets, packet_set candidates)
{
    const unsigned count = known->window_count;
    const packet_set matched = count == 1   ? match_windows(known, packets, candidates, 1)
                               : count == 2 ? match_windows(known, packets, candidates, 2)
                               : count == 3 ? match_windows(known, packets, candidates, 3)
                                            : match_windows(known, packets, candidates, count);

    if (known->stack.proto != IPPROTO_UDP)
        return matched;
    return matched ^ find_udp_tunnels(parser, known->stack.payload_at, packets, matched);
}

/* Puts the commonest first, forgets the unused, and frees a place if frames are waiting for one. */
static void rank(struct templates *templates)
{
    struct header_template *items = templates->items;

    for (unsigned i = 1; i < templates->count; i++) {
        for (unsigned at = i; at > 0 && items[at].hits > items[at - 1].hits; at--) {
            const struct header_template commoner = items[at];

            items[at] = items[at - 1];
            items[at - 1] = commoner;
        }
    }
    if (templates->count == TEMPLATES_MAX && items[TEMPLATES_MAX - 1].hits < templates->misses)
        templates->count--;
    while (templates->count && !items[templates->count - 1].hits)
        templates->count--;
    for (unsigned i = 0; i < templates->count; i++)
        items[i].hits /= 2;
    templates->frames = templates->misses = 0;
}

/* One new template at most, and only one that its own frame matches, so none is there twice. */
static void learn(struct templates *templates, uint32_t link_type, const struct packet *packets,
                  packet_set missed)
{
    struct header_template *learned = &templates->items[templates->count];

    FOR_EACH_PACKET (i, missed) {
        if (templates->misses++ % LEARN_EVERY_MISSES || templates->count == TEMPLATES_MAX ||
            learned != &templates->items[templates->count])
            continue;
        if (template_learn(learned, templates->parser, templates->goal, link_type, &packets[i]) &&
            match(learned, templates->parser, packets, packet_set_of(i)))
            templates->count++;
    }
}

unsigned templates_match(struct templates *templates, uint32_t link_type,
                         const struct packet *packets, uint32_t count,
                         struct stack_group groups[TEMPLATES_MAX])
{
    packet_set left = packet_set_all(count);
    unsigned group_count = 0;

    if ((templates->frames += count) > RANK_EVERY_FRAMES)
        rank(templates);
    for (unsigned i = 0; left && i < templates->count; i++) {
        struct header_template *known = &templates->items[i];

        if (known->link_type != link_type)
            continue;

        const packet_set matched = match(known, templates->parser, packets, left);

        known->hits += (uint32_t)__builtin_popcountll(matched);
        left ^= matched;
        groups[group_count] = (struct stack_group){&known->stack, matched};
        group_count += matched != 0;
    }
    if (left)
        learn(templates, link_type, packets, left);
    return group_count;
}
