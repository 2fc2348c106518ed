/*
 * One table of elements makes both the templates and the records. All are IANA's own, so a
 * collector needs no dictionary from us.
 */
#include "decoder/export/ipfix_record.h"

#include "common/log.h"
#include "decoder/join/join.h"

enum element {
    OCTET_DELTA_COUNT = 1,
    PACKET_DELTA_COUNT = 2,
    PROTOCOL_IDENTIFIER = 4,
    TCP_CONTROL_BITS = 6,
    SOURCE_TRANSPORT_PORT = 7,
    SOURCE_IPV4_ADDRESS = 8,
    DESTINATION_TRANSPORT_PORT = 11,
    DESTINATION_IPV4_ADDRESS = 12,
    SOURCE_IPV6_ADDRESS = 27,
    DESTINATION_IPV6_ADDRESS = 28,
    SAMPLING_INTERVAL = 34,
    SAMPLING_ALGORITHM = 35,
    VLAN_ID = 58,
    FLOW_DIRECTION = 61,
    INTERFACE_NAME = 82,
    APPLICATION_NAME = 96,
    OBSERVATION_DOMAIN_ID = 149,
    FLOW_START_MILLISECONDS = 152,
    FLOW_END_MILLISECONDS = 153,
    LAYER2_OCTET_DELTA_COUNT = 352,
    USER_NAME = 371,
};

/* A template is one combination of these. flowDirection has no value for transit or unknown. */
enum layout { IPV6 = 1 << 0, DIRECTED = 1 << 1, LAYOUT_COUNT = 1 << 2 };

enum {
    TEMPLATE_SET = 2,
    OPTIONS_TEMPLATE_SET = 3,
    FIRST_TEMPLATE = 256,
    SAMPLING_TEMPLATE = FIRST_TEMPLATE + LAYOUT_COUNT,

    VARIABLE = 65535,
    LONG_TEXT = 255, /* as a length: the real one follows in two bytes */
    LONG_TEXT_PREFIX_SIZE = 3,
    PROTOCOL_RESERVED = 255,
    SAMPLING_DETERMINISTIC = 1,
};

static const struct field {
    enum element element;
    uint16_t size;
    unsigned only_with, only_without; /* enum layout */
} fields[] = {
    {FLOW_START_MILLISECONDS, .size = 8},
    {FLOW_END_MILLISECONDS, .size = 8},
    {OCTET_DELTA_COUNT, .size = 8},
    {LAYER2_OCTET_DELTA_COUNT, .size = 8},
    {PACKET_DELTA_COUNT, .size = 8},
    {SOURCE_IPV4_ADDRESS, .size = 4, .only_without = IPV6},
    {DESTINATION_IPV4_ADDRESS, .size = 4, .only_without = IPV6},
    {SOURCE_IPV6_ADDRESS, .size = 16, .only_with = IPV6},
    {DESTINATION_IPV6_ADDRESS, .size = 16, .only_with = IPV6},
    {SOURCE_TRANSPORT_PORT, .size = 2},
    {DESTINATION_TRANSPORT_PORT, .size = 2},
    {PROTOCOL_IDENTIFIER, .size = 1},
    {TCP_CONTROL_BITS, .size = 1}, /* one byte says that the upper bits were not observed */
    {VLAN_ID, .size = 2},
    {FLOW_DIRECTION, .size = 1, .only_with = DIRECTED},
    {INTERFACE_NAME, .size = VARIABLE},
    {USER_NAME, .size = VARIABLE},
    {APPLICATION_NAME, .size = VARIABLE},
};

static bool layout_has(unsigned layout, const struct field *field)
{
    return (layout & field->only_with) == field->only_with && !(layout & field->only_without);
}

/* Templates */

static uint8_t *put_pair(uint8_t *at, uint16_t first, uint16_t second)
{
    return ipfix_put(ipfix_put(at, first, 2), second, 2);
}

static uint8_t *finish_set(uint8_t *set, uint16_t id, uint8_t *end)
{
    put_pair(set, id, (uint16_t)(end - set));
    return end;
}

