/*
 * Sent payload counts when it leaves, not when it is queued: a send buffer can take many intervals
 * to drain. So a socket that changes hands remembers whose bytes lie ahead of the new owner's.
 */
#pragma once

#include "agent/bpf/maps.h"

enum { TURNS_MAX = 16 };

/* A ring of earlier senders. Few sockets ever need one, so it is not part of their state. */
struct turns {
    __u32 first, end;
    struct turn {
        __u64 owner_id;
        __u32 end_seq;
    } ring[TURNS_MAX];
};

struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct turns);
} socket_turns SEC(".maps");

static __always_inline bool seq_before(__u32 a, __u32 b)
{
    return (__s32)(a - b) < 0;
}

/* Marks the stream as booked up to `seq`, and returns how much of that is new. */
static __always_inline __u32 take_sent(struct socket_state *state, __u32 seq)
{
    const __u32 size = seq_before(state->sent_seq, seq) ? seq - state->sent_seq : 0;

    state->sent_seq += size;
    return size;
}

/* Books the stream up to `seq` to this owner, or as lost if there is none. */
static __always_inline void book_sent(struct socket_state *state, const struct owner *owner,
                                      __u32 seq)
{
    const struct event event = {
        .sent = take_sent(state, seq),
        .side = state->side,
        .evidence = EVIDENCE_MOVER,
    };

    if (!owner)
        count_loss();
    else if (event.sent)
        book(&state->tuple, owner, &event);
}

/* Books the oldest turn as far as `seq`, and drops it if that is all of it. */
static __noinline int book_turn(struct socket_state *state, struct turns *turns, __u32 seq)
{
    const struct turn *turn = &turns->ring[turns->first % TURNS_MAX];
    const struct owner *owner = bpf_map_lookup_elem(&recent_owners, &turn->owner_id);

    if (!seq_before(seq, turn->end_seq)) {
        seq = turn->end_seq;
        state->has_turns = ++turns->first != turns->end;
    }
    book_sent(state, owner, seq);
    return 0;
}

/* The stream has left as far as `seq`. Books the part that was earlier senders'. */
static __always_inline void turns_depart(struct socket_state *state, struct tcp_sock *tcp,
                                         __u32 seq)
{
    struct turns *turns = bpf_sk_storage_get(&socket_turns, tcp, 0, 0);

    for (int i = 0; turns && i < TURNS_MAX && state->has_turns && seq_before(state->sent_seq, seq);
         i++)
        book_turn(state, turns, seq);
}

/* The owner's turn ends at `seq`. What finds no room is booked now, before it leaves. */
static __always_inline void turns_add(struct socket_state *state, struct tcp_sock *tcp, __u32 seq)
{
    struct turns *turns = bpf_sk_storage_get(&socket_turns, tcp, 0, BPF_SK_STORAGE_GET_F_CREATE);

    if (!turns) {
        book_sent(state, &state->owner, seq);
        return;
    }
    if (!state->has_turns)
        turns->first = turns->end;
    if (turns->end - turns->first == TURNS_MAX)
        book_turn(state, turns, seq);
    bpf_map_update_elem(&recent_owners, &state->owner.id, &state->owner, BPF_NOEXIST);
    turns->ring[turns->end++ % TURNS_MAX] = (struct turn){state->owner.id, seq};
    state->has_turns = true;
}
