/* Not read as an INI file: a password may hold # and ;, and that parser quotes what it refuses. */
#include "decoder/poll/secrets.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/text.h"
#include "common/text_file.h"

enum { LINES_MAX = 1000, PASSWORD_BYTES_MIN = 8 /* RFC 3414 */ };

static const struct key {
    const char *name;
    size_t offset, bytes_min, bytes_max;
} keys[] = {
    {"community", offsetof(struct secrets, community), 1, 255},
    {"user", offsetof(struct secrets, user), 1, 32},
    {"context", offsetof(struct secrets, context), 1, 32},
    {"auth", offsetof(struct secrets, auth), 1, 32},
    {"auth_password", offsetof(struct secrets, auth_password), PASSWORD_BYTES_MIN, 255},
    {"privacy", offsetof(struct secrets, privacy), 1, 32},
    {"privacy_password", offsetof(struct secrets, privacy_password), PASSWORD_BYTES_MIN, 255},
};

static char **field_of(struct secrets *secrets, const struct key *key)
{
    return (char **)((char *)secrets + key->offset);
}

/* The quote that closes the value, before the line's end or a comment; NULL if it is not quoted. */
static char *find_closing_quote(char *value)
{
    if (*value != '"' && *value != '\'')
        return NULL;
    for (char *quote = value; (quote = strchr(quote + 1, *value));) {
        const size_t spaces = strspn(quote + 1, " \t");

        if (!quote[1] || (spaces && strchr("#;", quote[1 + spaces])))
            return quote;
    }
    return NULL;
}

static bool may_end_in_comment(const char *value)
{
    for (const char *at = value; (at = strpbrk(at, " \t")); at++)
        if ((at[1] == '#' || at[1] == ';') && (at[2] == ' ' || at[2] == '\t'))
            return true;
    return false;
}

static int set_value(char **field, const struct key *key, char *value, struct error *err)
{
    char *quote = find_closing_quote(value);

    if (quote) {
        *quote = '\0';
        value++;
    } else if (may_end_in_comment(value)) {
        return error_set(err, "%s may end in a comment; put the value itself in quotes", key->name);
    }

    const size_t size = strlen(value);
    if (*field)
        return error_set(err, "%s is given twice", key->name);
    if (size < key->bytes_min || size > key->bytes_max)
        return error_set(err, "%s must have %zu to %zu characters", key->name, key->bytes_min,
                         key->bytes_max);
    *field = memory_strdup(value);
    return 0;
}

static int parse_line(struct secrets *secrets, const struct text_line *line, struct error *err)
{
    if (!line->whole || line->number > LINES_MAX || strlen(line->text) < line->size)
        return error_set(err, "this is not a short text file");

    char *value = text_trim(line->text), allowed[128] = "";
    if (!*value || *value == '#' || *value == ';')
        return 0;

    const char *name = text_trim(strsep(&value, "="));
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (value && strcasecmp(name, key->name) == 0)
            return set_value(field_of(secrets, key), key, text_trim(value), err);
        text_list_add(allowed, sizeof allowed, key->name);
    }
    return error_set(err, "expected KEY = VALUE, where KEY is one of %s", allowed);
}

static int check_together(const struct secrets *secrets, struct error *err)
{
    if (!secrets->community == !secrets->user)
        return error_set(err, "give either community, for SNMP v2c, or user, for SNMP v3");
    if (secrets->community && (secrets->auth_password || secrets->context))
        return error_set(err, "passwords and context go with user, not with community");
    if (!secrets->auth != !secrets->auth_password)
        return error_set(err, "auth and auth_password go together");
    if (!secrets->privacy != !secrets->privacy_password)
        return error_set(err, "privacy and privacy_password go together");
    if (secrets->privacy && !secrets->auth)
        return error_set(err, "privacy needs auth and auth_password too");
    return 0;
}

static int parse_file(struct secrets *secrets, FILE *in, const char *path, struct error *err)
{
    struct text_file *file = text_file_new(in);
    struct text_line line = {0};
    int status;

    while ((status = text_file_read(file, &line, err)) > 0 && parse_line(secrets, &line, err) == 0)
        continue;
    text_file_free(file);
    if (status > 0)
        return error_wrap(err, "%s:%zu", path, line.number);
    return status < 0 || check_together(secrets, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

int secrets_read(struct secrets *secrets, const char *path, struct error *err)
{
    FILE *in = fopen(path, "re");
    struct stat about;

    *secrets = (struct secrets){0};
    if (!in)
        return error_set(err, "cannot open %s: %m", path);
    if (fstat(fileno(in), &about) == 0 && about.st_mode & S_IROTH)
        log_warning("every user can read the secrets in %s; run chmod o-r on it", path);

    const int status = parse_file(secrets, in, path, err);
    fclose(in);
    if (status < 0)
        secrets_release(secrets);
    return status;
}

void secrets_release(struct secrets *secrets)
{
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        char **field = field_of(secrets, key);

        if (*field)
            explicit_bzero(*field, strlen(*field));
        free(*field);
        *field = NULL;
    }
}
