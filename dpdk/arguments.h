/* The EAL's command line, from the one string that the user gives. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"

struct arguments {
    char **words; /* words[0] is the program's name; NULL follows the last */
    size_t count, capacity;
};

/* Splits at white space. Quotes and backslashes work as in a shell; nothing is expanded. */
int arguments_split(const char *text, struct arguments *arguments, struct error *err);
void arguments_free(struct arguments *arguments);

bool arguments_mention(const struct arguments *arguments, const char *text);

/* The option's next value after word `*at`, which starts at 0; or NULL. Either name may be NULL. */
const char *arguments_next_value(const struct arguments *arguments, size_t *at,
                                 const char *short_name, const char *long_name);

/* Gives each net_af_packet device that does not size its ring one fit for a mirror port. */
void arguments_enlarge_rings(struct arguments *arguments);
