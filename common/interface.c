#include "common/interface.h"

#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"

static bool is_routable(const struct sockaddr *address)
{
    if (!address || address->sa_family != AF_INET6)
        return address && address->sa_family == AF_INET;
    return !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

bool interface_has_address(const char *name)
{
    const unsigned index = if_nametoindex(name);
    struct ifaddrs *all;
    bool found = false;

    if (!index || getifaddrs(&all) < 0)
        return false;
    for (const struct ifaddrs *one = all; one; one = one->ifa_next)
        found |= is_routable(one->ifa_addr) && if_nametoindex(one->ifa_name) == index;
    freeifaddrs(all);
    return found;
}

static bool has_default_route(const char *name, bool ipv6)
{
    FILE *routes = fopen(ipv6 ? "/proc/net/ipv6_route" : "/proc/net/route", "re");
    char line[256], device[IF_NAMESIZE], mask[9];
    bool found = false;

    while (routes && !found && fgets(line, sizeof line, routes)) {
        const int fields =
            ipv6 ? sscanf(line, "%*s %8s %*s %*s %*s %*s %*s %*s %*s %15s", mask, device)
                 : sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %8s", device, mask);

        found = fields == 2 && !mask[strspn(mask, "0")] && !strcmp(device, name);
    }
    if (routes)
        fclose(routes);
    return found;
}

/* NOLINTNEXTLINE(misc-no-recursion): the kernel stacks interfaces at most 8 deep */
enum interface_use interface_find_use(const char *name)
{
    if (has_default_route(name, false) || has_default_route(name, true))
        return INTERFACE_HAS_DEFAULT_ROUTE;

    enum interface_use use = interface_has_address(name) ? INTERFACE_HAS_ADDRESS : INTERFACE_UNUSED;
    char *pattern = memory_printf("/sys/class/net/%s/upper_*", name);
    glob_t uppers = {0};

    glob(pattern, 0, NULL, &uppers);
    for (size_t i = 0; i < uppers.gl_pathc; i++) {
        const enum interface_use above =
            interface_find_use(basename(uppers.gl_pathv[i]) + strlen("upper_"));

        use = MAX_OF(use, above);
    }
    globfree(&uppers);
    free(pattern);
    return use;
}
