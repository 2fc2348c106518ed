#include "decoder/server/exchange.h"

#include <poll.h>
#include <stdlib.h>
#include <strings.h>

#include "common/log.h"
#include "decoder/server/routes.h"
#include "decoder/server/service.h"
#include "decoder/server/upload.h"
#include "proto/shipping.h"

enum {
    PARAMETERS_MAX = 256,
    HELD_BYTES_MAX = 256 << 20,
    SMALL_BYTES = 1 << 20,
};

static const char *const fixed_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
     "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "no-referrer"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

struct exchange {
    struct service *service;
    struct MHD_Connection *connection;
    struct client *client;
    struct setup *setup;
    const struct route *route; /* NULL for a file of the console */
    const struct token *token;
    struct viewer viewer; /* all zero unless a proxy has signed someone on */
    struct reply reply;

    uint8_t *body;
    size_t size, capacity;
    size_t held_bytes;      /* its part of the service's */
    size_t drainable_bytes; /* of a refused body: we read on, so that the reply is heard */
};

static const char *header(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

static bool is_upload(const struct exchange *exchange)
{
    return exchange->route && exchange->route->kind == ROUTE_UPLOAD;
}

/* Memory */

static void let_go(struct exchange *exchange)
{
    free(exchange->body);
    exchange->body = NULL;
    exchange->service->held_bytes -= exchange->held_bytes;
    exchange->held_bytes = 0;
}

static bool hold(struct exchange *exchange, size_t bytes)
{
    exchange->held_bytes += bytes;
    if (atomic_fetch_add(&exchange->service->held_bytes, bytes) + bytes <= HELD_BYTES_MAX)
        return true;
    let_go(exchange);
    return false;
}

static struct reply out_of_room(void)
{
    return reply_refusal(REFUSAL_BUSY, "uploads and answers under way hold the limit of %d MiB",
                         HELD_BYTES_MAX >> 20);
}

static struct reply too_large(void)
{
    return reply_refusal(REFUSAL_TOO_LARGE, "an upload may be %d MiB: send it in parts",
                         UPLOAD_BYTES_MAX >> 20);
}

static struct reply not_found(const char *path)
{
    char routes[600];

    routes_list(routes, sizeof routes);
    return reply_refusal(REFUSAL_NOT_FOUND, "nothing is at %.100s; the routes are %s", path,
                         routes);
}

/* The head */

/* UINT64_MAX for a body that comes in chunks. */
static uint64_t declared_size(const struct exchange *exchange)
{
    const char *length = header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);

    if (header(exchange, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return UINT64_MAX;
    return length ? MIN_OF(strtoull(length, NULL, 10), UINT64_MAX - 1) : 0;
}

static enum right right_needed(const struct route *route)
{
    if (!route || route->kind == ROUTE_HEALTH)
        return RIGHT_NONE;
    return route->kind == ROUTE_UPLOAD ? RIGHT_SEND : RIGHT_READ;
}

static const char *allowed_methods(const struct exchange *exchange)
{
    return is_upload(exchange) ? "POST" : "GET, HEAD";
}

static bool is_one_too_many(const struct exchange *exchange)
{
    return exchange->client->rank > exchange->service->settings.connections_max;
}

static enum MHD_Result count_users(void *count, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    (void)kind, (void)value;
    *(size_t *)count += !strcasecmp(name, USER_HEADER);
    return MHD_YES;
}

/* Of two headers, one may be the browser's own, which the proxy should have replaced. */
static struct reply sign_on(struct exchange *exchange)
{
    const char *user = header(exchange, USER_HEADER);
    size_t count = 0;

    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, count_users, &count);
    if (count != 1 || !user || !*user)
        return reply_refusal(
            REFUSAL_UNAUTHORIZED,
            "this token is a sign-on proxy's, so each request needs one " USER_HEADER
            " header with the user's name");
    exchange->viewer = viewer_find(exchange->setup->config, user);
    if (!exchange->viewer.sees_all && exchange->route->kind != ROUTE_QUESTION)
        return reply_refusal(REFUSAL_FORBIDDEN, "only a team with `sees = all` may read %s",
                             exchange->route->path);
    return (struct reply){0};
}

/* The reply, if the head alone decides it. */
static struct reply judge_head(struct exchange *exchange, const char *path, const char *method)
{
    const struct service *service = exchange->service;
    const struct credentials credentials = {
        .authorization = header(exchange, MHD_HTTP_HEADER_AUTHORIZATION),
        .host = header(exchange, MHD_HTTP_HEADER_HOST),
        .origin = header(exchange, "Origin"),
        .fetch_site = header(exchange, "Sec-Fetch-Site"),
    };
    const bool reads = !strcmp(method, "GET") || !strcmp(method, "HEAD");
    const uint64_t size = declared_size(exchange);

    if (is_one_too_many(exchange))
        return reply_refusal(REFUSAL_BUSY, "the collector is at its --connection-limit of %zu",
                             (size_t)service->settings.connections_max);
    if (!exchange->route) {
        const struct reply asset = reads && service->settings.find_asset
                                       ? service->settings.find_asset(path)
                                       : (struct reply){0};

        return asset.status ? asset : not_found(path);
    }
    if (is_upload(exchange) ? strcmp(method, "POST") != 0 : !reads)
        return reply_refusal(REFUSAL_WRONG_METHOD, "%s takes %s", path, allowed_methods(exchange));

    const enum right right = right_needed(exchange->route);
    struct reply refusal =
        access_check(&exchange->setup->access, right, &credentials, &exchange->token);

    if (right == RIGHT_READ && exchange->token && exchange->token->is_proxys)
        refusal = sign_on(exchange);
    if (refusal.status)
        return refusal;
    if (!is_upload(exchange))
        return size ? reply_refusal(REFUSAL_BAD_REQUEST, "%s takes no body", path) : refusal;
    if (MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, NULL, NULL) > 0)
        return reply_refusal(REFUSAL_BAD_REQUEST, "%s takes no parameters", path);
    if (size == UINT64_MAX)
        return refusal;
    if (size > UPLOAD_BYTES_MAX)
        return too_large();
    return service->held_bytes + size > HELD_BYTES_MAX ? out_of_room() : refusal;
}

