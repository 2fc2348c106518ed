#include "probe/exports/template.h"

#include <stdlib.h>

#include "common/memory.h"

enum {
    FIRST_TEMPLATE_ID = 256,
    VARIABLE_SIZE = 0xffff,
    ENTERPRISE_BIT = 0x8000,
    ENTERPRISE_REVERSE = 29305,
    V9_SCOPE_INTERFACE = 2,
    V9_SCOPE_TEMPLATE = 5,
    FIELD_BYTES = 4,
    FIELDS_MAX = 1024,
};

_Static_assert(ELEMENT_COUNT <= 64, "a template has a bit for each");

/* By IANA's numbers, which NetFlow 9 shares. */
static const uint8_t elements[] = {
    [1] = ELEMENT_BYTES,
    [2] = ELEMENT_PACKETS,
    [4] = ELEMENT_PROTOCOL,
    [6] = ELEMENT_TCP_FLAGS,
    [7] = ELEMENT_SOURCE_PORT,
    [8] = ELEMENT_SOURCE_IPV4,
    [10] = ELEMENT_INPUT,
    [11] = ELEMENT_DESTINATION_PORT,
    [12] = ELEMENT_DESTINATION_IPV4,
    [14] = ELEMENT_OUTPUT,
    [21] = ELEMENT_END_UPTIME,
    [22] = ELEMENT_START_UPTIME,
    [27] = ELEMENT_SOURCE_IPV6,
    [28] = ELEMENT_DESTINATION_IPV6,
    [34] = ELEMENT_SAMPLING_INTERVAL,
    [48] = ELEMENT_SAMPLER,
    [50] = ELEMENT_RANDOM_INTERVAL,
    [58] = ELEMENT_VLAN,
    [59] = ELEMENT_POST_VLAN,
    [61] = ELEMENT_DIRECTION,
    [85] = ELEMENT_TOTAL_BYTES,
    [86] = ELEMENT_TOTAL_PACKETS,
    [89] = ELEMENT_FORWARDING,
    [145] = ELEMENT_TEMPLATE_ID,
    [150] = ELEMENT_START_SECONDS,
    [151] = ELEMENT_END_SECONDS,
    [152] = ELEMENT_START_MS,
    [153] = ELEMENT_END_MS,
    [154] = ELEMENT_START_NTP,
    [155] = ELEMENT_END_NTP,
    [156] = ELEMENT_START_NTP,
    [157] = ELEMENT_END_NTP,
    [158] = ELEMENT_START_AGE_US,
    [159] = ELEMENT_END_AGE_US,
    [160] = ELEMENT_BOOT_MS,
    [161] = ELEMENT_DURATION_MS,
    [243] = ELEMENT_VLAN,
    [252] = ELEMENT_PHYSICAL_INPUT,
    [253] = ELEMENT_PHYSICAL_OUTPUT,
    [254] = ELEMENT_POST_VLAN,
    [302] = ELEMENT_SAMPLER,
    [305] = ELEMENT_PACKET_INTERVAL,
    [306] = ELEMENT_PACKET_SPACE,
    [309] = ELEMENT_SAMPLE_SIZE,
    [310] = ELEMENT_POPULATION,
    [311] = ELEMENT_PROBABILITY,
    [312] = ELEMENT_FRAME_BYTES,
    [315] = ELEMENT_FRAME,
    [352] = ELEMENT_LINK_BYTES,
};

static enum element find_element(uint32_t enterprise, unsigned number)
{
    const enum element element = number < COUNT_OF(elements) ? elements[number] : ELEMENT_UNUSED;

    if (enterprise == ENTERPRISE_REVERSE && element && element < ELEMENT_REVERSE_BYTES)
        return element + (ELEMENT_REVERSE_BYTES - ELEMENT_BYTES);
    return enterprise ? ELEMENT_UNUSED : element;
}

/* A field of another size is something else. Of variable size, we read only frames. */
static bool suits(enum element element, unsigned size)
{
    if (element == ELEMENT_SOURCE_IPV4 || element == ELEMENT_DESTINATION_IPV4)
        return size == 4;
    if (element == ELEMENT_SOURCE_IPV6 || element == ELEMENT_DESTINATION_IPV6)
        return size == 16;
    return size && (element == ELEMENT_FRAME || size <= sizeof(uint64_t));
}

