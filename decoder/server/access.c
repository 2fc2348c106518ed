#include "decoder/server/access.h"

#include <strings.h>

#define BEARER "Bearer "

int access_load(struct access *access, const char *send_path, const char *read_path,
                struct error *err)
{
    *access = (struct access){NO_TOKENS, NO_TOKENS};
    if ((send_path && tokens_load(&access->senders, send_path, true, err) < 0) ||
        (read_path && tokens_load(&access->readers, read_path, false, err) < 0))
        return -1;
    if (tokens_overlap(&access->senders, &access->readers))
        return error_set(err, "%s and %s share a token; sending and reading each need their own",
                         send_path, read_path);
    return 0;
}

void access_release(struct access *access)
{
    tokens_release(&access->senders);
    tokens_release(&access->readers);
}

bool addr_is_loopback(const struct addr *addr)
{
    return addr_is_ipv4(addr) ? addr->bytes[12] == 127
                              : addr_equal(addr, &(struct addr){.bytes = {[15] = 1}});
}

/* With any port: an SSH tunnel may end on another. */
static bool names_loopback(const char *host)
{
    const bool bracketed = *host == '[';
    char name[ADDR_TEXT_SIZE] = "";
    struct error ignored;
    struct addr addr;

    host += bracketed;

    const size_t length = strcspn(host, bracketed ? "]" : ":");
    if (length >= sizeof name)
        return false;
    memcpy(name, host, length);
    return !strcasecmp(name, "localhost") ||
           (addr_parse(name, &addr, &ignored) == 0 && addr_is_loopback(&addr));
}

/*
 * A page from elsewhere, in a browser on this machine, can reach loopback: by its own name, which
 * it has pointed here, or with a form or an image. Programs send neither Origin nor
 * Sec-Fetch-Site, and our own page sends no batches.
 */
static struct reply check_without_tokens(enum right right, const struct credentials *credentials)
{
    if (credentials->host && !names_loopback(credentials->host))
        return reply_refusal(REFUSAL_FORBIDDEN,
                             "without tokens the collector answers only as localhost or a loopback "
                             "address, not as \"%.100s\"",
                             credentials->host);
    if (right == RIGHT_SEND && credentials->origin)
        return reply_refusal(REFUSAL_FORBIDDEN, "without tokens, web pages may not send");
    if (credentials->fetch_site && strcmp(credentials->fetch_site, "same-origin") != 0 &&
        strcmp(credentials->fetch_site, "none") != 0)
        return reply_refusal(REFUSAL_FORBIDDEN, "without tokens, other sites' pages may not ask");
    return (struct reply){0};
}

static const char *bearer_of(const char *authorization)
{
    if (!authorization || strncasecmp(authorization, BEARER, strlen(BEARER)) != 0)
        return "";
    authorization += strlen(BEARER);
    return authorization + strspn(authorization, " ");
}

struct reply access_check(const struct access *access, enum right right,
                          const struct credentials *credentials, const struct token **token)
{
    const bool sends = right == RIGHT_SEND;
    const struct tokens *wanted = sends ? &access->senders : &access->readers;
    const char *secret = bearer_of(credentials->authorization);
    const char *purpose = sends ? "sending" : "reading";

    *token = tokens_find(wanted, secret);
    if (right == RIGHT_NONE || *token)
        return (struct reply){0};
    if (tokens_find(sends ? &access->readers : &access->senders, secret))
        return reply_refusal(REFUSAL_FORBIDDEN, "this token is not for %s", purpose);
    if (!wanted->map.count)
        return check_without_tokens(right, credentials);
    if (*secret)
        return reply_refusal(REFUSAL_UNAUTHORIZED, "the collector does not know this token");
    return reply_refusal(REFUSAL_UNAUTHORIZED, "%s needs a token: Authorization: Bearer TOKEN",
                         purpose);
}
