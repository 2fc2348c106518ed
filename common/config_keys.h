/* The configuration's sections and keys, and what their values mean. Only its loader uses it. */
#pragma once

#include "common/config.h"
#include "common/names.h"
#include "common/options.h"

enum { KEYS_MAX = 64 };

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
    const struct key_spec *key;
    void *values;               /* its struct */
    size_t key_lines[KEYS_MAX]; /* where each of its keys was given, or 0 */

    struct site_reference *link_sites; /* one a link */
    size_t prefix_capacity;
    struct prefix_file {
        size_t line;
        size_t first, after; /* of the configuration's prefixes */
    } * prefix_files;
    size_t prefix_file_count;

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
    /* or a function that needs to see more, and finds the offset in the loader's `key`. */
    int (*apply)(struct loader *loader, const char *text, struct error *err);
};

struct section_spec {
    const char *kind; /* NULL ends the table */
    /* Adds a [kind NAME], and takes the name. NULL for a plain [kind], which fills the config. */
    void *(*add)(struct loader *loader, char *name);
    const struct key_spec *keys;
};

extern const struct section_spec config_sections[];

void config_set_defaults(struct config *config);

/* NULL if this is the first claim to the thing; else the first. */
const struct claim *loader_claim(struct loader *loader, const char *kind, const char *thing);

/* To the site being read. */
int loader_add_prefix(struct loader *loader, const char *text, struct error *err);

/* The `add` of [site]. */
void *loader_add_site(struct loader *loader, char *name);
