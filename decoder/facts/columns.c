#include "decoder/facts/columns.h"

#include <strings.h>

#include "common/text.h"

static const char *const bases[BASIS_COUNT] = {
    [BASIS_NONE] = "none", [BASIS_CLIENT] = "client",   [BASIS_SERVER] = "server",
    [BASIS_NFS] = "nfs",   [BASIS_SERVICE] = "service", [BASIS_HIDDEN] = "hidden",
};

static const char *const reasons[] = {
    [REASON_NO_AGENT] = "no-agent",     [REASON_AGENT_GAP] = "agent-gap",
    [REASON_NO_SOCKET] = "no-socket",   [REASON_AMBIGUOUS] = "ambiguous",
    [REASON_ENCRYPTED] = "encrypted",   [REASON_NO_PORTS] = "no-ports",
    [REASON_OVERFLOW] = "overflow",     [REASON_PENDING] = "pending",
    [REASON_UNREADABLE] = "unreadable",
};

static const char *const reason_meanings[] = {
    [REASON_NO_AGENT] = "neither end has an agent",
    [REASON_AGENT_GAP] = "the host's agent was down or lost records",
    [REASON_NO_SOCKET] = "the host's agent knows of no such socket",
    [REASON_AMBIGUOUS] = "several owners, and nothing says who moved how much",
    [REASON_ENCRYPTED] = "IPsec or WireGuard hides the connections inside",
    [REASON_NO_PORTS] = "the packets have no ports to match a socket by",
    [REASON_OVERFLOW] = "the probe's flow table was full",
    [REASON_PENDING] = "the host's records have not arrived yet",
    [REASON_UNREADABLE] = "the probe cannot read the frames",
};

static const char *const witnesses[] = {
    [MEASURED_BY_PROBE] = "probe",
    [MEASURED_BY_EXPORT] = "export",
    [MEASURED_BY_HOST] = "host",
};

static const char *const parts[] = {
    [PART_ATTRIBUTED] = "attributed",
    [PART_UNATTRIBUTED] = "unattributed",
    [PART_LOCAL] = "local",
    [PART_NON_IP] = "non_ip",
    [PART_MALFORMED] = "malformed",
    [PART_DUPLICATE] = "duplicate",
    [PART_SEEN] = "seen",
    [PART_DROPPED] = "dropped",
    [PART_COPIED] = "copied",
};

static const char *const roles[] = {
    [MOVER_WHOLE] = "whole",
    [MOVER_HOST] = "host",
    [MOVER_PEER] = "peer",
};

static const char *const source_kinds[] = {
    [SOURCE_PROBE] = "probe",
    [SOURCE_AGENT] = "agent",
    [SOURCE_POLLER] = "poller",
    [SOURCE_RECORDS] = "records",
};

/* As far as loads, each shape has the columns of those after it. */
enum {
    FLOWS = 1 << SHAPE_FLOWS,
    DETAILS = FLOWS | 1 << SHAPE_DETAILS,
    OWNERS = DETAILS | 1 << SHAPE_OWNERS,
    SITES = DETAILS | 1 << SHAPE_SITES,
    USERS = OWNERS | SITES | 1 << SHAPE_USERS,
    LOADS = USERS | 1 << SHAPE_LOADS,
    TALLIES = 1 << SHAPE_TALLIES,
    MOVERS = 1 << SHAPE_MOVERS,
    SUSPECTS = 1 << SHAPE_SUSPECTS,
    READINGS = TALLIES | MOVERS | SUSPECTS,
    HEALTH = 1 << SHAPE_HEALTH,
    HANDSHAKES = 1 << SHAPE_HANDSHAKES,
};

#define FACT(member) offsetof(struct fact, member)
#define SHARE(member) FACT(share.member)
#define WORDS(list) .words = (list), .word_count = COUNT_OF(list)
#define KEY .merge = MERGE_KEY
#define SUM .merge = MERGE_SUM
#define WIRE .of_the_wire = true
#define INTERVAL .of_an_interval = true

