/*
 * TCP. Payload is read off the socket's own sequence numbers, not off system calls, so sendfile,
 * splice and io_uring need nothing special, and a send that blocks is booked as it goes.
 * All but incoming packets run under the socket's lock.
 */
#pragma once

#include "agent/bpf/health.h"
#include "agent/bpf/mptcp.h"
#include "agent/bpf/tuple.h"
#include "agent/bpf/turns.h"

/* Whether the running task is the one using this socket, and a process's own descriptor it is. */
static __always_inline bool in_process_call(struct tcp_sock *tcp)
{
    return sock_of(tcp)->sk_lock.owned && sock_of(tcp)->sk_socket->file;
}

/* An NFS mount's socket has a file too, and whoever waits for a call sends everybody's. */
static __always_inline bool in_owners_call(const struct socket_state *state, struct tcp_sock *tcp)
{
    return state->evidence != EVIDENCE_KERNEL && in_process_call(tcp);
}

static __always_inline bool in_kernel_thread(void)
{
    return is_kernel_thread(current_task());
}

/* The payload read since the connection opened, modulo 2^32. */
static __always_inline __u32 read_bytes(__u32 received, __u32 unread, unsigned long flags)
{
    const bool read_fin = !unread && flags & SOCK_DONE_FLAG;

    return received - unread - read_fin;
}

static __always_inline bool connection_is_wan(struct socket_state *state, struct tcp_sock *tcp)
{
    if (state->scope == SCOPE_UNKNOWN) {
        tuple_from_socket(&state->tuple, tcp);
        state->is_subflow = state->is_subflow && is_subflow(bare_address(tcp));
        /* An accepted socket keeps its listener's backlog, even if we never saw the handshake. */
        if (!state->side && sock_of(tcp)->sk_max_ack_backlog)
            state->side = SIDE_SERVER;
        state->scope = scope_of(&state->tuple);
    }
    return state->scope == SCOPE_WAN;
}

/*
 * How far the stream has left, with the packet that is leaving now. TCP moves snd_nxt only
 * afterwards, but has already counted the packet's payload.
 */
static __always_inline __u32 departed_seq(struct socket_state *state, struct tcp_sock *tcp)
{
    const __u32 first_sent_bytes = tcp->bytes_sent - tcp->bytes_retrans;
    const __s32 size = first_sent_bytes - state->first_sent_bytes;
    const __u32 seq = tcp->snd_nxt + (size > 0 ? size : 0), written = written_seq(tcp);

    state->first_sent_bytes = first_sent_bytes;
    return seq_before(seq, written) ? seq : written;
}

/* The present owner's part of what has left since the last call. */
static __always_inline __u32 take_departed(struct socket_state *state, struct tcp_sock *tcp)
{
    const __u32 seq = departed_seq(state, tcp);

    if (state->has_turns)
        turns_depart(state, tcp, seq);
    return take_sent(state, seq);
}

/* A daemon may open a socket and give it to the kernel, as rpc.nfsd does its listener. */
static __always_inline void note_kernel_call(struct socket_state *state, struct tcp_sock *tcp)
{
    if (state->evidence != EVIDENCE_KERNEL && sock_of(tcp)->sk_socket &&
        !sock_of(tcp)->sk_socket->file && in_kernel_thread())
        hand_over_to_uid(state, UID_NONE);
}

/* A socket may connect again, elsewhere, so each SYN starts its state afresh. */
static __always_inline void tcp_connecting(struct socket_state *state, struct tcp_sock *tcp)
{
    state->scope = SCOPE_UNKNOWN;
    state->side = SIDE_CLIENT;
    state->sending = state->has_turns = false;
    state->stall = STALL_NONE;
    state->read_bytes = state->booked_jiffy = state->timed_jiffy = 0;
    if (connection_is_wan(state, tcp) && in_process_call(tcp) && !in_kernel_thread())
        hand_over(state, current_owner(state), EVIDENCE_MOVER);
}

/* Until the handshake ends, a connection's packets pass through its listener. */
static __noinline int tcp_handshake(struct socket_state *state, struct __sk_buff *skb,
                                    bool outgoing)
{
    const struct event event = {.side = SIDE_SERVER, .evidence = state->evidence};
    struct tuple tuple = {0};

    state->side = SIDE_SERVER;
    if (tuple_from_packet(&tuple, skb, outgoing) >= 0 && scope_of(&tuple) == SCOPE_WAN)
        book(&tuple, &state->owner, &event);
    return 0;
}

