#include "ship/url.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "proto/shipping.h"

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
static char *upload_url(CURLU *parts)
{
    char *base = memory_checked(part_of(parts, CURLUPART_URL));
    size_t length = strlen(base);

    while (base[length - 1] == '/')
        base[--length] = '\0';
    if (length > strlen(UPLOAD_PATH) && !strcmp(base + length - strlen(UPLOAD_PATH), UPLOAD_PATH))
        return base;

    char *url = memory_printf("%s" UPLOAD_PATH, base);
    free(base);
    return url;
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

        *url = (struct collector_url){upload_url(parts), tls, is_loopback(host)};
        free(host);
    }
    curl_url_cleanup(parts);
    return status;
}