/* A store that lacks a column adds it when a collector starts, and earlier rows have it as null. */
const struct column columns[] = {
    {"user", COLUMN_NAME, SHARE(user), USERS | MOVERS | SUSPECTS, KEY},
    {"team", COLUMN_NAME, SHARE(team), USERS | MOVERS | SUSPECTS, KEY},
    {"program", COLUMN_NAME, SHARE(program), OWNERS | MOVERS | SUSPECTS, KEY},
    {"script", COLUMN_NAME, SHARE(script), DETAILS | SUSPECTS, KEY},
    {"job", COLUMN_NAME, SHARE(job), DETAILS | MOVERS | SUSPECTS, KEY},
    {"host", COLUMN_NAME, SHARE(host), DETAILS | MOVERS | SUSPECTS | HEALTH | HANDSHAKES, KEY},
    {"service", COLUMN_NAME, SHARE(service), OWNERS | MOVERS | SUSPECTS, KEY},
    {"dataset", COLUMN_NAME, SHARE(dataset), SITES | SUSPECTS, KEY},
    {"peer_user", COLUMN_NAME, SHARE(peer_user), DETAILS | MOVERS, KEY},
    {"peer_program", COLUMN_NAME, SHARE(peer_program), DETAILS | MOVERS, KEY},
    {"peer_host", COLUMN_NAME, SHARE(peer_host), DETAILS, KEY},
    {"parent", COLUMN_NAME, SHARE(parent), DETAILS, KEY},
    {"namespace", COLUMN_NAME, SHARE(pod_namespace), DETAILS, KEY},
    {"pod", COLUMN_NAME, SHARE(pod), DETAILS, KEY},
    {"src_site", COLUMN_NAME, SHARE(src_site), SITES, WIRE},
    {"dst_site", COLUMN_NAME, SHARE(dst_site), SITES, WIRE},
    {"link", COLUMN_NAME, SHARE(link), LOADS | READINGS | HEALTH | HANDSHAKES, WIRE},
    {"bundle", COLUMN_NAME, SHARE(bundle), 0, WIRE}, /* never stored: see bundles.h */
    {"direction", COLUMN_WORD, SHARE(direction), LOADS | READINGS | HANDSHAKES, WIRE,
     WORDS(direction_names)},
    {"proto", COLUMN_PROTOCOL, SHARE(proto), DETAILS, WIRE},
    {"src", COLUMN_ADDRESS, SHARE(src), FLOWS | HANDSHAKES, WIRE},
    {"dst", COLUMN_ADDRESS, SHARE(dst), FLOWS | HANDSHAKES, WIRE},
    {"sport", COLUMN_NUMBER, SHARE(sport), FLOWS | HANDSHAKES, WIRE},
    {"dport", COLUMN_NUMBER, SHARE(dport), FLOWS | HANDSHAKES, WIRE},
    {"port", COLUMN_NUMBER, SHARE(port), DETAILS, WIRE},
    {"vlan", COLUMN_NUMBER, SHARE(vlan), DETAILS, WIRE},
    {"basis", COLUMN_WORD, SHARE(basis), USERS | TALLIES | SUSPECTS, WORDS(bases)},
    {"reason", COLUMN_WORD, SHARE(reason), USERS | READINGS, WORDS(reasons)},
    {"measured_by", COLUMN_WORD, SHARE(measured_by), LOADS | TALLIES | SUSPECTS, WIRE,
     WORDS(witnesses)},
    {"time", COLUMN_TIME, SHARE(time_ns), LOADS | READINGS | HANDSHAKES, WIRE, INTERVAL},

    {"counted", COLUMN_FLAG, SHARE(counted), USERS | SUSPECTS, KEY},
    {"summed_seconds", COLUMN_NUMBER, SHARE(summed_seconds), 0, KEY},
    {"bytes", COLUMN_AMOUNT, SHARE(volume.bytes), LOADS | READINGS, SUM},
    {"ip_bytes", COLUMN_AMOUNT, SHARE(volume.ip_bytes), LOADS, SUM},
    {"packets", COLUMN_AMOUNT, SHARE(volume.packets), LOADS | TALLIES, SUM},
    {"variance", COLUMN_REAL, SHARE(volume.variance), LOADS | TALLIES | MOVERS, SUM},

    {"tcp_application_us", COLUMN_AMOUNT, SHARE(tcp.wait_us[TCP_APPLICATION]), DETAILS | MOVERS,
     SUM},
    {"tcp_network_us", COLUMN_AMOUNT, SHARE(tcp.wait_us[TCP_NETWORK]), DETAILS | MOVERS, SUM},
    {"tcp_window_us", COLUMN_AMOUNT, SHARE(tcp.wait_us[TCP_WINDOW]), DETAILS | MOVERS, SUM},
    {"tcp_reader_us", COLUMN_AMOUNT, SHARE(tcp.wait_us[TCP_READER]), DETAILS | MOVERS, SUM},
    {"tcp_send_buffer_us", COLUMN_AMOUNT, SHARE(tcp.wait_us[TCP_SEND_BUFFER]), DETAILS | MOVERS,
     SUM},
    {"tcp_unknown_us", COLUMN_AMOUNT, SHARE(tcp.wait_us[TCP_UNKNOWN]), DETAILS | MOVERS, SUM},
    {"tcp_sent", COLUMN_AMOUNT, SHARE(tcp.sent), DETAILS | MOVERS, SUM},
    {"tcp_retransmitted", COLUMN_AMOUNT, SHARE(tcp.retransmitted), DETAILS | MOVERS, SUM},
    {"tcp_rtt_by_wait", COLUMN_REAL, SHARE(tcp.rtt_by_wait), DETAILS | MOVERS, SUM},
    {"tcp_min_rtt_us", COLUMN_AMOUNT, SHARE(tcp.min_rtt_us), DETAILS | MOVERS, .merge = MERGE_MIN},

    {"part", COLUMN_WORD, FACT(part), TALLIES, WORDS(parts)},
    {"label", COLUMN_NAME, FACT(label), TALLIES, KEY},
    {"start_ns", COLUMN_INTEGER, SHARE(active.start_ns), TALLIES, INTERVAL},
    {"end_ns", COLUMN_INTEGER, SHARE(active.end_ns), TALLIES, INTERVAL},
    {"role", COLUMN_WORD, FACT(role), MOVERS, WORDS(roles)},
    {"address", COLUMN_ADDRESS, FACT(address), MOVERS | SUSPECTS, KEY},
    {"busiest_process", COLUMN_AMOUNT, SHARE(busiest_process), MOVERS, .merge = MERGE_MAX},

    {"source_kind", COLUMN_WORD, FACT(source_kind), HEALTH, WORDS(source_kinds)},
    {"point", COLUMN_NAME, FACT(point), HEALTH, KEY},
    {"batches", COLUMN_AMOUNT, FACT(batches), HEALTH, SUM},
    {"dropped_frames", COLUMN_AMOUNT, FACT(dropped_frames), HEALTH, SUM},
    {"lost_events", COLUMN_AMOUNT, FACT(lost_events), HEALTH, SUM},
    {"lost_batches", COLUMN_AMOUNT, FACT(lost_batches), HEALTH, SUM},
    {"sample_max", COLUMN_AMOUNT, FACT(sample_max), HEALTH, .merge = MERGE_MAX},
    {"opened_ns", COLUMN_INTEGER, FACT(opened_ns), HANDSHAKES, KEY},
    {"clock_offset_ns", COLUMN_INTEGER, FACT(clock_offset_ns), HANDSHAKES, KEY},
};

