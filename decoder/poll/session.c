/*
 * Net-SNMP keeps global state without locks, and blocks while it looks up a name or discovers a v3
 * engine, even in its asynchronous calls. So every call into it is made under one lock, and all
 * waiting is done here, outside that lock.
 */
#include "decoder/poll/session.h"

#include <netdb.h>
#include <poll.h>
#include <pthread.h>

#include <net-snmp/library/large_fd_set.h>

#include "common/memory.h"
#include "common/timestamp.h"
#include "common/units.h"
#include "decoder/poll/security.h"

enum { PEER_SIZE = NI_MAXHOST + 32 };

struct snmp_client {
    struct snmp_settings settings;
    struct secrets secrets;
    char *host;
    uint64_t port;
    netsnmp_session model; /* of every session that is opened */
    void *session;         /* NULL until needed */

    /* The request under way */
    int request_id;
    netsnmp_pdu *answer;
};

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t open_sessions;

/* The part of init_snmp() that a client needs. The rest reads MIBs, snmp.conf and certificates. */
static void start_library(void)
{
    netsnmp_session unused;

    netsnmp_register_loghandler(NETSNMP_LOGHANDLER_NONE, LOG_DEBUG);
    netsnmp_ds_set_boolean(NETSNMP_DS_LIBRARY_ID, NETSNMP_DS_LIB_DONT_PERSIST_STATE, 1);
    netsnmp_ds_set_boolean(NETSNMP_DS_LIBRARY_ID, NETSNMP_DS_LIB_DONT_READ_CONFIGS, 1);
    netsnmp_ds_set_boolean(NETSNMP_DS_LIBRARY_ID, NETSNMP_DS_LIB_DONT_LOAD_HOST_FILES, 1);
    netsnmp_ds_set_string(NETSNMP_DS_LIBRARY_ID, NETSNMP_DS_LIB_APPTYPE, "wanprobe");
    netsnmp_container_init_list();
    init_callbacks();
    snmp_sess_init(&unused);
    init_snmpv3("wanprobe");
    snmp_call_callbacks(SNMP_CALLBACK_LIBRARY, SNMP_CALLBACK_POST_PREMIB_READ_CONFIG, NULL);
    snmp_call_callbacks(SNMP_CALLBACK_LIBRARY, SNMP_CALLBACK_POST_READ_CONFIG, NULL);

    /* Discovery is done in the name of a user who has none. */
    struct usmUser *nobody = memory_checked(usm_create_user());
    nobody->name = memory_strdup("");
    nobody->secName = memory_strdup("");
    usm_add_user(nobody);
}

/* Settings */

static int split_address(struct snmp_client *client, struct error *err)
{
    const char *host = client->settings.address, *colon = strrchr(host, ':');
    const char *bracket = *host == '[' ? strchr(++host, ']') : NULL;
    const bool has_port = bracket ? bracket[1] == ':' : colon && colon == strchr(host, ':');
    const char *end = bracket ? bracket : has_port ? colon : host + strlen(host);

    client->host = memory_printf("%.*s", (int)(end - host), host);
    client->port = SNMP_PORT;
    if (end == host || (bracket && bracket[1] && !has_port) || strpbrk(client->host, " /@") ||
        (has_port && number_parse(colon + 1, 1, UINT16_MAX, &client->port, err) < 0))
        return error_set(err, "switch must be HOST, HOST:PORT or [IPV6]:PORT");
    return 0;
}

static int make_model(struct snmp_client *client, struct error *err)
{
    const struct secrets *secrets = &client->secrets;
    netsnmp_session *model = &client->model;

    snmp_sess_init(model);
    /* A reading must know which attempt was answered, so retries are ours. */
    model->retries = 0;
    model->timeout = client->settings.timeout_ns / 2000;
    if (secrets->community) {
        model->version = SNMP_VERSION_2c;
        model->community = (u_char *)secrets->community;
        model->community_len = strlen(secrets->community);
        return 0;
    }
    model->version = SNMP_VERSION_3;
    model->securityModel = SNMP_SEC_MODEL_USM;
    model->securityName = secrets->user;
    model->securityNameLen = strlen(secrets->user);
    model->contextName = secrets->context;
    model->contextNameLen = secrets->context ? strlen(secrets->context) : 0;
    return security_set(model, secrets, err);
}

struct snmp_client *snmp_client_new(const struct snmp_settings *settings, const char *secrets_path,
                                    struct error *err)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    struct snmp_client *client = memory_alloc(1, sizeof *client);

    client->settings = *settings;
    if (split_address(client, err) == 0 && secrets_read(&client->secrets, secrets_path, err) == 0) {
        pthread_once(&started, start_library);
        pthread_mutex_lock(&library_lock);
        const int status = make_model(client, err);
        pthread_mutex_unlock(&library_lock);
        if (status == 0)
            return client;
        error_prepend(err, "%s", secrets_path);
    }
    snmp_client_free(client);
    return NULL;
}

