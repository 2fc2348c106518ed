/* Which field of records.h goes into which column of wanprobe.proto. */
#include "common/memory.h"
#include "common/timestamp.h"
#include "proto/columns.h"
#include "proto/records.h"

const char *const tunnel_names[TUNNEL_KIND_COUNT] = {
    [TUNNEL_IP_IN_IP] = "ip-in-ip", [TUNNEL_GRE] = "gre",       [TUNNEL_ERSPAN] = "erspan",
    [TUNNEL_VXLAN] = "vxlan",       [TUNNEL_GENEVE] = "geneve", [TUNNEL_MPLS_UDP] = "mpls-in-udp",
    [TUNNEL_GTP] = "gtp-u",         [TUNNEL_L2TP] = "l2tp",     [TUNNEL_TZSP] = "tzsp",
};

#define COLUMN(message, column, row, field, ...)                                                   \
    {                                                                                              \
        .name = #message "." #column, .message_offset = offsetof(Wanprobe__V1__##message, column), \
        .row_offset = offsetof(struct row, field), .size = sizeof((struct row *)0)->field,         \
        .coding = __VA_ARGS__                                                                      \
    }

#define PATH(column, field, ...) COLUMN(Paths, column, flow_path, field, __VA_ARGS__)
#define TALLY(column, field, ...) COLUMN(Tallies, column, tally, field, __VA_ARGS__)
#define SOCKET(column, field, ...) COLUMN(Sockets, column, socket_record, field, __VA_ARGS__)
#define USAGE(column, field, ...) COLUMN(Usage, column, usage_record, field, __VA_ARGS__)
#define COUNTER(column, field, ...) COLUMN(Counters, column, counter_record, field, __VA_ARGS__)
#define DETAIL(field, ...) COLUMN(RecordDetails, field, record_detail, field, __VA_ARGS__)

static const struct column path_columns[] = {
    PATH(site_a, site[0], COLUMN_NAME),
    PATH(site_b, site[1], COLUMN_NAME),
    PATH(direction_a, direction[0], COLUMN_NUMBER, .limit = DIRECTION_COUNT),
    PATH(direction_b, direction[1], COLUMN_NUMBER, .limit = DIRECTION_COUNT),
    PATH(vlan, vlan, COLUMN_VLAN),
    PATH(tunnel, tunnel, COLUMN_NUMBER, .limit = TUNNEL_KIND_COUNT),
    PATH(tunnel_id, tunnel_id, COLUMN_NUMBER),
    PATH(outer_a, outer[0], COLUMN_ADDRESS),
    PATH(outer_b, outer[1], COLUMN_ADDRESS),
};

static const struct column tally_columns[] = {
    TALLY(kind, kind, COLUMN_NUMBER, .limit = TALLY_OVERFLOW + 1),
    TALLY(label, label, COLUMN_NAME),
    TALLY(src_site, src_site, COLUMN_NAME),
    TALLY(dst_site, dst_site, COLUMN_NAME),
    TALLY(direction, direction, COLUMN_NUMBER, .limit = DIRECTION_COUNT),
    TALLY(packets, volume.packets, COLUMN_NUMBER),
    TALLY(bytes, volume.bytes, COLUMN_NUMBER),
    TALLY(ip_bytes, volume.ip_bytes, COLUMN_NUMBER),
    TALLY(variance, volume.variance, COLUMN_NUMBER, .limit = VARIANCE_BITS_LIMIT),
};