static uint8_t *put_template(uint8_t *header, unsigned layout)
{
    uint8_t *at = header + 4;
    uint16_t count = 0;

    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        if (layout_has(layout, field)) {
            at = put_pair(at, field->element, field->size);
            count++;
        }
    }
    put_pair(header, (uint16_t)(FIRST_TEMPLATE + layout), count);
    return at;
}

/* Sampled counts are scaled already. Told nothing, a collector may apply a default rate. */
static uint8_t *put_sampling(uint8_t *set, uint32_t domain)
{
    uint8_t *at = put_pair(set + IPFIX_SET_HEADER_SIZE, SAMPLING_TEMPLATE, 3);

    at = ipfix_put(at, 1, 2); /* the first field is the scope */
    at = put_pair(at, OBSERVATION_DOMAIN_ID, 4);
    at = put_pair(at, SAMPLING_INTERVAL, 4);
    at = put_pair(at, SAMPLING_ALGORITHM, 1);
    set = finish_set(set, OPTIONS_TEMPLATE_SET, at);

    at = ipfix_put(set + IPFIX_SET_HEADER_SIZE, domain, 4);
    at = ipfix_put(at, 1, 4);
    at = ipfix_put(at, SAMPLING_DETERMINISTIC, 1);
    return finish_set(set, SAMPLING_TEMPLATE, at);
}

uint8_t *ipfix_put_preamble(uint8_t *at, uint32_t domain)
{
    uint8_t *end = at + IPFIX_SET_HEADER_SIZE;

    for (unsigned layout = 0; layout < LAYOUT_COUNT; layout++)
        end = put_template(end, layout);
    return put_sampling(finish_set(at, TEMPLATE_SET, end), domain);
}

/* Records */

struct encoder {
    const struct query *query;
    const struct names *names;
    struct warnings *warnings;
    const struct ipfix_sink *sink;
    size_t name_size_max;
    struct ipfix_totals *totals;
    struct scan scan;
    struct error *err;
    bool failed;
};

/* The same for every record, so that a name is never cut in two ways. */
static size_t room_for_a_name(size_t message_size)
{
    size_t room = message_size - IPFIX_MESSAGE_HEADER_SIZE - IPFIX_SET_HEADER_SIZE, names = 0;

    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        if (field->size == VARIABLE)
            names++;
        else if (layout_has(IPV6 | DIRECTED, field))
            room -= field->size;
    }
    return room / MAX_OF(names, 1) - LONG_TEXT_PREFIX_SIZE;
}

static uint8_t *put_name(struct encoder *encoder, uint8_t *at, name_id name)
{
    const char *text = name == NAME_NONE ? "" : names_text(encoder->names, name);
    size_t size = strlen(text);

    if (size > encoder->name_size_max) {
        encoder->totals->names_cut++;
        size = encoder->name_size_max;
        while ((text[size] & 0xc0) == 0x80) /* within a character */
            size--;
    }
    at =
        size < LONG_TEXT ? ipfix_put(at, size, 1) : ipfix_put(ipfix_put(at, LONG_TEXT, 1), size, 2);
    return mempcpy(at, text, size);
}

/* Overflow goes from 0.0.0.0 to 0.0.0.0, since collectors drop records that have no address. */
static uint8_t *put_address(uint8_t *at, const struct addr *addr, size_t size)
{
    if (addr_equal(addr, &ADDR_UNKNOWN))
        return ipfix_put(at, 0, size);
    return mempcpy(at, addr->bytes + sizeof addr->bytes - size, size);
}

static uint32_t known_or(uint32_t number, uint32_t otherwise)
{
    return number == NUMBER_UNKNOWN ? otherwise : number;
}

static uint64_t number_of(const struct share *share, enum element element)
{
    const struct span active =
        span_length(share->active) ? share->active : span_of_record(share->time_ns, 0);

    switch (element) {
    case FLOW_START_MILLISECONDS:
        return (uint64_t)(active.start_ns / NS_PER_MS);
    case FLOW_END_MILLISECONDS: /* of the last packet, which the span ends just after */
        return (uint64_t)((active.end_ns - 1) / NS_PER_MS);
    case OCTET_DELTA_COUNT:
        return share->volume.ip_bytes;
    case LAYER2_OCTET_DELTA_COUNT:
        return share->volume.bytes;
    case PACKET_DELTA_COUNT:
        return share->volume.packets;
    case SOURCE_TRANSPORT_PORT:
        return known_or(share->sport, 0);
    case DESTINATION_TRANSPORT_PORT:
        return known_or(share->dport, 0);
    case PROTOCOL_IDENTIFIER:
        return known_or(share->proto, PROTOCOL_RESERVED);
    case TCP_CONTROL_BITS:
        return share->tcp_flags;
    case VLAN_ID:
        return known_or(share->vlan, 0);
    case FLOW_DIRECTION:
        return share->direction == DIRECTION_OUT;
    default:
        return 0;
    }
}

