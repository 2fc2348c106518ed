/*
 * UDP, ICMP and the rest. One socket may talk to many peers, so tuples come from the packets.
 * A datagram leaves within its sender's system call, so there the running task is the owner.
 */
#pragma once

#include "agent/bpf/owner.h"
#include "agent/bpf/tuple.h"

/* The low bits of last_peer: an enum side, or this. */
enum { VERDICT_LOCAL = 3, VERDICT_MASK = 3 };

static __always_inline __u64 tuple_hash(const struct tuple *tuple)
{
    __u64 hash = (__u64)tuple->proto << 32 | (__u32)tuple->local_port << 16 | tuple->remote_port;

    hash = hash_step(hash_step(hash_step(hash, 0), tuple->local[0]), tuple->local[1]);
    return hash_step(hash_step(hash, tuple->remote[0]), tuple->remote[1]);
}

/* The client sent the first datagram. On an old socket, the first that we see may be an answer. */
static __always_inline enum side first_side(const struct socket_state *state,
                                            const struct bpf_sock *sk, bool outgoing)
{
    if (sk->type == SOCK_RAW)
        return !state->old && (sk->protocol == PROTO_ICMP || sk->protocol == PROTO_ICMPV6)
                   ? SIDE_CLIENT
                   : SIDE_UNKNOWN;
    if (!state->old)
        return outgoing ? SIDE_CLIENT : SIDE_SERVER;
    if (state->bound)
        return outgoing ? SIDE_UNKNOWN : SIDE_SERVER;
    return sk->state == BPF_TCP_ESTABLISHED ? SIDE_CLIENT : SIDE_UNKNOWN;
}

static __noinline __u32 remembered_side(__u64 key, __u32 first)
{
    const __u32 *known = bpf_map_lookup_elem(&datagram_sides, &key);

    if (known)
        return *known & VERDICT_MASK;
    bpf_map_update_elem(&datagram_sides, &key, &first, BPF_NOEXIST);
    return first;
}

static __always_inline __u32 peer_verdict(struct socket_state *state, const struct bpf_sock *sk,
                                          struct __sk_buff *skb, const struct tuple *tuple,
                                          bool outgoing)
{
    const __u64 peer = tuple_hash(tuple);
    const __u64 hash = hash_step(peer, sites_version) & ~(__u64)VERDICT_MASK;
    const __u64 last = *(volatile __u64 *)&state->last_peer;
    __u32 verdict = VERDICT_LOCAL;

    if ((last & ~(__u64)VERDICT_MASK) == hash)
        return last & VERDICT_MASK;
    if (scope_of(tuple) == SCOPE_WAN)
        verdict = remembered_side(hash_step(peer, bpf_get_socket_cookie(skb)),
                                  first_side(state, sk, outgoing));
    state->last_peer = hash | verdict;
    return verdict;
}

static __always_inline void datagram_packet(struct socket_state *state, const struct bpf_sock *sk,
                                            struct __sk_buff *skb, bool outgoing)
{
    const bool is_raw = sk->type == SOCK_RAW, is_kernel = state->evidence == EVIDENCE_KERNEL;
    struct tuple tuple = {0};

    /* A raw socket gets a copy of everybody's packets. */
    if (is_raw && !outgoing)
        return;

    const int payload = tuple_from_packet(&tuple, skb, outgoing);

    /* The kernel's resets and TIME_WAIT ACKs say nothing about whose connection it was. */
    if (payload < 0 || (is_kernel && tuple.proto == PROTO_TCP))
        return;

    const __u32 verdict = peer_verdict(state, sk, skb, &tuple, outgoing);

    if (verdict == VERDICT_LOCAL)
        return;

    const struct owner *owner = &state->owner;
    struct event event = {.side = verdict};

    if (!outgoing) {
        state->scope = SCOPE_WAN;
        event.received = payload;
    } else if (!is_kernel || !is_raw) { /* ICMP errors must not outweigh a user's ping */
        event.sent = payload;
    }
    /* Other types, such as SCTP's, also send from timers. */
    if (outgoing && !is_kernel && (is_raw || sk->type == SOCK_DGRAM)) {
        owner = current_owner(state);
        hand_over(state, owner, EVIDENCE_MOVER);
    }
    event.socket = bpf_get_socket_cookie(skb);
    event.evidence = state->evidence;
    book(&tuple, owner, &event);
}

static __always_inline void datagram_received(struct sock *sk, int size, int flags)
{
    if (size < 0 || flags & MSG_PEEK || !sk || sk->sk_protocol == PROTO_TCP)
        return;

    struct socket_state *state = bpf_sk_storage_get(&sockets, sk, 0, 0);

    if (!state || state->scope != SCOPE_WAN || state->evidence == EVIDENCE_KERNEL)
        return;

    const struct owner *reader = current_owner(state);
    const struct tuple unknown = {0};
    const struct event event = {
        .socket = bpf_get_socket_cookie(sk),
        .received = size,
        .evidence = EVIDENCE_MOVER,
    };

    hand_over(state, reader, EVIDENCE_MOVER);
    book(&unknown, reader, &event);
}
