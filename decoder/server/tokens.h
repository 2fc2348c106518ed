/* A file of Bearer tokens: one a line, each with any patterns of the names that it speaks for. */
#pragma once

#include "common/config.h"
#include "common/token.h"

struct token {
    char secret[TOKEN_LENGTH_MAX + 1]; /* padded with zeros */
    struct word_list patterns;         /* none: every name */
};

struct tokens {
    struct token *items;
    size_t count, capacity;
};

/* Fails if the file has none. Release them either way. */
int tokens_load(struct tokens *tokens, const char *path, bool takes_patterns, struct error *err);
void tokens_release(struct tokens *tokens);

/* NULL if it is none of them. The time taken tells nothing of their secrets. */
const struct token *tokens_find(const struct tokens *tokens, const char *secret);

/* A NULL token is bound to nothing; a NULL name is the empty one. */
bool token_allows(const struct token *token, const char *name);
