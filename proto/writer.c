#include "proto/writer.h"

#include <stdlib.h>
#include <zstd.h>

#include "common/memory.h"
#include "proto/flow_columns.h"
#include "proto/header.h"
#include "proto/wire.h"

enum {
    /* Columns are mostly noise with a skew: entropy coding does the work, not the match search. */
    COMPRESSION_LEVEL = 1,
    /* An agent has few rows and time to spare, and there are thousands of agents. */
    AGENT_COMPRESSION_LEVEL = 6,
    /* A smaller column does not repay a block, and a Huffman table, of its own. */
    OWN_BLOCK_BYTES = 256,
    PART_TOO_LARGE = 1,
};

struct batch_writer {
    struct batch_sink sink;
    uint64_t run, sequence;
    uint64_t lost_batches; /* not yet reported in a header that reached the sink */
    struct encoder encoder;
    ZSTD_CCtx *zstd;
    ZSTD_outBuffer frames; /* of the interval being written */
};

struct batch_writer *batch_writer_new(struct batch_sink sink)
{
    struct batch_writer *writer = memory_alloc(1, sizeof *writer);

    writer->sink = sink;
    arc4random_buf(&writer->run, sizeof writer->run);
    writer->zstd = memory_checked(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_checksumFlag, 1);
    return writer;
}

void batch_writer_free(struct batch_writer *writer)
{
    if (!writer)
        return;
    arena_release(&writer->encoder.arena);
    name_set_release(&writer->encoder.names);
    ZSTD_freeCCtx(writer->zstd);
    free(writer->frames.dst);
    free(writer);
}

/* A packed Segment on its way into a frame. */
struct compression {
    struct batch_writer *writer;
    const uint8_t *done; /* up to here */
    size_t status;       /* zstd's */
};

static void compress_until(struct compression *compression, const uint8_t *end,
                           ZSTD_EndDirective directive)
{
    ZSTD_outBuffer *out = &compression->writer->frames;
    ZSTD_inBuffer in = {compression->done, (size_t)(end - compression->done), 0};

    if (ZSTD_isError(compression->status))
        return;
    do {
        out->dst = memory_reserve(out->dst, &out->size, out->pos + ZSTD_compressBound(in.size), 1);
        compression->status = ZSTD_compressStream2(compression->writer->zstd, out, &in, directive);
    } while (compression->status > 0 && !ZSTD_isError(compression->status));
    compression->done = end;
}

/* Ends a zstd block after the header, and after each column so that it gets its own statistics. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the schema, which has no cycle */
static void compress_fields(struct compression *compression, const ProtobufCMessageDescriptor *type,
                            const uint8_t *at, const uint8_t *end)
{
    struct wire_field field;

    while (wire_field_read(at, (size_t)(end - at), &field)) {
        const ProtobufCFieldDescriptor *declared =
            protobuf_c_message_descriptor_get_field(type, (unsigned)field.number);
        const uint8_t *content = at + field.head_size;

        at = content + field.size;
        if (declared->descriptor == PB_DESCRIPTOR(header) ||
            (declared->flags & PROTOBUF_C_FIELD_FLAG_PACKED && field.size >= OWN_BLOCK_BYTES))
            compress_until(compression, at, ZSTD_e_flush);
        else if (declared->type == PROTOBUF_C_TYPE_MESSAGE)
            compress_fields(compression, declared->descriptor, content, at);
    }
}

/*
 * Asking protobuf-c for the exact size costs a pass over every value. But all else than text lies
 * in the arena, where a value takes 8 bytes that pack into at most 10, and a field more than its
 * tag and length.
 */
static size_t packed_size_bound(const pb_batch *batch, const struct arena *arena)
{
    size_t size = arena->total / 8 * 10 + sizeof *batch +
                  protobuf_c_message_get_packed_size(&batch->header->base);

    for (size_t i = 0; i < batch->n_names; i++)
        size += strlen(batch->names[i]);
    return size;
}

static int append_frame(struct batch_writer *writer, pb_batch *batch, struct error *err)
{
    pb_segment segment = WANPROBE__V1__SEGMENT__INIT;

    segment.n_batches = 1;
    segment.batches = &batch;

    struct arena *arena = &writer->encoder.arena;
    uint8_t *packed = arena_alloc(arena, packed_size_bound(batch, arena), 1);
    const size_t size = protobuf_c_message_pack(&segment.base, packed);
    if (size > BATCH_BYTES_MAX)
        return PART_TOO_LARGE;

    struct compression compression = {.writer = writer, .done = packed};
    ZSTD_CCtx_reset(writer->zstd, ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_compressionLevel,
                           (int)batch->header->kind == SOURCE_AGENT ? AGENT_COMPRESSION_LEVEL
                                                                    : COMPRESSION_LEVEL);
    ZSTD_CCtx_setPledgedSrcSize(writer->zstd, size);
    compress_fields(&compression, PB_DESCRIPTOR(segment), packed, packed + size);
    compress_until(&compression, packed + size, ZSTD_e_end);
    if (ZSTD_isError(compression.status))
        return error_set(err, "zstd: %s", ZSTD_getErrorName(compression.status));
    return 0;
}