/*
 * No hook sees a subflow's sends and reads, so its payload counts as it leaves and as it is
 * acknowledged. Any call on the socket may push out what is queued, so a process that holds the
 * subflow's lock is taken for the sender only if the socket has just been written to.
 */
static __noinline int subflow_packet_out(struct socket_state *state, struct tcp_sock *tcp)
{
    struct sock *sk = bare_address(tcp);

    if (state_is_among(tcp, 1 << BPF_TCP_SYN_SENT))
        return 0;
    if (!state->sending) {
        state->sent_seq = tcp->snd_nxt;
        state->sending = true;
    }
    if (mptcp_was_written(state, sk) &&
        (__u32)(tcp->bytes_sent - tcp->bytes_retrans) != state->first_sent_bytes &&
        in_process_call(tcp))
        mptcp_hand_to_current(sk);
    subflow_follow(state, sk);

    const __s32 size =
        read_bytes(tcp->bytes_received, 0, sock_of(tcp)->__sk_common.skc_flags) - state->read_bytes;
    const struct event event = {.received = size, .side = state->side, .evidence = state->evidence};

    state->read_bytes += size;
    if (size > 0)
        book(&state->tuple, &state->owner, &event);
    return 0;
}

static __always_inline void tcp_packet(struct socket_state *state, struct tcp_sock *tcp,
                                       struct __sk_buff *skb, bool outgoing)
{
    if (state_is_among(tcp, 1 << BPF_TCP_LISTEN)) {
        if (state->is_subflow)
            subflow_follow(state, bare_address(tcp));
        tcp_handshake(state, skb, outgoing);
        return;
    }
    if (outgoing && state_is_among(tcp, 1 << BPF_TCP_SYN_SENT))
        tcp_connecting(state, tcp);
    if (!connection_is_wan(state, tcp))
        return;
    if (outgoing && state->is_subflow)
        subflow_packet_out(state, tcp);

    const __u32 jiffy = bpf_jiffies64();
    struct event event = {.side = state->side, .evidence = state->evidence};

    health_look(state, tcp, jiffy, false);
    if (outgoing && state->sending) {
        event.sent = take_departed(state, tcp);
        event.retransmitted = take_retransmitted(state, tcp);
    }
    if (event.sent || event.retransmitted || state->booked_jiffy != jiffy)
        state->booked_jiffy = book(&state->tuple, &state->owner, &event) ? jiffy : 0;
    if (state->was_silent || state->stall)
        health_follow_stall(state, tcp, skb, outgoing, event.sent);
}

/* The running task is about to queue payload. */
static __always_inline void tcp_sending(struct socket_state *state, struct tcp_sock *tcp)
{
    if (!state_is_among(tcp, 1 << BPF_TCP_ESTABLISHED | 1 << BPF_TCP_CLOSE_WAIT |
                                 1 << BPF_TCP_SYN_SENT | 1 << BPF_TCP_SYN_RECV) ||
        !connection_is_wan(state, tcp))
        return;
    if (!state->sending) {
        state->sent_seq = written_seq(tcp);
        state->first_sent_bytes = tcp->bytes_sent - tcp->bytes_retrans;
        state->retransmitted_bytes = tcp->bytes_retrans;
        state->sending = true;
    }
    if (in_owners_call(state, tcp)) {
        const struct owner *sender = current_owner(state);

        if (sender->id != state->owner.id && seq_before(state->sent_seq, written_seq(tcp)))
            turns_add(state, tcp, written_seq(tcp));
        hand_over(state, sender, EVIDENCE_MOVER);
    } else {
        note_kernel_call(state, tcp);
    }
    health_look(state, tcp, bpf_jiffies64(), true);
}

/* The running task has taken payload. */
static __always_inline void tcp_received(struct socket_state *state, struct tcp_sock *tcp)
{
    const __s32 size = read_bytes(tcp->bytes_received, tcp->rcv_nxt - tcp->copied_seq,
                                  sock_of(tcp)->__sk_common.skc_flags) -
                       state->read_bytes;

    if (!size || !connection_is_wan(state, tcp))
        return;
    state->read_bytes += size;
    if (size < 0)
        return;
    note_kernel_call(state, tcp);

    struct event event = {.received = size, .side = state->side, .evidence = state->evidence};
    const struct owner *reader = &state->owner;

    if (in_owners_call(state, tcp)) {
        reader = current_owner(state);
        event.evidence = EVIDENCE_MOVER;
        /* While a sender's bytes wait in the buffer, the packets to come are still theirs. */
        if (tcp->write_seq == tcp->snd_una)
            hand_over(state, reader, EVIDENCE_MOVER);
    }
    book(&state->tuple, reader, &event);
}
