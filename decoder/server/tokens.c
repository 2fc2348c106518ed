#include "decoder/server/tokens.h"

#include <fnmatch.h>
#include <gnutls/crypto.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/text_file.h"

#define SEPARATORS " \t,"

static struct token_digest digest_of(const char *secret)
{
    struct token_digest digest;

    /* Going on would make all tokens equal. */
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, secret, strlen(secret), digest.sha256) < 0)
        abort();
    return digest;
}

/* NULL at the end of the line or at a comment. */
static const char *next_word(char **rest)
{
    const char *word = strtok_r(*rest, SEPARATORS, rest);

    return word && *word != '#' ? word : NULL;
}

static int add_line(struct tokens *tokens, const struct text_line *line, bool takes_patterns,
                    struct error *err)
{
    char *rest = line->text;

    /* Either would hide the names that a token is bound to. */
    if (!line->whole || strlen(line->text) < line->size)
        return error_set(err, "this line is too long, or is not text");

    const char *secret = next_word(&rest);
    if (!secret)
        return 0;
    if (token_check(secret, err) < 0)
        return -1;

    const struct token_digest digest = digest_of(secret);
    if (map_find(&tokens->map, &digest))
        return error_set(err, "this token is on an earlier line too");

    struct token *token = map_obtain(&tokens->map, &digest);

    for (const char *word; (word = next_word(&rest));) {
        if (!takes_patterns && !strcmp(word, "proxy")) {
            token->is_proxys = true;
            continue;
        }
        if (!takes_patterns)
            return error_set(err, "only tokens for sending can be bound to names; one for reading "
                                  "may be followed by the word proxy");
        word_list_add(&token->patterns, memory_strdup(word));
    }
    return 0;
}

int tokens_load(struct tokens *tokens, const char *path, bool takes_patterns, struct error *err)
{
    FILE *in = fopen(path, "re");
    struct text_line line = {0};
    struct stat status;
    int result;

    *tokens = NO_TOKENS;
    if (!in)
        return error_set(err, "cannot read %s: %m", path);
    if (fstat(fileno(in), &status) == 0 && status.st_mode & S_IROTH)
        log_warning("every user can read the tokens in %s: chmod o= it", path);

    struct text_file *file = text_file_new(in);
    while ((result = text_file_read(file, &line, err)) > 0)
        if ((result = add_line(tokens, &line, takes_patterns, err)) < 0)
            break;
    text_file_free(file);
    fclose(in);
    if (result < 0)
        return line.number ? error_wrap(err, "%s:%zu", path, line.number)
                           : error_wrap(err, "%s", path);
    return tokens->map.count ? 0 : error_set(err, "%s holds no token", path);
}

void tokens_release(struct tokens *tokens)
{
    for (size_t i = 0; i < tokens->map.count; i++)
        word_list_release(&((struct token *)map_item(&tokens->map, i))->patterns);
    map_release(&tokens->map);
}

const struct token *tokens_find(const struct tokens *tokens, const char *secret)
{
    const struct token_digest digest = digest_of(secret);

    return map_find(&tokens->map, &digest);
}

bool tokens_overlap(const struct tokens *some, const struct tokens *others)
{
    for (size_t i = 0; i < some->map.count; i++)
        if (map_find(&others->map, map_item(&some->map, i)))
            return true;
    return false;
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
