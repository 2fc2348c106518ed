/*
 * What a TCP sender waits for. That changes only with a packet or a send, and our hooks run just
 * before either takes effect. So the first hook in a tick of the kernel's clock sees what has held
 * the sender at every tick since the last look, and the tick's other packets cost one comparison.
 *
 * The kernel's own `busy` time will not do: it runs until all is acknowledged, so on a long path a
 * slow writer is busy throughout.
 */
#pragma once

#include "agent/bpf/mptcp.h"
#include "agent/bpf/tuple.h"

/* TCP probes and retransmits after 200 ms at the soonest. */
enum { SILENCE_MIN_NS = 100 * 1000 * 1000 };

static __always_inline struct sock *sock_of(struct tcp_sock *tcp)
{
    return &tcp->inet_conn.icsk_inet.sk;
}

static __always_inline bool state_is_among(struct tcp_sock *tcp, __u32 states)
{
    return states >> sock_of(tcp)->__sk_common.skc_state & 1;
}

/* The payload queued so far, as a sequence number. A FIN takes one too. */
static __always_inline __u32 written_seq(struct tcp_sock *tcp)
{
    return tcp->write_seq - state_is_among(tcp, 1 << BPF_TCP_FIN_WAIT1 | 1 << BPF_TCP_FIN_WAIT2 |
                                                    1 << BPF_TCP_CLOSING | 1 << BPF_TCP_LAST_ACK);
}

/* A writer sleeps until a third of the buffer is free. TCP_NOTSENT_LOWAT sets the flag too. */
static __always_inline bool writer_lacks_room(struct sock *sk)
{
    return sk->sk_socket->flags & SOCK_NOSPACE_FLAG && sk->sk_wmem_queued > sk->sk_sndbuf >> 1;
}

/* Whether it lately had nothing to send for lack of room. */
static __always_inline bool was_starved(const struct socket_state *state, struct tcp_sock *tcp)
{
    enum { ROUND_TRIPS = 4 };

    return (state->looked_jiffy - state->starved_jiffy) * jiffy_ns <
           (__u64)ROUND_TRIPS * (tcp->srtt_us >> 3) * 1000;
}

/* Such a sender is only being paced at its own rate. MPTCP never sets `app_limited`. */
static __always_inline bool keeps_running_dry(const struct socket_state *state,
                                              struct tcp_sock *tcp)
{
    if (state->is_subflow && !(sock_of(tcp)->sk_socket->flags & SOCK_NOSPACE_FLAG))
        return state->mptcp.unsent <= 0;
    return tcp->app_limited || (writer_lacks_room(sock_of(tcp)) && was_starved(state, tcp));
}

static __always_inline __s32 unsent_bytes(const struct socket_state *state, struct tcp_sock *tcp)
{
    return written_seq(tcp) - tcp->snd_nxt + state->mptcp.unsent;
}

static __always_inline __s32 room_in_window(const struct socket_state *state, struct tcp_sock *tcp)
{
    return state->mptcp.unsent > 0 ? written_seq(tcp) - tcp->snd_nxt + state->mptcp.window_room
                                   : tcp->snd_una + tcp->snd_wnd - tcp->snd_nxt;
}

/* For a sender with payload that is unsent or unacknowledged. */
static __always_inline enum wait sender_wait(struct socket_state *state, struct tcp_sock *tcp)
{
    const __s32 segment = tcp->mss_cache;
    const __s32 unsent = unsent_bytes(state, tcp), window_room = room_in_window(state, tcp);
    const __s32 in_flight = tcp->packets_out - tcp->sacked_out - tcp->lost_out + tcp->retrans_out;
    const __s64 congestion_room = (__s64)((__s32)tcp->snd_cwnd - in_flight) * segment;

    /* Pacing and segmentation offload leave up to a third of a limiting window unused. */
    const bool window_is_full = unsent > 0 && unsent > window_room &&
                                window_room < (__s32)(tcp->snd_wnd / 3) + segment &&
                                (window_room < segment || window_room < congestion_room);

    if (window_is_full && tcp->snd_wnd < tcp->max_window / 2)
        return WAIT_READER;

    /* A hole keeps an open window from moving, which is not the peer's fault. */
    if (tcp->lost_out || tcp->retrans_out)
        return WAIT_NETWORK;
    if (window_is_full)
        return WAIT_WINDOW;

    const bool lacks_room = writer_lacks_room(sock_of(tcp));

    if (unsent < segment && lacks_room)
        state->starved_jiffy = state->looked_jiffy;
    if (unsent >= segment && (congestion_room <= 0 || !keeps_running_dry(state, tcp)))
        return WAIT_NETWORK;
    return lacks_room ? WAIT_SEND_BUFFER : WAIT_APPLICATION;
}

static __always_inline void add_wait(struct health *health, struct tcp_sock *tcp, enum wait wait,
                                     __u64 wait_us)
{
    const __u32 rtt_us = tcp->srtt_us >> 3, min_rtt_us = tcp->rtt_min.s[0].v;

    if (wait < WAITS)
        __sync_fetch_and_add(&health->wait_us[wait], wait_us);
    if (!rtt_us)
        return;
    __sync_fetch_and_add(&health->rtt_us_by_wait_us, rtt_us * wait_us);
    health->last_rtt_us = rtt_us;
    if (!health->min_rtt_us || min_rtt_us < health->min_rtt_us)
        health->min_rtt_us = min_rtt_us;
}

