/*
 * The fast unpacker, for messages as our writer packs them: known fields, in order, with columns
 * packed. It declines anything else, and where it accepts, it agrees with protobuf-c.
 */
#pragma once

#include "proto/arena.h"

/* NULL if it declines, which it also does before the arena's total would pass `total_max`. */
void *unpack_usual(struct arena *arena, size_t total_max, const ProtobufCMessageDescriptor *type,
                   const uint8_t *data, size_t size);
