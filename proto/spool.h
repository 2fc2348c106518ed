/*
 * A folder of batch files. Each is written under a name that starts with a dot, then renamed to
 * *.pb.zst, so it appears whole or not at all, and never changes. Several programs may share one.
 */
#pragma once

#include "common/error.h"
#include "proto/writer.h"

enum spool_mode {
    SPOOL_LIVE,   /* a file an interval, synced before it appears */
    SPOOL_REPLAY, /* intervals gather into files of a few megabytes: the capture is still there */
};

struct spool;

/* Creates the folder if need be, and fails now if it cannot be written. `label` starts file names.
 */
struct spool *spool_open(const char *folder, const char *label, enum spool_mode mode,
                         struct error *err);

struct batch_sink spool_sink(struct spool *spool);

/* Writes what has gathered, and frees the spool. Accepts NULL. */
int spool_close(struct spool *spool, struct error *err);
