/* NetFlow version 5: one header, then records of one fixed layout. */
#include "common/memory.h"
#include "probe/exports/flow_time.h"
#include "probe/exports/formats.h"

enum { HEADER_BYTES = 24, RECORD_BYTES = 48, RATE_BITS = 14 };

enum { COUNT_AT = 2, UPTIME_AT = 4, SEQUENCE_AT = 16, ENGINE_AT = 20, SAMPLING_AT = 22 };

enum {
    ADDRESSES_AT = 0,
    INTERFACES_AT = 12,
    PACKETS_AT = 16,
    BYTES_AT = 20,
    START_AT = 24,
    END_AT = 28,
    PORTS_AT = 32,
    TCP_FLAGS_AT = 37,
    PROTOCOL_AT = 38,
};

enum reading netflow5_read(struct router *router, const struct datagram *datagram)
{
    if (datagram->size < HEADER_BYTES)
        return READ_MALFORMED;

    const uint8_t *header = datagram->data, *at = header + HEADER_BYTES;
    const int64_t now_ns = datagram->arrived_ns;
    const uint32_t count = load_be16(header + COUNT_AT), uptime_ms = load_be32(header + UPTIME_AT);
    const uint32_t sampling = load_be16(header + SAMPLING_AT);
    const size_t room = (datagram->size - HEADER_BYTES) / RECORD_BYTES;
    struct domain *domain =
        router_obtain_domain(router, FORMAT_NETFLOW5, load_be16(header + ENGINE_AT), now_ns);

    /* The rate counts even where the two bits of the mode deny that there is sampling. */
    struct export_record record = {.arrived_ns = now_ns,
                                   .rate = sampling % (1 << RATE_BITS),
                                   .sampled = sampling >> RATE_BITS,
                                   .has_addresses = true};

    if (sequence_is_copy(&domain->sequence, datagram))
        return READ_WHOLE;
    sequence_follow(&domain->sequence, datagram,
                    (struct sequence_mark){load_be32(header + SEQUENCE_AT), count, count, false});
    for (size_t i = 0; i < MIN_OF(count, room); i++, at += RECORD_BYTES) {
        for (size_t end = 0; end < 2; end++) {
            record.addr[end] = addr_from_ipv4(at + ADDRESSES_AT + 4 * end);
            record.port[end] = load_be16(at + PORTS_AT + 2 * end);
            record.ifindex[end] = load_be16(at + INTERFACES_AT + 2 * end);
        }
        record.start_ns = time_of_uptime(load_be32(at + START_AT), uptime_ms, now_ns);
        record.end_ns = time_of_uptime(load_be32(at + END_AT), uptime_ms, now_ns);
        record.packets = load_be32(at + PACKETS_AT);
        record.ip_bytes = load_be32(at + BYTES_AT);
        record.tcp_flags = at[TCP_FLAGS_AT];
        record.proto = at[PROTOCOL_AT];
        router->sink.record(router->sink.context, &record);
    }
    return count <= room ? READ_WHOLE : READ_MALFORMED;
}
