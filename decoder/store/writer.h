/*
 * Joins minutes into a store, in place of whatever it had for them, so that a retry or a new
 * attribution never counts twice. The time may be joined piece by piece, and what there is so far
 * can be committed after each: that is how the present minute shows before it has ended.
 */
#pragma once

#include "decoder/join/join.h"
#include "decoder/store/store.h"

/* Every minute takes a commit, so decades of silence after a probe without a clock stay unwritten.
 */
#define WRITER_PERIOD_MAX_NS (32 * NS_PER_DAY)

/* A writer holds its rows until it commits, so give it about this much of batches at most. */
enum { WRITER_BATCH_BYTES = 32 << 20 };

struct writer;

/*
 * For whole minutes, of which it writes those of the store's turn. Every catalog that it is given
 * must use `names`. The store may be another handle at each call.
 */
struct writer *writer_new(struct store *store, struct span minutes, struct names *names,
                          struct error *err);
void writer_free(struct writer *writer);

/* Adds the intervals that start within `piece`. After a failure the writer is of no use. */
int writer_join(struct writer *writer, struct store *store, struct catalog *catalog,
                struct span piece, struct unmatched *unmatched, struct error *err);

/* Unless it is the `last`, the commit leaves out flows, and details if they are many. */
int writer_commit(struct writer *writer, struct store *store, bool last, struct error *err);

/* STORE_REFUSED if the store has a link in these minutes that the catalog lacks. */
int writer_check_links(const struct writer *writer, struct store *store,
                       const struct catalog *catalog, struct error *err);

/* STORE_REFUSED if the store has owners for more bytes of these minutes than the joins found. */
int writer_check_owners(const struct writer *writer, struct store *store, struct error *err);

uint64_t writer_flow_rows(const struct writer *writer);

/* Trims and sorts the rows, by shape, counts them into their periods' commits, and writes all. */
int store_write_rows(struct store *store, struct commit_list commits, struct rollup *rows,
                     const struct notes *notes, const struct names *names, struct error *err);
