/*
 * Gives every connection of a metered load from mkload an owner, in two forms: an agent on each
 * host, with a record at both ends; and JSON Lines, with a record at the client. The load's one
 * interval can be repeated, to make a longer input.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "common/map.h"
#include "common/memory.h"
#include "common/options.h"
#include "common/timestamp.h"
#include "proto/reader.h"
#include "proto/spool.h"

enum { USERS = 200, PROGRAMS = 20 };

struct options {
    const char *out, *json;
    uint64_t intervals;
};

/* mkload gives a host the same numbers in both families. */
struct host {
    struct host_key {
        uint8_t site, subnet, node;
    } key;
    name_id name;
    struct addr addresses[2];
    size_t address_count;
    struct socket_record *sockets;
    size_t socket_count, socket_capacity;
};

struct load {
    struct names *names;
    struct batch_reader *reader;
    const uint8_t *file;
    struct batch_header header; /* of part 0 */
    struct flow *flows;
    size_t flow_count, flow_capacity;
    struct flow_path *paths;
    size_t path_count, path_capacity;
    struct map hosts;
};

static _Noreturn void die(void *context, const char *message)
{
    (void)context;
    log_error("%s", message);
    exit(EXIT_FAILED);
}

static void add_part(void *context, const struct batch_header *header,
                     const struct batch_counts *counts, struct batch_place place)
{
    struct load *load = context;
    struct error err;
    const struct loaded_batch *part =
        batch_reader_load(load->reader, load->file + place.offset, place, &err);

    if (!part)
        die(NULL, err.message);
    if (load->header.kind && header->start_ns != load->header.start_ns)
        die(NULL, "the load has more than one interval");
    if (header->part == 0)
        load->header = *header;

    load->flows = memory_reserve(load->flows, &load->flow_capacity,
                                 load->flow_count + counts->flows, sizeof *load->flows);
    batch_reader_flows(load->reader, load->flows + load->flow_count, counts->flows);
    for (size_t i = 0; i < counts->flows; i++)
        load->flows[load->flow_count++].path += (uint32_t)load->path_count;

    load->paths = memory_reserve(load->paths, &load->path_capacity,
                                 load->path_count + part->path_count, sizeof *load->paths);
    for (size_t i = 0; i < part->path_count; i++)
        load->paths[load->path_count++] = part->paths[i];
}

static void read_load(struct load *load, const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 ||
        (load->file = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)) ==
            MAP_FAILED)
        die(NULL, memory_printf("%s: %m", path));
    close(fd);
    batch_reader_scan(load->reader, load->file, (size_t)status.st_size,
                      &(struct batch_visitor){add_part, die, load});
}

static name_id numbered_name(struct load *load, const char *stem, size_t number)
{
    char name[64];

    snprintf(name, sizeof name, "%s%zu", stem, number);
    return names_add(load->names, name);
}

static struct host *host_at(struct load *load, const struct addr *addr)
{
    const uint8_t *bytes = addr->bytes;
    const struct host_key key = addr_is_ipv4(addr)
                                    ? (struct host_key){bytes[13], bytes[14], bytes[15]}
                                    : (struct host_key){bytes[3], bytes[7], bytes[15]};
    struct host *host = map_obtain(&load->hosts, &key);

    if (!host->address_count)
        host->name = numbered_name(load, "host", load->hosts.count);
    if (!host->address_count || (host->address_count == 1 && !addr_equal(host->addresses, addr)))
        host->addresses[host->address_count++] = *addr;
    return host;
}

/* End 0 is the client: every connection of a load shows its opening. */
static const struct socket_record *add_socket(struct load *load, const struct flow *flow, int end)
{
    const struct flow_side *side = flow->side;
    struct host *host = host_at(load, &flow->addr[end]);

    host->sockets = memory_reserve(host->sockets, &host->socket_capacity, host->socket_count + 1,
                                   sizeof *host->sockets);
    host->sockets[host->socket_count] = (struct socket_record){
        .local = flow->addr[end],
        .remote = flow->addr[!end],
        .local_port = flow->port[end],
        .remote_port = flow->port[!end],
        .start_ns = load->header.start_ns + side[0].first_ms * NS_PER_MS,
        .end_ns = load->header.start_ns + MAX_OF(side[0].last_ms, side[1].last_ms) * NS_PER_MS,
        .sent = side[end].volume.ip_bytes,
        .received = side[!end].volume.ip_bytes,
        .host = host->name,
        .user = numbered_name(load, end ? "service" : "quant", flow->port[end] % USERS),
        .program = numbered_name(load, end ? "server" : "tool", flow->port[1] % PROGRAMS),
        .proto = flow->proto,
        .role = end ? ROLE_SERVER : ROLE_CLIENT,
        .flags = SOCKET_HAS_SENT | SOCKET_HAS_RECEIVED,
    };
    return &host->sockets[host->socket_count++];
}

