#include "decoder/notify/notifier.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/daemon.h"
#include "common/log.h"
#include "decoder/notify/delivery.h"
#include "decoder/notify/message.h"

/* Looking takes at most this part of a core, within those pauses. */
enum { LOOK_PART = 20 };
#define PAUSE_MIN_NS NS_PER_SECOND
#define PAUSE_MAX_NS (5 * NS_PER_SECOND)
#define STOP_WITHIN_NS (100 * NS_PER_MS)

#define RETRY_MAX_NS (15 * NS_PER_SECOND)

/* So long a message waits for the hosts' records that would name the cause. */
#define OWNERS_AWAITED_NS (10 * NS_PER_SECOND)

/* A bundle's links recover within this of each other. */
#define OUTLASTS_NS (30 * NS_PER_SECOND)

struct worker {
    const struct notifier *notifier;
    struct watch watch;
    const char *console;
    pthread_t thread;
    struct incidents incidents;
    int64_t retry_ns, retry_pause_ns, repeated_ns;
};

struct notifier {
    atomic_bool stopping;
    size_t worker_count;
    struct worker workers[];
};

static bool is_stopping(const struct worker *worker)
{
    return worker->notifier->stopping || daemon_stopping();
}

static void save(struct worker *worker)
{
    struct error err;

    if (worker->incidents.has_changed && incidents_save(&worker->incidents, worker->watch.folder,
                                                        worker->watch.receiver->name, &err) < 0)
        log_warning("a restart may repeat a notification: %s", err.message);
}

/* What is due */

static const char *bundle_of(const struct config *config, const struct incident *it)
{
    return config_find_bundle(config, text_at(it->subject, "link")) ?: "";
}

/* Whether another link has told that the bundle of both is full. */
static bool bundle_was_told(const struct worker *worker, const struct incident *it)
{
    const struct incidents *incidents = &worker->incidents;
    const struct config *config = worker->watch.config;
    const char *bundle = it->kind == INCIDENT_FULL_LINK ? bundle_of(config, it) : "";

    for (size_t i = 0; *bundle && i < incidents->count; i++) {
        const struct incident *other = &incidents->items[i];

        if ((other->told == TOLD_START ||
             (other->told == TOLD_END && it->span.end_ns <= other->span.end_ns + OUTLASTS_NS)) &&
            other->told_of_bundle && span_overlap(other->span, it->span) &&
            !strcmp(text_at(other->subject, "direction"), text_at(it->subject, "direction")) &&
            !strcmp(bundle_of(config, other), bundle))
            return true;
    }
    return false;
}

static bool awaits_owners(const struct incident *it)
{
    return !strcmp(text_at(json_object_get(it->episode, "cause"), "reason"), "pending") &&
           time_now() - it->found_ns < OWNERS_AWAITED_NS;
}

static bool is_due(const struct incident *it, bool of_end)
{
    if (of_end)
        return it->told == TOLD_START && it->is_over && time_now() >= it->held_until_ns;
    return it->told == TOLD_NOTHING && (it->kind != INCIDENT_FULL_LINK || it->episode) &&
           !awaits_owners(it);
}

static void note_told(struct worker *worker, struct incident *it, bool of_end)
{
    it->told = of_end ? TOLD_END : TOLD_START;
    if (!of_end) {
        if (it->is_over && worker->watch.receiver->alertmanager)
            it->held_until_ns = time_now() + ALERT_SHORTEST_NS;
        it->told_of_bundle = !it->is_muted && bundle_is_full(it->episode);
    }
    worker->incidents.has_changed = true;
}

/* A link that stays full after the one that spoke for its bundle has recovered speaks for itself.
 */
static void mute_bundle_members(struct worker *worker, struct incident *it)
{
    if (it->told == TOLD_NOTHING && bundle_was_told(worker, it)) {
        it->is_muted = true;
        note_told(worker, it, false);
    }
    if (it->is_muted && it->told == TOLD_START && it->is_over) {
        note_told(worker, it, true);
    } else if (it->is_muted && it->told == TOLD_START && it->episode &&
               !bundle_was_told(worker, it)) {
        it->is_muted = false;
        it->told = TOLD_NOTHING;
    }
}

/* Telling */

static int post(const struct notify_config *receiver, const char *console,
                struct incident *const *group, size_t count, bool of_end, struct error *err)
{
    if (!receiver->alertmanager)
        return delivery_post(receiver, message_for_webhook(group, count, of_end, console), err);

    json_t *alerts = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(alerts, message_for_alertmanager(group[i], of_end, console));
    return delivery_post(receiver, alerts, err);
}

/* A site that is cut off silences many sources at once, so those share a message. */
static int tell(struct worker *worker, size_t first, bool of_end, struct error *err)
{
    struct incidents *incidents = &worker->incidents;
    struct incident **group = memory_alloc(incidents->count, sizeof(void *));
    size_t count = 1;

    group[0] = &incidents->items[first];
    for (size_t i = first + 1; group[0]->kind == INCIDENT_SILENT_SOURCE && i < incidents->count;
         i++)
        if (incidents->items[i].kind == INCIDENT_SILENT_SOURCE &&
            is_due(&incidents->items[i], of_end))
            group[count++] = &incidents->items[i];

    const int result = post(worker->watch.receiver, worker->console, group, count, of_end, err);

    for (size_t i = 0; result == 0 && i < count; i++)
        note_told(worker, group[i], of_end);
    free(group);
    save(worker);
    return result;
}

