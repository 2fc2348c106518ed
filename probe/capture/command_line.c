#include "probe/capture/command_line.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <pcap/pcap.h>

#include "common/memory.h"
#include "common/metrics_server.h"
#include "common/timestamp.h"
#include "common/units.h"
#include "probe/capture/run.h"

static int parse_count(const char *text, uint64_t min, uint64_t max, unsigned *count,
                       struct error *err)
{
    uint64_t value;

    if (number_parse(text, min, max, &value, err) < 0)
        return -1;
    *count = (unsigned)value;
    return 0;
}

static int parse_queues(const char *text, void *field, struct error *err)
{
    return parse_count(text, 1, 1024, field, err);
}

static int parse_spread(const char *text, void *field, struct error *err)
{
    return parse_count(text, 2, 16, field, err);
}

static int parse_mbuf_size(const char *text, void *field, struct error *err)
{
    return parse_count(text, 32, 32768, field, err);
}

static int parse_max_flows(const char *text, void *field, struct error *err)
{
    return number_parse(text, 1, METER_FLOWS_MAX, field, err);
}

static int parse_sample(const char *text, void *field, struct error *err)
{
    enum { SAMPLE_LIMIT = 65536 };

    if (strcasecmp(text, "auto") == 0)
        *(uint32_t *)field = SAMPLE_AUTO;
    else if (parse_count(text, 1, SAMPLE_LIMIT, field, err) < 0)
        return error_set(err, "\"%s\" is neither auto nor a number from 1 to %d", text,
                         SAMPLE_LIMIT);
    return 0;
}

static int parse_seed(const char *text, void *field, struct error *err)
{
    struct meter_settings *meter = field;

    meter->has_seed = true;
    return number_parse(text, 0, UINT64_MAX, &meter->seed, err);
}

static int parse_outgoing(const char *text, void *field, struct error *err)
{
    static const char *const names[] = {
        [OUTGOING_AUTO] = "auto", [OUTGOING_COUNT] = "count", [OUTGOING_IGNORE] = "ignore"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(text, names[i]) == 0) {
            *(enum outgoing *)field = (enum outgoing)i;
            return 0;
        }
    }
    return error_set(err, "\"%s\" is not auto, count or ignore", text);
}

/* The meter compiles it for each link type. A slip is told here, before any port is touched. */
static int parse_filter(const char *text, void *field, struct error *err)
{
    pcap_t *pcap = pcap_open_dead(DLT_EN10MB, UINT16_MAX);
    struct bpf_program program;
    int result = 0;

    if (!pcap)
        return error_set(err, "out of memory");
    if (pcap_compile(pcap, &program, text, 1, PCAP_NETMASK_UNKNOWN) == 0)
        pcap_freecode(&program);
    else
        result = error_set(err, "\"%s\": %s; see man pcap-filter", text, pcap_geterr(pcap));
    pcap_close(pcap);
    *(const char **)field = text;
    return result;
}

#define AT(field) offsetof(struct command_line, field)

static const struct option_spec specs[] = {
    {"dpdk", "'EAL ARGS'", option_text, AT(eal_arguments), "meter every port that DPDK finds"},
    {"interface", "NAME", option_list, AT(interfaces), "meter a kernel interface; may repeat"},
    {"read", "FILE...", option_list, AT(files), "meter captures or folders of them; - is stdin"},
    {"receive", "ADDRESS:PORT", option_listen_addresses, AT(receive),
     "take routers' sFlow, NetFlow and IPFIX over UDP; may repeat"},
    {"exports", NULL, option_flag, AT(exports), "with --read: the captures hold such datagrams"},
    {"out", "DIR", option_text, AT(out), "the spool folder that batches are written to"},
    {"spool-limit", "SIZE|none", spool_parse_limit, AT(spool_bytes),
     "live: discard the oldest batches beyond this size; default: 10G"},
    {"config", "FILE", option_text, AT(config_path), "sites and links; default: meter all IP"},
    {"link", "NAME", option_text, AT(meter.link), "the link that the traffic is from"},
    {"point", "NAME", option_text, AT(meter.point), "which part of the link this probe sees"},
    {"sample", "N|auto", parse_sample, AT(meter.sample),
     "meter 1 packet in N; default: auto: all, until the probe falls behind"},
    {"seed", "N", parse_seed, AT(meter), "fix the random choice of samples"},
    {"interval", "T", option_interval, AT(meter.interval_ns),
     "length of an interval; default: 10s"},
    {"duration", "T", option_duration, AT(duration_ns), "stop after T; for files, of packet time"},
    {"filter", "BPF", parse_filter, AT(meter.filter),
     "count only frames that match, as in tcpdump"},
    {"max-flows", "N", parse_max_flows, AT(meter.max_flows),
     "connections kept apart in an interval, which bounds memory; default: 1048576"},
    {"outgoing", "auto|count|ignore", parse_outgoing, AT(outgoing),
     "frames that this machine sends; default: auto: ignored on a mirror port"},
    {"queues", "N", parse_queues, AT(queues),
     "DPDK: receive queues of each port; default: one a spare lcore"},
    {"spread", "N", parse_spread, AT(spread),
     "DPDK: share each queue's frames among N lcores, where RSS cannot"},
    {"mbuf-size", "BYTES", parse_mbuf_size, AT(mbuf_bytes),
     "DPDK: data in one mbuf; longer frames are chained; default: 2048"},
    {"busy-poll", NULL, option_flag, AT(busy_poll), "DPDK: never sleep when idle"},
    {"survey", NULL, option_flag, AT(survey),
     "look for 10s or --duration, then describe the mirror and print its [link] section"},
    {"bench", NULL, option_flag, AT(bench),
     "measure what a core of this machine can meter; --duration is for each load"},
    METRICS_OPTION(AT(metrics)),
    PREFLIGHT_OPTION(AT(check)),
    {0},
};

