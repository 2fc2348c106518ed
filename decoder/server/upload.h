/* Judges an upload whole, before any of it is stored. */
#pragma once

#include "decoder/server/reply.h"
#include "decoder/server/tokens.h"
#include "proto/frames.h"

enum { UPLOAD_UNPACKED_BYTES_MAX = 256 << 20, UPLOAD_ROWS_MAX = 16 << 20 };

/* A refusal, or the receipt to give once the body is on disk. The token may be NULL. */
struct reply upload_verify(struct bytes body, const struct token *token);
