/*
 * Text records to batches of SOURCE_RECORDS, and back. Records come in any order, so a bounded
 * number are sorted at a time, and each batch gets records of one type, like length and near
 * starts. The same text always gives the same batches, which is how a copy is known.
 */
#pragma once

#include "common/hash.h"
#include "decoder/input/input.h"
#include "decoder/input/spans.h"
#include "proto/writer.h"

struct record_batcher;

struct record_batcher *record_batcher_new(const struct names *names, struct batch_sink sink);

/* Leaves out a record whose stated id it has seen. */
void record_batcher_add(struct record_batcher *batcher, const struct text_record *record);

/* Writes the rest, reports the first failure, and frees the batcher. */
int record_batcher_finish(struct record_batcher *batcher, struct error *err);

/* Whether a batch has rows whose times its header does not vouch for, or that have ids. */
static inline bool batch_has_records(const struct batch_header *header,
                                     const struct batch_counts *counts)
{
    return header->kind == SOURCE_RECORDS || counts->usage || counts->counters;
}

/*
 * Those rows of the batch that the reader has just loaded, in order: not an agent's sockets. Every
 * usage record has an id.
 */
void batch_visit_records(struct batch_reader *reader, const struct loaded_batch *loaded,
                         record_visitor *visit, void *context);

/* The batch's own time, and that of its usage records and counters unless `loaded` is NULL. */
struct span batch_reach(const struct batch_header *header, const struct loaded_batch *loaded);

/* That of an open socket ends at TIME_MAX. */
struct span record_span(const struct text_record *record);

/* A record's id, apart from those of other types. The index stores both keys. */
static inline uint64_t record_key(const struct text_record *record)
{
    return record->id + record->type;
}

static inline uint64_t batch_key(const struct batch_header *header)
{
    return hash_mix(header->run, header->sequence);
}
