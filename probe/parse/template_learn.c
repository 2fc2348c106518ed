/*
 * Makes a template of the general parser's way through one frame. It pins every bit by which a
 * decoder chose what follows, so any frame with those bits takes the same way. A layer without a
 * rule here is never in a template.
 */
#include "probe/parse/decode.h"
#include "probe/parse/templates.h"

enum { RULE_BYTES = 16, ANY_SIZE = UINT8_MAX };

struct rule {
    bool exists;
    uint8_t bytes_max;        /* a longer header has parts that the mask does not know */
    uint8_t mask[RULE_BYTES]; /* as far as the header goes */
    struct {
        uint8_t at, shift;
        uint32_t mask;
    } tunnel_id;
};

static const struct rule rules[LAYER_COUNT] = {
    [LAYER_ETHERNET] = {true, ETHERNET_BYTES, .mask = {[12] = 0xff, 0xff}},
    [LAYER_VLAN] = {true, VLAN_BYTES, .mask = {[2] = 0xff, 0xff}},
    [LAYER_VN_TAG] = {true, 6, .mask = {[4] = 0xff, 0xff}},
    [LAYER_FABRIC_TAG] = {true, 8, .mask = {[6] = 0xff, 0xff}},
    [LAYER_FABRICPATH] = {true, 2},
    [LAYER_BACKBONE] = {true, 4},
    [LAYER_MPLS] = {true, 8, .mask = {[2] = 0x01}},
    [LAYER_PPPOE] = {true, 6},
    [LAYER_PPP] = {true, 4, .mask = {0xff, 0xff, 0xff, 0xff}},
    [LAYER_SLL] = {true, 16, .mask = {[14] = 0xff, 0xff}},
    [LAYER_SLL2] = {true, 20, .mask = {0xff, 0xff}},
    [LAYER_RAW_IP] = {true, 0},
    [LAYER_IPV4] = {true, IPV4_BYTES, .mask = {0xff, [6] = 0x3f, 0xff, [9] = 0xff}},
    [LAYER_IPV6] = {true, IPV6_BYTES, .mask = {0xf0, [6] = 0xff}},
    [LAYER_EXTENSION] = {true, ANY_SIZE, .mask = {0xff, 0xff, 0xff, 0xff}},
    [LAYER_GRE] = {true, 16, .mask = {0xff, 0xff, 0xff, 0xff}},
    [LAYER_GRE_METADATA] = {true, 8, .mask = {0xff, 0xff}},
    [LAYER_ERSPAN] = {true, 20, .mask = {0xf0, [10] = 0x7c, 0x01}, .tunnel_id = {0, 0, 0x03ff}},
    [LAYER_ETHERIP] = {true, 2},
    [LAYER_VXLAN] = {true, 8, .mask = {0x04, [3] = 0xff}, .tunnel_id = {4, 8, 0xffffff}},
    [LAYER_GENEVE] = {true, ANY_SIZE, .mask = {0xff, 0, 0xff, 0xff}, .tunnel_id = {4, 8, 0xffffff}},
    [LAYER_MPLS_UDP] = {true, 0},
    [LAYER_GTP] = {true, 16, .mask = {0xff, 0xff, [11] = 0xff, 0xff, [15] = 0xff}},
    [LAYER_UDP] = {true, UDP_BYTES, .mask = {[2] = 0xff, 0xff}},
};

struct lesson {
    const struct parser *parser;
    const uint8_t *frame;
    struct stack stack;
    unsigned ip_count;
    uint8_t mask[TEMPLATE_BYTES_MAX + RULE_BYTES];
};

static void note_tunnel_id(struct stack *stack, uint32_t at, uint8_t shift, uint32_t mask)
{
    stack->tunnel_id_at = (uint16_t)at;
    stack->tunnel_id_shift = shift;
    stack->tunnel_id_mask = mask;
}

