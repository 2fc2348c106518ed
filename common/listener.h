/* A port to serve on. */
#pragma once

#include "common/addr.h"
#include "common/options.h"

struct listen_address {
    struct addr addr;
    uint16_t port; /* 0: any that is free */
    bool given;
};

/* struct listen_address: "10.1.0.5:8750", "[::]:8750" or "localhost:8750". */
option_parser option_listen_address;

/* struct listen_addresses: the same, where the option may repeat. Free `items`. */
struct listen_addresses {
    struct listen_address *items;
    size_t count;
};

option_parser option_listen_addresses;

/* Gives the socket, which does not block, and in `bound` the address with its real port. */
int listener_open(const struct listen_address *wanted, char bound[ENDPOINT_TEXT_SIZE],
                  struct error *err);
int listener_open_udp(const struct listen_address *wanted, char bound[ENDPOINT_TEXT_SIZE],
                      struct error *err);