static __always_inline bool has_queue(const struct socket_state *state, struct tcp_sock *tcp)
{
    return state->sending &&
           ((__s32)(written_seq(tcp) - tcp->snd_una) > 0 || state->mptcp.unsent > 0);
}

/*
 * Books the time since the last look. An interval counts only if the connection sends or has
 * payload queued in it, so an idle one's time waits for its next send.
 */
static __noinline int health_book(struct socket_state *state, struct tcp_sock *tcp, __u32 jiffy,
                                  bool about_to_send)
{
    if (state->is_subflow)
        subflow_look_up_backlog(state, bare_address(tcp));

    const __u64 now_ns = wall_time_ns();
    const __u32 interval = now_ns / interval_ns;
    const bool waits = has_queue(state, tcp), follows_on = interval - state->sending_interval <= 1;

    state->was_silent = (jiffy - state->looked_jiffy) * jiffy_ns > SILENCE_MIN_NS;
    state->looked_jiffy = jiffy;
    if (state_is_among(tcp, 1 << BPF_TCP_SYN_SENT | 1 << BPF_TCP_LISTEN))
        return 0;
    if (!state->timed_jiffy)
        state->timed_jiffy = jiffy;
    if (waits || about_to_send)
        state->sending_interval = interval;
    state->idle = state->sending_interval != interval;

    /* Incoming packets run without the socket's lock, so another CPU may be a tick ahead. */
    const __s32 ticks = jiffy - state->timed_jiffy;

    if (state->idle || ticks < 0)
        return 0;
    state->timed_jiffy = jiffy;

    struct activity *activity = activity_of(&state->tuple, &state->owner, 0, now_ns);
    const __u64 elapsed_ns = ticks * jiffy_ns, into_interval_ns = now_ns % interval_ns;
    const __u64 within_ns = elapsed_ns < into_interval_ns ? elapsed_ns : into_interval_ns;
    const bool was_stalled = state->stall != STALL_NONE && state->stall != STALL_UNREAD;

    if (!activity)
        return 0;
    if (waits && activity->first_ns > now_ns - within_ns)
        activity->first_ns = now_ns - within_ns;
    note_evidence(activity, state->side, state->evidence);
    add_wait(&activity->health, tcp, waits ? sender_wait(state, tcp) : WAIT_APPLICATION,
             (!was_stalled && (waits || follows_on) ? elapsed_ns : within_ns) / 1000);
    activity->health.looked_ns = now_ns;
    activity->health.stall = state->stall;
    return 0;
}

/* Call before each packet and send of a WAN connection. */
static __always_inline void health_look(struct socket_state *state, struct tcp_sock *tcp,
                                        __u32 jiffy, bool about_to_send)
{
    if (state->looked_jiffy != jiffy || (about_to_send && state->idle))
        health_book(state, tcp, jiffy, about_to_send);
}

/* With the packet that is leaving now. */
static __always_inline __u32 take_retransmitted(struct socket_state *state, struct tcp_sock *tcp)
{
    const __u32 size = (__u32)tcp->bytes_retrans - state->retransmitted_bytes;

    state->retransmitted_bytes += size;
    return size;
}

static __always_inline bool is_reset(struct __sk_buff *skb, bool outgoing)
{
    enum { FLAGS_AFTER_EIGHT_BYTES = 5, RST = 4 };
    struct tuple unused;
    const int rest = tuple_from_packet(&unused, skb, outgoing);
    __u8 flags = 0;

    return rest > 0 &&
           !bpf_skb_load_bytes(skb, skb->len - rest + FLAGS_AFTER_EIGHT_BYTES, &flags, 1) &&
           flags & RST;
}

/* Whether the connection is stalled after this packet. `sent` is its new payload. */
static __always_inline __u8 stall_after(struct socket_state *state, struct tcp_sock *tcp,
                                        struct __sk_buff *skb, bool outgoing, __u32 sent)
{
    if (is_reset(skb, outgoing))
        return STALL_NONE;

    /* With nothing left unsent, an incoming packet may be the last acknowledgement. */
    if (has_queue(state, tcp) && !sent && (outgoing || unsent_bytes(state, tcp) > 0)) {
        const enum wait wait = sender_wait(state, tcp);

        if (wait != WAIT_APPLICATION && wait != WAIT_SEND_BUFFER)
            return wait;
    }
    return tcp->rcv_wnd < tcp->advmss && tcp->rcv_nxt != tcp->copied_seq ? STALL_UNREAD
                                                                         : STALL_NONE;
}

/* Call after each packet that ends a silence or comes during a stall, which few do. */
static __noinline int health_follow_stall(struct socket_state *state, struct tcp_sock *tcp,
                                          struct __sk_buff *skb, bool outgoing, __u32 sent)
{
    const __u8 stall = stall_after(state, tcp, skb, outgoing, sent);

    state->was_silent = false;
    if (stall == STALL_NONE && state->stall == STALL_NONE)
        return 0;
    state->stall = stall;

    const __u64 now_ns = wall_time_ns();
    struct activity *activity = activity_of(&state->tuple, &state->owner, 0, now_ns);

    if (activity) {
        activity->health.looked_ns = now_ns;
        activity->health.stall = stall;
    }
    return 0;
}
