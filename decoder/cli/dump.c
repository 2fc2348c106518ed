/* probe-decode dump: what the input holds, as JSON Lines, before any join. */
#include <stdlib.h>

#include "decoder/cli/command.h"
#include "decoder/join/placement.h"
#include "decoder/query/answer.h"
#include "decoder/query/raw_json.h"
#include "proto/text/output.h"

struct dump_options {
    bool batches;
};

struct dump {
    struct catalog *catalog;
    const struct query *query;
    struct placer placer;
};

/* Records meet --where as shares that have the record's own dimensions, and null for the rest. */

static void dump_flow(const struct dump *dump, const struct loaded_batch *batch,
                      const struct catalog_link *link, const struct flow *flow)
{
    const struct flow_path *path = &batch->paths[flow->path];
    const struct placement place = placer_place(&dump->placer, flow, path, link->site);
    const name_id *sites = place.sites;

    for (int end = 0; end < 2; end++) {
        struct share share = share_of_interval(link->name, batch_interval_start_ns(&batch->header));

        share_set_flow(&share, flow, path, end);
        share.bundle = link->bundle;
        share.measured_by = batch->header.measured_by;
        share.src_site = sites[end];
        share.dst_site = sites[!end];
        share.direction = direction_at(link->site, sites[end], sites[!end], path->direction[end]);
        if (flow->opening != OPENING_UNSEEN)
            share.port = flow->port[1];
        if (share.volume.packets && query_matches(dump->query, &share))
            answer_write(flow_json(&share, flow, end, batch, dump->catalog->names), stdout);
    }
}

static void dump_batch(const struct dump *dump, struct stored_batch *stored, bool with_header)
{
    struct catalog *catalog = dump->catalog;
    const struct loaded_batch *batch = catalog_load(catalog, stored);
    struct flow flows[64];
    size_t count;

    if (batch && with_header && query_matches_link(dump->query, batch->header.link))
        answer_write(batch_json(batch, catalog->names), stdout);
    if (!batch || batch->header.kind != SOURCE_PROBE)
        return;

    const struct catalog_link *link =
        map_item(&catalog->links, catalog_feed(catalog, stored)->link);
    while ((count = batch_reader_flows(catalog->reader, flows, COUNT_OF(flows))))
        for (size_t i = 0; i < count; i++)
            dump_flow(dump, batch, link, &flows[i]);
}

static bool socket_matches(const struct query *query, const struct socket_record *socket)
{
    const struct flow flow = {
        .addr = {socket->local, socket->remote},
        .port = {socket->local_port, socket->remote_port},
        .proto = socket->proto,
    };
    struct share share = share_of_interval(NAME_NONE, socket->start_ns);

    share.user = socket->user;
    share.program = socket->program;
    share.script = socket->script;
    share.job = socket->job;
    share.parent = socket->parent;
    share.pod_namespace = socket->pod_namespace;
    share.pod = socket->pod;
    share.host = socket->host;
    if (socket->role != ROLE_UNKNOWN)
        share.port = flow.port[socket->role == ROLE_CLIENT];
    for (int end = 0; end < 2; end++) {
        share_set_flow(&share, &flow, &(struct flow_path){.vlan = VLAN_NONE}, end);
        if (query_matches(query, &share))
            return true;
    }
    return false;
}

static void dump_sockets(void *context, const struct socket_record *sockets, size_t count)
{
    const struct dump *dump = context;

    for (const struct socket_record *socket = sockets; socket < sockets + count; socket++)
        if (span_overlap(dump->query->range, span_of_record(socket->start_ns, socket->end_ns)) &&
            socket_matches(dump->query, socket))
            answer_write(socket_record_json(socket, dump->catalog->names), stdout);
}

static void dump_usage(const struct dump *dump, const struct indexed_rows *rows)
{
    const struct usage_record *records = catalog_read_usage(dump->catalog, rows);

    for (size_t i = 0; records && i < rows->count; i++) {
        const struct usage_record *usage = &records[i];
        struct share share = share_of_interval(NAME_NONE, usage->start_ns);

        share.service = usage->service;
        share.src_site = usage->src_site;
        share.dst_site = usage->dst_site;
        share.user = usage->user;
        share.dataset = usage->dataset;
        if (span_overlap(dump->query->range, span_of_record(usage->start_ns, usage->end_ns)) &&
            query_matches(dump->query, &share))
            answer_write(usage_record_json(usage, dump->catalog->names), stdout);
    }
}

static void dump_counter(const struct dump *dump, const struct counter_record *counter)
{
    const struct share share = share_of_interval(counter->link, counter->time_ns);

    if (span_holds(dump->query->range, counter->time_ns) && query_matches(dump->query, &share))
        answer_write(counter_record_json(counter, dump->catalog->names), stdout);
}

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    const struct dump_options *options = invocation->options;
    struct catalog *catalog = invocation->catalog;
    const struct span range = invocation->query.range;
    const struct indexed_rows *rows;

    if (invocation->format == FORMAT_CSV) {
        error_format(err, "dump prints JSON Lines only; for flows as CSV use "
                          "report --by time,src,sport,dst,dport,proto --top 0 --format csv");
        return EXIT_USAGE;
    }
    invocation->format = FORMAT_TABLE; /* the lines have no place for warnings */

    struct dump dump = {catalog, &invocation->query, placer_make(catalog)};
    for (size_t i = 0; i < catalog->batch_count; i++)
        if (span_holds(range, batch_interval_start_ns(&catalog->batches[i].header)))
            dump_batch(&dump, &catalog->batches[i], options->batches);
    for (size_t cursor = 0; (rows = row_index_next(&catalog->sockets, &cursor, range));)
        catalog_read_sockets(catalog, rows, dump_sockets, &dump);
    for (size_t cursor = 0; (rows = row_index_next(&catalog->usage, &cursor, range));)
        dump_usage(&dump, rows);
    for (size_t i = 0; i < catalog->counter_count; i++)
        dump_counter(&dump, &catalog->counters[i]);
    free(dump.placer.site_names);
    return catalog_check(catalog, err) < 0 ? EXIT_FAILED : EXIT_DONE;
}

static const struct option_spec options[] = {
    {"batches", NULL, option_flag, offsetof(struct dump_options, batches),
     "also a line for each batch: its source, totals, losses and heartbeat"},
    {0},
};

const struct command dump_command = {
    .name = "dump",
    .brief = "flows and records as JSON Lines",
    .usage =
        {
            .synopsis = "probe-decode dump INPUT... [OPTION]...",
            .summary =
                "Prints flows, then socket, usage and counter records, as JSON Lines. Nothing is\n"
                "joined, so --where sees only the dimensions that a record has by itself.",
            .examples = "probe-decode dump spool --where src=10.1.0.0/24\n"
                        "probe-decode dump spool --batches | jq 'select(.type == \"batch\")'",
        },
    .traits = READS_INPUTS,
    .options = options,
    .options_size = sizeof(struct dump_options),
    .run = run,
};
