/*
 * The few kernel fields that the programs read. libbpf finds their offsets in the running kernel's
 * BTF by name, so neither their order nor the machine that compiled them matters.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum { AF_INET = 2, AF_INET6 = 10 };
enum { SOCK_STREAM = 1, SOCK_DGRAM = 2, SOCK_RAW = 3 };
enum {
    PROTO_HOP_BY_HOP = 0,
    PROTO_ICMP = 1,
    PROTO_TCP = 6,
    PROTO_UDP = 17,
    PROTO_ROUTING = 43,
    PROTO_ICMPV6 = 58,
    PROTO_DESTINATION = 60,
    PROTO_SCTP = 132,
    PROTO_UDPLITE = 136,
    PROTO_MPTCP = 262,
};
enum { ICMP_ECHO_REPLY = 0, ICMP_ECHO = 8, ICMPV6_ECHO = 128, ICMPV6_ECHO_REPLY = 129 };
enum { SOCK_DONE_FLAG = 1 << 1, SOCK_BINDPORT_LOCK = 8, PF_KTHREAD = 0x00200000, MSG_PEEK = 2 };
enum { SOCK_NOSPACE_FLAG = 1 << 2 };
enum { S_IFMT = 0170000, S_IFSOCK = 0140000 };

/* libbpf puts in the running kernel's values. */
enum cgroup_subsys_id { cpuset_cgrp_id, freezer_cgrp_id };

typedef struct {
    __u32 val;
} kuid_t;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
    const char *name;
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
    __u64 serial_nr;
};

struct cgroup_root {
    int hierarchy_id;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct qstr d_name;
};

struct path {
    struct dentry *dentry;
};

struct inode {
    unsigned short i_mode;
    unsigned long i_ino;
};

struct file {
    struct inode *f_inode;
    struct path f_path;
    void *private_data;
};

struct mm_struct {
    unsigned long arg_start, arg_end;
    struct file *exe_file;
};

struct cred {
    kuid_t uid, fsuid;
    struct user_namespace *user_ns;
};

struct task_struct {
    unsigned int flags;
    int tgid;
    struct task_struct *group_leader, *real_parent;
    __u64 start_time, self_exec_id;
    const struct cred *cred;
    kuid_t loginuid;
    struct mm_struct *mm;
    struct css_set *cgroups;
};

struct in6_addr {
    union {
        __u32 u6_addr32[4];
    } in6_u;
};

struct sock_common {
    __u32 skc_daddr, skc_rcv_saddr;
    __u16 skc_dport, skc_num;
    unsigned short skc_family;
    unsigned char skc_state;
    struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
    unsigned long skc_flags;
};

struct sock_cgroup_data {
    struct cgroup *cgroup;
};

/* Before Linux 5.15. With the lowest bit set, it holds cgroup v1's classes instead. */
struct sock_cgroup_data___packed {
    __u64 val;
};

struct socket {
    unsigned long flags;
    struct file *file;
    struct sock *sk;
};

struct socket_alloc {
    struct socket socket;
    struct inode vfs_inode;
};

struct sock {
    struct sock_common __sk_common;
    struct {
        int owned;
    } sk_lock;
    struct socket *sk_socket;
    __u8 sk_kern_sock : 1;
    __u8 sk_userlocks : 4;
    __u16 sk_protocol, sk_type;
    __u32 sk_max_ack_backlog;
    int sk_sndbuf, sk_wmem_queued;
    kuid_t sk_uid;
    void *sk_user_data;
    struct sock_cgroup_data sk_cgrp_data;
};

struct inet_sock {
    struct sock sk;
    __u16 inet_sport;
};

struct inet_connection_sock {
    struct inet_sock icsk_inet;
};

struct minmax_sample {
    __u32 v;
};

struct minmax {
    struct minmax_sample s[3];
};

struct tcp_sock {
    struct inet_connection_sock inet_conn;
    __u32 rcv_nxt, copied_seq, snd_una, snd_nxt, write_seq;
    __u8 is_mptcp : 1;
    __u64 bytes_received, bytes_sent, bytes_retrans;
    __u32 mss_cache, snd_wnd, max_window, snd_cwnd, app_limited, rcv_wnd;
    __u32 packets_out, sacked_out, lost_out, retrans_out;
    __u16 advmss;
    __u32 srtt_us; /* eight times the value */
    struct minmax rtt_min;
};

struct mptcp_sock {
    __u64 write_seq, snd_nxt, wnd_end;
};

struct bpf_iter__task_file {
    struct task_struct *task;
    struct file *file;
};

#pragma clang attribute pop

/* The verifier allows no arithmetic on a typed pointer, but does on a copy made by a helper. */
static __always_inline void *bare_address(void *typed)
{
    void *address;

    bpf_probe_read_kernel(&address, sizeof address, &typed);
    return address;
}
