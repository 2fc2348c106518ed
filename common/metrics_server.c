#include "common/metrics_server.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/prometheus.h"

enum { CONNECTIONS_MAX = 16, IDLE_SECONDS_MAX = 10 };

struct metrics_server {
    metrics_writer *write;
    const void *context;
    struct MHD_Daemon *daemon;
};

/* NOLINTBEGIN(readability-non-const-parameter): libmicrohttpd fixes the type */
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_size, void **state)
/* NOLINTEND(readability-non-const-parameter) */
{
    const struct metrics_server *server = context;
    const bool known =
        !strcmp(path, "/metrics") && (!strcmp(method, "GET") || !strcmp(method, "HEAD"));
    char *text;
    size_t size;
    FILE *out = memory_stream(&text, &size);

    (void)version, (void)body, (void)body_size, (void)state;
    if (known)
        server->write(server->context, out);
    else
        fputs("There is only GET /metrics.\n", out);
    fclose(out);

    struct MHD_Response *response =
        memory_checked(MHD_create_response_from_buffer(size, text, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, PROMETHEUS_CONTENT_TYPE);

    const enum MHD_Result result =
        MHD_queue_response(connection, known ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, response);
    MHD_destroy_response(response);
    return result;
}

int metrics_server_start(struct metrics_server **server, const struct listen_address *address,
                         metrics_writer *write, const void *context, struct error *err)
{
    char bound[ENDPOINT_TEXT_SIZE];

    *server = NULL;
    if (!address->given)
        return 0;

    const int listener = listener_open(address, bound, err);
    if (listener < 0)
        return error_wrap(err, "--metrics");

    struct metrics_server *made = memory_alloc(1, sizeof *made);
    *made = (struct metrics_server){.write = write, .context = context};
    made->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, made,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTIONS_MAX,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS_MAX, MHD_OPTION_END);
    if (!made->daemon) {
        free(made);
        return error_set(err, "cannot serve metrics on %s", bound);
    }
    log_info("metrics are at http://%s/metrics", bound);
    *server = made;
    return 0;
}

void metrics_server_stop(struct metrics_server *server)
{
    if (server)
        MHD_stop_daemon(server->daemon);
    free(server);
}
