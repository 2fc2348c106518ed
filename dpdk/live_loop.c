/*
 * The poll loops of live ports, one for each lcore, and the thread that watches over them. A loop
 * writes only to its own queues, channels and reader, and makes no system call unless it is idle.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include <rte_launch.h>
#include <rte_lcore.h>

#include "common/daemon.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "dpdk/frame.h"
#include "dpdk/lcores.h"
#include "dpdk/monitor.h"
#include "dpdk/spread.h"

#define WATCH_PERIOD_NS (50 * NS_PER_MS)

/* When an idle loop naps, and for how long: well under the time that its rings take to fill. */
struct rest {
    int64_t after_ns;
    struct timespec nap;
};

static const struct rest nic_rest = {10 * NS_PER_MS, {.tv_nsec = 20000}};
static const struct rest kernel_rest = {20000, {.tv_nsec = 250000}};

struct run {
    struct dpdk *dpdk;
    const struct dpdk_consumer *consumer;
    struct monitor *monitor;
    pthread_barrier_t opened; /* the loops and the watcher start together */
    atomic_bool failed;       /* some loop did not open, so none polls */
};

struct poller {
    struct run *run;
    const struct loop *loop;
    struct channel *channel; /* NULL without `spread` */
    void *reader;            /* NULL if it failed to open */
    atomic_bool
        succeeded; /* the EAL orders a loop's end too, but ThreadSanitizer cannot see that */
    struct error err;
    struct frames frames;
};

static unsigned poll_channel(struct poller *poller, int64_t now_ns)
{
    struct burst burst;

    if (!channel_take(poller->channel, now_ns, &burst))
        return 0;
    poller->run->consumer->count(poller->reader, &burst);
    channel_give_back(poller->channel);
    return burst.count;
}

/* The loop empties its own channel at once, or it would wait for itself when that is full. */
static void pass_on(struct poller *poller, struct spread *spread, int64_t now_ns)
{
    uint32_t hashes[BURST_MAX];

    poller->run->consumer->hash(poller->reader, &poller->frames.burst, hashes);
    spread_frames(spread, &poller->frames, hashes, now_ns);
    while (poll_channel(poller, now_ns))
        continue;
}

static unsigned poll_queue(struct poller *poller, struct queue *queue, int64_t now_ns)
{
    struct frames *frames = &poller->frames;
    const unsigned count = queue_receive(queue, frames->mbufs);

    frames_describe(frames, count, queue, now_ns);
    if (queue->spread) {
        pass_on(poller, queue->spread, now_ns);
    } else if (count) {
        poller->run->consumer->count(poller->reader, &frames->burst);
        frames_free(frames, queue->pool);
    }
    return count;
}

static bool has_port_of(const struct dpdk *dpdk, enum port_kind kind)
{
    for (size_t i = 0; i < dpdk->port_count; i++)
        if (dpdk->ports[i].kind == kind)
            return true;
    return false;
}

static void poll_until_stopped(struct poller *poller)
{
    const struct dpdk *dpdk = poller->run->dpdk;
    const struct loop *loop = poller->loop;
    const bool fed = poller->channel && !loop->queue_count; /* a channel fills as fast as a NIC */
    const struct rest *rest = fed || has_port_of(dpdk, PORT_NIC) ? &nic_rest : &kernel_rest;
    int64_t busy_ns = 0;
    unsigned backlog_percent = 0;

    while (!daemon_stopping()) {
        const int64_t now_ns = time_now();
        unsigned received = 0;

        poller->run->consumer->tick(poller->reader, now_ns, backlog_percent);
        backlog_percent = 0;
        for (size_t i = 0; i < loop->queue_count; i++) {
            received += poll_queue(poller, loop->queues[i], now_ns);
            backlog_percent = MAX_OF(backlog_percent, loop->queues[i]->backlog_percent);
        }
        if (fed) {
            received = poll_channel(poller, now_ns);
            backlog_percent = channel_backlog_percent(poller->channel);
        }
        if (received || now_ns < busy_ns)
            busy_ns = now_ns;
        else if (!dpdk->settings.busy_poll && now_ns - busy_ns > rest->after_ns)
            nanosleep(&rest->nap, NULL);
    }
}

/* What waits in a ring at the stop would else be neither counted nor dropped. */
static void drain(struct poller *poller)
{
    /* libpcap hands frames over in blocks, and a block that is not full only after a while. */
    static const struct timespec block_wait = {.tv_nsec = 30 * NS_PER_MS};

    if (has_port_of(poller->run->dpdk, PORT_LIBPCAP))
        nanosleep(&block_wait, NULL);

    const int64_t now_ns = time_now();

    poller->run->consumer->tick(poller->reader, now_ns, 0);
    for (size_t i = 0; i < poller->loop->queue_count; i++) {
        struct queue *queue = poller->loop->queues[i];

        /* Bounded, as frames keep coming. A burst that is not empty takes at least one. */
        for (uint32_t bursts = queue->ring_frames; bursts && poll_queue(poller, queue, now_ns);)
            bursts--;
        if (queue->spread)
            spread_close(queue->spread);
    }
    while (poller->channel && !channel_ended(poller->channel))
        poll_channel(poller, now_ns);
}

