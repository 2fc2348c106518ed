/*
 * The batches in a data folder, and the index that finds them by time. The files are the truth: the
 * index can be made again from them. docs/collector.md describes the folder.
 */
#pragma once

#include "decoder/archive/database.h"
#include "decoder/input/catalog.h"

#define ARCHIVE_CONFIG "collector.conf"
#define ARCHIVE_BATCHES "batches"
#define ARCHIVE_REJECTED "rejected"
#define ARCHIVE_ACCEPTED ".accepted" /* verified uploads that wait to be filed */

struct archive {
    char *folder;
    const struct config *config;
    struct database *index;
    int lock;                    /* readers share it; files are removed only while nobody does */
    int64_t recorded_generation; /* a writer's: the one in the expiry record */
    struct names *new_files;     /* a writer's: those that its transaction has written, or NULL */
    struct span_set lost;        /* a reader's: see staleness_find */
};

/* No file that a reader finds in the index is removed before it closes. */
int archive_open(struct archive *archive, const char *folder, const struct config *config,
                 bool writes, struct error *err);
void archive_close(struct archive *archive);

/* Whether the folder's collector last started with this very configuration. */
bool archive_has_config(const char *folder, const struct config *config);

/* FOLDER/relative. Free it. */
char *archive_path(const struct archive *archive, const char *relative);

/* Equal for copies of a batch, within one table of names. */
struct batch_identity {
    uint64_t run, sequence, source;
};

static inline struct batch_identity batch_identity_of(const struct batch_header *header)
{
    return (struct batch_identity){header->run, header->sequence, header->source};
}

struct archived_file {
    const char *path; /* within the folder */
    struct span span; /* of everything in it */
    struct span busy; /* of its flows and counters, which make rollups; may be empty */
    uint64_t size;
    int64_t arrived_ns;
};

/* Writes a new file of batches in that folder of the archive, and lists it. Ignores `file.path`. */
int archive_write_batches(struct archive *archive, const char *folder, struct archived_file file,
                          const void *data, struct error *err);
void archive_list_file(struct archive *archive, const struct archived_file *file);

/* Readers no longer find it, and it is removed once none can still have it open. */
void archive_retire_file(struct archive *archive, const char *path);

/*
 * Ends a transaction that has written files, and commits it unless `result` is a failure. The files
 * of one that fails are removed, or each attempt on a full disk would take the room that was freed
 * for it.
 */
int archive_commit_files(struct archive *archive, int result, struct error *err);

enum time_list {
    TIME_PENDING,  /* waits to be joined */
    TIME_EXPIRED,  /* its batches are gone */
    TIME_OUTDATED, /* was joined with an earlier configuration */
    TIME_SKIPPED,  /* passed on the wall clock while the collector did not see it pass */
    TIME_COUNTED,  /* one span, from the first of the hosts' own counts to the last */
};

/* Adds the list's time to the set, or takes it out. */
void archive_read_times(struct archive *archive, enum time_list list, struct span_set *set);
void archive_subtract_times(struct archive *archive, enum time_list list, struct span_set *set);

/* Time that leaves TIME_PENDING counts as joined, so commit its rollups first. */
void archive_write_times(struct archive *archive, enum time_list list, const struct span_set *set);

/* Rollups of an earlier generation lack that time, or have it wrong. */
void archive_note_join(struct archive *archive, struct span span, int64_t generation);

/* Adds each part of `time` to `joinable` if it may have batches, or to `expired` if they are gone.
 */
void archive_split_by_expiry(struct archive *archive, const struct span_set *time,
                             struct span_set *joinable, struct span_set *expired);

/* How far from an interval the records and batches lie that decide its owners. */
int64_t archive_margin_ns(struct archive *archive);

/* From the first probe batch that ever came to the last. */
struct span archive_extent(struct archive *archive);

/* A multiple of the latest interval of each probe that reported within an hour of the last; or 0.
 */
int64_t archive_probe_interval_ns(struct archive *archive);

/* From the first minute of any source's batches to their end: nothing outside it makes a fact. */
struct span archive_joinable_extent(struct archive *archive);

/* Adds the minutes for which it has flows or counters. */
void archive_read_filed_time(struct archive *archive, struct span within, struct span_set *minutes);

/* All the time of the usage records that reach into `range`, are long, and end by then. */
struct span archive_usage_span(struct archive *archive, struct span range, int64_t ended_by_ns);

/* The span of TIME_COUNTED. */
struct span archive_counted_span(struct archive *archive);

/* When the first data of any probe or router begins; TIME_MAX if there is none yet. */
int64_t archive_first_probed_ns(struct archive *archive);

/* Tells the catalog of the sources and addresses that were known in or around that time. */
void archive_add_sources(struct archive *archive, struct catalog *catalog, struct span range);

/* Tells the catalog's feeds of routers' exports how far they have got, and how late records come.
 */
void archive_add_lateness(struct archive *archive, struct catalog *catalog);

/* The gaps of agents and pollers, which are known without a join. */
typedef void gap_visitor(void *context, const struct feed_key *source, struct span gap);
void archive_visit_gaps(struct archive *archive, struct span range, struct names *names,
                        gap_visitor *visit, void *context);

/* The size of the files that reach into that time. */
uint64_t archive_bytes_within(struct archive *archive, struct span span);

/*
 * A settled catalog of all that decides the owners in `range`, with what is known of the sources
 * and addresses outside it. `with_inbox` adds the files that have not been filed yet.
 */
struct catalog *archive_catalog(struct archive *archive, struct span range, bool with_inbox,
                                struct names *names, struct warnings *warnings, struct error *err);

/* The same files, for a catalog that has other inputs too and is settled by the caller. */
int archive_add_to_catalog(struct archive *archive, struct catalog *catalog, struct span range,
                           bool with_inbox, struct error *err);
