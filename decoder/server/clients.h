/*
 * The open connections, each with a deadline. libmicrohttpd's own timeout would let a client stay
 * for ever on a byte a minute, and would count the time that we take to answer against it.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

struct setup;

struct client {
    LIST_ENTRY(client) entry;
    int socket;
    size_t rank; /* how many were open once it was */
    _Atomic int64_t deadline_ns;
    struct setup *setup; /* held for its certificate, or NULL */
};

struct clients {
    pthread_mutex_t lock;
    LIST_HEAD(, client) all;
    atomic_size_t count;
    int64_t next_deadline_ns; /* spares a walk over thousands of clients at every tick */
    int64_t timeout_ns;
};

struct client *clients_add(struct clients *clients, int socket);

/* Before its socket is closed. */
void clients_remove(struct clients *clients, struct client *client);

/* Shuts down the sockets of those that are late. */
void clients_expire(struct clients *clients);

/* It is the client's turn: it has the timeout, and what that many bytes take at the least rate. */
void client_await(struct client *client, const struct clients *clients, size_t bytes);

/* Bytes that came buy it time, up to the timeout. */
void client_credit(struct client *client, const struct clients *clients, size_t bytes);

/* It is our turn. */
void client_excuse(struct client *client);
