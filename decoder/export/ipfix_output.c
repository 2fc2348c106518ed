#include "decoder/export/ipfix_output.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <string.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/daemon.h"
#include "common/files.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "common/units.h"

#define PATIENCE_NS (30 * NS_PER_SECOND)
#define PATIENCE_STOPPING_NS NS_PER_SECOND

enum {
    DEFAULT_PORT = 4739,
    GLANCE_MS = 10,
    REFUSAL_WAIT_MS = 200,
    FAREWELL_WAIT_MS = 2000,
    IPV4_UDP_HEADERS_SIZE = 28,
    IPV6_UDP_HEADERS_SIZE = 48,
};

int ipfix_output_parse_target(const char *text, void *field, struct error *err)
{
    struct ipfix_output_target *target = field;
    const bool is_tcp = !strncasecmp(text, "tcp://", 6);
    const char *host = is_tcp || !strncasecmp(text, "udp://", 6) ? text + 6 : text;
    const bool bracketed = *host == '[';
    uint64_t port = DEFAULT_PORT;

    host += bracketed;

    const size_t size = strcspn(host, bracketed ? "]" : ":/[] ");
    const char *rest = host + size + (bracketed && host[size]);
    if (!size || size >= sizeof target->host || (bracketed && !host[size]) ||
        (*rest && (*rest != ':' || number_parse(rest + 1, 1, UINT16_MAX, &port, err) < 0)))
        return error_set(err,
                         "'%.80s' is not HOST:PORT or tcp://HOST:PORT, with a port from 1 to 65535 "
                         "and an IPv6 address in brackets",
                         text);
    *target = (struct ipfix_output_target){
        .text = text, .transport = is_tcp ? TRANSPORT_TCP : TRANSPORT_UDP, .port = (uint16_t)port};
    memcpy(target->host, host, size);
    return 0;
}

static bool is(const struct ipfix_output *output, enum transport transport)
{
    return output->target->transport == transport;
}

/* From errno. */
static int fail(const struct ipfix_output *output, struct error *err)
{
    const char *name = output->target->text;

    if (is(output, TRANSPORT_FILE))
        return error_set(err, "cannot write %s: %m", name);
    if (errno == ECONNREFUSED)
        return error_set(err, "cannot send IPFIX to %s: nothing listens on that %s port", name,
                         is(output, TRANSPORT_TCP) ? "TCP" : "UDP");
    if (errno == EPIPE || errno == ECONNRESET)
        return error_set(err, "cannot send IPFIX to %s: the peer closed the connection", name);
    return error_set(err, "cannot send IPFIX to %s: %m", name);
}

/* The events that came within that time; -1, with errno, if the socket has failed. */
static int watch(int fd, short events, int wait_ms)
{
    struct pollfd watched = {.fd = fd, .events = events};
    int cause = 0;

    if (poll(&watched, 1, wait_ms) <= 0)
        return 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    errno = cause;
    return cause ? -1 : watched.revents;
}

/* Sets errno if so. */
static bool waited_too_long(int64_t since_ns)
{
    errno = ETIMEDOUT;
    return time_monotonic() - since_ns > (daemon_stopping() ? PATIENCE_STOPPING_NS : PATIENCE_NS);
}

static int wait_for_room(int fd)
{
    const int64_t since_ns = time_monotonic();
    int events;

    while ((events = watch(fd, POLLOUT, GLANCE_MS)) == 0)
        if (waited_too_long(since_ns))
            return -1;
    return events < 0 ? -1 : 0;
}

/* Opening */

static int connect_to(const struct addrinfo *peer)
{
    const int fd = socket(peer->ai_family, peer->ai_socktype | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, peer->ai_addr, peer->ai_addrlen) == 0 ||
        (errno == EINPROGRESS && wait_for_room(fd) == 0))
        return fd;

    const int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static int open_socket(struct ipfix_output *output, struct error *err)
{
    const struct ipfix_output_target *target = output->target;
    const struct addrinfo hints = {
        .ai_socktype = is(output, TRANSPORT_TCP) ? SOCK_STREAM : SOCK_DGRAM,
        .ai_flags = AI_NUMERICSERV,
    };
    struct addrinfo *peers;
    char port[sizeof "65535"];

    snprintf(port, sizeof port, "%u", target->port);

    const int status = getaddrinfo(target->host, port, &hints, &peers);
    if (status != 0)
        return error_set(err, "cannot send IPFIX to %s: %s", target->text, gai_strerror(status));
    for (const struct addrinfo *peer = peers; peer && output->fd < 0; peer = peer->ai_next)
        output->fd = connect_to(peer);

    const int result = output->fd < 0 ? fail(output, err) : 0;
    freeaddrinfo(peers);
    return result;
}

