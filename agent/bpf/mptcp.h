/*
 * MPTCP. A process holds one socket, which has no packets. Those belong to its subflows, TCP
 * sockets that the kernel makes for it. All have the same inode number, so by that number the
 * socket leaves word of its owner for the subflows. Sockets here are bare addresses.
 */
#pragma once

#include "agent/bpf/owner.h"

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 2048);
    __type(key, __u64);
    __type(value, struct owner);
} mptcp_owners SEC(".maps");

static __always_inline bool is_mptcp_socket(struct sock *sk)
{
    return BPF_CORE_READ(sk, sk_protocol) == PROTO_MPTCP;
}

/* Not what an MPTCP listener accepts from a plain TCP client: that is an ordinary socket. */
static __always_inline bool is_subflow(struct sock *sk)
{
    struct tcp_sock *tcp = (struct tcp_sock *)sk;

    return bpf_core_field_exists(tcp->is_mptcp) && BPF_CORE_READ(sk, sk_protocol) == PROTO_TCP &&
           BPF_CORE_READ(sk, sk_type) == SOCK_STREAM &&
           BPF_CORE_READ_BITFIELD_PROBED(tcp, is_mptcp);
}

/* 0 before accept() and after close(). */
static __always_inline __u64 inode_number(struct sock *sk)
{
    struct socket_alloc *socket = (struct socket_alloc *)BPF_CORE_READ(sk, sk_socket);

    return BPF_CORE_READ(socket, vfs_inode.i_ino);
}

/* `sk` is the socket or one of its subflows. */
static __noinline int mptcp_hand_over(struct sock *sk, const struct owner *owner)
{
    const __u64 inode = inode_number(sk);
    const struct owner *known = bpf_map_lookup_elem(&mptcp_owners, &inode);

    if (inode && (!known || known->id != owner->id))
        bpf_map_update_elem(&mptcp_owners, &inode, owner, BPF_ANY);
    return 0;
}

static __always_inline void mptcp_hand_to_current(struct sock *sk)
{
    struct task_struct *task = current_task();
    const struct owner *owner =
        is_kernel_thread(task) ? NULL : find_owner(task, owner_id(task), REACH_OWN_MEMORY);

    if (owner)
        mptcp_hand_over(sk, owner);
}

/* Without word, a subflow keeps the owner that it has: at first, its listener's. */
static __noinline int subflow_follow(struct socket_state *state, struct sock *sk)
{
    const __u64 inode = inode_number(sk);
    const struct owner *owner = bpf_map_lookup_elem(&mptcp_owners, &inode);

    if (owner && owner->id != state->owner.id)
        hand_over(state, owner, EVIDENCE_CREATOR);
    return 0;
}
