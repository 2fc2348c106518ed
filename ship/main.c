/* probe-ship: moves a spool's files to the collector. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/daemon.h"
#include "common/log.h"
#include "common/options.h"
#include "common/timestamp.h"
#include "common/units.h"
#include "proto/shipping.h"
#include "ship/shipper.h"

#define SPOOL_LOOK_NS (250 * NS_PER_MS)

/* With a margin over what the collector cuts off. */
enum { BITS_PER_SECOND_MIN = 32000 };
_Static_assert(BITS_PER_SECOND_MIN > 8 * CLIENT_BYTES_PER_SECOND_MIN, "uploads would be cut off");

struct options {
    struct uplink_settings uplink;
    bool once;
};

static int parse_rate_limit(const char *text, void *field, struct error *err)
{
    if (speed_parse(text, field, err) < 0)
        return -1;
    if (*(uint64_t *)field < BITS_PER_SECOND_MIN)
        return error_set(err, "\"%s\" is below %dk bits a second, too slow for the collector", text,
                         BITS_PER_SECOND_MIN / 1000);
    return 0;
}

#define AT(field) offsetof(struct options, field)

static const struct option_spec specs[] = {
    {"once", NULL, option_flag, AT(once), "send the files that are there now, and exit"},
    {"token-file", "FILE", option_text, AT(uplink.collector.token_file),
     "holds one of the collector's --send-tokens; SIGHUP reads it again"},
    {"ca-file", "FILE", option_text, AT(uplink.collector.ca_file),
     "trust these certificates, as PEM; default: the system's"},
    {"rate-limit", "SPEED", parse_rate_limit, AT(uplink.bits_per_second),
     "bits a second, such as 10M; default: no limit"},
    {0},
};

static const struct usage usage = {
    .synopsis = "probe-ship DIR URL [OPTION]...",
    .summary = "Sends a spool's files to the collector, and removes each once it is stored there.",
    .examples = "probe-ship spool http://127.0.0.1:8750 --once\n"
                "probe-ship /var/spool/wanprobe https://collector:8750 --token-file ship.token\n"
                "probe-ship spool https://collector:8750 --token-file ship.token --rate-limit 10M",
};

static enum exit_status fail(const struct error *err, enum exit_status status)
{
    log_error("%s", err->message);
    return status;
}

static int check(const struct argument_list *operands, struct uplink_settings *settings,
                 struct error *err)
{
    if (operands->count != 2)
        return error_set(err, "give the spool folder and the collector's URL; see --help");
    return collector_url_parse(operands->items[1], &settings->collector.url, err);
}

static bool is_missing(const char *folder)
{
    return access(folder, F_OK) < 0 && errno == ENOENT;
}

/* The probe or agent that makes it may start later. False if a stop came first. */
static bool await_spool(const char *folder)
{
    daemon_ready("waiting for %s to be made", folder);
    while (is_missing(folder) && daemon_sleep(SPOOL_LOOK_NS))
        daemon_alive();
    return !daemon_stopping();
}

static int ship(const char *folder, const struct options *options, struct uplink *uplink,
                struct error *err)
{
    if (!options->once && is_missing(folder) && !await_spool(folder))
        return 0;

    struct queue queue;
    int status = queue_open(&queue, folder, err);

    if (status == 0 && options->once) {
        status = shipper_run_once(&queue, uplink, err);
    } else if (status == 0) {
        daemon_ready("sending %s to %s" UPLOAD_PATH, folder, options->uplink.collector.url.base);
        shipper_run(&queue, uplink);
    }
    queue_close(&queue);
    return status;
}

static enum exit_status run(const struct argument_list *operands, struct options *options)
{
    struct uplink *uplink;
    struct error err;

    if (check(operands, &options->uplink, &err) < 0 ||
        !(uplink = uplink_new(&options->uplink, &err)))
        return fail(&err, EXIT_USAGE);
    daemon_catch_signals();

    const int status = ship(operands->items[0], options, uplink, &err);
    uplink_free(uplink);
    return status < 0 ? fail(&err, EXIT_FAILED) : EXIT_DONE;
}

int main(int argc, char **argv)
{
    struct options options = {0};
    const struct option_group group = {specs, &options};
    struct argument_list operands = {0};
    enum exit_status status = EXIT_DONE;
    struct error err;

    log_set_program("probe-ship");
    switch (options_parse(argc, argv, &group, 1, &operands, &err)) {
    case OPTIONS_PARSED:
        status = run(&operands, &options);
        break;
    case OPTIONS_HELP:
        options_print_help(stdout, &usage, &group, 1);
        break;
    case OPTIONS_VERSION:
        puts("probe-ship " WANPROBE_VERSION);
        break;
    case OPTIONS_WRONG:
        status = fail(&err, EXIT_USAGE);
        break;
    }
    free(options.uplink.collector.url.base);
    free(operands.items);
    return (int)status;
}
