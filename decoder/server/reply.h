/* An answer to a request, apart from how it travels. */
#pragma once

#include <jansson.h>

#include "common/error.h"

#define JSON_CONTENT_TYPE "application/json"

enum refusal {
    REFUSAL_BAD_REQUEST,
    REFUSAL_INVALID_UPLOAD,
    REFUSAL_UNAUTHORIZED,
    REFUSAL_FORBIDDEN,
    REFUSAL_NAME_NOT_ALLOWED,
    REFUSAL_NOT_FOUND,
    REFUSAL_WRONG_METHOD,
    REFUSAL_TOO_LARGE,
    REFUSAL_TOO_COSTLY,
    REFUSAL_FAILED,
    REFUSAL_BUSY,
    REFUSAL_CANNOT_STORE,
    REFUSAL_COUNT,
};

struct reply {
    unsigned status; /* 0: there is none yet */
    const char *type;
    char *body; /* its own */
    size_t size;
    enum refusal refusal; /* where the status is 400 or more */
};

/* "too-large". */
const char *refusal_code(enum refusal refusal);

/* Takes the JSON over. */
struct reply reply_json(json_t *answer);
struct reply reply_copy(const char *type, const void *body, size_t size);
struct reply reply_refusal(enum refusal refusal, const char *format, ...) PRINTF_LIKE(2, 3);
