/* Tuples, from a packet or a socket, and whether they cross the WAN. */
#pragma once

#include "agent/bpf/same_site.h"

enum { EXTENSION_HEADERS_MAX = 4 };

/* Loopback or link-local. */
static __always_inline bool is_unroutable(const __u64 addr[2])
{
    const __u64 high = bpf_be64_to_cpu(addr[0]), low = bpf_be64_to_cpu(addr[1]);

    if (high)
        return high >> 54 == 0xfe80 >> 6 || high >> 48 == 0xff02;
    return low == 1 || low >> 24 == 0xffff7f || low >> 16 == 0xffffa9fe;
}

static __always_inline __u32 site_of(const __u64 addr[2], __u32 version)
{
    struct site_key key = {.length = SITE_VERSION_BITS + 128, .version = version};

    __builtin_memcpy(key.addr, addr, sizeof key.addr);

    const __u32 *site = bpf_map_lookup_elem(&sites, &key);

    return site ? *site : 0;
}

/* Two addresses outside every site count as WAN: ours may be a private one behind NAT. */
static __always_inline bool stays_in_site(const struct tuple *tuple)
{
    if (is_unroutable(tuple->remote) ||
        (tuple->local[0] == tuple->remote[0] && tuple->local[1] == tuple->remote[1]))
        return true;

    const __u32 version = sites_version, site = site_of(tuple->remote, version);

    return site && site == site_of(tuple->local, version);
}

static __noinline enum scope scope_of(const struct tuple *tuple)
{
    if (!stays_in_site(tuple))
        return SCOPE_WAN;
    same_site_remember(tuple);
    return SCOPE_LOCAL;
}

/* `tcp` may be a bare address. */
static __always_inline void tuple_from_socket(struct tuple *tuple, struct tcp_sock *tcp)
{
    struct sock_common *common = &tcp->inet_conn.icsk_inet.sk.__sk_common;

    if (bpf_core_field_exists(common->skc_v6_daddr) &&
        BPF_CORE_READ(common, skc_family) == AF_INET6) {
        bpf_core_read(tuple->local, sizeof tuple->local, &common->skc_v6_rcv_saddr);
        bpf_core_read(tuple->remote, sizeof tuple->remote, &common->skc_v6_daddr);
    } else {
        map_ipv4(tuple->local, BPF_CORE_READ(common, skc_rcv_saddr));
        map_ipv4(tuple->remote, BPF_CORE_READ(common, skc_daddr));
    }
    tuple->local_port = bpf_ntohs(BPF_CORE_READ(tcp, inet_conn.icsk_inet.inet_sport));
    tuple->remote_port = bpf_ntohs(BPF_CORE_READ(common, skc_dport));
    tuple->proto = PROTO_TCP;
    tuple->echo_id = 0;
}

/* These two return the size of the IP headers, or 0 if the packet is cut. */
static __always_inline __u32 parse_ipv4(struct __sk_buff *skb, bool outgoing, struct tuple *tuple)
{
    struct {
        __u8 version_and_words, unused[8], proto, checksum[2];
        __u32 source, destination;
    } header;

    if (bpf_skb_load_bytes(skb, 0, &header, sizeof header))
        return 0;
    map_ipv4(tuple->local, outgoing ? header.source : header.destination);
    map_ipv4(tuple->remote, outgoing ? header.destination : header.source);
    tuple->proto = header.proto;
    return (header.version_and_words & 15) * 4;
}

static __always_inline __u32 parse_ipv6(struct __sk_buff *skb, bool outgoing, struct tuple *tuple)
{
    struct {
        __u8 next, extra_words;
    } link;
    __u32 size = 40;

    if (bpf_skb_load_bytes(skb, 6, &link.next, 1) ||
        bpf_skb_load_bytes(skb, outgoing ? 8 : 24, tuple->local, sizeof tuple->local) ||
        bpf_skb_load_bytes(skb, outgoing ? 24 : 8, tuple->remote, sizeof tuple->remote))
        return 0;
    for (int i = 0; i < EXTENSION_HEADERS_MAX; i++) {
        if (link.next != PROTO_HOP_BY_HOP && link.next != PROTO_ROUTING &&
            link.next != PROTO_DESTINATION)
            break;
        if (bpf_skb_load_bytes(skb, size, &link, sizeof link))
            return 0;
        size += 8 + link.extra_words * 8;
    }
    tuple->proto = link.next;
    return size;
}

static __always_inline __u16 parse_echo_id(struct __sk_buff *skb, __u32 offset)
{
    struct {
        __u8 type, code;
        __u16 checksum, id;
    } header;

    if (bpf_skb_load_bytes(skb, offset, &header, sizeof header))
        return 0;
    return header.type == ICMP_ECHO || header.type == ICMP_ECHO_REPLY ||
                   header.type == ICMPV6_ECHO || header.type == ICMPV6_ECHO_REPLY
               ? header.id
               : 0;
}

/*
 * Returns the bytes behind the IP headers and eight more (all of a UDP or ICMP header), or -1.
 * Cgroup hooks run before fragmentation and after reassembly, so the ports are always there.
 */
static __noinline int tuple_from_packet(struct tuple *tuple, struct __sk_buff *skb, bool outgoing)
{
    __u32 size = 0;
    __u16 ports[2] = {0};

    if (skb->protocol == bpf_htons(ETHERTYPE_IPV4))
        size = parse_ipv4(skb, outgoing, tuple);
    else if (skb->protocol == bpf_htons(ETHERTYPE_IPV6))
        size = parse_ipv6(skb, outgoing, tuple);
    if (!size)
        return -1;

    const bool has_ports = tuple->proto == PROTO_TCP || tuple->proto == PROTO_UDP ||
                           tuple->proto == PROTO_SCTP || tuple->proto == PROTO_UDPLITE;

    if (has_ports && bpf_skb_load_bytes(skb, size, ports, sizeof ports))
        return -1;
    if (tuple->proto == PROTO_ICMP || tuple->proto == PROTO_ICMPV6)
        tuple->echo_id = parse_echo_id(skb, size);
    tuple->local_port = bpf_ntohs(outgoing ? ports[0] : ports[1]);
    tuple->remote_port = bpf_ntohs(outgoing ? ports[1] : ports[0]);
    return skb->len > size + 8 ? skb->len - size - 8 : 0;
}
