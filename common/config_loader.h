/* A configuration while it is being read, and what the code of any key may do to it. */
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

    struct replaced_line {
        size_t line;
        char *text;
    } * replaced; /* in order */
    size_t replaced_count;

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

/* NULL if this is the first claim to the thing; else the first. */
const struct claim *loader_claim(struct loader *loader, const char *kind, const char *thing);

/* 1 if the member is new, 0 if this section has it already, -1 if another of its kind has. */
int loader_claim_member(struct loader *loader, const char *member, struct error *err);

/* To the site being read. */
int loader_add_prefix(struct loader *loader, const char *text, struct error *err);

/* A relative path is from the configuration's folder. Free it. */
char *loader_resolve_path(const struct loader *loader, const char *name);

/*
 * A data folder and its backups keep a copy of the configuration, which must mean the same wherever
 * it is read, and hold no secret. There, `text` stands for the line being read. Takes it over.
 */
void loader_replace_line(struct loader *loader, char *text);

/* After parsing: makes that copy, as the configuration's `text`. */
void loader_write_text(const struct loader *loader);
