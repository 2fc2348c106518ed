#include "probe/meter/outbox.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/memory.h"
#include "probe/meter/thread.h"

struct queued_batch {
    struct queued_batch *next;
    struct batch_header header;
    size_t size;
    uint8_t frames[];
};

struct outbox {
    struct batch_sink sink;
    size_t limit_bytes;
    pthread_t thread;
    _Atomic uint64_t lost_batches;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    struct queued_batch *first, **end; /* the first stays while it is being written */
    size_t held_bytes;
    bool finishing, failed;
    struct error failure;
};

/* NULL once the outbox is finishing and empty. */
static struct queued_batch *await_batch(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    while (!outbox->first && !outbox->finishing)
        pthread_cond_wait(&outbox->changed, &outbox->lock);

    struct queued_batch *batch = outbox->first;

    pthread_mutex_unlock(&outbox->lock);
    return batch;
}

static void retire_batch(struct outbox *outbox, struct queued_batch *batch,
                         const struct error *failure)
{
    pthread_mutex_lock(&outbox->lock);
    if (!(outbox->first = batch->next))
        outbox->end = &outbox->first;
    outbox->held_bytes -= sizeof *batch + batch->size;
    if (failure && outbox->finishing) {
        outbox->failed = true;
        outbox->failure = *failure;
    }
    pthread_mutex_unlock(&outbox->lock);
    free(batch);
}

static void *deliver(void *context)
{
    struct outbox *outbox = context;
    struct error err;

    for (struct queued_batch *batch; (batch = await_batch(outbox));) {
        const int status = outbox->sink.write(outbox->sink.context, &batch->header, batch->frames,
                                              batch->size, &err);

        if (status < 0) {
            outbox->lost_batches += batch->header.parts + batch->header.loss.batches;
            log_warning("an interval is lost: %s", err.message);
        }
        retire_batch(outbox, batch, status < 0 ? &err : NULL);
    }
    return NULL;
}

static int accept_interval(void *context, const struct batch_header *header, const void *frames,
                           size_t size, struct error *err)
{
    struct outbox *outbox = context;
    const size_t bytes = sizeof(struct queued_batch) + size;

    pthread_mutex_lock(&outbox->lock);

    /* The last interval always goes in: it tells readers of those that were lost before it. */
    const bool fits =
        !outbox->first || header->last || outbox->held_bytes + bytes <= outbox->limit_bytes;

    if (fits) {
        struct queued_batch *batch = memory_alloc(1, bytes);

        batch->header = *header;
        batch->size = size;
        memcpy(batch->frames, frames, size);
        *outbox->end = batch;
        outbox->end = &batch->next;
        outbox->held_bytes += bytes;
        outbox->finishing |= header->last;
        pthread_cond_signal(&outbox->changed);
    }
    pthread_mutex_unlock(&outbox->lock);
    return fits ? 0 : error_set(err, "the disk has stalled, and the memory for waiting is full");
}

struct outbox *outbox_start(struct batch_sink sink, size_t limit_bytes, struct error *err)
{
    struct outbox *outbox = memory_alloc(1, sizeof *outbox);

    *outbox = (struct outbox){
        .sink = sink,
        .limit_bytes = limit_bytes,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .end = &outbox->first,
    };
    if (thread_start(&outbox->thread, "write", deliver, outbox, err) == 0)
        return outbox;
    free(outbox);
    return NULL;
}

struct batch_sink outbox_sink(struct outbox *outbox)
{
    return (struct batch_sink){accept_interval, outbox};
}

uint64_t outbox_take_lost(struct outbox *outbox)
{
    return atomic_exchange(&outbox->lost_batches, 0);
}

int outbox_finish(struct outbox *outbox, struct error *err)
{
    pthread_mutex_lock(&outbox->lock);
    outbox->finishing = true;
    pthread_cond_signal(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    pthread_join(outbox->thread, NULL);

    const bool failed = outbox->failed;

    if (failed)
        *err = outbox->failure;
    free(outbox);
    return failed ? -1 : 0;
}
