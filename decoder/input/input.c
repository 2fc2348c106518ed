#include "decoder/input/input.h"

#include <stdlib.h>
#include <string.h>

#include "common/files.h"
#include "common/memory.h"
#include "decoder/input/record_batches.h"
#include "decoder/input/text_input.h"
#include "probe/file/byte_stream.h"
#include "probe/file/replay.h"
#include "proto/frames.h"
#include "proto/schema.h"

enum { HEAD_BYTES = 1 << 20 };

/* Classifying */

struct input input_of_batches(const char *name, struct bytes bytes)
{
    return (struct input){
        .name = name, .kind = INPUT_BATCHES, .size = bytes.size, .fd = -1, .head = bytes};
}

struct input input_of_bytes(const char *name, struct bytes bytes, struct batch_reader *reader)
{
    struct input input = input_of_batches(name, bytes);

    if (batch_reader_recognise(reader, bytes.data, bytes.size))
        input.kind = INPUT_BATCHES;
    else if (bytes.size && replay_recognise(bytes.data, bytes.size))
        input.kind = INPUT_CAPTURE;
    else if (bytes.size && text_input_recognise(bytes, &input.compressed))
        input.kind = INPUT_RECORDS;
    else
        input.kind = INPUT_UNKNOWN;
    return input;
}

static int open_with_head(struct input *input, const char *name, int fd, uint64_t size,
                          size_t head_max, struct batch_reader *reader, struct error *err)
{
    const size_t head_size = MIN_OF(size, (uint64_t)head_max);
    uint8_t *head = memory_resize(NULL, head_size + 1, 1);

    if (file_read_at(fd, 0, head, head_size, err) < 0) {
        free(head);
        return -1;
    }
    *input = input_of_bytes(name, (struct bytes){head, head_size}, reader);
    input->fd = fd;
    input->size = size;
    input->buffer = head;
    return 0;
}

int input_open(struct input *input, const char *name, int fd, uint64_t size,
               struct batch_reader *reader, struct error *err)
{
    if (open_with_head(input, name, fd, size, HEAD_BYTES, reader, err) < 0)
        return -1;
    if (input->kind != INPUT_UNKNOWN || size <= HEAD_BYTES)
        return 0;
    input_release(input);
    return open_with_head(input, name, fd, size, BYTE_STREAM_COMPRESSED_BLOCK_MAX, reader, err);
}

void input_release(struct input *input)
{
    free(input->buffer);
    input->buffer = NULL;
}

bool input_is_named_as_batches(const char *name)
{
    const size_t size = strlen(name), suffix_size = strlen(BATCH_SUFFIX);

    return size >= suffix_size && !strcmp(name + size - suffix_size, BATCH_SUFFIX);
}

bool input_has_batches(const struct input *input)
{
    return input->kind == INPUT_BATCHES || input->kind == INPUT_RECORDS ||
           (input->kind == INPUT_UNKNOWN && input_is_named_as_batches(input->name));
}

/* Reading */

struct reading {
    struct batch_reader *reader;
    const struct input_visitor *visitor;
    struct record_batcher *batcher;

    const uint8_t *piece; /* being scanned */
    uint64_t offset;      /* of that piece */
    uint64_t frames_end;  /* of the frames visited so far */
};

static void on_batch(void *context, const struct batch_header *header,
                     const struct batch_counts *counts, struct batch_place place)
{
    struct reading *reading = context;
    const struct input_batch batch = {header, counts, place,
                                      reading->piece + (place.offset - reading->offset),
                                      place.offset >= reading->frames_end};

    reading->frames_end = place.offset + place.size;
    reading->visitor->batch(reading->visitor->context, &batch);
}

static void on_damage(void *context, const char *message)
{
    const struct reading *reading = context;

    reading->visitor->damaged(reading->visitor->context, message);
}

static void scan_piece(struct reading *reading, const uint8_t *piece, size_t size)
{
    reading->piece = piece;
    batch_reader_scan_at(reading->reader, piece, size, reading->offset,
                         &(struct batch_visitor){on_batch, on_damage, reading});
    reading->offset += size;
}

/* How much of the window can be scanned without what follows it; 0 if it must grow. */
static size_t measure_whole_frames(struct bytes window)
{
    struct bytes rest = window;
    struct error ignored; /* the scan reports it */

    for (size_t size; frame_measure(rest, &size, &ignored) == 0 &&
                      frame_starts((struct bytes){rest.data + size, rest.size - size});)
        rest = (struct bytes){rest.data + size, rest.size - size};
    if (rest.size < window.size || window.size <= FRAME_BYTES_MAX)
        return window.size - rest.size;

    /* No frame is this long, so it is damage, and the scan would go on at the next one. */
    return frame_find(window, 1);
}

static void read_batches(struct reading *reading, struct input *input)
{
    struct bytes window = input->head;
    size_t capacity = window.size;
    struct error err;

    while (reading->offset + window.size < input->size) {
        const size_t whole = measure_whole_frames(window), kept = window.size - whole;

        scan_piece(reading, window.data, whole);
        memmove(input->buffer, input->buffer + whole, kept);
        if (!whole)
            input->buffer = memory_resize(input->buffer, capacity *= 2, 1);
        window = (struct bytes){input->buffer, MIN_OF(capacity, input->size - reading->offset)};
        if (file_read_at(input->fd, reading->offset + kept, input->buffer + kept,
                         window.size - kept, &err) < 0) {
            on_damage(reading, err.message);
            return;
        }
    }
    scan_piece(reading, window.data, window.size);
    if (!input->size)
        on_damage(reading, "offset 0: the file is empty");
}

static void on_record(void *context, const struct text_record *record)
{
    const struct reading *reading = context;

    if (reading->visitor->record)
        reading->visitor->record(reading->visitor->context, record);
    record_batcher_add(reading->batcher, record);
}

static int on_converted(void *reading, const struct batch_header *header, const void *frames,
                        size_t size, struct error *err)
{
    (void)header, (void)err;
    scan_piece(reading, frames, size);
    return 0;
}

static void read_records(struct reading *reading, const struct input *input)
{
    struct names *names = batch_reader_names(reading->reader);
    struct error err;

    reading->batcher = record_batcher_new(names, (struct batch_sink){on_converted, reading});
    text_input_read(input, names,
                    &(struct text_visitor){on_record, on_damage, reading, input->config,
                                           input->link, input->local_time});
    if (record_batcher_finish(reading->batcher, &err) < 0)
        on_damage(reading, err.message);
}

void input_read(struct input *input, struct batch_reader *reader,
                const struct input_visitor *visitor)
{
    struct reading reading = {.reader = reader, .visitor = visitor};

    if (input->kind == INPUT_RECORDS)
        read_records(&reading, input);
    else
        read_batches(&reading, input);
}
