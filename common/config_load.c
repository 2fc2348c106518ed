/*
 * To add a key, give it a field in config.h, a row in its section's table below, and a row in
 * docs/configuration.md.
 */
#include "common/config.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/ini_file.h"
#include "common/memory.h"
#include "common/names.h"
#include "common/options.h"
#include "common/text.h"
#include "common/timestamp.h"
#include "common/units.h"

enum { PREFIXES_MAX = 100000, SECTIONS_MAX = 20000, NAME_BYTES_MAX = 255, KEYS_MAX = 64 };

/* A link may come before its site. */
struct site_reference {
    char *name;
    size_t line;
};

struct loader {
    struct config *config;
    size_t line;
    size_t section_count;

    const struct section_spec *section; /* the one being read */
    const char *section_name;
    void *values;               /* its struct */
    size_t key_lines[KEYS_MAX]; /* where each of its keys was given, or 0 */

    struct site_reference *link_sites; /* one a link */
    size_t prefix_capacity;

    /* What may be said only once, as text such as "site ny", and where it was said. */
    struct names *claims;
    struct claim {
        const char *section_name;
        size_t line;
    } * claimed;
    size_t claimed_capacity;
};

struct key_spec {
    const char *name; /* NULL ends a table */
    bool is_list;     /* the key may repeat, and each item is parsed alone */
    /* Either a parser for the field at `offset` of the section's struct, */
    option_parser *parse;
    size_t offset;
    /* or a function that needs to see more. */
    int (*apply)(struct loader *loader, const char *text, struct error *err);
};

struct section_spec {
    const char *kind;
    /* Adds a [kind NAME], and takes the name. NULL for a plain [kind], which fills the config. */
    void *(*add)(struct loader *loader, char *name);
    const struct key_spec *keys;
};

/* NULL if this is the first claim to the thing; else the first. */
static const struct claim *claim(struct loader *loader, const char *kind, const char *thing)
{
    const size_t known = names_count(loader->claims);
    char *text = memory_printf("%s %s", kind, thing);
    const name_id id = names_add(loader->claims, text);

    free(text);
    if (id < known)
        return &loader->claimed[id];
    loader->claimed =
        memory_reserve(loader->claimed, &loader->claimed_capacity, id + 1, sizeof *loader->claimed);
    loader->claimed[id] = (struct claim){loader->section_name, loader->line};
    return NULL;
}

/* 1 if the member is new, 0 if this section has it already, -1 if another of its kind has. */
static int claim_member(struct loader *loader, const char *member, struct error *err)
{
    const struct claim *first = claim(loader, loader->section->kind, member);

    if (!first || first->section_name == loader->section_name)
        return !first;
    return error_set(err, "%.80s is already in [%s %s], on line %zu; it can be in only one %s",
                     member, loader->section->kind, first->section_name, first->line,
                     loader->section->kind);
}

static int add_prefix(struct loader *loader, const char *text, struct error *err)
{
    struct config *config = loader->config;
    struct site_prefix entry = {.site = (site_id)(config->site_count - 1)};
    char canonical[ENDPOINT_TEXT_SIZE];

    if (prefix_parse(text, &entry.prefix, err) < 0)
        return -1;
    if (config->prefix_count == PREFIXES_MAX)
        return error_set(err, "there may be at most %d prefixes", PREFIXES_MAX);

    const int is_new = claim_member(loader, prefix_format(&entry.prefix, canonical), err);
    if (is_new <= 0)
        return is_new;
    config->prefixes = memory_reserve(config->prefixes, &loader->prefix_capacity,
                                      config->prefix_count + 1, sizeof *config->prefixes);
    config->prefixes[config->prefix_count++] = entry;
    return 0;
}

static int add_user(struct loader *loader, const char *text, struct error *err)
{
    struct word_list *users = &((struct group_config *)loader->values)->users;
    const int is_new = claim_member(loader, text, err);

    if (is_new <= 0)
        return is_new;
    users->words = memory_resize(users->words, users->count + 1, sizeof *users->words);
    users->words[users->count++] = memory_strdup(text);
    return 0;
}

