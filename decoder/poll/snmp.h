/* Questions to one SNMP agent. Each client belongs to one thread, and waits for no other. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "decoder/poll/secrets.h"

enum { SNMP_ID_PARTS_MAX = 16, SNMP_TEXT_SIZE = 256, SNMP_ATTEMPTS = 3 };

/* A column of a table, or a scalar, which has the one row 0. */
struct snmp_column {
    size_t length;
    uint32_t parts[SNMP_ID_PARTS_MAX];
};

struct snmp_cell {
    const struct snmp_column *column;
    uint32_t row;

    bool has_number; /* false if the agent has no such object */
    uint64_t number;
    char text[SNMP_TEXT_SIZE]; /* empty unless it is a string */
};

struct snmp_settings {
    const char *address; /* HOST, HOST:PORT or [IPV6]:PORT; must outlive the client */
    int64_t timeout_ns;  /* of each attempt */
    int stop_fd;         /* once it is readable, every request fails at once */
};

struct snmp_client;

/* Sends nothing yet. */
struct snmp_client *snmp_client_new(const struct snmp_settings *settings, const char *secrets_path,
                                    struct error *err);
void snmp_client_free(struct snmp_client *client);

/* Fills the cells in one request. `time_ns` is the middle of the exchange that succeeded. */
int snmp_client_get(struct snmp_client *client, struct snmp_cell *cells, size_t count,
                    int64_t *time_ns, struct error *err);

typedef void snmp_visitor(void *context, const struct snmp_cell *cell);

int snmp_client_walk(struct snmp_client *client, const struct snmp_column *column,
                     snmp_visitor *visit, void *context, struct error *err);
