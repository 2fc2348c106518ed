/* probe-decode poll: runs the poller into a spool. */
#include "common/daemon.h"
#include "common/log.h"
#include "decoder/cli/command.h"
#include "decoder/poll/poller.h"
#include "proto/spool.h"

#define TICK_NS (100 * NS_PER_MS)

struct poll_options {
    const char *out, *link;
    int64_t interval_ns, duration_ns;
    uint64_t spool_bytes;
    bool once;
};

struct polling {
    const struct poll_options *options;
    const char *config_path;
    struct poller *poller, *next_poller;
    struct config *reloaded, *next_config; /* theirs; NULL before a reload */
};

#define AT(member) offsetof(struct poll_options, member)

static const struct option_spec option_specs[] = {
    {"out", "DIR", option_text, AT(out), "the spool folder to write batches to"},
    {"spool-limit", "SIZE|none", spool_parse_limit, AT(spool_bytes),
     "discard the oldest batches beyond this size; default: 1G"},
    {"link", "NAME", option_text, AT(link), "only this link; default: all that have a switch"},
    {"interval", "T", option_interval, AT(interval_ns),
     "between readings, a multiple of the probes'; default: 30s"},
    {"once", NULL, option_flag, AT(once), "take one reading now, and exit"},
    {"duration", "T", option_duration, AT(duration_ns), "stop after this long"},
    {0},
};

static int check_options(const struct invocation *invocation, struct error *err)
{
    const struct poll_options *options = invocation->options;
    const char *link;

    if (!invocation->config_path)
        return error_set(err, "--config FILE is required: its [link] sections name the switches");
    if (!options->out)
        return error_set(err, "--out DIR is required: the folder to write batches to");
    if (options->once && options->duration_ns)
        return error_set(err, "give either --once or --duration");
    if (config_choose_link(invocation->config, options->link, &link, err) < 0)
        return error_wrap(err, "--link");
    return 0;
}

static struct poller *make_poller(const struct poll_options *options, const struct config *config,
                                  struct error *err)
{
    return poller_new(&(struct poller_settings){config, options->link, options->interval_ns}, err);
}

static int adopt_config(void *context, struct config *config, struct error *err)
{
    struct polling *polling = context;
    const char *link;

    if (config_choose_link(config, polling->options->link, &link, err) < 0 ||
        !(polling->next_poller = make_poller(polling->options, config, err)))
        return -1;
    polling->next_config = config;
    return 0;
}

/* Counters only grow, so the new poller's readings carry on from the old one's. */
static int reload(struct polling *polling, struct batch_sink sink, struct error *err)
{
    polling->next_poller = NULL;
    daemon_reload_config(polling->config_path, adopt_config, polling);
    if (!polling->next_poller)
        return 0;
    if (poller_stop(polling->poller, err) < 0)
        log_warning("%s", err->message);
    poller_free(polling->poller);
    config_free(polling->reloaded);
    polling->poller = polling->next_poller;
    polling->reloaded = polling->next_config;
    return poller_start(polling->poller, sink, err);
}

static int poll_until_stopped(struct polling *polling, struct batch_sink sink, struct error *err)
{
    const struct poll_options *options = polling->options;
    const int64_t end_ns =
        options->duration_ns ? time_monotonic() + options->duration_ns : INT64_MAX;
    const size_t count = poller_link_count(polling->poller);
    char interval[TIME_TEXT_SIZE];

    daemon_catch_signals();
    if (poller_start(polling->poller, sink, err) < 0)
        return -1;
    daemon_ready("polling %zu link%s every %s", count, count == 1 ? "" : "s",
                 duration_format(options->interval_ns, interval));
    while (time_monotonic() < end_ns && daemon_sleep(TICK_NS)) {
        if (daemon_take_reload() && reload(polling, sink, err) < 0)
            return -1;
        if (poller_is_writing(polling->poller))
            daemon_alive();
    }
    if (poller_stop(polling->poller, err) < 0)
        return -1;
    if (!daemon_stopping() && poller_silent_count(polling->poller))
        return error_set(err, "%zu of %zu links gave no reading",
                         poller_silent_count(polling->poller), poller_link_count(polling->poller));
    return 0;
}

static int poll_into_spool(struct polling *polling, struct error *err)
{
    const struct poll_options *options = polling->options;
    struct spool *spool = spool_open(options->out, "counters", SPOOL_LIVE, err);
    struct error later;

    if (!spool)
        return -1;
    spool_limit(spool, options->spool_bytes ? options->spool_bytes : SPOOL_BYTES_DEFAULT);

    const int status = options->once ? poller_run_once(polling->poller, spool_sink(spool), err)
                                     : poll_until_stopped(polling, spool_sink(spool), err);
    return spool_close(spool, status < 0 ? &later : err) < 0 ? -1 : status;
}

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    struct poll_options *options = invocation->options;

    if (check_options(invocation, err) < 0)
        return EXIT_USAGE;
    if (!options->interval_ns)
        options->interval_ns = POLLER_INTERVAL_NS;

    struct polling polling = {
        .options = options,
        .config_path = invocation->config_path,
        .poller = make_poller(options, invocation->config, err),
    };
    if (!polling.poller)
        return EXIT_USAGE;

    const int status = poll_into_spool(&polling, err);
    poller_free(polling.poller);
    config_free(polling.reloaded);
    return status < 0 ? EXIT_FAILED : EXIT_DONE;
}

const struct command poll_command = {
    .name = "poll",
    .brief = "read the switches' counters by SNMP",
    .usage =
        {
            .synopsis = "probe-decode poll --config FILE --out DIR [OPTION]...",
            .summary = "Reads each link's switch port by SNMP v2c or v3, for `ledger` and `why`.",
            .examples = "probe-decode poll --config wanprobe.conf --out /var/spool/wanprobe",
        },
    .options = option_specs,
    .options_size = sizeof(struct poll_options),
    .run = run,
};
