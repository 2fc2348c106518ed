#include "decoder/server/tokens.h"

#include <fnmatch.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/text_file.h"

#define SEPARATORS " \t,"

static int add_line(struct tokens *tokens, char *line, bool takes_patterns, struct error *err)
{
    char *rest;

    line[strcspn(line, "#")] = '\0';

    const char *secret = strtok_r(line, SEPARATORS, &rest);
    if (!secret)
        return 0;
    if (token_check(secret, err) < 0)
        return -1;
    if (tokens_find(tokens, secret))
        return error_set(err, "this token is on an earlier line too");
    tokens->items =
        memory_reserve(tokens->items, &tokens->capacity, tokens->count + 1, sizeof *tokens->items);

    struct token *token = &tokens->items[tokens->count++];
    struct word_list *patterns = &token->patterns;
    *token = (struct token){0};
    snprintf(token->secret, sizeof token->secret, "%s", secret);
    for (const char *word; (word = strtok_r(NULL, SEPARATORS, &rest));) {
        if (!takes_patterns)
            return error_set(err, "only tokens for sending can be bound to names");
        patterns->words = memory_resize(patterns->words, patterns->count + 1, sizeof(char *));
        patterns->words[patterns->count++] = memory_strdup(word);
    }
    return 0;
}

int tokens_load(struct tokens *tokens, const char *path, bool takes_patterns, struct error *err)
{
    FILE *in = fopen(path, "re");
    struct text_line line = {0};
    struct stat status;
    int result;

    if (!in)
        return error_set(err, "cannot read %s: %m", path);
    if (fstat(fileno(in), &status) == 0 && status.st_mode & S_IROTH)
        log_warning("every user can read the tokens in %s: chmod o= it", path);

    struct text_file *file = text_file_new(in);
    while ((result = text_file_read(file, &line, err)) > 0)
        if ((result = add_line(tokens, line.text, takes_patterns, err)) < 0)
            break;
    text_file_free(file);
    fclose(in);
    if (result < 0)
        return error_wrap(err, "%s:%zu", path, line.number);
    return tokens->count ? 0 : error_set(err, "%s holds no token", path);
}

void tokens_release(struct tokens *tokens)
{
    for (size_t i = 0; i < tokens->count; i++) {
        const struct word_list *patterns = &tokens->items[i].patterns;

        for (size_t k = 0; k < patterns->count; k++)
            free(patterns->words[k]);
        free(patterns->words);
    }
    free(tokens->items);
}

const struct token *tokens_find(const struct tokens *tokens, const char *secret)
{
    char padded[TOKEN_LENGTH_MAX + 1] = "";
    const struct token *found = NULL;

    if (snprintf(padded, sizeof padded, "%s", secret) > TOKEN_LENGTH_MAX)
        return NULL;
    for (size_t i = 0; i < tokens->count; i++)
        if (gnutls_memcmp(tokens->items[i].secret, padded, sizeof padded) == 0)
            found = &tokens->items[i];
    return found;
}

bool token_allows(const struct token *token, const char *name)
{
    if (!token || !token->patterns.count)
        return true;
    for (size_t i = 0; i < token->patterns.count; i++)
        if (fnmatch(token->patterns.words[i], name ? name : "", 0) == 0)
            return true;
    return false;
}
