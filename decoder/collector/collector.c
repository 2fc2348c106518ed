#include "decoder/collector/collector.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "common/files.h"
#include "common/log.h"
#include "decoder/archive/expiry_record.h"
#include "decoder/archive/outdated.h"
#include "decoder/collector/forward.h"
#include "decoder/collector/intake.h"
#include "decoder/collector/pending.h"
#include "decoder/collector/reconcile.h"
#include "decoder/collector/recovery.h"
#include "decoder/collector/retention.h"
#include "decoder/collector/view.h"

/* What comes during a pause is filed in one go, so a large fleet gets the longer one. */
#define PAUSE_NS (NS_PER_SECOND / 2)
#define BUSY_PAUSE_NS (3 * NS_PER_SECOND / 2)
#define PAUSE_AFTER_FAILURE_NS (2 * NS_PER_SECOND)

#define TRIM_EVERY_NS (2 * NS_PER_MINUTE)

enum { INTAKES_A_ROUND = 8, BUSY_BATCHES = 32 };

struct collector {
    const char *folder;
    const struct config *config;
    struct archive archive;
    struct store *store; /* NULL after a repair that failed */
    struct joiner joiner;
    struct turn turn;
    struct argument_list forwards;
    struct upload_queue *uploads;
    struct intake *intake;
    int lock;
    bool running;
    pthread_t thread;
    struct retention retention;
    struct damage_search damage_search;
    struct folder_status folder_status;
    pthread_mutex_t round; /* held while the thread uses the archive and the store */
    atomic_bool round_wanted;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t wake;
    bool stopping;
    struct collector_status status;
};

/* The thread */

static int open_databases(struct collector *collector, bool thorough, struct error *err);

static bool failed(int result, const struct error *err)
{
    if (result < 0)
        log_warning("%s; will try again", err->message);
    return result < 0;
}

/* Each step goes on if another fails: a store that is away must not stop the filing. Says whether
 * more is to do. */
static bool work_one_round(struct collector *collector, struct collector_status *status)
{
    struct error err;
    int filed = 1;

    if (recovery_is_needed(&collector->damage_search, collector->folder) || !collector->store) {
        status->failing = failed(open_databases(collector, true, &err), &err);
        if (status->failing)
            return false;
    }
    for (int i = 0; i < INTAKES_A_ROUND && filed > 0; i++)
        filed = intake_run(collector->intake, status, &err);
    status->failing = failed(filed, &err);

    const int joined = joiner_run(&collector->joiner, &collector->archive, collector->store,
                                  filed > 0, &status->joins, &err);
    status->failing |= failed(joined, &err);
    status->failing |= failed(retention_run(&collector->retention, &collector->archive,
                                            collector->store, &collector->folder_status, &err),
                              &err);
    status->folder = collector->folder_status;
    collector->joiner.store_checked &= !status->failing;
    return filed > 0 || joined > 0;
}

/* Publishes the status, and waits. False once the collector stops. */
static bool rest(struct collector *collector, const struct collector_status *status,
                 int64_t duration_ns)
{
    const int64_t until_ns = time_monotonic() + duration_ns;
    const struct timespec until = {until_ns / NS_PER_SECOND, until_ns % NS_PER_SECOND};

    pthread_mutex_lock(&collector->mutex);
    collector->status = *status;
    upload_queue_forget_filed(collector->uploads);
    while (!collector->stopping &&
           pthread_cond_timedwait(&collector->wake, &collector->mutex, &until) == 0)
        continue;

    const bool goes_on = !collector->stopping;
    pthread_mutex_unlock(&collector->mutex);
    return goes_on;
}

static void *work(void *context)
{
    struct collector *collector = context;
    struct collector_status status = collector_status(collector);
    int64_t pause_ns = 0, next_trim_ns = 0;

    while (rest(collector, &status, pause_ns)) {
        const uint64_t stored_before = status.batches_stored;

        pthread_mutex_lock(&collector->round);

        const bool more = work_one_round(collector, &status) && !collector->round_wanted;

        pthread_mutex_unlock(&collector->round);

        const bool is_busy = status.batches_stored - stored_before >= BUSY_BATCHES;

        /* Or the largest join or question so far would set our size. */
        if (!more && ((!status.joins.pending_ns && !is_busy) || time_monotonic() >= next_trim_ns)) {
            malloc_trim(0);
            next_trim_ns = time_monotonic() + TRIM_EVERY_NS;
        }
        pause_ns = more             ? 0
                   : status.failing ? PAUSE_AFTER_FAILURE_NS
                   : is_busy        ? BUSY_PAUSE_NS
                                    : PAUSE_NS;
    }
    return NULL;
}

