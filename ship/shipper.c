#include "ship/shipper.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/daemon.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "common/units.h"
#include "ship/upload.h"

enum {
    /* The newest files go first, but one upload in so many is of the oldest. */
    BACKLOG_TURN = 4,
    LIMIT_BYTES_MIN = 4 << 10,
    LIMIT_BYTES_FIRST = 64 << 10,
    LIMIT_BYTES_MAX = 8 << 20,
    /* Listing a long backlog takes at most one part in so many of the time. */
    SCAN_SHARE = 20,
    /* With --once: for the collector, and for each file that is busy. */
    TRIES_MAX = 5,
};

#define SCAN_NS (NS_PER_SECOND / 2)
#define BUSY_FILE_NS (NS_PER_SECOND / 10)
#define UPLOAD_NS (2 * NS_PER_SECOND)
#define BACK_OFF_FIRST_NS (NS_PER_SECOND / 4)
#define BACK_OFF_MAX_NS (30 * NS_PER_SECOND)

struct shipper {
    struct queue *queue;
    struct uplink *uplink;
    struct upload upload;
    size_t upload_limit;
    unsigned turn;
    unsigned failures; /* in a row */
    struct shipping_totals totals;
};

enum step { STEP_IDLE, STEP_ANSWERED, STEP_FAILED };

/* Whatever the link's speed, an upload should be short, because fresh data waits behind it. */
static void fit_upload_limit(struct shipper *shipper, size_t size, int64_t took_ns)
{
    const size_t fitting = size * UPLOAD_NS / (size_t)MAX_OF(took_ns, 1);
    const size_t limit =
        took_ns > UPLOAD_NS ? fitting : MAX_OF(shipper->upload_limit, MIN_OF(fitting, 4 * size));

    shipper->upload_limit = MIN_OF(MAX_OF(limit, LIMIT_BYTES_MIN), LIMIT_BYTES_MAX);
}

static enum step send_next(struct shipper *shipper, struct error *reason)
{
    struct upload *upload = &shipper->upload;

    daemon_alive();
    upload_pack(upload, shipper->queue, shipper->turn == BACKLOG_TURN - 1, shipper->upload_limit);
    if (upload->part_count == 0)
        return STEP_IDLE;

    const int64_t start_ns = time_monotonic();
    const enum verdict verdict =
        uplink_send(shipper->uplink, (struct bytes){upload->body, upload->size}, reason);

    if (verdict == VERDICT_STORED)
        fit_upload_limit(shipper, upload->size, time_monotonic() - start_ns);
    upload_settle(upload, verdict, reason, &shipper->totals);
    if (verdict == VERDICT_FAILED) {
        shipper->upload_limit = MIN_OF(shipper->upload_limit, LIMIT_BYTES_FIRST);
        shipper->turn = 0;
        shipper->failures++;
        return STEP_FAILED;
    }
    if (shipper->failures > 1)
        log_info("the collector answers again, after %u failed uploads", shipper->failures);
    shipper->turn = (shipper->turn + 1) % BACKLOG_TURN;
    shipper->failures = 0;
    return STEP_ANSWERED;
}

/* Whoever sends SIGHUP has mended something, so whatever was put off is due at once. */
static void reload(struct shipper *shipper)
{
    struct error err;

    if (uplink_reload(shipper->uplink, &err) < 0) {
        log_warning("cannot reload, so nothing changes: %s", err.message);
        return;
    }
    for (size_t i = 0; i < shipper->queue->files.count; i++) {
        struct queued_file *file = map_item(&shipper->queue->files, i);

        file->due_ns = 0;
        file->upload_limit = 0;
        file->delays = 0;
    }
    log_info("reloaded");
}

/* A stop or a reload ends it early. */
static void pause_for(struct shipper *shipper, int64_t duration_ns)
{
    const int64_t end_ns = time_monotonic() + duration_ns;

    do {
        daemon_alive();
        if (daemon_take_reload()) {
            reload(shipper);
            return;
        }
    } while (time_monotonic() < end_ns && daemon_sleep(MIN_OF(end_ns - time_monotonic(), SCAN_NS)));
}

