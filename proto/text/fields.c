#include "proto/text/fields.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdlib.h>

#include "common/hash.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "common/units.h"

enum { NAME_BYTES_MAX = 4096, ID_HEX_DIGITS = 16 };

#define BIT(key) (UINT64_C(1) << (key))

/* In a missed poll. The key must be there, or it may be misspelt. */
#define MAY_BE_EMPTY (BIT(KEY_IN_OCTETS) | BIT(KEY_OUT_OCTETS))

_Static_assert(KEY_COUNT <= 64, "a set of keys fits 64 bits");

/*
 * One record being read. Each read_ function gives zero for an absent or wrong value, notes the
 * first error, and adds what it parsed to the content's hash. Usage ids are stored, so the order
 * in which a type reads its keys never changes.
 */
struct reading {
    const struct text_fields *fields;
    struct names *names;
    uint64_t hash;
    bool failed;
    struct error *err;
    struct error cause;
};

static void fail(struct reading *reading, enum text_key key)
{
    if (!reading->failed)
        error_format(reading->err, "%s: %s", text_keys[key].text, reading->cause.message);
    reading->failed = true;
}

static void fail_for_lack(struct reading *reading, const char *type, enum text_key one,
                          enum text_key other)
{
    if (!reading->failed)
        error_format(reading->err, "a %s record needs \"%s\" or \"%s\"", type, text_keys[one].text,
                     text_keys[other].text);
    reading->failed = true;
}

static inline bool has(const struct reading *reading, enum text_key key)
{
    return reading->fields->values[key].size > 0;
}

static inline const char *text_of(const struct reading *reading, enum text_key key)
{
    return reading->fields->values[key].text;
}

static inline uint64_t hashed(struct reading *reading, uint64_t value)
{
    reading->hash = hash_mix(reading->hash, value);
    return value;
}

static inline name_id add_name(struct reading *reading, const char *text, size_t size)
{
    return names_add_hashed(reading->names, text, size, hashed(reading, names_hash(text, size)));
}

static inline name_id read_name(struct reading *reading, enum text_key key)
{
    const struct text_value *value = &reading->fields->values[key];

    if (value->size == 0)
        return (name_id)hashed(reading, NAME_NONE);
    if (value->size <= NAME_BYTES_MAX)
        return add_name(reading, value->text, value->size);
    error_format(&reading->cause, "it has %zu bytes; the limit is %d", value->size, NAME_BYTES_MAX);
    fail(reading, key);
    return NAME_NONE;
}

/* Of a key that came after records were first stored: without it, their hash stays the same. */
static inline name_id read_later_name(struct reading *reading, enum text_key key)
{
    if (!has(reading, key))
        return NAME_NONE;
    hashed(reading, names_hash(text_keys[key].text, text_keys[key].size));
    return read_name(reading, key);
}

static inline uint64_t read_number(struct reading *reading, enum text_key key, uint64_t max)
{
    uint64_t number = 0;

    if (has(reading, key) &&
        number_parse(text_of(reading, key), 0, max, &number, &reading->cause) < 0)
        fail(reading, key);
    return hashed(reading, number);
}

static bool read_boolean(struct reading *reading, enum text_key key)
{
    bool value = false;

    if (has(reading, key) && boolean_parse(text_of(reading, key), &value, &reading->cause) < 0)
        fail(reading, key);
    return value;
}

/* TIME_MAX if absent. */
static inline int64_t read_time(struct reading *reading, enum text_key key)
{
    int64_t time_ns = TIME_MAX;

    if (has(reading, key) &&
        time_parse_sized(text_of(reading, key), reading->fields->values[key].size, &time_ns,
                         &reading->cause) < 0)
        fail(reading, key);
    return (int64_t)hashed(reading, (uint64_t)time_ns);
}

static void read_span(struct reading *reading, int64_t *start_ns, int64_t *end_ns)
{
    *start_ns = read_time(reading, KEY_START);
    *end_ns = read_time(reading, KEY_END);
    if (!reading->failed && *end_ns < *start_ns) {
        error_format(&reading->cause, "'%.80s' is before the start, '%.80s'",
                     text_of(reading, KEY_END), text_of(reading, KEY_START));
        fail(reading, KEY_END);
    }
}

static uint8_t read_protocol(struct reading *reading)
{
    uint8_t proto = 0;

    if (protocol_parse(text_of(reading, KEY_PROTO), &proto, &reading->cause) < 0)
        fail(reading, KEY_PROTO);
    return (uint8_t)hashed(reading, proto);
}

static bool has_ports(uint8_t proto)
{
    return proto == IPPROTO_TCP || proto == IPPROTO_UDP || proto == IPPROTO_SCTP;
}

