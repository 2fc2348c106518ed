/*
 * Each link has a thread that sleeps until the interval's boundary and reads its port, so a dead
 * switch holds up nobody. A moment later one more thread writes whatever has arrived. A slow
 * reading goes into the next batch, under its own time.
 */
#include "decoder/poll/poller.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/log.h"
#include "common/memory.h"
#include "decoder/poll/port.h"

#define TIMEOUT_MIN_NS (500 * NS_PER_MS)
#define TIMEOUT_MAX_NS (2 * NS_PER_SECOND)
#define WRITE_DELAY_MAX_NS NS_PER_SECOND
#define REMINDER_NS (10 * NS_PER_MINUTE)

struct watcher {
    struct poller *poller;
    const struct link_config *link;
    name_id name;
    struct port *port;
    pthread_t thread;
    bool has_answered;
    struct error fault; /* as last logged; empty while all is well */
    int64_t logged_ns;
};

struct poller {
    int64_t interval_ns;
    int stop_fd;
    struct watcher *watchers;
    size_t watcher_count, started_count;

    struct names *names;
    name_id host;
    struct batch_writer *writer;
    pthread_t writing_thread;
    int64_t covered_ns;
    _Atomic int64_t attempted_ns; /* monotonic time of the last write, good or failed */

    pthread_mutex_t lock; /* of the readings */
    struct counter_record *readings;
    size_t reading_count, reading_capacity;
};

/* Sleeps until `delay_ns` past a boundary of the wall clock, which may step. False on a stop. */
static bool await_boundary(const struct poller *poller, int64_t delay_ns)
{
    const int64_t from_ns = time_floor(time_now() - delay_ns, poller->interval_ns);
    struct pollfd stop = {poller->stop_fd, POLLIN, 0};

    for (int64_t now_ns;
         time_floor(now_ns = time_now() - delay_ns, poller->interval_ns) == from_ns;) {
        /* The kernel may be late by a thousandth of each sleep. */
        const int64_t left_ns = MIN_OF(from_ns + poller->interval_ns - now_ns, NS_PER_SECOND - 1);

        if (ppoll(&stop, 1, &(struct timespec){.tv_nsec = left_ns}, NULL) > 0)
            return false;
    }
    return true;
}

static bool is_stopping(const struct poller *poller)
{
    return poll(&(struct pollfd){poller->stop_fd, POLLIN, 0}, 1, 0) > 0;
}

/* Reading */

/* Limited for each link, so that one dead switch cannot hide the next. */
static void log_fault(struct watcher *watcher, const struct error *fault)
{
    if (is_stopping(watcher->poller) || (strcmp(fault->message, watcher->fault.message) == 0 &&
                                         time_monotonic() - watcher->logged_ns < REMINDER_NS))
        return;
    log_info("warning: link %s: switch %s: %s", watcher->link->name, watcher->link->switch_address,
             fault->message);
    watcher->fault = *fault;
    watcher->logged_ns = time_monotonic();
}

static bool read_port(struct watcher *watcher, struct counter_record *reading)
{
    struct error err;

    if (port_read(watcher->port, reading, &err) < 0) {
        log_fault(watcher, &err);
        return false;
    }
    if (*watcher->fault.message)
        log_info("link %s: the switch answers again", watcher->link->name);
    if (reading->flags & COUNTER_RESET)
        log_info("link %s: the switch restarted or reset the port's counters", watcher->link->name);
    *watcher->fault.message = '\0';
    watcher->has_answered = true;
    reading->link = watcher->name;
    return true;
}

static void *take_reading(void *context)
{
    struct watcher *watcher = context;
    struct poller *poller = watcher->poller;
    struct counter_record reading;

    if (!read_port(watcher, &reading))
        return NULL;
    pthread_mutex_lock(&poller->lock);
    poller->readings = memory_reserve(poller->readings, &poller->reading_capacity,
                                      poller->reading_count + 1, sizeof reading);
    poller->readings[poller->reading_count++] = reading;
    pthread_mutex_unlock(&poller->lock);
    return NULL;
}

static void *keep_reading(void *context)
{
    struct watcher *watcher = context;
    struct counter_record trial;

    /* Finds the interface, and shows mistakes at once. Being off the boundary, it is not kept. */
    read_port(watcher, &trial);
    while (await_boundary(watcher->poller, 0))
        take_reading(watcher);
    return NULL;
}

/* Writing */

static int write_batch(struct poller *poller, bool last, struct error *err)
{
    const int64_t now_ns = time_now();
    const struct batch_header header = {
        .kind = SOURCE_POLLER,
        .source = poller->host,
        .last = last,
        .start_ns = MIN_OF(poller->covered_ns, now_ns - 1),
        .end_ns = now_ns,
        .interval_ns = poller->interval_ns,
    };

    pthread_mutex_lock(&poller->lock);
    struct counter_record *readings = poller->readings;
    const struct batch_rows rows = {.counters = readings, .counter_count = poller->reading_count};
    poller->readings = NULL;
    poller->reading_count = poller->reading_capacity = 0;
    pthread_mutex_unlock(&poller->lock);

    const int status = batch_writer_write(poller->writer, poller->names, &header, &rows, err);
    poller->covered_ns = now_ns;
    poller->attempted_ns = time_monotonic();
    free(readings);
    return status;
}

