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

/* NULL before accept() and after close(). */
static __always_inline struct mptcp_sock *mptcp_socket_of(struct sock *subflow)
{
    struct sock *sk = BPF_CORE_READ(subflow, sk_socket, sk);

    return is_mptcp_socket(sk) ? (struct mptcp_sock *)sk : NULL;
}

/* Whether payload was written to this subflow's socket since the last call. */
static __always_inline bool mptcp_was_written(struct socket_state *state, struct sock *subflow)
{
    struct mptcp_sock *mptcp = mptcp_socket_of(subflow);
    const __u32 before = state->mptcp.written_seq;

    if (!bpf_core_field_exists(mptcp->write_seq) || !mptcp)
        return false;
    state->mptcp.written_seq = BPF_CORE_READ(mptcp, write_seq);

    /* A shutdown takes a sequence number too. */
    const __u8 tcp_state = BPF_CORE_READ((struct sock *)mptcp, __sk_common.skc_state);

    return state->mptcp.written_seq != before &&
           (tcp_state == BPF_TCP_ESTABLISHED || tcp_state == BPF_TCP_CLOSE_WAIT);
}

/* What the peer has no room for waits above the subflows, which then seem to have run dry. */
static __noinline int subflow_look_up_backlog(struct socket_state *state, struct sock *subflow)
{
    struct mptcp_sock *mptcp = mptcp_socket_of(subflow);

    if (!bpf_core_field_exists(mptcp->wnd_end))
        return 0;

    const __u64 given_seq = BPF_CORE_READ(mptcp, snd_nxt);

    state->mptcp.unsent = BPF_CORE_READ(mptcp, write_seq) - given_seq;
    state->mptcp.window_room = BPF_CORE_READ(mptcp, wnd_end) - given_seq;
    return 0;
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
