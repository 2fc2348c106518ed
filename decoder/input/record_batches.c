#include "decoder/input/record_batches.h"

#include <stdlib.h>

#include "common/map.h"

/* Changing these changes the batches that a text gives, so a copy sent later is stored again. */
enum {
    SORTED_RECORDS_MAX = 32768,
    BATCH_RECORDS_MIN = 256,  /* keeps batches few where records are sparse */
    BATCH_RECORDS_MAX = 2048, /* even with the longest names, they fit one part */
};

/* Records that start within one of these keep the order that they came in. */
#define GRAIN_NS (10 * NS_PER_SECOND)

struct sort_key {
    uint32_t group; /* the type and the length class */
    uint32_t index;
    int64_t grain;
};

struct record_batcher {
    const struct names *names;
    struct batch_writer *writer;
    struct map ids;
    struct text_record *records;
    size_t count, capacity;
    int result;
    struct error failure;
};

struct span record_span(const struct text_record *record)
{
    if (record->type == RECORD_SOCKET)
        return span_of_record(record->socket.start_ns, record->socket.end_ns);
    if (record->type == RECORD_USAGE)
        return span_of_record(record->usage.start_ns, record->usage.end_ns);
    return span_of_record(record->counter.time_ns, record->counter.time_ns);
}

struct span batch_reach(const struct batch_header *header, const struct loaded_batch *loaded)
{
    struct span span = span_of_record(header->start_ns, header->end_ns);

    for (size_t i = 0; loaded && i < loaded->counts.usage; i++)
        span = span_hull(span, span_of_record(loaded->usage[i].start_ns, loaded->usage[i].end_ns));
    for (size_t i = 0; loaded && i < loaded->counts.counters; i++)
        span = span_hull(span, span_of_record(loaded->counters[i].time_ns, 0));
    return span;
}

struct record_batcher *record_batcher_new(const struct names *names, struct batch_sink sink)
{
    struct record_batcher *batcher = memory_alloc(1, sizeof *batcher);

    batcher->names = names;
    batcher->writer = batch_writer_new(sink);
    batcher->ids = SET_OF(uint64_t);
    return batcher;
}

static struct record_detail detail_of(const struct text_record *record)
{
    struct record_detail detail = {.id = record->has_id ? record->id : 0, .has_id = record->has_id};

    if (record->type == RECORD_SOCKET) {
        const int64_t end_ns = record->socket.end_ns;

        detail.start_after_ns = (uint32_t)(record->socket.start_ns % NS_PER_MS);
        detail.end_before_ns = (uint32_t)(time_ceil(end_ns, NS_PER_MS) - end_ns);
    }
    return detail;
}

static void write_batch(struct record_batcher *batcher, const struct sort_key *keys, size_t count)
{
    const enum record_type type = batcher->records[keys->index].type;
    struct socket_record *sockets =
        memory_alloc(type == RECORD_SOCKET ? count : 0, sizeof *sockets);
    struct usage_record *usage = memory_alloc(type == RECORD_USAGE ? count : 0, sizeof *usage);
    struct counter_record *counters =
        memory_alloc(type == RECORD_COUNTER ? count : 0, sizeof *counters);
    struct record_detail *details = memory_alloc(count, sizeof *details);
    struct batch_rows rows = {
        .sockets = sockets, .usage = usage, .counters = counters, .details = details};
    struct batch_header header = {.kind = SOURCE_RECORDS, .interval_ns = GRAIN_NS};
    struct span span = {0};

    for (size_t i = 0; i < count; i++) {
        const struct text_record *record = &batcher->records[keys[i].index];

        if (type == RECORD_SOCKET)
            sockets[rows.socket_count++] = record->socket;
        else if (type == RECORD_USAGE)
            usage[rows.usage_count++] = record->usage;
        else
            counters[rows.counter_count++] = record->counter;
        details[i] = detail_of(record);
        span = span_hull(span, record_span(record));
        header.run = hash_mix(hash_mix(header.run, record->content_hash), record->id);
    }
    header.start_ns = span.start_ns;
    header.end_ns = MIN_OF(span.end_ns, TIME_MAX);
    if (batcher->result == 0)
        batcher->result =
            batch_writer_write(batcher->writer, batcher->names, &header, &rows, &batcher->failure);
    free(sockets);
    free(usage);
    free(counters);
    free(details);
}