static int note_link_site(struct loader *loader, const char *text, struct error *err)
{
    (void)err;
    loader->link_sites[loader->config->link_count - 1] =
        (struct site_reference){memory_strdup(text), loader->line};
    return 0;
}

static int parse_link_speed(const char *text, void *field, struct error *err)
{
    uint64_t *speed_bps = field;

    if (speed_parse(text, speed_bps, err) < 0)
        return -1;
    /* Switches and ethtool give bare numbers in Mbit/s or kbit/s. */
    if (*speed_bps < 1000000 && text[strspn(text, "0123456789.")] == '\0')
        return error_set(err, "'%s' needs a unit, as in %sM or %sG", text, text, text);
    return 0;
}

static int parse_duration(const char *text, void *field, struct error *err)
{
    return duration_parse(text, field, err);
}

static int parse_boolean(const char *text, void *field, struct error *err)
{
    return boolean_parse(text, field, err);
}

static int parse_text(const char *text, void *field, struct error *err)
{
    if (!*text)
        return error_set(err, "needs a value");
    *(char **)field = memory_strdup(text);
    return 0;
}

static int parse_side(const char *text, void *is_far, struct error *err)
{
    if (strcasecmp(text, "near") != 0 && strcasecmp(text, "far") != 0)
        return error_set(err, "'%.80s' is neither near nor far", text);
    *(bool *)is_far = strcasecmp(text, "far") == 0;
    return 0;
}

static void *add_site(struct loader *loader, char *name)
{
    struct config *config = loader->config;

    config->sites = memory_resize(config->sites, config->site_count + 1, sizeof *config->sites);
    config->sites[config->site_count] = (struct site_config){.name = name};
    return &config->sites[config->site_count++];
}

static void *add_link(struct loader *loader, char *name)
{
    struct config *config = loader->config;
    const size_t at = config->link_count++;

    loader->link_sites = memory_resize(loader->link_sites, at + 1, sizeof *loader->link_sites);
    loader->link_sites[at] = (struct site_reference){.line = loader->line};
    config->links = memory_resize(config->links, at + 1, sizeof *config->links);
    config->links[at] = (struct link_config){.name = name, .switch_counts_fcs = true};
    return &config->links[at];
}

static void *add_group(struct group_config **groups, size_t *count, char *name)
{
    *groups = memory_resize(*groups, *count + 1, sizeof **groups);
    (*groups)[*count] = (struct group_config){.name = name};
    return &(*groups)[(*count)++];
}

static void *add_service(struct loader *loader, char *name)
{
    return add_group(&loader->config->services, &loader->config->service_count, name);
}

static void *add_team(struct loader *loader, char *name)
{
    return add_group(&loader->config->teams, &loader->config->team_count, name);
}

static const struct key_spec site_keys[] = {
    {"prefixes", .is_list = true, .apply = add_prefix},
    {0},
};

#define MIRROR(field) offsetof(struct link_config, mirror.field)

static const struct key_spec link_keys[] = {
    {"site", .apply = note_link_site},
    {"speed", .parse = parse_link_speed, .offset = offsetof(struct link_config, speed_bps)},
    {"switch_counts_fcs", .parse = parse_boolean,
     .offset = offsetof(struct link_config, switch_counts_fcs)},
    {"mirror", .parse = mirror_parse_delivery, .offset = MIRROR(over_erspan)},
    {"frames_have_fcs", .parse = parse_boolean, .offset = MIRROR(frames_have_fcs)},
    {"duplicates", .parse = mirror_parse_duplicates, .offset = MIRROR(drops_duplicates)},
    {"router_mac", .is_list = true, .parse = mac_list_add, .offset = MIRROR(router_macs)},
    {"vxlan_ports", .is_list = true, .parse = port_list_add, .offset = MIRROR(vxlan_ports)},
    {"geneve_ports", .is_list = true, .parse = port_list_add, .offset = MIRROR(geneve_ports)},
    {"switch", .parse = parse_text, .offset = offsetof(struct link_config, switch_address)},
    {"switch_interface", .parse = parse_text,
     .offset = offsetof(struct link_config, switch_interface)},
    {"switch_secrets", .parse = parse_text, .offset = offsetof(struct link_config, switch_secrets)},
    {"switch_side", .parse = parse_side, .offset = offsetof(struct link_config, switch_is_far)},
    {0},
};