static uint8_t *put_field(struct encoder *encoder, uint8_t *at, const struct field *field,
                          const struct share *share)
{
    switch (field->element) {
    case SOURCE_IPV4_ADDRESS:
    case SOURCE_IPV6_ADDRESS:
        return put_address(at, &share->src, field->size);
    case DESTINATION_IPV4_ADDRESS:
    case DESTINATION_IPV6_ADDRESS:
        return put_address(at, &share->dst, field->size);
    case INTERFACE_NAME:
        return put_name(encoder, at, share->link);
    case USER_NAME:
        return put_name(encoder, at, share->user);
    case APPLICATION_NAME:
        return put_name(encoder, at, share->program);
    default:
        return ipfix_put(at, number_of(share, field->element), field->size);
    }
}

static bool needs_ipv6(const struct addr *addr)
{
    return !addr_is_ipv4(addr) && !addr_equal(addr, &ADDR_UNKNOWN);
}

static unsigned layout_of(const struct share *share)
{
    return (needs_ipv6(&share->src) || needs_ipv6(&share->dst) ? IPV6 : 0) |
           (share->direction == DIRECTION_IN || share->direction == DIRECTION_OUT ? DIRECTED : 0);
}

static int encode_share(struct encoder *encoder, const struct share *share)
{
    const unsigned layout = layout_of(share);
    uint8_t bytes[IPFIX_MESSAGE_MAX], *at = bytes;

    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (layout_has(layout, field))
            at = put_field(encoder, at, field, share);
    encoder->totals->records++;
    volume_add(&encoder->totals->volume, &share->volume);
    return encoder->sink->take(
        encoder->sink->context,
        &(struct ipfix_record){(uint16_t)(FIRST_TEMPLATE + layout), (uint16_t)(at - bytes), bytes},
        encoder->err);
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct encoder *encoder = context;

    for (const struct share *share = shares; share < shares + count && !encoder->failed; share++)
        if (share->measured_by == MEASURED_BY_HOST)
            warnings_add(
                encoder->warnings, WARNING_HOST_COUNTS,
                "the hosts' own counts are not exported, as IPFIX cannot mark them as such");
        else if (!volume_is_empty(&share->volume) && query_matches(encoder->query, share))
            encoder->failed = encode_share(encoder, share) < 0;
    encoder->scan.quiet = encoder->failed;
}

/* After a failure the join passes over the remaining batches. */
static bool wants_link(void *context, name_id link)
{
    const struct encoder *encoder = context;

    return !encoder->failed && query_matches_link(encoder->query, link);
}

int ipfix_make_records(struct catalog *catalog, const struct query *query,
                       const struct ipfix_sink *sink, struct ipfix_totals *totals,
                       struct error *err)
{
    struct encoder encoder = {
        .query = query,
        .names = catalog->names,
        .warnings = catalog->warnings,
        .sink = sink,
        .name_size_max = room_for_a_name(sink->message_size),
        .totals = totals,
        .scan =
            {
                .range = query->range,
                .wanted = WANT(FACT_SHARE),
                .needed = shape_columns(SHAPE_FLOWS),
                .scope = query_scope(query),
                .shares = on_shares,
                .wants_link = wants_link,
                .context = &encoder,
            },
        .err = err,
    };

    *totals = (struct ipfix_totals){0};
    if (join_run(catalog, &encoder.scan, NULL, err) < 0 || encoder.failed)
        return -1;
    if (totals->names_cut)
        log_warning("names were cut to %zu bytes to fit an IPFIX message; TCP has room for more",
                    encoder.name_size_max);
    return 0;
}