static int compare_keys(const void *left, const void *right)
{
    const struct sort_key *a = left, *b = right;

    if (a->group != b->group)
        return COMPARE(a->group, b->group);
    return a->grain != b->grain ? COMPARE(a->grain, b->grain) : COMPARE(a->index, b->index);
}

/* Whether `next` goes into the batch that has the `count` keys before it. */
static bool continues_batch(const struct sort_key *next, size_t count)
{
    const int64_t grains_an_hour = NS_PER_HOUR / GRAIN_NS;
    const struct sort_key *last = next - 1;

    return count < BATCH_RECORDS_MAX && next->group == last->group &&
           (count < BATCH_RECORDS_MIN ? next->grain / grains_an_hour == last->grain / grains_an_hour
                                      : next->grain == last->grain);
}

static void write_batches(struct record_batcher *batcher)
{
    struct sort_key *keys = memory_alloc(batcher->count, sizeof *keys);
    bool sorted = true;

    for (uint32_t i = 0; i < batcher->count; i++) {
        const struct text_record *record = &batcher->records[i];
        const struct span span = record_span(record);

        keys[i] = (struct sort_key){record->type << 8 | (uint32_t)span_length_class(span), i,
                                    span.start_ns / GRAIN_NS};
        sorted = sorted && (!i || compare_keys(&keys[i - 1], &keys[i]) < 0);
    }
    if (!sorted)
        qsort(keys, batcher->count, sizeof *keys, compare_keys);
    for (size_t first = 0, count; first < batcher->count; first += count) {
        for (count = 1;
             first + count < batcher->count && continues_batch(keys + first + count, count);)
            count++;
        write_batch(batcher, keys + first, count);
    }
    batcher->count = 0;
    free(keys);
}

void record_batcher_add(struct record_batcher *batcher, const struct text_record *record)
{
    /* Sorting would lose which came first. */
    if (record->has_id && !map_add(&batcher->ids, &(uint64_t){record_key(record)}))
        return;
    batcher->records =
        memory_reserve(batcher->records, &batcher->capacity, batcher->count + 1, sizeof *record);
    batcher->records[batcher->count++] = *record;
    if (batcher->count == SORTED_RECORDS_MAX)
        write_batches(batcher);
}

int record_batcher_finish(struct record_batcher *batcher, struct error *err)
{
    write_batches(batcher);

    const int result = batcher->result;
    *err = batcher->failure;
    batch_writer_free(batcher->writer);
    map_release(&batcher->ids);
    free(batcher->records);
    free(batcher);
    return result;
}

static struct text_record record_with_id(enum record_type type, const struct record_detail *detail)
{
    return (struct text_record){
        .type = type, .has_id = detail && detail->has_id, .id = detail ? detail->id : 0};
}

void batch_visit_records(struct batch_reader *reader, const struct loaded_batch *loaded,
                         record_visitor *visit, void *context)
{
    const struct record_detail *detail = loaded->details;
    struct socket_record sockets[128];
    struct text_record record;

    for (size_t count;
         detail && (count = batch_reader_sockets(reader, sockets, COUNT_OF(sockets)));) {
        for (size_t i = 0; i < count; i++) {
            record = record_with_id(RECORD_SOCKET, detail++);
            record.socket = sockets[i];
            visit(context, &record);
        }
    }
    for (size_t i = 0; i < loaded->counts.usage; i++) {
        record = (struct text_record){.type = RECORD_USAGE,
                                      .has_id = true,
                                      .id = loaded->usage[i].id,
                                      .usage = loaded->usage[i]};
        visit(context, &record);
    }
    for (size_t i = 0; i < loaded->counts.counters; i++) {
        record = record_with_id(RECORD_COUNTER, detail ? detail++ : NULL);
        record.counter = loaded->counters[i];
        visit(context, &record);
    }
}
