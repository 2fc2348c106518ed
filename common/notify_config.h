/* A [notify] section: who is told of a full link or a silent source. */
#pragma once

#include <stdint.h>

#include "common/options.h"

/* What a data folder's copy of the configuration has in place of a secret URL. */
#define NOTIFY_WITHHELD "withheld"

struct notify_config {
    char *name;
    char *webhook, *webhook_file, *alertmanager; /* exactly one is given, */
    bool is_withheld;                            /* or this */
    char *console;                               /* may be NULL */
    int64_t full_for_ns, silent_for_ns;
    size_t line;
};

/* char *. A webhook's URL is a secret, so no message quotes it. */
option_parser notify_parse_url;

int notify_config_check(const struct notify_config *config, struct error *err);
void notify_config_release(struct notify_config *config);
