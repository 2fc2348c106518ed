#include "decoder/notify/delivery.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"
#include "common/text_file.h"

enum { TIMEOUT_SECONDS = 10 };

#define ALERTS_PATH "/api/v2/alerts"

/* From the first line that is neither empty nor a comment. */
static char *read_url(const char *path, struct error *err)
{
    FILE *in = fopen(path, "re");

    if (!in) {
        error_format(err, "cannot read %s: %m", path);
        return NULL;
    }

    struct text_file *file = text_file_new(in);
    struct text_line line;
    char *url = NULL;
    int found;

    while ((found = text_file_read(file, &line, err)) > 0 &&
           strchr("#", *(line.text = text_trim(line.text))))
        continue;
    if (found == 0)
        error_format(err, "%s has no URL", path);
    else if (found < 0)
        error_prepend(err, "%s", path);
    else if (notify_parse_url(line.text, &url, err) < 0)
        error_prepend(err, "%s:%zu", path, line.number);
    text_file_free(file);
    fclose(in);
    return url;
}

/* The file is read for each message, so a new secret needs no reload. */
static char *find_url(const struct notify_config *receiver, struct error *err)
{
    const char *base = receiver->alertmanager;

    if (receiver->is_withheld) {
        error_format(err, "a data folder's copy of the configuration lacks its URL, which is a "
                          "secret: give the original with --config");
        return NULL;
    }
    if (receiver->webhook)
        return memory_strdup(receiver->webhook);
    if (base && strstr(base, ALERTS_PATH))
        return memory_strdup(base);
    if (base)
        return memory_printf("%.*s" ALERTS_PATH,
                             (int)strlen(base) - (base[strlen(base) - 1] == '/'), base);
    return read_url(receiver->webhook_file, err);
}

int delivery_check(const struct notify_config *receiver, struct error *err)
{
    char *url = find_url(receiver, err);
    const int result = url ? 0 : error_wrap(err, "[notify %s]", receiver->name);

    free(url);
    return result;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl fixes the type */
static size_t discard(char *data, size_t size, size_t count, void *unused)
{
    (void)data, (void)unused;
    return size * count;
}

static int post(const char *url, const char *body, struct error *err)
{
    CURL *curl = memory_checked(curl_easy_init());
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    char cause[CURL_ERROR_SIZE] = "";
    long status = 0;

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "wanprobe/" WANPROBE_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);

    const CURLcode code = curl_easy_perform(curl);

    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);

    /* It has the message, even if its answer then broke off. */
    if (status / 100 == 2)
        return 0;
    if (code != CURLE_OK)
        return error_set(err, "%s", *cause ? cause : curl_easy_strerror(code));
    return error_set(err, "it answered with status %ld", status);
}

int delivery_post(const struct notify_config *receiver, json_t *message, struct error *err)
{
    char *url = find_url(receiver, err);
    char *body = memory_checked(json_dumps(message, JSON_COMPACT | JSON_REAL_PRECISION(15)));
    const int result =
        url && post(url, body, err) == 0 ? 0 : error_wrap(err, "[notify %s]", receiver->name);

    free(body);
    free(url);
    json_decref(message);
    return result;
}
