#include "decoder/archive/record_ids.h"

#include "decoder/input/record_batches.h"

/* Gives the batch that has the id from now on. `first` gets the span of that batch's record. */
static int64_t obtain_owner(struct database *db, int64_t id, int64_t batch, struct span span,
                            int64_t now_ns, struct span *first)
{
    sqlite3_stmt *row =
        database_query(db, "SELECT batch, start_ns, end_ns FROM record_ids WHERE id = ?", "i", id);

    *first = (struct span){0};
    while (database_next(db, row)) {
        batch = sqlite3_column_int64(row, 0);
        *first = column_span(row, 1);
    }
    if (!span_length(*first))
        database_run(db,
                     "INSERT INTO record_ids (id, batch, start_ns, end_ns, arrived_ns) "
                     "VALUES (?, ?, ?, ?, ?)",
                     "iisi", id, batch, span, now_ns);
    return batch;
}

bool record_ids_note(struct archive *archive, const struct text_record *record, uint64_t batch_key,
                     int64_t now_ns)
{
    const int64_t id = (int64_t)record_key(record);
    struct span spans[2] = {record_span(record)};

    if (!record->has_id)
        return true;

    const int64_t owner =
        obtain_owner(archive->index, id, (int64_t)batch_key, spans[0], now_ns, &spans[1]);
    if (owner == (int64_t)batch_key)
        return true;

    /* At the first record's time too: a join there may read the file that has the later one. */
    for (size_t i = 0; i < COUNT_OF(spans); i++)
        database_run(
            archive->index,
            "INSERT OR REPLACE INTO repeated_ids (start_ns, end_ns, id, batch, arrived_ns) "
            "VALUES (?, ?, ?, ?, ?)",
            "siii", spans[i], id, owner, now_ns);
    return false;
}

/* Each is a run of its own, and the index keeps runs far longer than it keeps their batches. */
bool record_ids_admit_batch(struct archive *archive, const struct batch_header *header,
                            int64_t now_ns)
{
    const int64_t key = (int64_t)batch_key(header);
    struct span first;

    obtain_owner(archive->index, key, key, batch_reach(header, NULL), now_ns, &first);
    return !span_length(first);
}

void record_ids_assign(struct archive *archive, struct span window, struct catalog *catalog)
{
    /* A reader may have the index of an earlier release, which no collector has upgraded yet. */
    if (!database_has_table(archive->index, "repeated_ids"))
        return;

    sqlite3_stmt *row = database_query(
        archive->index, "SELECT id, batch FROM repeated_ids WHERE end_ns > ? AND start_ns < ?", "s",
        window);

    while (database_next(archive->index, row))
        catalog_assign_id(catalog, (uint64_t)sqlite3_column_int64(row, 0),
                          (uint64_t)sqlite3_column_int64(row, 1));
}

void record_ids_forget(struct archive *archive)
{
    struct database *db = archive->index;

    /* A merged file counts as having come with the latest of its parts. */
    const int64_t before_ns =
        database_number(db, 0, "SELECT min(arrived_ns) FROM files WHERE NOT retired", "") -
        NS_PER_DAY;

    database_run(db, "DELETE FROM record_ids WHERE arrived_ns < ?", "i", before_ns);
    database_run(db, "DELETE FROM repeated_ids WHERE arrived_ns < ?", "i", before_ns);
}
