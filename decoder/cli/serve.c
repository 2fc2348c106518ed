/* probe-decode serve: the collector, its HTTP server and the switch poller, in one process. */
#include <stdlib.h>
#include <string.h>

#include "common/daemon.h"
#include "common/log.h"
#include "common/units.h"
#include "decoder/cli/remote.h"
#include "decoder/collector/ipfix_relay.h"
#include "decoder/notify/notifier.h"
#include "decoder/poll/poller.h"
#include "decoder/server/console.h"
#include "decoder/server/server.h"

#define TIMEOUT_DEFAULT_NS (30 * NS_PER_SECOND)
#define TICK_NS (250 * NS_PER_MS)

enum { CONNECTIONS_DEFAULT = 4096, CONNECTIONS_MAX = 65536, QUERY_BYTES_DEFAULT = 256 << 20 };

struct serve_options {
    struct collector_settings collector; /* without its configuration */
    uint64_t query_bytes_max;
    int64_t poll_interval_ns;
    struct server_settings server;
    struct ipfix_relay_settings ipfix;
};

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

static int parse_threads(const char *text, void *field, struct error *err)
{
    return number_parse(text, 1, JOIN_THREADS_MAX, field, err);
}

/* "2/3" */
static int parse_turn(const char *text, void *field, struct error *err)
{
    char *copy = memory_strdup(text), *rest = copy;
    const char *first = strsep(&rest, "/");
    uint64_t number, count;
    const bool valid = rest && number_parse(rest, 1, TURNS_MAX, &count, err) == 0 &&
                       number_parse(first, 1, count, &number, err) == 0;

    free(copy);
    if (!valid)
        return error_set(err, "'%.40s' is not a turn such as 2/3, among at most %d collectors",
                         text, TURNS_MAX);
    *(struct turn *)field = (struct turn){(int64_t)number - 1, (int64_t)count};
    return 0;
}

static int complete_options(struct serve_options *options, struct error *err)
{
    struct server_settings *server = &options->server;

    if (!options->collector.folder)
        return error_set(err, "give the folder to keep the data in: --data DIR");
    server->find_asset = console_find_asset;
    if (!options->query_bytes_max)
        options->query_bytes_max = QUERY_BYTES_DEFAULT;
    if (!options->poll_interval_ns)
        options->poll_interval_ns = POLLER_INTERVAL_NS;
    if (!server->connections_max)
        server->connections_max = CONNECTIONS_DEFAULT;
    if (!server->timeout_ns)
        server->timeout_ns = TIMEOUT_DEFAULT_NS;
    if (!server->listen.given &&
        option_listen_address(SERVE_LISTEN_DEFAULT, &server->listen, err) < 0)
        return -1;
    return server_check_settings(server, err);
}

/* What is read from files, at the start and again on SIGHUP. */
struct loaded {
    struct setup *setup;
    struct poller *poller; /* NULL if no link has a switch */
    bool polling;
    struct notifier *notifier; /* NULL until the collector runs */
};

struct serving {
    const struct serve_options *options;
    const char *config_path;
    struct loaded loaded;
    struct server *server;
    struct collector *collector;
    int64_t started_ns;
};

/* Takes the configuration over. Release `loaded` even if this fails. */
static int load(struct loaded *loaded, const struct serve_options *options, struct config *config,
                struct error *err)
{
    const struct poller_settings polling = {.config = config,
                                            .interval_ns = options->poll_interval_ns};

    if (!(loaded->setup = setup_load(config, &options->server.files, err)) ||
        notifier_check(config, err) < 0)
        return -1;
    return poller_is_configured(config) && !(loaded->poller = poller_new(&polling, err)) ? -1 : 0;
}

static int start_polling(struct loaded *loaded, struct collector *collector, struct error *err)
{
    if (loaded->poller && poller_start(loaded->poller, collector_sink(collector), err) < 0)
        return -1;
    loaded->polling = loaded->poller;
    return 0;
}

/* The switches' counters are running totals, so a reading that is not stored costs no bytes. */
static void stop_polling(struct loaded *loaded)
{
    struct error err;

    if (loaded->polling && poller_stop(loaded->poller, &err) < 0)
        log_warning("the switches' last readings were not stored: %s", err.message);
    loaded->polling = false;
}

static void start_notifying(struct serving *serving)
{
    const struct watch watch = {.folder = serving->options->collector.folder,
                                .config = serving->loaded.setup->config,
                                .batch_bytes_max = serving->options->query_bytes_max,
                                .started_ns = serving->started_ns};

    serving->loaded.notifier = notifier_start(&watch, server_public_url(serving->server));
}

static void stop_notifying(struct loaded *loaded)
{
    notifier_stop(loaded->notifier);
    loaded->notifier = NULL;
}

static void release(struct loaded *loaded)
{
    stop_notifying(loaded);
    stop_polling(loaded);
    poller_free(loaded->poller);
    setup_drop(loaded->setup);
}

