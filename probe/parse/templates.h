/*
 * The fast parser. A link carries few stacks of headers, and the general parser decides its way
 * through each by a few bits: EtherTypes, protocol numbers, flags. A template has those bits, so a
 * masked compare tells whether a frame has its stack. The general parser teaches the templates from
 * frames that match none, and reads whatever they leave.
 *
 * A burst is compared with one template at a time. So no branch depends on a frame, in whatever
 * order the stacks come, and whoever reads a group's frames has their offsets as constants.
 */
#pragma once

#include "probe/parse/stack.h"

enum { TEMPLATES_MAX = 24, TEMPLATE_WINDOWS_MAX = 6, TEMPLATE_BYTES_MAX = 256 };

/* How far into a frame the templates reach. */
enum template_goal {
    GOAL_FLOW,    /* to the innermost ports */
    GOAL_LINK_IP, /* to the first IP header of the frame that crossed the link */
};

enum { WINDOW_BYTES = 16 };

typedef uint8_t window_bytes __attribute__((vector_size(WINDOW_BYTES)));

struct header_template {
    window_bytes masks[TEMPLATE_WINDOWS_MAX], values[TEMPLATE_WINDOWS_MAX];
    uint16_t windows_at[TEMPLATE_WINDOWS_MAX];
    uint32_t window_count;
    uint32_t link_type;
    uint32_t hits; /* of late */
    struct stack stack;
};

/* They belong to one thread. */
struct templates {
    struct header_template items[TEMPLATES_MAX]; /* the commonest first */
    unsigned count;
    enum template_goal goal;
    struct parser *parser;
    uint32_t frames, misses; /* since they were last ranked */
    bool use_avx2;
};

/* A bit for each packet of a burst. */
typedef uint64_t packet_set;

_Static_assert(BURST_MAX <= 64, "a bit for each packet");

#define FOR_EACH_PACKET(index, set)       \
    for (packet_set left_ = (set), index; \
         left_ && ((index) = (unsigned)__builtin_ctzll(left_), true); left_ &= left_ - 1)

static inline packet_set packet_set_of(uint64_t index)
{
    return (packet_set)1 << index;
}

static inline packet_set packet_set_all(uint32_t count)
{
    return count < 64 ? packet_set_of(count) - 1 : ~(packet_set)0;
}

struct stack_group {
    const struct stack *stack; /* lasts until the next match */
    packet_set packets;
};

/* A packet is in at most one group. See to its lengths before reading it by the group's stack. */
struct grouped_burst {
    const struct packet *packets;
    uint32_t count, link_type;
    bool use_avx2; /* later stages follow the templates' choice */
    unsigned group_count;
    struct stack_group groups[TEMPLATES_MAX];
};

/* Forgets any that were learned, as is due when the parser's ports change. */
void templates_init(struct templates *templates, struct parser *parser, enum template_goal goal);

void templates_match(struct templates *templates, uint32_t link_type, const struct packet *packets,
                     uint32_t count, struct grouped_burst *grouped);

/* False if no template can stand for the parser on such frames. */
bool template_learn(struct header_template *learned, struct parser *parser, enum template_goal goal,
                    uint32_t link_type, const struct packet *packet);