static void *keep_writing(void *context)
{
    struct poller *poller = context;
    struct error err;

    while (await_boundary(poller, MIN_OF(poller->interval_ns / 2, WRITE_DELAY_MAX_NS)))
        if (write_batch(poller, false, &err) < 0)
            log_warning("%s", err.message);
    return NULL;
}

/* Running */

static int start_thread(pthread_t *thread, void *(*run)(void *), void *context, struct error *err)
{
    const int cause = pthread_create(thread, NULL, run, context);

    return cause ? error_set(err, "cannot start a thread: %s", strerror(cause)) : 0;
}

static int start_watchers(struct poller *poller, void *(*run)(void *), struct batch_sink sink,
                          struct error *err)
{
    poller->writer = batch_writer_new(sink);
    poller->covered_ns = time_now();
    poller->attempted_ns = time_monotonic();
    for (; poller->started_count < poller->watcher_count; poller->started_count++) {
        struct watcher *watcher = &poller->watchers[poller->started_count];

        if (start_thread(&watcher->thread, run, watcher, err) < 0)
            return -1;
    }
    return 0;
}

static void join_watchers(struct poller *poller)
{
    while (poller->started_count)
        pthread_join(poller->watchers[--poller->started_count].thread, NULL);
}

int poller_start(struct poller *poller, struct batch_sink sink, struct error *err)
{
    if (start_watchers(poller, keep_reading, sink, err) == 0 &&
        start_thread(&poller->writing_thread, keep_writing, poller, err) == 0)
        return 0;
    eventfd_write(poller->stop_fd, 1);
    join_watchers(poller);
    return -1;
}

bool poller_is_writing(const struct poller *poller)
{
    /* A step of the clock can put a write off by one interval. */
    return time_monotonic() - poller->attempted_ns < 2 * poller->interval_ns + NS_PER_SECOND;
}

int poller_stop(struct poller *poller, struct error *err)
{
    eventfd_write(poller->stop_fd, 1);
    join_watchers(poller);
    pthread_join(poller->writing_thread, NULL);
    return write_batch(poller, true, err);
}

int poller_run_once(struct poller *poller, struct batch_sink sink, struct error *err)
{
    const int status = start_watchers(poller, take_reading, sink, err);

    join_watchers(poller);
    if (status < 0 || write_batch(poller, true, err) < 0)
        return -1;
    if (poller_silent_count(poller))
        return error_set(err, "%zu of %zu links gave no reading", poller_silent_count(poller),
                         poller->watcher_count);
    return 0;
}

size_t poller_link_count(const struct poller *poller)
{
    return poller->watcher_count;
}

size_t poller_silent_count(const struct poller *poller)
{
    size_t count = 0;

    for (size_t i = 0; i < poller->watcher_count; i++)
        count += !poller->watchers[i].has_answered;
    return count;
}

/* Setting up */

/* Without secrets, the other keys only say which port of another poller's export is the link's. */
static bool has_switch(const struct link_config *link)
{
    return link->switch_secrets;
}

bool poller_is_configured(const struct config *config)
{
    for (size_t i = 0; i < config->link_count; i++)
        if (has_switch(&config->links[i]))
            return true;
    return false;
}

static int add_watchers(struct poller *poller, const struct poller_settings *settings,
                        struct error *err)
{
    const struct config *config = settings->config;
    const int64_t timeout_ns =
        MIN_OF(MAX_OF(settings->interval_ns / 4, TIMEOUT_MIN_NS), TIMEOUT_MAX_NS);

    poller->watchers = memory_alloc(config->link_count, sizeof *poller->watchers);
    for (size_t i = 0; i < config->link_count; i++) {
        const struct link_config *link = &config->links[i];

        if (settings->link ? strcmp(link->name, settings->link) != 0 : !has_switch(link))
            continue;

        struct port *port = port_new(link, timeout_ns, poller->stop_fd, err);
        if (!port)
            return error_wrap(err, "[link %s]", link->name);
        poller->watchers[poller->watcher_count++] = (struct watcher){
            .poller = poller,
            .link = link,
            .name = names_add(poller->names, link->name),
            .port = port,
        };
    }
    if (!poller->watcher_count)
        return error_set(err, "nothing to poll: give a [link] in the configuration the keys "
                              "switch, switch_interface and switch_secrets");
    return 0;
}

struct poller *poller_new(const struct poller_settings *settings, struct error *err)
{
    struct poller *poller = memory_alloc(1, sizeof *poller);
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host - 1);
    pthread_mutex_init(&poller->lock, NULL);
    poller->interval_ns = settings->interval_ns;
    poller->names = names_new();
    poller->host = names_add(poller->names, host);
    poller->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (poller->stop_fd < 0)
        error_format(err, "cannot make an eventfd: %m");
    else if (add_watchers(poller, settings, err) == 0)
        return poller;
    poller_free(poller);
    return NULL;
}

void poller_free(struct poller *poller)
{
    if (!poller)
        return;
    for (size_t i = 0; i < poller->watcher_count; i++)
        port_free(poller->watchers[i].port);
    if (poller->stop_fd >= 0)
        close(poller->stop_fd);
    if (poller->writer)
        batch_writer_free(poller->writer);
    pthread_mutex_destroy(&poller->lock);
    names_free(poller->names);
    free(poller->watchers);
    free(poller->readings);
    free(poller);
}
