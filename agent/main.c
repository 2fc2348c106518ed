/* probe-agent: records who moves bytes through each WAN-bound socket of this host. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/monitor.h"
#include "agent/preflight.h"
#include "common/daemon.h"
#include "common/log.h"
#include "common/metrics_server.h"
#include "common/options.h"
#include "common/preflight.h"
#include "common/timestamp.h"
#include "common/units.h"
#include "proto/spool.h"
#include "proto/spool_metrics.h"

enum { TABLE_SIZE_MIN = 16, TABLE_SIZE_DEFAULT = 32768, TABLE_SIZE_MAX = 1 << 22 };

struct options {
    const char *out, *config, *host, *cgroup, *pod_logs;
    int64_t interval_ns;
    uint64_t table_size, spool_bytes;
    struct argument_list usage_logs;
    struct listen_address metrics;
    bool verbose, check;
};

static int option_table_size(const char *text, void *field, struct error *err)
{
    return number_parse(text, TABLE_SIZE_MIN, TABLE_SIZE_MAX, field, err);
}

#define FIELD(name) offsetof(struct options, name)

static const struct option_spec option_specs[] = {
    {"out", "DIR", option_text, FIELD(out), "the spool folder to write batches to"},
    {"spool-limit", "SIZE|none", spool_parse_limit, FIELD(spool_bytes),
     "discard the oldest batches beyond this size; default: 1G"},
    {"config", "FILE", option_text, FIELD(config), "the sites; traffic within one is left out"},
    {"host", "NAME", option_text, FIELD(host), "this host's name in reports; default: hostname"},
    {"cgroup", "PATH", option_text, FIELD(cgroup),
     "watch only this cgroup v2 folder and those below it"},
    {"pod-logs", "DIR", option_text, FIELD(pod_logs),
     "the kubelet's log folder, which names pods; default: /var/log/pods"},
    {"interval", "T", option_interval, FIELD(interval_ns),
     "the time that a batch covers; default: 10s"},
    {"table-size", "N", option_table_size, FIELD(table_size),
     "busy sockets that the kernel's table holds; default: 32768"},
    {"usage", "FILE", option_list, FIELD(usage_logs), "follow a service's usage log; may repeat"},
    {"verbose", NULL, option_flag, FIELD(verbose), "show libbpf's and the verifier's messages"},
    METRICS_OPTION(FIELD(metrics)),
    PREFLIGHT_OPTION(FIELD(check)),
    {0},
};

static const struct usage usage = {
    .synopsis = "probe-agent --out DIR [OPTION]...",
    .summary = "Records which user and program moves bytes through each WAN-bound socket.",
    .examples = "probe-agent --out /var/spool/wanprobe --config wanprobe.conf",
};

static int record(const struct options *options, struct tracer_settings settings,
                  struct spool_metrics *metrics, struct error *err)
{
    char hostname[HOST_NAME_MAX + 1] = "";
    const char *host = options->host ? options->host : hostname;
    struct error later;

    if (!options->host && (gethostname(hostname, sizeof hostname - 1) || !*hostname))
        return error_set(err, "this host has no name; give it one with --host");

    struct spool *spool = spool_open(options->out, host, SPOOL_LIVE, err);

    if (!spool)
        return -1;
    spool_limit(spool, options->spool_bytes ? options->spool_bytes : SPOOL_BYTES_DEFAULT);

    struct usage_feed *feed = usage_feed_start(&options->usage_logs, options->out, host);
    const int result =
        monitor_run(settings, host, feed, spool_metrics_sink(metrics, spool_sink(spool)), err);

    usage_feed_stop(feed);
    return spool_close(spool, result ? &later : err) ? -1 : result;
}

static enum exit_status run(const struct options *options, const struct config *config)
{
    struct cgroup cgroup;
    const struct tracer_settings settings = {
        .config = config,
        .cgroup = &cgroup,
        .pod_logs = options->pod_logs ? options->pod_logs : "/var/log/pods",
        .interval_ns = options->interval_ns,
        .table_size = (uint32_t)options->table_size,
        .verbose = options->verbose,
    };
    struct metrics_server *server = NULL;
    struct error err;

    if (options->check)
        return agent_check(settings, options->cgroup, options->out, stdout);
    daemon_catch_signals();

    struct spool_metrics *metrics = spool_metrics_new(SOURCE_AGENT);
    const bool failed =
        cgroup_open(&cgroup, options->cgroup, &err) ||
        metrics_server_start(&server, &options->metrics, spool_metrics_write, metrics, &err) ||
        record(options, settings, metrics, &err);

    metrics_server_stop(server);
    free(metrics);
    cgroup_close(&cgroup);
    if (failed)
        log_error("%s", err.message);
    return failed ? EXIT_FAILED : EXIT_DONE;
}

static int wrong_usage(const char *message)
{
    log_error("%s", message);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    struct options options = {.interval_ns = 10 * NS_PER_SECOND, .table_size = TABLE_SIZE_DEFAULT};
    const struct option_group group = {option_specs, &options};
    struct error err;

    log_set_program("probe-agent");
    switch (options_parse(argc, argv, &group, 1, NULL, &err)) {
    case OPTIONS_WRONG:
        return wrong_usage(err.message);
    case OPTIONS_HELP:
        options_print_help(stdout, &usage, &group, 1);
        return EXIT_DONE;
    case OPTIONS_VERSION:
        puts("probe-agent " WANPROBE_VERSION);
        return EXIT_DONE;
    case OPTIONS_PARSED:
        break;
    }
    if (!options.out)
        return wrong_usage("--out DIR is required: the folder to write batches to; see --help");
    if (options.host && !*options.host)
        return wrong_usage("--host needs a name that is not empty");

    struct config *config = config_load(options.config, &err);

    if (!config)
        return wrong_usage(err.message);

    const enum exit_status status = run(&options, config);

    config_free(config);
    free(options.usage_logs.items);
    return (int)status;
}
