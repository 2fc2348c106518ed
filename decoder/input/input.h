/*
 * The one way in. An operand, upload or dropped file is classified here by how it starts, and read
 * as batches: text records become batches on the way. Files are read and never mapped, as someone
 * else may truncate them.
 */
#pragma once

#include "proto/reader.h"
#include "proto/text/records.h"
#include "proto/wire.h"

enum input_kind { INPUT_UNKNOWN, INPUT_BATCHES, INPUT_CAPTURE, INPUT_RECORDS };

struct input {
    const char *name; /* borrowed */
    enum input_kind kind;
    bool compressed; /* text only */
    uint64_t size;

    /* For counters that do not name their link. Set them before reading; both may stay NULL. */
    const struct config *config;
    const char *link;
    struct local_time_reader local_time;

    int fd;            /* borrowed; unused if `head` is the whole */
    struct bytes head; /* the first bytes */
    uint8_t *buffer;
};

/* The first `size` bytes of a regular file. Unless this fails, call input_release. */
int input_open(struct input *input, const char *name, int fd, uint64_t size,
               struct batch_reader *reader, struct error *err);
void input_release(struct input *input);

/* These borrow the bytes, and need no release. The second is for what is known to be batches. */
struct input input_of_bytes(const char *name, struct bytes bytes, struct batch_reader *reader);
struct input input_of_batches(const char *name, struct bytes bytes);

bool input_is_named_as_batches(const char *name);

/* Whether to read it. A file of no known kind that is named as batches is a damaged batch file. */
bool input_has_batches(const struct input *input);

/* Valid during the visit. */
struct input_batch {
    const struct batch_header *header;
    const struct batch_counts *counts;
    struct batch_place place;
    const uint8_t *frame; /* for batch_reader_load */
    bool first_in_frame;  /* another program may have put several batches in a frame */
};

typedef void record_visitor(void *context, const struct text_record *record);

struct input_visitor {
    void (*batch)(void *context, const struct input_batch *batch);
    void (*damaged)(void *context,
                    const char *message); /* with the offset or line; reading goes on */
    record_visitor *record;               /* may be NULL; sees text as it is parsed, copies too */
    void *context;
};

/* Once for an input. Memory does not grow with its size, but for names and the ids of records. */
void input_read(struct input *input, struct batch_reader *reader,
                const struct input_visitor *visitor);
