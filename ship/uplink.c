#include "ship/uplink.h"

#include <curl/curl.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/daemon.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "proto/shipping.h"

enum {
    SILENT_SECONDS = 60,
    RETRY_AFTER_SECONDS_MAX = 300,
    BURSTS_PER_SECOND = 20,
    REPLY_BYTES_MAX = 16 << 10,
    HTTP_OK = 200,
    HTTP_UNAUTHORIZED = 401,
    HTTP_TOO_LARGE = 413,
};

struct uplink {
    struct uplink_settings settings;
    CURL *curl;
    char curl_error[CURL_ERROR_SIZE];
    struct curl_slist *headers;
    int64_t paid_until_ns; /* when the rate limit allows the next byte */

    struct bytes body;
    size_t sent;
    char reply[REPLY_BYTES_MAX];
    size_t reply_size;
};

/* libcurl's callbacks */

/* libcurl's own limit starts afresh with each request, so small ones would escape it. */
static size_t pace(struct uplink *uplink, size_t wanted)
{
    const uint64_t rate = uplink->settings.bits_per_second;
    const size_t size = MIN_OF(wanted, rate / 8 / BURSTS_PER_SECOND);
    const int64_t now_ns = time_monotonic();

    uplink->paid_until_ns =
        MAX_OF(uplink->paid_until_ns, now_ns - NS_PER_SECOND / BURSTS_PER_SECOND) +
        (int64_t)(size * 8 * NS_PER_SECOND / rate);
    daemon_sleep(uplink->paid_until_ns - now_ns);
    return size;
}

static size_t give_body(char *buffer, size_t item_size, size_t count, void *context)
{
    struct uplink *uplink = context;
    size_t size = MIN_OF(item_size * count, uplink->body.size - uplink->sent);

    if (uplink->settings.bits_per_second)
        size = pace(uplink, size);
    if (size)
        memcpy(buffer, uplink->body.data + uplink->sent, size);
    uplink->sent += size;
    return size;
}

/* libcurl starts again by itself when a connection that it kept turns out to be dead. */
static int seek_body(void *context, curl_off_t offset, int origin)
{
    struct uplink *uplink = context;

    if (origin != SEEK_SET || (uint64_t)offset > uplink->body.size)
        return CURL_SEEKFUNC_FAIL;
    uplink->sent = (size_t)offset;
    return CURL_SEEKFUNC_OK;
}

static size_t take_reply(const char *data, size_t item_size, size_t count, void *context)
{
    struct uplink *uplink = context;
    const size_t size = MIN_OF(item_size * count, sizeof uplink->reply - uplink->reply_size);

    memcpy(uplink->reply + uplink->reply_size, data, size);
    uplink->reply_size += size;
    return size;
}

/* Set-up */

static void add_header(struct uplink *uplink, const char *header)
{
    uplink->headers = memory_checked(curl_slist_append(uplink->headers, header));
}

static void disconnect(struct uplink *uplink)
{
    curl_easy_cleanup(uplink->curl);
    curl_slist_free_all(uplink->headers);
    uplink->headers = NULL;
}

static void set_up_uploads(struct uplink *uplink, CURL *curl)
{
    char *url = memory_printf("%s" UPLOAD_PATH, uplink->settings.collector.url.base);

    uplink->curl = curl;
    add_header(uplink, "Content-Type: application/octet-stream");
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_POST, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, uplink->headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, uplink->curl_error);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENT_SECONDS);

    curl_easy_setopt(curl, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, uplink);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, seek_body);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, uplink);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, uplink);
    free(url);
}

int uplink_reload(struct uplink *uplink, struct error *err)
{
    CURL *curl =
        collector_client_open(&uplink->settings.collector, "probe-ship/" WANPROBE_VERSION, err);

    if (!curl)
        return -1;
    disconnect(uplink);
    set_up_uploads(uplink, curl);
    return 0;
}

struct uplink *uplink_new(const struct uplink_settings *settings, struct error *err)
{
    const CURLcode code = curl_global_init(CURL_GLOBAL_DEFAULT);

    if (code) {
        error_format(err, "libcurl cannot start: %s", curl_easy_strerror(code));
        return NULL;
    }

    struct uplink *uplink = memory_alloc(1, sizeof *uplink);
    uplink->settings = *settings;
    if (uplink_reload(uplink, err) == 0)
        return uplink;
    uplink_free(uplink);
    return NULL;
}

void uplink_free(struct uplink *uplink)
{
    if (!uplink)
        return;
    disconnect(uplink);
    free(uplink);
    curl_global_cleanup();
}

/* Uploads */

static bool is_receipt(json_t *reply, struct bytes body)
{
    json_int_t size, checksum;

    return json_unpack(reply, "{s:{s:I,s:I}}", "accepted", "bytes", &size, "crc32", &checksum) ==
               0 &&
           size == (json_int_t)body.size && checksum == upload_checksum(body.data, body.size);
}

/* Only the collector's own words condemn a file: a status alone may be any proxy's. */
static enum verdict judge(const struct uplink *uplink, long status, json_t *reply,
                          struct error *reason)
{
    const char *code, *message;

    if (status == HTTP_OK && is_receipt(reply, uplink->body))
        return VERDICT_STORED;
    if (json_unpack(reply, "{s:{s:s,s:s}}", "error", "code", &code, "message", &message) < 0) {
        error_format(reason, "HTTP %ld without a receipt for this upload: is that the collector?",
                     status);
        return status == HTTP_TOO_LARGE ? VERDICT_BARRED : VERDICT_FAILED;
    }
    error_format(reason, "%.600s (HTTP %ld%s)", message, status,
                 status == HTTP_UNAUTHORIZED ? "; see --token-file" : "");
    if (!strcmp(code, CODE_INVALID_UPLOAD) || !strcmp(code, CODE_TOO_LARGE))
        return VERDICT_INVALID;
    return strcmp(code, CODE_NAME_NOT_ALLOWED) ? VERDICT_FAILED : VERDICT_BARRED;
}

enum verdict uplink_send(struct uplink *uplink, struct bytes body, struct error *reason)
{
    long status = 0;

    uplink->body = body;
    uplink->sent = uplink->reply_size = 0;
    curl_easy_setopt(uplink->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);

    /* take_reply() ends a reply that is too long, which is then judged as no receipt. */
    const CURLcode code = curl_easy_perform(uplink->curl);
    if (code && code != CURLE_WRITE_ERROR) {
        collector_client_explain(code, uplink->curl_error, reason);
        return VERDICT_FAILED;
    }
    curl_easy_getinfo(uplink->curl, CURLINFO_RESPONSE_CODE, &status);

    json_t *reply = json_loadb(uplink->reply, uplink->reply_size, 0, NULL);
    const enum verdict verdict = judge(uplink, status, reply, reason);
    json_decref(reply);
    return verdict;
}

int64_t uplink_retry_after_ns(const struct uplink *uplink)
{
    curl_off_t seconds = 0;

    curl_easy_getinfo(uplink->curl, CURLINFO_RETRY_AFTER, &seconds);
    return MIN_OF(MAX_OF(seconds, 0), RETRY_AFTER_SECONDS_MAX) * NS_PER_SECOND;
}
