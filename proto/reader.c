#include "proto/reader.h"

#include <stdlib.h>

#include "common/memory.h"
#include "common/timestamp.h"
#include "proto/flow_columns.h"
#include "proto/frames.h"
#include "proto/header.h"
#include "proto/unpack.h"

/* How many frames may be damaged before a file stops counting as a batch file. */
enum { RECOGNISE_FRAMES_MAX = 8 };

struct batch_reader {
    struct names *names;
    struct frame_reader *frames;
    struct arena scan_arena; /* apart, so that a scan leaves the loaded batch alone */

    struct arena arena;
    struct loaded_batch loaded;
    struct dictionary dictionary;
    const pb_flows *flows;
    const pb_sockets *sockets;
    size_t flows_given, sockets_given;
};

struct batch_reader *batch_reader_new(struct names *names)
{
    struct batch_reader *reader = memory_alloc(1, sizeof *reader);

    reader->names = names;
    reader->frames = frame_reader_new();
    return reader;
}

void batch_reader_free(struct batch_reader *reader)
{
    if (!reader)
        return;
    frame_reader_free(reader->frames);
    arena_release(&reader->scan_arena);
    arena_release(&reader->arena);
    free(reader);
}

struct names *batch_reader_names(const struct batch_reader *reader)
{
    return reader->names;
}

static struct bytes bytes_from(struct bytes file, size_t offset)
{
    return (struct bytes){file.data + offset, file.size - offset};
}

static bool recognise(struct frame_reader *frames, struct bytes file)
{
    enum frame_content content = FRAME_DAMAGED;
    size_t offset = 0;

    if (!frame_starts(file))
        return false;
    for (int i = 0; i < RECOGNISE_FRAMES_MAX && content == FRAME_DAMAGED; i++, offset++) {
        struct bytes header;
        struct error ignored;

        offset = frame_find(file, offset);
        if (offset == file.size)
            break;
        content = frame_peek(frames, bytes_from(file, offset), &header, &ignored);
    }
    return content == FRAME_ONE_BATCH || content == FRAME_REPACKED;
}

bool batch_reader_recognise(struct batch_reader *reader, const void *data, size_t size)
{
    return recognise(reader->frames, (struct bytes){data, size});
}

static struct batch_counts counts_of(const pb_counts *counts)
{
    return (struct batch_counts){counts->flows, counts->tallies, counts->sockets, counts->usage,
                                 counts->counters};
}

static int visit_header(struct batch_reader *reader, struct bytes packed, struct batch_place place,
                        const struct batch_visitor *visitor, struct error *err)
{
    struct arena *arena = &reader->scan_arena;
    struct batch_header header;

    arena_reset(arena);

    pb_header *message = unpack_message(arena, PB_DESCRIPTOR(header), packed);
    if (header_decode(message, reader->names, arena, &header, err) < 0)
        return error_wrap(err, "bad batch");

    const struct batch_counts counts = counts_of(message->counts);
    visitor->found(visitor->context, &header, &counts, place);
    return 0;
}

/* Visits every good batch, and fails with the last bad one, so that a frame gets one message. */
static int visit_repacked(struct batch_reader *reader, struct bytes frame, struct batch_place place,
                          const struct batch_visitor *visitor, struct error *err)
{
    for (int status = 0;; place.index++) {
        /* Each time, since the visitor may have loaded other frames. */
        const struct frame_batches *list = frame_open(reader->frames, frame, err);
        struct bytes header;

        if (!list || list->count == 0)
            return list ? 0 : -1;

        const size_t count = list->count;
        if (!batch_find_header(list->batches[place.index], &header))
            status = error_set(err, "bad batch: it must have one header");
        else if (visit_header(reader, header, place, visitor, err) < 0)
            status = -1;
        if (place.index + 1 == count)
            return status;
    }
}

/* Sets *size once the frame's end can be trusted. */
static int scan_frame(struct batch_reader *reader, struct bytes file, size_t offset, uint64_t base,
                      size_t *size, const struct batch_visitor *visitor, struct error *err)
{
    struct bytes frame = bytes_from(file, offset), header = {0};

    if (frame_measure(frame, &frame.size, err) < 0)
        return -1;

    /* A cut frame borrows its end from the next one. Then no frame seems to follow it. */
    const size_t end = offset + frame.size;
    const bool suspect = end < file.size && !frame_starts(bytes_from(file, end));
    if (frame_is_skippable(frame)) {
        *size = suspect ? 0 : frame.size;
        return suspect ? error_set(err, "a skippable zstd frame is corrupt") : 0;
    }

    const enum frame_content content = frame_peek(reader->frames, frame, &header, err);
    if (content == FRAME_DAMAGED || content == FRAME_FOREIGN ||
        (suspect && !frame_open(reader->frames, frame, err)))
        return -1;

    const struct batch_place place = {.offset = base + offset, .size = (uint32_t)frame.size};
    *size = frame.size;
    return content == FRAME_ONE_BATCH ? visit_header(reader, header, place, visitor, err)
                                      : visit_repacked(reader, frame, place, visitor, err);
}

void batch_reader_scan(struct batch_reader *reader, const void *data, size_t size,
                       const struct batch_visitor *visitor)
{
    batch_reader_scan_at(reader, data, size, 0, visitor);
}