/* Exchanges. From here on the lock is held, except where a function says that it waits. */

static int on_message(int event, netsnmp_session *session, int request_id, netsnmp_pdu *pdu,
                      void *context)
{
    struct snmp_client *client = context;

    (void)session;
    if (event != NETSNMP_CALLBACK_OP_RECEIVED_MESSAGE || client->answer)
        return 1;
    /* Told of the engine's time, the library asks again by itself. */
    if (pdu->command == SNMP_MSG_REPORT ? snmpv3_get_report_type(pdu) != SNMPERR_NOT_IN_TIME_WINDOW
                                        : request_id == client->request_id)
        client->answer = snmp_clone_pdu(pdu);
    return 1;
}

/* Waits for an answer or the time-out. False if told to stop. */
static bool await_answer(struct snmp_client *client)
{
    const int64_t end_ns = time_monotonic() + client->settings.timeout_ns;
    struct pollfd fds[] = {{snmp_sess_transport(client->session)->sock, POLLIN, 0},
                           {client->settings.stop_fd, POLLIN, 0}};
    netsnmp_large_fd_set readable;

    netsnmp_large_fd_set_init(&readable, fds[0].fd + 1);
    NETSNMP_LARGE_FD_ZERO(&readable);
    for (int64_t left_ns;
         !client->answer && !fds[1].revents && (left_ns = end_ns - time_monotonic()) > 0;) {
        pthread_mutex_unlock(&library_lock);
        const int ready = poll(fds, COUNT_OF(fds), (int)(left_ns / NS_PER_MS) + 1);
        pthread_mutex_lock(&library_lock);
        if (ready > 0 && fds[0].revents) {
            NETSNMP_LARGE_FD_SET(fds[0].fd, &readable);
            snmp_sess_read2(client->session, &readable);
        }
    }
    netsnmp_large_fd_set_cleanup(&readable);
    return !fds[1].revents;
}

static void explain_silence(const struct snmp_client *client, struct error *err)
{
    const netsnmp_session *session = snmp_sess_session(client->session);
    char timeout[TIME_TEXT_SIZE];

    error_format(
        err, "no answer in %d attempts of %s; check %s", SNMP_ATTEMPTS,
        duration_format(client->settings.timeout_ns, timeout),
        client->secrets.community
            ? "the address, the community, and that the switch's ACL admits this host"
        : session->securityEngineIDLen
            ? "privacy and privacy_password, and that the user may read the IF-MIB"
            : "the address, that SNMP v3 is on, and that the switch's ACL admits this host");
}

/* Waits. Gives a response or a report. */
static netsnmp_pdu *exchange(struct snmp_client *client, netsnmp_pdu *request, int64_t *time_ns,
                             struct error *err)
{
    for (int attempt = 0; attempt < SNMP_ATTEMPTS; attempt++) {
        netsnmp_pdu *copy = memory_checked(snmp_clone_pdu(request));
        const int64_t sent_ns = time_now();

        copy->reqid = snmp_get_next_reqid();
        copy->msgid = snmp_get_next_msgid();
        client->request_id = (int)copy->reqid;
        client->answer = NULL;
        if (!snmp_sess_async_send(client->session, copy, on_message, client)) {
            char *cause;

            snmp_sess_error(client->session, NULL, NULL, &cause);
            error_format(err, "cannot send: %s", cause);
            free(cause);
            snmp_free_pdu(copy);
            return NULL;
        }
        if (!await_answer(client) && !client->answer)
            break;
        *time_ns = sent_ns + (time_now() - sent_ns) / 2;
        if (client->answer)
            return client->answer;
        snmp_sess_timeout(client->session);
    }
    explain_silence(client, err);
    return NULL;
}

/* Waits. RFC 3414, section 4: the refusal of an empty request names the engine. */
static int discover_engine(struct snmp_client *client, struct error *err)
{
    netsnmp_session *session = snmp_sess_session(client->session);
    netsnmp_pdu *request = memory_checked(snmp_pdu_create(SNMP_MSG_GET));
    int64_t time_ns;

    request->version = SNMP_VERSION_3;
    request->securityModel = SNMP_SEC_MODEL_USM;
    request->securityLevel = SNMP_SEC_LEVEL_NOAUTH;
    request->securityName = memory_strdup("");
    session->flags |= SNMP_FLAGS_DONT_PROBE;

    netsnmp_pdu *report = exchange(client, request, &time_ns, err);
    snmp_free_pdu(request);
    if (!report)
        return -1;
    snmp_free_pdu(report);
    if (!session->securityEngineIDLen || usm_create_user_from_session(session) != SNMPERR_SUCCESS)
        return error_set(err, "it gave no usable SNMP v3 engine ID");
    return 0;
}

