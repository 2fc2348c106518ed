/* The messages of IPFIX (RFC 7011) and NetFlow 9 (RFC 3954): a header, then sets. */
#include <stdlib.h>

#include "common/timestamp.h"
#include "probe/exports/data_set.h"
#include "probe/exports/formats.h"

enum { V9_HEADER_BYTES = 20, IPFIX_HEADER_BYTES = 16, SET_HEADER_BYTES = 4, FIRST_DATA_SET = 256 };

struct walk {
    struct router *router;
    struct domain *domain;
    struct message message;
    uint32_t flow_records, option_records;
    bool has_news, holds_sets, malformed;
};

static void read_templates(struct walk *walk, enum template_set set, const uint8_t *data,
                           size_t size)
{
    struct flow_template *layout;
    long taken;

    for (; (taken = template_parse(set, data, size, &layout)) > 0; size -= (size_t)taken) {
        if (layout)
            walk->has_news |= router_keep_template(walk->router, walk->domain, layout);
        data += taken;
    }
    walk->malformed |= taken < 0;
}

static void read_data(struct walk *walk, uint16_t id, const uint8_t *data, size_t size)
{
    const struct flow_template *layout = domain_find_template(walk->domain, id);

    if (!layout) {
        router_hold_set(walk->router, &walk->message, id, data, size);
        walk->holds_sets = true;
        return;
    }

    uint32_t *sum = template_is_of_options(layout) ? &walk->option_records : &walk->flow_records;
    const long count =
        data_set_read(walk->router, walk->domain, &walk->message, layout, data, size);

    walk->malformed |= count < 0;
    *sum += count < 0 ? 0 : (uint32_t)count;
}

static bool is_zero(const uint8_t *data, size_t size)
{
    return !size || (!*data && !memcmp(data, data + 1, size - 1));
}

/* NetFlow 9's count of records is unreliable, and some routers fill the datagram up with zeros. */
static void read_sets(struct walk *walk, const uint8_t *data, size_t size)
{
    const unsigned first_set =
        walk->message.format == FORMAT_IPFIX ? SET_IPFIX_TEMPLATES : SET_V9_TEMPLATES;

    while (size >= SET_HEADER_BYTES) {
        const uint16_t id = load_be16(data), length = load_be16(data + 2);

        if (length < SET_HEADER_BYTES || length > size) {
            walk->malformed |= !is_zero(data, size);
            return;
        }
        if (id >= FIRST_DATA_SET)
            read_data(walk, id, data + SET_HEADER_BYTES, length - SET_HEADER_BYTES);
        else if (id == first_set || id == first_set + 1)
            read_templates(walk, id, data + SET_HEADER_BYTES, length - SET_HEADER_BYTES);
        data += length;
        size -= length;
    }
}

static void read_held(struct router *router, struct domain *domain, bool of_options)
{
    for (struct held_set **at = &router->held; *at;) {
        const struct message *message = &(*at)->message;
        const struct flow_template *layout =
            message->format == domain->format && message->domain_id == domain->id
                ? domain_find_template(domain, (*at)->template_id)
                : NULL;

        if (!layout || template_is_of_options(layout) != of_options) {
            at = &(*at)->next;
            continue;
        }

        struct held_set *set = router_take_held(router, at);

        if (data_set_read(router, domain, message, layout, set->data, set->size) < 0)
            router_count_loss(router, EXPORT_BAD_DATAGRAMS, 1, message->arrived_ns);
        free(set);
    }
}

/* NetFlow 9 numbers its datagrams, and IPFIX its records, with or without those of options. */
static struct sequence_mark make_mark(const struct walk *walk, uint32_t number)
{
    if (walk->message.format == FORMAT_NETFLOW9)
        return (struct sequence_mark){number, 1, 1, false};
    return (struct sequence_mark){number, walk->flow_records,
                                  walk->flow_records + walk->option_records,
                                  walk->holds_sets || walk->malformed};
}

enum reading ipfix_read(struct router *router, const struct datagram *datagram)
{
    const uint8_t *data = datagram->data;
    const enum export_format format = export_format_of(datagram);
    const size_t header_bytes = format == FORMAT_IPFIX ? IPFIX_HEADER_BYTES : V9_HEADER_BYTES;
    const size_t size = format == FORMAT_IPFIX ? load_be16(data + 2) : datagram->size;

    if (size < header_bytes || datagram->size < header_bytes)
        return READ_MALFORMED;

    /* Both headers end with the time, the sequence number and the domain. */
    const uint8_t *sets = data + header_bytes;
    struct walk walk = {
        .router = router,
        .domain = router_obtain_domain(router, format, load_be32(sets - 4), datagram->arrived_ns),
        .message = {format, load_be32(sets - 4), load_be32(data + 4),
                    load_be32(sets - 12) * NS_PER_SECOND, datagram->arrived_ns},
        .malformed = size > datagram->size || !is_zero(data + size, datagram->size - size),
    };

    if (sequence_is_copy(&walk.domain->sequence, datagram))
        return READ_WHOLE;
    read_sets(&walk, sets, (size < datagram->size ? size : datagram->size) - header_bytes);
    sequence_follow(&walk.domain->sequence, datagram, make_mark(&walk, load_be32(sets - 8)));
    if (walk.has_news) {
        read_held(router, walk.domain, true);
        read_held(router, walk.domain, false);
    }
    if (walk.malformed)
        return READ_MALFORMED;
    return walk.holds_sets && !walk.flow_records && !walk.has_news ? READ_HELD : READ_WHOLE;
}