/* All or nothing: only the collector's step changes anything, and it comes last. */
static void reload(struct serving *serving)
{
    struct loaded next = {0};
    struct error err;
    struct config *config = config_reload(serving->loaded.setup->config, &err);

    if (!config || load(&next, serving->options, config, &err) < 0 ||
        collector_reconfigure(serving->collector, config, &err) < 0) {
        release(&next);
        server_reload(serving->server, NULL);
        log_error("not reloaded, so the old configuration, tokens and certificate stay: %s",
                  err.message);
        return;
    }
    server_reload(serving->server, next.setup);
    release(&serving->loaded);
    serving->loaded = next;
    start_notifying(serving);
    if (start_polling(&serving->loaded, serving->collector, &err) < 0)
        log_error("the switches are not polled until the next SIGHUP: %s", err.message);
    log_info("reloaded");
}

static int serve_until_stopped(struct serving *serving, struct error *err)
{
    const struct backend backend = {
        .folder = serving->options->collector.folder,
        .collector = serving->collector,
        .answer_in_print = remote_answer_in_print,
        .query_bytes_max = serving->options->query_bytes_max,
    };

    if (server_start(serving->server, &backend, err) < 0 ||
        start_polling(&serving->loaded, serving->collector, err) < 0)
        return -1;
    serving->started_ns = time_now();
    start_notifying(serving);
    daemon_ready("%s serves %s", server_url(serving->server), backend.folder);
    while (daemon_sleep(TICK_NS)) {
        server_tick(serving->server);
        if (daemon_take_reload())
            reload(serving);
        daemon_alive();
    }
    return 0;
}

static int serve(struct serving *serving, struct error *err)
{
    const struct serve_options *options = serving->options;
    struct collector_settings settings = options->collector;

    settings.config = serving->loaded.setup->config;
    serving->server = server_new(&options->server, serving->loaded.setup, err);
    serving->collector = serving->server ? collector_start(&settings, err) : NULL;

    struct ipfix_relay *relay = NULL;
    const bool started =
        serving->collector && ipfix_relay_start(&relay, &options->ipfix, settings.folder, err) == 0;
    const int result = started ? serve_until_stopped(serving, err) : -1;

    stop_notifying(&serving->loaded);
    ipfix_relay_stop(relay);
    stop_polling(&serving->loaded);
    server_free(serving->server);
    collector_stop(serving->collector);
    return result;
}

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    struct serve_options *options = invocation->options;
    struct serving serving = {.options = options, .config_path = invocation->config_path};
    enum exit_status status = EXIT_USAGE;
    char *saved_config = NULL;

    if (complete_options(options, err) == 0) {
        /* A forgotten --config must not cost the folder its own. */
        if (!serving.config_path)
            serving.config_path = saved_config = view_config_path(options->collector.folder);

        /* One that was given is not read again: it may be a pipe. A reload frees it. */
        struct config *config = saved_config ? config_load(saved_config, err) : invocation->config;

        if (!saved_config)
            invocation->config = NULL;
        daemon_catch_signals();
        if (config && load(&serving.loaded, options, config, err) == 0)
            status = serve(&serving, err) < 0 ? EXIT_FAILED : EXIT_DONE;
    }
    free(saved_config);
    release(&serving.loaded);
    free(options->collector.forwards.items);
    return status;
}

#define AT(member) offsetof(struct serve_options, member)

static const struct option_spec options[] = {
    {"data", "DIR", option_text, AT(collector.folder), "the folder of batches and rollups"},
    {"listen", "ADDRESS:PORT", option_listen_address, AT(server.listen),
     "port 0 picks a free one; default: " SERVE_LISTEN_DEFAULT},
    {"rebuild", NULL, option_flag, AT(collector.rebuild), "join all stored batches again"},
    {"threads", "N", parse_threads, AT(collector.threads), "that join; default: one for each core"},
    {"turn", "I/N", parse_turn, AT(collector.turn),
     "this is the Ith of N collectors that share a ClickHouse store"},
    {"forward", "DIR", option_list, AT(collector.forwards),
     "a spool that gets whatever is new, for another collector; may repeat"},
    {"poll-interval", "T", option_interval, AT(poll_interval_ns),
     "between readings of the switches; default: 30s"},
    {"tls-cert", "FILE", option_text, AT(server.files.tls_cert),
     "the certificate and its chain, as PEM"},
    {"tls-key", "FILE", option_text, AT(server.files.tls_key), "its private key"},
    {"send-tokens", "FILE", option_text, AT(server.files.send_tokens),
     "tokens that may send, one a line, each with any patterns of the names it is bound to"},
    {"read-tokens", "FILE", option_text, AT(server.files.read_tokens), "tokens that may read"},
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
                "answers over HTTP. Any address but loopback needs TLS and both token files.\n"
                "SIGHUP reloads the configuration, the tokens and the certificate.",
            .examples =
                "probe-decode serve --data /var/lib/wanprobe --config wanprobe.conf\n"
                "probe-decode serve --data data --listen 10.1.0.5:8750 --tls-cert cert.pem \\\n"
                "    --tls-key key.pem --send-tokens send.txt --read-tokens read.txt",
        },
    .options = options,
    .options_size = sizeof(struct serve_options),
    .run = run,
};
