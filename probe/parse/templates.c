#include "probe/parse/templates.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "probe/parse/first_windows.h"

enum {
    RANK_EVERY_FRAMES = 1 << 14,
    LEARN_EVERY_MISSES = 31, /* a prime, so that no regular traffic hides a stack */
};

void templates_init(struct templates *templates, struct parser *parser, enum template_goal goal)
{
    *templates = (struct templates){.goal = goal, .parser = parser, .use_avx2 = CPU_HAS_AVX2};
}

ALWAYS_INLINE bool is_all_ones(window_bytes window)
{
#ifdef __SSE2__
    return ((unsigned)_mm_movemask_epi8((__m128i)window) + 1) >> WINDOW_BYTES;
#else
    uint64_t words[2];

    memcpy(words, &window, sizeof words);
    return (words[0] & words[1]) == UINT64_MAX;
#endif
}

/* Returns those that match in `count` windows, from the `first` on to the last. */
ALWAYS_INLINE packet_set match_windows(const struct header_template *known,
                                       const struct packet *packets, packet_set candidates,
                                       unsigned first, unsigned count)
{
    const uint32_t reach = known->windows_at[first + count - 1] + WINDOW_BYTES;
    packet_set matched = 0;

    FOR_EACH_PACKET (i, candidates) {
        window_bytes same = ~(window_bytes){0}, window;

        if (UNLIKELY(packets[i].captured_bytes < reach))
            continue;
#pragma GCC unroll 3
        for (unsigned w = first; w < first + count; w++) {
            memcpy(&window, packets[i].data + known->windows_at[w], sizeof window);
            same &= (window_bytes)((window & known->masks[w]) == known->values[w]);
        }
        matched |= (packet_set)is_all_ones(same) << i;
    }
    return matched;
}

ALWAYS_INLINE unsigned is_tunnel_port(const struct parser *parser, const uint8_t *port)
{
    return parser->tunnel_ports[load_be16(port) / 64] >> load_be16(port) % 64 & 1;
}

/* No mask can say that a port is none of the tunnels'. */
ALWAYS_INLINE packet_set find_udp_tunnels(const struct parser *parser, uint32_t udp_at,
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

/* The candidates are known to match in the windows before the `first`. */
ALWAYS_INLINE packet_set match(const struct header_template *known, const struct parser *parser,
                               const struct packet *packets, packet_set candidates, unsigned first)
{
    const unsigned count = known->window_count - first;
    const packet_set matched = count == 0   ? candidates
                               : count == 1 ? match_windows(known, packets, candidates, first, 1)
                               : count == 2
                                   ? match_windows(known, packets, candidates, first, 2)
                                   : match_windows(known, packets, candidates, first, count);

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
            match(learned, templates->parser, packets, packet_set_of(i), 0))
            templates->count++;
    }
}

/* Returns the packets that are in no group. `windows` is NULL without AVX2. */
ALWAYS_INLINE packet_set make_groups(struct templates *templates, struct grouped_burst *burst,
                                     struct first_windows *windows)
{
    packet_set left = packet_set_all(burst->count);

    for (unsigned i = 0; left && i < templates->count; i++) {
        struct header_template *known = &templates->items[i];
        packet_set matched = left;

        if (known->link_type != burst->link_type)
            continue;
#ifdef __x86_64__
        if (windows && windows->at != known->windows_at[0])
            first_windows_read(windows, known->windows_at[0], burst->packets, burst->count);
        if (windows)
            matched &= first_windows_match(windows, known);
#endif
        matched = match(known, templates->parser, burst->packets, matched, windows ? 1 : 0);
        known->hits += (uint32_t)__builtin_popcountll(matched);
        left ^= matched;
        burst->groups[burst->group_count] = (struct stack_group){&known->stack, matched};
        burst->group_count += matched != 0;
    }
    return left;
}

FOR_AVX2 static packet_set make_groups_avx2(struct templates *templates,
                                            struct grouped_burst *burst)
{
    struct first_windows windows;

    windows.at = UINT32_MAX;
    return make_groups(templates, burst, &windows);
}

void templates_match(struct templates *templates, uint32_t link_type, const struct packet *packets,
                     uint32_t count, struct grouped_burst *grouped)
{
    grouped->packets = packets;
    grouped->count = count;
    grouped->link_type = link_type;
    grouped->use_avx2 = templates->use_avx2;
    grouped->group_count = 0;
    if ((templates->frames += count) > RANK_EVERY_FRAMES)
        rank(templates);

    const packet_set left = templates->use_avx2 ? make_groups_avx2(templates, grouped)
                                                : make_groups(templates, grouped, NULL);

    if (left)
        learn(templates, link_type, packets, left);
}
