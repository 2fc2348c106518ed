/*
 * A folder of batch files. Each is written under a name that starts with a dot, then renamed to
 * *.pb.zst, so it appears whole or not at all, and never changes. Several programs may share one.
 */
#pragma once

#include "common/error.h"
#include "proto/writer.h"

#define SPOOL_UNLIMITED UINT64_MAX
#define SPOOL_BYTES_DEFAULT (UINT64_C(1) << 30)
#define SPOOL_BYTES_DEFAULT_FOR_PROBES (UINT64_C(10) << 30)

enum spool_mode {
    SPOOL_LIVE,   /* a file an interval, synced before it appears */
    SPOOL_REPLAY, /* intervals gather into files of a few megabytes: the capture is still there */
};

struct spool;

/* Creates the folder if need be, and fails now if it cannot be written. `label` starts file names.
 */
struct spool *spool_open(const char *folder, const char *label, enum spool_mode mode,
                         struct error *err);

/*
 * Keeps this source's files within that size by discarding the oldest, and leaves a notice from
 * which readers know the gap. Other sources' files neither count nor go. A replay discards nothing.
 */
void spool_limit(struct spool *spool, uint64_t bytes);

/* The option_parser of --spool-limit, for a uint64_t: a size above 0, or "none". */
int spool_parse_limit(const char *text, void *field, struct error *err);

struct batch_sink spool_sink(struct spool *spool);

/* Writes what has gathered, and frees the spool. Accepts NULL. */
int spool_close(struct spool *spool, struct error *err);
