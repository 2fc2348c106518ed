/* Reaching a collector, for probe-ship and probe-decode: its URL, a token, and whom to trust. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

#include "common/error.h"

struct collector_url {
    char *base; /* what comes before a route's path; free it */
    bool tls, loopback;
};

struct collector_client {
    struct collector_url url;
    const char *token_file, *ca_file; /* may be NULL */
};

int collector_url_parse(const char *text, struct collector_url *url, struct error *err);

/* Reads the token. A transfer ends when a daemon is asked to stop, or the path to it is cut. */
CURL *collector_client_open(const struct collector_client *client, const char *user_agent,
                            struct error *err);

/* `detail` is the handle's error buffer. */
void collector_client_explain(CURLcode code, const char *detail, struct error *err);
