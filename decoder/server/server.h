/*
 * The collector's HTTP server. Each connection has a thread, so a long question or a slow disk
 * holds up nobody else; gates bound how many of them work at once.
 *
 * server_new checks the settings and takes the port, so that a mistake shows before the data folder
 * is touched. server_start begins to answer.
 */
#pragma once

#include "common/listener.h"
#include "decoder/server/question.h"
#include "decoder/server/setup.h"

struct server_settings {
    struct listen_address listen;
    struct setup_files files;
    uint64_t connections_max;
    int64_t timeout_ns;

    /* The console's file at that path, or no reply. May be NULL. */
    struct reply (*find_asset)(const char *path);
};

struct server;

/* Whether the settings go together, and are safe. */
int server_check_settings(const struct server_settings *settings, struct error *err);

/* The server becomes a holder of each setup that it is given. */
struct server *server_new(const struct server_settings *settings, struct setup *setup,
                          struct error *err);
int server_start(struct server *server, const struct backend *backend, struct error *err);

/* For new requests and connections. NULL says that a reload failed, which the metrics show. */
void server_reload(struct server *server, struct setup *setup);

/* "https://10.1.0.5:8750/". */
const char *server_url(const struct server *server);

/* The same, with the host's name where it listens on every address. */
const char *server_public_url(const struct server *server);

/* Cuts off slow clients: call it a few times a second. */
void server_tick(struct server *server);

/* Waits for the requests that are being worked on. Accepts NULL. */
void server_free(struct server *server);
