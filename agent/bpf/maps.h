/* Settings, maps, and the one way into the activity table. */
#pragma once

#include "agent/bpf/kernel.h"
#include "agent/bpf/shared.h"

/* Set before loading. */
const volatile __u64 interval_ns = 1, jiffy_ns = 1;
const volatile __u64 confining_cgroup_id; /* 0: the whole host */
const volatile __u32 activities_max = 1, owners_max = 1;

/* Written by user space. */
volatile __u64 wall_offset_ns; /* wall time less monotonic time */
volatile __u32 generation;
volatile __u32 sites_version; /* changes with a reload */

/* Read by user space. */
__u64 activity_count[GENERATIONS], owner_count[GENERATIONS];
__u32 activities_held[GENERATIONS][QUOTAS], owners_held[GENERATIONS][QUOTAS];
__u64 lost[LOSS_SLOTS];

enum { JIFFY_MAX_NS = 10 * 1000 * 1000 };

enum scope { SCOPE_UNKNOWN, SCOPE_LOCAL, SCOPE_WAN };

/*
 * Lives and dies with a socket, and an accepted one starts with a copy of its listener's. Only
 * sockets in the agent's cgroup get one, which is what confines the tracing hooks.
 */
struct socket_state {
    __u8 scope;      /* enum scope: of a TCP connection; else WAN once a datagram came from there */
    __u8 side;       /* enum side, of TCP */
    __u8 evidence;   /* enum evidence, for `owner` */
    bool sending;    /* `sent_seq` is set */
    bool has_turns;  /* earlier senders' bytes are still to leave */
    bool old;        /* it was in use before we saw it */
    bool bound;      /* it is old, and chose its port */
    bool is_subflow; /* of MPTCP, or a listener for such */
    bool idle;       /* at the last look, it had sent nothing in that interval */
    bool was_silent; /* for long, until the last look */
    __u8 stall;      /* enum wait, or STALL_UNREAD; 0 if there is none */
    __u32 sent_seq;  /* how far the sent stream is booked */
    __u32 first_sent_bytes;    /* the socket's count of payload, less repeats, at its last packet */
    __u32 read_bytes;          /* how much of the received stream is booked, modulo 2^32 */
    __u32 booked_jiffy;        /* during this tick, a packet without payload is no news */
    __u32 sites_version;       /* that `scope` goes by */
    __u32 looked_jiffy;        /* when its health was last looked at */
    __u32 timed_jiffy;         /* how far its sender's time is booked; 0 before the first look */
    __u32 starved_jiffy;       /* when it last had nothing to send for lack of room */
    __u32 sending_interval;    /* the last in which it sent payload or had some queued */
    __u32 retransmitted_bytes; /* the socket's count, as far as it is booked */
    struct {
        __u32 written_seq; /* at the subflow's last packet */
        __s32 unsent;      /* not yet given to any subflow, at the last look */
        __s32 window_room; /* for that, in the window that all subflows share */
    } mptcp;               /* of a subflow's socket */
    __u64 last_peer;       /* a hash of the last datagram's tuple and our verdict, in one word */
    struct tuple tuple;    /* of a TCP connection */
    struct owner owner;    /* in full, because a socket may outlive its process by any time */
};

struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_CLONE);
    __type(key, int);
    __type(value, struct socket_state);
} sockets SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __type(key, struct site_key);
    __type(value, __u32);
} sites SEC(".maps");