static void read_endpoint(struct reading *reading, enum text_key key, uint8_t proto,
                          struct addr *addr, uint16_t *port)
{
    const char *text = text_of(reading, key);

    if (endpoint_parse(text, addr, port, &reading->cause) < 0 &&
        (has_ports(proto) || addr_parse(text, addr, &reading->cause) < 0))
        fail(reading, key);
    hashed(reading, addr->words[0]);
    hashed(reading, addr->words[1]);
    hashed(reading, *port);
}

static uint8_t read_role(struct reading *reading)
{
    static const struct text_value roles[] = {[ROLE_UNKNOWN] = TEXT_WORD("unknown"),
                                              [ROLE_CLIENT] = TEXT_WORD("client"),
                                              [ROLE_SERVER] = TEXT_WORD("server")};
    const struct text_value *value = &reading->fields->values[KEY_ROLE];

    for (size_t role = 0; role < COUNT_OF(roles); role++)
        if (value->size == 0 || text_is_word(value->text, value->size, &roles[role]))
            return (uint8_t)hashed(reading, role);
    error_format(&reading->cause, "'%.80s' is neither client nor server", value->text);
    fail(reading, KEY_ROLE);
    return ROLE_UNKNOWN;
}

static name_id read_user(struct reading *reading, uint32_t uid)
{
    char number[16];

    if (has(reading, KEY_USER))
        return read_name(reading, KEY_USER);
    /* Its bytes would have neither an owner nor a reason. */
    if (!has(reading, KEY_UID))
        fail_for_lack(reading, "socket", KEY_USER, KEY_UID);
    return add_name(reading, number, (size_t)snprintf(number, sizeof number, "%" PRIu32, uid));
}

#define HEALTH_KEYS (BIT(KEY_APPLICATION_MS + 1) - BIT(KEY_RETRANSMITTED))

/* A record with none of these keys keeps the hash that it had before there were any. */
static void read_health(struct reading *reading, struct socket_record *socket)
{
    bool has_any = false;

    for (enum text_key key = KEY_RETRANSMITTED; key <= KEY_APPLICATION_MS; key++)
        has_any |= has(reading, key);
    if (!has_any)
        return;
    socket->flags |= SOCKET_HAS_HEALTH;
    socket->retransmitted = read_number(reading, KEY_RETRANSMITTED, UINT64_MAX);
    socket->tcp.rtt_us = (uint32_t)read_number(reading, KEY_RTT_US, UINT32_MAX);
    socket->tcp.min_rtt_us = (uint32_t)read_number(reading, KEY_MIN_RTT_US, UINT32_MAX);
    socket->tcp.network_ms = (uint32_t)read_number(reading, KEY_NETWORK_MS, UINT32_MAX);
    socket->tcp.window_ms = (uint32_t)read_number(reading, KEY_WINDOW_MS, UINT32_MAX);
    socket->tcp.reader_ms = (uint32_t)read_number(reading, KEY_READER_MS, UINT32_MAX);
    socket->tcp.send_buffer_ms = (uint32_t)read_number(reading, KEY_SEND_BUFFER_MS, UINT32_MAX);
    socket->tcp.application_ms = (uint32_t)read_number(reading, KEY_APPLICATION_MS, UINT32_MAX);
}

static void read_socket(struct reading *reading, struct text_record *record)
{
    struct socket_record *socket = &record->socket;

    socket->host = read_name(reading, KEY_HOST);
    socket->proto = read_protocol(reading);
    read_endpoint(reading, KEY_LOCAL, socket->proto, &socket->local, &socket->local_port);
    read_endpoint(reading, KEY_REMOTE, socket->proto, &socket->remote, &socket->remote_port);
    socket->role = read_role(reading);
    read_span(reading, &socket->start_ns, &socket->end_ns);
    socket->uid = (uint32_t)read_number(reading, KEY_UID, UINT32_MAX);
    socket->user = read_user(reading, socket->uid);
    socket->pid = (uint32_t)read_number(reading, KEY_PID, UINT32_MAX);
    socket->program = read_name(reading, KEY_PROGRAM);
    socket->script = read_name(reading, KEY_SCRIPT);
    socket->job = read_name(reading, KEY_JOB);
    socket->parent = read_later_name(reading, KEY_PARENT);
    socket->pod_namespace = read_later_name(reading, KEY_NAMESPACE);
    socket->pod = read_later_name(reading, KEY_POD);
    socket->sent = read_number(reading, KEY_SENT, UINT64_MAX);
    socket->received = read_number(reading, KEY_RECEIVED, UINT64_MAX);
    socket->flags = (has(reading, KEY_SENT) ? SOCKET_HAS_SENT : 0) |
                    (has(reading, KEY_RECEIVED) ? SOCKET_HAS_RECEIVED : 0) |
                    (has(reading, KEY_UID) ? SOCKET_HAS_UID : 0) |
                    (read_boolean(reading, KEY_NFS) ? SOCKET_NFS : 0);
    read_health(reading, socket);
    hashed(reading, socket->flags);
}

