#include "common/collector_client.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/api.h"
#include "common/daemon.h"
#include "common/memory.h"
#include "common/text.h"
#include "common/text_file.h"

enum {
    CONNECT_SECONDS = 10,
    UNACKNOWLEDGED_SECONDS = 20, /* else TCP's own back-off outlasts a cut by minutes */
    KEEPALIVE_SECONDS = 10,      /* finds a cut while we only wait for the reply */
};

/* The URL */

/* NULL if the URL has no such part. */
static char *part_of(CURLU *parts, CURLUPart which)
{
    char *theirs = NULL;
    char *ours = curl_url_get(parts, which, &theirs, 0) ? NULL : memory_strdup(theirs);

    curl_free(theirs);
    return ours;
}

static bool has_part(CURLU *parts, CURLUPart which)
{
    char *part = part_of(parts, which);
    const bool found = part != NULL;

    free(part);
    return found;
}

static bool is_loopback(const char *host)
{
    struct in_addr ipv4;

    if (inet_pton(AF_INET, host, &ipv4) == 1)
        return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return !strcasecmp(host, "localhost") || !strcmp(host, "[::1]");
}

/* A path is kept, for a collector behind a proxy. */
static char *base_url(CURLU *parts)
{
    char *base = memory_checked(part_of(parts, CURLUPART_URL));
    size_t length = strlen(base);

    while (base[length - 1] == '/')
        base[--length] = '\0';
    if (length > strlen(UPLOAD_PATH) && !strcmp(base + length - strlen(UPLOAD_PATH), UPLOAD_PATH))
        base[length - strlen(UPLOAD_PATH)] = '\0';
    return base;
}

int collector_url_parse(const char *text, struct collector_url *url, struct error *err)
{
    CURLU *parts = memory_checked(curl_url());
    const CURLUcode code = curl_url_set(parts, CURLUPART_URL, text, 0);
    const bool tls = !strncasecmp(text, "https://", strlen("https://"));
    int status = 0;

    /* Logs and `ps` show the URL, so it holds no secret, and one that may is not quoted. */
    if (code ? strchr(text, '@') != NULL : has_part(parts, CURLUPART_USER))
        status = error_set(err, "the URL may hold no user or password: use --token-file");
    else if (!tls && strncasecmp(text, "http://", strlen("http://")) != 0)
        status = error_set(err, "\"%s\" is not a URL such as https://collector:8750", text);
    else if (code)
        status = error_set(err, "\"%s\" is not a URL: %s", text, curl_url_strerror(code));
    else if (has_part(parts, CURLUPART_QUERY) || has_part(parts, CURLUPART_FRAGMENT))
        status = error_set(err, "the URL may hold no ? or #: leave that part out");

    if (status == 0) {
        char *host = memory_checked(part_of(parts, CURLUPART_HOST));

        *url = (struct collector_url){base_url(parts), tls, is_loopback(host)};
        free(host);
    }
    curl_url_cleanup(parts);
    return status;
}

/* The connection */

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    (void)context, (void)to_get, (void)got, (void)to_send, (void)sent;
    daemon_alive();
    return daemon_stopping();
}

static int on_socket(void *context, curl_socket_t fd, curlsocktype purpose)
{
    const unsigned timeout_ms = UNACKNOWLEDGED_SECONDS * 1000;

    (void)context, (void)purpose;
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);
    return CURL_SOCKOPT_OK;
}

/* The first word of the first line that is no comment, so a line of --send-tokens will do. */
static char *read_token(const char *path, struct error *err)
{
    FILE *in = fopen(path, "re");
    struct text_line line;
    char *token = NULL;
    int status = 0;

    if (!in) {
        error_format(err, "cannot be read: %m");
        return NULL;
    }

    struct text_file *file = text_file_new(in);
    while (!token && (status = text_file_read(file, &line, err)) > 0) {
        char *text = text_trim(line.text);

        text[strcspn(text, " \t")] = '\0';
        if (!line.whole || (*text && *text != '#'))
            token = memory_strdup(text);
    }
    text_file_free(file);
    fclose(in);
    if (status == 0)
        error_format(err, "holds no token");
    if (token && token_check(token, err) == 0)
        return token;
    free(token);
    return NULL;
}

static int check_client(const struct collector_client *client, struct error *err)
{
    if (client->ca_file && !client->url.tls)
        return error_set(err, "--ca-file needs a URL that starts with https://");
    if (client->token_file && !client->url.tls && !client->url.loopback)
        return error_set(err, "the token would cross the network in the clear: use https://");
    if (client->ca_file && eaccess(client->ca_file, R_OK) < 0)
        return error_set(err, "--ca-file %s: cannot be read: %m", client->ca_file);
    return 0;
}

CURL *collector_client_open(const struct collector_client *client, const char *user_agent,
                            struct error *err)
{
    char *token = NULL;

    if (check_client(client, err) < 0)
        return NULL;
    if (client->token_file && !(token = read_token(client->token_file, err))) {
        error_prepend(err, "--token-file %s", client->token_file);
        return NULL;
    }

    CURL *curl = memory_checked(curl_easy_init());

    curl_easy_setopt(curl, CURLOPT_USERAGENT, user_agent);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, on_socket);
    if (token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    }
    if (client->url.loopback)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (client->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, client->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    free(token);
    return curl;
}

void collector_client_explain(CURLcode code, const char *detail, struct error *err)
{
    error_format(err, "%s%s", *detail ? detail : curl_easy_strerror(code),
                 code == CURLE_PEER_FAILED_VERIFICATION ? "; see --ca-file" : "");
}
