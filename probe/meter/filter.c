#include "probe/meter/filter.h"

#include <pcap/pcap.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/memory.h"

enum { SNAP_BYTES = 262144, NO_LINK_TYPE = -1 };

/* Files hold LINKTYPE_ values; libpcap's compiler takes DLT_ values, and a few of them differ. */
static const struct {
    uint32_t link_type;
    int dlt;
} link_types[] = {
    {LINK_TYPE_ETHERNET, DLT_EN10MB},
    {LINK_TYPE_NULL, DLT_NULL},
    {LINK_TYPE_PPP, DLT_PPP},
    {LINK_TYPE_OLD_RAW_IP, DLT_RAW},
    {LINK_TYPE_OPENBSD_RAW_IP, DLT_RAW},
    {LINK_TYPE_PPP_HDLC, DLT_PPP_SERIAL},
    {LINK_TYPE_PPPOE, DLT_PPP_ETHER},
    {LINK_TYPE_RAW_IP, DLT_RAW},
    {LINK_TYPE_CISCO_HDLC, DLT_C_HDLC},
    {LINK_TYPE_LOOP, DLT_LOOP},
    {LINK_TYPE_SLL, DLT_LINUX_SLL},
    {LINK_TYPE_IPV4, DLT_IPV4},
    {LINK_TYPE_IPV6, DLT_IPV6},
    {LINK_TYPE_SLL2, DLT_LINUX_SLL2},
};

struct filter {
    struct bpf_program programs[COUNT_OF(link_types)]; /* empty where it did not compile */
    _Atomic int64_t refused_link_type;
};

static int compile(const char *expression, int dlt, struct bpf_program *program, struct error *err)
{
    pcap_t *pcap = pcap_open_dead(dlt, SNAP_BYTES);
    int result = 0;

    if (!pcap)
        return error_set(err, "filter '%s': out of memory", expression);
    if (pcap_compile(pcap, program, expression, 1, PCAP_NETMASK_UNKNOWN))
        result =
            error_set(err, "filter '%s': %s; see pcap-filter(7)", expression, pcap_geterr(pcap));
    pcap_close(pcap);
    return result;
}

struct filter *filter_new(const char *expression, struct error *err)
{
    struct filter *filter = memory_alloc(1, sizeof *filter);

    filter->refused_link_type = NO_LINK_TYPE;
    for (size_t i = 0; i < COUNT_OF(link_types); i++) {
        if (compile(expression, link_types[i].dlt, &filter->programs[i], err) &&
            link_types[i].link_type == LINK_TYPE_ETHERNET) {
            filter_free(filter);
            return NULL;
        }
    }
    return filter;
}

void filter_free(struct filter *filter)
{
    if (!filter)
        return;
    for (size_t i = 0; i < COUNT_OF(link_types); i++)
        pcap_freecode(&filter->programs[i]);
    free(filter);
}

static const struct bpf_insn *find_program(const struct filter *filter, uint32_t link_type)
{
    for (size_t i = 0; i < COUNT_OF(link_types); i++)
        if (link_types[i].link_type == link_type)
            return filter->programs[i].bf_insns;
    return NULL;
}

uint32_t filter_apply(struct filter *filter, const struct burst *burst, struct packet *kept)
{
    const struct bpf_insn *program = find_program(filter, burst->link_type);
    uint32_t count = 0;

    if (!program) {
        filter->refused_link_type = burst->link_type;
        return 0;
    }
    for (uint32_t i = 0; i < burst->count; i++) {
        const struct packet *packet = &burst->packets[i];

        if (bpf_filter(program, packet->data, packet->wire_bytes, packet->captured_bytes))
            kept[count++] = *packet;
    }
    return count;
}

int filter_check(const struct filter *filter, struct error *err)
{
    const long long link_type = filter->refused_link_type;

    if (link_type == NO_LINK_TYPE)
        return 0;
    return error_set(err,
                     "the filter cannot match frames of link type %lld, so none of them was "
                     "counted; filter by IP fields, or not at all",
                     link_type);
}
