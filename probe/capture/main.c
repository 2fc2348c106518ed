/* probe-capture: one input of packets, through the meter, into a spool. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/daemon.h"
#include "common/log.h"
#include "common/metrics_server.h"
#include "probe/capture/run.h"
#include "probe/exports/receiver.h"
#include "probe/survey/survey.h"

static enum exit_status fail(const struct error *err, enum exit_status status)
{
    log_error("%s", err->message);
    return status;
}

static int read_traffic(struct capture_run *capture, struct error *err)
{
    if (capture->line->eal_arguments)
        return capture_from_dpdk(capture, err);
    if (capture->line->interfaces.count)
        return capture_from_interfaces(capture, err);
    if (capture->line->receive.count)
        return capture_from_sockets(capture, err);
    if (capture->line->exports)
        return capture_from_export_files(capture, err);
    return capture_from_files(capture, err);
}

/* --check: what the chosen input needs, and no more. */
static enum exit_status check_machine(const struct command_line *line, const struct config *config,
                                      FILE *out)
{
    struct preflight preflight = {.out = out};

    preflight_check_config(&preflight, config);
    if (line->eal_arguments)
        capture_check_dpdk(&preflight, line->eal_arguments);
    for (size_t i = 0; i < line->interfaces.count; i++)
        capture_check_interface(&preflight, line->interfaces.items[i]);
    for (size_t i = 0; i < line->files.count; i++)
        capture_check_file(&preflight, line->files.items[i]);
    if (!line->files.count)
        preflight_check_clock(&preflight);
    preflight_check_spool(&preflight, line->out);
    return preflight_finish(&preflight);
}

static int check_exporters(const struct capture_run *capture, struct error *err)
{
    const char **links = receiver_choose_links(&capture->settings, true, &(size_t){0}, err);
    const int result = links ? 0 : error_wrap(err, "--receive");

    free(links);
    return result;
}

static enum exit_status run_with_config(const struct command_line *line,
                                        const struct config *config)
{
    struct capture_run capture = {.line = line, .settings = line->meter};
    enum exit_status status = EXIT_DONE;
    struct metrics_server *server;
    char host[HOST_NAME_MAX + 1] = "";
    struct error err;

    gethostname(host, sizeof host - 1);
    capture.settings.source = host;
    capture.settings.config = config;
    if (config_choose_link(config, line->meter.link, &capture.settings.link, &err) < 0 ||
        (line->receive.count && check_exporters(&capture, &err) < 0))
        return fail(&err, EXIT_USAGE);
    if (line->check)
        return check_machine(line, config, stdout);

    if (line->files.count)
        daemon_catch_stop_signals();
    else
        daemon_catch_signals();
    capture.metrics = spool_metrics_new(SOURCE_PROBE);
    if (metrics_server_start(&server, &line->metrics, spool_metrics_write, capture.metrics, &err) <
            0 ||
        read_traffic(&capture, &err) < 0 ||
        (line->survey &&
         survey_report(&capture.sample, config, capture.settings.link, stdout, &err) < 0))
        status = fail(&err, EXIT_FAILED);
    if (spool_close(capture.spool, &err) < 0)
        status = fail(&err, EXIT_FAILED);
    sample_release(&capture.sample);
    metrics_server_stop(server);
    free(capture.metrics);
    return capture.damaged ? EXIT_FAILED : status;
}

static enum exit_status run(const struct command_line *line)
{
    struct error err;

    if (line->bench)
        return capture_bench(line, stdout, &err) < 0 ? fail(&err, EXIT_FAILED) : EXIT_DONE;

    struct config *config = config_load(line->config_path, &err);

    if (!config)
        return fail(&err, EXIT_USAGE);

    const enum exit_status status = run_with_config(line, config);

    config_free(config);
    return status;
}

int main(int argc, char **argv)
{
    enum exit_status status = EXIT_DONE;
    struct command_line line;
    struct error err;

    log_set_program("probe-capture");
    switch (command_line_parse(argc, argv, &line, &err)) {
    case OPTIONS_PARSED:
        status = run(&line);
        break;
    case OPTIONS_HELP:
        command_line_print_help(stdout);
        break;
    case OPTIONS_VERSION:
        puts("probe-capture " WANPROBE_VERSION);
        break;
    case OPTIONS_WRONG:
        status = fail(&err, EXIT_USAGE);
        break;
    }
    command_line_free(&line);
    return (int)status;
}
