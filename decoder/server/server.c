#include "decoder/server/server.h"

#include <gnutls/gnutls.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/log.h"
#include "decoder/server/exchange.h"

enum {
    SPARE_CONNECTIONS = 64, /* past the limit, to be told so; any more are closed at once */
    SPARE_FILES = 512,
    CONNECTIONS_PER_ADDRESS_MAX = 256,
    HEAD_BYTES_MAX = 32 << 10,
};

#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

struct server {
    struct service service;
    gnutls_datum_t cert, key;
    int listener; /* -1 once the daemon has it */
    char url[ENDPOINT_TEXT_SIZE + sizeof "https:///"];
    struct MHD_Daemon *daemon;
};

int server_check_settings(const struct server_settings *settings, struct error *err)
{
    char address[ADDR_TEXT_SIZE];

    if (!settings->tls_cert != !settings->tls_key)
        return error_set(err, "--tls-cert and --tls-key go together");
    if (!addr_is_loopback(&settings->listen.addr) &&
        !(settings->tls_cert && settings->send_tokens && settings->read_tokens))
        return error_set(err,
                         "%s is not a loopback address, so it needs --tls-cert, --tls-key, "
                         "--send-tokens and --read-tokens",
                         addr_format(&settings->listen.addr, address));
    return 0;
}

/* libmicrohttpd would say only that it failed. */
static int load_certificate(struct server *server, struct error *err)
{
    const struct server_settings *settings = &server->service.settings;
    gnutls_certificate_credentials_t trial;

    if (gnutls_load_file(settings->tls_cert, &server->cert) < 0)
        return error_set(err, "cannot read %s: %m", settings->tls_cert);
    if (gnutls_load_file(settings->tls_key, &server->key) < 0)
        return error_set(err, "cannot read %s: %m", settings->tls_key);

    int status = gnutls_certificate_allocate_credentials(&trial);
    if (status >= 0) {
        status = gnutls_certificate_set_x509_key_mem(trial, &server->cert, &server->key,
                                                     GNUTLS_X509_FMT_PEM);
        gnutls_certificate_free_credentials(trial);
    }
    return status < 0 ? error_set(err, "%s and %s are not a PEM certificate and its key: %s",
                                  settings->tls_cert, settings->tls_key, gnutls_strerror(status))
                      : 0;
}

static int open_listener(struct server *server, struct error *err)
{
    const struct listen_address *wanted = &server->service.settings.listen;
    const bool ipv4 = addr_is_ipv4(&wanted->addr);
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(wanted->port)}};
    socklen_t size = ipv4 ? sizeof address.v4 : sizeof address.v6;
    char text[ENDPOINT_TEXT_SIZE];

    if (ipv4) {
        address.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(wanted->port)};
        memcpy(&address.v4.sin_addr, wanted->addr.bytes + 12, sizeof address.v4.sin_addr);
    } else {
        memcpy(&address.v6.sin6_addr, wanted->addr.bytes, sizeof address.v6.sin6_addr);
    }
    endpoint_format(&wanted->addr, wanted->port, text);
    server->listener = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (server->listener < 0 ||
        setsockopt(server->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(server->listener, &address.any, size) < 0 || listen(server->listener, SOMAXCONN) < 0 ||
        getsockname(server->listener, &address.any, &size) < 0)
        return error_set(err, "cannot listen on %s: %m", text);
    endpoint_format(&wanted->addr, ntohs(ipv4 ? address.v4.sin_port : address.v6.sin6_port), text);
    snprintf(server->url, sizeof server->url, "%s://%s/", server->cert.data ? "https" : "http",
             text);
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

struct server *server_new(const struct server_settings *settings, struct error *err)
{
    struct server *server = memory_alloc(1, sizeof *server);

    server->listener = -1;
    service_init(&server->service, settings);
    fit_file_limit(&server->service.settings);
    if (server_check_settings(settings, err) == 0 &&
        access_load(&server->service.access, settings->send_tokens, settings->read_tokens, err) ==
            0 &&
        (!settings->tls_cert || load_certificate(server, err) == 0) &&
        open_listener(server, err) == 0)
        return server;
    server_free(server);
    return NULL;
}

int server_start(struct server *server, const struct backend *backend, struct error *err)
{
    struct service *service = &server->service;
    const struct server_settings *settings = &service->settings;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, server->listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, (intptr_t)settings->connections_max + SPARE_CONNECTIONS,
         NULL},
        {MHD_OPTION_PER_IP_CONNECTION_LIMIT,
         addr_is_loopback(&settings->listen.addr) ? 0 : CONNECTIONS_PER_ADDRESS_MAX, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, HEAD_BYTES_MAX, NULL},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)exchange_end, service},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)exchange_track_connection, service},

        /* Without TLS the list ends here. */
        {server->cert.data ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, server->cert.data},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, server->key.data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL},
    };
    const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
                           MHD_USE_ITC | (server->cert.data ? MHD_USE_TLS : 0);

    service->backend = *backend;
    server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, exchange_advance, service,
                                      MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    server->listener = -1;
    return server->daemon ? 0 : error_set(err, "cannot start to serve %s: %m", server->url);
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
    access_release(&server->service.access);
    gnutls_free(server->cert.data);
    gnutls_free(server->key.data);
    free(server);
}
