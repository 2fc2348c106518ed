/*
 * To add a key, give it a field in config.h, a row in its section's table below, a row in
 * docs/configuration.md, and a line in tests/samples/every-key.conf.
 */
#include "common/config_keys.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/memory.h"
#include "common/prefix_file.h"
#include "common/timestamp.h"
#include "common/units.h"

enum { MAX_SIZE_MIN = 1000000, BYTES_PER_FRAME_MAX = TRAILER_BYTES_MAX };

static int add_user(struct loader *loader, const char *text, struct error *err)
{
    struct word_list *users = &((struct group_config *)loader->values)->users;
    const int is_new = loader_claim_member(loader, text, err);

    if (is_new <= 0)
        return is_new;
    word_list_add(users, memory_strdup(text));
    return 0;
}

static int add_namespace(struct loader *loader, const char *text, struct error *err)
{
    char *member = memory_printf("the namespace %s", text);
    const int is_new = loader_claim_member(loader, member, err);

    free(member);
    if (is_new <= 0)
        return is_new;
    word_list_add(&((struct group_config *)loader->values)->namespaces, memory_strdup(text));
    return 0;
}

static int add_bundled_link(struct loader *loader, const char *text, struct error *err)
{
    const int is_new = loader_claim_member(loader, text, err);

    if (is_new > 0)
        word_list_add(&((struct bundle_config *)loader->values)->links, memory_strdup(text));
    return MIN_OF(is_new, 0);
}

/* A webhook's path is its password. */
static int set_receiver_url(struct loader *loader, const char *text, struct error *err)
{
    const struct key_spec *key = loader->key;
    char **url = (char **)((char *)loader->values + key->offset);

    if (key->offset == offsetof(struct notify_config, webhook) || strchr(text, '@'))
        loader_replace_line(loader, memory_printf("%s = " NOTIFY_WITHHELD, key->name));
    if (strcmp(text, NOTIFY_WITHHELD) != 0)
        return notify_parse_url(text, url, err);
    ((struct notify_config *)loader->values)->is_withheld = true;
    return 0;
}

static int set_webhook_file(struct loader *loader, const char *text, struct error *err)
{
    if (!*text)
        return error_set(err, "it needs the path of a file");
    ((struct notify_config *)loader->values)->webhook_file = loader_resolve_path(loader, text);
    return 0;
}

static int note_link_site(struct loader *loader, const char *text, struct error *err)
{
    (void)err;
    loader->link_sites[loader->config->link_count - 1] =
        (struct site_reference){memory_strdup(text), loader->line};
    return 0;
}