/* Starting */

static int take_folder(struct collector *collector, const char *folder, struct error *err)
{
    char *batches = memory_printf("%s/" ARCHIVE_BATCHES, folder);
    char *accepted = memory_printf("%s/" ARCHIVE_ACCEPTED, folder);
    const int made = folder_make(batches, err) < 0 || folder_make(accepted, err) < 0 ? -1 : 0;

    free(batches);
    free(accepted);
    if (made < 0)
        return -1;
    collector->lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (collector->lock < 0)
        return error_set(err, "cannot open %s: %m", folder);
    if (flock(collector->lock, LOCK_EX | LOCK_NB) < 0)
        return error_set(
            err, "another collector is using %s: stop it, or give this one its own --data", folder);
    return 0;
}

/* Readers of the folder then attribute as the collector does, without being told how. */
static int save_config(struct archive *archive, const struct config *config, struct error *err)
{
    const char *folder = archive->folder;

    for (size_t i = 0; i < config->ignored.count; i++)
        log_info("warning: %s: %s", config->path, config->ignored.words[i]);
    if (archive_has_config(folder, config) ||
        file_publish(folder, ARCHIVE_CONFIG, config->text, config->text_size, true, err) == 0)
        return 0;

    /* A shorter retention is what an operator tries when the disk is full. */
    retention_make_room(archive, config);
    return file_publish(folder, ARCHIVE_CONFIG, config->text, config->text_size, true, err);
}

static void log_config_change(void)
{
    log_info("the configuration has changed; earlier rollups stay as they are unless you give "
             "--rebuild");
}

static struct store *open_store(struct collector *collector, const struct config *config,
                                struct error *err)
{
    struct archive *archive = &collector->archive;

    if (collector->turn.count > 1 && !config->store.server_count) {
        error_format(err, "--turn needs a store to share: set store = URL in [collector]");
        return NULL;
    }
    if (!store_exists(archive->folder, config) && pending_add_everything(archive, err) < 0)
        return NULL;

    struct store *store = store_open(archive->folder, config, true, err);
    if (store)
        store->turn = collector->turn;
    return store;
}

/* At the start, and again whenever damage is found. */
static int open_databases(struct collector *collector, bool thorough, struct error *err)
{
    store_close(collector->store);
    collector->store = NULL;
    joiner_reset(&collector->joiner);
    archive_close(&collector->archive);
    if (recovery_open_archive(&collector->archive, collector->folder, collector->config, thorough,
                              &collector->folder_status, err) < 0 ||
        reconcile_archive(&collector->archive, err) < 0)
        return -1;
    collector->store = open_store(collector, collector->config, err);
    return collector->store ? 0 : -1;
}

static size_t count_cores(void)
{
    cpu_set_t allowed;

    return sched_getaffinity(0, sizeof allowed, &allowed) == 0
               ? (size_t)MIN_OF(CPU_COUNT(&allowed), JOIN_THREADS_MAX)
               : 1;
}

static int prepare(struct collector *collector, const struct collector_settings *settings,
                   struct error *err)
{
    struct archive *archive = &collector->archive;

    collector->folder = settings->folder;
    collector->config = settings->config;
    collector->joiner.threads = settings->threads ?: count_cores();
    collector->joiner.hurry = &collector->round_wanted;
    collector->turn = settings->turn;
    collector->forwards = settings->forwards;
    if (take_folder(collector, settings->folder, err) < 0 ||
        forward_check_folders(&settings->forwards, settings->folder, err) < 0)
        return -1;
    collector->uploads = upload_queue_new(settings->folder);
    collector->intake = intake_new(archive, collector->uploads, &collector->forwards);

    struct config *old = view_load_config(settings->folder, &(struct error){0});
    if (old && !archive_has_config(settings->folder, settings->config) && !settings->rebuild)
        log_config_change();

    const bool ready = open_databases(collector, settings->rebuild, err) == 0 &&
                       save_config(archive, settings->config, err) == 0 &&
                       (!old || outdated_note_change(archive, old, err) == 0) &&
                       (!settings->rebuild || pending_add_everything(archive, err) == 0);
    config_free(old);
    collector->status.folder = collector->folder_status;
    return ready ? 0 : -1;
}

