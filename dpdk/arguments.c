#include "dpdk/arguments.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/memory.h"
#include "dpdk/dpdk.h"

/* The driver's own 512 frames last half a millisecond at 1 Mpps. */
enum { RING_FRAMES = 8192, RING_LOCKED_BYTES = 2 * RING_FRAMES * 2048 };

static char *add_word(struct arguments *arguments, char *word)
{
    arguments->words = memory_reserve(arguments->words, &arguments->capacity, arguments->count + 2,
                                      sizeof *arguments->words);
    arguments->words[arguments->count++] = word;
    arguments->words[arguments->count] = NULL;
    return word;
}

static bool escapes(char quote, char next)
{
    return next && (!quote || (quote == '"' && strchr("\"\\$`\n", next)));
}

/* Copies one word without its quotes. Returns where it ends, or NULL if a quote stays open. */
static const char *read_word(const char *at, char *word)
{
    char quote = 0;

    for (; *at && (quote || !isspace((unsigned char)*at)); at++) {
        if (*at == '\\' && escapes(quote, at[1])) {
            if (*++at != '\n')
                *word++ = *at;
        } else if (*at == quote) {
            quote = 0;
        } else if (!quote && (*at == '"' || *at == '\'')) {
            quote = *at;
        } else {
            *word++ = *at;
        }
    }
    return quote ? NULL : at;
}

int arguments_split(const char *text, struct arguments *arguments, struct error *err)
{
    *arguments = (struct arguments){0};
    add_word(arguments, memory_strdup("probe-capture"));

    for (const char *at = text; *at;) {
        if (isspace((unsigned char)*at)) {
            at++;
        } else if (at[0] == '\\' && at[1] == '\n') {
            at += 2;
        } else if (!(at = read_word(at, add_word(arguments, memory_alloc(strlen(at) + 1, 1))))) {
            arguments_free(arguments);
            return error_set(err, "a quote is not closed in: %s", text);
        }
    }
    return 0;
}

void arguments_free(struct arguments *arguments)
{
    for (size_t i = 0; i < arguments->count; i++)
        free(arguments->words[i]);
    free(arguments->words);
    *arguments = (struct arguments){0};
}

int dpdk_check_arguments(const char *eal_arguments, struct error *err)
{
    struct arguments arguments;

    if (arguments_split(eal_arguments, &arguments, err) < 0)
        return -1;
    arguments_free(&arguments);
    return 0;
}

bool arguments_mention(const struct arguments *arguments, const char *text)
{
    for (size_t i = 1; i < arguments->count; i++)
        if (strstr(arguments->words[i], text))
            return true;
    return false;
}

static const char *after_prefix(const char *word, const char *prefix)
{
    return prefix && !strncmp(word, prefix, strlen(prefix)) ? word + strlen(prefix) : NULL;
}

const char *arguments_next_value(const struct arguments *arguments, size_t *at,
                                 const char *short_name, const char *long_name)
{
    while (++*at < arguments->count) {
        const char *after_short = after_prefix(arguments->words[*at], short_name),
                   *after_long = after_prefix(arguments->words[*at], long_name);

        if ((after_short && !*after_short) || (after_long && !*after_long))
            return arguments->words[++*at];
        if (after_short)
            return after_short;
        if (after_long && *after_long == '=')
            return after_long + 1;
    }
    return NULL;
}

/* The driver locks its rings in memory, and fails where that is not allowed. */
static bool may_lock(size_t bytes)
{
    void *trial = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);

    return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

void arguments_enlarge_rings(struct arguments *arguments)
{
    for (size_t i = 1; i < arguments->count; i++) {
        char *word = arguments->words[i];

        if (!strstr(word, "_af_packet") || !strstr(word, ",iface=") || strstr(word, ",frame") ||
            strstr(word, ",blocksz=") || !may_lock(RING_LOCKED_BYTES))
            continue;
        arguments->words[i] = memory_printf("%s,framecnt=%d", word, RING_FRAMES);
        free(word);
    }
}
