/* The keys of a [link] that say how its mirror shows frames. All zero is the default. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/options.h"

enum { MAC_BYTES = 6, MIRROR_LIST_MAX = 8 };

struct port_list {
    uint16_t ports[MIRROR_LIST_MAX];
    size_t count;
};

struct mac_list {
    uint8_t macs[MIRROR_LIST_MAX][MAC_BYTES];
    size_t count;
};

struct mirror_config {
    bool over_erspan;
    bool frames_have_fcs;
    bool drops_duplicates;
    struct mac_list router_macs;
    struct port_list vxlan_ports, geneve_ports; /* empty: the usual ones */
};

option_parser mirror_parse_delivery;   /* bool: "direct" or "erspan" */
option_parser mirror_parse_duplicates; /* bool: "keep" or "drop" */
option_parser port_list_add;
option_parser mac_list_add; /* 00:1c:73:aa:bb:01, 00-1C-73-AA-BB-01 or 001c.73aa.bb01 */

static inline bool port_list_has(const struct port_list *list, uint16_t port)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->ports[i] == port)
            return true;
    return false;
}