static int encode_rows(struct encoder *encoder, const struct batch_rows *rows, uint64_t seed,
                       pb_batch *batch, struct error *err)
{
    const size_t ends =
        rows->flow_count + MIN_OF(rows->path_count, rows->flow_count) + rows->socket_count;
    const size_t detail_count = rows->details ? rows->socket_count + rows->counter_count : 0;
    pb_counts *counts = batch->header->counts;
    struct flow_draft draft;

    encoder->addresses = address_set_new(&encoder->arena, 2 * ends, seed);
    if (flows_encode(rows->flows, rows->flow_count, rows->paths, rows->path_count, encoder, &draft,
                     err) < 0)
        return -1;
    for (size_t i = 0; i < draft.path_count; i++)
        if (draft.paths[i].tunnel > TUNNEL_GENEVE)
            batch->header->version = 2;
    counts->paths = (uint32_t)draft.path_count;
    counts->flows = (uint32_t)rows->flow_count;
    counts->tallies = (uint32_t)rows->tally_count;
    counts->sockets = (uint32_t)rows->socket_count;
    counts->usage = (uint32_t)rows->usage_count;
    counts->counters = (uint32_t)rows->counter_count;

    batch->paths = rows_encode(&path_layout, draft.paths, counts->paths, encoder);
    batch->tallies = rows_encode(&tally_layout, rows->tallies, counts->tallies, encoder);
    batch->sockets = rows_encode(&socket_layout, rows->sockets, counts->sockets, encoder);
    batch->usage = rows_encode(&usage_layout, rows->usage, counts->usage, encoder);
    batch->counters = rows_encode(&counter_layout, rows->counters, counts->counters, encoder);
    batch->details = rows_encode(&detail_layout, rows->details, detail_count, encoder);

    name_set_encode(&encoder->names, &encoder->arena, batch);
    batch->addresses = address_set_encode(&encoder->addresses, &encoder->arena);

    batch->flows = flows_finish(&draft, encoder);
    rows_finish(&path_layout, batch->paths, counts->paths, encoder);
    rows_finish(&tally_layout, batch->tallies, counts->tallies, encoder);
    rows_finish(&socket_layout, batch->sockets, counts->sockets, encoder);
    rows_finish(&usage_layout, batch->usage, counts->usage, encoder);
    rows_finish(&counter_layout, batch->counters, counts->counters, encoder);
    rows_finish(&detail_layout, batch->details, detail_count, encoder);
    return 0;
}

/* Narrows `count` rows to at most `most`, from row `first` on. */
static const void *slice(const void *rows, size_t *count, size_t row_size, size_t first,
                         size_t most)
{
    *count = first < *count ? MIN_OF(*count - first, most) : 0;
    return *count ? (const char *)rows + first * row_size : NULL;
}

static struct batch_rows rows_of_part(struct batch_rows rows, size_t first, size_t most)
{
    rows.flows = slice(rows.flows, &rows.flow_count, sizeof *rows.flows, first, most);
    rows.tallies = slice(rows.tallies, &rows.tally_count, sizeof *rows.tallies, first, most);
    rows.sockets = slice(rows.sockets, &rows.socket_count, sizeof *rows.sockets, first, most);
    rows.usage = slice(rows.usage, &rows.usage_count, sizeof *rows.usage, first, most);
    rows.counters = slice(rows.counters, &rows.counter_count, sizeof *rows.counters, first, most);
    return rows;
}

static uint32_t count_parts(const struct batch_rows *rows, size_t rows_per_part)
{
    const size_t counts[] = {rows->flow_count, rows->tally_count, rows->socket_count,
                             rows->usage_count, rows->counter_count};
    size_t most = 1;

    for (size_t i = 0; i < COUNT_OF(counts); i++)
        most = MAX_OF(most, counts[i]);
    return (uint32_t)((most + rows_per_part - 1) / rows_per_part);
}

static int encode_parts(struct batch_writer *writer, const struct names *names,
                        struct batch_header header, const struct batch_rows *rows,
                        size_t rows_per_part, struct error *err)
{
    struct encoder *encoder = &writer->encoder;
    int status = header_check(&header, err);

    writer->frames.pos = 0;
    for (; status == 0 && header.part < header.parts; header.part++, header.sequence++) {
        const struct batch_rows part =
            rows_of_part(*rows, header.part * rows_per_part, rows_per_part);
        pb_batch batch = WANPROBE__V1__BATCH__INIT;

        arena_reset(&encoder->arena);
        name_set_start(&encoder->names, names);
        batch.header = header_encode(&header, names, &encoder->arena);
        status = encode_rows(encoder, &part, writer->run, &batch, err);
        if (status == 0)
            status = append_frame(writer, &batch, err);
    }
    return status;
}

/* Sets header->parts. Only very long names make a part too large, and then parts get fewer rows. */
static int encode_interval(struct batch_writer *writer, const struct names *names,
                           struct batch_header *header, const struct batch_rows *rows,
                           struct error *err)
{
    for (size_t rows_per_part = BATCH_ROWS_MAX; rows_per_part > 0; rows_per_part /= 4) {
        header->parts = count_parts(rows, rows_per_part);

        const int status = encode_parts(writer, names, *header, rows, rows_per_part, err);
        if (status != PART_TOO_LARGE)
            return status < 0 ? error_wrap(err, "cannot encode a batch") : 0;
    }
    return error_set(err, "cannot encode a batch: one row takes more than %d bytes",
                     BATCH_BYTES_MAX);
}

int batch_writer_write(struct batch_writer *writer, const struct names *names,
                       const struct batch_header *header, const struct batch_rows *rows,
                       struct error *err)
{
    struct batch_header first = *header;

    if (header->kind != SOURCE_RECORDS) {
        first.run = writer->run;
        first.sequence = writer->sequence;
    }
    first.part = 0;
    first.loss.batches += writer->lost_batches;

    int status = encode_interval(writer, names, &first, rows, err);
    if (status == 0)
        status = writer->sink.write(writer->sink.context, &first, writer->frames.dst,
                                    writer->frames.pos, err);
    writer->sequence += first.parts;
    writer->lost_batches = status < 0 ? first.loss.batches + first.parts : 0;
    return status;
}
