#include "decoder/server/clients.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "common/memory.h"
#include "common/timestamp.h"
#include "proto/shipping.h"

#define NS_PER_BYTE (NS_PER_SECOND / CLIENT_BYTES_PER_SECOND_MIN)

struct client *clients_add(struct clients *clients, int socket)
{
    struct client *client = memory_alloc(1, sizeof *client);

    client->socket = socket;
    client_await(client, clients, 0);
    pthread_mutex_lock(&clients->lock);
    LIST_INSERT_HEAD(&clients->all, client, entry);
    client->rank = ++clients->count;
    pthread_mutex_unlock(&clients->lock);
    return client;
}

void clients_remove(struct clients *clients, struct client *client)
{
    pthread_mutex_lock(&clients->lock);
    LIST_REMOVE(client, entry);
    clients->count--;
    pthread_mutex_unlock(&clients->lock);
    free(client);
}

void clients_expire(struct clients *clients)
{
    const int64_t now_ns = time_monotonic();

    if (now_ns < clients->next_deadline_ns)
        return;

    /* A deadline that is set from now on lies no earlier than this, or than the one it replaces. */
    clients->next_deadline_ns = now_ns + clients->timeout_ns;
    pthread_mutex_lock(&clients->lock);
    for (struct client *at = LIST_FIRST(&clients->all); at; at = LIST_NEXT(at, entry)) {
        const int64_t deadline_ns = at->deadline_ns;

        if (deadline_ns < now_ns)
            shutdown(at->socket, SHUT_RDWR);
        else
            clients->next_deadline_ns = MIN_OF(clients->next_deadline_ns, deadline_ns);
    }
    pthread_mutex_unlock(&clients->lock);
}

void client_await(struct client *client, const struct clients *clients, size_t bytes)
{
    client->deadline_ns = time_monotonic() + clients->timeout_ns + (int64_t)bytes * NS_PER_BYTE;
}

void client_credit(struct client *client, const struct clients *clients, size_t bytes)
{
    const int64_t earned_ns = client->deadline_ns + (int64_t)bytes * NS_PER_BYTE;
    const int64_t most_ns = time_monotonic() + clients->timeout_ns;

    client->deadline_ns = MIN_OF(earned_ns, most_ns);
}

void client_excuse(struct client *client)
{
    client->deadline_ns = INT64_MAX;
}
