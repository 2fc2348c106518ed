/*
 * Records with one id count once, even where their times lie so far apart that no join sees both.
 * The index therefore knows which batch first had each id, and at which times it has come again.
 */
#pragma once

#include "decoder/archive/archive.h"

/* Whether this record, of the batch with that key, is the one that counts. */
bool record_ids_note(struct archive *archive, const struct text_record *record, uint64_t batch_key,
                     int64_t now_ns);

/* Whether a batch that was made from text is new. From now on it is not. */
bool record_ids_admit_batch(struct archive *archive, const struct batch_header *header,
                            int64_t now_ns);

/* Tells the catalog which batch has each id that came more than once within the window. */
void record_ids_assign(struct archive *archive, struct span window, struct catalog *catalog);

/* Those that came well before every file that is still stored. */
void record_ids_forget(struct archive *archive);
