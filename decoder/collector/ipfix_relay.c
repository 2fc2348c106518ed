#include "decoder/collector/ipfix_relay.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/daemon.h"
#include "common/log.h"
#include "decoder/collector/view.h"
#include "decoder/export/ipfix_outbox.h"

#define DELAY_DEFAULT_NS (2 * NS_PER_MINUTE)
#define PAUSE_NS NS_PER_SECOND
#define SAVE_EVERY_NS NS_PER_SECOND /* a crash repeats this much */

/*
 * The delay runs from when the probes' batches are seen to have passed a minute, and not from the
 * minute itself. Else the time of an outage would go out empty before its backlog came.
 */
struct sighting {
    int64_t seen_ns; /* monotonic */
    int64_t reach_ns;
};

struct ipfix_relay {
    const struct ipfix_relay_settings *settings;
    const char *data_folder;
    pthread_t thread;

    struct sighting *sightings; /* those younger than the delay */
    size_t sighting_count, sighting_capacity;
    struct span due;

    struct ipfix_outbox outbox;
    struct ipfix_session *session; /* NULL while the peer is away */
    uint64_t delivered;            /* by the session, and counted in the outbox */
    int64_t saved_ns;
    bool failing;
};

int ipfix_parse_since(const char *text, void *field, struct error *err)
{
    int64_t *since_ns = field;

    if (query_parse_time(NULL, text, since_ns, err) < 0)
        return -1;
    *since_ns = MAX_OF(*since_ns, 1);
    return 0;
}

/* Reading the folder */

/* All of it lasts for one look: names do not pile up, and a reloaded configuration applies. */
struct look {
    struct config *config;
    struct names *names;
    struct warnings warnings;
    struct view *view;
};

static int look_open(struct look *look, const struct ipfix_relay *relay, struct error *err)
{
    *look =
        (struct look){.config = view_load_config(relay->data_folder, err), .names = names_new()};
    if (!look->config)
        return -1;
    look->view = view_open(&(struct view_request){.folder = relay->data_folder,
                                                  .config = look->config,
                                                  .names = look->names,
                                                  .warnings = &look->warnings,
                                                  .range = ALL_TIME},
                           err);
    return look->view ? 0 : -1;
}

static void look_close(struct look *look)
{
    for (size_t i = 0; i < look->warnings.count; i++) {
        const struct warning *warning = &look->warnings.items[i];

        if (warning->kind == WARNING_DAMAGED_INPUT || warning->kind == WARNING_EXPIRED)
            log_warning("the IPFIX export lacks data: %s", warning->message);
    }
    view_close(look->view);
    warnings_release(&look->warnings);
    names_free(look->names);
    config_free(look->config);
}

static void note_extent(struct ipfix_relay *relay, struct span extent)
{
    const int64_t now_ns = time_monotonic(),
                  delay_ns = relay->settings->delay_ns ?: DELAY_DEFAULT_NS, wall_ns = time_now(),
                  reach_ns = time_floor(MIN_OF(extent.end_ns, wall_ns), NS_PER_MINUTE);
    size_t count = relay->sighting_count;

    if (reach_ns > (count ? relay->sightings[count - 1].reach_ns : relay->due.end_ns)) {
        relay->sightings = memory_reserve(relay->sightings, &relay->sighting_capacity, count + 1,
                                          sizeof *relay->sightings);
        relay->sightings[count++] = (struct sighting){now_ns, reach_ns};
    }
    while (count && now_ns - relay->sightings[0].seen_ns >= delay_ns) {
        relay->due.end_ns = relay->sightings[0].reach_ns;
        memmove(relay->sightings, relay->sightings + 1, --count * sizeof *relay->sightings);
    }
    relay->sighting_count = count;
    relay->due.start_ns = time_floor(extent.start_ns, NS_PER_MINUTE);
}

static int find_due_time(struct ipfix_relay *relay, struct error *err)
{
    struct look look;
    const int result = look_open(&look, relay, err);

    if (result == 0 && span_length(view_extent(look.view)))
        note_extent(relay, view_extent(look.view));
    look_close(&look);
    return result;
}

static int join_minute(struct ipfix_relay *relay, struct error *err)
{
    const struct span minute = {relay->outbox.minute_ns, relay->outbox.minute_ns + NS_PER_MINUTE};
    struct look look;
    struct catalog *catalog =
        look_open(&look, relay, err) < 0 ? NULL : view_catalog(look.view, minute, err);
    const int result = catalog
                           ? ipfix_outbox_fill(&relay->outbox, catalog,
                                               ipfix_session_sink(relay->session).message_size, err)
                           : -1;

    look_close(&look);
    return result;
}

/* Sending */

