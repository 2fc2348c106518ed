#include "probe/exports/saved_state.h"

#include <jansson.h>
#include <stdlib.h>

#include "common/memory.h"
#include "common/timestamp.h"

/* A template's number may have gone to another since. */
#define AGE_MAX_NS NS_PER_DAY

/* Its set's id, then its definition, as 16-bit words. */
static json_t *template_json(const struct flow_template *layout)
{
    json_t *words = json_pack("[i]", layout->set);

    for (size_t at = 0; at < layout->definition_bytes; at += 2)
        json_array_append_new(words, json_integer(load_be16(layout->definition + at)));
    return words;
}

static json_t *domain_json(const struct router *router, const struct domain *domain)
{
    json_t *templates = json_array(), *rates = json_array(), *senders = json_array();
    char text[ADDR_TEXT_SIZE];

    for (size_t i = 0; i < domain->templates.count; i++)
        json_array_append_new(
            templates,
            template_json(((struct known_template *)map_item(&domain->templates, i))->layout));
    for (size_t i = 0; i < domain->stated.count; i++) {
        const struct stated *it = map_item(&domain->stated, i);

        if (it->key.kind != DROPS_OF_SOURCE)
            json_array_append_new(
                rates, json_pack("[iIf]", (int)it->key.kind, (json_int_t)it->key.id, it->value));
    }
    for (size_t i = 0; i < SEQUENCE_SENDERS_MAX; i++) {
        const struct sequence_sender *it = &domain->sequence.senders[i];

        json_array_append_new(senders, json_pack("[IiiIiib]", (json_int_t)it->heard_ns, it->port,
                                                 it->numbering, (json_int_t)it->last.number,
                                                 it->last.least, it->last.most, it->last.is_open));
    }
    return json_pack("{ss si sI sI sI so so so}", "exporter", addr_format(&router->addr, text),
                     "format", domain->format, "id", (json_int_t)domain->id, "heard_ns",
                     (json_int_t)domain->heard_ns, "boot_ms", (json_int_t)domain->boot_ms,
                     "templates", templates, "rates", rates, "senders", senders);
}

char *saved_state_format(struct router *const *routers, size_t count)
{
    json_t *domains = json_array(), *root = json_pack("{so}", "domains", domains);

    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < routers[i]->domain_count; k++)
            json_array_append_new(domains, domain_json(routers[i], routers[i]->domains[k]));

    char *text = memory_checked(json_dumps(root, JSON_COMPACT));

    json_decref(root);
    return text;
}

static bool restore_template(struct router *router, struct domain *domain, const json_t *words)
{
    const json_int_t set = json_integer_value(json_array_get(words, 0));
    const size_t count = json_array_size(words);
    uint16_t *definition = memory_alloc(count + 1, sizeof *definition);
    struct flow_template *layout = NULL;

    for (size_t i = 1; i < count; i++)
        definition[i - 1] = htobe16((uint16_t)json_integer_value(json_array_get(words, i)));
    if (count && set >= SET_V9_TEMPLATES && set <= SET_IPFIX_OPTION_TEMPLATES)
        template_parse(set, (const uint8_t *)definition, 2 * (count - 1), &layout);
    free(definition);
    if (!layout)
        return false;
    router_keep_template(router, domain, layout);
    return true;
}

static bool restore_rate(struct router *router, struct domain *domain, json_t *item)
{
    json_int_t id;
    double rate;
    int kind;

    if (json_unpack(item, "[iIF]", &kind, &id, &rate) < 0 || kind < 0 || kind >= DROPS_OF_SOURCE ||
        rate < 1 || rate > UINT32_MAX)
        return false;
    router_keep_stated(router, domain, kind, (uint64_t)id, rate);
    return true;
}

static bool restore_sender(struct sequence_sender *sender, json_t *item)
{
    json_int_t heard_ns, number;
    int port, numbering, least, most, is_open;

    if (json_unpack(item, "[IiiIiib]", &heard_ns, &port, &numbering, &number, &least, &most,
                    &is_open) < 0 ||
        heard_ns < 0 || heard_ns > TIME_MAX)
        return false;
    *sender = (struct sequence_sender){
        {(uint32_t)number, (uint32_t)least, (uint32_t)most, is_open},
        heard_ns,
        (uint16_t)port,
        (uint8_t)numbering,
    };
    return true;
}

static bool restore_domain(struct router *const *routers, size_t count, json_t *object,
                           int64_t now_ns)
{
    json_t *templates, *rates, *senders;
    json_int_t id, heard_ns, boot_ms;
    const char *exporter;
    struct addr addr;
    int format;
    size_t at = 0;
    bool sound = true;

    if (json_unpack(object, "{ss si sI sI sI so so so}", "exporter", &exporter, "format", &format,
                    "id", &id, "heard_ns", &heard_ns, "boot_ms", &boot_ms, "templates", &templates,
                    "rates", &rates, "senders", &senders) < 0 ||
        addr_parse(exporter, &addr, &(struct error){0}) < 0)
        return false;
    while (at < count && !addr_equal(&routers[at]->addr, &addr))
        at++;
    if (at == count || heard_ns < now_ns - AGE_MAX_NS)
        return true;

    struct domain *domain = router_obtain_domain(routers[at], format, (uint32_t)id, heard_ns);

    domain->boot_ms = (uint64_t)boot_ms;
    for (size_t i = 0; i < json_array_size(templates); i++)
        sound &= restore_template(routers[at], domain, json_array_get(templates, i));
    for (size_t i = 0; i < json_array_size(rates); i++)
        sound &= restore_rate(routers[at], domain, json_array_get(rates, i));
    for (size_t i = 0; i < MIN_OF(json_array_size(senders), SEQUENCE_SENDERS_MAX); i++)
        sound &= restore_sender(&domain->sequence.senders[i], json_array_get(senders, i));
    return sound;
}

int saved_state_parse(struct router *const *routers, size_t count, const char *text, size_t size,
                      int64_t now_ns, struct error *err)
{
    json_error_t fault;
    json_t *root = json_loadb(text, size, 0, &fault);
    const json_t *domains = json_object_get(root, "domains");
    int result = json_is_array(domains) ? 0 : error_set(err, "it has no list of domains");

    if (!root)
        return error_set(err, "at byte %d: %s", fault.position, fault.text);
    for (size_t i = 0; i < json_array_size(domains); i++)
        if (!restore_domain(routers, count, json_array_get(domains, i), now_ns))
            result = error_set(err, "its domain number %zu is damaged", i + 1);
    json_decref(root);
    return result;
}
