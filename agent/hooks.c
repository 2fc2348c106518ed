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
#define NO_HOLDERS "a socket older than the agent has only a uid until it is used"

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
    {"find_holders", HOOK_ITERATOR, "bpf_iter_task_file", NULL, NO_HOLDERS, false},
    {"find_holders_awake", HOOK_ITERATOR, "bpf_iter_task_file", "find_holders", NO_HOLDERS, false},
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
    const void *image;
    size_t image_size;
    bool offered[COUNT_OF(hook_table)];              /* the kernel has its hook */
    struct bpf_object *homes[COUNT_OF(hook_table)];  /* where it is loaded; NULL if it is not */
    struct bpf_object *copies[COUNT_OF(hook_table)]; /* the homes that we made */
    struct bpf_link *links[COUNT_OF(hook_table)];
};

struct hooks *hooks_new(const void *image, size_t image_size)
{
    struct hooks *hooks = memory_alloc(1, sizeof *hooks);

    hooks->image = image;
    hooks->image_size = image_size;
    return hooks;
}

static enum hook_group group_of(const struct hook *hook)
{
    return hook->kind == HOOK_NFS ? HOOKS_NFS : HOOKS_SOCKETS;
}

static struct bpf_program *program_of(struct bpf_object *object, const struct hook *hook)
{
    return bpf_object__find_program_by_name(object, hook->program);
}

/* Whether the first does the second's job better. */
static bool supersedes(size_t first, size_t second)
{
    return hook_table[second].unless &&
           strcmp(hook_table[second].unless, hook_table[first].program) == 0;
}

/* Whether it is loaded, or one that is better. */
static bool is_covered(const struct hooks *hooks, size_t index)
{
    for (size_t i = 0; i <= index; i++)
        if (hooks->homes[i] && (i == index || supersedes(i, index)))
            return true;
    return false;
}

static bool has_fallback(size_t index)
{
    for (size_t i = index; i < COUNT_OF(hook_table); i++)
        if (supersedes(index, i))
            return true;
    return false;
}

int hooks_survey(struct hooks *hooks, enum hook_group group, struct error *err)
{
    struct btf *btf = btf__load_vmlinux_btf();

    if (!btf)
        return error_set(err, "cannot read the kernel's BTF from /sys/kernel/btf/vmlinux; mount "
                              "/sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, as "
                              "Debian's are");

    /* A module's BTF extends the kernel's. There is none where the module is built in. */
    struct btf *module = group == HOOKS_NFS ? btf__load_module_btf("sunrpc", btf) : NULL;

    for (size_t i = 0; i < COUNT_OF(hook_table); i++) {
        const struct hook *hook = &hook_table[i];

        hooks->offered[i] =
            group_of(hook) == group &&
            (!hook->needs || btf__find_by_name(module ? module : btf, hook->needs) >= 0);
    }
    btf__free(module);
    btf__free(btf);
    return 0;
}

void hooks_choose(struct hooks *hooks, struct bpf_object *object, bool with_optional)
{
    for (size_t i = 0; i < COUNT_OF(hook_table); i++) {
        const struct hook *hook = &hook_table[i];

        hooks->homes[i] = NULL;
        if (hooks->offered[i] && (with_optional || !hook->without) && !is_covered(hooks, i))
            hooks->homes[i] = object;
        bpf_program__set_autoload(program_of(object, hook), hooks->homes[i]);
    }
}

/* A copy of the image with that one program and the tables of `first`; NULL if it is refused. */
static struct bpf_object *load_alone(const struct hooks *hooks, const struct hook *hook,
                                     const struct bpf_object *first)
{
    struct bpf_object *copy = bpf_object__open_mem(hooks->image, hooks->image_size, NULL);
    struct bpf_map *original = NULL;
    bool failed = !copy;

    for (struct bpf_map *map = NULL; !failed && (map = bpf_object__next_map(copy, map));) {
        original = bpf_object__next_map(first, original);
        failed = bpf_map__reuse_fd(map, bpf_map__fd(original));
    }
    for (size_t i = 0; !failed && i < COUNT_OF(hook_table); i++)
        bpf_program__set_autoload(program_of(copy, &hook_table[i]), &hook_table[i] == hook);
    if (!failed && bpf_object__load(copy) == 0)
        return copy;
    bpf_object__close(copy);
    return NULL;
}

size_t hooks_load_each(struct hooks *hooks, const struct bpf_object *first)
{
    size_t loaded = 0;

    for (size_t i = 0; i < COUNT_OF(hook_table); i++) {
        if (!hooks->offered[i] || is_covered(hooks, i))
            continue;
        hooks->homes[i] = hooks->copies[i] = load_alone(hooks, &hook_table[i], first);
        loaded += hooks->homes[i] != NULL;
    }
    return loaded;
}

void hooks_visit_lacking(const struct hooks *hooks, enum hook_group group,
                         lacking_hook_visitor *visit, void *context)
{
    for (size_t i = 0; i < COUNT_OF(hook_table); i++) {
        const struct hook *hook = &hook_table[i];

        if (group_of(hook) == group && !is_covered(hooks, i) && !has_fallback(i) &&
            (hooks->offered[i] || !hook->retired))
            visit(context, hook->needs, hook->without);
    }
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

int hooks_attach(struct hooks *hooks, enum hook_group group, int cgroup_fd, struct error *err)
{
    hooks_visit_lacking(hooks, group, warn_of_lack, NULL);
    for (size_t i = 0; i < COUNT_OF(hook_table); i++) {
        const struct hook *hook = &hook_table[i];

        if (group_of(hook) != group || !hooks->homes[i])
            continue;
        hooks->links[i] = attach(hooks->homes[i], hook, cgroup_fd);
        if (hooks->links[i])
            continue;
        if (!hook->without)
            return error_set(
                err,
                "cannot attach %s to the cgroup: %m; it takes CAP_NET_ADMIN, and no "
                "exclusive program on this cgroup or above it (see `bpftool cgroup tree`)",
                hook->program);
        log_warning("cannot attach to %s (%m), so %s", hook->needs, hook->without);
    }
    return 0;
}

void hooks_free(struct hooks *hooks)
{
    if (!hooks)
        return;
    for (size_t i = 0; i < COUNT_OF(hook_table); i++) {
        bpf_link__destroy(hooks->links[i]);
        bpf_object__close(hooks->copies[i]);
    }
    free(hooks);
}
