/* Reads the file into a struct config, by the tables of config_keys.c. */
#include "common/config.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/config_keys.h"
#include "common/ini_file.h"
#include "common/memory.h"
#include "common/text.h"
#include "common/timestamp.h"

enum { SECTIONS_MAX = 20000, NAME_BYTES_MAX = 255 };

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

    for (const struct section_spec *section = config_sections; section->kind; section++) {
        if (strcasecmp(kind, section->kind) == 0)
            return section;
        text_list_add(allowed, sizeof allowed, section->kind);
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
    if (section->add == loader_add_site && strcasecmp(name, "external") == 0)
        return error_set(err, "'external' stands for addresses in no site; choose another name");
    if (section->add == loader_add_site && loader->config->site_count == SITES_MAX)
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

    const struct claim *first = loader_claim(loader, "section", title);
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

/* Between quotes, only commas part the items. */
static int set_quoted_items(struct loader *loader, const struct key_spec *key, char *list,
                            struct error *err)
{
    while (list) {
        const char *item = unquoted(strsep(&list, ","));

        if (*item && set_value(loader, key, item, err) < 0)
            return -1;
    }
    return 0;
}

/* Commas, semicolons or spaces part the items. One that holds a space needs quotes. */
static int set_items(struct loader *loader, const struct key_spec *key, char *list,
                     struct error *err)
{
    static const char separators[] = ",; \t";

    while (list && *(list += strspn(list, separators))) {
        const char quote[] = {*list == '"' || *list == '\'' ? *list++ : '\0', '\0'};
        char *items = strsep(&list, *quote ? quote : separators);

        if (*quote && !list)
            return error_set(err, "%s: a quote is not closed", key->name);
        if (set_quoted_items(loader, key, items, err) < 0)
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
    loader->key = key;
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
    size_t alike = 0;

    for (size_t i = SITE_EXTERNAL + 1; site && i < config->site_count; i++) {
        if (strcasecmp(site, config->sites[i].name) != 0)
            continue;
        link->site = (site_id)i;
        if (strcmp(site, config->sites[i].name) == 0)
            return 0;
        alike++;
    }
    if (alike == 1)
        return 0;
    if (config->site_count == 1)
        return site ? error_set(err, "unknown site '%.80s'; add a [site %.80s]", site, site) : 0;
    for (size_t i = SITE_EXTERNAL + 1; i < config->site_count; i++)
        text_list_add(known, sizeof known, config->sites[i].name);
    if (!site)
        return error_set(err, "[link %s] needs a site = one of %s", link->name, known);
    return error_set(err, "unknown site '%.80s'; the sites are %s", site, known);
}

/* Links at two sites see the same packets, so their sum would mean nothing. */
static int check_bundle(const struct config *config, const struct bundle_config *bundle,
                        struct error *err)
{
    const struct link_config *first = NULL;

    for (size_t i = 0; i < bundle->links.count; i++) {
        const char *name = bundle->links.words[i];
        const struct link_config *link = config_find_link(config, name);

        if (!link)
            return error_set(err, "[bundle %s] has the unknown link '%.80s'; add a [link %.80s]",
                             bundle->name, name, name);
        first = first ?: link;
        if (link->site != first->site)
            return error_set(err, "[bundle %s] has %s and %s, which are at different sites",
                             bundle->name, first->name, name);
    }
    return first ? 0 : error_set(err, "[bundle %s] needs links", bundle->name);
}

static int load_file(struct loader *loader, const char *path, struct error *err)
{
    const struct ini_visitor visitor = {on_section, on_key, loader};
    struct config *config = loader->config;

    if (ini_file_parse(path, config->given_text, config->given_size, &visitor, err) < 0)
        return -1;
    for (size_t i = 0; i < config->link_count; i++)
        if (resolve_link_site(config, &config->links[i], loader->link_sites[i].name, err) < 0)
            return error_wrap(err, "%s:%zu", path, loader->link_sites[i].line);
    for (size_t i = 0; i < config->bundle_count; i++)
        if (check_bundle(config, &config->bundles[i], err) < 0)
            return error_wrap(err, "%s:%zu", path, config->bundles[i].line);
    for (size_t i = 0; i < config->notify_count; i++)
        if (notify_config_check(&config->notify[i], err) < 0)
            return error_wrap(err, "%s:%zu", path, config->notify[i].line);
    if (config->site_count > 1)
        config->site_map = site_map_new(config->prefixes, config->prefix_count);
    return 0;
}

/* Takes the text over. */
static struct config *parse(const char *path, char *text, size_t size, struct error *err)
{
    struct config *config = memory_alloc(1, sizeof *config);
    struct loader loader = {.config = config, .claims = names_new()};

    config_set_defaults(config);
    config->path = path ? memory_strdup(path) : NULL;
    config->given_text = text;
    config->given_size = size;
    loader_add_site(&loader, memory_strdup("external"));

    const int status = path ? load_file(&loader, path, err) : 0;

    if (status == 0)
        loader_write_text(&loader);
    for (size_t i = 0; loader.link_sites && i < config->link_count; i++)
        free(loader.link_sites[i].name);
    free(loader.link_sites);
    for (size_t i = 0; i < loader.replaced_count; i++)
        free(loader.replaced[i].text);
    free(loader.replaced);
    free(loader.claimed);
    names_free(loader.claims);
    if (status == 0)
        return config;
    config_free(config);
    return NULL;
}

struct config *config_load(const char *path, struct error *err)
{
    char *text = path ? NULL : memory_strdup("");
    size_t size = 0;

    if (!path || ini_file_load(path, &text, &size, err) == 0)
        return parse(path, text, size, err);
    free(text);
    return NULL;
}

struct config *config_from_text(const char *name, const char *text, struct error *err)
{
    return parse(name, memory_strdup(text), strlen(text), err);
}

bool config_can_reload(const char *path)
{
    struct stat status;

    return path && (stat(path, &status) < 0 || S_ISREG(status.st_mode));
}

struct config *config_reload(const struct config *old, struct error *err)
{
    if (config_can_reload(old->path))
        return config_load(old->path, err);
    return parse(old->path,
                 memcpy(memory_alloc(old->given_size + 1, 1), old->given_text, old->given_size),
                 old->given_size, err);
}
