#include "probe/exports/export_link.h"

#include <inttypes.h>
#include <math.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "common/log.h"
#include "common/memory.h"

enum { SMALL_PACKET_BYTES = 40, FULL_PACKET_BYTES = 1500 };

/* More than a link carries in a day, and exact as a double. */
#define RECORD_BYTES_MAX 0x1p53

/* A record that seems older has a time that means nothing. */
#define AGE_MAX_NS (7 * NS_PER_DAY)

/* How long one record from the WAN port itself proves that the router counts there. */
#define AT_PORT_LASTS_NS (10 * NS_PER_MINUTE)

/* The two reports of a packet come within this. */
#define COPY_APART_MAX_NS NS_PER_MINUTE

struct export_link *export_link_new(const struct meter_settings *settings, const char *name,
                                    struct names *names, int64_t started_ns, struct batch_sink sink,
                                    struct error *err)
{
    const struct link_config *config = config_find_link(settings->config, name);
    struct timeline *timeline = timeline_new(settings, name, names, started_ns, sink, err);

    if (!timeline)
        return NULL;

    struct export_link *link = memory_alloc(1, sizeof *link);

    link->name = name;
    link->exporter = config ? config->exporter : EXPORTER_CONFIG_DEFAULT;
    link->takes_counters = config && !config->switch_address;
    link->names = names;
    link->timeline = timeline;
    parser_init(&link->parser, config ? &config->mirror : NULL);
    return link;
}

int export_link_finish(struct export_link *link, int64_t now_ns, struct error *err)
{
    const int result = timeline_finish(link->timeline, now_ns, err);

    parser_destroy(&link->parser);
    free(link);
    return result;
}

/* A wrong ifIndex must not look like an idle link. */
void export_link_hear(struct export_link *link, int64_t now_ns)
{
    if (link->records || link->has_counters)
        timeline_hear(link->timeline, now_ns);
}

void export_link_warn_if_unmatched(const struct export_link *link)
{
    if (link->other_records && !link->records)
        log_warning("link %s: none of the router's %" PRIu64 " records is of its "
                    "exporter_interface; the latest entered by ifIndex %u and left by %u",
                    link->name, link->other_records, link->other_ifindex[0],
                    link->other_ifindex[1]);
}

/* Which records count */

/*
 * A router that counts both what enters and what leaves each port reports a packet twice. For each
 * direction, the count at the WAN port is taken if there is one, and else that at the other port.
 */
static bool place(struct export_link *link, const struct export_record *record,
                  struct link_traffic *traffic)
{
    const bool enters = exporter_find_interface(&link->exporter, record->ifindex[0]) >= 0;
    const bool leaves = exporter_find_interface(&link->exporter, record->ifindex[1]) >= 0;

    if (link->exporter.interface_count && !enters && !leaves) {
        memcpy(link->other_ifindex, record->ifindex, sizeof link->other_ifindex);
        link->other_records++;
        return false;
    }
    link->records++;
    if (enters == leaves) {
        traffic->may_be_copy = link->exporter.given && record->at_egress;
        return true;
    }
    traffic->direction = enters ? DIRECTION_IN : DIRECTION_OUT;

    int64_t *at_port_ns = &link->counted_at_port_ns[traffic->direction];
    const bool counts_at_port = *at_port_ns && record->arrived_ns - *at_port_ns <= AT_PORT_LASTS_NS;

    if (record->at_egress != leaves) {
        traffic->may_be_copy = true;
        return !counts_at_port;
    }
    if (!counts_at_port)
        timeline_drop_copies(link->timeline, traffic->direction,
                             record->arrived_ns - COPY_APART_MAX_NS);
    *at_port_ns = record->arrived_ns;
    return true;
}

/* No flow ends after its record has come. */
static void set_times(const struct export_record *record, struct link_traffic *traffic)
{
    const int64_t now_ns = record->arrived_ns, oldest_ns = MAX_OF(now_ns - AGE_MAX_NS, 0);
    const int64_t duration_ns = MAX_OF(record->end_ns - record->start_ns, 0);

    traffic->arrived_ns = now_ns;
    traffic->end_ns = record->end_ns < oldest_ns ? now_ns : MIN_OF(record->end_ns, now_ns);
    traffic->start_ns =
        duration_ns > traffic->end_ns - oldest_ns ? traffic->end_ns : traffic->end_ns - duration_ns;
}

/* Volumes */

/* Only the mean size is known, so this is the most that sizes in the usual range allow. */
static double sum_of_squares(const struct volume *seen, unsigned header_bytes)
{
    const double mean = (double)seen->bytes / (double)seen->packets;
    const double spread =
        (FULL_PACKET_BYTES + header_bytes - mean) * (mean - SMALL_PACKET_BYTES - header_bytes);

    return (double)seen->packets * (mean * mean + (seen->packets > 1 && spread > 0 ? spread : 0));
}

static uint64_t scale_count(uint64_t count, double rate)
{
    return (uint64_t)llrint((double)count * rate);
}

static void scale_and_add(struct export_link *link, const struct export_record *record,
                          struct link_traffic *traffic)
{
    const double rate = record->rate > 0 ? record->rate : link->exporter.sampling_rate;
    const struct volume seen = traffic->volume;

    if ((double)MAX_OF(seen.bytes, seen.packets) * MAX_OF(rate, 1) > RECORD_BYTES_MAX) {
        timeline_add_loss(link->timeline,
                          &(struct lost_exports){EXPORT_BAD_DATAGRAMS, 1, record->arrived_ns,
                                                 record->arrived_ns});
        return;
    }
    traffic->unscaled = record->sampled && rate == 0;
    traffic->one_in = rate > 1 ? (uint32_t)ceil(rate) : 1;
    if (rate > 1)
        traffic->volume =
            (struct volume){scale_count(seen.bytes, rate), scale_count(seen.ip_bytes, rate),
                            scale_count(seen.packets, rate),
                            rate * (rate - 1) * sum_of_squares(&seen, link->exporter.header_bytes)};
    set_times(record, traffic);
    timeline_add(link->timeline, traffic);
}

