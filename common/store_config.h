/* The keys of [collector] that say where attributed traffic is kept. All zero means SQLite. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/options.h"

/* http[s]://HOST:PORT[,HOST:PORT...]/DATABASE[?cluster=NAME]. The names are safe in SQL. */
struct store_url {
    char **servers; /* "http://host:port", one a shard */
    size_t server_count;
    char *database;
    char *cluster; /* "" with one server */
};

/* Whether the text is meant as one. */
bool store_url_recognise(const char *text);

/* No message quotes the text, which may hold a password after all. */
option_parser store_url_parse;
void store_url_release(struct store_url *url);