static const struct key_spec group_keys[] = {
    {"users", .is_list = true, .apply = add_user},
    {0},
};

static const struct key_spec attribution_keys[] = {
    {"clock_skew", .parse = parse_duration, .offset = offsetof(struct config, clock_skew_ns)},
    {0},
};

static const struct key_spec collector_keys[] = {
    {"keep_batches", .parse = option_duration, .offset = offsetof(struct config, keep_batches_ns)},
    {"keep_minutes", .parse = option_duration, .offset = offsetof(struct config, keep_minutes_ns)},
    {"keep_hours", .parse = option_duration, .offset = offsetof(struct config, keep_hours_ns)},
    {0},
};

static const struct section_spec sections[] = {
    {.kind = "site", .add = add_site, .keys = site_keys},
    {.kind = "link", .add = add_link, .keys = link_keys},
    {.kind = "service", .add = add_service, .keys = group_keys},
    {.kind = "team", .add = add_team, .keys = group_keys},
    {.kind = "attribution", .add = NULL, .keys = attribution_keys},
    {.kind = "collector", .add = NULL, .keys = collector_keys},
};

static char *unquoted(char *text)
{
    text = text_trim(text);

    const size_t size = strlen(text);
    if (size < 2 || !strchr("\"'", text[0]) || strchr(text + 1, text[0]) != text + size - 1)
        return text;
    text[size - 1] = '\0';
    return text_trim(text + 1);
}

static const struct section_spec *find_section(const char *kind, struct error *err)
{
    char allowed[256] = "";

    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        if (strcasecmp(kind, sections[i].kind) == 0)
            return &sections[i];
        text_list_add(allowed, sizeof allowed, sections[i].kind);
    }
    error_format(err, "unknown section '%.80s'; the sections are %s", kind, allowed);
    return NULL;
}

static int check_section_name(const struct loader *loader, const struct section_spec *section,
                              const char *name, struct error *err)
{
    if (section->add && !*name)
        return error_set(err, "[%s] needs a name: [%s NAME]", section->kind, section->kind);
    if (!section->add && *name)
        return error_set(err, "[%s] takes no name", section->kind);
    if (strlen(name) > NAME_BYTES_MAX)
        return error_set(err, "a name may have at most %d bytes", NAME_BYTES_MAX);
    if (section->add == add_site && strcasecmp(name, "external") == 0)
        return error_set(err, "'external' stands for addresses in no site; choose another name");
    if (section->add == add_site && loader->config->site_count == SITES_MAX)
        return error_set(err, "there may be at most %d sites", SITES_MAX - 1);
    if (loader->section_count == SECTIONS_MAX)
        return error_set(err, "there may be at most %d sections", SECTIONS_MAX);
    return 0;
}

static int on_section(void *context, char *heading, size_t line, struct error *err)
{
    struct loader *loader = context;
    const struct section_spec *section = find_section(strsep(&heading, " \t"), err);
    const char *name = heading ? unquoted(heading) : "";
    char title[NAME_BYTES_MAX + 32];

    if (!section || check_section_name(loader, section, name, err) < 0)
        return -1;
    loader->line = line;
    snprintf(title, sizeof title, "[%s%s%s]", section->kind, *name ? " " : "", name);

    const struct claim *first = claim(loader, "section", title);
    if (first)
        return error_set(err, "%s is already on line %zu; merge the two", title, first->line);

    char *kept_name = section->add ? memory_strdup(name) : NULL;
    loader->section = section;
    loader->section_name = kept_name;
    loader->values = section->add ? section->add(loader, kept_name) : loader->config;
    loader->section_count++;
    memset(loader->key_lines, 0, sizeof loader->key_lines);
    return 0;
}

static const struct key_spec *find_key(const struct section_spec *section, const char *name,
                                       struct error *err)
{
    char allowed[512] = "";

    for (const struct key_spec *key = section->keys; key->name; key++) {
        if (strcasecmp(name, key->name) == 0)
            return key;
        text_list_add(allowed, sizeof allowed, key->name);
    }
    error_format(err, "unknown key '%.80s'; [%s] takes %s", name, section->kind, allowed);
    return NULL;
}

