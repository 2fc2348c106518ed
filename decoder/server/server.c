#include "decoder/server/server.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/log.h"
#include "decoder/server/exchange.h"
#include "decoder/server/service.h"

enum {
    SPARE_CONNECTIONS = 64, /* past the limit, to be told so; any more are closed at once */
    SPARE_FILES = 512,
    HEAD_BYTES_MAX = 32 << 10,
};

#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

struct server {
    struct service service;
    struct setup *first; /* the daemon points into its certificate */
    int listener;        /* -1 once the daemon has it */
    char url[ENDPOINT_TEXT_SIZE + sizeof "https:///"];
    char public_url[HOST_NAME_MAX + sizeof "https://:65535/"];
    struct MHD_Daemon *daemon;
};

int server_check_settings(const struct server_settings *settings, struct error *err)
{
    const struct setup_files *files = &settings->files;
    char address[ADDR_TEXT_SIZE];

    if (!files->tls_cert != !files->tls_key)
        return error_set(err, "--tls-cert and --tls-key go together");
    if (!addr_is_loopback(&settings->listen.addr) &&
        !(files->tls_cert && files->send_tokens && files->read_tokens))
        return error_set(err,
                         "%s is not a loopback address, so it needs --tls-cert, --tls-key, "
                         "--send-tokens and --read-tokens",
                         addr_format(&settings->listen.addr, address));
    return 0;
}

static int open_listener(struct server *server, struct error *err)
{
    const char *scheme = server->service.settings.files.tls_cert ? "https" : "http";
    char text[ENDPOINT_TEXT_SIZE], host[HOST_NAME_MAX + 1] = "";

    if ((server->listener = listener_open(&server->service.settings.listen, text, err)) < 0)
        return -1;
    snprintf(server->url, sizeof server->url, "%s://%s/", scheme, text);

    const bool is_any = !strncmp(text, "0.0.0.0:", 8) || !strncmp(text, "[::]:", 5);

    if (is_any && gethostname(host, sizeof host - 1) == 0)
        snprintf(server->public_url, sizeof server->public_url, "%s://%s%.6s/", scheme, host,
                 strrchr(text, ':'));
    return 0;
}

/* Connections must never take the descriptors that storing needs. */
static void fit_file_limit(struct server_settings *settings)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    /* Each may be writing an upload. */
    const uint64_t room = files.rlim_max > 2UL * SPARE_FILES ? (files.rlim_max - SPARE_FILES) / 2
                                                             : files.rlim_max / 4;
    if (room < settings->connections_max) {
        settings->connections_max = room;
        log_warning("the limit on open files leaves room for only %zu connections", (size_t)room);
    }
}

struct server *server_new(const struct server_settings *settings, struct setup *setup,
                          struct error *err)
{
    struct server *server = memory_alloc(1, sizeof *server);

    server->listener = -1;
    service_init(&server->service, settings);
    server->first = setup_hold(setup);
    server->service.setup = setup_hold(setup);
    fit_file_limit(&server->service.settings);
    if (server_check_settings(settings, err) == 0 && open_listener(server, err) == 0)
        return server;
    server_free(server);
    return NULL;
}

/* One machine must not take all the places. On loopback it may be a proxy for everybody. */
static intptr_t connections_per_address(const struct server_settings *settings)
{
    return addr_is_loopback(&settings->listen.addr) ? 0
                                                    : (intptr_t)(settings->connections_max + 3) / 4;
}

int server_start(struct server *server, const struct backend *backend, struct error *err)
{
    struct service *service = &server->service;
    const struct server_settings *settings = &service->settings;
    const struct certificate *certificate = &server->first->certificate;
    const bool tls = certificate->credentials;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, server->listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, (intptr_t)settings->connections_max + SPARE_CONNECTIONS,
         NULL},
        {MHD_OPTION_PER_IP_CONNECTION_LIMIT, connections_per_address(settings), NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, HEAD_BYTES_MAX, NULL},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)exchange_end, service},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)exchange_track_connection, service},

        /* Without TLS the list ends here. */
        {tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, certificate->chain_pem.data},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, certificate->key_pem.data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL},
    };
    const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
                           MHD_USE_ITC | (tls ? MHD_USE_TLS : 0);

    service->backend = *backend;
    server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, exchange_advance, service,
                                      MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    server->listener = -1;
    return server->daemon ? 0 : error_set(err, "cannot start to serve %s: %m", server->url);
}

void server_reload(struct server *server, struct setup *setup)
{
    struct service *service = &server->service;

    pthread_mutex_lock(&service->lock);
    service->reload_failed = !setup;
    if (setup) {
        setup_drop(service->setup);
        service->setup = setup_hold(setup);
    }
    pthread_mutex_unlock(&service->lock);
}

const char *server_public_url(const struct server *server)
{
    return *server->public_url ? server->public_url : server->url;
}

const char *server_url(const struct server *server)
{
    return server->url;
}

void server_tick(struct server *server)
{
    clients_expire(&server->service.clients);
}

void server_free(struct server *server)
{
    if (!server)
        return;
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    if (server->listener >= 0)
        close(server->listener);
    setup_drop(server->service.setup);
    setup_drop(server->first);
    free(server);
}
