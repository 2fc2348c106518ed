/*
 * Some frames of each queue, kept for a closer look. They come in unbroken runs, so that a copy
 * lies beside its original, and the runs are spread evenly over however many frames arrive.
 */
#pragma once

#include <stddef.h>

#include "common/burst.h"
#include "probe/file/replay.h"

#define SURVEY_DURATION_NS (10 * NS_PER_SECOND)

enum { SAMPLE_RUN_FRAMES = 512, SAMPLE_RUNS_MAX = 32 };

struct sampled_frame {
    struct packet packet; /* owns its bytes */
    uint32_t link_type;
};

/* It belongs to one poll loop. */
struct queue_sample {
    uint64_t frames, bytes; /* of all that arrived */
    int64_t first_ns, last_ns;
    unsigned halvings; /* one run in two to this power is kept */
    struct sampled_frame *kept;
    size_t kept_count;
};

struct sample {
    struct queue_sample *queues;
    unsigned queue_count;
    uint64_t dropped_frames;
};

void sample_init(struct sample *sample, unsigned queue_count);
void sample_release(struct sample *sample);

void sample_take(struct queue_sample *queue, const struct burst *burst);

/* Without a duration, a quiet capture is read for longer than SURVEY_DURATION_NS. */
int sample_files(struct sample *sample, const struct replay *replay, struct error *err);
