/*
 * One transaction that puts batches into the archive, once each. Their files are written before the
 * index commits, so after a crash the next start finds and lists them.
 */
#pragma once

#include "common/options.h"
#include "decoder/archive/archive.h"

struct filing_counts {
    uint64_t batches_stored, batches_repeated, bytes_stored;
};

struct filing;

/* What is new also goes to the spool folders in `forwards`. Failures are left in `err`. */
struct filing *filing_begin(struct archive *archive, const struct argument_list *forwards,
                            struct error *err);

/* For classifying inputs. */
struct batch_reader *filing_reader(const struct filing *filing);

/* Files from now on count as having come then, rather than now. */
void filing_set_arrival(struct filing *filing, int64_t arrived_ns);

/* Stores what is sound in the input. Gives -1 and the first damage if it has any. */
int filing_add(struct filing *filing, struct input *input, struct error *damage);

/* For batches that have been verified. */
void filing_add_upload(struct filing *filing, struct bytes batches);

/* For a batch file that already lies in the archive: fills in the spans of `file`, and lists it. */
int filing_adopt(struct filing *filing, struct input *input, struct archived_file *file,
                 struct error *damage);

/* Frees the filing. Unless it fails, all that was added is durable, and `counts` are set. */
int filing_commit(struct filing *filing, struct filing_counts *counts);
