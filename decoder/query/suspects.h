/* The addresses behind bytes that have no owner, or that a server pays for in its client's stead.
 */
#pragma once

#include "decoder/facts/scan.h"

/* With REASON_NONE, a client without an agent. */
struct suspect {
    struct suspect_key {
        struct addr addr;
        uint32_t reason;
        name_id host;
    } key;
    uint64_t bytes;
};

enum { SUSPECTS_LISTED_MAX = 10 };

#define SUSPECTS_NONE MAP_OF(struct suspect, key)

void suspects_add(struct map *suspects, const struct fact *fact);

/* Puts the largest first. */
void suspects_rank(struct map *suspects, const struct names *names);

static inline size_t suspects_listed(const struct map *suspects)
{
    return MIN_OF(suspects->count, (size_t)SUSPECTS_LISTED_MAX);
}

/* "install the agent on 10.2.0.6". Free it. */
char *suspect_suggest_fix(const struct suspect *suspect, const struct catalog *catalog);

json_t *suspects_json(const struct map *suspects, const struct catalog *catalog);
