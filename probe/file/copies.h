/*
 * Tells copies from parts among files that cover the same time. Copies hold the same packets,
 * though perhaps by another clock, cut shorter or filtered. Parts, such as the files of a capture
 * program's threads or of a tap's two directions, hold different ones.
 */
#pragma once

#include "probe/file/capture_list.h"

struct copies;

/* Reads every file once more, so call it only when two overlap. */
struct copies *copies_find(const struct capture_list *list);
void copies_free(struct copies *copies);

/* Of two files, by index. A pipe cannot be read again, and is taken for a copy. */
bool copies_are_parts(const struct copies *copies, size_t a, size_t b);
