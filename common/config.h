/* The INI file that every program shares. docs/configuration.md describes each key. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"
#include "common/exporter_config.h"
#include "common/mirror_config.h"
#include "common/notify_config.h"
#include "common/sites.h"
#include "common/store_config.h"
#include "common/word_list.h"

struct site_config {
    char *name;
};

/* Ethernet's checksum, preamble and gap. */
enum { LINE_OVERHEAD_BYTES_DEFAULT = 4 + 8 + 12 };

struct link_config {
    char *name;
    site_id site;
    uint64_t speed_bps; /* 0: unknown */
    struct cost {
        bool is_set;
        uint64_t cents; /* hundredths of whatever unit the bill is in */
    } monthly_cost;
    unsigned line_overhead_bytes;
    bool switch_counts_fcs;
    struct mirror_config mirror;
    struct exporter_config exporter;

    /* For the poller; NULL where not given. */
    char *switch_address, *switch_interface;
    char *switch_secrets; /* a path */
    bool switch_is_far;   /* the port sends towards the site */
};

/* A service or a team: a name for some accounts. */
struct group_config {
    char *name;
    struct word_list users;
    struct word_list namespaces; /* of Kubernetes; only a team has any */
    bool sees_all;               /* a team's members, when they have signed on */
};

/* Links that carry one uplink's traffic between them. */
struct bundle_config {
    char *name;
    struct word_list links;
    size_t line;
};

struct config {
    char *path;       /* NULL for the defaults */
    char *given_text; /* the file as it was loaded */
    size_t given_size;
    char *text; /* for keeping: with what its prefixes_file keys named, and without secret URLs */
    size_t text_size;
    struct word_list ignored; /* a sentence for each value that gave way to its default */

    struct site_config *sites; /* sites[SITE_EXTERNAL] is "external" */
    size_t site_count;
    struct site_prefix *prefixes;
    size_t prefix_count;
    struct site_map *site_map; /* NULL with no [site]: then sites are null and nothing is local */

    struct link_config *links;
    size_t link_count;
    struct bundle_config *bundles;
    size_t bundle_count;
    struct notify_config *notify;
    size_t notify_count;
    struct group_config *services;
    size_t service_count;
    struct group_config *teams;
    size_t team_count;

    int64_t clock_skew_ns; /* [attribution] clock_skew */
    bool host_counts;      /* hosts stand in wherever no probe or router does */

    /* [collector]: how long each tier is kept, from its arrival */
    int64_t keep_batches_ns, keep_minutes_ns, keep_hours_ns;
    uint64_t max_size_bytes; /* of the data folder; 0: no limit */
    struct store_url store;  /* without servers: SQLite, in the data folder */
    char *store_netrc;       /* a path; may be NULL */
};

/* A NULL path gives the defaults. */
struct config *config_load(const char *path, struct error *err);

/* From a program's own text. Messages call it `name`. */
struct config *config_from_text(const char *name, const char *text, struct error *err);

/* Whether reading the file again can give anything: a pipe would be empty, or never answer. */
bool config_can_reload(const char *path);

/* From its file as that is now, or from the same text if the file was a pipe. */
struct config *config_reload(const struct config *old, struct error *err);
void config_free(struct config *config);

/* NULL if there is no such link. */
const struct link_config *config_find_link(const struct config *config, const char *name);

/* The name of the link's bundle, or NULL. */
const char *config_find_bundle(const struct config *config, const char *link);

/*
 * The link that traffic is from: `wanted`, or without one the only configured link, else NULL.
 * Where links are configured, a name that is not among them is an error that lists them.
 */
int config_choose_link(const struct config *config, const char *wanted, const char **link,
                       struct error *err);