/* The body. libmicrohttpd cannot reply in the middle of one, so a refused body is read on. */

static bool take_body(struct exchange *exchange, const char *data, size_t size)
{
    client_credit(exchange->client, &exchange->service->clients, size);
    if (exchange->reply.status) {
        if (size > exchange->drainable_bytes)
            return false;
        exchange->drainable_bytes -= size;
    } else if (exchange->size + size > UPLOAD_BYTES_MAX || !hold(exchange, size)) {
        exchange->reply = exchange->size + size > UPLOAD_BYTES_MAX ? too_large() : out_of_room();
        exchange->drainable_bytes = UPLOAD_BYTES_MAX;
        let_go(exchange);
    } else {
        exchange->body =
            memory_reserve(exchange->body, &exchange->capacity, exchange->size + size, 1);
        memcpy(exchange->body + exchange->size, data, size);
        exchange->size += size;
    }
    return true;
}

/* The work */

static struct reply store_upload(struct exchange *exchange)
{
    struct service *service = exchange->service;
    struct verified_upload upload;
    struct error err;

    if (!gate_enter(&service->verifications))
        return reply_refusal(REFUSAL_BUSY, "too many uploads wait to be checked");

    const struct reply reply = upload_verify((struct bytes){exchange->body, exchange->size},
                                             exchange->token, exchange->setup->config, &upload);
    gate_leave(&service->verifications);
    if (reply.status != MHD_HTTP_OK)
        return reply;

    const bool stored =
        collector_put(service->backend.collector, upload.batches, upload.span, &err) == 0;
    free(upload.converted);
    service_note_upload(service, stored);
    if (stored)
        return reply;
    free(reply.body);
    log_warning("cannot store an upload: %s", err.message);
    return reply_refusal(REFUSAL_CANNOT_STORE, "%s", err.message);
}

struct parameter_list {
    struct parameter items[PARAMETERS_MAX];
    size_t count;
    bool wrong;
};

static enum MHD_Result add_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                     size_t name_size, const char *value, size_t value_size)
{
    struct parameter_list *list = context;

    (void)kind;
    list->wrong = list->count == PARAMETERS_MAX || strlen(name) != name_size ||
                  (value && strlen(value) != value_size);
    if (!list->wrong && (name_size || value_size))
        list->items[list->count++] = (struct parameter){name, value ? value : ""};
    return list->wrong ? MHD_NO : MHD_YES;
}

static struct reply ask(struct exchange *exchange, struct gate *gate, struct backend backend)
{
    const struct route *route = exchange->route;
    struct parameter_list list = {0};

    MHD_get_connection_values_n(exchange->connection, MHD_GET_ARGUMENT_KIND, add_parameter, &list);
    if (list.wrong)
        return reply_refusal(REFUSAL_BAD_REQUEST,
                             "a request may have %d parameters, and none with a NUL",
                             PARAMETERS_MAX);
    if (!gate_enter(gate))
        return reply_refusal(REFUSAL_BUSY, "too many questions are being answered: ask again");

    const struct reply reply =
        question_ask(&backend, route->answer, route->takes, list.items, list.count);
    gate_leave(gate);
    if (reply.size <= SMALL_BYTES || hold(exchange, reply.size))
        return reply;
    free(reply.body);
    return out_of_room();
}

static bool has_hung_up(void *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);

    return info && poll(&(struct pollfd){.fd = info->connect_fd, .events = POLLRDHUP}, 1, 0) > 0;
}

