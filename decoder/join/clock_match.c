#include "decoder/join/clock_match.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

/* A record that starts on one of these was probably cut there, or rounded to it. */
#define ROUND_TIME_NS (10 * NS_PER_SECOND)

struct tuple {
    struct addr local, remote;
    uint32_t local_port, remote_port;
};

/* One tuple's records. */
struct connection {
    struct tuple tuple;
    name_id host;
    struct span_set in_use; /* each span starts with a new connection, at the most */
};

void handshakes_note(struct handshakes *handshakes, const struct catalog *catalog,
                     const struct share *shares, size_t count)
{
    for (const struct share *share = shares; share < shares + count; share++) {
        if (share->proto != IPPROTO_TCP || !(share->tcp_flags & TH_SYN) ||
            share->volume.variance > 0 ||
            !handshakes_would_keep(handshakes, share, share->active.start_ns) ||
            !map_find(&catalog->agent_addresses.addresses, &share->src))
            continue;

        struct fact fact = {.share = *share, .opened_ns = share->active.start_ns};

        fact.share.host = NAME_NONE;
        handshakes_add(handshakes, &fact);
    }
}

static struct tuple tuple_of_handshake(const struct address_handshakes *address, size_t index)
{
    const struct handshake *it = &address->kept[index];

    return (struct tuple){address->key.addr, it->dst, it->sport, it->dport};
}

static struct tuple tuple_of_record(const struct socket_record *record)
{
    return (struct tuple){record->local, record->remote, record->local_port, record->remote_port};
}

static void add_record(struct connection *connection, const struct socket_record *record)
{
    if (record->proto != IPPROTO_TCP)
        return;
    connection->host = record->host;
    span_set_add(&connection->in_use,
                 (struct span){record->start_ns, record->end_ns + AGREEMENT_NS});
}

/* The index of the first span that starts at that time or later. */
static size_t seek_start(const struct span_set *in_use, int64_t time_ns)
{
    const size_t at = span_set_seek(in_use, time_ns);

    return at + (at < in_use->count && in_use->spans[at].start_ns < time_ns);
}

/* An address's handshakes, and the records of each one's tuple. */
struct evidence {
    struct address_handshakes *address;
    const struct connection *connections[HANDSHAKES_KEPT];
    int64_t within_ns;
};

/* How many of the handshakes have a record that starts so long after them. */
static size_t count_agreeing(const struct evidence *evidence, int64_t offset_ns)
{
    size_t count = 0;

    for (size_t i = 0; i < evidence->address->count; i++) {
        const struct span_set *in_use = &evidence->connections[i]->in_use;
        const int64_t start_ns = evidence->address->kept[i].opened_ns + offset_ns;
        const size_t at = seek_start(in_use, start_ns - AGREEMENT_NS);

        count += at < in_use->count && in_use->spans[at].start_ns <= start_ns + AGREEMENT_NS;
    }
    return count;
}

/*
 * A tuple may have been used before and after, and a wrong clock brings another use nearer. So this
 * finds the offset that most handshakes fit. It is 0 if that fits, or if another fits as many.
 */
static int64_t find_common_offset(const struct evidence *evidence)
{
    enum { USES_EACH_WAY = 32 };
    const size_t count = evidence->address->count;
    size_t most = count_agreeing(evidence, 0);
    int64_t best_ns = 0;
    bool tied = false;

    if (2 * most > count)
        return 0;
    for (size_t i = 0; i < count; i++) {
        const struct span_set *in_use = &evidence->connections[i]->in_use;
        const int64_t opened_ns = evidence->address->kept[i].opened_ns;
        const size_t middle = seek_start(in_use, opened_ns);

        for (size_t at = middle - MIN_OF(middle, (size_t)USES_EACH_WAY);
             at < MIN_OF(in_use->count, middle + USES_EACH_WAY); at++) {
            const int64_t offset_ns = in_use->spans[at].start_ns - opened_ns;
            const size_t agreeing =
                llabs(offset_ns) <= evidence->within_ns ? count_agreeing(evidence, offset_ns) : 0;

            tied = agreeing <= most &&
                   (tied || (agreeing == most && llabs(offset_ns - best_ns) > 2 * AGREEMENT_NS));
            best_ns = agreeing > most ? offset_ns : best_ns;
            most = MAX_OF(most, agreeing);
        }
    }
    return tied || 2 * most <= count ? 0 : best_ns;
}

/* Takes the record that starts nearest to where it is expected. */
static void match(struct handshake *handshake, const struct connection *connection,
                  int64_t expected_ns, int64_t within_ns)
{
    const struct span_set *in_use = &connection->in_use;
    const int64_t start_ns = handshake->opened_ns + expected_ns;
    size_t nearest = seek_start(in_use, start_ns);

    if (!in_use->count)
        return;
    if (nearest == in_use->count || (nearest && start_ns - in_use->spans[nearest - 1].start_ns <=
                                                    in_use->spans[nearest].start_ns - start_ns))
        nearest--;

    const int64_t offset_ns = in_use->spans[nearest].start_ns - handshake->opened_ns;

    if (llabs(offset_ns) > within_ns)
        return;

    /* The handshake may belong in the middle of a record that covers several connections. */
    const size_t at = span_set_seek(in_use, handshake->opened_ns + AGREEMENT_NS);
    const bool covered = at < in_use->count && span_holds(in_use->spans[at], handshake->opened_ns);

    if (!covered || !offset_ns || (handshake->opened_ns + offset_ns) % ROUND_TIME_NS != 0) {
        handshake->host = connection->host;
        handshake->clock_offset_ns = offset_ns;
    }
}

