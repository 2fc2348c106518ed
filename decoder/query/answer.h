/* The pieces that every JSON answer is made of. */
#pragma once

#include <jansson.h>

#include "decoder/facts/share.h"

/* Half the width of the 95% interval around `bytes`. */
uint64_t volume_error(const struct volume *volume);

/* NULL is null. */
void answer_put_text(json_t *object, const char *key, const char *text);
void answer_put_number(json_t *object, const char *key, uint64_t number);
void answer_put_time(json_t *object, const char *key, int64_t time_ns);

/* "start" and "end"; null if the span is empty. */
void answer_put_span(json_t *object, struct span span);

/* "bytes", "packets" and "error". Returns the object. */
json_t *answer_put_volume(json_t *object, const struct volume *volume);

/* On one line, and frees it. */
void answer_write(json_t *answer, FILE *out);
