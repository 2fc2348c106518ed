/*
 * A spool's size limit. The oldest files go, and a notice takes their place: a batch without rows
 * that names the time they covered. It travels like any batch, so readers learn of the gap even
 * where no earlier batch is left to show one, and even if the source is killed straight after.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A file counts in whole blocks, which also bounds how many there are. */
enum { SPOOL_BLOCK_BYTES = 4096 };

struct spool_cap;

/* Borrows both strings. */
struct spool_cap *spool_cap_new(const char *folder, const char *label, uint64_t limit_bytes);
void spool_cap_free(struct spool_cap *cap);

/* Before a file with these frames is written; they tell whose files are ours. Logs what it does. */
void spool_cap_make_room(struct spool_cap *cap, const void *frames, size_t size);