/* Saves describing a process again for each of its sockets. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, __u64);
    __type(value, struct owner);
} recent_owners SEC(".maps");

/* Who sent the first datagram, by a hash of socket and tuple. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 32768);
    __type(key, __u64);
    __type(value, __u32);
} datagram_sides SEC(".maps");

struct activity_table {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(struct activity_key));
    __uint(value_size, sizeof(struct activity));
} activities_0 SEC(".maps"), activities_1 SEC(".maps");

struct owner_table {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(struct owner_key));
    __uint(value_size, sizeof(struct owner));
} owners_0 SEC(".maps"), owners_1 SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, GENERATIONS);
    __type(key, __u32);
    __array(values, struct activity_table);
} activities SEC(".maps") = {.values = {&activities_0, &activities_1}};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, GENERATIONS);
    __type(key, __u32);
    __array(values, struct owner_table);
} owners SEC(".maps") = {.values = {&owners_0, &owners_1}};

static __always_inline __u64 wall_time_ns(void)
{
    return bpf_ktime_get_ns() + wall_offset_ns;
}

static __always_inline void count_loss(void)
{
    __sync_fetch_and_add(&lost[wall_time_ns() / interval_ns % LOSS_SLOTS], 1);
}

static __always_inline __u64 hash_step(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

static __always_inline __u32 quota_of(const struct owner *owner)
{
    const __u64 *program = (const __u64 *)owner->program;

    return hash_step(hash_step(hash_step(0, owner->uid), program[0]), program[1]) % QUOTAS;
}

/* Every activity's owner is in the same generation, so user space needs no memory of its own. */
static __always_inline bool publish_owner(__u32 set, const struct owner_key *key,
                                          const struct owner *owner)
{
    void *table = bpf_map_lookup_elem(&owners, &set);

    if (!table)
        return false;
    if (bpf_map_lookup_elem(table, key))
        return true;

    __u32 *held = &owners_held[set % GENERATIONS][quota_of(owner)];

    if (!quota_has_room(*held, owner_count[set % GENERATIONS], owners_max))
        return false;

    /* A socket's copy is torn while another CPU hands the socket over; this one never is. */
    const struct owner *recent = bpf_map_lookup_elem(&recent_owners, &key->id);

    if (bpf_map_update_elem(table, key, recent ? recent : owner, BPF_NOEXIST))
        return bpf_map_lookup_elem(table, key);
    __sync_fetch_and_add(&owner_count[set % GENERATIONS], 1);
    __sync_fetch_and_add(held, 1);
    return true;
}

/* What a hook saw. With no payload it still says that the tuple was in use, and by whom. */
struct event {
    __u64 socket;
    __u32 sent, received, retransmitted;
    __u8 side, evidence;
};

/* Finds or makes the entry. NULL, and counted as a loss, if there is no room. */
static __always_inline struct activity *
activity_of(const struct tuple *tuple, const struct owner *owner, __u64 socket, __u64 now_ns)
{
    const struct activity_key key = {*tuple, {now_ns / interval_ns, owner->id}, socket};
    __u32 set = generation % GENERATIONS;
    void *table = bpf_map_lookup_elem(&activities, &set);

    if (!table)
        return NULL;

    struct activity *activity = bpf_map_lookup_elem(table, &key);

    if (!activity) {
        const __u32 quota = quota_of(owner);
        const struct activity fresh = {.first_ns = now_ns, .last_ns = now_ns, .quota = quota};
        __u32 *held = &activities_held[set % GENERATIONS][quota];

        if (quota_has_room(*held, activity_count[set % GENERATIONS], activities_max) &&
            publish_owner(set, &key.owner, owner) &&
            !bpf_map_update_elem(table, &key, &fresh, BPF_NOEXIST)) {
            __sync_fetch_and_add(&activity_count[set % GENERATIONS], 1);
            __sync_fetch_and_add(held, 1);
        }
        activity = bpf_map_lookup_elem(table, &key);
    }
    if (!activity)
        count_loss();
    return activity;
}

static __always_inline void note_evidence(struct activity *activity, __u8 side, __u8 evidence)
{
    if (side)
        activity->side = side;
    if (evidence > activity->evidence)
        activity->evidence = evidence;
}

/* Returns whether the entry will stand for the rest of this tick of the kernel's clock. */
static __noinline bool book(const struct tuple *tuple, const struct owner *owner,
                            const struct event *event)
{
    const __u64 now_ns = wall_time_ns();
    struct activity *activity = activity_of(tuple, owner, event->socket, now_ns);

    if (!activity)
        return false;
    activity->last_ns = now_ns;
    if (event->sent)
        __sync_fetch_and_add(&activity->sent, event->sent);
    if (event->received)
        __sync_fetch_and_add(&activity->received, event->received);
    if (event->retransmitted)
        __sync_fetch_and_add(&activity->health.retransmitted, event->retransmitted);
    note_evidence(activity, event->side, event->evidence);
    return now_ns + JIFFY_MAX_NS < (now_ns / interval_ns + 1) * interval_ns;
}
