#include "decoder/input/settle_rows.h"

#include <stdlib.h>

#include "decoder/input/host_time.h"
#include "decoder/input/record_batches.h"

/* One batch's rows of one type. */
struct row_list {
    struct indexed_rows kept;
    size_t seen, total;
};

struct batch_lists {
    struct catalog *catalog;
    uint64_t batch_key;
    struct span of_hosts; /* the time in which their counts may be used */
    struct row_list sockets, usage;
};

/* Copies without an id have equal times, so they meet in the join and are dropped there. */
static bool counts(const struct batch_lists *lists, const struct text_record *record)
{
    struct map *ids = &lists->catalog->record_ids;
    const size_t known = ids->count;

    if (!record->has_id)
        return true;

    struct id_owner *owner = map_obtain(ids, &(uint64_t){record_key(record)});
    if (owner->counted || (ids->count == known && owner->batch_key != lists->batch_key))
        return false;
    return owner->counted = true;
}

static void note_row(struct row_list *list, struct span span, bool kept)
{
    if (kept) {
        list->kept.span = span_hull(list->kept.span, span);
        list->kept.count++;
    } else {
        if (!list->kept.repeated)
            list->kept.repeated = memory_alloc(list->total, sizeof *list->kept.repeated);
        list->kept.repeated[list->seen] = true;
    }
    list->seen++;
}

static void on_record(void *context, const struct text_record *record)
{
    struct batch_lists *lists = context;
    const struct span span = record_span(record);
    const bool kept = counts(lists, record);

    if (record->type != RECORD_COUNTER)
        note_row(record->type == RECORD_SOCKET ? &lists->sockets : &lists->usage, span, kept);
    if (kept && record->type == RECORD_SOCKET)
        agent_addresses_add(&lists->catalog->agent_addresses, &record->socket.local,
                            record->socket.host, span);
    if (kept && record->type == RECORD_SOCKET && span_overlap(span, lists->of_hosts) &&
        socket_has_count(&record->socket))
        span_set_add(&lists->catalog->host_slots, span_round_out(span, HOST_SLOT_NS));
    if (kept && record->type == RECORD_COUNTER)
        catalog_add_counter(lists->catalog, &record->counter);
}

/* A service may log long after the transfer, so records are indexed by their own times. */
static bool index_records(struct catalog *catalog, struct stored_batch *batch, struct span of_hosts)
{
    const struct loaded_batch *loaded = catalog_load(catalog, batch);
    struct batch_lists lists = {
        .catalog = catalog,
        .batch_key = batch_key(&batch->header),
        .of_hosts = of_hosts,
        .sockets = {.kept.batch = batch, .total = batch->counts.sockets},
        .usage = {.kept.batch = batch, .total = batch->counts.usage},
    };

    if (!loaded)
        return false;
    batch_visit_records(catalog->reader, loaded, on_record, &lists);
    row_index_add(&catalog->sockets, lists.sockets.kept);
    row_index_add(&catalog->usage, lists.usage.kept);
    return true;
}

static int compare_pointed(const void *left, const void *right)
{
    return stored_batch_compare_places(*(struct stored_batch *const *)left,
                                       *(struct stored_batch *const *)right);
}

void settle_rows(struct catalog *catalog)
{
    struct stored_batch **with_records =
        memory_alloc(catalog->batch_count + catalog->record_batch_count, sizeof(void *));
    struct map text_seen = SET_OF(uint64_t);
    const struct span of_hosts = host_time_allowed(catalog);
    size_t count = 0;

    for (size_t i = 0; i < catalog->batch_count; i++) {
        struct stored_batch *batch = &catalog->batches[i];

        row_index_add(&catalog->sockets,
                      (struct indexed_rows){batch_span(batch), batch, batch->counts.sockets, NULL});
        if (batch_has_records(&batch->header, &batch->counts))
            with_records[count++] = batch;
    }
    for (size_t i = 0; i < catalog->record_batch_count; i++)
        with_records[count++] = &catalog->record_batches[i];

    /* In the order in which they were added, for the first record with an id is the one to count.
     */
    qsort(with_records, count, sizeof(void *), compare_pointed);
    for (size_t i = 0; i < count; i++) {
        struct stored_batch *batch = with_records[i];
        const bool from_text = batch->header.kind == SOURCE_RECORDS;
        const uint64_t key = batch_key(&batch->header);

        batch->superseded = from_text && map_find(&text_seen, &key);
        if (!batch->superseded && index_records(catalog, batch, of_hosts) && from_text)
            map_add(&text_seen, &key);
    }
    row_index_sort(&catalog->sockets);
    row_index_sort(&catalog->usage);
    map_release(&catalog->record_ids);
    map_release(&text_seen);
    free(with_records);
}