/* Gives the same hash as the start would. */
static void read_end_and_duration(struct reading *reading, struct usage_record *usage)
{
    const uint64_t hash = reading->hash;
    int64_t duration_ns = 0;

    if (!has(reading, KEY_DURATION))
        fail_for_lack(reading, "usage", KEY_START, KEY_DURATION);
    else if (duration_parse(text_of(reading, KEY_DURATION), &duration_ns, &reading->cause) < 0)
        fail(reading, KEY_DURATION);
    usage->end_ns = read_time(reading, KEY_END);
    usage->start_ns = MAX_OF(usage->end_ns - duration_ns, 0);
    reading->hash = hash_mix(hash_mix(hash, (uint64_t)usage->start_ns), (uint64_t)usage->end_ns);
}

/* Proxies log "-" or "" for a client that has not signed in. */
static name_id read_user_or_client(struct reading *reading)
{
    const bool has_user = has(reading, KEY_USER) && strcmp(text_of(reading, KEY_USER), "-") != 0;

    if (!text_of(reading, KEY_USER) && !has(reading, KEY_CLIENT))
        fail_for_lack(reading, "usage", KEY_USER, KEY_CLIENT);
    if (!has_user && has(reading, KEY_CLIENT))
        return read_name(reading, KEY_CLIENT);

    const name_id user = read_name(reading, KEY_USER); /* "-" too is part of the record's id */

    return has_user ? user : NAME_NONE;
}

static void read_usage(struct reading *reading, struct text_record *record)
{
    struct usage_record *usage = &record->usage;

    usage->service = read_name(reading, KEY_SERVICE);
    if (has(reading, KEY_START))
        read_span(reading, &usage->start_ns, &usage->end_ns);
    else
        read_end_and_duration(reading, usage);
    usage->src_site = read_name(reading, KEY_SRC_SITE);
    usage->dst_site = read_name(reading, KEY_DST_SITE);
    usage->user = read_user_or_client(reading);
    usage->dataset = read_name(reading, KEY_DATASET);
    usage->bytes = read_number(reading, KEY_BYTES, UINT64_MAX);
}

static void read_counter(struct reading *reading, struct text_record *record)
{
    struct counter_record *counter = &record->counter;
    const bool has_discards = has(reading, KEY_IN_DISCARDS) || has(reading, KEY_OUT_DISCARDS);

    counter->link = read_name(reading, KEY_LINK);
    counter->time_ns = read_time(reading, KEY_TIME);
    counter->in_octets = read_number(reading, KEY_IN_OCTETS, UINT64_MAX);
    counter->out_octets = read_number(reading, KEY_OUT_OCTETS, UINT64_MAX);
    counter->in_discards = read_number(reading, KEY_IN_DISCARDS, UINT64_MAX);
    counter->out_discards = read_number(reading, KEY_OUT_DISCARDS, UINT64_MAX);
    if (has(reading, KEY_SPEED) && strcmp(text_of(reading, KEY_SPEED), "0") != 0 &&
        speed_parse(text_of(reading, KEY_SPEED), &counter->speed_bps, &reading->cause) < 0)
        fail(reading, KEY_SPEED);
    counter->flags = (has_discards ? COUNTER_HAS_DISCARDS : 0) |
                     (read_boolean(reading, KEY_RESET) ? COUNTER_RESET : 0);
    hashed(reading, counter->speed_bps);
    hashed(reading, counter->flags);
}

static const struct record_spec {
    struct text_value type;
    void (*read)(struct reading *reading, struct text_record *record);
    uint64_t required, optional;
} record_specs[] = {
    [RECORD_SOCKET] = {TEXT_WORD("socket"), read_socket,
                       BIT(KEY_HOST) | BIT(KEY_PROTO) | BIT(KEY_LOCAL) | BIT(KEY_REMOTE) |
                           BIT(KEY_START),
                       BIT(KEY_ROLE) | BIT(KEY_END) | BIT(KEY_UID) | BIT(KEY_USER) | BIT(KEY_PID) |
                           BIT(KEY_PROGRAM) | BIT(KEY_SCRIPT) | BIT(KEY_JOB) | BIT(KEY_NFS) |
                           BIT(KEY_PARENT) | BIT(KEY_NAMESPACE) | BIT(KEY_POD) | BIT(KEY_SENT) |
                           BIT(KEY_RECEIVED) | HEALTH_KEYS},
    [RECORD_USAGE] = {TEXT_WORD("usage"), read_usage,
                      BIT(KEY_SERVICE) | BIT(KEY_END) | BIT(KEY_SRC_SITE) | BIT(KEY_DST_SITE) |
                          BIT(KEY_BYTES),
                      BIT(KEY_START) | BIT(KEY_DURATION) | BIT(KEY_USER) | BIT(KEY_CLIENT) |
                          BIT(KEY_DATASET)},
    [RECORD_COUNTER] = {TEXT_WORD("counter"), read_counter,
                        BIT(KEY_LINK) | BIT(KEY_TIME) | BIT(KEY_IN_OCTETS) | BIT(KEY_OUT_OCTETS),
                        BIT(KEY_IN_DISCARDS) | BIT(KEY_OUT_DISCARDS) | BIT(KEY_SPEED) |
                            BIT(KEY_RESET)},
};

