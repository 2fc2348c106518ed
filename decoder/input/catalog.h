/*
 * Everything that the decoder was given, indexed by time. Whatever form the input had, the join
 * finds it here as batches that it loads when their time comes. Rows stay on disk.
 *
 * Add inputs, call catalog_settle once, then read.
 */
#pragma once

#include "common/config.h"
#include "decoder/input/agent_addresses.h"
#include "decoder/input/batch_files.h"
#include "decoder/input/feed.h"
#include "decoder/input/input.h"
#include "decoder/input/row_index.h"
#include "decoder/input/warnings.h"

struct stored_batch {
    struct batch_header header; /* its addresses have gone to `agent_addresses` */
    struct batch_counts counts;
    struct batch_place place;
    uint64_t frame_offset; /* in its file, or in the scratch file */
    uint32_t file, feed;   /* indexes into the catalog's; SOURCE_RECORDS has no feed */
    bool damaged;          /* found so by a load */
    bool superseded;       /* by a copy, or by another run over the same time */
    bool passed_over;      /* its link is counted by its other witness: see precedence.h */
};

/* A link that is configured, or that batches are from. */
struct catalog_link {
    name_id name; /* NAME_NONE where nobody said */
    name_id site, bundle;
    bool has_batches;
    uint8_t witnesses;        /* a bit for the measured_by of each of its feeds */
    struct span_set by_hosts; /* the time in which the hosts' own counts stand in */
};

struct catalog {
    const struct config *config;
    struct names *names;
    struct warnings *warnings;

    struct stored_batch *batches; /* once settled, in the order of their starts */
    size_t batch_count, batch_capacity;
    struct stored_batch *record_batches; /* those of SOURCE_RECORDS, which are not in `batches` */
    size_t record_batch_count, record_batch_capacity;
    struct row_index sockets, usage; /* of both */
    struct counter_record *counters; /* once settled, by link and time */
    size_t counter_count, counter_capacity;

    struct map links, feeds;
    struct agent_addresses agent_addresses;
    struct span probed; /* from the first time that any link is counted to the last */
    int64_t slot_ns;    /* the shortest time that every probe's interval divides; 0 with none */
    int64_t spread_ns;  /* the longest batch_spread_ns of those that count */
    int64_t first_probed_ns;    /* of a collector: TIME_MAX before its first probe; else 0 */
    struct span_set host_slots; /* in which hosts stand in, and have records */
    struct span_set hours_only; /* of a store: whole hours whose link readings have expired */

    struct map record_ids; /* until it is settled: see settle_rows.h */

    struct batch_files files;
    struct batch_reader *reader;
    struct usage_record *kept_usage; /* what catalog_read_usage last gave */
    size_t kept_usage_capacity;
};

/* The catalog borrows all three. */
struct catalog *catalog_new(const struct config *config, struct names *names,
                            struct warnings *warnings);
void catalog_free(struct catalog *catalog);

/*
 * Indexes the input's batches. `lasting`: its name is a path by which it can be opened again. Of
 * any other, and of text, the catalog keeps a copy. `record` may be NULL; it sees each text record.
 */
void catalog_add_input(struct catalog *catalog, struct input *input, bool lasting,
                       record_visitor *record, void *context);

/* For bytes that are known to be batches. */
void catalog_add_batch_bytes(struct catalog *catalog, const char *name, const void *data,
                             size_t size);

void catalog_add_counter(struct catalog *catalog, const struct counter_record *counter);

/*
 * Of records with one id, the first that was added counts. This gives the id to a batch beforehand,
 * which need not be in the catalog. See record_key and batch_key.
 */
void catalog_assign_id(struct catalog *catalog, uint64_t record_key, uint64_t batch_key);

/* Also for a source that is known of but has no batch here. `site` is a probe's. */
struct feed *catalog_obtain_feed(struct catalog *catalog, const struct feed_key *key, name_id site);

/* Sorts them and drops copies; catalog_settle does this too. */
void catalog_order_counters(struct catalog *catalog);

/* Drops copies, finds gaps, chooses between overlapping runs, and sorts. */
int catalog_settle(struct catalog *catalog, struct error *err);

/* Fails if the scratch file has, so that some batches could not be kept or loaded. */
int catalog_check(const struct catalog *catalog, struct error *err);

/* Loads a batch into catalog->reader. A damaged one gives NULL, a warning and a gap. */
const struct loaded_batch *catalog_load(struct catalog *catalog, struct stored_batch *batch);

typedef void socket_visitor(void *context, const struct socket_record *sockets, size_t count);
void catalog_read_sockets(struct catalog *catalog, const struct indexed_rows *rows,
                          socket_visitor *visit, void *context);

/* Valid until the next read or load; NULL if the batch is damaged. */
const struct usage_record *catalog_read_usage(struct catalog *catalog,
                                              const struct indexed_rows *rows);

static inline struct span batch_span(const struct stored_batch *batch)
{
    return (struct span){batch->header.start_ns, batch->header.end_ns};
}

/* A probe checks only some frames, so copies may begin an interval earlier or end one later. */
static inline struct span batch_copies_span(const struct batch_header *header)
{
    return span_widen((struct span){header->start_ns, header->end_ns}, header->interval_ns);
}

/* A record is spread evenly over its time, so its bytes may lie this far from the real packets. */
#define SPREAD_MAX_NS (30 * NS_PER_SECOND)

static inline int64_t batch_spread_ns(const struct batch_header *header)
{
    return MIN_OF(header->late_ns, SPREAD_MAX_NS);
}

/* The order in which they were added. */
static inline int stored_batch_compare_places(const struct stored_batch *a,
                                              const struct stored_batch *b)
{
    if (a->file != b->file)
        return COMPARE(a->file, b->file);
    return a->place.offset != b->place.offset ? COMPARE(a->place.offset, b->place.offset)
                                              : COMPARE(a->place.index, b->place.index);
}

static inline struct feed *catalog_feed(const struct catalog *catalog,
                                        const struct stored_batch *batch)
{
    return map_item(&catalog->feeds, batch->feed);
}

static inline name_id catalog_bundle_of(const struct catalog *catalog, name_id link)
{
    const struct catalog_link *known =
        catalog->config->bundle_count ? map_find(&catalog->links, &link) : NULL;

    return known ? known->bundle : NAME_NONE;
}

/* A host may be gone for good. */
#define FEED_FORGOTTEN_NS NS_PER_DAY

static inline bool feed_is_remembered(const struct feed *feed, int64_t now_ns)
{
    return feed->known.end_ns > now_ns - FEED_FORGOTTEN_NS;
}

/* A host may be switched off, but a link carries traffic whether or not its probe runs. */
static inline bool feed_is_silent(const struct feed *feed, int64_t now_ns, int64_t after_ns)
{
    enum { SILENT_INTERVALS = 3 };

    return feed_is_remembered(feed, now_ns) && (!feed->stopped || feed->key.kind == SOURCE_PROBE) &&
           now_ns - feed->known.end_ns > MAX_OF(after_ns, SILENT_INTERVALS * feed->interval_ns);
}

/* The index of the first batch that starts at that time or later. */
size_t catalog_seek(const struct catalog *catalog, int64_t time_ns);

enum { FEED_TEXT_SIZE = 256 };

/* "link ny-wan", "the agent on chi-gpu-07": for messages. */
const char *feed_describe(const struct catalog *catalog, const struct feed_key *key,
                          char text[FEED_TEXT_SIZE]);
