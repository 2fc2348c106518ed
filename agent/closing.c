#include "agent/closing.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/log.h"
#include "common/memory.h"

enum { CONNECTIONS_MAX = 16384, REPLY_SIZE = 32768 };

/* TCP connections in FIN_WAIT2, sorted by tuple. One of ours has its last owner's names. */
struct closing {
    struct socket_record *connections;
    size_t count, capacity;
    struct names *names;
    bool warned;
};

struct closing *closing_new(void)
{
    return memory_alloc(1, sizeof(struct closing));
}

static void clear(struct closing *closing)
{
    free(closing->connections);
    if (closing->names)
        names_free(closing->names);
    *closing = (struct closing){.warned = closing->warned};
}

void closing_free(struct closing *closing)
{
    if (closing)
        clear(closing);
    free(closing);
}

static int compare_tuples(const void *first, const void *second)
{
    const struct socket_record *a = first, *b = second;
    int order = a->local_port - b->local_port;

    order = order ? order : a->remote_port - b->remote_port;
    order = order ? order : a->proto - b->proto;
    order = order ? order : addr_compare(&a->local, &b->local);
    return order ? order : addr_compare(&a->remote, &b->remote);
}

static struct socket_record *find(const struct closing *closing, const struct socket_record *record)
{
    if (!closing->count)
        return NULL;
    return bsearch(record, closing->connections, closing->count, sizeof *record, compare_tuples);
}

static struct addr diag_address(uint8_t family, const uint32_t words[4])
{
    struct addr addr = addr_from_ipv4(words);

    if (family == AF_INET6)
        memcpy(addr.bytes, words, sizeof addr.bytes);
    return addr;
}

static void add_connection(struct closing *closing, const struct inet_diag_msg *message)
{
    if (closing->count == CONNECTIONS_MAX)
        return;
    closing->connections = memory_reserve(closing->connections, &closing->capacity,
                                          closing->count + 1, sizeof *closing->connections);
    closing->connections[closing->count++] = (struct socket_record){
        .local = diag_address(message->idiag_family, message->id.idiag_src),
        .remote = diag_address(message->idiag_family, message->id.idiag_dst),
        .local_port = ntohs(message->id.idiag_sport),
        .remote_port = ntohs(message->id.idiag_dport),
        .proto = IPPROTO_TCP,
    };
}

static bool read_dump(struct closing *closing, int fd)
{
    struct nlmsghdr reply[REPLY_SIZE / sizeof(struct nlmsghdr)];

    for (ssize_t size; (size = TEMP_FAILURE_RETRY(recv(fd, reply, sizeof reply, 0))) > 0;) {
        for (struct nlmsghdr *at = reply; NLMSG_OK(at, size); at = NLMSG_NEXT(at, size)) {
            if (at->nlmsg_type == NLMSG_DONE || at->nlmsg_type == NLMSG_ERROR)
                return at->nlmsg_type == NLMSG_DONE;
            add_connection(closing, NLMSG_DATA(at));
        }
    }
    return false;
}

/* The older form of request, because it covers both families in one walk of the kernel's table. */
static void list_half_closed(struct closing *closing)
{
    const struct {
        struct nlmsghdr header;
        struct inet_diag_req body;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = TCPDIAG_GETSOCK,
         .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        {.idiag_states = 1 << TCP_FIN_WAIT2},
    };
    const int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    const bool listed =
        fd >= 0 && send(fd, &request, sizeof request, 0) >= 0 && read_dump(closing, fd);

    if (!listed && !closing->warned)
        log_warning("cannot list half-closed connections, so a peer's late FIN will show as "
                    "no-socket; load the tcp_diag module");
    closing->warned = !listed;
    if (fd >= 0)
        close(fd);
    if (closing->count)
        qsort(closing->connections, closing->count, sizeof *closing->connections, compare_tuples);
}

static struct socket_record renamed(struct socket_record record, const struct names *from,
                                    struct names *to)
{
    name_id *const fields[] = {&record.user,   &record.program,       &record.script, &record.job,
                               &record.parent, &record.pod_namespace, &record.pod};

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = names_add(to, names_text(from, *fields[i]));
    return record;
}

/* Appends those of ours that have no record in this interval. */
static struct socket_record *add_silent(struct closing *closing, const struct batch_header *header,
                                        struct names *names, struct socket_record *records,
                                        size_t *count)
{
    if (!closing->count)
        return records;
    for (size_t i = 0; i < *count; i++) {
        struct socket_record *known = find(closing, &records[i]);

        if (known)
            known->user = NAME_NONE;
    }
    records = memory_resize(records, *count + closing->count, sizeof *records);
    for (size_t i = 0; i < closing->count; i++) {
        if (!closing->connections[i].user)
            continue;

        struct socket_record *record = &records[(*count)++];

        *record = renamed(closing->connections[i], closing->names, names);
        record->start_ns = header->start_ns;
        record->end_ns = header->end_ns - 1;
        record->sent = record->received = record->retransmitted = 0;
        record->tcp = (struct tcp_times){0};
    }
    return records;
}

struct socket_record *closing_update(struct closing *closing, const struct batch_header *header,
                                     struct names *names, struct socket_record *records,
                                     size_t *count)
{
    records = add_silent(closing, header, names, records, count);
    clear(closing);
    if (!*count)
        return records;
    list_half_closed(closing);
    closing->names = names_new();
    for (size_t i = 0; i < *count; i++) {
        struct socket_record *known = find(closing, &records[i]);

        if (known && records[i].end_ns > known->end_ns)
            *known = renamed(records[i], names, closing->names);
    }
    return records;
}
