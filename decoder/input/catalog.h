/*
 * Everything that the decoder was given, indexed by time. Whatever form the input had, the join
 * finds it here as batches and bundles that it loads when their time comes. Rows stay on disk.
 *
 * Add batches and records, call catalog_settle once, then read.
 */
#pragma once

#include "common/config.h"
#include "decoder/input/roster.h"
#include "decoder/input/shelf.h"
#include "decoder/input/warnings.h"
#include "proto/reader.h"
#include "proto/text_records.h"

struct catalog_file {
    char *path;
    bool in_scratch; /* the path is only its name in messages */
    uint64_t scratch_offset;
};

struct stored_batch {
    struct batch_header header; /* without its addresses, which are in the roster */
    struct batch_counts counts;
    struct batch_place place;
    uint32_t file, feed; /* indexes into the catalog's */
    bool damaged;        /* found so by a load */
    bool superseded;     /* by a copy, or by another run over the same time */
};

struct feed_key {
    uint32_t kind; /* enum source_kind */
    name_id name;  /* a probe's link; else the host */
    name_id point;
};

static inline struct feed_key feed_key_of(const struct batch_header *header)
{
    return (struct feed_key){
        header->kind, header->kind == SOURCE_PROBE ? header->link : header->source, header->point};
}

/* The batches from one place, over all its runs, and how well they cover time. */
struct feed {
    struct feed_key key;
    uint32_t link;       /* probes: an index into the catalog's */
    int64_t interval_ns; /* of its latest batch */
    struct span known;   /* from its first batch to its last, even those that the catalog lacks */
    struct span_set covered;
    struct span_set gaps;      /* batches that should be there are missing or damaged */
    struct span_set lossy;     /* the source says that it lost frames or events */
    struct span_set discarded; /* the gaps that its spool's size limit made */
    bool stopped;              /* the latest batch ended a run cleanly */
};

/* A link that is configured, or that batches are from. */
struct catalog_link {
    name_id name; /* NAME_NONE where nobody said */
    name_id site;
    bool has_batches;
};

struct catalog {
    const struct config *config;
    struct names *names;
    struct warnings *warnings;

    struct stored_batch *batches; /* once settled, in the order of their starts */
    size_t batch_count, batch_capacity;
    struct shelf sockets, usage;
    struct counter_record *counters; /* once settled, by link and time */
    size_t counter_count, counter_capacity;

    struct map links, feeds;
    struct roster roster;
    struct span probed; /* from the first probe batch to the last */
    int64_t slot_ns;    /* the shortest time that every probe's interval divides; 0 with none */

    struct catalog_file *files;
    size_t file_count, file_capacity;
    struct scratch scratch;
    struct map record_ids;
    struct batch_reader *reader;
    void *buffer;
    size_t buffer_size;
};

/* The catalog borrows all three. */
struct catalog *catalog_new(const struct config *config, struct names *names,
                            struct warnings *warnings);
void catalog_free(struct catalog *catalog);

/* Indexes the batches of the file at `path`, whose bytes are `data`. */
void catalog_add_batch_file(struct catalog *catalog, const char *path, const void *data,
                            size_t size);

/* The same for bytes that are in no file: it keeps a copy. */
void catalog_add_batch_bytes(struct catalog *catalog, const char *name, const void *data,
                             size_t size);

void catalog_add_record(struct catalog *catalog, const struct text_record *record);

/* Also for a source that is known of but has no batch here. `site` is a probe's. */
struct feed *catalog_obtain_feed(struct catalog *catalog, const struct feed_key *key, name_id site);

/* Sorts them and drops copies; catalog_settle does this too. */
void catalog_order_counters(struct catalog *catalog);

/* Drops copies, finds gaps, chooses between overlapping runs, and sorts. */
int catalog_settle(struct catalog *catalog, struct error *err);

/* Loads a batch into catalog->reader. A damaged one gives NULL, a warning and a gap. */
const struct loaded_batch *catalog_load(struct catalog *catalog, struct stored_batch *batch);

typedef void socket_visitor(void *context, const struct socket_record *sockets, size_t count);
void catalog_read_sockets(struct catalog *catalog, const struct bundle *bundle,
                          socket_visitor *visit, void *context);

/* Valid until the next read or load; NULL if the scratch file failed. May hold copies. */
const struct usage_record *catalog_read_usage(struct catalog *catalog, const struct bundle *bundle);

static inline struct span batch_span(const struct stored_batch *batch)
{
    return (struct span){batch->header.start_ns, batch->header.end_ns};
}

static inline struct feed *catalog_feed(const struct catalog *catalog,
                                        const struct stored_batch *batch)
{
    return map_item(&catalog->feeds, batch->feed);
}

/* The index of the first batch that starts at that time or later. */
size_t catalog_seek(const struct catalog *catalog, int64_t time_ns);

enum { FEED_TEXT_SIZE = 256 };

/* "link ny-wan", "the agent on chi-gpu-07": for messages. */
const char *feed_describe(const struct catalog *catalog, const struct feed_key *key,
                          char text[FEED_TEXT_SIZE]);
