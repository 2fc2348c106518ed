/*
 * Keeps a data folder: takes in what arrives, once each; joins it into rollups; merges small files;
 * and lets old data go. One thread does all of that, with others for the joins. Every step can be
 * repeated, so a crash loses nothing.
 */
#pragma once

#include "common/config.h"
#include "decoder/collector/folder_status.h"
#include "decoder/collector/joiner.h"
#include "decoder/collector/upload_queue.h"
#include "decoder/facts/share.h"
#include "proto/writer.h"

struct collector_settings {
    const char *folder;
    const struct config *config;
    bool rebuild;     /* join all stored batches again */
    uint64_t threads; /* for joins; 0: one for each core */
    struct turn turn;
    struct argument_list forwards; /* spool folders that get a copy of whatever is new */
};

struct collector_status {
    uint64_t batches_stored, batches_repeated, bytes_stored, files_rejected; /* since the start */
    struct joiner_status joins;
    struct waiting_uploads uploads;
    uint64_t waiting_files; /* dropped ones, when the collector last looked */
    int64_t pending_ns;     /* how much time waits to be filed or joined */
    bool failing;           /* the disk or the store failed last time; the log says why */
    struct folder_status folder;
};

struct collector;

/* Creates the folder if need be. Fails if another collector has it. */
struct collector *collector_start(const struct collector_settings *settings, struct error *err);

/*
 * Goes on under another configuration; the old one may then be freed. If this fails, the old one
 * stays. It waits for the step that is under way, but collector_put does not.
 */
int collector_reconfigure(struct collector *collector, const struct config *config,
                          struct error *err);

/* Accepts NULL. */
void collector_stop(struct collector *collector);

/*
 * From any thread: batches that the caller has verified, whose times lie within `span`. On return
 * they are safely on disk.
 */
int collector_put(struct collector *collector, struct bytes batches, struct span span,
                  struct error *err);

/* The same, for a source within this process. */
struct batch_sink collector_sink(struct collector *collector);

struct collector_status collector_status(struct collector *collector);
