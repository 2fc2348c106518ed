/*
 * The kernel stamps all it books with wall time and the interval's number, so a late drain moves
 * nothing into the wrong batch, and an early one merely frees the tables.
 */
#include "agent/monitor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "agent/closing.h"
#include "agent/heartbeat.h"
#include "agent/journal.h"
#include "agent/nat.h"
#include "common/daemon.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/timestamp.h"

#define TICK_NS (50 * NS_PER_MS)

enum { ROWS_PER_TABLE_ENTRY = 6 };

/* An interval that has activity and no batch yet. */
struct open_interval {
    uint64_t number;
    struct journal *journal;
    struct owners *owners;
};

struct monitor {
    const char *host;
    struct tracer_settings settings;
    struct config *reloaded, *next_config; /* in use, and for the next interval; NULL or ours */
    struct tracer *tracer;
    struct users *users;
    struct jobs *jobs;
    struct closing *closing;
    struct nat *nat;
    struct usage_feed *usage;
    struct batch_writer *writer;
    int64_t covered_ns; /* batches are written up to here */
    int64_t drained_ns; /* monotonic time */
    struct open_interval *open;
    size_t open_count, open_capacity;
    bool write_failed; /* the latest batch did */
};

/* The same clock as the kernel programs'. */
static int64_t now(const struct monitor *monitor)
{
    return time_monotonic() + monitor->settings.wall_offset_ns;
}

static int64_t next_boundary(const struct monitor *monitor)
{
    const int64_t interval_ns = monitor->settings.interval_ns;

    return time_floor(monitor->covered_ns, interval_ns) + interval_ns;
}

static struct open_interval *find_interval(struct monitor *monitor, uint64_t number)
{
    for (size_t i = monitor->open_count; i--;)
        if (monitor->open[i].number == number)
            return &monitor->open[i];
    monitor->open = memory_reserve(monitor->open, &monitor->open_capacity, monitor->open_count + 1,
                                   sizeof *monitor->open);
    monitor->open[monitor->open_count] = (struct open_interval){
        .number = number,
        .journal = journal_new((size_t)monitor->settings.table_size * ROWS_PER_TABLE_ENTRY),
        .owners = owners_new(),
    };
    return &monitor->open[monitor->open_count++];
}

static void forget_interval(struct monitor *monitor, struct open_interval *interval)
{
    journal_free(interval->journal);
    owners_free(interval->owners);
    *interval = monitor->open[--monitor->open_count];
}

static void forget_intervals(struct monitor *monitor)
{
    while (monitor->open_count)
        forget_interval(monitor, monitor->open);
}

static void add_owner(void *monitor, const struct owner_key *key, const struct owner *owner)
{
    struct owner keyed = *owner;

    keyed.id = key->id;
    owners_add(find_interval(monitor, key->interval)->owners, &keyed);
}

static void add_activity(void *context, const struct activity_key *key,
                         const struct activity *activity)
{
    struct monitor *monitor = context;
    struct activity_key outside = *key;

    if (nat_translate(monitor->nat, &outside))
        journal_add(find_interval(monitor, key->owner.interval)->journal, &outside, activity);
}

static int drain(struct monitor *monitor, struct error *err)
{
    const struct tracer_visitor visitor = {add_owner, add_activity, monitor};

    monitor->drained_ns = time_monotonic();
    nat_refresh(monitor->nat);
    return tracer_drain(monitor->tracer, &visitor, err);
}

static bool must_drain_early(struct monitor *monitor)
{
    if (tracer_is_filling(monitor->tracer))
        return true;
    if (time_monotonic() - monitor->drained_ns < NAT_PATIENCE_NS)
        return false;
    monitor->drained_ns = time_monotonic();
    return nat_refresh(monitor->nat);
}

struct stall_heir {
    const struct owners *ended;
    struct journal *journal;
    struct owners *owners;
};

static void pass_stall_on(void *context, const struct activity_key *key,
                          const struct activity *activity)
{
    const struct stall_heir *heir = context;

    owners_copy(heir->owners, heir->ended, key->owner.id);
    journal_add(heir->journal, key, activity);
}

/* In this order the starts take a few bits each, and neighbours have had the same round trip. */
static int compare_records(const void *left, const void *right)
{
    const struct socket_record *a = left, *b = right;

    return addr_compare(&a->local, &b->local) ?: COMPARE(a->start_ns, b->start_ns);
}

/* A full disk costs this batch, which readers see as a gap, and not the agent. */
static void write_batch(struct monitor *monitor, int64_t end_ns, bool last)
{
    const uint64_t number = (uint64_t)(monitor->covered_ns / monitor->settings.interval_ns);
    const struct open_interval next = *find_interval(monitor, number + 1);
    struct open_interval *interval = find_interval(monitor, number);
    struct names *names = owners_names(interval->owners);
    struct batch_header header = {
        .kind = SOURCE_AGENT,
        .source = names_add(names, monitor->host),
        .last = last,
        .start_ns = monitor->covered_ns,
        .end_ns = end_ns,
        .interval_ns = monitor->settings.interval_ns,
    };
    struct error err;
    size_t count;

    jobs_refresh(monitor->jobs);
    owners_resolve(interval->owners, monitor->users, monitor->jobs);
    journal_extend_stalls(interval->journal, header.start_ns, end_ns, pass_stall_on,
                          &(struct stall_heir){interval->owners, next.journal, next.owners});

    struct socket_record *records =
        journal_take_records(interval->journal, interval->owners, &count);

    records = closing_update(monitor->closing, &header, names, records, &count);
    qsort(records, count, sizeof *records, compare_records);

    struct addr *addresses = heartbeat_addresses(records, count, &header.address_count);
    struct batch_rows rows = {.sockets = records, .socket_count = count};

    for (size_t i = 0; i < count; i++)
        records[i].host = header.source;
    header.addresses = addresses;
    header.loss.agent_events =
        tracer_take_lost(monitor->tracer, number) + journal_lost(interval->journal);
    if (header.loss.agent_events)
        log_warning("%" PRIu64 " events found no room, so some traffic will show as agent-gap; "
                    "raise --table-size",
                    header.loss.agent_events);
    usage_feed_lend(monitor->usage, last, names, &rows);
    monitor->write_failed = batch_writer_write(monitor->writer, names, &header, &rows, &err);
    if (monitor->write_failed)
        log_warning("%s", err.message);
    else
        usage_feed_confirm(monitor->usage);
    free(addresses);
    free(records);
    forget_interval(monitor, interval);
    nat_forget(monitor->nat);
    monitor->covered_ns = end_ns;
}

