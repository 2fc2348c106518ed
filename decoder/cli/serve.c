/* probe-decode serve: the collector, its HTTP server and the switch poller, in one process. */
#include <stdlib.h>
#include <strings.h>

#include "common/daemon.h"
#include "common/units.h"
#include "decoder/cli/command.h"
#include "decoder/export/ipfix_relay.h"
#include "decoder/poll/poller.h"
#include "decoder/server/console.h"
#include "decoder/server/server.h"

#define LISTEN_DEFAULT "127.0.0.1:8750"
#define LOCALHOST "localhost:"
#define TIMEOUT_DEFAULT_NS (30 * NS_PER_SECOND)
#define TICK_NS (250 * NS_PER_MS)

enum { CONNECTIONS_DEFAULT = 4096, CONNECTIONS_MAX = 65536, QUERY_BYTES_DEFAULT = 256 << 20 };

struct serve_options {
    const char *data, *listen;
    bool rebuild;
    uint64_t query_bytes_max;
    struct server_settings server;
    struct ipfix_relay_settings ipfix;
};

static int parse_listen(const char *text, struct listen_address *listen, struct error *err)
{
    char *numeric = strncasecmp(text, LOCALHOST, strlen(LOCALHOST))
                        ? memory_strdup(text)
                        : memory_printf("127.0.0.1:%s", text + strlen(LOCALHOST));
    const int result = endpoint_parse(numeric, &listen->addr, &listen->port, err);

    free(numeric);
    return result < 0 ? error_wrap(err, "--listen") : 0;
}

static int parse_connections(const char *text, void *field, struct error *err)
{
    return number_parse(text, 1, CONNECTIONS_MAX, field, err);
}

static int parse_query_limit(const char *text, void *field, struct error *err)
{
    if (size_parse(text, field, err) < 0)
        return -1;
    return *(uint64_t *)field ? 0 : error_set(err, "it must be above zero");
}

static int complete_options(struct serve_options *options, struct error *err)
{
    struct server_settings *server = &options->server;

    if (!options->data)
        return error_set(err, "give the folder to keep the data in: --data DIR");
    server->find_asset = console_find_asset;
    if (!options->query_bytes_max)
        options->query_bytes_max = QUERY_BYTES_DEFAULT;
    if (!server->connections_max)
        server->connections_max = CONNECTIONS_DEFAULT;
    if (!server->timeout_ns)
        server->timeout_ns = TIMEOUT_DEFAULT_NS;
    if (parse_listen(options->listen ? options->listen : LISTEN_DEFAULT, &server->listen, err) < 0)
        return -1;
    return server_check_settings(server, err);
}

static int serve_until_stopped(struct server *server, struct poller *poller,
                               const struct backend *backend, struct error *err)
{
    if (server_start(server, backend, err) < 0 ||
        (poller && poller_start(poller, collector_sink(backend->collector), err) < 0))
        return -1;
    daemon_ready("%s serves %s", server_url(server), backend->folder);
    while (daemon_sleep(TICK_NS))
        server_tick(server);
    return poller ? poller_stop(poller, err) : 0;
}

static int serve(const struct serve_options *options, const struct config *config,
                 struct poller *poller, struct error *err)
{
    const struct collector_settings settings = {
        .folder = options->data, .config = config, .rebuild = options->rebuild};
    struct server *server = server_new(&options->server, err);
    const struct backend backend = {
        .folder = options->data,
        .config = config,
        .collector = server ? collector_start(&settings, err) : NULL,
        .query_bytes_max = options->query_bytes_max,
    };
    struct ipfix_relay *relay = NULL;
    const bool started =
        backend.collector && ipfix_relay_start(&relay, &options->ipfix, options->data, err) == 0;
    const int result = started ? serve_until_stopped(server, poller, &backend, err) : -1;

    ipfix_relay_stop(relay);
    server_free(server);
    collector_stop(backend.collector);
    return result;
}

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    const struct poller_settings polling = {.config = invocation->config,
                                            .interval_ns = POLLER_INTERVAL_NS};
    struct poller *poller = NULL;

    if (complete_options(invocation->options, err) < 0)
        return EXIT_USAGE;
    daemon_catch_signals();
    if (poller_is_configured(invocation->config) && !(poller = poller_new(&polling, err)))
        return EXIT_FAILED;

    const int result = serve(invocation->options, invocation->config, poller, err);
    poller_free(poller);
    return result < 0 ? EXIT_FAILED : EXIT_DONE;
}

#define AT(member) offsetof(struct serve_options, member)

static const struct option_spec options[] = {
    {"data", "DIR", option_text, AT(data), "the folder of batches and rollups"},
    {"listen", "ADDRESS:PORT", option_text, AT(listen),
     "port 0 picks a free one; default: " LISTEN_DEFAULT},
    {"rebuild", NULL, option_flag, AT(rebuild), "join all stored batches again"},
    {"tls-cert", "FILE", option_text, AT(server.tls_cert), "the certificate and its chain, as PEM"},
    {"tls-key", "FILE", option_text, AT(server.tls_key), "its private key"},
    {"send-tokens", "FILE", option_text, AT(server.send_tokens),
     "tokens that may send, one a line, each with any patterns of the names it is bound to"},
    {"read-tokens", "FILE", option_text, AT(server.read_tokens), "tokens that may read"},
    {"connection-limit", "N", parse_connections, AT(server.connections_max),
     "open connections; default: 4096"},
    {"query-limit", "SIZE", parse_query_limit, AT(query_bytes_max),
     "the batches that one question may read; default: 256M"},
    {"client-timeout", "T", option_duration, AT(server.timeout_ns),
     "how long a client may idle or stall; default: 30s"},
    IPFIX_RELAY_OPTIONS(AT(ipfix)),
    {0},
};

const struct command serve_command = {
    .name = "serve",
    .brief = "collect a fleet's batches; serve the console, the API and metrics",
    .usage =
        {
            .synopsis = "probe-decode serve --data DIR [OPTION]...",
            .summary =
                "Stores what probe-ship sends, joins it, polls the configured switches, and\n"
                "answers over HTTP. Any address but loopback needs TLS and both token files.",
            .examples =
                "probe-decode serve --data /var/lib/wanprobe --config wanprobe.conf\n"
                "probe-decode serve --data data --listen 10.1.0.5:8750 --tls-cert cert.pem \\\n"
                "    --tls-key key.pem --send-tokens send.txt --read-tokens read.txt",
        },
    .options = options,
    .options_size = sizeof(struct serve_options),
    .run = run,
};
