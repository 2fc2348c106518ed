#include "decoder/server/upload.h"

#include <stdlib.h>
#include <zstd.h>

#include "common/memory.h"
#include "decoder/input/record_batches.h"
#include "proto/shipping.h"

struct upload {
    struct bytes body;
    const struct token *token;
    const struct config *config;
    struct names *names;
    struct batch_reader *reader;
    uint64_t batches, records, rows;
    struct verified_upload *verified;
    size_t capacity;      /* of what was made from text */
    struct reply refusal; /* the first */
};

static void on_damage(void *context, const char *message)
{
    struct upload *upload = context;

    if (!upload->refusal.status)
        upload->refusal = reply_refusal(REFUSAL_INVALID_UPLOAD, "%s", message);
}

static void check_name(struct upload *upload, const char *what, name_id id)
{
    const char *name = names_text(upload->names, id);

    if (!upload->refusal.status && !token_allows(upload->token, name))
        upload->refusal = reply_refusal(REFUSAL_NAME_NOT_ALLOWED,
                                        "this token may not speak for the %s \"%.100s\": add the "
                                        "name to its line in the collector's --send-tokens",
                                        what, name ? name : "");
}

static void on_record(void *context, const struct text_record *record)
{
    struct upload *upload = context;

    upload->records++;
    if (record->type == RECORD_SOCKET)
        check_name(upload, "host", record->socket.host);
    else if (record->type == RECORD_USAGE)
        check_name(upload, "service", record->usage.service);
    else
        check_name(upload, "link", record->counter.link);
}

static void check_names_in_batch(struct upload *upload, const struct loaded_batch *batch)
{
    struct socket_record sockets[64];

    if (batch->header.kind != SOURCE_RECORDS)
        check_name(upload, "source", batch->header.source);
    if (batch->header.kind == SOURCE_PROBE)
        check_name(upload, "link", batch->header.link);
    for (size_t i = 0; i < batch->counts.usage; i++)
        check_name(upload, "service", batch->usage[i].service);
    for (size_t i = 0; i < batch->counts.counters; i++)
        check_name(upload, "link", batch->counters[i].link);
    for (size_t count; (count = batch_reader_sockets(upload->reader, sockets, COUNT_OF(sockets)));)
        for (size_t i = 0; i < count; i++)
            check_name(upload, "host", sockets[i].host);
}

static void on_converted(void *context, const struct input_batch *batch)
{
    struct upload *upload = context;
    struct verified_upload *verified = upload->verified;
    const size_t size = verified->batches.size + batch->place.size;

    verified->converted = memory_reserve(verified->converted, &upload->capacity, size, 1);
    memcpy(verified->converted + verified->batches.size, batch->frame, batch->place.size);
    verified->batches = (struct bytes){verified->converted, size};
    verified->span = span_hull(verified->span, batch_reach(batch->header, NULL));
}

static void on_batch(void *context, const struct input_batch *found)
{
    struct upload *upload = context;
    const struct batch_counts *counts = found->counts;
    struct error err;

    upload->batches++;

    /* A column of zeros takes no room, so the size alone does not bound the work. */
    upload->rows += (uint64_t)counts->flows + counts->tallies + counts->sockets + counts->usage +
                    counts->counters;
    if (!upload->refusal.status && upload->rows > UPLOAD_ROWS_MAX)
        upload->refusal = reply_refusal(
            REFUSAL_TOO_LARGE, "an upload may hold %d rows: send it in parts", UPLOAD_ROWS_MAX);
    if (upload->refusal.status)
        return;

    const struct loaded_batch *batch =
        batch_reader_load(upload->reader, found->frame, found->place, &err);
    if (!batch) {
        on_damage(upload, err.message);
        return;
    }
    upload->verified->span = span_hull(upload->verified->span, batch_reach(found->header, batch));
    if (upload->token && upload->token->patterns.count)
        check_names_in_batch(upload, batch);
}

/* What the frame declares, which zstd holds it to; a streamed one must be unpacked to tell. */
static int add_unpacked_size(struct frame_reader **frames, struct bytes frame, uint64_t *total,
                             struct error *err)
{
    const unsigned long long declared = ZSTD_getFrameContentSize(frame.data, frame.size);

    if (declared < ZSTD_CONTENTSIZE_ERROR) {
        *total += MIN_OF(declared, UPLOAD_UNPACKED_BYTES_MAX + 1ULL);
        return 0;
    }
    if (!*frames)
        *frames = frame_reader_new();

    const struct frame_batches *list = frame_open(*frames, frame, err);
    for (size_t i = 0; list && i < list->count; i++)
        *total += list->batches[i].size;
    return list ? 0 : -1;
}

static void check_frames(struct upload *upload)
{
    struct frame_reader *frames = NULL;
    uint64_t unpacked = 0;
    struct error err;

    for (size_t offset = 0; offset < upload->body.size && !upload->refusal.status;) {
        struct bytes frame = {upload->body.data + offset, upload->body.size - offset};

        if (frame_measure(frame, &frame.size, &err) < 0 ||
            add_unpacked_size(&frames, frame, &unpacked, &err) < 0)
            upload->refusal =
                reply_refusal(REFUSAL_INVALID_UPLOAD, "offset %zu: %s", offset, err.message);
        else if (unpacked > UPLOAD_UNPACKED_BYTES_MAX)
            upload->refusal =
                reply_refusal(REFUSAL_TOO_LARGE, "an upload may unpack to %d MiB: send it in parts",
                              UPLOAD_UNPACKED_BYTES_MAX >> 20);
        offset += frame.size;
    }
    frame_reader_free(frames);
}

static void check_body(struct upload *upload)
{
    /* Before anything is unpacked, even to tell what it is. */
    if (frame_starts(upload->body))
        check_frames(upload);
    if (upload->refusal.status)
        return;

    struct input input = input_of_bytes("", upload->body, upload->reader);
    input.config = upload->config;
    if (input.kind == INPUT_BATCHES) {
        upload->verified->batches = upload->body;
        input_read(&input, upload->reader,
                   &(struct input_visitor){on_batch, on_damage, NULL, upload});
    } else if (input.kind == INPUT_RECORDS && !input.compressed) {
        input_read(&input, upload->reader,
                   &(struct input_visitor){on_converted, on_damage, on_record, upload});
    } else if (input.kind == INPUT_RECORDS) {
        on_damage(upload, "the body holds compressed text records; send text unpacked");
    } else if (frame_starts(upload->body)) {
        on_damage(upload, "the zstd frames are corrupt or hold no batches; send text unpacked");
    }
    if (!upload->batches && !upload->records)
        on_damage(upload, "the body holds neither batches nor text records");
}

struct reply upload_verify(struct bytes body, const struct token *token,
                           const struct config *config, struct verified_upload *verified)
{
    struct upload upload = {
        .body = body, .token = token, .config = config, .names = names_new(), .verified = verified};

    *verified = (struct verified_upload){0};
    upload.reader = batch_reader_new(upload.names);
    check_body(&upload);
    batch_reader_free(upload.reader);
    names_free(upload.names);
    if (upload.refusal.status) {
        free(verified->converted);
        return upload.refusal;
    }
    return reply_json(json_pack("{s:{s:I,s:I,s:I,s:I}}", "accepted", "bytes", (json_int_t)body.size,
                                "crc32", (json_int_t)upload_checksum(body.data, body.size),
                                "batches", (json_int_t)upload.batches, "records",
                                (json_int_t)upload.records));
}
