/* Who may send, and who may read. */
#pragma once

#include "common/addr.h"
#include "decoder/server/reply.h"
#include "decoder/server/tokens.h"

#define USER_HEADER "X-Forwarded-User"

enum right { RIGHT_NONE, RIGHT_SEND, RIGHT_READ };

/* A right without tokens is open to this machine, the only one that can reach such a server. */
struct access {
    struct tokens senders, readers;
};

/* A request's headers; NULL where it has none. */
struct credentials {
    const char *authorization, *host, *origin, *fetch_site;
};

/* Either path may be NULL. Release it even if this fails. */
int access_load(struct access *access, const char *send_path, const char *read_path,
                struct error *err);
void access_release(struct access *access);

/* Gives a refusal, or no reply and the token, which is NULL where none is needed. */
struct reply access_check(const struct access *access, enum right right,
                          const struct credentials *credentials, const struct token **token);

bool addr_is_loopback(const struct addr *addr);
