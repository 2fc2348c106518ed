#include "probe/survey/sample.h"

#include <stdlib.h>

#include "common/daemon.h"
#include "common/memory.h"
#include "probe/file/capture_list.h"

enum {
    KEPT_MAX = SAMPLE_RUNS_MAX * SAMPLE_RUN_FRAMES,
    KEPT_BYTES_MAX = 1664, /* a full frame in a tunnel, whose checksum can then be tested */
    ENOUGH_FRAMES = 4 * SAMPLE_RUN_FRAMES,
};

void sample_init(struct sample *sample, unsigned queue_count)
{
    *sample = (struct sample){memory_alloc(queue_count, sizeof *sample->queues), queue_count, 0};
    for (unsigned i = 0; i < queue_count; i++)
        sample->queues[i].kept = memory_alloc(KEPT_MAX, sizeof *sample->queues[i].kept);
}

void sample_release(struct sample *sample)
{
    for (struct queue_sample *it = sample->queues; sample->queue_count;
         sample->queue_count--, it++) {
        while (it->kept_count)
            free((void *)it->kept[--it->kept_count].packet.data);
        free(it->kept);
    }
    free(sample->queues);
}

static void drop_every_second_run(struct queue_sample *queue)
{
    queue->kept_count = 0;
    for (size_t i = 0; i < KEPT_MAX; i++) {
        if (i / SAMPLE_RUN_FRAMES % 2)
            free((void *)queue->kept[i].packet.data);
        else
            queue->kept[queue->kept_count++] = queue->kept[i];
    }
    queue->halvings++;
}

void sample_take(struct queue_sample *queue, const struct burst *burst)
{
    for (const struct packet *it = burst->packets; it < burst->packets + burst->count; it++) {
        const uint64_t run = queue->frames++ / SAMPLE_RUN_FRAMES;

        queue->bytes += it->wire_bytes;
        queue->first_ns = queue->frames == 1 ? it->time_ns : queue->first_ns;
        queue->last_ns = MAX_OF(queue->last_ns, it->time_ns);
        if (run & ((UINT64_C(1) << queue->halvings) - 1))
            continue;
        if (queue->kept_count == KEPT_MAX)
            drop_every_second_run(queue);

        const uint32_t size = MIN_OF(it->captured_bytes, (uint32_t)KEPT_BYTES_MAX);
        const uint8_t *copy = memcpy(memory_alloc(size + 1, 1), it->data, size);

        queue->kept[queue->kept_count++] =
            (struct sampled_frame){{copy, it->time_ns, size, it->wire_bytes}, burst->link_type};
    }
}

/* Returns whether to read on. */
static bool take_until(struct queue_sample *queue, struct burst *burst, int64_t stop_ns,
                       uint64_t frames_min)
{
    const uint32_t whole_count = burst->count;

    for (uint32_t i = 0; i < burst->count; i++)
        if (burst->packets[i].time_ns >= stop_ns && queue->frames + i >= frames_min)
            burst->count = i;
    sample_take(queue, burst);
    return burst->count == whole_count && !daemon_stopping();
}

int sample_files(struct sample *sample, const struct replay *replay, struct error *err)
{
    const uint64_t frames_min = replay->duration_ns ? 0 : ENOUGH_FRAMES;
    struct capture_list list;
    const int result = capture_list_load(&list, replay, false, err);

    sample_init(sample, 1);
    for (size_t i = 0; result == 0 && i < list.count; i++) {
        const int64_t stop_ns =
            list.files[0].first_ns + (replay->duration_ns ?: SURVEY_DURATION_NS);
        struct capture_file *file = &list.files[i];
        struct capture *capture = capture_file_open(file, &list, replay);
        struct capture_drops drops;
        struct error damage;
        struct burst burst;
        int status = 0;

        if (!capture)
            continue;
        for (bool more = !file->burst ||
                         take_until(sample->queues, file->burst, stop_ns, frames_min);
             more;) {
            status = capture_read(capture, &burst, &damage);
            more = status > 0 && take_until(sample->queues, &burst, stop_ns, frames_min);
            capture_take_drops(capture, &drops);
            sample->dropped_frames += drops.nic_frames + drops.kernel_frames;
        }
        if (status < 0)
            replay_report_failure(replay, file->path, capture, &damage);
        capture_close(capture);
    }
    capture_list_destroy(&list);
    return result;
}
