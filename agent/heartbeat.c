#include "agent/heartbeat.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "common/log.h"
#include "common/memory.h"

struct addr_list {
    struct addr *items;
    size_t count, capacity;
};

static void list_add(struct addr_list *list, const struct addr *addr)
{
    if (list->count && addr_equal(&list->items[list->count - 1], addr))
        return;
    list->items = memory_reserve(list->items, &list->capacity, list->count + 1, sizeof *addr);
    list->items[list->count++] = *addr;
}

/* By address, not by interface: a service address on `lo` is routable. */
static bool routable_address(const struct sockaddr *socket_address, struct addr *addr)
{
    if (socket_address->sa_family == AF_INET) {
        const struct in_addr *ipv4 = &((const struct sockaddr_in *)socket_address)->sin_addr;

        *addr = addr_from_ipv4(ipv4);
        return addr->bytes[12] != 127 && !(addr->bytes[12] == 169 && addr->bytes[13] == 254);
    }
    if (socket_address->sa_family == AF_INET6) {
        const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)socket_address)->sin6_addr;

        memcpy(addr->bytes, ipv6, sizeof addr->bytes);
        return !IN6_IS_ADDR_LOOPBACK(ipv6) && !IN6_IS_ADDR_LINKLOCAL(ipv6);
    }
    return false;
}

static void add_interfaces(struct addr_list *list)
{
    struct ifaddrs *interfaces;
    struct addr addr;

    if (getifaddrs(&interfaces)) {
        log_warning("cannot list the host's addresses: %m");
        return;
    }
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next)
        if (at->ifa_addr && routable_address(at->ifa_addr, &addr))
            list_add(list, &addr);
    freeifaddrs(interfaces);
}

static int compare_addresses(const void *a, const void *b)
{
    return addr_compare(a, b);
}

struct addr *heartbeat_addresses(const struct socket_record *records, size_t record_count,
                                 size_t *count)
{
    struct addr_list list = {0};

    add_interfaces(&list);
    for (size_t i = 0; i < record_count; i++)
        list_add(&list, &records[i].local);
    if (list.count)
        qsort(list.items, list.count, sizeof *list.items, compare_addresses);
    *count = 0;
    for (size_t i = 0; i < list.count; i++)
        if (!*count || !addr_equal(&list.items[*count - 1], &list.items[i]))
            list.items[(*count)++] = list.items[i];
    return list.items;
}
