/* ClickHouse's HTTP interface, with rows as RowBinary both ways. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/error.h"
#include "common/memory.h"
#include "common/names.h"
#include "common/store_config.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "RowBinary is little-endian");

/* Growing bytes: rows, or SQL, which buffer_printf keeps terminated. */
struct buffer {
    char *data;
    size_t size, capacity;
};

static inline void buffer_put(struct buffer *buffer, const void *data, size_t size)
{
    if (!buffer->data || buffer->size + size > buffer->capacity)
        buffer->data = memory_reserve(buffer->data, &buffer->capacity, buffer->size + size + 1, 1);
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
}

static inline void buffer_put_number(struct buffer *buffer, uint64_t number)
{
    buffer_put(buffer, &number, sizeof number);
}

/* NULL is stored as "". */
void buffer_put_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_release(struct buffer *buffer);

/* An answer being read. Past its end it gives zeros, and is marked as cut. */
struct response {
    struct buffer body;
    size_t at;
    bool cut;
};

static inline bool response_has_more(const struct response *response)
{
    return response->at < response->body.size;
}

void response_take(struct response *response, void *value, size_t size);
uint64_t response_number(struct response *response); /* UInt64 or Int64 */
name_id response_name(struct response *response, struct names *names);

struct client {
    const struct store_url *url;
    void *curl;
    struct response response; /* to the last request */
    bool failed;              /* some request did; the owner resets it */
};

struct request {
    size_t server;
    const struct buffer *rows;     /* for INSERT ... FORMAT RowBinary; or NULL */
    const struct buffer *versions; /* the table `wanted`, of (period, version); or NULL */
    bool outside_database;
};

/* Contacts no server, and borrows the URL. A NULL `netrc` is ~/.netrc, if there is one. */
int client_open(struct client *client, const struct store_url *url, const char *netrc,
                struct error *err);
void client_close(struct client *client);

/* The SQL holds no user's text but as hexadecimal. */
int client_ask(struct client *client, struct request request, struct error *err, const char *format,
               ...) PRINTF_LIKE(4, 5);

/* After reading a response: fails if it was not the rows expected. */
int client_check_response(const struct client *client, struct error *err);
