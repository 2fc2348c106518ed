/* A template of NetFlow 9 or IPFIX, compiled to the places of the few elements that we read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "probe/parse/bytes.h"

enum element {
    ELEMENT_UNUSED,
    ELEMENT_BYTES,
    ELEMENT_PACKETS,
    ELEMENT_TOTAL_BYTES,
    ELEMENT_TOTAL_PACKETS,
    ELEMENT_TCP_FLAGS,

    /* RFC 5103: the same five, of the way back */
    ELEMENT_REVERSE_BYTES,
    ELEMENT_REVERSE_PACKETS,
    ELEMENT_REVERSE_TOTAL_BYTES,
    ELEMENT_REVERSE_TOTAL_PACKETS,
    ELEMENT_REVERSE_TCP_FLAGS,

    ELEMENT_LINK_BYTES,
    ELEMENT_PROTOCOL,
    ELEMENT_SOURCE_IPV4,
    ELEMENT_DESTINATION_IPV4,
    ELEMENT_SOURCE_IPV6,
    ELEMENT_DESTINATION_IPV6,
    ELEMENT_SOURCE_PORT,
    ELEMENT_DESTINATION_PORT,
    ELEMENT_VLAN,
    ELEMENT_POST_VLAN,
    ELEMENT_FRAME,
    ELEMENT_FRAME_BYTES,

    ELEMENT_INPUT,
    ELEMENT_OUTPUT,
    ELEMENT_PHYSICAL_INPUT,
    ELEMENT_PHYSICAL_OUTPUT,
    ELEMENT_DIRECTION,
    ELEMENT_FORWARDING,

    /* Each start is followed by its end. */
    ELEMENT_START_MS,
    ELEMENT_END_MS,
    ELEMENT_START_NTP,
    ELEMENT_END_NTP,
    ELEMENT_START_UPTIME,
    ELEMENT_END_UPTIME,
    ELEMENT_START_SECONDS,
    ELEMENT_END_SECONDS,
    ELEMENT_START_AGE_US,
    ELEMENT_END_AGE_US,
    ELEMENT_DURATION_MS,
    ELEMENT_BOOT_MS,

    ELEMENT_SAMPLER,
    ELEMENT_TEMPLATE_ID,
    ELEMENT_SAMPLING_INTERVAL,
    ELEMENT_RANDOM_INTERVAL,
    ELEMENT_SAMPLE_SIZE,
    ELEMENT_POPULATION,
    ELEMENT_PACKET_INTERVAL,
    ELEMENT_PACKET_SPACE,
    ELEMENT_PROBABILITY,
    ELEMENT_COUNT,
};

struct element_place {
    uint16_t offset, size; /* 0 bytes: the record lacks it */
};

enum template_set {
    SET_V9_TEMPLATES,
    SET_V9_OPTION_TEMPLATES,
    SET_IPFIX_TEMPLATES,
    SET_IPFIX_OPTION_TEMPLATES,
};

struct flow_template {
    uint16_t id;
    uint8_t set;          /* enum template_set */
    bool is_fixed;        /* then `places` holds for every record */
    uint32_t least_bytes; /* of a record; above 0 */
    uint64_t elements;    /* a bit for each that it has */
    struct element_place places[ELEMENT_COUNT];

    const uint8_t *definition; /* as it was sent */
    size_t definition_bytes;
    size_t field_count;
    struct template_field {
        uint16_t size;
        uint8_t element; /* enum element */
    } fields[];
};

static inline bool template_is_of_options(const struct flow_template *layout)
{
    return layout->set == SET_V9_OPTION_TEMPLATES || layout->set == SET_IPFIX_OPTION_TEMPLATES;
}

/*
 * Reads the definition that starts at `data`, and gives its size: 0 for padding, and -1 if it is
 * malformed. `made` is to be freed; it is NULL for a definition whose records would be empty.
 */
long template_parse(enum template_set set, const uint8_t *data, size_t size,
                    struct flow_template **made);

size_t template_memory_bytes(const struct flow_template *layout);

/* Finds the elements of a record whose template is not fixed. Gives its size, or 0 if it is cut. */
size_t template_locate(const struct flow_template *layout, const uint8_t *data, size_t size,
                       struct element_place places[ELEMENT_COUNT]);

/* One record. */
struct fields {
    const uint8_t *data;
    const struct element_place *places;
};

static inline bool field_exists(struct fields fields, enum element element)
{
    return fields.places[element].size;
}

static inline const uint8_t *field_data(struct fields fields, enum element element)
{
    return fields.data + fields.places[element].offset;
}

/* 0 if the record lacks it. Any integer may be sent shortened. */
__attribute__((always_inline)) static inline uint64_t field_number(struct fields fields,
                                                                   enum element element)
{
    const uint8_t *at = field_data(fields, element);
    const unsigned size = fields.places[element].size;
    uint64_t number = 0;

    if (size == 4)
        return load_be32(at);
    if (size == 2)
        return load_be16(at);
    if (size == 8)
        return be64toh(load64(at));
    for (unsigned i = 0; i < size; i++)
        number = number << 8 | at[i];
    return number;
}