/* Writes every interval that ended before `time_ns`. */
static int write_whole_intervals(struct monitor *monitor, int64_t time_ns, struct error *err)
{
    if (drain(monitor, err))
        return -1;
    while (next_boundary(monitor) < time_ns)
        write_batch(monitor, next_boundary(monitor), false);
    return 0;
}

/* Writes all up to now, the unfinished interval too. */
static int write_everything(struct monitor *monitor, bool last, struct error *err)
{
    const int64_t end_ns = now(monitor);

    if (write_whole_intervals(monitor, end_ns, err))
        return -1;
    write_batch(monitor, end_ns, last);
    return 0;
}

/* Ends the batch by the old clock and starts one by the new. What fell between is not covered. */
static int follow_clock(struct monitor *monitor, struct error *err)
{
    const int64_t offset_ns = time_wall_offset();
    const int64_t step_ns = offset_ns - monitor->settings.wall_offset_ns;

    if (llabs(step_ns) < CLOCK_STEP_MIN_NS)
        return 0;
    log_warning("the clock stepped by %+.3f s", (double)step_ns / NS_PER_SECOND);
    if (write_everything(monitor, false, err))
        return -1;
    monitor->settings.wall_offset_ns = offset_ns;
    tracer_set_wall_offset(monitor->tracer, offset_ns);
    if (drain(monitor, err))
        return -1;
    forget_intervals(monitor);
    monitor->covered_ns = now(monitor);
    return 0;
}

static int adopt_config(void *context, struct config *config, struct error *err)
{
    struct monitor *monitor = context;

    if (tracer_prepare_sites(monitor->tracer, config, err))
        return -1;
    config_free(monitor->next_config);
    monitor->next_config = config;
    return 0;
}

/* The kernel switches first, as the new interval has begun. The old one is written by its sites. */
static int end_interval(struct monitor *monitor, int64_t now_ns, struct error *err)
{
    if (!monitor->next_config)
        return write_whole_intervals(monitor, now_ns, err);
    if (tracer_switch_sites(monitor->tracer, err) || write_whole_intervals(monitor, now_ns, err))
        return -1;
    nat_set_sites(monitor->nat, monitor->next_config);
    config_free(monitor->reloaded);
    monitor->reloaded = monitor->next_config;
    monitor->next_config = NULL;
    return 0;
}

static int take_turn(struct monitor *monitor, struct error *err)
{
    if (follow_clock(monitor, err))
        return -1;
    tracer_follow_nfs(monitor->tracer);

    const int64_t now_ns = now(monitor);

    if (next_boundary(monitor) < now_ns)
        return end_interval(monitor, now_ns, err);
    return must_drain_early(monitor) ? write_whole_intervals(monitor, now_ns, err) : 0;
}

static int watch(struct monitor *monitor, struct error *err)
{
    for (;;) {
        const int64_t left_ns = next_boundary(monitor) - now(monitor);

        if (!daemon_sleep(MAX_OF(MIN_OF(left_ns, TICK_NS), 1)))
            break;
        if (take_turn(monitor, err))
            return -1;
        if (daemon_take_reload())
            daemon_reload_config(monitor->settings.config->path, adopt_config, monitor);
        daemon_alive();
    }
    if (write_everything(monitor, true, err))
        return -1;
    return monitor->write_failed ? error_set(err, "the last interval was not written") : 0;
}

int monitor_run(struct tracer_settings settings, const char *host, struct usage_feed *usage,
                struct batch_sink sink, struct error *err)
{
    struct monitor monitor = {
        .host = host,
        .usage = usage,
        .settings = settings,
        .jobs = jobs_new(settings.pod_logs, settings.cgroup->path),
        .closing = closing_new(),
        .nat = nat_new(settings.config),
    };
    int result = -1;

    monitor.settings.wall_offset_ns = time_wall_offset();
    monitor.users = users_new(user_lookup_nss, err);
    if (monitor.users) {
        /* The first look-up loads the NSS modules, and is the slowest. Nothing waits for this one.
         */
        users_name(monitor.users, 0, 0, (char[USER_NAME_SIZE]){0});
        monitor.tracer = tracer_start(&monitor.settings, err);
    }
    if (monitor.tracer) {
        monitor.writer = batch_writer_new(sink);
        monitor.covered_ns = now(&monitor);
        jobs_refresh(monitor.jobs);
        daemon_ready("recording the sockets of %s under %s", host, settings.cgroup->path);
        result = watch(&monitor, err);
        batch_writer_free(monitor.writer);
    }
    forget_intervals(&monitor);
    free(monitor.open);
    tracer_stop(monitor.tracer);
    closing_free(monitor.closing);
    nat_free(monitor.nat);
    jobs_free(monitor.jobs);
    users_free(monitor.users);
    config_free(monitor.reloaded);
    config_free(monitor.next_config);
    return result;
}