/* A forgotten file name would otherwise make the first input the output. */
static bool holds_something_else(const char *path)
{
    struct stat status;
    struct file_content file;
    struct error unreadable;

    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return false;
    if (file_read(path, &file, &unreadable) < 0)
        return true;

    const bool is_ipfix = file.size >= 2 && !memcmp(file.data, "\x00\x0a", 2);
    file_content_release(&file);
    return !is_ipfix;
}

static int open_file(struct ipfix_output *output, struct error *err)
{
    const char *path = output->target->text;

    if (!strcmp(path, "-"))
        output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (holds_something_else(path))
        return error_set(err, "%s exists and is no IPFIX file: remove it, or give another name",
                         path);
    else
        output->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, FILE_MODE);
    return output->fd < 0 ? fail(output, err) : 0;
}

int ipfix_output_open(struct ipfix_output *output, const struct ipfix_output_target *target,
                      struct error *err)
{
    *output = (struct ipfix_output){.target = target, .fd = -1};
    return is(output, TRANSPORT_FILE) ? open_file(output, err) : open_socket(output, err);
}

void ipfix_output_close(struct ipfix_output *output)
{
    if (output->fd < 0)
        return;
    if (is(output, TRANSPORT_TCP) && ipfix_output_delivered(output) < output->written)
        setsockopt(output->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    close(output->fd);
    output->fd = -1;
}

size_t ipfix_output_datagram_size(const struct ipfix_output *output, size_t mtu)
{
    int family = AF_INET6, route_mtu = 0;

    getsockopt(output->fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});

    const bool is_ipv4 = family == AF_INET;
    if (getsockopt(output->fd, is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6, is_ipv4 ? IP_MTU : IPV6_MTU,
                   &route_mtu, &(socklen_t){sizeof route_mtu}) == 0)
        mtu = MIN_OF(mtu, (size_t)route_mtu);
    return mtu - (is_ipv4 ? IPV4_UDP_HEADERS_SIZE : IPV6_UDP_HEADERS_SIZE);
}

/* Sending */

int ipfix_output_write(struct ipfix_output *output, const void *message, size_t size,
                       struct error *err)
{
    const char *at = message, *end = at + size;

    /* A write would still succeed after the peer has closed. */
    const int events = is(output, TRANSPORT_TCP) ? watch(output->fd, POLLRDHUP, 0) : 0;
    if (events > 0)
        errno = EPIPE;
    if (events)
        return fail(output, err);

    while (at < end) {
        const ssize_t done = is(output, TRANSPORT_FILE)
                                 ? write(output->fd, at, (size_t)(end - at))
                                 : send(output->fd, at, (size_t)(end - at), MSG_NOSIGNAL);

        if (done >= 0) {
            at += done;
            output->written += (uint64_t)done;
        } else if (errno != EINTR && (errno != EAGAIN || wait_for_room(output->fd) < 0)) {
            return fail(output, err);
        }
    }
    output->last_size = size;
    return 0;
}

uint64_t ipfix_output_delivered(const struct ipfix_output *output)
{
    int unacknowledged = 0;

    /* A datagram's refusal shows only when the next is sent. */
    if (!is(output, TRANSPORT_TCP))
        return output->written - output->last_size;
    if (ioctl(output->fd, SIOCOUTQ, &unacknowledged) < 0)
        return 0;
    return output->written - MIN_OF((uint64_t)unacknowledged, output->written);
}

static int wait_for_acknowledgement(const struct ipfix_output *output)
{
    int64_t since_ns = time_monotonic();

    for (uint64_t delivered; (delivered = ipfix_output_delivered(output)) < output->written;) {
        if (watch(output->fd, 0, GLANCE_MS) < 0 || waited_too_long(since_ns))
            return -1;
        if (ipfix_output_delivered(output) > delivered)
            since_ns = time_monotonic();
    }
    return 0;
}

int ipfix_output_drain(struct ipfix_output *output, struct error *err)
{
    const bool failed = is(output, TRANSPORT_TCP)   ? wait_for_acknowledgement(output) < 0
                        : is(output, TRANSPORT_UDP) ? watch(output->fd, 0, REFUSAL_WAIT_MS) < 0
                                                    : fsync(output->fd) < 0 && errno != EINVAL;

    if (failed)
        return fail(output, err);
    output->last_size = 0;
    return 0;
}

int ipfix_output_finish(struct ipfix_output *output, struct error *err)
{
    if (!is(output, TRANSPORT_TCP))
        return 0;
    shutdown(output->fd, SHUT_WR);
    if (watch(output->fd, POLLRDHUP, FAREWELL_WAIT_MS) < 0)
        return fail(output, err);
    return 0;
}