/* Waits. */
static int resolve_peer(const struct snmp_client *client, char peer[PEER_SIZE], struct error *err)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_DGRAM};
    struct addrinfo *found;
    char host[NI_MAXHOST];

    pthread_mutex_unlock(&library_lock);
    int status = getaddrinfo(client->host, NULL, &hints, &found);
    pthread_mutex_lock(&library_lock);
    if (status == 0) {
        status = getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof host, NULL, 0,
                             NI_NUMERICHOST);
        freeaddrinfo(found);
    }
    if (status != 0)
        return error_set(err, "cannot find its address: %s", gai_strerror(status));
    snprintf(peer, PEER_SIZE, strchr(host, ':') ? "udp6:[%s]:%u" : "udp:%s:%u", host,
             (unsigned)client->port);
    return 0;
}

/* Waits. */
static int open_session(struct snmp_client *client, struct error *err)
{
    netsnmp_session model = client->model;
    char peer[PEER_SIZE];

    if (resolve_peer(client, peer, err) < 0)
        return -1;
    model.peername = peer;
    client->session = snmp_sess_open(&model);
    if (!client->session)
        return error_set(err, "cannot open a socket to %.80s: %s", peer, strerror(model.s_errno));
    open_sessions++;
    return model.version == SNMP_VERSION_3 ? discover_engine(client, err) : 0;
}

/* The library keeps the first keys that it had for a user, which would outlast a reload. */
static void forget_users(void)
{
    for (struct usmUser *user = usm_get_userList(), *next; user; user = next) {
        next = user->next;
        if (*user->name) {
            usm_remove_user(user);
            usm_free_user(user);
        }
    }
}

static void close_session(struct snmp_client *client)
{
    if (!client->session)
        return;

    /* A switch that forgot how often it has booted would seem for ever to replay old messages. */
    const netsnmp_session *session = snmp_sess_session(client->session);
    if (session->securityEngineIDLen)
        free_enginetime(session->securityEngineID, session->securityEngineIDLen);
    snmp_sess_close(client->session);
    client->session = NULL;
    if (--open_sessions == 0)
        forget_users();
}

static const char *explain_report(int type)
{
    switch (type) {
    case SNMPERR_UNKNOWN_USER_NAME:
        return "it does not know the user";
    case SNMPERR_AUTHENTICATION_FAILURE:
        return "check auth and auth_password";
    case SNMPERR_DECRYPTION_ERR:
        return "check privacy and privacy_password";
    case SNMPERR_UNSUPPORTED_SEC_LEVEL:
        return "check whether the user has auth and privacy";
    case SNMPERR_BAD_CONTEXT:
        return "check the context";
    case SNMPERR_UNKNOWN_ENG_ID:
        return "its engine ID has changed";
    default:
        return "check the SNMP v3 settings";
    }
}

static int check_answer(netsnmp_pdu *answer, struct error *err)
{
    if (answer->command == SNMP_MSG_REPORT)
        return error_set(err, "refused: %s", explain_report(snmpv3_get_report_type(answer)));
    if (answer->errstat != SNMP_ERR_NOERROR)
        return error_set(err, "refused with %s; check that these secrets may read the IF-MIB",
                         snmp_errstring((int)answer->errstat));
    return 0;
}

/* These take the lock. */

netsnmp_pdu *session_new_request(int command)
{
    pthread_mutex_lock(&library_lock);
    netsnmp_pdu *request = memory_checked(snmp_pdu_create(command));
    pthread_mutex_unlock(&library_lock);
    return request;
}

netsnmp_pdu *session_ask(struct snmp_client *client, netsnmp_pdu *request, int64_t *time_ns,
                         struct error *err)
{
    netsnmp_pdu *answer = NULL;

    pthread_mutex_lock(&library_lock);
    if (client->session || open_session(client, err) == 0)
        answer = exchange(client, request, time_ns, err);
    if (!answer || check_answer(answer, err) < 0) {
        snmp_free_pdu(answer);
        answer = NULL;
        close_session(client);
    }
    snmp_free_pdu(request);
    pthread_mutex_unlock(&library_lock);
    return answer;
}

void snmp_client_free(struct snmp_client *client)
{
    if (!client)
        return;
    pthread_mutex_lock(&library_lock);
    close_session(client);
    pthread_mutex_unlock(&library_lock);
    secrets_release(&client->secrets);
    free(client->host);
    explicit_bzero(client, sizeof *client);
    free(client);
}
