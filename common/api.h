/* Where the collector's routes are, and what a Bearer token may be: for it, and for its clients. */
#pragma once

#include <string.h>

#include "common/error.h"

#define API_PATH "/api/v1/"
#define UPLOAD_PATH API_PATH "batches"

enum { TOKEN_LENGTH_MIN = 16, TOKEN_LENGTH_MAX = 255 };

/* The error never quotes the token. */
static inline int token_check(const char *token, struct error *err)
{
    const size_t length = strlen(token);

    if (length < TOKEN_LENGTH_MIN || length > TOKEN_LENGTH_MAX ||
        strspn(token, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~+/=") <
            length)
        return error_set(err,
                         "a token is %d to %d letters, digits or -._~+/=; make one with "
                         "`openssl rand -hex 32`",
                         TOKEN_LENGTH_MIN, TOKEN_LENGTH_MAX);
    return 0;
}
