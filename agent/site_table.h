/*
 * The kernel's table of the sites' prefixes. Its keys start with a version's number, so a reload
 * fills it beside the prefixes in use, and then switches with one store.
 */
#pragma once

#include "common/config.h"

/* Of all versions together. The kernel allocates entries as they come. */
enum { SITE_TABLE_ENTRIES_MAX = 1 << 24 };

struct site_version {
    const struct config *config;
    uint32_t number;
};

/* Adds all or nothing. */
int site_table_add(int table_fd, struct site_version version, struct error *err);
void site_table_remove(int table_fd, struct site_version version);
