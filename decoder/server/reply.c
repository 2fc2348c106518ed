#include "decoder/server/reply.h"

#include <microhttpd.h>
#include <stdarg.h>
#include <stdlib.h>

#include "common/text.h"
#include "decoder/query/answer.h"
#include "proto/shipping.h"

static const struct {
    unsigned status;
    const char *code;
} refusals[REFUSAL_COUNT] = {
    [REFUSAL_BAD_REQUEST] = {400, "bad-request"},
    [REFUSAL_INVALID_UPLOAD] = {400, CODE_INVALID_UPLOAD},
    [REFUSAL_UNAUTHORIZED] = {401, "unauthorized"},
    [REFUSAL_FORBIDDEN] = {403, "forbidden"},
    [REFUSAL_NAME_NOT_ALLOWED] = {403, CODE_NAME_NOT_ALLOWED},
    [REFUSAL_NOT_FOUND] = {404, "not-found"},
    [REFUSAL_WRONG_METHOD] = {405, "wrong-method"},
    [REFUSAL_TOO_LARGE] = {413, CODE_TOO_LARGE},
    [REFUSAL_TOO_COSTLY] = {422, "too-costly"},
    [REFUSAL_FAILED] = {500, "failed"},
    [REFUSAL_BUSY] = {503, "busy"},
    [REFUSAL_CANNOT_STORE] = {503, "cannot-store"},
};

const char *refusal_code(enum refusal refusal)
{
    return refusals[refusal].code;
}

struct reply reply_json(json_t *answer)
{
    struct reply reply = {.status = MHD_HTTP_OK, .type = JSON_CONTENT_TYPE};
    FILE *out = memory_stream(&reply.body, &reply.size);

    answer_write(answer, out);
    fclose(out);
    return reply;
}

struct reply reply_copy(const char *type, const void *body, size_t size)
{
    return (struct reply){.status = MHD_HTTP_OK,
                          .type = type,
                          .body = memcpy(memory_alloc(size, 1), body, size),
                          .size = size};
}

struct reply reply_refusal(enum refusal refusal, const char *format, ...)
{
    char message[sizeof(struct error)];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    /* It may quote the client's bytes, and JSON holds only UTF-8. */
    char *printable = text_printable(message);
    struct reply reply = reply_json(
        json_pack("{s:{s:s,s:s}}", "error", "code", refusals[refusal].code, "message", printable));

    free(printable);
    reply.status = refusals[refusal].status;
    reply.refusal = refusal;
    return reply;
}
