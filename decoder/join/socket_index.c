#include "decoder/join/socket_index.h"

#include <stdlib.h>

enum { CHAINS_MIN = 1024, PREFETCH_AHEAD = 16, PREFETCH_DEPTH = 8 };

struct listener {
    struct listener_key {
        struct addr addr;
        uint32_t port, proto;
    } key;
};

void socket_index_init(struct socket_index *index, struct catalog *catalog)
{
    *index = (struct socket_index){
        .catalog = catalog,
        .chains = memory_alloc(CHAINS_MIN, sizeof *index->chains),
        .chain_count = CHAINS_MIN,
        .listeners = MAP_OF(struct listener, key),
    };
}

void socket_index_release(struct socket_index *index)
{
    free(index->sockets);
    free(index->chains);
    map_release(&index->listeners);
}

static void reserve(struct socket_index *index, size_t more)
{
    if (index->count + more <= index->capacity)
        return;
    index->sockets = memory_reserve(index->sockets, &index->capacity, index->count + more,
                                    sizeof *index->sockets);
    memory_prefer_huge(index->sockets, index->capacity * sizeof *index->sockets);
}

static void append(void *context, const struct socket_record *records, size_t count)
{
    struct socket_index *index = context;

    reserve(index, count);
    for (const struct socket_record *record = records; record < records + count; record++) {
        if (record->end_ns < index->window.start_ns)
            continue;
        index->sockets[index->count++] = (struct indexed_socket){
            .record = *record,
            .hash = tuple_hash(&record->local, record->local_port, &record->remote,
                               record->remote_port),
        };
    }
}

static void purge(struct socket_index *index)
{
    size_t kept = 0;

    for (size_t i = 0; i < index->count; i++)
        if (index->sockets[i].record.end_ns >= index->window.start_ns)
            index->sockets[kept++] = index->sockets[i];
    index->count = index->count_after_purge = kept;
}

static void empty_chains(struct socket_index *index)
{
    free(index->chains);
    for (index->chain_count = CHAINS_MIN; index->chain_count < 2 * index->count;)
        index->chain_count *= 2;
    index->chains = memory_alloc(index->chain_count, sizeof *index->chains);
    memory_prefer_huge(index->chains, index->chain_count * sizeof *index->chains);
}

static void link_from(struct socket_index *index, size_t first)
{
    for (size_t i = first; i < index->count; i++) {
        uint32_t *chain = socket_index_chain(index, index->sockets[i].hash);

        if (i + PREFETCH_AHEAD < index->count)
            __builtin_prefetch(socket_index_chain(index, index->sockets[i + PREFETCH_AHEAD].hash));
        index->sockets[i].next = *chain;
        *chain = (uint32_t)i + 1;
    }
}

void socket_index_advance(struct socket_index *index, struct span window)
{
    /* A stale record matches nothing, so purges can wait until they pay for themselves. */
    const bool purging = index->count > index->count_after_purge + index->count_after_purge / 4;
    const struct indexed_rows *rows;

    index->window = window;
    index->has_listeners = false;
    map_clear(&index->listeners);
    if (purging)
        purge(index);

    size_t linked = index->count, coming = 0;

    /* Growing step by step would copy the array several times. */
    for (size_t at = index->cursor; (rows = row_index_next(&index->catalog->sockets, &at, window));)
        coming += rows->count;
    reserve(index, coming);
    while ((rows = row_index_next(&index->catalog->sockets, &index->cursor, window)))
        catalog_read_sockets(index->catalog, rows, append, index);
    if (purging || index->count > index->chain_count) {
        empty_chains(index);
        linked = 0;
    }
    link_from(index, linked);
}

void socket_index_prefetch(const struct socket_index *index, const uint32_t *hashes, size_t count)
{
    const uint32_t *links[FLOW_BURST];

    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(links[i] = socket_index_chain(index, hashes[i]));

    /* Each round takes one step along every chain that has not ended. */
    for (int depth = 0; count && depth < PREFETCH_DEPTH; depth++) {
        size_t going_on = 0;

        for (size_t i = 0; i < count; i++) {
            const uint32_t link = *links[i];
            const struct indexed_socket *socket = &index->sockets[link - (link > 0)];

            __builtin_prefetch(socket);
            __builtin_prefetch(&socket->record.received);
            __builtin_prefetch(links[going_on] = &socket->next);
            going_on += link > 0;
        }
        count = going_on;
    }
}

bool socket_index_listens(struct socket_index *index, const struct addr *addr, uint16_t port,
                          uint8_t proto)
{
    for (size_t i = 0; !index->has_listeners && i < index->count; i++) {
        const struct socket_record *record = &index->sockets[i].record;

        if (record->role == ROLE_SERVER && socket_index_holds(index, record))
            map_obtain(&index->listeners,
                       &(struct listener_key){record->local, record->local_port, record->proto});
    }
    index->has_listeners = true;
    return map_find(&index->listeners, &(struct listener_key){*addr, port, proto});
}
