/*
 * Unpacks protobuf messages. Those packed as our writer packs them (known fields, in order, columns
 * packed) take a path of our own, which reads varints a block at a time. protobuf-c reads them one
 * by one, and with it alone a report takes 1.25 times as long. It still reads every other message.
 */
#pragma once

#include "proto/arena.h"
#include "proto/wire.h"

/* NULL if the bytes are no such message, or one that would take an absurd amount of memory. */
void *unpack_message(struct arena *arena, const ProtobufCMessageDescriptor *type,
                     struct bytes packed);
