/*
 * Sockets that we did not see made: the kernel's, and those older than the agent. Not every kernel
 * lets an iterator over files reach a socket's storage, so what it learns waits in a table until
 * the socket is next used. Sockets here are bare addresses.
 */
#pragma once

#include "agent/bpf/owner.h"
#include "agent/bpf/tcp.h"

enum { CGROUP_DEPTH_MAX = 32 };

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 32768);
    __type(key, __u64);
    __type(value, struct socket_state);
} held SEC(".maps");

/* Spares the tracing hooks a look-up for each socket that is not ours. */
__u64 held_count;

/* The address alone may come to be another socket's. */
static __always_inline __u64 held_key_of(struct sock *sk, __u64 inode)
{
    return hash_step(hash_step(0, (__u64)sk), inode);
}

static __always_inline __u64 held_key(struct sock *sk)
{
    return held_key_of(sk, BPF_CORE_READ(sk, sk_socket, file, f_inode, i_ino));
}

/* `sk` is a typed pointer here, and is read directly: this runs for every socket not watched. */
static __always_inline bool is_held(struct sock *sk)
{
    if (!held_count)
        return false;

    const __u64 key = held_key_of(bare_address(sk), sk->sk_socket->file->f_inode->i_ino);

    return bpf_map_lookup_elem(&held, &key);
}

static __always_inline struct cgroup *cgroup_of(struct sock *sk)
{
    struct sock_cgroup_data___packed *packed = (void *)&sk->sk_cgrp_data;

    if (bpf_core_field_exists(packed->val))
        return (struct cgroup *)BPF_CORE_READ(packed, val);
    return BPF_CORE_READ(sk, sk_cgrp_data.cgroup);
}

static __always_inline bool is_watched(struct sock *sk)
{
    const unsigned short family = BPF_CORE_READ(sk, __sk_common.skc_family);
    struct cgroup *cgroup = cgroup_of(sk);

    if (family != AF_INET && family != AF_INET6)
        return false;
    if (!confining_cgroup_id)
        return true;
    for (int depth = 0; depth < CGROUP_DEPTH_MAX && cgroup; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == confining_cgroup_id)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

/* Payload counts from now: the holder may be in the middle of a send that blocks. */
static __always_inline void note_progress(struct socket_state *state, struct sock *sk)
{
    struct tcp_sock *tcp = (struct tcp_sock *)sk;
    const __u8 tcp_state = BPF_CORE_READ(sk, __sk_common.skc_state);

    if (BPF_CORE_READ(sk, sk_protocol) != PROTO_TCP || BPF_CORE_READ(sk, sk_type) != SOCK_STREAM)
        return;
    state->read_bytes = read_bytes(BPF_CORE_READ(tcp, bytes_received),
                                   BPF_CORE_READ(tcp, rcv_nxt) - BPF_CORE_READ(tcp, copied_seq),
                                   BPF_CORE_READ(sk, __sk_common.skc_flags));
    state->sent_seq = BPF_CORE_READ(tcp, snd_nxt);
    state->first_sent_bytes = BPF_CORE_READ(tcp, bytes_sent) - BPF_CORE_READ(tcp, bytes_retrans);
    state->retransmitted_bytes = BPF_CORE_READ(tcp, bytes_retrans);
    state->timed_jiffy = 0;
    state->sending = tcp_state == BPF_TCP_ESTABLISHED || tcp_state == BPF_TCP_CLOSE_WAIT;
}

/* With the table full, a socket still has its uid, and whoever next uses it. */
static __always_inline void note_holder(struct sock *sk, struct task_struct *task, enum reach reach)
{
    static const struct socket_state blank;

    if (!is_watched(sk))
        return;

    const __u64 key = held_key(sk);
    const bool is_first = !bpf_map_update_elem(&held, &key, &blank, BPF_NOEXIST);

    if (is_first)
        __sync_fetch_and_add(&held_count, 1);
    /* Root often keeps a copy of a socket that a user's child works on. */
    if (!is_first && task->cred->uid.val == 0)
        return;

    const struct owner *holder = find_owner(task, owner_id(task), reach);
    struct socket_state *state = bpf_map_lookup_elem(&held, &key);

    if (!holder || !state)
        return;
    note_progress(state, sk);
    hand_over(state, holder, EVIDENCE_HOLDER);
    if (is_mptcp_socket(sk))
        mptcp_hand_over(sk, holder);
}

static __noinline int adopt(struct socket_state *state, struct sock *sk)
{
    const __u64 key = held_key(sk);
    const struct socket_state *noted = bpf_map_lookup_elem(&held, &key);

    if (is_subflow(sk)) {
        hand_over_to_uid(state, BPF_CORE_READ(sk, sk_uid.val));
        note_progress(state, sk);
        state->is_subflow = true;
    } else if (noted && noted->evidence) {
        bpf_probe_read_kernel(state, sizeof *state, noted);
        if (!bpf_map_delete_elem(&held, &key))
            __sync_fetch_and_add(&held_count, -1);
    } else {
        const bool is_kernel = BPF_CORE_READ_BITFIELD_PROBED(sk, sk_kern_sock);

        hand_over_to_uid(state, is_kernel ? UID_NONE : BPF_CORE_READ(sk, sk_uid.val));
    }
    state->old = true;
    state->bound = BPF_CORE_READ_BITFIELD_PROBED(sk, sk_userlocks) & SOCK_BINDPORT_LOCK;
    return 0;
}

/* After a reload, a connection that was within a site may cross the WAN, or the reverse. */
static __noinline int follow_sites(struct socket_state *state, struct sock *sk)
{
    const __u32 version = sites_version;

    if (state->tuple.proto == PROTO_TCP && state->scope != SCOPE_UNKNOWN) {
        const enum scope scope = scope_of(&state->tuple);

        if (scope == SCOPE_WAN && state->scope == SCOPE_LOCAL) {
            note_progress(state, sk);
            state->has_turns = false;
        }
        state->scope = scope;
    }
    /* Last, so that no other CPU takes the old scope for a current one. */
    *(volatile __u32 *)&state->sites_version = version;
    return 0;
}
