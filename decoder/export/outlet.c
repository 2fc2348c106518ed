#include "decoder/export/outlet.h"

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

int outlet_parse_target(const char *text, void *field, struct error *err)
{
    struct outlet_target *target = field;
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
    *target = (struct outlet_target){
        .text = text, .transport = is_tcp ? TRANSPORT_TCP : TRANSPORT_UDP, .port = (uint16_t)port};
    memcpy(target->host, host, size);
    return 0;
}

static bool is(const struct outlet *outlet, enum transport transport)
{
    return outlet->target->transport == transport;
}

/* From errno. */
static int fail(const struct outlet *outlet, struct error *err)
{
    const char *name = outlet->target->text;

    if (is(outlet, TRANSPORT_FILE))
        return error_set(err, "cannot write %s: %m", name);
    if (errno == ECONNREFUSED)
        return error_set(err, "cannot send IPFIX to %s: nothing listens on that %s port", name,
                         is(outlet, TRANSPORT_TCP) ? "TCP" : "UDP");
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

static int open_socket(struct outlet *outlet, struct error *err)
{
    const struct outlet_target *target = outlet->target;
    const struct addrinfo hints = {
        .ai_socktype = is(outlet, TRANSPORT_TCP) ? SOCK_STREAM : SOCK_DGRAM,
        .ai_flags = AI_NUMERICSERV,
    };
    struct addrinfo *peers;
    char port[sizeof "65535"];

    snprintf(port, sizeof port, "%u", target->port);

    const int status = getaddrinfo(target->host, port, &hints, &peers);
    if (status != 0)
        return error_set(err, "cannot send IPFIX to %s: %s", target->text, gai_strerror(status));
    for (const struct addrinfo *peer = peers; peer && outlet->fd < 0; peer = peer->ai_next)
        outlet->fd = connect_to(peer);

    const int result = outlet->fd < 0 ? fail(outlet, err) : 0;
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

static int open_file(struct outlet *outlet, struct error *err)
{
    const char *path = outlet->target->text;

    if (!strcmp(path, "-"))
        outlet->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (holds_something_else(path))
        return error_set(err, "%s exists and is no IPFIX file: remove it, or give another name",
                         path);
    else
        outlet->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, FILE_MODE);
    return outlet->fd < 0 ? fail(outlet, err) : 0;
}

int outlet_open(struct outlet *outlet, const struct outlet_target *target, struct error *err)
{
    *outlet = (struct outlet){.target = target, .fd = -1};
    return is(outlet, TRANSPORT_FILE) ? open_file(outlet, err) : open_socket(outlet, err);
}

void outlet_close(struct outlet *outlet)
{
    if (outlet->fd < 0)
        return;
    if (is(outlet, TRANSPORT_TCP) && outlet_delivered(outlet) < outlet->written)
        setsockopt(outlet->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    close(outlet->fd);
    outlet->fd = -1;
}

size_t outlet_datagram_size(const struct outlet *outlet, size_t mtu)
{
    int family = AF_INET6, route_mtu = 0;

    getsockopt(outlet->fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});

    const bool is_ipv4 = family == AF_INET;
    if (getsockopt(outlet->fd, is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6, is_ipv4 ? IP_MTU : IPV6_MTU,
                   &route_mtu, &(socklen_t){sizeof route_mtu}) == 0)
        mtu = MIN_OF(mtu, (size_t)route_mtu);
    return mtu - (is_ipv4 ? IPV4_UDP_HEADERS_SIZE : IPV6_UDP_HEADERS_SIZE);
}

/* Sending */

int outlet_write(struct outlet *outlet, const void *message, size_t size, struct error *err)
{
    const char *at = message, *end = at + size;

    /* A write would still succeed after the peer has closed. */
    const int events = is(outlet, TRANSPORT_TCP) ? watch(outlet->fd, POLLRDHUP, 0) : 0;
    if (events > 0)
        errno = EPIPE;
    if (events)
        return fail(outlet, err);

    while (at < end) {
        const ssize_t done = is(outlet, TRANSPORT_FILE)
                                 ? write(outlet->fd, at, (size_t)(end - at))
                                 : send(outlet->fd, at, (size_t)(end - at), MSG_NOSIGNAL);

        if (done >= 0) {
            at += done;
            outlet->written += (uint64_t)done;
        } else if (errno != EINTR && (errno != EAGAIN || wait_for_room(outlet->fd) < 0)) {
            return fail(outlet, err);
        }
    }
    outlet->last_size = size;
    return 0;
}

uint64_t outlet_delivered(const struct outlet *outlet)
{
    int unacknowledged = 0;

    /* A datagram's refusal shows only when the next is sent. */
    if (!is(outlet, TRANSPORT_TCP))
        return outlet->written - outlet->last_size;
    if (ioctl(outlet->fd, SIOCOUTQ, &unacknowledged) < 0)
        return 0;
    return outlet->written - MIN_OF((uint64_t)unacknowledged, outlet->written);
}

static int wait_for_acknowledgement(const struct outlet *outlet)
{
    int64_t since_ns = time_monotonic();

    for (uint64_t delivered; (delivered = outlet_delivered(outlet)) < outlet->written;) {
        if (watch(outlet->fd, 0, GLANCE_MS) < 0 || waited_too_long(since_ns))
            return -1;
        if (outlet_delivered(outlet) > delivered)
            since_ns = time_monotonic();
    }
    return 0;
}

int outlet_drain(struct outlet *outlet, struct error *err)
{
    const bool failed = is(outlet, TRANSPORT_TCP)   ? wait_for_acknowledgement(outlet) < 0
                        : is(outlet, TRANSPORT_UDP) ? watch(outlet->fd, 0, REFUSAL_WAIT_MS) < 0
                                                    : fsync(outlet->fd) < 0 && errno != EINVAL;

    if (failed)
        return fail(outlet, err);
    outlet->last_size = 0;
    return 0;
}

int outlet_finish(struct outlet *outlet, struct error *err)
{
    if (!is(outlet, TRANSPORT_TCP))
        return 0;
    shutdown(outlet->fd, SHUT_WR);
    if (watch(outlet->fd, POLLRDHUP, FAREWELL_WAIT_MS) < 0)
        return fail(outlet, err);
    return 0;
}
