#include "common/store_config.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define CLUSTER_OPTION "cluster="

static bool is_made_of(const char *text, const char *characters)
{
    return text && *text && !text[strspn(text, characters)];
}

bool store_url_recognise(const char *text)
{
    return text_starts_with(text, "http://") || text_starts_with(text, "https://");
}

static int add_server(struct store_url *url, const char *scheme, const char *host,
                      struct error *err)
{
    if (!is_made_of(host, WORD_CHARACTERS "-.:[]"))
        return error_set(err, "the URL needs HOST:PORT, or several with commas between");
    url->servers = memory_resize(url->servers, url->server_count + 1, sizeof *url->servers);
    url->servers[url->server_count++] = memory_printf("%s://%s", scheme, host);
    return 0;
}

static int parse_parts(struct store_url *url, char *rest, struct error *err)
{
    const char *scheme = strsep(&rest, ":");

    rest += strlen("//");

    char *hosts = strsep(&rest, "/");
    const char *database = strsep(&rest, "?");
    if (!is_made_of(database, WORD_CHARACTERS))
        return error_set(err, "the URL needs a database of letters, digits and _, as in "
                              "http://host:8123/wanprobe");
    if (rest && (!text_starts_with(rest, CLUSTER_OPTION) ||
                 !is_made_of(rest + strlen(CLUSTER_OPTION), WORD_CHARACTERS "-")))
        return error_set(err, "only ?cluster=NAME may follow the URL's database");
    url->database = memory_strdup(database);
    url->cluster = memory_strdup(rest ? rest + strlen(CLUSTER_OPTION) : "");

    for (const char *host; (host = strsep(&hosts, ","));)
        if (add_server(url, scheme, host, err) < 0)
            return -1;
    if (url->server_count > 1 && !rest)
        return error_set(err, "several servers need ?cluster=NAME, as in their remote_servers");
    return 0;
}

int store_url_parse(const char *text, void *field, struct error *err)
{
    if (!store_url_recognise(text))
        return error_set(err, "expected a ClickHouse URL such as http://host:8123/wanprobe");
    if (strchr(text, '@'))
        return error_set(err, "the URL must not hold credentials: put them in a netrc file, and "
                              "name that as store_netrc in [collector]");

    char *copy = memory_strdup(text);
    const int result = parse_parts(field, copy, err);

    free(copy);
    if (result < 0)
        store_url_release(field);
    return result;
}

void store_url_release(struct store_url *url)
{
    for (size_t i = 0; i < url->server_count; i++)
        free(url->servers[i]);
    free(url->servers);
    free(url->database);
    free(url->cluster);
    *url = (struct store_url){0};
}