/* Of an element that is repeated, the first counts. */
static void add_field(struct flow_template *layout, enum element element, uint16_t size)
{
    if (!size)
        return;
    if (!suits(element, size) || layout->elements >> element & 1)
        element = ELEMENT_UNUSED;
    layout->elements |= UINT64_C(1) << element;
    layout->fields[layout->field_count++] = (struct template_field){size, element};
    layout->places[element] = (struct element_place){(uint16_t)layout->least_bytes, size};
    layout->least_bytes += size == VARIABLE_SIZE ? 1 : size;
    layout->is_fixed &= size != VARIABLE_SIZE;
}

/* Gives the end of the last field, or NULL if they are cut. NetFlow 9 numbers its scopes apart. */
static const uint8_t *add_fields(struct flow_template *layout, const uint8_t *at,
                                 const uint8_t *end, size_t count, size_t v9_scopes)
{
    for (size_t i = 0; i < count; i++) {
        if (end - at < FIELD_BYTES)
            return NULL;

        const uint16_t type = load_be16(at), size = load_be16(at + 2);
        enum element element = find_element(0, type);

        at += FIELD_BYTES;
        if (layout->set >= SET_IPFIX_TEMPLATES && type & ENTERPRISE_BIT) {
            if (end - at < 4)
                return NULL;
            element = find_element(load_be32(at), type & ~ENTERPRISE_BIT);
            at += 4;
        }
        if (i < v9_scopes && type <= V9_SCOPE_TEMPLATE)
            element = type == V9_SCOPE_TEMPLATE    ? ELEMENT_TEMPLATE_ID
                      : type == V9_SCOPE_INTERFACE ? ELEMENT_INPUT
                                                   : ELEMENT_UNUSED;
        add_field(layout, element, size);
    }
    return at;
}

static size_t memory_bytes(size_t field_count, size_t definition_bytes)
{
    return sizeof(struct flow_template) + field_count * sizeof(struct template_field) +
           definition_bytes;
}

long template_parse(enum template_set set, const uint8_t *data, size_t size,
                    struct flow_template **made)
{
    const bool has_scopes = set == SET_V9_OPTION_TEMPLATES || set == SET_IPFIX_OPTION_TEMPLATES;
    const size_t header_bytes = has_scopes ? 6 : 4;

    *made = NULL;
    if (size < header_bytes || load_be16(data) < FIRST_TEMPLATE_ID)
        return 0;

    /* NetFlow 9's options give the bytes of their scopes and of the rest, not a count. */
    const size_t v9_scopes = set == SET_V9_OPTION_TEMPLATES ? load_be16(data + 2) / FIELD_BYTES : 0;
    const size_t count = set == SET_V9_OPTION_TEMPLATES
                             ? v9_scopes + load_be16(data + 4) / FIELD_BYTES
                             : load_be16(data + 2);

    if (!count)
        return set == SET_V9_OPTION_TEMPLATES ? 6 : 4; /* a withdrawal, which UDP must ignore */
    if (count > FIELDS_MAX)
        return -1;

    struct flow_template *layout = memory_alloc(1, memory_bytes(count, 0));

    *layout = (struct flow_template){.id = load_be16(data), .set = set, .is_fixed = true};

    const uint8_t *end = add_fields(layout, data + header_bytes, data + size, count, v9_scopes);

    if (!end || !layout->least_bytes) {
        free(layout);
        return end ? end - data : -1;
    }
    layout->definition_bytes = (size_t)(end - data);
    *made = layout = memory_resize(layout, 1, template_memory_bytes(layout));
    layout->definition = memcpy(&layout->fields[layout->field_count], data, (size_t)(end - data));
    return end - data;
}

size_t template_memory_bytes(const struct flow_template *layout)
{
    return memory_bytes(layout->field_count, layout->definition_bytes);
}

size_t template_locate(const struct flow_template *layout, const uint8_t *data, size_t size,
                       struct element_place places[ELEMENT_COUNT])
{
    size_t at = 0;

    for (size_t i = 0; i < layout->field_count; i++) {
        size_t length = layout->fields[i].size;

        if (length == VARIABLE_SIZE) {
            if (at == size || (data[at] == UINT8_MAX && size - at < 3))
                return 0;
            length = data[at] == UINT8_MAX ? load_be16(data + at + 1) : data[at];
            at += data[at] == UINT8_MAX ? 3 : 1;
        }
        if (length > size - at)
            return 0;
        places[layout->fields[i].element] = (struct element_place){(uint16_t)at, (uint16_t)length};
        at += length;
    }
    return at;
}