static int parse_bytes_per_frame(const char *text, void *field, struct error *err)
{
    uint64_t bytes;

    if (number_parse(text, 0, BYTES_PER_FRAME_MAX, &bytes, err) < 0)
        return -1;
    *(unsigned *)field = (unsigned)bytes;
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

static int parse_cost(const char *text, void *field, struct error *err)
{
    struct cost *cost = field;

    cost->is_set = true;
    return amount_parse(text, &cost->cents, err);
}

static int parse_duration(const char *text, void *field, struct error *err)
{
    return duration_parse(text, field, err);
}

/* "7" is seconds, but whoever wrote it meant days. It is no error, as such files are in use. */
static int set_retention(struct loader *loader, const char *text, struct error *err)
{
    int64_t *keep_ns = (int64_t *)((char *)loader->values + loader->key->offset), given_ns;
    char kept[TIME_TEXT_SIZE];

    if (option_duration(text, &given_ns, err) < 0)
        return -1;
    if (given_ns >= NS_PER_HOUR || isalpha((unsigned char)text[strlen(text) - 1]))
        *keep_ns = given_ns;
    else
        word_list_add(
            &loader->config->ignored,
            memory_printf("%s = %s on line %zu is ambiguous without a unit, so the default of "
                          "%s applies: write %sd for days or %ss for seconds",
                          loader->key->name, text, loader->line, duration_format(*keep_ns, kept),
                          text, text));
    return 0;
}

/* "500" meant as gigabytes would delete everything. */
static int parse_max_size(const char *text, void *field, struct error *err)
{
    uint64_t *bytes = field;

    if (size_parse(text, bytes, err) < 0)
        return -1;
    if (*bytes < MAX_SIZE_MIN || *bytes > INT64_MAX / 4)
        return error_set(err, "'%.80s' must be a size of at least 1M, such as 500G", text);
    return 0;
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

static int parse_either(const char *text, const char *no, const char *yes, bool *value,
                        struct error *err)
{
    *value = strcasecmp(text, yes) == 0;
    if (*value || strcasecmp(text, no) == 0)
        return 0;
    return error_set(err, "'%.80s' is neither %s nor %s", text, no, yes);
}

static int parse_duplicates(const char *text, void *drops, struct error *err)
{
    return parse_either(text, "keep", "drop", drops, err);
}

static int parse_side(const char *text, void *is_far, struct error *err)
{
    return parse_either(text, "near", "far", is_far, err);
}

static int parse_sight(const char *text, void *sees_all, struct error *err)
{
    return parse_either(text, "team", "all", sees_all, err);
}

void *loader_add_site(struct loader *loader, char *name)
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
    config->links[at] = (struct link_config){.name = name,
                                             .line_overhead_bytes = LINE_OVERHEAD_BYTES_DEFAULT,
                                             .exporter = EXPORTER_CONFIG_DEFAULT,
                                             .switch_counts_fcs = true};
    return &config->links[at];
}

static void *add_bundle(struct loader *loader, char *name)
{
    struct config *config = loader->config;

    config->bundles =
        memory_resize(config->bundles, config->bundle_count + 1, sizeof *config->bundles);
    config->bundles[config->bundle_count] =
        (struct bundle_config){.name = name, .line = loader->line};
    return &config->bundles[config->bundle_count++];
}

static void *add_notify(struct loader *loader, char *name)
{
    struct config *config = loader->config;

    config->notify =
        memory_resize(config->notify, config->notify_count + 1, sizeof *config->notify);
    config->notify[config->notify_count] =
        (struct notify_config){.name = name,
                               .full_for_ns = 30 * NS_PER_SECOND,
                               .silent_for_ns = 2 * NS_PER_MINUTE,
                               .line = loader->line};
    return &config->notify[config->notify_count++];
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
    {"prefixes", .is_list = true, .apply = loader_add_prefix},
    {"prefixes_file", .is_list = true, .apply = loader_add_prefix_file},
    {0},
};

#define MIRROR(field) offsetof(struct link_config, mirror.field)

static const struct key_spec link_keys[] = {
    {"site", .apply = note_link_site},
    {"speed", .parse = parse_link_speed, .offset = offsetof(struct link_config, speed_bps)},
    {"monthly_cost", .parse = parse_cost, .offset = offsetof(struct link_config, monthly_cost)},
    {"line_overhead_bytes", .parse = parse_bytes_per_frame,
     .offset = offsetof(struct link_config, line_overhead_bytes)},
    {"switch_counts_fcs", .parse = parse_boolean,
     .offset = offsetof(struct link_config, switch_counts_fcs)},
    {"mirror", .parse = mirror_parse_delivery, .offset = MIRROR(delivery)},
    {"frames_have_fcs", .parse = parse_boolean, .offset = MIRROR(frames_have_fcs)},
    {"frames_are_sliced", .parse = parse_boolean, .offset = MIRROR(frames_are_sliced)},
    {"trailer_bytes", .parse = parse_bytes_per_frame, .offset = MIRROR(trailer_bytes)},
    {"duplicates", .parse = parse_duplicates, .offset = MIRROR(drops_duplicates)},
    {"router_mac", .is_list = true, .parse = mac_list_add, .offset = MIRROR(router_macs)},
    {"vxlan_ports", .is_list = true, .parse = port_list_add, .offset = MIRROR(vxlan_ports)},
    {"geneve_ports", .is_list = true, .parse = port_list_add, .offset = MIRROR(geneve_ports)},
    {"exporter", .parse = exporter_parse_address, .offset = offsetof(struct link_config, exporter)},
    {"exporter_interface", .is_list = true, .parse = exporter_add_interface,
     .offset = offsetof(struct link_config, exporter)},
    {"exporter_sampling_rate", .parse = exporter_parse_sampling_rate,
     .offset = offsetof(struct link_config, exporter)},
    {"exporter_header_bytes", .parse = parse_bytes_per_frame,
     .offset = offsetof(struct link_config, exporter.header_bytes)},
    {"switch", .parse = parse_text, .offset = offsetof(struct link_config, switch_address)},
    {"switch_interface", .parse = parse_text,
     .offset = offsetof(struct link_config, switch_interface)},
    {"switch_secrets", .parse = parse_text, .offset = offsetof(struct link_config, switch_secrets)},
    {"switch_side", .parse = parse_side, .offset = offsetof(struct link_config, switch_is_far)},
    {0},
};

static const struct key_spec service_keys[] = {
    {"users", .is_list = true, .apply = add_user},
    {0},
};

static const struct key_spec team_keys[] = {
    {"users", .is_list = true, .apply = add_user},
    {"namespaces", .is_list = true, .apply = add_namespace},
    {"sees", .parse = parse_sight, .offset = offsetof(struct group_config, sees_all)},
    {0},
};

static const struct key_spec bundle_keys[] = {
    {"links", .is_list = true, .apply = add_bundled_link},
    {0},
};

#define NOTIFY(field) offsetof(struct notify_config, field)

static const struct key_spec notify_keys[] = {
    {"webhook", .apply = set_receiver_url, .offset = NOTIFY(webhook)},
    {"webhook_file", .apply = set_webhook_file},
    {"alertmanager", .apply = set_receiver_url, .offset = NOTIFY(alertmanager)},
    {"console", .parse = notify_parse_url, .offset = NOTIFY(console)},
    {"full_for", .parse = parse_duration, .offset = NOTIFY(full_for_ns)},
    {"silent_for", .parse = option_duration, .offset = NOTIFY(silent_for_ns)},
    {0},
};

static const struct key_spec attribution_keys[] = {
    {"clock_skew", .parse = parse_duration, .offset = offsetof(struct config, clock_skew_ns)},
    {"host_counts", .parse = parse_boolean, .offset = offsetof(struct config, host_counts)},
    {0},
};

static const struct key_spec collector_keys[] = {
    {"keep_batches", .apply = set_retention, .offset = offsetof(struct config, keep_batches_ns)},
    {"keep_minutes", .apply = set_retention, .offset = offsetof(struct config, keep_minutes_ns)},
    {"keep_hours", .apply = set_retention, .offset = offsetof(struct config, keep_hours_ns)},
    {"max_size", .parse = parse_max_size, .offset = offsetof(struct config, max_size_bytes)},
    {"store", .parse = store_url_parse, .offset = offsetof(struct config, store)},
    {"store_netrc", .parse = parse_text, .offset = offsetof(struct config, store_netrc)},
    {0},
};

const struct section_spec config_sections[] = {
    {.kind = "site", .add = loader_add_site, .keys = site_keys},
    {.kind = "link", .add = add_link, .keys = link_keys},
    {.kind = "service", .add = add_service, .keys = service_keys},
    {.kind = "team", .add = add_team, .keys = team_keys},
    {.kind = "bundle", .add = add_bundle, .keys = bundle_keys},
    {.kind = "notify", .add = add_notify, .keys = notify_keys},
    {.kind = "attribution", .add = NULL, .keys = attribution_keys},
    {.kind = "collector", .add = NULL, .keys = collector_keys},
    {0},
};

void config_set_defaults(struct config *config)
{
    config->clock_skew_ns = 2 * NS_PER_SECOND;
    config->keep_batches_ns = 7 * NS_PER_DAY;
    config->keep_minutes_ns = 62 * NS_PER_DAY;
    config->keep_hours_ns = 400 * NS_PER_DAY;
}