static const struct usage usage = {
    .synopsis = "probe-capture --dpdk 'EAL ARGS' --out DIR [OPTION]...\n"
                "probe-capture --interface NAME --out DIR [OPTION]...\n"
                "probe-capture --receive ADDRESS:PORT --config FILE --out DIR [OPTION]...\n"
                "probe-capture --read FILE... --out DIR [OPTION]...\n"
                "probe-capture --survey --dpdk|--interface|--read ... [OPTION]...\n"
                "probe-capture --bench [--duration T]",
    .summary = "Meters a link's traffic into batches of flows, which probe-decode reads.",
    .examples = "probe-capture --dpdk '-l 2-6 -a 0000:3b:00.0' --config wanprobe.conf --out spool\n"
                "probe-capture --interface eth1 --duration 5m --out spool\n"
                "probe-capture --receive 10.1.0.5:2055 --config wanprobe.conf --out spool\n"
                "probe-capture --survey --read ny.pcap --config wanprobe.conf --link ny-wan\n"
                "probe-capture --read monday.pcap tuesday.pcapng --link ny-wan --out spool",
};

/* "--read a b" leaves b as an operand. */
static int take_operands(struct command_line *line, const struct argument_list *operands,
                         struct error *err)
{
    struct argument_list *files = &line->files;

    if (operands->count == 0)
        return 0;
    if (files->count == 0)
        return error_set(err,
                         "unexpected \"%s\": files follow --read, and EAL arguments go in "
                         "quotes after --dpdk",
                         operands->items[0]);
    files->items = memory_resize(files->items, files->count + operands->count, sizeof(char *));
    for (size_t i = 0; i < operands->count; i++)
        files->items[files->count++] = operands->items[i];
    return 0;
}

static int check(const struct command_line *line, struct error *err)
{
    const int sources = !!line->eal_arguments + !!line->interfaces.count + !!line->files.count +
                        !!line->receive.count;

    if (sources != 1)
        return error_set(err, "give %s of --dpdk, --interface, --receive and --read",
                         sources ? "only one" : "one");
    if (line->survey && (line->out || line->meter.filter || line->check))
        return error_set(err, "--survey looks at every frame and writes no batches: leave out "
                              "--out, --filter and --check");
    if (!line->survey && (!line->out || !*line->out))
        return error_set(err, "give --out DIR, the folder for the batches");
    if (line->exports && !line->files.count && !line->receive.count)
        return error_set(err, "--exports needs --read; to take exports live, give --receive");
    if ((line->exports || line->receive.count) &&
        (line->meter.sample || line->meter.has_seed || line->meter.filter || line->survey ||
         line->outgoing != OUTGOING_AUTO))
        return error_set(
            err,
            "--sample, --seed, --filter, --outgoing and --survey are for packets, not exports; "
            "a router's rate is exporter_sampling_rate in the configuration");
    if (!line->eal_arguments &&
        (line->queues || line->spread || line->mbuf_bytes || line->busy_poll))
        return error_set(err, "--queues, --spread, --mbuf-size and --busy-poll need --dpdk");
    if (line->files.count && line->spool_bytes && line->spool_bytes != SPOOL_UNLIMITED)
        return error_set(err, "--spool-limit needs --interface or --dpdk: a replay keeps all");
    if (line->files.count && line->outgoing != OUTGOING_AUTO)
        return error_set(err, "--outgoing needs --interface or --dpdk");
    if (line->eal_arguments && check_dpdk_arguments(line->eal_arguments, err) < 0)
        return error_wrap(err, "--dpdk");
    return 0;
}

/* Reads the words again, knowing only what --bench takes. */
static int check_bench(int argc, char **argv, struct error *err)
{
    static const struct option_spec bench_specs[] = {
        {"bench", NULL, option_flag, AT(bench), ""},
        {"duration", "T", option_duration, AT(duration_ns), ""},
        {0},
    };
    struct command_line line = {0};
    const struct option_group group = {bench_specs, &line};

    if (options_parse(argc, argv, &group, 1, NULL, err) != OPTIONS_PARSED)
        return error_set(err, "--bench makes its own traffic, and takes only --duration");
    return 0;
}

enum options_result command_line_parse(int argc, char **argv, struct command_line *line,
                                       struct error *err)
{
    const struct option_group group = {specs, line};
    struct argument_list operands = {0};

    *line = (struct command_line){.meter.interval_ns = 10 * NS_PER_SECOND};

    enum options_result result = options_parse(argc, argv, &group, 1, &operands, err);

    if (result == OPTIONS_PARSED &&
        (line->bench ? check_bench(argc, argv, err)
                     : take_operands(line, &operands, err) || check(line, err)))
        result = OPTIONS_WRONG;
    if (line->survey && !line->duration_ns && !line->files.count)
        line->duration_ns = SURVEY_DURATION_NS;
    free(operands.items);
    return result;
}

void command_line_free(struct command_line *line)
{
    free(line->interfaces.items);
    free(line->files.items);
    free(line->receive.items);
}

void command_line_print_help(FILE *out)
{
    const struct option_group group = {specs, NULL};

    options_print_help(out, &usage, &group, 1);
}