/* A flow has one tunnel, and a frame that is nested deeper is rare. */
static bool note_ip(struct lesson *lesson, const struct step *step)
{
    const uint16_t at = (uint16_t)step->at;
    const bool is_ipv6 = step->layer == LAYER_IPV6;
    struct stack *stack = &lesson->stack;

    if (lesson->ip_count++ && (stack->has_outer || !stack->padding_max))
        return false;
    stack->has_outer = lesson->ip_count > 1;
    stack->outer = stack->ip;
    stack->ip = (struct stack_ip){at, at + 24, is_ipv6};
    lesson->mask[at] = is_ipv6 ? 0xf0 : 0xff;
    return is_ipv6 ? lesson->frame[at] >> 4 == 6 : lesson->frame[at] == 0x45;
}

/* The cases in which guess_mpls_payload() goes by the payload's first two bytes, or its length. */
static bool note_label(struct lesson *lesson, const struct step *step)
{
    const uint32_t payload_at = step->at + 4;
    const uint8_t *payload = lesson->frame + payload_at;
    const bool has_control_word = step[1].at > payload_at;

    if (step[1].layer == LAYER_MPLS)
        return true;
    if (step[1].layer == LAYER_RAW_IP)
        return !has_control_word;
    lesson->mask[payload_at] = lesson->mask[payload_at + 1] = 0xff;
    return has_control_word ? !load16(payload)
                            : load16(payload) && payload[0] >> 4 != 4 && payload[0] >> 4 != 6;
}

/* Of the extension headers, only segment routing is on every packet of a link. */
static bool note_extension(struct lesson *lesson, const struct step *step)
{
    enum { SEGMENTS = 4, FIXED_BYTES = 8 };
    const uint8_t *header = lesson->frame + step->at;

    if (header[3])
        lesson->stack.ip.destination_at = (uint16_t)(step->at + FIXED_BYTES);
    return step[-1].layer == LAYER_IPV6 && lesson->frame[step[-1].at + 6] == IPPROTO_ROUTING &&
           header[2] == SEGMENTS && header[1] >= 2;
}

static bool note_gre(struct lesson *lesson, const struct step *step)
{
    const uint16_t flags = load_be16(lesson->frame + step->at);

    if (flags & GRE_KEY)
        note_tunnel_id(&lesson->stack, step->at + (flags & GRE_CHECKSUM ? 8 : 4), 0, UINT32_MAX);
    return !(flags & (GRE_ROUTING | GRE_VERSION_MASK)) &&
           load_be16(lesson->frame + step->at + 2) != TYPE_WCCP;
}

/* For a step that has another after it. */
static bool note_step(struct lesson *lesson, const struct step *step)
{
    const struct rule *rule = &rules[step->layer];
    const uint32_t bytes = step[1].at - step->at;
    const uint8_t *header = lesson->frame + step->at;
    struct stack *stack = &lesson->stack;

    if (!rule->exists || bytes > rule->bytes_max)
        return false;
    for (uint32_t i = 0; i < MIN_OF(bytes, (uint32_t)RULE_BYTES); i++)
        lesson->mask[step->at + i] |= rule->mask[i];
    if (rule->tunnel_id.mask)
        note_tunnel_id(stack, step->at + rule->tunnel_id.at, rule->tunnel_id.shift,
                       rule->tunnel_id.mask);

    switch (step->layer) {
    case LAYER_VLAN:
        if (!stack->vlan_at && !lesson->ip_count)
            stack->vlan_at = (uint16_t)step->at;
        return true;
    case LAYER_MPLS:
        return note_label(lesson, step);
    case LAYER_IPV4:
        return !(load_be16(header + 6) & (IPV4_MORE_FRAGMENTS | IPV4_OFFSET_MASK));
    case LAYER_EXTENSION:
        return note_extension(lesson, step);
    case LAYER_GRE:
        return note_gre(lesson, step);
    case LAYER_UDP:
        return lesson->parser->udp_layers[load_be16(header + 2)] == step[1].layer;
    default:
        return true;
    }
}