static int run_loop(void *argument)
{
    struct poller *poller = argument;
    struct run *run = poller->run;
    const unsigned index = (unsigned)(poller->loop - run->dpdk->loops);

    prctl(PR_SET_TIMERSLACK, 1000); /* the default adds 50 us to each nap */
    poller->reader = run->consumer->open(run->consumer->context, index, &poller->err);
    if (!poller->reader) {
        run->failed = true;
        daemon_stop();
    }
    pthread_barrier_wait(&run->opened);
    if (!run->failed) {
        poll_until_stopped(poller);
        drain(poller);
    }
    /* Pairs with the acquire in dpdk_run_live(). */
    atomic_store_explicit(&poller->succeeded, poller->reader != NULL, memory_order_release);
    return 0;
}

static char *describe_ports(const struct dpdk *dpdk)
{
    char *text = memory_strdup(""), *longer;

    for (const struct port *port = dpdk->ports; port < dpdk->ports + dpdk->port_count; port++) {
        longer = memory_printf("%s%s%s (%s, %u queue%s)", text, *text ? ", " : "", port->name,
                               port->info.driver_name, port->queue_count,
                               port->queue_count == 1 ? "" : "s");
        free(text);
        text = longer;
    }
    for (unsigned i = 0; i < dpdk->loop_count; i++) {
        const char *first = dpdk->loop_count == 1 ? " on lcore " : " on lcores ";

        longer = memory_printf("%s%s%u", text, i ? "," : first, dpdk->loops[i].lcore);
        free(text);
        text = longer;
    }
    return text;
}

static void report_drops(const struct run *run)
{
    const struct dpdk_drops drops = monitor_check(run->monitor);

    run->consumer->watch(run->consumer->context, &drops);
}

static void *watch(void *argument)
{
    struct run *run = argument;
    char *ports = describe_ports(run->dpdk);

    pthread_barrier_wait(&run->opened);
    run->monitor = monitor_new(run->dpdk);
    if (!daemon_stopping())
        run->consumer->ready(run->consumer->context, ports);
    free(ports);
    while (daemon_sleep(WATCH_PERIOD_NS))
        report_drops(run);
    return NULL;
}

/* The calling thread is the main lcore's, so it runs that loop, if there is one. */
static void run_loops(const struct dpdk *dpdk, struct poller *pollers)
{
    struct poller *own = NULL;

    for (unsigned i = 0; i < dpdk->loop_count; i++) {
        if (dpdk->loops[i].lcore == rte_get_main_lcore())
            own = &pollers[i];
        else
            rte_eal_remote_launch(run_loop, &pollers[i], dpdk->loops[i].lcore);
    }
    if (own) {
        lcores_enter(own->loop->lcore);
        run_loop(own);
        lcores_leave(dpdk);
    }
}

int dpdk_run_live(struct dpdk *dpdk, const struct dpdk_consumer *consumer, struct error *err)
{
    struct run run = {.dpdk = dpdk, .consumer = consumer};
    struct poller *pollers = memory_alloc(dpdk->loop_count, sizeof *pollers);
    pthread_t watcher;
    int result = 0;

    for (unsigned i = 0; i < dpdk->loop_count; i++) {
        const struct loop *loop = &dpdk->loops[i];

        pollers[i].run = &run;
        pollers[i].loop = loop;
        if (loop->feeder)
            pollers[i].channel = spread_channel(loop->feeder->spread, loop->channel);
    }
    pthread_barrier_init(&run.opened, NULL, dpdk->loop_count + 1);

    const int cause = pthread_create(&watcher, NULL, watch, &run);

    if (cause) {
        result = error_set(err, "cannot start a thread: %s", strerror(cause));
        goto done;
    }
    run_loops(dpdk, pollers);
    /* In this order, because waiting for an lcore spins. */
    pthread_join(watcher, NULL);
    rte_eal_mp_wait_lcore();
    for (unsigned i = 0; i < dpdk->loop_count; i++)
        if (!atomic_load_explicit(&pollers[i].succeeded, memory_order_acquire))
            result = error_set(err, "%s", pollers[i].err.message);
    report_drops(&run);
done:
    monitor_free(run.monitor);
    pthread_barrier_destroy(&run.opened);
    free(pollers);
    return result;
}
