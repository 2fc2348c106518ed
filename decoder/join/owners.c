#include "decoder/join/owners.h"

#include <netinet/in.h>

void owners_init(struct owners *owners, struct catalog *catalog, struct share_stream *out,
                 struct unmatched *unmatched)
{
    *owners = (struct owners){
        .catalog = catalog, .accounts = accounts_make(catalog), .out = out, .unmatched = unmatched};
    socket_index_init(&owners->index, catalog);
    host_sites_init(&owners->host_sites);
}

void owners_release(struct owners *owners)
{
    socket_index_release(&owners->index);
    accounts_release(&owners->accounts);
    host_sites_release(&owners->host_sites);
    holders_release(&owners->ends[0]);
    holders_release(&owners->ends[1]);
}

/* Judging */

/*
 * The strongest evidence first. A record's role outranks the first datagram that the probe saw,
 * because the probe may have started in the middle of the exchange.
 */
static int find_client(struct owners *owners, const struct flow *flow)
{
    const enum socket_role first = owners->ends[0].role, second = owners->ends[1].role;

    if (flow->opening == OPENING_HANDSHAKE)
        return 0;
    if (first != second)
        return first == ROLE_SERVER || second == ROLE_CLIENT;
    if (flow->opening == OPENING_DATAGRAM)
        return 0;

    bool listens[2];
    for (int end = 0; end < 2; end++) {
        listens[end] =
            socket_index_listens(&owners->index, &flow->addr[end], flow->port[end], flow->proto);
        unmatched_add(owners->unmatched, &flow->addr[end]);
    }
    if (listens[0] != listens[1])
        return listens[0];
    if (flow->port[0] != flow->port[1])
        return flow->port[0] < flow->port[1];
    return addr_compare(&flow->addr[0], &flow->addr[1]) < 0; /* the same at every probe */
}

/* Listeners ask for a feed, so they are its clients. Without any, only the sender can pay. */
static int find_feed_client(struct owners *owners, const struct flow_match *match)
{
    struct holders *listeners = &owners->ends[match->group_end];

    listeners_keep(listeners, &owners->host_sites, owners->catalog, match->link_site,
                   match->direction == DIRECTION_IN);
    return listeners->count ? match->group_end : !match->group_end;
}

/* Why an end has no record. */
static enum reason explain_silence(struct owners *owners, const struct flow_match *match, int end)
{
    const struct catalog *catalog = owners->catalog;
    const struct span active = match->active;
    const struct address_claim *claim =
        agent_addresses_find(&catalog->agent_addresses, &match->flow->addr[end], active.start_ns);

    /* One host that listens to a group does not answer for all. */
    if (!claim || end == match->group_end)
        return REASON_NO_AGENT;
    owners->unpaid_host = claim->host;

    const struct feed *agent =
        map_find(&catalog->feeds, &(struct feed_key){SOURCE_AGENT, claim->host, NAME_NONE});
    if (!agent)
        return REASON_NO_SOCKET; /* text records do not say what they miss */
    if (span_set_overlap(&agent->lossy, active) || span_set_overlap(&agent->gaps, active))
        return REASON_AGENT_GAP;
    if (span_set_overlap(&agent->covered, active) == span_length(active))
        return REASON_NO_SOCKET;
    if (!agent->stopped && active.end_ns > agent->known.end_ns)
        return REASON_PENDING;
    return REASON_AGENT_GAP;
}

static bool has_ports(const struct flow *flow)
{
    return flow->port[0] || flow->port[1];
}

void owners_judge(struct owners *owners, const struct flow_match *match)
{
    const struct flow *flow = match->flow;

    holders_find(owners->ends, &owners->index, match);
    for (int end = 0; owners->unmatched && end < 2; end++)
        if (owners->ends[end].distance_ns >= 0)
            unmatched_add(owners->unmatched, &flow->addr[end]);
    owners->client =
        match->group_end < 0 ? find_client(owners, flow) : find_feed_client(owners, match);
    owners->payer = -1;
    owners->own_end = owners->client;
    owners->unpaid_host = NAME_NONE;

    /* The socket that carries ESP in UDP is a key daemon's, not that of whoever is inside. */
    if (flow->encrypted || flow->proto == IPPROTO_ESP) {
        owners->reason = REASON_ENCRYPTED;
        return;
    }

    /* The server is asked only if the client has no agent at all. */
    const bool knows_hosts = owners->index.count || owners->catalog->agent_addresses.claim_count;

    owners->reason = REASON_NO_AGENT;
    for (int turn = 0; knows_hosts && turn < 2 && owners->reason == REASON_NO_AGENT; turn++) {
        const int end = owners->client ^ turn;

        if (owners->ends[end].clash) {
            owners->reason = REASON_AMBIGUOUS;
        } else if (owners->ends[end].count) {
            owners->reason = REASON_NONE;
            owners->payer = end;
        } else {
            owners->reason = explain_silence(owners, match, end);
        }
        if (owners->reason != REASON_NO_AGENT)
            owners->own_end = end;
    }
    if (!has_ports(flow) &&
        (owners->reason == REASON_NO_AGENT || owners->reason == REASON_NO_SOCKET))
        owners->reason = REASON_NO_PORTS;
}

