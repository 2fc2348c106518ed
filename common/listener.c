#include "common/listener.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/memory.h"

#define LOCALHOST "localhost:"

int option_listen_address(const char *text, void *field, struct error *err)
{
    struct listen_address *address = field;
    char *numeric = strncasecmp(text, LOCALHOST, strlen(LOCALHOST))
                        ? memory_strdup(text)
                        : memory_printf("127.0.0.1:%s", text + strlen(LOCALHOST));
    const int result = endpoint_parse(numeric, &address->addr, &address->port, err);

    free(numeric);
    address->given = true;
    return result;
}

int option_listen_addresses(const char *text, void *field, struct error *err)
{
    struct listen_addresses *list = field;

    list->items = memory_resize(list->items, list->count + 1, sizeof *list->items);
    return option_listen_address(text, &list->items[list->count++], err);
}

/* With UDP, SO_REUSEADDR would let a second program take the port's datagrams in silence. */
static int open_socket(int type, const struct listen_address *wanted,
                       char bound[ENDPOINT_TEXT_SIZE], struct error *err)
{
    const bool ipv4 = addr_is_ipv4(&wanted->addr);
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(wanted->port)}};
    socklen_t size = ipv4 ? sizeof address.v4 : sizeof address.v6;

    if (ipv4) {
        address.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(wanted->port)};
        memcpy(&address.v4.sin_addr, wanted->addr.bytes + 12, sizeof address.v4.sin_addr);
    } else {
        memcpy(&address.v6.sin6_addr, wanted->addr.bytes, sizeof address.v6.sin6_addr);
    }
    endpoint_format(&wanted->addr, wanted->port, bound);

    const int fd = socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){type == SOCK_STREAM}, sizeof(int)) < 0 ||
        bind(fd, &address.any, size) < 0 || (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0) ||
        getsockname(fd, &address.any, &size) < 0) {
        error_format(err, "cannot listen on %s: %m", bound);
        if (fd >= 0)
            close(fd);
        return -1;
    }
    endpoint_format(&wanted->addr, ntohs(ipv4 ? address.v4.sin_port : address.v6.sin6_port), bound);
    return fd;
}

int listener_open(const struct listen_address *wanted, char bound[ENDPOINT_TEXT_SIZE],
                  struct error *err)
{
    return open_socket(SOCK_STREAM, wanted, bound, err);
}

int listener_open_udp(const struct listen_address *wanted, char bound[ENDPOINT_TEXT_SIZE],
                      struct error *err)
{
    return open_socket(SOCK_DGRAM, wanted, bound, err);
}
