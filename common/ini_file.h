/* The syntax of the configuration file. config_keys.c knows what its sections and keys mean. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"

struct ini_visitor {
    /* The text between the brackets. Called for a section without keys too. */
    int (*section)(void *context, char *heading, size_t line, struct error *err);
    /* Called again, with the same key, for each line that continues the value. */
    int (*key)(void *context, const char *key, char *value, size_t line, struct error *err);
    void *context;
};

/* Reads the file once, as it may be a pipe. Free the text even if this fails. */
int ini_file_load(const char *path, char **text, size_t *size, struct error *err);

/* Stops at the first error, and puts "PATH:LINE: " before it. Not for two threads at once. */
int ini_file_parse(const char *path, char *text, size_t size, const struct ini_visitor *visitor,
                   struct error *err);
