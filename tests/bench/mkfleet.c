/*
 * Writes the spools of a made-up fleet: probes at ny and chi that both see every connection, and an
 * agent on every host. Each interval has new connections, each with a record at both ends.
 */
#include <inttypes.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "common/hash.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/options.h"
#include "common/timestamp.h"
#include "proto/spool.h"

enum { SITES = 2, PEERS = 8, PROGRAMS = 4, FIRST_PORT = 1024, PORTS = 64000, ACK_BYTES = 66 };

struct options {
    const char *out;
    uint64_t agents, users, flows, start;
    int64_t interval_ns, duration_ns;
    bool live;
};

struct source {
    struct spool *spool;
    struct batch_writer *writer;
    struct batch_header header;
    struct addr addr;
    struct socket_record *sockets;
    size_t socket_count, socket_capacity;
};

struct fleet {
    const struct options *options;
    struct names *names;
    struct source *sources; /* the agents, whose site is their index's parity; then the probes */
    name_id *users, programs[PROGRAMS], root, server;
    struct flow_path paths[SITES];
    struct flow *flows;
    uint64_t draws, bytes;
};

static name_id numbered_name(struct fleet *fleet, const char *stem, uint64_t number)
{
    char name[64];

    snprintf(name, sizeof name, "%s%" PRIu64, stem, number);
    return names_add(fleet->names, name);
}

static int open_source(struct fleet *fleet, size_t index, struct error *err)
{
    static const char *const sites[SITES] = {"ny", "chi"}, *const links[SITES] = {"ny-wan",
                                                                                  "chi-wan"};
    const struct options *options = fleet->options;
    const size_t site = index % SITES, number = index / SITES + 1;
    const bool probe = index >= options->agents;
    struct source *source = &fleet->sources[index];
    char *folder = memory_printf("%s/%s", options->out, probe ? links[site] : "agents");

    source->addr = addr_from_ipv4(
        (uint8_t[]){10, (uint8_t)(site + 1), (uint8_t)(number >> 8), (uint8_t)number});
    source->header = (struct batch_header){
        .kind = probe ? SOURCE_PROBE : SOURCE_AGENT,
        .source = numbered_name(fleet, sites[site], number),
        .interval_ns = options->interval_ns,
        .link = probe ? names_add(fleet->names, links[site]) : NAME_NONE,
        .site = probe ? names_add(fleet->names, sites[site]) : NAME_NONE,
        .sample_max = probe,
        .addresses = &source->addr,
        .address_count = !probe,
    };
    fleet->paths[site] = (struct flow_path){
        .site = {names_add(fleet->names, sites[site]), names_add(fleet->names, sites[!site])},
        .vlan = VLAN_NONE};
    source->spool = spool_open(folder, names_text(fleet->names, source->header.source),
                               options->live ? SPOOL_LIVE : SPOOL_REPLAY, err);
    free(folder);
    if (!source->spool)
        return -1;
    source->writer = batch_writer_new(spool_sink(source->spool));
    return 0;
}

static void add_socket(struct source *host, const struct flow *flow, int end, int64_t start_ns,
                       name_id user, name_id program)
{
    host->sockets = memory_reserve(host->sockets, &host->socket_capacity, host->socket_count + 1,
                                   sizeof *host->sockets);
    host->sockets[host->socket_count++] = (struct socket_record){
        .local = flow->addr[end],
        .remote = flow->addr[!end],
        .local_port = flow->port[end],
        .remote_port = flow->port[!end],
        .start_ns = start_ns + flow->side[0].first_ms * NS_PER_MS,
        .end_ns = start_ns + (flow->side[0].last_ms + 1) * NS_PER_MS,
        .sent = flow->side[end].volume.bytes - flow->side[end].volume.packets * ACK_BYTES,
        .received = flow->side[!end].volume.bytes - flow->side[!end].volume.packets * ACK_BYTES,
        .host = host->header.source,
        .user = user,
        .program = program,
        .proto = IPPROTO_TCP,
        .role = end ? ROLE_SERVER : ROLE_CLIENT,
        .flags = SOCKET_HAS_SENT | SOCKET_HAS_RECEIVED,
    };
}

/* A host has one user and talks to a few servers, as a cluster's do. Returns the connection's
 * bytes. */
static uint64_t add_connection(struct fleet *fleet, uint64_t index, int64_t start_ns)
{
    const struct options *options = fleet->options;
    const uint64_t bits = hash_mix(fleet->draws++, 0),
                   interval_ms = (uint64_t)(options->interval_ns / NS_PER_MS);
    const size_t client = index % options->agents;
    const size_t server = (client + 1 + bits % PEERS * SITES) % options->agents;
    const uint64_t packets = 1 + (bits >> 8) % 64, acks = packets / 2 + 1,
                   bytes = packets * (200 + (bits >> 16) % 1300);
    const uint32_t first_ms = (uint32_t)((bits >> 32) % interval_ms);
    const uint32_t last_ms = first_ms + (uint32_t)((bits >> 44) % (interval_ms - first_ms));
    struct flow *flow = &fleet->flows[index];

    *flow = (struct flow){
        .addr = {fleet->sources[client].addr, fleet->sources[server].addr},
        .port = {(uint16_t)(FIRST_PORT + fleet->draws / options->agents % PORTS), 873},
        .path = client % SITES,
        .proto = IPPROTO_TCP,
        .opening = OPENING_HANDSHAKE,
        .side = {{{acks * ACK_BYTES, acks * (ACK_BYTES - 14), acks, 0}, first_ms, last_ms, 0x1b},
                 {{bytes, bytes - 14 * packets, packets, 0}, first_ms, last_ms, 0x1b}},
    };
    add_socket(&fleet->sources[client], flow, 0, start_ns,
               fleet->users[client / SITES % options->users],
               fleet->programs[(bits >> 60) % PROGRAMS]);
    add_socket(&fleet->sources[server], flow, 1, start_ns, fleet->root, fleet->server);
    return bytes + acks * ACK_BYTES;
}

