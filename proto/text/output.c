#include "proto/text/output.h"

#include <inttypes.h>

#include "common/memory.h"
#include "common/timestamp.h"
#include "proto/text/records.h"

/* A JSON integer, or past jansson's 63 bits its digits as a string. */
static json_t *json_unsigned(uint64_t value)
{
    return value > INT64_MAX ? json_sprintf("%" PRIu64, value) : json_integer((json_int_t)value);
}

static void put_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new_nocheck(object, key, json_string_nocheck(text));
}

static void put_number(json_t *object, const char *key, uint64_t value)
{
    json_object_set_new_nocheck(object, key, json_unsigned(value));
}

static void put_time(json_t *object, const char *key, int64_t time_ns)
{
    char text[TIME_TEXT_SIZE];

    put_text(object, key, time_format(time_ns, text));
}

/* One key says that the health is known, so the others are left out where they are 0. */
static void put_health(json_t *object, const struct socket_record *socket)
{
    const struct {
        const char *key;
        uint32_t value;
    } times[] = {
        {"rtt_us", socket->tcp.rtt_us},
        {"min_rtt_us", socket->tcp.min_rtt_us},
        {"network_ms", socket->tcp.network_ms},
        {"window_ms", socket->tcp.window_ms},
        {"reader_ms", socket->tcp.reader_ms},
        {"send_buffer_ms", socket->tcp.send_buffer_ms},
        {"application_ms", socket->tcp.application_ms},
    };

    put_number(object, "retransmitted", socket->retransmitted);
    for (size_t i = 0; i < COUNT_OF(times); i++)
        if (times[i].value)
            put_number(object, times[i].key, times[i].value);
}

json_t *socket_record_json(const struct socket_record *socket, const struct names *names)
{
    json_t *object = json_object();
    char endpoint[ENDPOINT_TEXT_SIZE];

    put_text(object, "type", "socket");
    put_text(object, "host", names_text(names, socket->host));
    if (protocol_name(socket->proto))
        put_text(object, "proto", protocol_name(socket->proto));
    else
        put_number(object, "proto", socket->proto);
    put_text(object, "local", endpoint_format(&socket->local, socket->local_port, endpoint));
    put_text(object, "remote", endpoint_format(&socket->remote, socket->remote_port, endpoint));
    if (socket->role != ROLE_UNKNOWN)
        put_text(object, "role", socket->role == ROLE_CLIENT ? "client" : "server");
    put_time(object, "start", socket->start_ns);
    if (socket->end_ns != TIME_MAX)
        put_time(object, "end", socket->end_ns);
    if (socket->flags & SOCKET_HAS_UID)
        put_number(object, "uid", socket->uid);
    put_text(object, "user", names_text(names, socket->user));
    if (socket->pid)
        put_number(object, "pid", socket->pid);
    put_text(object, "program", names_text(names, socket->program));
    put_text(object, "script", names_text(names, socket->script));
    put_text(object, "job", names_text(names, socket->job));
    put_text(object, "parent", names_text(names, socket->parent));
    put_text(object, "namespace", names_text(names, socket->pod_namespace));
    put_text(object, "pod", names_text(names, socket->pod));
    if (socket->flags & SOCKET_NFS)
        json_object_set_new(object, "nfs", json_true());
    if (socket->flags & SOCKET_HAS_SENT)
        put_number(object, "sent", socket->sent);
    if (socket->flags & SOCKET_HAS_RECEIVED)
        put_number(object, "received", socket->received);
    if (socket->flags & SOCKET_HAS_HEALTH)
        put_health(object, socket);
    return object;
}

json_t *usage_record_json(const struct usage_record *usage, const struct names *names)
{
    json_t *object = json_object();

    put_text(object, "type", "usage");
    json_object_set_new(object, "id", json_sprintf(TEXT_ID_PREFIX "%016" PRIx64, usage->id));
    put_text(object, "service", names_text(names, usage->service));
    put_time(object, "start", usage->start_ns);
    put_time(object, "end", usage->end_ns);
    put_text(object, "src_site", names_text(names, usage->src_site));
    put_text(object, "dst_site", names_text(names, usage->dst_site));
    put_text(object, "user", names_text(names, usage->user) ?: "");
    put_text(object, "dataset", names_text(names, usage->dataset));
    put_number(object, "bytes", usage->bytes);
    return object;
}

json_t *counter_record_json(const struct counter_record *counter, const struct names *names)
{
    json_t *object = json_object();

    put_text(object, "type", "counter");
    put_text(object, "link", names_text(names, counter->link));
    put_time(object, "time", counter->time_ns);
    put_number(object, "in_octets", counter->in_octets);
    put_number(object, "out_octets", counter->out_octets);
    if (counter->flags & COUNTER_HAS_DISCARDS) {
        put_number(object, "in_discards", counter->in_discards);
        put_number(object, "out_discards", counter->out_discards);
    }
    if (counter->speed_bps)
        put_number(object, "speed", counter->speed_bps);
    if (counter->flags & COUNTER_RESET)
        json_object_set_new(object, "reset", json_true());
    return object;
}
