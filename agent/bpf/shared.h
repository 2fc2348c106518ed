/* What the kernel programs and their loader both see: the layout of the maps. */
#pragma once

#include <linux/types.h>

/* IPv4 addresses are v4-mapped, and ports are in host order, or 0 where there are none. */
struct tuple {
    __u64 local[2], remote[2];
    __u16 local_port, remote_port;
    __u16 proto;
    __u16 echo_id; /* of a ping, as on the wire: NAT knows it by this. In no record. */
};

enum { SITE_VERSION_BITS = 32 };

struct site_key {
    __u32 length; /* of the rest, in bits */
    __u32 version;
    __u32 addr[4];
};

/* Why we take someone to own a socket, from the weakest reason to the strongest. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_KERNEL,  /* the socket is the kernel's own */
    EVIDENCE_UID,     /* older than the agent and held by nobody: only its uid is left */
    EVIDENCE_CREATOR, /* made it, or the listener that it came from */
    EVIDENCE_HOLDER,  /* had it open when the agent started */
    EVIDENCE_MOVER,   /* connected it, or sent or received through it */
    EVIDENCE_RPC,     /* made NFS calls over it */
};

/* The values of enum socket_role. */
enum side { SIDE_UNKNOWN, SIDE_CLIENT, SIDE_SERVER };

#define UID_NONE 0xffffffffU

enum { OWNER_PROGRAM_SIZE = 48, OWNER_ARGUMENTS_SIZE = 128, OWNER_CGROUPS_SIZE = 160 };

/* A process, read while it runs: it and its cgroup may be gone before user space looks. */
struct owner {
    __u64 id;  /* changes with the process, its program, its uid and its cgroup */
    __u32 pid; /* 0 without a process */
    __u32 uid; /* UID_NONE for the kernel */
    __u32 login_uid;
    __u32 arguments_size;
    char program[OWNER_PROGRAM_SIZE];
    char parent[OWNER_PROGRAM_SIZE];
    char arguments[OWNER_ARGUMENTS_SIZE]; /* from argv[1], each ended by NUL; never stored */
    char cgroups[OWNER_CGROUPS_SIZE];     /* names from the leaf upwards, each ended by NUL */
};

/* An interval's number is wall time over the interval's length. */
struct owner_key {
    __u64 interval;
    __u64 id;
};

/*
 * One owner's use of one tuple in one interval. A datagram's reader is not known when it arrives,
 * nor its tuple when it is read. So reads are booked under an empty tuple, and `socket` joins them.
 */
struct activity_key {
    struct tuple tuple;
    struct owner_key owner;
    __u64 socket; /* the cookie of a datagram socket; 0 for TCP */
};

/* What keeps a TCP sender from sending more. */
enum wait { WAIT_APPLICATION, WAIT_NETWORK, WAIT_WINDOW, WAIT_READER, WAIT_SEND_BUFFER, WAITS };

/*
 * A stall is a wait that only a packet can end, which may take minutes. User space books it from
 * the last look on. The reader who causes one is stalled too, and gets a record that names it.
 */
enum { STALL_NONE = WAIT_APPLICATION, STALL_UNREAD = WAITS };

struct health {
    __u64 wait_us[WAITS];
    __u64 retransmitted;           /* bytes */
    __u64 rtt_us_by_wait_us;       /* the sum of each wait times the round trip during it */
    __u32 last_rtt_us, min_rtt_us; /* 0: unknown */
    __u64 looked_ns;               /* wall time, up to which the waits are booked */
    __u64 stall;                   /* since then */
};

struct activity {
    __u64 first_ns, last_ns; /* wall time */
    __u64 sent, received;    /* payload */
    __u32 side;              /* enum side */
    __u16 evidence;          /* enum evidence */
    __u16 quota;             /* the one that its owner draws on, below QUOTAS */
    struct health health;
};

/*
 * All processes of one user and program, by a hash, draw on one quota of each table. It is a
 * multiple of the room that is left, so a scan that would fill a table stops at seven eighths of
 * it, a second at seven eighths of the rest, and whoever has few entries still finds room.
 */
enum { QUOTAS = 4096, QUOTA_PER_FREE_ENTRY = 7 };

static inline int quota_has_room(__u64 held, __u64 table_count, __u64 table_size)
{
    return table_count < table_size && held < QUOTA_PER_FREE_ENTRY * (table_size - table_count);
}

/* There are two sets of tables: the kernel fills one while user space empties the other. */
enum { GENERATIONS = 2 };

/* Losses are counted by interval, in a ring. */
enum { LOSS_SLOTS = 256 };
