/* The keys of a [link] that say how its mirror shows frames. All zero is the default. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/options.h"

enum { MAC_BYTES = 6, MIRROR_LIST_MAX = 8, TRAILER_BYTES_MAX = 255 };

/* The tunnel in which a remote mirror sends its frames. */
enum mirror_delivery {
    DELIVERY_DIRECT,
    DELIVERY_ERSPAN,
    DELIVERY_VXLAN,
    DELIVERY_GRE,
    DELIVERY_TZSP,
    DELIVERY_COUNT,
};

extern const char *const mirror_delivery_names[DELIVERY_COUNT];

struct port_list {
    uint16_t ports[MIRROR_LIST_MAX];
    size_t count;
};

struct mac_list {
    uint8_t macs[MIRROR_LIST_MAX][MAC_BYTES];
    size_t count;
};

struct mirror_config {
    uint8_t delivery; /* enum mirror_delivery */
    bool frames_have_fcs;
    bool frames_are_sliced;
    unsigned trailer_bytes; /* beside the FCS */
    bool drops_duplicates;
    struct mac_list router_macs;
    struct port_list vxlan_ports, geneve_ports; /* empty: the usual ones */
};

option_parser mirror_parse_delivery;
option_parser port_list_add;
option_parser mac_list_add; /* 00:1c:73:aa:bb:01, 00-1C-73-AA-BB-01 or 001c.73aa.bb01 */