static const struct column socket_columns[] = {
    SOCKET(host, host, COLUMN_NAME),
    SOCKET(proto, proto, COLUMN_NUMBER),
    SOCKET(local, local, COLUMN_ADDRESS),
    SOCKET(local_port, local_port, COLUMN_NUMBER),
    SOCKET(remote, remote, COLUMN_ADDRESS),
    SOCKET(remote_port, remote_port, COLUMN_NUMBER),
    SOCKET(role, role, COLUMN_NUMBER, .limit = ROLE_SERVER + 1),
    SOCKET(start_ms, start_ns, COLUMN_START, .unit_ns = NS_PER_MS),
    SOCKET(duration_ms, end_ns, COLUMN_END),
    SOCKET(flags, flags, COLUMN_NUMBER),
    SOCKET(uid, uid, COLUMN_NUMBER),
    SOCKET(pid, pid, COLUMN_NUMBER),
    SOCKET(user, user, COLUMN_NAME),
    SOCKET(program, program, COLUMN_NAME),
    SOCKET(script, script, COLUMN_NAME),
    SOCKET(job, job, COLUMN_NAME),
    SOCKET(retransmitted, retransmitted, COLUMN_NUMBER),
    SOCKET(rtt_us, tcp.rtt_us, COLUMN_NUMBER),
    SOCKET(min_rtt_us, tcp.min_rtt_us, COLUMN_NUMBER),
    SOCKET(network_ms, tcp.network_ms, COLUMN_NUMBER),
    SOCKET(window_ms, tcp.window_ms, COLUMN_NUMBER),
    SOCKET(reader_ms, tcp.reader_ms, COLUMN_NUMBER),
    SOCKET(send_buffer_ms, tcp.send_buffer_ms, COLUMN_NUMBER),
    SOCKET(application_ms, tcp.application_ms, COLUMN_NUMBER),
    SOCKET(sent, sent, COLUMN_NUMBER),
    SOCKET(received, received, COLUMN_NUMBER),
    SOCKET(parent, parent, COLUMN_NAME),
    SOCKET(pod_namespace, pod_namespace, COLUMN_NAME),
    SOCKET(pod, pod, COLUMN_NAME),
};

static const struct column usage_columns[] = {
    USAGE(id, id, COLUMN_NUMBER),           USAGE(start_ns, start_ns, COLUMN_START, .unit_ns = 1),
    USAGE(duration_ns, end_ns, COLUMN_END), USAGE(service, service, COLUMN_NAME),
    USAGE(src_site, src_site, COLUMN_NAME), USAGE(dst_site, dst_site, COLUMN_NAME),
    USAGE(user, user, COLUMN_NAME),         USAGE(dataset, dataset, COLUMN_NAME),
    USAGE(bytes, bytes, COLUMN_NUMBER),
};

static const struct column counter_columns[] = {
    COUNTER(link, link, COLUMN_NAME),
    COUNTER(time_ns, time_ns, COLUMN_START, .unit_ns = 1),
    COUNTER(flags, flags, COLUMN_NUMBER),
    COUNTER(in_octets, in_octets, COLUMN_NUMBER),
    COUNTER(out_octets, out_octets, COLUMN_NUMBER),
    COUNTER(in_discards, in_discards, COLUMN_NUMBER),
    COUNTER(out_discards, out_discards, COLUMN_NUMBER),
    COUNTER(speed_bps, speed_bps, COLUMN_NUMBER),
};

static const struct column detail_columns[] = {
    DETAIL(has_id, COLUMN_NUMBER, .limit = 2),
    DETAIL(id, COLUMN_NUMBER),
    DETAIL(start_after_ns, COLUMN_NUMBER, .limit = NS_PER_MS),
    DETAIL(end_before_ns, COLUMN_NUMBER, .limit = NS_PER_MS),
};

#define LAYOUT(message, row, columns)                                          \
    {                                                                          \
        PB_DESCRIPTOR(message), sizeof(struct row), columns, COUNT_OF(columns) \
    }

const struct row_layout path_layout = LAYOUT(paths, flow_path, path_columns);
const struct row_layout tally_layout = LAYOUT(tallies, tally, tally_columns);
const struct row_layout socket_layout = LAYOUT(sockets, socket_record, socket_columns);
const struct row_layout usage_layout = LAYOUT(usage, usage_record, usage_columns);
const struct row_layout counter_layout = LAYOUT(counters, counter_record, counter_columns);
const struct row_layout detail_layout = LAYOUT(record_details, record_detail, detail_columns);
