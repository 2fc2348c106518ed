#include "decoder/query/suspects.h"

#include <stdlib.h>

/* A scan must not decide how much memory an answer takes. Past this, known addresses still grow. */
enum { SUSPECTS_TRACKED_MAX = 1 << 20 };

void suspects_add(struct map *suspects, const struct fact *fact)
{
    const struct suspect_key key = {fact->address, fact->share.reason,
                                    fact->share.reason ? fact->share.host : NAME_NONE};
    struct suspect *suspect = (suspects->count < SUSPECTS_TRACKED_MAX ? map_obtain(suspects, &key)
                                                                      : map_find(suspects, &key));

    if (suspect)
        suspect->bytes += fact->share.volume.bytes;
}

static int compare_suspects(const void *left, const void *right, void *names)
{
    const struct suspect *a = left, *b = right;
    int order = COMPARE(b->bytes, a->bytes);

    order = order ? order : addr_compare(&a->key.addr, &b->key.addr);
    order = order ? order : COMPARE(a->key.reason, b->key.reason);
    return order ? order : names_compare(names, a->key.host, b->key.host);
}

void suspects_rank(struct map *suspects, const struct names *names)
{
    map_sort(suspects, compare_suspects, (void *)names);
}

char *suspect_suggest_fix(const struct suspect *suspect, const struct catalog *catalog)
{
    const struct site_map *map = catalog->config->site_map;
    char text[ADDR_TEXT_SIZE];
    const char *address = share_addr_format(&suspect->key.addr, text) ?: "ADDRESS";
    const char *host = suspect->key.host ? names_text(catalog->names, suspect->key.host) : address;

    switch (suspect->key.reason) {
    case REASON_NONE:
        if (map && site_map_find(map, &suspect->key.addr) == SITE_EXTERNAL)
            return memory_strdup("none: the client is outside the sites");
        return memory_printf("install the agent on %s", address);
    case REASON_NO_AGENT:
        return memory_printf("install the agent on %s%s",
                             !addr_equal(&suspect->key.addr, &ADDR_UNKNOWN) &&
                                     addr_is_multicast(&suspect->key.addr)
                                 ? "the hosts that listen to "
                                 : "",
                             address);
    case REASON_AGENT_GAP:
        return memory_printf("see why the agent on %s was down or lost records", host);
    case REASON_NO_SOCKET:
        return memory_printf(
            "check the clock of %s, and whether it forwards or bypasses the kernel", host);
    case REASON_AMBIGUOUS:
        return memory_printf(
            "give the socket records for %s \"sent\" and \"received\", from one host", address);
    case REASON_ENCRYPTED:
        return memory_printf("mirror the traffic before %s encrypts it", address);
    case REASON_NO_PORTS:
        return memory_printf("see what it is with --by proto,dst --where src=%s", address);
    case REASON_PENDING:
        return memory_printf("wait, or check that the agent on %s runs and its spool is shipped",
                             host);
    default:
        return memory_strdup("raise --max-flows on the probe");
    }
}

json_t *suspects_json(const struct map *suspects, const struct catalog *catalog)
{
    json_t *list = json_array();

    for (size_t i = 0; i < suspects_listed(suspects); i++) {
        const struct suspect *it = map_item(suspects, i);
        char *fix = suspect_suggest_fix(it, catalog), address[ADDR_TEXT_SIZE];
        json_t *object =
            json_pack("{ss? sI ss}", "address", share_addr_format(&it->key.addr, address), "bytes",
                      (json_int_t)it->bytes, "fix", fix);

        if (it->key.reason)
            json_object_update_new(object, json_pack("{ss? ss}", "host",
                                                     names_text(catalog->names, it->key.host),
                                                     "reason", reason_name(it->key.reason)));
        json_array_append_new(list, object);
        free(fix);
    }
    return list;
}