/* Notes all steps before `last`, and the IP header that it may be. */
static bool note_steps(struct lesson *lesson, const struct step *first, const struct step *last)
{
    for (const struct step *step = first; step <= last; step++) {
        if ((step->layer == LAYER_IPV4 || step->layer == LAYER_IPV6) && !note_ip(lesson, step))
            return false;
        if (step->layer == LAYER_IPV6 && step - first >= 2 && step[-2].layer == LAYER_MPLS &&
            step[-1].layer == LAYER_RAW_IP)
            lesson->stack.padding_max = 0;
        if (step < last && !note_step(lesson, step))
            return false;
    }
    return true;
}

static bool learn_flow(struct lesson *lesson, const struct trace *trace,
                       const struct parsed *parsed)
{
    const struct step *end = &trace->steps[trace->count];
    const bool is_tcp = end[-1].layer == LAYER_TCP;
    const bool has_ports = is_tcp || end[-1].layer == LAYER_UDP;
    const bool is_esp = parsed->proto == IPPROTO_ESP && parsed->encrypted;
    const struct step *last = has_ports ? end - 1 : end;
    struct stack *stack = &lesson->stack;

    if (parsed->verdict != VERDICT_FLOW || parsed->later_fragment ||
        parsed->payload != lesson->frame + last->at || !(has_ports || is_esp) ||
        last->at + TCP_BYTES > TEMPLATE_BYTES_MAX || !note_steps(lesson, trace->steps, last))
        return false;
    stack->payload_at = (uint16_t)last->at;
    stack->bytes = stack->payload_at + (is_tcp ? TCP_BYTES : UDP_BYTES);
    stack->proto = parsed->proto;
    stack->tunnel = parsed->tunnel;
    return true;
}

static bool learn_link_ip(struct lesson *lesson, const struct trace *trace)
{
    const struct step *step = trace->steps, *end = step + trace->count;
    const enum mirror_delivery delivery = lesson->parser->delivery;

    while (delivery && step < end &&
           !(step->layer == LAYER_ETHERNET && delivery_uses(delivery, step->tunnel)))
        step++;
    lesson->stack.mirrored_at = (uint16_t)step->at;
    while (step < end && step->layer != LAYER_IPV4 && step->layer != LAYER_IPV6)
        step++;

    const uint32_t bytes = step->at + (step->layer == LAYER_IPV4 ? IPV4_BYTES : IPV6_BYTES);

    lesson->stack.bytes = (uint16_t)bytes;
    return step < end && bytes <= MIN_OF(trace->captured_bytes, (uint32_t)TEMPLATE_BYTES_MAX) &&
           note_steps(lesson, trace->steps, step);
}

/* Covers the pinned bits with as few windows as will do, all within the headers. */
static bool cut_windows(struct header_template *learned, const struct lesson *lesson)
{
    const uint32_t size = WINDOW_BYTES;

    for (uint32_t at = 0; at < lesson->stack.bytes; at++) {
        const uint32_t w = learned->window_count;

        if (!lesson->mask[at])
            continue;
        if (learned->window_count++ == TEMPLATE_WINDOWS_MAX)
            return false;
        at = MIN_OF(at, lesson->stack.bytes - size);
        learned->windows_at[w] = (uint16_t)at;
        memcpy(&learned->masks[w], lesson->mask + at, size);
        memcpy(&learned->values[w], lesson->frame + at, size);
        learned->values[w] &= learned->masks[w];
        at += size - 1;
    }
    return true;
}

bool template_learn(struct header_template *learned, struct parser *parser, enum template_goal goal,
                    uint32_t link_type, const struct packet *packet)
{
    struct lesson lesson = {parser, packet->data, .stack.padding_max = INT32_MAX};
    struct parsed parsed;
    struct trace trace;

    parse_trace(parser, link_type, packet, &parsed, &trace);
    if (!trace.count || !(goal == GOAL_FLOW ? learn_flow(&lesson, &trace, &parsed)
                                            : learn_link_ip(&lesson, &trace)))
        return false;
    *learned = (struct header_template){.link_type = link_type, .stack = lesson.stack};
    return lesson.stack.bytes <= trace.captured_bytes && cut_windows(learned, &lesson);
}
