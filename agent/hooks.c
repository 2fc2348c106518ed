#include "agent/hooks.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "common/memory.h"

enum hook_kind { HOOK_CGROUP, HOOK_TRACEPOINT, HOOK_TRAMPOLINE, HOOK_ITERATOR, HOOK_NFS };

#define NO_SENDERS "TCP bytes go to whoever last connected or read, not to the sender"
#define NO_READERS "datagrams go to whoever last sent on the socket, not to the reader"

/* In the order of attaching: packets come last, so that the first already finds its owner. */
static const struct hook {
    const char *program;
    enum hook_kind kind;
    const char *needs;   /* a name in the kernel's BTF */
    const char *unless;  /* a program above that does the same job better */
    const char *without; /* what is lost; NULL if the agent cannot run */
    bool retired;        /* newer kernels neither have nor need it */
} hook_table[] = {
    {"stream_send", HOOK_TRACEPOINT, "btf_trace_tcp_sendmsg_locked", NULL, NO_SENDERS, false},
    {"stream_send_entry", HOOK_TRAMPOLINE, "tcp_sendmsg_locked", "stream_send", NO_SENDERS, false},
    {"stream_pages_entry", HOOK_TRAMPOLINE, "do_tcp_sendpages", "stream_send",
     "sendfile and splice do not make their caller a socket's owner", true},
    {"stream_read", HOOK_TRACEPOINT, "btf_trace_tcp_rcv_space_adjust", NULL,
     "TCP bytes go to whoever last connected or sent, not to the reader", false},
    {"datagram_read", HOOK_TRACEPOINT, "btf_trace_sock_recv_length", NULL, NO_READERS, false},
    {"datagram_read_exit4", HOOK_TRAMPOLINE, "inet_recvmsg", "datagram_read", "IPv4 " NO_READERS,
     false},
    {"datagram_read_exit6", HOOK_TRAMPOLINE, "inet6_recvmsg", "datagram_read", "IPv6 " NO_READERS,
     false},
    {"socket_created", HOOK_CGROUP, NULL, NULL, NULL, false},
    {"find_holders", HOOK_ITERATOR, "bpf_iter_task_file", NULL,
     "a socket older than the agent has only a uid until it is used", false},
    {"packet_out", HOOK_CGROUP, NULL, NULL, NULL, false},
    {"packet_in", HOOK_CGROUP, NULL, NULL, NULL, false},
    {"nfs_call_begun", HOOK_NFS, "btf_trace_rpc_task_begin", NULL,
     "NFS traffic has a user but no program or job", false},
    {"nfs_call_answered", HOOK_NFS, "btf_trace_rpc_stats_latency", NULL,
     "the traffic of NFS mounts goes to the user `kernel`", false},
    {"nfs_call_served", HOOK_NFS, "btf_trace_svc_stats_latency", NULL,
     "the NFS server's traffic goes to the user `kernel`", false},
};

struct hooks {
    struct bpf_link *links[COUNT_OF(hook_table)];
};

static enum hook_group group_of(const struct hook *hook)
{
    return hook->kind == HOOK_NFS ? HOOKS_NFS : HOOKS_SOCKETS;
}

static bool is_chosen(struct bpf_object *object, const char *program)
{
    return program && bpf_program__autoload(bpf_object__find_program_by_name(object, program));
}

static bool has_fallback(const struct hook *hook)
{
    for (size_t i = 0; i < COUNT_OF(hook_table); i++)
        if (hook_table[i].unless && strcmp(hook_table[i].unless, hook->program) == 0)
            return true;
    return false;
}

static void turn_off(struct bpf_object *object, const struct hook *hook)
{
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, hook->program), false);
}

int hooks_choose(struct bpf_object *object, enum hook_group group, struct error *err)
{
    struct btf *btf = btf__load_vmlinux_btf();

    if (!btf)
        return error_set(err, "cannot read the kernel's BTF from /sys/kernel/btf/vmlinux; mount "
                              "/sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, as "
                              "Debian's are");

    /* A module's BTF extends the kernel's. There is none where the module is built in. */
    struct btf *module = group == HOOKS_NFS ? btf__load_module_btf("sunrpc", btf) : NULL;

    for (const struct hook *hook = hook_table; hook < hook_table + COUNT_OF(hook_table); hook++)
        if (group_of(hook) != group || is_chosen(object, hook->unless) ||
            (hook->needs && btf__find_by_name(module ? module : btf, hook->needs) < 0))
            turn_off(object, hook);
    btf__free(module);
    btf__free(btf);
    return 0;
}

void hooks_drop_trampolines(struct bpf_object *object)
{
    for (const struct hook *hook = hook_table; hook < hook_table + COUNT_OF(hook_table); hook++)
        if (hook->kind == HOOK_TRAMPOLINE)
            turn_off(object, hook);
}

void hooks_visit_lacking(struct bpf_object *object, enum hook_group group,
                         lacking_hook_visitor *visit, void *context)
{
    for (const struct hook *hook = hook_table; hook < hook_table + COUNT_OF(hook_table); hook++)
        if (group_of(hook) == group && !is_chosen(object, hook->program) &&
            !is_chosen(object, hook->unless) && !has_fallback(hook) && !hook->retired)
            visit(context, hook->needs, hook->without);
}

static void warn_of_lack(void *context, const char *hook, const char *without)
{
    (void)context;
    log_warning("this kernel has no usable hook on %s, so %s", hook, without);
}

/* The program prints nothing: reading to the end is what runs it. */
static bool run_iterator(struct bpf_link *link)
{
    const int fd = bpf_iter_create(bpf_link__fd(link));
    ssize_t size;
    char byte;

    if (fd < 0)
        return false;
    do
        size = read(fd, &byte, 1);
    while (size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR)));
    close(fd);
    return size == 0;
}

static struct bpf_link *attach(struct bpf_object *object, const struct hook *hook, int cgroup_fd)
{
    const struct bpf_program *program = bpf_object__find_program_by_name(object, hook->program);
    struct bpf_link *link = hook->kind == HOOK_CGROUP
                                ? bpf_program__attach_cgroup(program, cgroup_fd)
                                : bpf_program__attach(program);

    if (link && hook->kind == HOOK_ITERATOR && !run_iterator(link)) {
        const int cause = errno;

        bpf_link__destroy(link);
        errno = cause;
        return NULL;
    }
    return link;
}

struct hooks *hooks_attach(struct bpf_object *object, enum hook_group group, int cgroup_fd,
                           struct error *err)
{
    struct hooks *hooks = memory_alloc(1, sizeof *hooks);

    hooks_visit_lacking(object, group, warn_of_lack, NULL);
    for (size_t i = 0; i < COUNT_OF(hook_table); i++) {
        const struct hook *hook = &hook_table[i];

        if (group_of(hook) != group || !is_chosen(object, hook->program))
            continue;
        hooks->links[i] = attach(object, hook, cgroup_fd);
        if (hooks->links[i])
            continue;
        if (!hook->without) {
            error_format(err,
                         "cannot attach %s to the cgroup: %m; it takes CAP_NET_ADMIN, and no "
                         "exclusive program on this cgroup or above it (see `bpftool cgroup tree`)",
                         hook->program);
            hooks_detach(hooks);
            return NULL;
        }
        log_warning("cannot attach to %s (%m), so %s", hook->needs, hook->without);
    }
    return hooks;
}

void hooks_detach(struct hooks *hooks)
{
    if (!hooks)
        return;
    for (size_t i = 0; i < COUNT_OF(hook_table); i++)
        bpf_link__destroy(hooks->links[i]);
    free(hooks);
}