void batch_reader_scan_at(struct batch_reader *reader, const void *data, size_t size, uint64_t base,
                          const struct batch_visitor *visitor)
{
    const struct bytes file = {data, size};

    for (size_t offset = 0; offset < size;) {
        size_t frame_size = 0;
        struct error err;

        if (scan_frame(reader, file, offset, base, &frame_size, visitor, &err) < 0 &&
            visitor->damaged) {
            error_prepend(&err, "offset %zu", (size_t)base + offset);
            visitor->damaged(visitor->context, err.message);
        }
        offset = frame_size ? offset + frame_size : frame_find(file, offset + 1);
    }
}

/* NULL only for an error. */
static void *load_rows(struct batch_reader *reader, const struct row_layout *layout, void *message,
                       size_t count, struct error *err)
{
    message = rows_prepare(layout, message, count, &reader->dictionary, &reader->arena, err);
    if (!message)
        return NULL;

    void *rows = arena_alloc(&reader->arena, count, layout->row_size);
    rows_decode(layout, message, 0, count, &reader->dictionary, rows);
    return rows;
}

static int load_batch(struct batch_reader *reader, struct bytes packed, struct error *err)
{
    struct loaded_batch *loaded = &reader->loaded;
    struct arena *arena = &reader->arena;
    struct bytes header;

    /* protobuf would merge a second header into the one that the scan saw. */
    if (!batch_find_header(packed, &header))
        return error_set(err, "it must have one header");

    pb_batch *batch = unpack_message(arena, PB_DESCRIPTOR(batch), packed);
    if (!batch)
        return error_set(err, "it is not a wanprobe.v1.Batch of a sane size");
    if (header_decode(batch->header, reader->names, arena, &loaded->header, err) < 0 ||
        dictionary_decode(batch, arena, reader->names, &reader->dictionary, err) < 0)
        return -1;

    const pb_counts *counts = batch->header->counts;
    const struct flow_limits limits = {reader->dictionary.address_count, counts->paths,
                                       batch_interval_start_ns(&loaded->header)};
    loaded->paths = load_rows(reader, &path_layout, batch->paths, counts->paths, err);
    loaded->tallies = load_rows(reader, &tally_layout, batch->tallies, counts->tallies, err);
    loaded->usage = load_rows(reader, &usage_layout, batch->usage, counts->usage, err);
    loaded->counters = load_rows(reader, &counter_layout, batch->counters, counts->counters, err);
    reader->flows = flows_prepare(batch->flows, counts->flows, &limits, arena, err);
    reader->sockets = rows_prepare(&socket_layout, batch->sockets, counts->sockets,
                                   &reader->dictionary, arena, err);
    if (!loaded->paths || !loaded->tallies || !loaded->usage || !loaded->counters ||
        !reader->flows || !reader->sockets)
        return -1;
    if (loaded->header.kind == SOURCE_RECORDS &&
        !(loaded->details = load_rows(reader, &detail_layout, batch->details,
                                      (size_t)counts->sockets + counts->counters, err)))
        return -1;
    loaded->path_count = counts->paths;
    loaded->counts = counts_of(counts);
    return 0;
}

static int load_place(struct batch_reader *reader, const void *frame, struct batch_place place,
                      struct error *err)
{
    const struct frame_batches *list =
        frame_open(reader->frames, (struct bytes){frame, place.size}, err);

    if (!list)
        return -1;
    if (place.index >= list->count)
        return error_set(err, "the zstd frame has no batch %u", place.index);
    return load_batch(reader, list->batches[place.index], err) < 0 ? error_wrap(err, "bad batch")
                                                                   : 0;
}

const struct loaded_batch *batch_reader_load(struct batch_reader *reader, const void *frame,
                                             struct batch_place place, struct error *err)
{
    arena_reset(&reader->arena);
    reader->loaded = (struct loaded_batch){0};
    reader->flows_given = reader->sockets_given = 0;
    if (load_place(reader, frame, place, err) == 0)
        return &reader->loaded;
    error_prepend(err, "offset %zu", (size_t)place.offset);
    return NULL;
}

size_t batch_reader_flows(struct batch_reader *reader, struct flow *flows, size_t max)
{
    const size_t count = MIN_OF(max, reader->loaded.counts.flows - reader->flows_given);

    flows_decode(reader->flows, reader->flows_given, count, reader->dictionary.addresses, flows);
    reader->flows_given += count;
    return count;
}

size_t batch_reader_sockets(struct batch_reader *reader, struct socket_record *sockets, size_t max)
{
    const size_t count = MIN_OF(max, reader->loaded.counts.sockets - reader->sockets_given);

    rows_decode(&socket_layout, reader->sockets, reader->sockets_given, count, &reader->dictionary,
                sockets);
    for (size_t i = 0; reader->loaded.details && i < count; i++) {
        const struct record_detail *detail = &reader->loaded.details[reader->sockets_given + i];
        struct socket_record *socket = &sockets[i];

        socket->start_ns = MIN_OF(socket->start_ns + detail->start_after_ns, TIME_MAX);
        socket->end_ns = MAX_OF(socket->end_ns - detail->end_before_ns, socket->start_ns);
    }
    reader->sockets_given += count;
    return count;
}