static int save_progress(struct ipfix_relay *relay, struct error *err)
{
    const uint64_t delivered = ipfix_session_delivered(relay->session);

    relay->saved_ns = time_monotonic();
    if (delivered == relay->delivered)
        return 0;
    relay->outbox.delivered += delivered - relay->delivered;
    relay->delivered = delivered;
    return ipfix_outbox_save(&relay->outbox, err);
}

static int send_record(void *context, const struct ipfix_record *record, struct error *err)
{
    struct ipfix_relay *relay = context;
    const struct ipfix_sink sink = ipfix_session_sink(relay->session);

    if (daemon_stopping())
        return ipfix_session_flush(relay->session, err) < 0
                   ? -1
                   : error_set(err, "the IPFIX export was stopped");
    if (time_monotonic() - relay->saved_ns >= SAVE_EVERY_NS && save_progress(relay, err) < 0)
        return -1;
    return sink.take(sink.context, record, err);
}

static int send_outbox(struct ipfix_relay *relay, struct error *err)
{
    const struct ipfix_sink sink = {.take = send_record, .context = relay};
    const int64_t began_ns = time_monotonic();
    const bool failed = ipfix_outbox_read(&relay->outbox, &sink, err) < 0 ||
                        ipfix_session_flush(relay->session, err) < 0;

    if (save_progress(relay, err) < 0 || failed)
        return -1;
    if (time_monotonic() - began_ns > NS_PER_MINUTE)
        log_warning("the IPFIX export falls behind, as a minute's flows took longer to send: "
                    "raise --ipfix-rate, or use TCP");
    return 0;
}

static int send_minute(struct ipfix_relay *relay, struct error *err)
{
    struct ipfix_outbox *outbox = &relay->outbox;

    if (!relay->session) {
        relay->delivered = 0;
        if (!(relay->session = ipfix_session_open(&relay->settings->session, err)))
            return -1;
    }
    if (!ipfix_outbox_is_filled(outbox) && join_minute(relay, err) < 0)
        return -1;
    if (ipfix_outbox_is_filled(outbox) && send_outbox(relay, err) < 0)
        return -1;
    return ipfix_outbox_advance(
        outbox, MAX_OF(outbox->minute_ns + NS_PER_MINUTE, relay->due.start_ns), err);
}

/* 1 if it sent a minute, 0 if none is due. */
static int step(struct ipfix_relay *relay, struct error *err)
{
    if (find_due_time(relay, err) < 0)
        return -1;
    if (relay->outbox.minute_ns >= relay->due.end_ns)
        return 0;
    return send_minute(relay, err) < 0 ? -1 : 1;
}

static void *work(void *context)
{
    struct ipfix_relay *relay = context;
    struct error err;
    int result;

    do {
        result = step(relay, &err);
        if (result < 0) {
            ipfix_session_close(relay->session);
            relay->session = NULL;
            if (!daemon_stopping())
                log_warning("%s; the export waits, and will catch up", err.message);
        } else if (result > 0 && relay->failing) {
            log_info("the IPFIX export goes on");
        }
        relay->failing = result ? result < 0 : relay->failing;
    } while (result > 0 ? !daemon_stopping() : daemon_sleep(PAUSE_NS));
    return NULL;
}

static void relay_free(struct ipfix_relay *relay)
{
    ipfix_session_close(relay->session);
    ipfix_outbox_release(&relay->outbox);
    free(relay->sightings);
    free(relay);
}

static int launch(struct ipfix_relay *relay, struct error *err)
{
    char time[TIME_TEXT_SIZE];

    if (ipfix_outbox_open(&relay->outbox, relay->data_folder,
                          relay->settings->since_ns ?: time_now(), err) < 0)
        return -1;
    log_info("exporting IPFIX to %s, from %s on", relay->settings->session.target.text,
             time_format(relay->outbox.minute_ns, time));

    const int cause = pthread_create(&relay->thread, NULL, work, relay);
    return cause ? error_set(err, "cannot start a thread: %s", strerror(cause)) : 0;
}

int ipfix_relay_start(struct ipfix_relay **relay, const struct ipfix_relay_settings *settings,
                      const char *data_folder, struct error *err)
{
    *relay = NULL;
    if (!settings->session.target.text)
        return 0;

    struct ipfix_relay *made = memory_alloc(1, sizeof *made);
    *made = (struct ipfix_relay){.settings = settings, .data_folder = data_folder};
    if (launch(made, err) < 0) {
        relay_free(made);
        return -1;
    }
    *relay = made;
    return 0;
}

void ipfix_relay_stop(struct ipfix_relay *relay)
{
    if (!relay)
        return;
    daemon_stop();
    pthread_join(relay->thread, NULL);
    relay_free(relay);
}
