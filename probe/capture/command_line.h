/* What the user asked of probe-capture. */
#pragma once

#include <stdio.h>

#include "common/listener.h"
#include "probe/capture/netdev.h"
#include "probe/meter/recorder.h"

struct command_line {
    const char *eal_arguments;
    struct argument_list interfaces, files;
    struct listen_addresses receive;
    bool exports; /* the files hold routers' datagrams */

    const char *out, *config_path;
    struct meter_settings meter; /* without config and source */
    int64_t duration_ns;         /* 0: no limit */
    uint64_t spool_bytes;        /* 0: the default */
    enum outgoing outgoing;
    unsigned queues, spread, mbuf_bytes;
    struct listen_address metrics;
    bool busy_poll, survey, check, bench;
};

/* With OPTIONS_PARSED there is exactly one input, or `bench`. Free the result either way. */
enum options_result command_line_parse(int argc, char **argv, struct command_line *line,
                                       struct error *err);
void command_line_free(struct command_line *line);

void command_line_print_help(FILE *out);