const size_t column_count = COUNT_OF(columns);

_Static_assert(COUNT_OF(columns) <= COLUMNS_MAX, "a column_set has a bit for each");
_Static_assert(offsetof(struct fact, share) == 0, "a share's columns are a fact's");

column_set column_bit_at(size_t offset)
{
    column_set set = 0;

    for (size_t i = 0; i < column_count; i++)
        set |= (column_set)(columns[i].offset == offset) << i;
    return set;
}

column_set shape_columns(enum shape shape)
{
    column_set set = 0;

    for (size_t i = 0; i < column_count; i++)
        set |= (column_set)(columns[i].shapes >> shape & 1) << i;
    return set;
}

_Static_assert(SHAPE_SITES - SHAPE_LOADS == FACT_KIND_COUNT - FACT_LOAD, "in the same order");

enum fact_kind shape_fact_kind(enum shape shape)
{
    return shape < SHAPE_LOADS || shape == SHAPE_SITES
               ? FACT_SHARE
               : (enum fact_kind)(FACT_LOAD + (shape - SHAPE_LOADS));
}

enum shape fact_shape(enum fact_kind kind)
{
    return (enum shape)(SHAPE_LOADS + (kind - FACT_LOAD));
}

column_set measure_columns(void)
{
    column_set set = 0;

    for (size_t i = 0; i < column_count; i++)
        set |= (column_set)(columns[i].merge != MERGE_KEY) << i;
    return set;
}

