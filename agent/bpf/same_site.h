/*
 * Most of a host's packets never leave its site, so each hook first asks a cache of address pairs
 * that are known not to. Asking takes a few loads and no call. An entry is one word, so it is never
 * torn. User space empties the cache when the sites change.
 */
#pragma once

#include "agent/bpf/maps.h"

enum { ETHERTYPE_IPV4 = 0x0800, ETHERTYPE_IPV6 = 0x86dd, SAME_SITE_SLOT_BITS = 12 };

/* Secret, so that nobody can pick a remote address whose hash is that of a near one. */
const volatile __u64 same_site_seed;

__u64 same_site_pairs[1 << SAME_SITE_SLOT_BITS];

static __always_inline void map_ipv4(__u64 addr[2], __u32 ipv4)
{
    addr[0] = 0;
    addr[1] = bpf_cpu_to_be64(0xffffULL << 32 | bpf_ntohl(ipv4));
}

/* Two IPv4 addresses fit an entry as they are. Inverted, they never match an empty one. */
static __always_inline __u64 ipv4_pair_word(__u32 local, __u32 remote)
{
    return ~((__u64)local << 32 | remote);
}

static __always_inline bool is_ipv4(const __u64 addr[2])
{
    return !addr[0] && bpf_be64_to_cpu(addr[1]) >> 32 == 0xffff;
}

static __always_inline __u64 pair_word(const __u64 local[2], const __u64 remote[2])
{
    if (is_ipv4(local) && is_ipv4(remote))
        return ipv4_pair_word(bpf_htonl(bpf_be64_to_cpu(local[1])),
                              bpf_htonl(bpf_be64_to_cpu(remote[1])));

    const __u64 hash = hash_step(hash_step(same_site_seed, local[0]), local[1]);

    return hash_step(hash_step(hash, remote[0]), remote[1]);
}

static __always_inline __u64 *slot_of(__u64 word)
{
    return &same_site_pairs[word * 0x9e3779b97f4a7c15 >> (64 - SAME_SITE_SLOT_BITS)];
}

static __always_inline void same_site_remember(const struct tuple *tuple)
{
    const __u64 word = pair_word(tuple->local, tuple->remote);

    *slot_of(word) = word;
}

static __always_inline bool same_site_pair(const __u64 local[2], const __u64 remote[2])
{
    const __u64 word = pair_word(local, remote);

    return *slot_of(word) == word;
}

static __always_inline bool same_site_ipv4(__u32 local, __u32 remote)
{
    const __u64 word = ipv4_pair_word(local, remote);

    return *slot_of(word) == word;
}

/* These two say false where they do not know. */
static __always_inline bool same_site_packet(struct __sk_buff *skb, bool outgoing)
{
    const void *header = (void *)(long)skb->data, *end = (void *)(long)skb->data_end;

    if (skb->protocol == bpf_htons(ETHERTYPE_IPV4)) {
        const __u32 *source = header + 12, *destination = source + 1;

        return header + 20 <= end && (outgoing ? same_site_ipv4(*source, *destination)
                                               : same_site_ipv4(*destination, *source));
    }

    const __u64 *source = header + 8, *destination = source + 2;

    return skb->protocol == bpf_htons(ETHERTYPE_IPV6) && header + 40 <= end &&
           (outgoing ? same_site_pair(source, destination) : same_site_pair(destination, source));
}

static __always_inline void load_ipv6(__u64 addr[2], const struct in6_addr *from)
{
    const union {
        __u32 narrow[4];
        __u64 wide[2];
    } words = {{from->in6_u.u6_addr32[0], from->in6_u.u6_addr32[1], from->in6_u.u6_addr32[2],
                from->in6_u.u6_addr32[3]}};

    addr[0] = words.wide[0];
    addr[1] = words.wide[1];
}

static __always_inline bool same_site_connection(const struct sock *sk)
{
    const struct sock_common *common = &sk->__sk_common;
    __u64 local[2], remote[2];

    if (!bpf_core_field_exists(common->skc_v6_daddr) || common->skc_family != AF_INET6)
        return same_site_ipv4(common->skc_rcv_saddr, common->skc_daddr);
    load_ipv6(local, &common->skc_v6_rcv_saddr);
    load_ipv6(remote, &common->skc_v6_daddr);
    return same_site_pair(local, remote);
}
