/*
 * The agent's hooks. They count in place, by tuple, owner and interval: there is no stream of
 * events to fall behind. They only watch; every packet and socket is let through.
 * Where kernels differ, a job has several programs, and agent/hooks.c picks among them.
 */
#include "agent/bpf/datagram.h"
#include "agent/bpf/nfs.h"
#include "agent/bpf/old.h"
#include "agent/bpf/tcp.h"

enum { ALLOW = 1 };

/* The kernel keeps the helpers that read its memory for programs under a compatible licence. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";

SEC("cgroup/sock_create")
int socket_created(struct bpf_sock *sk)
{
    struct socket_state *state = bpf_sk_storage_get(&sockets, sk, 0, BPF_SK_STORAGE_GET_F_CREATE);

    if (!state)
        return ALLOW;
    hand_over(state, current_owner(state), EVIDENCE_CREATOR);
    if (sk->protocol == PROTO_MPTCP)
        mptcp_hand_over(bare_address(sk), &state->owner);
    return ALLOW;
}

static __always_inline int packet(struct __sk_buff *skb, bool outgoing)
{
    struct bpf_sock *sk = skb->sk;

    /* A SYN must be seen wherever it goes: the socket's last connection may have been afar. */
    if (!sk || (same_site_packet(skb, outgoing) && sk->state != BPF_TCP_SYN_SENT) ||
        !(sk = bpf_sk_fullsock(sk)))
        return ALLOW;

    struct socket_state *state = bpf_sk_storage_get(&sockets, sk, 0, BPF_SK_STORAGE_GET_F_CREATE);

    if (!state) {
        count_loss();
        return ALLOW;
    }
    if (state->sites_version != sites_version)
        follow_sites(state, bare_address(sk));
    /* The commonest WAN packet: its connection has its entry, and its payload counts when read. */
    if (!outgoing && !state->stall && state->booked_jiffy &&
        state->booked_jiffy == (__u32)bpf_jiffies64())
        return ALLOW;
    if (state->scope == SCOPE_LOCAL && sk->state == BPF_TCP_ESTABLISHED) {
        same_site_remember(&state->tuple);
        return ALLOW;
    }
    if (state->evidence == EVIDENCE_NONE)
        adopt(state, bare_address(sk));

    struct tcp_sock *tcp = sk->type == SOCK_STREAM ? bpf_skc_to_tcp_sock(sk) : NULL;

    if (tcp)
        tcp_packet(state, tcp, skb, outgoing);
    else
        datagram_packet(state, sk, skb, outgoing);
    return ALLOW;
}

SEC("cgroup_skb/egress")
int packet_out(struct __sk_buff *skb)
{
    return packet(skb, true);
}

SEC("cgroup_skb/ingress")
int packet_in(struct __sk_buff *skb)
{
    return packet(skb, false);
}

/* Tracing programs get their hook's arguments as an array of words. */
static __always_inline int stream_call(__u64 *arguments, bool sending)
{
    struct sock *sk = (struct sock *)arguments[0];

    if (!sk || same_site_connection(sk))
        return 0;

    struct socket_state *state = bpf_sk_storage_get(&sockets, sk, 0, 0);

    /* An old socket may be used before its next packet. */
    if (!state && is_held(sk) &&
        (state = bpf_sk_storage_get(&sockets, sk, 0, BPF_SK_STORAGE_GET_F_CREATE)))
        adopt(state, bare_address(sk));
    if (state && state->sites_version != sites_version)
        follow_sites(state, bare_address(sk));
    if (!state || state->scope == SCOPE_LOCAL)
        return 0;

    struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);

    if (tcp && sending)
        tcp_sending(state, tcp);
    else if (tcp)
        tcp_received(state, tcp);
    return 0;
}

SEC("tp_btf/tcp_sendmsg_locked")
int stream_send(__u64 *arguments)
{
    return stream_call(arguments, true);
}

SEC("fentry/tcp_sendmsg_locked")
int stream_send_entry(__u64 *arguments)
{
    return stream_call(arguments, true);
}

/* Before Linux 6.5, sendfile and splice went round sendmsg. */
SEC("fentry/do_tcp_sendpages")
int stream_pages_entry(__u64 *arguments)
{
    return stream_call(arguments, true);
}

/* Fires after every way of reading, splice and zero-copy too. */
SEC("tp_btf/tcp_rcv_space_adjust")
int stream_read(__u64 *arguments)
{
    return stream_call(arguments, false);
}

static __always_inline void socket_read(struct sock *sk, int size, int flags)
{
    if (!sk || sk->sk_protocol != PROTO_MPTCP)
        datagram_received(sk, size, flags);
    else if (size > 0 && !same_site_connection(sk) && is_watched(bare_address(sk)))
        mptcp_hand_to_current(bare_address(sk));
}

SEC("tp_btf/sock_recv_length")
int datagram_read(__u64 *arguments)
{
    socket_read((struct sock *)arguments[0], arguments[1], arguments[2]);
    return 0;
}

/* (socket, message, size, flags), then the result. */
static __always_inline int recvmsg_returned(__u64 *arguments)
{
    socket_read(((struct socket *)arguments[0])->sk, arguments[4], arguments[3]);
    return 0;
}

SEC("fexit/inet_recvmsg")
int datagram_read_exit4(__u64 *arguments)
{
    return recvmsg_returned(arguments);
}

SEC("fexit/inet6_recvmsg")
int datagram_read_exit6(__u64 *arguments)
{
    return recvmsg_returned(arguments);
}

SEC("tp_btf/rpc_task_begin")
int nfs_call_begun(__u64 *arguments)
{
    rpc_begun(bare_address((void *)arguments[0]));
    return 0;
}

SEC("tp_btf/rpc_stats_latency")
int nfs_call_answered(__u64 *arguments)
{
    rpc_answered(bare_address((void *)arguments[0]));
    return 0;
}

SEC("tp_btf/svc_stats_latency")
int nfs_call_served(__u64 *arguments)
{
    rpc_served(bare_address((void *)arguments[0]));
    return 0;
}

static __always_inline void note_open_file(struct bpf_iter__task_file *context, enum reach reach)
{
    struct task_struct *task = context->task;
    struct file *file = context->file;

    if (!task || !file || (file->f_inode->i_mode & S_IFMT) != S_IFSOCK)
        return;

    struct socket *socket = BPF_CORE_READ(file, private_data);

    note_holder(BPF_CORE_READ(socket, sk), task, reach);
}

/* Runs once, at start, over every open file. It may sleep, to read other tasks' arguments. */
SEC("iter.s/task_file")
int find_holders(struct bpf_iter__task_file *context)
{
    note_open_file(context, REACH_OTHERS_MEMORY);
    return 0;
}

/* Before Linux 5.18, no iterator may. */
SEC("iter/task_file")
int find_holders_awake(struct bpf_iter__task_file *context)
{
    note_open_file(context, REACH_NO_MEMORY);
    return 0;
}