/* By chance up to half less, so that a fleet does not come back all at once. */
static void back_off(struct shipper *shipper, const struct error *reason)
{
    const int64_t most_ns =
        MIN_OF(BACK_OFF_FIRST_NS << MIN_OF(shipper->failures - 1, 16), BACK_OFF_MAX_NS);
    const int64_t pause_ns = uplink_retry_after_ns(shipper->uplink) + most_ns -
                             arc4random_uniform((uint32_t)(most_ns / 2 / NS_PER_MS)) * NS_PER_MS;
    char pause[TIME_TEXT_SIZE];

    if (daemon_stopping())
        return;
    log_warning("cannot send: %s; trying again in %s", reason->message,
                duration_format(pause_ns, pause));
    pause_for(shipper, pause_ns);
}

static void finish(struct shipper *shipper)
{
    const struct shipping_totals *totals = &shipper->totals;
    char bytes[UNIT_TEXT_SIZE];

    log_info("sent %" PRIu64 " file%s, %s, in %" PRIu64 " upload%s", totals->files,
             totals->files == 1 ? "" : "s", bytes_format((double)totals->bytes, bytes),
             totals->uploads, totals->uploads == 1 ? "" : "s");
    upload_release(&shipper->upload);
}

void shipper_run(struct queue *queue, struct uplink *uplink)
{
    struct shipper shipper = {.queue = queue, .uplink = uplink, .upload_limit = LIMIT_BYTES_FIRST};
    int64_t next_scan_ns = 0;
    struct error err;

    while (!daemon_stopping()) {
        const int64_t now_ns = time_monotonic();

        if (now_ns >= next_scan_ns) {
            if (queue_scan(queue, &err) < 0)
                log_warning("%s", err.message);
            next_scan_ns = now_ns + MAX_OF(SCAN_NS, SCAN_SHARE * (time_monotonic() - now_ns));
        }

        const enum step step = send_next(&shipper, &err);
        if (step == STEP_FAILED)
            back_off(&shipper, &err);
        else
            pause_for(&shipper, step == STEP_IDLE ? next_scan_ns - time_monotonic() : 0);
    }
    finish(&shipper);
}

/* Stops trying the files that will not go by themselves. Gives how many are left, those too. */
static size_t count_left(struct queue *queue, size_t *hopeless)
{
    size_t left = 0;

    *hopeless = 0;
    for (size_t i = 0; i < queue->files.count; i++) {
        struct queued_file *file = map_item(&queue->files, i);

        left += !file->gone;
        if (!file->gone && (file->stuck || file->delays >= TRIES_MAX)) {
            file->due_ns = INT64_MAX;
            ++*hopeless;
        }
    }
    return left;
}

int shipper_run_once(struct queue *queue, struct uplink *uplink, struct error *err)
{
    struct shipper shipper = {.queue = queue, .uplink = uplink, .upload_limit = LIMIT_BYTES_FIRST};
    const int listed = queue_scan(queue, err);
    struct error reason;
    size_t left, hopeless;

    while ((left = count_left(queue, &hopeless)) > hopeless && shipper.failures < TRIES_MAX &&
           !daemon_stopping()) {
        const enum step step = send_next(&shipper, &reason);

        if (step == STEP_IDLE)
            pause_for(&shipper, BUSY_FILE_NS);
        else if (step == STEP_FAILED && shipper.failures < TRIES_MAX)
            back_off(&shipper, &reason);
    }
    finish(&shipper);
    if (daemon_stopping())
        return 0;
    if (shipper.failures == TRIES_MAX)
        return error_set(err, "cannot send: %.600s; files left in %s: %zu", reason.message,
                         queue->folder, left);
    if (left || shipper.totals.set_aside)
        return error_set(err, "files left in %s: %zu; set aside: %" PRIu64, queue->folder, left,
                         shipper.totals.set_aside);
    return listed;
}