/* Charging */

static void set_payer(const struct owners *owners, struct share *share,
                      const struct socket_record *payer)
{
    share->basis = owners->payer == owners->client ? BASIS_CLIENT : BASIS_SERVER;
    if (payer->flags & SOCKET_NFS)
        share->basis = BASIS_NFS;
    share->user = payer->user;
    share->team = accounts_find_team(&owners->accounts, payer->user, payer->pod_namespace);
    share->service = accounts_find(&owners->accounts, payer->user).service;
    share->program = payer->program;
    share->script = payer->script;
    share->job = payer->job;
    share->host = payer->host;
    share->parent = payer->parent;
    share->pod_namespace = payer->pod_namespace;
    share->pod = payer->pod;
    share->busiest_process = process_rank(payer->pid, share->volume.bytes);
}

static void set_peer(struct share *share, const struct holder *peer)
{
    if (!peer)
        return;
    share->peer_user = peer->record->user;
    share->peer_program = peer->record->program;
    share->peer_host = peer->record->host;
}

/*
 * Nothing records which of several holders at one end talked to which at the other. The likeliest
 * is the same user, as on NFS; then one who was there at the same time; then the busiest.
 */
static const struct holder *likeliest_peer(const struct holders *peers, const struct holder *payer)
{
    const struct holder *best = NULL;
    int best_rank = -1;

    for (size_t i = 0; i < peers->count && !peers->clash; i++) {
        const struct holder *peer = &peers->items[i];
        const int rank = !payer ? 0
                                : 2 * (peer->record->user == payer->record->user) +
                                      (span_overlap(peer->span, payer->span) > 0);

        if (!best || rank > best_rank ||
            (rank == best_rank &&
             peer->moved[0] + peer->moved[1] > best->moved[0] + best->moved[1])) {
            best = peer;
            best_rank = rank;
        }
    }
    return best;
}

/* The server end, unless it pays: then the other end is unknown. */
static const struct holders *peers_of(const struct owners *owners)
{
    return &owners->ends[owners->payer < 0 ? !owners->client : !owners->payer];
}

/* By the payer's own counts; without them, by the size of the packets. */
static bool is_returning(const struct holder *payer, int sender, const struct volume *volume)
{
    enum { LOPSIDED = 50 };

    if (payer->moved[0] + payer->moved[1] > 0)
        return payer->moved[sender] * LOPSIDED < payer->moved[!sender];
    return volume->packets && volume_is_bare(volume);
}

static inline void set_owners(const struct owners *owners, int sender, struct share *share,
                              const struct holder *payer, const struct holder *peer)
{
    if (payer) {
        set_payer(owners, share, payer->record);
        share->returning = share->service && is_returning(payer, sender, &share->volume);
    } else {
        share->reason = owners->reason;
        share->host = owners->unpaid_host;
    }
    set_peer(share, peer);
}

static struct share *give(struct owners *owners, int sender, const struct share *whole,
                          const struct holder *payer, const struct holder *peer)
{
    struct share *share = share_stream_add(owners->out, whole);

    set_owners(owners, sender, share, payer, peer);
    return share;
}

/*
 * Splits between several payers or, for one `payer` or none, between several peers. False if they
 * have no weights.
 */
static bool split(struct owners *owners, int sender, const struct share *whole,
                  const struct holders *holders, const struct holder *payer)
{
    const struct holders *peers = peers_of(owners);
    struct splitter splitter = {.whole = whole->volume};
    double total, passed = 0;
    const int weight = holders_weigh(holders, sender, &total);

    for (size_t i = 0; weight >= 0 && i < holders->count; i++) {
        const struct holder *holder = &holders->items[i];
        struct share part;

        passed += holder->moved[weight];
        if (!splitter_next_share(&splitter, whole, passed / total, &part))
            continue;
        if (holders == peers)
            give(owners, sender, &part, payer, holder);
        else
            give(owners, sender, &part, holder, likeliest_peer(peers, holder));
    }
    return weight >= 0;
}

static void charge_several(struct owners *owners, int sender, const struct share *share,
                           const struct holders *payers)
{
    const struct holders *peers = peers_of(owners);

    if (payers && payers->count > 1) {
        if (!split(owners, sender, share, payers, NULL)) {
            struct share *unpaid = give(owners, sender, share, NULL, likeliest_peer(peers, NULL));

            unpaid->reason = REASON_AMBIGUOUS;
            unpaid->host = payers->items[0].record->host;
        }
        return;
    }

    const struct holder *payer = payers ? &payers->items[0] : NULL;
    if (peers->clash || !split(owners, sender, share, peers, payer))
        give(owners, sender, share, payer, likeliest_peer(peers, payer));
}

void owners_charge(struct owners *owners, int sender, struct share *share)
{
    const struct holders *payers = owners->payer < 0 ? NULL : &owners->ends[owners->payer];
    const struct holders *peers = peers_of(owners);

    if ((payers && payers->count > 1) || peers->count > 1) {
        const struct share whole = share_stream_take_back(owners->out);

        charge_several(owners, sender, &whole, payers);
    } else {
        set_owners(owners, sender, share, payers ? payers->items : NULL,
                   peers->count ? peers->items : NULL);
    }
}