static void print_socket(FILE *out, const struct names *names, const struct socket_record *socket)
{
    char local[ENDPOINT_TEXT_SIZE], remote[ENDPOINT_TEXT_SIZE];
    char start[TIME_TEXT_SIZE], end[TIME_TEXT_SIZE];

    fprintf(out,
            "{\"type\":\"socket\",\"host\":\"%s\",\"proto\":\"%s\",\"role\":\"client\","
            "\"local\":\"%s\",\"remote\":\"%s\",\"start\":\"%s\",\"end\":\"%s\","
            "\"user\":\"%s\",\"program\":\"%s\"}\n",
            names_text(names, socket->host), protocol_name(socket->proto),
            endpoint_format(&socket->local, socket->local_port, local),
            endpoint_format(&socket->remote, socket->remote_port, remote),
            time_format(socket->start_ns, start), time_format(socket->end_ns, end),
            names_text(names, socket->user), names_text(names, socket->program));
}

/* Writes the rows once for each interval. `sockets` are those of the rows, and move along. */
static void write_source(const struct load *load, const struct options *options, const char *kind,
                         struct batch_header header, const struct batch_rows *rows,
                         struct socket_record *sockets)
{
    char *folder = memory_printf("%s/%s", options->out, kind);
    struct error err;
    struct spool *spool =
        spool_open(folder, names_text(load->names, header.source), SPOOL_REPLAY, &err);

    if (!spool)
        die(NULL, err.message);

    struct batch_writer *writer = batch_writer_new(spool_sink(spool));
    const int64_t step_ns = header.interval_ns;

    for (uint64_t left = options->intervals; left; left--) {
        header.last = left == 1;
        if (batch_writer_write(writer, load->names, &header, rows, &err) < 0)
            die(NULL, err.message);
        header.start_ns += step_ns;
        header.end_ns += step_ns;
        header.first_frame_ns += header.frames ? step_ns : 0;
        header.last_frame_ns += header.frames ? step_ns : 0;
        for (size_t i = 0; i < rows->socket_count; i++) {
            sockets[i].start_ns += step_ns;
            sockets[i].end_ns += step_ns;
        }
    }
    batch_writer_free(writer);
    if (spool_close(spool, &err) < 0)
        die(NULL, err.message);
    free(folder);
}

static void write_spools(const struct load *load, const struct options *options)
{
    const struct batch_rows flows = {.flows = load->flows,
                                     .flow_count = load->flow_count,
                                     .paths = load->paths,
                                     .path_count = load->path_count};

    write_source(load, options, "probe", load->header, &flows, NULL);
    for (size_t i = 0; i < load->hosts.count; i++) {
        struct host *host = map_item(&load->hosts, i);
        const struct batch_header header = {
            .kind = SOURCE_AGENT,
            .source = host->name,
            .start_ns = load->header.start_ns,
            .end_ns = load->header.end_ns,
            .interval_ns = load->header.interval_ns,
            .addresses = host->addresses,
            .address_count = host->address_count,
        };
        const struct batch_rows rows = {.sockets = host->sockets,
                                        .socket_count = host->socket_count};

        write_source(load, options, "agents", header, &rows, host->sockets);
    }
}

static void add_owners(struct load *load, const char *json_path)
{
    FILE *json = json_path ? fopen(json_path, "we") : NULL;

    if (json_path && !json)
        die(NULL, memory_printf("%s: %m", json_path));
    for (size_t i = 0; i < load->flow_count; i++) {
        const struct socket_record *client = add_socket(load, &load->flows[i], 0);

        if (json)
            print_socket(json, load->names, client);
        add_socket(load, &load->flows[i], 1);
    }
    if (json && fclose(json))
        die(NULL, memory_printf("%s: %m", json_path));
}

#define AT(member) offsetof(struct options, member)

static const struct option_spec specs[] = {
    {"out", "DIR", option_text, AT(out), "gets the spools probe and agents"},
    {"intervals", "N", option_number, AT(intervals), "how often the spools hold the load"},
    {"json", "FILE", option_text, AT(json), "gets the clients' records of the first interval"},
    {0},
};

int main(int argc, char **argv)
{
    static struct load load;
    static struct argument_list files;
    struct options options = {.intervals = 1};
    const struct option_group group = {specs, &options};
    struct error err;

    log_set_program("mkowners");
    if (options_parse(argc, argv, &group, 1, &files, &err) != OPTIONS_PARSED || !options.out ||
        !files.count) {
        options_print_help(stderr,
                           &(struct usage){"mkowners BATCH-FILE... --out DIR [OPTION]...",
                                           "Writes an owner for every connection.", NULL},
                           &group, 1);
        return EXIT_USAGE;
    }
    load.names = names_new();
    load.reader = batch_reader_new(load.names);
    load.hosts = MAP_OF(struct host, key);
    for (size_t i = 0; i < files.count; i++)
        read_load(&load, files.items[i]);
    add_owners(&load, options.json);
    write_spools(&load, &options);
    printf("{\"hosts\":%zu,\"sockets\":%" PRIu64 "}\n", load.hosts.count,
           2 * load.flow_count * options.intervals);
    return EXIT_DONE;
}