static int set_value(struct loader *loader, const struct key_spec *key, const char *text,
                     struct error *err)
{
    const int status = key->apply ? key->apply(loader, text, err)
                                  : key->parse(text, (char *)loader->values + key->offset, err);

    return status < 0 ? error_wrap(err, "%s", key->name) : 0;
}

/* Commas, semicolons or spaces part the items. One that holds a space needs double quotes. */
static int set_items(struct loader *loader, const struct key_spec *key, char *list,
                     struct error *err)
{
    static const char separators[] = ",; \t";

    while (list && *(list += strspn(list, separators))) {
        const bool quoted = *list == '"';

        list += quoted;
        char *item = unquoted(strsep(&list, quoted ? "\"" : separators));
        if (quoted && (!list || strchr(item, ',')))
            return error_set(err, "%s: quotes go around one item, as in \"a b\", c", key->name);
        if (*item && set_value(loader, key, item, err) < 0)
            return -1;
    }
    return 0;
}

static int on_key(void *context, const char *name, char *value, size_t line, struct error *err)
{
    struct loader *loader = context;

    if (!loader->section)
        return error_set(err, "'%.80s' must follow a section heading such as [site NAME]", name);

    const struct key_spec *key = find_key(loader->section, name, err);
    if (!key)
        return -1;
    loader->line = line;
    if (key->is_list)
        return set_items(loader, key, value, err);

    size_t *first_line = &loader->key_lines[key - loader->section->keys];
    if (*first_line)
        return error_set(err, "%s takes one value, and has one on line %zu", key->name,
                         *first_line);
    *first_line = line;
    return set_value(loader, key, unquoted(value), err);
}

static int resolve_link_site(const struct config *config, struct link_config *link,
                             const char *site, struct error *err)
{
    char known[400] = "";

    for (size_t i = SITE_EXTERNAL + 1; i < config->site_count; i++) {
        if (site && strcmp(site, config->sites[i].name) == 0) {
            link->site = (site_id)i;
            return 0;
        }
    }
    if (config->site_count == 1)
        return site ? error_set(err, "unknown site '%.80s'; add a [site %.80s]", site, site) : 0;
    for (size_t i = SITE_EXTERNAL + 1; i < config->site_count; i++)
        text_list_add(known, sizeof known, config->sites[i].name);
    if (!site)
        return error_set(err, "[link %s] needs a site = one of %s", link->name, known);
    return error_set(err, "unknown site '%.80s'; the sites are %s", site, known);
}

static int load_file(struct loader *loader, const char *path, struct error *err)
{
    const struct ini_visitor visitor = {on_section, on_key, loader};
    struct config *config = loader->config;

    if (ini_file_read(path, &visitor, err) < 0)
        return -1;
    for (size_t i = 0; i < config->link_count; i++)
        if (resolve_link_site(config, &config->links[i], loader->link_sites[i].name, err) < 0)
            return error_wrap(err, "%s:%zu", path, loader->link_sites[i].line);
    if (config->site_count > 1)
        config->site_map = site_map_new(config->prefixes, config->prefix_count);
    return 0;
}

struct config *config_load(const char *path, struct error *err)
{
    struct config *config = memory_alloc(1, sizeof *config);
    struct loader loader = {.config = config, .claims = names_new()};

    config->clock_skew_ns = 2 * NS_PER_SECOND;
    config->keep_batches_ns = 7 * NS_PER_DAY;
    config->keep_minutes_ns = 62 * NS_PER_DAY;
    config->keep_hours_ns = 400 * NS_PER_DAY;
    config->path = path ? memory_strdup(path) : NULL;
    add_site(&loader, memory_strdup("external"));

    const int status = path ? load_file(&loader, path, err) : 0;
    for (size_t i = 0; loader.link_sites && i < config->link_count; i++)
        free(loader.link_sites[i].name);
    free(loader.link_sites);
    free(loader.claimed);
    names_free(loader.claims);
    if (status == 0)
        return config;
    config_free(config);
    return NULL;
}