/* Each join needs what the last one freed. Fresh pages for it would cost a sixth of all our time.
 */
static void tune_malloc(void)
{
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_ARENA_MAX, 1); /* malloc_trim() does not shrink the arenas of other threads */
    mallopt(M_MXFAST, 0);    /* threads that each verify one upload would only fill its bins */
}

struct collector *collector_start(const struct collector_settings *settings, struct error *err)
{
    struct collector *collector = memory_alloc(1, sizeof *collector);
    pthread_condattr_t monotonic;

    tune_malloc();
    collector->lock = -1;
    pthread_mutex_init(&collector->round, NULL);
    pthread_mutex_init(&collector->mutex, NULL);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&collector->wake, &monotonic);

    if (prepare(collector, settings, err) == 0) {
        const int cause = pthread_create(&collector->thread, NULL, work, collector);

        if ((collector->running = cause == 0))
            return collector;
        error_format(err, "cannot start a thread: %s", strerror(cause));
    }
    collector_stop(collector);
    return NULL;
}

/* Reloading */

static int adopt_config(struct collector *collector, const struct config *config, struct error *err)
{
    const struct config *old = collector->config;
    const bool changed = !archive_has_config(collector->folder, config);

    if (!collector->store && open_databases(collector, true, err) < 0)
        return -1;

    /* SQLite stays open: on a disk that is read-only for now, it would open read-only for good. */
    const bool reopens = old->store.server_count || config->store.server_count;
    struct store *store = reopens ? open_store(collector, config, err) : NULL;

    if ((reopens && !store) || save_config(&collector->archive, config, err) < 0) {
        store_close(store);
        return -1;
    }
    if (changed)
        log_config_change();
    if (reopens) {
        store_close(collector->store);
        collector->store = store;
    }
    joiner_reset(&collector->joiner);
    collector->config = collector->archive.config = config;
    if (outdated_note_change(&collector->archive, old, err) < 0)
        log_warning("answers will not say that their rollups are older: %s", err->message);
    return 0;
}

/* An unchanged file writes nothing, so tokens can be revoked while the disk is full. */
int collector_reconfigure(struct collector *collector, const struct config *config,
                          struct error *err)
{
    collector->round_wanted = true;
    pthread_mutex_lock(&collector->round);
    collector->round_wanted = false;

    const int result = adopt_config(collector, config, err);
    pthread_mutex_unlock(&collector->round);
    return result;
}

void collector_stop(struct collector *collector)
{
    if (!collector)
        return;
    pthread_mutex_lock(&collector->mutex);
    collector->stopping = true;
    collector->round_wanted = true;
    pthread_cond_signal(&collector->wake);
    pthread_mutex_unlock(&collector->mutex);
    if (collector->running)
        pthread_join(collector->thread, NULL);

    if (collector->store)
        expiry_record_write(&collector->archive, &(struct error){0});
    joiner_reset(&collector->joiner);
    store_close(collector->store);
    archive_close(&collector->archive);
    retention_release(&collector->retention);
    if (collector->lock >= 0)
        close(collector->lock);
    pthread_cond_destroy(&collector->wake);
    pthread_mutex_destroy(&collector->mutex);
    pthread_mutex_destroy(&collector->round);
    intake_free(collector->intake);
    upload_queue_free(collector->uploads);
    free(collector);
}

/* From other threads */

int collector_put(struct collector *collector, struct bytes batches, struct span span,
                  struct error *err)
{
    return upload_queue_put(collector->uploads, batches, span, err);
}

static int put_interval(void *collector, const struct batch_header *header, const void *frames,
                        size_t size, struct error *err)
{
    return collector_put(collector, (struct bytes){frames, size},
                         span_of_record(header->start_ns, header->end_ns), err);
}

struct batch_sink collector_sink(struct collector *collector)
{
    return (struct batch_sink){put_interval, collector};
}

struct collector_status collector_status(struct collector *collector)
{
    pthread_mutex_lock(&collector->mutex);
    struct collector_status status = collector->status;
    status.uploads = upload_queue_waiting(collector->uploads);
    pthread_mutex_unlock(&collector->mutex);
    status.pending_ns = status.joins.pending_ns + status.uploads.time_ns;
    return status;
}
