/* A file of Bearer tokens: one a line, each with any patterns of the names that it speaks for. */
#pragma once

#include "common/api.h"
#include "common/config.h"
#include "common/map.h"

/* Only a digest is kept, so the time that a search takes tells nothing of the secrets. */
struct token {
    struct token_digest {
        uint8_t sha256[32];
    } digest;
    struct word_list patterns; /* none: every name */
    bool is_proxys;            /* a sign-on proxy reads with it, for the user that it names */
};

struct tokens {
    struct map map;
};

#define NO_TOKENS ((struct tokens){MAP_OF(struct token, digest)})

/* Fails if the file has none; no message quotes it. Release them either way. */
int tokens_load(struct tokens *tokens, const char *path, bool takes_patterns, struct error *err);
void tokens_release(struct tokens *tokens);

/* NULL if it is none of them. */
const struct token *tokens_find(const struct tokens *tokens, const char *secret);

bool tokens_overlap(const struct tokens *some, const struct tokens *others);

/* A NULL token is bound to nothing; a NULL name is the empty one. */
bool token_allows(const struct token *token, const char *name);
