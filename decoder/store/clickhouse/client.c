#include "decoder/store/clickhouse/client.h"

#include <curl/curl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/daemon.h"
#include "common/text.h"

enum { CONNECT_SECONDS = 5, REQUEST_SECONDS = 600, QUOTED_BYTES_MAX = 400 };

/* An error must not come after a status of 200, and a missing shard must be one. */
#define SETTINGS "wait_end_of_query=1&skip_unavailable_shards=0&default_format=RowBinary"

/* Rows */

void buffer_put_text(struct buffer *buffer, const char *text)
{
    const size_t size = text ? strlen(text) : 0;
    size_t left = size;

    for (; left > 0x7f; left >>= 7)
        buffer_put(buffer, &(uint8_t){(uint8_t)(left | 0x80)}, 1);
    buffer_put(buffer, &(uint8_t){(uint8_t)left}, 1);
    if (size)
        buffer_put(buffer, text, size);
}

PRINTF_LIKE(2, 0)
static void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    char *text;

    text = memory_checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
    buffer_put(buffer, text, strlen(text) + 1);
    buffer->size--;
    free(text);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_release(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

static const char *response_skip(struct response *response, size_t size)
{
    response->cut |= size > response->body.size - response->at;
    response->at = response->cut ? response->body.size : response->at + size;
    return response->cut || !size ? NULL : response->body.data + response->at - size;
}

void response_take(struct response *response, void *value, size_t size)
{
    const char *bytes = response_skip(response, size);

    if (bytes)
        memcpy(value, bytes, size);
    else
        memset(value, 0, size);
}

uint64_t response_number(struct response *response)
{
    uint64_t number;

    response_take(response, &number, sizeof number);
    return number;
}

name_id response_name(struct response *response, struct names *names)
{
    size_t size = 0;
    uint8_t byte = 0x80;

    for (unsigned shift = 0; byte & 0x80 && shift < 64; shift += 7) {
        response_take(response, &byte, 1);
        size |= (size_t)(byte & 0x7f) << shift;
    }

    const char *text = response_skip(response, size);
    return text ? names_add_sized(names, text, size) : NAME_NONE;
}

/* The connection */

static size_t on_response(char *data, size_t size, size_t count, void *body)
{
    buffer_put(body, data, size * count);
    return size * count;
}

/* A server that hangs must not hold up a collector's stop. */
static int on_progress(void *context, curl_off_t due_in, curl_off_t in, curl_off_t due_out,
                       curl_off_t out)
{
    (void)context, (void)due_in, (void)in, (void)due_out, (void)out;
    return daemon_stopping();
}

int client_open(struct client *client, const struct store_url *url, const char *netrc,
                struct error *err)
{
    *client = (struct client){.url = url};
    if (netrc && access(netrc, R_OK) < 0)
        return error_set(err, "cannot read store_netrc %s: %m", netrc);

    CURL *curl = client->curl = memory_checked(curl_easy_init());
    curl_easy_setopt(curl, CURLOPT_NETRC, (long)CURL_NETRC_OPTIONAL);
    curl_easy_setopt(curl, CURLOPT_NETRC_FILE, netrc);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)REQUEST_SECONDS);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, 1L << 20);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_response);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    return 0;
}

void client_close(struct client *client)
{
    curl_easy_cleanup(client->curl);
    buffer_release(&client->response.body);
    *client = (struct client){0};
}

/* Requests */

static void set_url(struct client *client, struct request request, const char *sql)
{
    char *escaped = memory_checked(curl_easy_escape(client->curl, sql, 0));
    char *url = memory_printf(
        "%s/?" SETTINGS "%s%s%s&query=%s", client->url->servers[request.server],
        request.outside_database ? "" : "&database=",
        request.outside_database ? "" : client->url->database,
        request.versions ? "&wanted_format=RowBinary&wanted_structure=period+Int64,version+Int64"
                         : "",
        escaped);

    curl_easy_setopt(client->curl, CURLOPT_URL, url);
    free(url);
    curl_free(escaped);
}

static void set_body(CURL *curl, const char *data, size_t size)
{
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, size ? data : "");
}

static curl_mime *attach_versions(CURL *curl, const struct buffer *versions)
{
    curl_mime *form = memory_checked(curl_mime_init(curl));
    curl_mimepart *part = memory_checked(curl_mime_addpart(form));

    curl_mime_name(part, "wanted");
    curl_mime_filename(part, "wanted");
    curl_mime_data(part, versions->size ? versions->data : "", versions->size);
    curl_easy_setopt(curl, CURLOPT_MIMEPOST, form);
    return form;
}

static CURLcode post(struct client *client, struct request request, const struct buffer *sql)
{
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    const struct buffer *body = request.rows ? request.rows : sql;
    CURL *curl = client->curl;
    curl_mime *form = NULL;

    set_url(client, request, request.rows || request.versions ? sql->data : "");
    if (request.versions) {
        form = attach_versions(curl, request.versions);
    } else {
        headers = curl_slist_append(headers, "Content-Type: application/octet-stream");
        set_body(curl, body->data, body->size);
    }

    /* On a connection that it reused, curl silently repeats a request that got no answer. */
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)!strncmp(sql->data, "INSERT", 6));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &client->response.body);

    const CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_MIMEPOST, NULL);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
    curl_mime_free(form);
    curl_slist_free_all(headers);
    return code;
}

static int explain_refusal(struct client *client, size_t server, long status, struct error *err)
{
    struct buffer *body = &client->response.body;

    body->size = MIN_OF(body->size, (size_t)QUOTED_BYTES_MAX);
    buffer_put(body, "", 1);
    body->data[strcspn(body->data, "\n")] = '\0';

    char *text = text_printable(body->data);
    error_format(err, "ClickHouse at %s answered %ld: %s", client->url->servers[server], status,
                 text);
    free(text);
    return -1;
}

int client_ask(struct client *client, struct request request, struct error *err, const char *format,
               ...)
{
    struct buffer sql = {0};
    va_list arguments;
    long status = 0;

    va_start(arguments, format);
    buffer_vprintf(&sql, format, arguments);
    va_end(arguments);
    client->response.body.size = client->response.at = 0;
    client->response.cut = false;

    const CURLcode code = post(client, request, &sql);
    buffer_release(&sql);
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status > 200)
        explain_refusal(client, request.server, status, err);
    else if (code != CURLE_OK)
        error_format(err, "cannot reach ClickHouse at %s: %s", client->url->servers[request.server],
                     curl_easy_strerror(code));
    else
        return 0;
    client->response.body.size = 0;
    client->failed = true;
    return -1;
}

int client_check_response(const struct client *client, struct error *err)
{
    if (client->response.cut || response_has_more(&client->response))
        return error_set(err, "%s does not answer as ClickHouse does", client->url->servers[0]);
    return 0;
}