static int write_interval(struct fleet *fleet, int64_t start_ns, bool last, struct error *err)
{
    const struct options *options = fleet->options;
    const size_t connections = options->flows / 2;
    uint64_t bytes = 0, frames = 0;

    for (size_t i = 0; i < connections; i++) {
        bytes += add_connection(fleet, i, start_ns);
        frames += fleet->flows[i].side[0].volume.packets + fleet->flows[i].side[1].volume.packets;
    }
    fleet->bytes += bytes;
    for (size_t i = 0; i < options->agents + SITES; i++) {
        struct source *source = &fleet->sources[i];
        struct batch_header header = source->header;
        struct batch_rows rows = {.sockets = source->sockets, .socket_count = source->socket_count};

        header.start_ns = start_ns;
        header.end_ns = start_ns + options->interval_ns;
        header.last = last;
        if (header.kind == SOURCE_PROBE) {
            header.frames = frames;
            header.bytes = bytes;
            header.first_frame_ns = header.start_ns;
            header.last_frame_ns = header.end_ns - 1;
            rows = (struct batch_rows){.flows = fleet->flows,
                                       .flow_count = connections,
                                       .paths = fleet->paths,
                                       .path_count = SITES};
        }
        if (batch_writer_write(source->writer, fleet->names, &header, &rows, err) < 0)
            return -1;
        source->socket_count = 0;
    }
    return 0;
}

static int write_fleet(const struct options *options, struct error *err)
{
    struct fleet fleet = {
        .options = options,
        .names = names_new(),
        .sources = memory_alloc(options->agents + SITES, sizeof *fleet.sources),
        .users = memory_alloc(options->users, sizeof *fleet.users),
        .flows = memory_alloc(options->flows / 2, sizeof *fleet.flows),
    };
    const int64_t start_ns =
        time_floor((int64_t)options->start * NS_PER_SECOND, options->interval_ns);
    int result = 0;

    fleet.root = names_add(fleet.names, "root");
    fleet.server = names_add(fleet.names, "rsyncd");
    for (size_t i = 0; i < options->users; i++)
        fleet.users[i] = numbered_name(&fleet, "quant", i + 1);
    for (size_t i = 0; i < PROGRAMS; i++)
        fleet.programs[i] = numbered_name(&fleet, "tool", i + 1);
    for (size_t i = 0; i < options->agents + SITES && result == 0; i++)
        result = open_source(&fleet, i, err);
    for (int64_t at_ns = 0; at_ns < options->duration_ns && result == 0;
         at_ns += options->interval_ns)
        result = write_interval(&fleet, start_ns + at_ns,
                                at_ns + options->interval_ns >= options->duration_ns, err);

    for (size_t i = 0; i < options->agents + SITES; i++) {
        batch_writer_free(fleet.sources[i].writer);
        result |= spool_close(fleet.sources[i].spool, err);
        free(fleet.sources[i].sockets);
    }
    printf("{\"flows\":%" PRIu64 ",\"bytes\":%" PRIu64 "}\n", 2 * fleet.draws, fleet.bytes);
    free(fleet.sources);
    free(fleet.users);
    free(fleet.flows);
    names_free(fleet.names);
    return result;
}

#define AT(member) offsetof(struct options, member)

static const struct option_spec specs[] = {
    {"out", "DIR", option_text, AT(out), "gets the spools ny-wan, chi-wan and agents"},
    {"agents", "N", option_number, AT(agents),
     "hosts, half at 10.1.0.0/16 and half at 10.2.0.0/16"},
    {"users", "N", option_number, AT(users), "accounts"},
    {"flows", "N", option_number, AT(flows), "one-way flows an interval, two a connection"},
    {"start", "SECONDS", option_number, AT(start), "Unix time"},
    {"interval", "T", option_interval, AT(interval_ns), "of probes and agents"},
    {"duration", "T", option_duration, AT(duration_ns), "in all"},
    {"live", NULL, option_flag, AT(live), "a file for each source and interval, as daemons write"},
    {0},
};

int main(int argc, char **argv)
{
    struct options options = {NULL,          20,   10, 1000, 1772460000, 10 * NS_PER_SECOND,
                              NS_PER_MINUTE, false};
    const struct option_group group = {specs, &options};
    struct error err;

    log_set_program("mkfleet");
    if (options_parse(argc, argv, &group, 1, NULL, &err) != OPTIONS_PARSED || !options.out ||
        !options.users || !options.agents || options.agents % SITES || options.agents > 100000) {
        options_print_help(stderr,
                           &(struct usage){"mkfleet --out DIR [OPTION]...",
                                           "Writes a fleet's spools, and prints their totals.",
                                           NULL},
                           &group, 1);
        return EXIT_USAGE;
    }
    if (write_fleet(&options, &err) == 0)
        return EXIT_DONE;
    log_error("%s", err.message);
    return EXIT_FAILED;
}