static int repeat_alerts(struct worker *worker, struct error *err)
{
    struct incidents *incidents = &worker->incidents;

    if (!worker->watch.receiver->alertmanager ||
        time_monotonic() < worker->repeated_ns + ALERT_REPEAT_NS)
        return 0;

    struct incident **group = memory_alloc(incidents->count, sizeof(void *));
    size_t count = 0;

    for (size_t i = 0; i < incidents->count; i++)
        if (incidents->items[i].told == TOLD_START && !incidents->items[i].is_muted)
            group[count++] = &incidents->items[i];

    const int result =
        count ? post(worker->watch.receiver, worker->console, group, count, false, err) : 0;

    if (result == 0)
        worker->repeated_ns = time_monotonic();
    free(group);
    return result;
}

/* In the order in which they began. */
static int tell_all(struct worker *worker, struct error *err)
{
    for (size_t i = 0; i < worker->incidents.count && !is_stopping(worker); i++) {
        mute_bundle_members(worker, &worker->incidents.items[i]);
        for (int of_end = false; of_end <= true; of_end++)
            if (is_due(&worker->incidents.items[i], of_end) && tell(worker, i, of_end, err) < 0)
                return -1;
    }
    return repeat_alerts(worker, err);
}

static void step(struct worker *worker)
{
    struct error err;

    if (watch_look(&worker->watch, &worker->incidents, &err) < 0 && !is_stopping(worker))
        log_warning("notifications cannot tell whether a link is full: %s", err.message);
    if (time_monotonic() >= worker->retry_ns) {
        const bool failed = tell_all(worker, &err) < 0;

        if (failed)
            log_warning("a notification is not delivered yet: %s", err.message);
        worker->retry_pause_ns =
            failed ? MIN_OF(2 * worker->retry_pause_ns ?: PAUSE_MIN_NS, RETRY_MAX_NS) : 0;
        worker->retry_ns = time_monotonic() + worker->retry_pause_ns;
    }
    save(worker);
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct error err;

    if (incidents_load(&worker->incidents, worker->watch.folder, worker->watch.receiver->name,
                       &err) < 0)
        log_warning("a notification may be repeated: %s", err.message);
    while (!is_stopping(worker)) {
        const int64_t began_ns = time_monotonic();

        step(worker);

        const int64_t pause_ns = LOOK_PART * (time_monotonic() - began_ns);
        const int64_t next_ns =
            time_monotonic() + MIN_OF(MAX_OF(pause_ns, PAUSE_MIN_NS), PAUSE_MAX_NS);

        while (!is_stopping(worker) && time_monotonic() < next_ns)
            daemon_sleep(STOP_WITHIN_NS);
    }
    incidents_release(&worker->incidents);
    return NULL;
}

int notifier_check(const struct config *config, struct error *err)
{
    for (size_t i = 0; i < config->notify_count; i++)
        if (!config->notify[i].is_withheld && delivery_check(&config->notify[i], err) < 0)
            return -1;
    return 0;
}

struct notifier *notifier_start(const struct watch *watch, const char *console)
{
    const struct config *config = watch->config;
    struct notifier *notifier =
        memory_alloc(1, sizeof *notifier + config->notify_count * sizeof(struct worker));

    for (size_t i = 0; i < config->notify_count; i++) {
        struct worker *worker = &notifier->workers[notifier->worker_count];
        struct error err;

        if (config->notify[i].is_withheld && delivery_check(&config->notify[i], &err) < 0) {
            log_error("nothing is sent to %s", err.message);
            continue;
        }
        *worker = (struct worker){.notifier = notifier,
                                  .watch = *watch,
                                  .console = config->notify[i].console ?: console,
                                  .repeated_ns = time_monotonic() - ALERT_REPEAT_NS};
        worker->watch.receiver = &config->notify[i];

        const int cause = pthread_create(&worker->thread, NULL, work, worker);

        if (cause)
            log_error("[notify %s] gets nothing: cannot start a thread: %s", config->notify[i].name,
                      strerror(cause));
        notifier->worker_count += !cause;
    }
    return notifier;
}

void notifier_stop(struct notifier *notifier)
{
    if (!notifier)
        return;
    notifier->stopping = true;
    for (size_t i = 0; i < notifier->worker_count; i++)
        pthread_join(notifier->workers[i].thread, NULL);
    free(notifier);
}

int notifier_send_test(const struct notify_config *receiver, const char *console, struct error *err)
{
    struct incidents incidents = {0};
    struct incident *test = incidents_add(&incidents, INCIDENT_TEST, json_object(),
                                          (struct span){time_now(), time_now()});
    const int result = post(receiver, receiver->console ?: console, &test, 1, false, err);

    incidents_release(&incidents);
    return result;
}
