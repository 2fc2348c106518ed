#include "decoder/facts/columns.h"

#include <strings.h>

#include "common/text.h"

static const char *const bases[BASIS_COUNT] = {
    [BASIS_NONE] = "none", [BASIS_CLIENT] = "client",   [BASIS_SERVER] = "server",
    [BASIS_NFS] = "nfs",   [BASIS_SERVICE] = "service",
};

static const char *const reasons[REASON_COUNT] = {
    [REASON_NO_AGENT] = "no-agent",   [REASON_AGENT_GAP] = "agent-gap",
    [REASON_NO_SOCKET] = "no-socket", [REASON_AMBIGUOUS] = "ambiguous",
    [REASON_ENCRYPTED] = "encrypted", [REASON_NO_PORTS] = "no-ports",
    [REASON_OVERFLOW] = "overflow",   [REASON_PENDING] = "pending",
};

static const char *const reason_meanings[REASON_COUNT] = {
    [REASON_NO_AGENT] = "neither end has an agent",
    [REASON_AGENT_GAP] = "the host's agent was down or lost records",
    [REASON_NO_SOCKET] = "the host's agent knows of no such socket",
    [REASON_AMBIGUOUS] = "several owners, and nothing says who moved how much",
    [REASON_ENCRYPTED] = "IPsec hides the connections inside",
    [REASON_NO_PORTS] = "the packets have no ports to match a socket by",
    [REASON_OVERFLOW] = "the probe's flow table was full",
    [REASON_PENDING] = "the host's records have not arrived yet",
};

#define AT(member) .offset = offsetof(struct share, member)
#define WORDS(list) .words = (list), .word_count = COUNT_OF(list)

const struct dimension dimensions[DIMENSION_COUNT] = {
    {"user", DIMENSION_NAME, AT(user)},
    {"team", DIMENSION_NAME, AT(team)},
    {"program", DIMENSION_NAME, AT(program)},
    {"script", DIMENSION_NAME, AT(script)},
    {"job", DIMENSION_NAME, AT(job)},
    {"host", DIMENSION_NAME, AT(host)},
    {"service", DIMENSION_NAME, AT(service)},
    {"dataset", DIMENSION_NAME, AT(dataset)},
    {"peer_user", DIMENSION_NAME, AT(peer_user)},
    {"peer_program", DIMENSION_NAME, AT(peer_program)},
    {"peer_host", DIMENSION_NAME, AT(peer_host)},
    {"src_site", DIMENSION_NAME, AT(src_site), .of_the_wire = true},
    {"dst_site", DIMENSION_NAME, AT(dst_site), .of_the_wire = true},
    {"link", DIMENSION_NAME, AT(link), .of_the_wire = true},
    {"direction", DIMENSION_WORD, AT(direction), .of_the_wire = true, WORDS(direction_names)},
    {"proto", DIMENSION_PROTOCOL, AT(proto), .of_the_wire = true},
    {"src", DIMENSION_ADDRESS, AT(src), .of_the_wire = true},
    {"dst", DIMENSION_ADDRESS, AT(dst), .of_the_wire = true},
    {"sport", DIMENSION_NUMBER, AT(sport), .of_the_wire = true},
    {"dport", DIMENSION_NUMBER, AT(dport), .of_the_wire = true},
    {"port", DIMENSION_NUMBER, AT(port), .of_the_wire = true},
    {"vlan", DIMENSION_NUMBER, AT(vlan), .of_the_wire = true},
    {"basis", DIMENSION_WORD, AT(basis), WORDS(bases)},
    {"reason", DIMENSION_WORD, AT(reason), WORDS(reasons)},
    {"time", DIMENSION_TIME, AT(time_ns), .of_the_wire = true},
};

const struct dimension *dimension_find(const char *name, struct error *err)
{
    char allowed[512] = "", spelt[32];

    snprintf(spelt, sizeof spelt, "%s", name);
    for (char *hyphen; (hyphen = strchr(spelt, '-'));)
        *hyphen = '_';
    for (size_t i = 0; i < DIMENSION_COUNT; i++) {
        if (!strcasecmp(spelt, dimensions[i].name))
            return &dimensions[i];
        text_list_add(allowed, sizeof allowed, dimensions[i].name);
    }
    error_format(err, "\"%.64s\" is not a dimension; there are %s", name, allowed);
    return NULL;
}

const char *reason_name(enum reason reason)
{
    return reasons[reason];
}

const char *reason_meaning(enum reason reason)
{
    return reason_meanings[reason];
}

/* Any dimension's value. */
union value {
    struct addr addr;
    int64_t time_ns;
    uint32_t number;
};

static union value load(const struct dimension *dimension, const void *bytes)
{
    union value value = {0};

    memcpy(&value, bytes, dimension_size(dimension));
    return value;
}

const char *dimension_text(const struct dimension *dimension, const void *bytes,
                           const struct names *names, char text[VALUE_TEXT_SIZE])
{
    const union value value = load(dimension, bytes);

    switch (dimension->type) {
    case DIMENSION_NAME:
        return names_text(names, value.number);
    case DIMENSION_WORD:
        return dimension->words[value.number];
    case DIMENSION_ADDRESS:
        return share_addr_format(&value.addr, text);
    case DIMENSION_TIME:
        return time_format(value.time_ns, text);
    case DIMENSION_PROTOCOL:
    case DIMENSION_NUMBER:
        break;
    }
    if (value.number == NUMBER_UNKNOWN)
        return NULL;
    if (dimension->type == DIMENSION_PROTOCOL && protocol_name((uint8_t)value.number))
        return protocol_name((uint8_t)value.number);
    snprintf(text, VALUE_TEXT_SIZE, "%u", value.number);
    return text;
}

json_t *dimension_json(const struct dimension *dimension, const void *bytes,
                       const struct names *names)
{
    char buffer[VALUE_TEXT_SIZE];
    const char *text = dimension_text(dimension, bytes, names, buffer);

    if (!text)
        return json_null();
    if (dimension->type == DIMENSION_NUMBER || dimension->type == DIMENSION_PROTOCOL)
        return json_integer(load(dimension, bytes).number);
    return json_string(text);
}

uint32_t dimension_value_of_text(const struct dimension *dimension, const char *text,
                                 struct names *names)
{
    if (dimension->type == DIMENSION_NAME)
        return names_add(names, text);
    for (uint32_t value = 0; text && value < dimension->word_count; value++)
        if (dimension->words[value] && !strcmp(text, dimension->words[value]))
            return value;
    return 0;
}

int dimension_compare(const struct dimension *dimension, const void *left, const void *right,
                      const struct names *names)
{
    const union value a = load(dimension, left), b = load(dimension, right);

    switch (dimension->type) {
    case DIMENSION_NAME:
        return names_compare(names, a.number, b.number);
    case DIMENSION_ADDRESS:
        return addr_compare(&a.addr, &b.addr);
    case DIMENSION_TIME:
        return COMPARE(a.time_ns, b.time_ns);
    default:
        return COMPARE(a.number, b.number);
    }
}
