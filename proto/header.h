/* A batch's header to its message and back. */
#pragma once

#include "proto/arena.h"
#include "proto/batch.h"
#include "proto/schema.h"

/* The writer refuses what the reader would. */
int header_check(const struct batch_header *header, struct error *err);

/* The caller fills in `counts`. */
pb_header *header_encode(const struct batch_header *header, const struct names *names,
                         struct arena *arena);

/* Checks all of the message, its `counts` too, which it adds if they were left out. */
int header_decode(pb_header *message, struct names *names, struct arena *arena,
                  struct batch_header *header, struct error *err);