static enum text_status find_type(const struct text_value *given, enum record_type *type,
                                  struct error *err)
{
    static const struct text_value dump_only[] = {TEXT_WORD("flow"), TEXT_WORD("batch"),
                                                  TEXT_WORD("tally")};

    for (*type = 0; *type < COUNT_OF(record_specs); (*type)++)
        if (text_is_word(given->text, given->size, &record_specs[*type].type))
            return TEXT_GOOD;
    for (size_t i = 0; i < COUNT_OF(dump_only); i++) {
        if (text_is_word(given->text, given->size, &dump_only[i])) {
            error_format(err,
                         "flow, tally and batch lines are what dump prints, and are not input; "
                         "give the batch files themselves");
            return TEXT_NOT_INPUT;
        }
    }
    if (given->size == 0)
        return error_set(err, "the record needs a \"type\": socket, usage or counter");
    return error_set(err, "unknown type '%.80s'; the types are socket, usage and counter",
                     given->text);
}

static int check_keys(const struct text_fields *fields, const struct record_spec *spec,
                      struct error *err)
{
    const uint64_t nested = fields->nested & (spec->required | spec->optional | BIT(KEY_ID));

    if (nested)
        return error_set(err, "%s: an object or array stands where one value should",
                         text_keys[__builtin_ctzll(nested)].text);
    for (uint64_t keys = spec->required; keys; keys &= keys - 1) {
        const enum text_key key = __builtin_ctzll(keys);

        if (fields->values[key].size == 0 && !(fields->values[key].text && BIT(key) & MAY_BE_EMPTY))
            return error_set(err, "a %s record needs \"%s\"", spec->type.text, text_keys[key].text);
    }
    return 0;
}

static uint64_t hash_id(const struct text_value *id, enum record_type type)
{
    const size_t prefix_size = strlen(TEXT_ID_PREFIX);

    if (id->size == prefix_size + ID_HEX_DIGITS &&
        memcmp(id->text, TEXT_ID_PREFIX, prefix_size) == 0 &&
        strspn(id->text + prefix_size, "0123456789abcdef") == ID_HEX_DIGITS)
        return strtoull(id->text + prefix_size, NULL, 16);
    return hash_bytes(id->text, id->size, hash_mix(type, 1));
}

enum text_status text_fields_parse(const struct text_fields *fields, struct names *names,
                                   struct text_record *record, struct error *err)
{
    struct reading reading; /* not initialised as a whole: `cause` is large */

    memset(record, 0, sizeof *record);

    const enum text_status status = find_type(&fields->values[KEY_TYPE], &record->type, err);
    if (status != TEXT_GOOD)
        return status;
    if (check_keys(fields, &record_specs[record->type], err) < 0)
        return TEXT_WRONG;
    if (record->type == RECORD_COUNTER &&
        (!fields->values[KEY_IN_OCTETS].size || !fields->values[KEY_OUT_OCTETS].size))
        return TEXT_MISSED_POLL;

    reading.fields = fields;
    reading.names = names;
    reading.hash = record->type;
    reading.failed = false;
    reading.err = err;
    record_specs[record->type].read(&reading, record);

    record->content_hash = reading.hash;
    record->has_id = has(&reading, KEY_ID);
    record->id = record->has_id ? hash_id(&fields->values[KEY_ID], record->type) : reading.hash;
    if (record->type == RECORD_USAGE)
        record->usage.id = record->id;
    return reading.failed ? TEXT_WRONG : TEXT_GOOD;
}

void text_report(const struct text_visitor *visitor, size_t line, const char *format, ...)
{
    struct error err;
    va_list args;

    va_start(args, format);
    vsnprintf(err.message, sizeof err.message, format, args);
    va_end(args);
    error_prepend(&err, "line %zu", line);
    visitor->damaged(visitor->context, err.message);
}

bool text_is_comment(const char *line)
{
    line += strspn(line, " \t");
    return line[0] == '#' || (line[0] == '/' && line[1] == '/');
}
