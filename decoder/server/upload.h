/* Judges an upload whole, before any of it is stored. */
#pragma once

#include "decoder/input/spans.h"
#include "decoder/server/reply.h"
#include "decoder/server/tokens.h"
#include "proto/frames.h"

enum { UPLOAD_UNPACKED_BYTES_MAX = 256 << 20, UPLOAD_ROWS_MAX = 16 << 20 };

/* What to store of a body. */
struct verified_upload {
    struct bytes batches; /* the body itself, or `converted` */
    uint8_t *converted;   /* what was made from text, or NULL */
    struct span span;
};

/*
 * A refusal, or the receipt to give once the batches are on disk; then free `converted`. The token
 * and the configuration may be NULL.
 */
struct reply upload_verify(struct bytes body, const struct token *token,
                           const struct config *config, struct verified_upload *verified);