/* The index may also hold records from outside its window, which must make no difference. */
static void find_in_index(struct connection *connection, const struct socket_index *index)
{
    const struct tuple *tuple = &connection->tuple;
    const uint32_t hash = tuple_hash(&tuple->local, (uint16_t)tuple->local_port, &tuple->remote,
                                     (uint16_t)tuple->remote_port);
    const struct indexed_socket *socket;

    for (uint32_t link = *socket_index_chain(index, hash); (socket = socket_index_at(index, link));
         link = socket->next) {
        const struct tuple found = tuple_of_record(&socket->record);

        if (!memcmp(&found, tuple, sizeof found) && socket_index_holds(index, &socket->record))
            add_record(connection, &socket->record);
    }
}

void handshakes_match_near(struct handshakes *handshakes, const struct socket_index *index)
{
    struct connection connections[HANDSHAKES_KEPT] = {0};
    struct evidence evidence = {.within_ns = index->catalog->config->clock_skew_ns};

    for (size_t i = 0; i < handshakes->addresses.count; i++) {
        struct address_handshakes *address = evidence.address = map_item(&handshakes->addresses, i);

        for (size_t k = 0; k < address->count; k++) {
            connections[k].tuple = tuple_of_handshake(address, k);
            connections[k].in_use.count = 0;
            find_in_index(&connections[k], index);
            evidence.connections[k] = &connections[k];
        }

        const int64_t common_ns = find_common_offset(&evidence);

        for (size_t k = 0; k < address->count; k++)
            match(&address->kept[k], &connections[k], common_ns, evidence.within_ns);
    }
    for (size_t k = 0; k < HANDSHAKES_KEPT; k++)
        span_set_release(&connections[k].in_use);
}

struct search {
    struct map connections, hosts;
    struct span reach;
};

static void on_sockets(void *connections, const struct socket_record *sockets, size_t count)
{
    for (const struct socket_record *it = sockets; it < sockets + count; it++) {
        const struct tuple tuple = tuple_of_record(it);
        struct connection *connection = map_find(connections, &tuple);

        if (connection)
            add_record(connection, it);
    }
}

static void search_for(struct search *search, const struct catalog *catalog,
                       const struct address_handshakes *address)
{
    for (size_t i = 0; i < address->count; i++) {
        const int64_t time_ns = address->kept[i].opened_ns;
        const struct address_claim *claim =
            agent_addresses_find(&catalog->agent_addresses, &address->key.addr, time_ns);
        const struct tuple tuple = tuple_of_handshake(address, i);

        map_obtain(&search->connections, &tuple);
        map_obtain(&search->hosts, &(name_id){claim ? claim->host : NAME_NONE});
        search->reach = span_hull(
            search->reach, span_widen((struct span){time_ns, time_ns}, AGENT_ADDRESS_HORIZON_NS));
    }
}

/* An agent's batch has the records of its own host alone. */
static bool may_have_records(const struct search *search, const struct stored_batch *batch)
{
    return batch->header.kind != SOURCE_AGENT || map_find(&search->hosts, &batch->header.source) ||
           map_find(&search->hosts, &(name_id){NAME_NONE});
}

/* The first record after an agent's gap is of a connection that may have begun within it. */
static bool follows_a_gap(const struct handshake *handshake, const struct catalog *catalog)
{
    const struct feed *agent =
        map_find(&catalog->feeds, &(struct feed_key){SOURCE_AGENT, handshake->host, NAME_NONE});
    const int64_t start_ns = handshake->opened_ns + handshake->clock_offset_ns;

    return agent &&
           span_set_overlap(&agent->gaps, (struct span){start_ns - AGREEMENT_NS, start_ns});
}

static void match_found(struct address_handshakes *address, const struct search *search,
                        const struct catalog *catalog)
{
    struct evidence evidence = {.address = address, .within_ns = AGENT_ADDRESS_HORIZON_NS - 1};

    for (size_t k = 0; k < address->count; k++) {
        const struct tuple tuple = tuple_of_handshake(address, k);

        evidence.connections[k] = map_find(&search->connections, &tuple);
    }

    const int64_t common_ns = find_common_offset(&evidence);

    for (size_t k = 0; k < address->count; k++) {
        struct handshake matched = address->kept[k];

        if (matched.host && !common_ns)
            continue;
        match(&matched, evidence.connections[k], common_ns, evidence.within_ns);
        if (!follows_a_gap(&matched, catalog))
            address->kept[k] = matched;
    }
}

void handshakes_match_far(struct handshakes *sets, size_t count, struct catalog *catalog)
{
    struct search search = {MAP_OF(struct connection, tuple), SET_OF(name_id), {0}};
    const struct indexed_rows *rows;

    for (const struct handshakes *set = sets; set < sets + count; set++)
        for (size_t i = 0; i < set->addresses.count; i++)
            if (handshakes_are_unmatched(map_item(&set->addresses, i)))
                search_for(&search, catalog, map_item(&set->addresses, i));
    for (size_t at = 0;
         search.hosts.count && (rows = row_index_next(&catalog->sockets, &at, search.reach));)
        if (may_have_records(&search, rows->batch))
            catalog_read_sockets(catalog, rows, on_sockets, &search.connections);
    for (const struct handshakes *set = sets; set < sets + count; set++)
        for (size_t i = 0; i < set->addresses.count; i++)
            if (handshakes_are_unmatched(map_item(&set->addresses, i)))
                match_found(map_item(&set->addresses, i), &search, catalog);
    for (size_t i = 0; i < search.connections.count; i++)
        span_set_release(&((struct connection *)map_item(&search.connections, i))->in_use);
    map_release(&search.connections);
    map_release(&search.hosts);
}