static void add_frame(struct export_link *link, const struct export_record *record,
                      struct link_traffic *traffic)
{
    struct packet frame = record->frame;
    struct flow_path tunnel;
    struct parsed parsed;
    char text[REASON_TEXT_SIZE];

    if (!frame.wire_bytes) {
        frame.wire_bytes = frame.captured_bytes;
        frame.wire_bytes = MAX_OF(parse_stated_bytes(&link->parser, record->link_type, &frame),
                                  frame.captured_bytes);
    }
    parse_packet(&link->parser, record->link_type, &frame, &parsed);
    traffic->volume = (struct volume){.bytes = frame.wire_bytes, .packets = 1};
    if (parsed.verdict == VERDICT_FLOW) {
        tunnel.tunnel = parsed.tunnel;
        tunnel.tunnel_id = parsed.tunnel_id;
        memcpy(tunnel.outer, parsed.outer, sizeof tunnel.outer);
        memcpy(traffic->port, parsed.port, sizeof traffic->port);
        traffic->addr = parsed.addr;
        traffic->tunnel = parsed.tunnel ? &tunnel : NULL;
        traffic->vlan = parsed.vlan;
        traffic->proto = parsed.proto;
        traffic->tcp_flags = parsed.tcp_flags;
        traffic->encrypted = parsed.encrypted;
        traffic->volume.ip_bytes = parsed.ip_bytes;
    } else {
        traffic->tally_kind = parsed.verdict == VERDICT_NON_IP ? TALLY_NON_IP : TALLY_MALFORMED;
        traffic->label = names_add(link->names, reason_label(parsed.reason, text));
    }
    scale_and_add(link, record, traffic);
    traffic->addr = NULL;
    traffic->tunnel = NULL;
}

/* ICMP's type and code may sit in a port. A batch has no place for bytes without packets. */
static void add_flow(struct export_link *link, const struct export_record *record,
                     struct link_traffic *traffic)
{
    const uint8_t proto = record->proto;
    const uint64_t most = (uint64_t)RECORD_BYTES_MAX * 2;
    const uint64_t stated = MIN_OF(record->ip_bytes ?: record->link_bytes, most);
    const uint64_t packets =
        MIN_OF(record->packets, most) ?: (stated + FULL_PACKET_BYTES - 1) / FULL_PACKET_BYTES;
    const uint64_t headers = packets * link->exporter.header_bytes;
    const uint64_t ip_bytes = record->ip_bytes ? stated : stated - MIN_OF(stated, headers);

    if (proto == IPPROTO_TCP || proto == IPPROTO_UDP || proto == IPPROTO_SCTP)
        memcpy(traffic->port, record->port, sizeof traffic->port);
    traffic->addr = record->has_addresses ? record->addr : NULL;
    traffic->vlan = record->vlan[traffic->direction == DIRECTION_OUT] ?: VLAN_NONE;
    traffic->proto = proto;
    traffic->tcp_flags = proto == IPPROTO_TCP ? record->tcp_flags : 0;
    traffic->encrypted = proto == IPPROTO_ESP;
    traffic->volume = (struct volume){ip_bytes + headers, ip_bytes, packets, 0};
    if (!record->has_addresses) {
        traffic->tally_kind = TALLY_NON_IP;
        traffic->label = names_add(link->names, "record without addresses");
    }
    scale_and_add(link, record, traffic);
}

void export_link_add(struct export_link *link, const struct export_record *record)
{
    static const struct link_traffic blank;
    struct link_traffic traffic = blank;

    if (!(record->frame.data || record->packets || record->ip_bytes || record->link_bytes) ||
        !place(link, record, &traffic))
        return;
    if (record->frame.data)
        add_frame(link, record, &traffic);
    else
        add_flow(link, record, &traffic);
}

/* Counters */

/* A link of several ports has a reading when each has reported, at the mean of their times. */
static struct counter_record sum_ports(const struct export_link *link)
{
    const size_t count = link->exporter.interface_count;
    struct counter_record sum = {.time_ns = link->ports->time_ns, .flags = COUNTER_HAS_DISCARDS};

    for (const struct port_counters *port = link->ports; port < link->ports + count; port++) {
        sum.time_ns += (port->time_ns - link->ports->time_ns) / (int64_t)count;
        sum.in_octets += port->in_octets;
        sum.out_octets += port->out_octets;
        sum.in_discards += port->has_discards ? port->in_discards : 0;
        sum.out_discards += port->has_discards ? port->out_discards : 0;
        sum.speed_bps += port->speed_bps;
        sum.flags = port->has_discards ? sum.flags : 0;
    }
    sum.flags |= link->counters_restarted ? COUNTER_RESET : 0;
    return sum;
}

void export_link_add_counters(struct export_link *link, const struct port_counters *counters)
{
    const int at = exporter_find_interface(&link->exporter, counters->ifindex);

    if (at < 0 || !link->takes_counters)
        return;
    link->has_counters = true;
    link->counters_restarted |= counters->in_octets < link->ports[at].in_octets ||
                                counters->out_octets < link->ports[at].out_octets;
    link->ports[at] = *counters;
    link->fresh_ports |= UINT64_C(1) << at;
    if ((size_t)__builtin_popcountll(link->fresh_ports) < link->exporter.interface_count)
        return;
    timeline_add_counter(link->timeline, sum_ports(link));
    link->fresh_ports = 0;
    link->counters_restarted = false;
}
