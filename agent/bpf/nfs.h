/*
 * NFS. One kernel connection carries every user's calls, so each RPC is booked to the user of its
 * credential as it completes. The running task says nothing: it is mostly a kernel worker.
 */
#pragma once

#include "agent/bpf/old.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rpc_xprt;
struct svc_xprt;

struct sock_xprt {
    struct sock *inet;
};

struct rpc_rqst {
    struct rpc_xprt *rq_xprt;
    unsigned long rq_xmit_bytes_sent, rq_reply_bytes_recvd;
};

struct rpc_message {
    const struct cred *rpc_cred;
};

struct rpc_task {
    struct rpc_message tk_msg;
    struct rpc_rqst *tk_rqstp;
};

struct svc_sock {
    struct sock *sk_sk;
};

struct svc_cred {
    kuid_t cr_uid;
};

struct xdr_buf {
    unsigned int len;
};

struct svc_rqst {
    struct svc_xprt *rq_xprt;
    struct xdr_buf rq_arg, rq_res;
    struct svc_cred rq_cred;
};

#pragma clang attribute pop

/* The process that started each call in flight, by the call's address. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 8192);
    __type(key, __u64);
    __type(value, __u64);
} rpc_callers SEC(".maps");

/* Leases are renewed with the machine's credential, a blank that would read as root's. */
static __always_inline __u32 call_uid(struct rpc_task *call)
{
    const struct cred *cred = BPF_CORE_READ(call, tk_msg.rpc_cred);

    return BPF_CORE_READ(cred, user_ns) ? BPF_CORE_READ(cred, fsuid.val) : UID_NONE;
}

/* A process may start another user's call, as when it writes back their pages. */
static __always_inline void rpc_begun(struct rpc_task *call)
{
    struct task_struct *task = current_task();
    const __u64 key = (__u64)call, id = owner_id(task);

    if (!is_kernel_thread(task) && BPF_CORE_READ(task, cred, uid.val) == call_uid(call) &&
        find_owner(task, id, REACH_OWN_MEMORY))
        bpf_map_update_elem(&rpc_callers, &key, &id, BPF_ANY);
    else
        bpf_map_delete_elem(&rpc_callers, &key);
}

static __noinline int describe_rpc_user(__u64 id, __u32 uid)
{
    struct owner *owner = draft_begin(id, uid);

    if (owner) {
        __builtin_memcpy(owner->program, "nfs", sizeof "nfs");
        draft_finish(owner);
    }
    return 0;
}

/* An owner of whom only the uid is known. */
static __always_inline const struct owner *rpc_user(__u32 uid)
{
    const __u64 id = 1ULL << 32 | uid;

    if (!bpf_map_lookup_elem(&recent_owners, &id))
        describe_rpc_user(id, uid);
    return bpf_map_lookup_elem(&recent_owners, &id);
}

/* `sk` was read as if the transport were a socket's. Only if it is does `sk` point back to it. */
static __noinline int book_rpc(struct sock *sk, void *transport, const struct owner *owner,
                               const struct event *event)
{
    struct tuple tuple;

    if (BPF_CORE_READ(sk, sk_user_data) != transport ||
        BPF_CORE_READ(sk, sk_protocol) != PROTO_TCP || !is_watched(sk))
        return 0;
    tuple_from_socket(&tuple, (struct tcp_sock *)sk);
    if (same_site_pair(tuple.local, tuple.remote) || scope_of(&tuple) != SCOPE_WAN)
        return 0;
    if (owner)
        book(&tuple, owner, event);
    else
        count_loss();
    return 0;
}

static __always_inline void rpc_answered(struct rpc_task *call)
{
    struct rpc_rqst *request = BPF_CORE_READ(call, tk_rqstp);
    struct sock_xprt *transport = (void *)BPF_CORE_READ(request, rq_xprt);
    const __u64 key = (__u64)call, *caller_id = bpf_map_lookup_elem(&rpc_callers, &key);
    const struct owner *caller = caller_id ? bpf_map_lookup_elem(&recent_owners, caller_id) : NULL;
    const struct event event = {
        .sent = BPF_CORE_READ(request, rq_xmit_bytes_sent),
        .received = BPF_CORE_READ(request, rq_reply_bytes_recvd),
        .side = SIDE_CLIENT,
        .evidence = EVIDENCE_RPC,
    };

    book_rpc(BPF_CORE_READ(transport, inet), transport, caller ? caller : rpc_user(call_uid(call)),
             &event);
}

/* The uid is the one that the client sent, before any squashing. */
static __always_inline void rpc_served(struct svc_rqst *request)
{
    struct svc_sock *transport = (void *)BPF_CORE_READ(request, rq_xprt);
    const struct event event = {
        .sent = BPF_CORE_READ(request, rq_res.len),
        .received = BPF_CORE_READ(request, rq_arg.len),
        .side = SIDE_SERVER,
        .evidence = EVIDENCE_RPC,
    };

    book_rpc(BPF_CORE_READ(transport, sk_sk), transport,
             rpc_user(BPF_CORE_READ(request, rq_cred.cr_uid.val)), &event);
}