static struct reply work(struct exchange *exchange)
{
    struct service *service = exchange->service;
    struct backend backend = service->backend;

    backend.path = exchange->route->path;
    backend.config = exchange->setup->config;
    backend.viewer = exchange->viewer.user ? &exchange->viewer : NULL;
    backend.status = service_status(service);
    backend.cancellation = (struct cancellation){has_hung_up, exchange->connection};
    switch (exchange->route->kind) {
    case ROUTE_QUESTION:
    case ROUTE_SOURCES:
        return ask(exchange, &service->questions, backend);
    case ROUTE_METRICS:
        /* Its cost is not the client's choice, and alerts must work when the console is busy. */
        backend.query_bytes_max = 0;
        return ask(exchange, &service->scrapes, backend);
    case ROUTE_UPLOAD:
        return store_upload(exchange);
    case ROUTE_HEALTH:
        break;
    }
    if (backend.status.collector.failing)
        return reply_refusal(REFUSAL_CANNOT_STORE, "the disk or the store fails: see the log");
    return reply_json(json_pack("{s:s}", "status", "ok"));
}

/* The reply */

static enum MHD_Result send_reply(struct exchange *exchange)
{
    const struct reply reply = exchange->reply;
    struct MHD_Response *response = memory_checked(
        MHD_create_response_from_buffer(reply.size, reply.body, MHD_RESPMEM_MUST_FREE));

    exchange->reply.body = NULL;
    if (reply.status >= MHD_HTTP_BAD_REQUEST)
        service_count_refusal(exchange->service, reply.refusal);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply.type);
    for (size_t i = 0; i < COUNT_OF(fixed_headers); i++)
        MHD_add_response_header(response, fixed_headers[i][0], fixed_headers[i][1]);
    if (reply.status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    if (reply.status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, allowed_methods(exchange));
    if (reply.status == MHD_HTTP_SERVICE_UNAVAILABLE)
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "2");
    if (is_one_too_many(exchange))
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    client_await(exchange->client, &exchange->service->clients, reply.size);

    const enum MHD_Result result = MHD_queue_response(exchange->connection, reply.status, response);
    MHD_destroy_response(response);
    return result;
}

/* A reply before the body closes the connection, which can reset it before the client has read. */
static enum MHD_Result begin(struct exchange *exchange, const char *path, const char *method)
{
    exchange->route = route_find(path);
    exchange->reply = judge_head(exchange, path, method);
    exchange->drainable_bytes = SMALL_BYTES;
    client_await(exchange->client, &exchange->service->clients, 0);
    if (exchange->reply.status &&
        (header(exchange, MHD_HTTP_HEADER_EXPECT) || declared_size(exchange) > SMALL_BYTES))
        return send_reply(exchange);
    return MHD_YES;
}

enum MHD_Result exchange_advance(void *context, struct MHD_Connection *connection, const char *path,
                                 const char *method, const char *version, const char *data,
                                 size_t *size, void **state)
{
    struct exchange *exchange = *state;

    (void)version;
    if (!exchange) {
        *state = exchange = memory_alloc(1, sizeof *exchange);
        exchange->service = context;
        exchange->setup = service_hold_setup(context);
        exchange->connection = connection;
        exchange->client =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        return begin(exchange, path, method);
    }
    if (*size) {
        const bool goes_on = take_body(exchange, data, *size);

        *size = 0;
        return goes_on ? MHD_YES : MHD_NO;
    }
    client_excuse(exchange->client);
    if (!exchange->reply.status)
        exchange->reply = work(exchange);
    return send_reply(exchange);
}

void exchange_end(void *context, struct MHD_Connection *connection, void **state,
                  enum MHD_RequestTerminationCode how)
{
    struct exchange *exchange = *state;

    (void)context, (void)connection, (void)how;
    if (!exchange)
        return;
    client_await(exchange->client, &exchange->service->clients, 0);
    let_go(exchange);
    setup_drop(exchange->setup);
    free(exchange->reply.body);
    free(exchange);
    *state = NULL;
}

/* Before the handshake: the daemon itself knows only the certificate that it started with. */
static struct client *welcome(struct service *service, struct MHD_Connection *connection)
{
    struct client *client = clients_add(
        &service->clients,
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);

    if (service->settings.files.tls_cert) {
        client->setup = service_hold_setup(service);
        gnutls_credentials_set(
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session,
            GNUTLS_CRD_CERTIFICATE, client->setup->certificate.credentials);
    }
    return client;
}

void exchange_track_connection(void *context, struct MHD_Connection *connection, void **state,
                               enum MHD_ConnectionNotificationCode event)
{
    struct service *service = context;
    struct client *client = *state;

    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = welcome(service, connection);
    } else if (client) {
        setup_drop(client->setup);
        clients_remove(&service->clients, client);
    }
}