column_set tcp_columns(void)
{
    column_set set = 0;

    for (size_t i = 0; i < column_count; i++)
        set |= (column_set)(columns[i].offset - SHARE(tcp) < sizeof(struct tcp_sums)) << i;
    return set;
}

column_set interval_columns(void)
{
    column_set set = 0;

    for (size_t i = 0; i < column_count; i++)
        set |= (column_set)columns[i].of_an_interval << i;
    return set;
}

const struct column *dimension_find(const char *name, struct error *err)
{
    char allowed[512] = "", spelt[32];

    snprintf(spelt, sizeof spelt, "%s", name);
    for (char *hyphen; (hyphen = strchr(spelt, '-'));)
        *hyphen = '_';
    for (size_t i = 0; i < DIMENSION_COUNT; i++) {
        if (!strcasecmp(spelt, columns[i].name))
            return &columns[i];
        text_list_add(allowed, sizeof allowed, columns[i].name);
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

const char *ledger_part_name(enum ledger_part part)
{
    return parts[part];
}

const char *source_kind_name(enum source_kind kind)
{
    return source_kinds[kind];
}

/* Any column's value. */
union value {
    struct addr addr;
    int64_t time_ns;
    uint32_t number;
};

static union value load(const struct column *column, const void *bytes)
{
    union value value = {0};

    memcpy(&value, bytes, column_size(column));
    return value;
}

const char *column_format(const struct column *column, const void *bytes, const struct names *names,
                          char text[VALUE_TEXT_SIZE])
{
    const union value value = load(column, bytes);

    switch (column->type) {
    case COLUMN_NAME:
        return names_text(names, value.number);
    case COLUMN_WORD:
        return column->words[value.number];
    case COLUMN_ADDRESS:
        return share_addr_format(&value.addr, text);
    case COLUMN_TIME:
        return time_format(value.time_ns, text);
    default:
        break;
    }
    if (value.number == NUMBER_UNKNOWN)
        return NULL;
    if (column->type == COLUMN_PROTOCOL && protocol_name((uint8_t)value.number))
        return protocol_name((uint8_t)value.number);
    snprintf(text, VALUE_TEXT_SIZE, "%u", value.number);
    return text;
}

json_t *column_json(const struct column *column, const void *bytes, const struct names *names)
{
    char buffer[VALUE_TEXT_SIZE];
    const char *text = column_format(column, bytes, names, buffer);

    if (!text)
        return json_null();
    if (column->type == COLUMN_NUMBER || column->type == COLUMN_PROTOCOL)
        return json_integer(load(column, bytes).number);
    return json_string(text);
}

uint32_t column_value_of_text(const struct column *column, const char *text, struct names *names)
{
    if (column->type == COLUMN_NAME)
        return names_add(names, text);
    for (uint32_t value = 0; text && value < column->word_count; value++)
        if (column->words[value] && !strcmp(text, column->words[value]))
            return value;
    return 0;
}

int column_compare(const struct column *column, const void *left, const void *right,
                   const struct names *names)
{
    const union value a = load(column, left), b = load(column, right);

    switch (column->type) {
    case COLUMN_NAME:
        return names_compare(names, a.number, b.number);
    case COLUMN_ADDRESS:
        return addr_compare(&a.addr, &b.addr);
    case COLUMN_TIME:
    case COLUMN_INTEGER:
        return COMPARE(a.time_ns, b.time_ns);
    default:
        return COMPARE(a.number, b.number);
    }
}

int columns_compare(column_set set, const void *left, const void *right, const struct names *names)
{
    FOR_EACH_COLUMN (column, set) {
        const int order =
            column_compare(column, column_value(column, left), column_value(column, right), names);

        if (order)
            return order;
    }
    return 0;
}
