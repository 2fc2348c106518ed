#include "probe/exports/timeline.h"

#include <stdlib.h>

#include "common/log.h"
#include "common/memory.h"
#include "probe/meter/outbox.h"

enum {
    SPREAD_INTERVALS_MAX = 4096, /* a longer record is spread over its last so many */
    OPEN_INTERVALS_MAX = 2 * SPREAD_INTERVALS_MAX,
    OPEN_ROWS_DEFAULT = 1 << 18,
    SPARE_INTERVALS_MAX = 16,
};

/* A router that is silent for so long is taken to have an idle link; and to have had, once back. */
#define IDLE_NS NS_PER_MINUTE
#define BRIDGED_NS (10 * NS_PER_MINUTE)

/* How late records come is judged by the last one or two such periods, up to a limit. */
#define LATENESS_PERIOD_NS (10 * NS_PER_MINUTE)
#define LATENESS_MAX_NS NS_PER_HOUR

/* Additions to older time than this gather for longer, or long flows would cost a batch each. */
#define PROMPT_NS (2 * NS_PER_MINUTE)
#define GATHERING_MAX_NS (5 * NS_PER_MINUTE)

struct timeline {
    struct batch_header blank;
    struct config_version version; /* with the receiver's names */
    struct batch_writer *writer;
    struct outbox *outbox; /* live only */
    bool failed;
    struct error failure;

    struct interval_rows **open; /* by start */
    size_t open_count, open_capacity;
    size_t recent; /* a hint: where the last search ended */
    size_t row_count, row_limit;

    /* By age in intervals, as one has about as many rows as the last of its age. May be NULL. */
    struct interval_rows *spare[SPARE_INTERVALS_MAX];

    int64_t earliest_ns; /* live: the start, or a record before it */
    int64_t heard_ns, ticked_ns;
    int64_t written_from_ns, written_until_ns; /* the latest unbroken stretch */
    int64_t late_ns[2], late_period_ns;        /* in this period, and the one before */
};

struct timeline *timeline_new(const struct meter_settings *settings, const char *link,
                              struct names *names, int64_t started_ns, struct batch_sink sink,
                              struct error *err)
{
    const struct config *config = settings->config;
    const struct link_config *known = config_find_link(config, link);
    struct outbox *outbox = NULL;

    if (started_ns && !(outbox = outbox_start(sink, METER_UNWRITTEN_BYTES_DEFAULT, err)))
        return NULL;

    struct timeline *timeline = memory_alloc(1, sizeof *timeline);
    name_id *site_names = memory_alloc(config->site_count, sizeof *site_names);
    char *point =
        memory_printf(EXPORT_POINT "%s%s", settings->point ? ":" : "", settings->point ?: "");

    for (size_t i = 0; config->site_map && i < config->site_count; i++)
        site_names[i] = names_add(names, config->sites[i].name);
    *timeline = (struct timeline){
        .version = {.config = config, .link = known, .names = names, .site_names = site_names},
        .writer = batch_writer_new(outbox ? outbox_sink(outbox) : sink),
        .outbox = outbox,
        .row_limit = settings->max_flows ?: OPEN_ROWS_DEFAULT,
        .earliest_ns = started_ns,
    };
    timeline->blank = (struct batch_header){
        .kind = SOURCE_PROBE,
        .measured_by = MEASURED_BY_EXPORT,
        .source = names_add(names, settings->source),
        .interval_ns = settings->interval_ns,
        .link = names_add(names, link),
        .point = names_add(names, point),
        .site = known ? site_names[known->site] : NAME_NONE,
        .sample_max = 1,
    };
    free(point);
    return timeline;
}

bool timeline_failed(const struct timeline *timeline)
{
    return timeline->failed;
}

static int64_t lateness(const struct timeline *timeline)
{
    return time_ceil(MIN_OF(MAX_OF(timeline->late_ns[0], timeline->late_ns[1]), LATENESS_MAX_NS),
                     NS_PER_SECOND);
}

/* Writing */

static void write_batch(struct timeline *timeline, struct batch_header *header,
                        const struct batch_rows *rows)
{
    header->late_ns = lateness(timeline);
    header->previous_start_ns = timeline->blank.previous_start_ns;
    header->loss.batches = timeline->outbox ? outbox_take_lost(timeline->outbox) : 0;
    timeline->blank.previous_start_ns = header->start_ns;
    if (timeline->failed || !batch_writer_write(timeline->writer, timeline->version.names, header,
                                                rows, &timeline->failure))
        return;
    if (timeline->outbox && !header->last)
        log_warning("an interval is lost: %s", timeline->failure.message);
    else
        timeline->failed = true;
}

static void write_silence(struct timeline *timeline, int64_t from_ns, int64_t until_ns)
{
    struct batch_header header = timeline->blank;

    header.start_ns = from_ns;
    header.end_ns = until_ns;
    if (from_ns < until_ns)
        write_batch(timeline, &header, &(struct batch_rows){0});
}

/* Joins the time to what was written before, unless they are too far apart. */
static void bridge_to(struct timeline *timeline, int64_t start_ns, int64_t end_ns)
{
    if (end_ns < timeline->written_from_ns - BRIDGED_NS)
        return;
    if (!timeline->written_until_ns || start_ns > timeline->written_until_ns + BRIDGED_NS)
        timeline->written_from_ns = timeline->written_until_ns = start_ns;
    write_silence(timeline, timeline->written_until_ns, start_ns);
    write_silence(timeline, end_ns, timeline->written_from_ns);
    timeline->written_from_ns = MIN_OF(timeline->written_from_ns, start_ns);
    timeline->written_until_ns = MAX_OF(timeline->written_until_ns, end_ns);
}

/* `stop_ns` is 0 unless this is the run's last. */
static void write_interval(struct timeline *timeline, struct interval_rows *rows, int64_t stop_ns)
{
    struct batch_header header = timeline->blank;
    const int64_t end_ns = rows->start_ns + header.interval_ns;

    header.start_ns = rows->start_ns;
    if (timeline->earliest_ns < end_ns)
        header.start_ns = MAX_OF(rows->start_ns, timeline->earliest_ns);
    header.end_ns = stop_ns > header.start_ns ? MIN_OF(end_ns, stop_ns) : end_ns;
    header.last = stop_ns;
    header.first_frame_ns = rows->first_arrival_ns;
    header.last_frame_ns = rows->last_arrival_ns;
    header.sample_max = rows->sample_max;
    header.loss.exports = rows->loss;
    timeline->row_count -= interval_rows_count(rows);

    const struct batch_rows batch = interval_rows_finish(rows, &timeline->version, &header);

    bridge_to(timeline, header.start_ns, end_ns);
    write_batch(timeline, &header, &batch);
    interval_rows_free(timeline->spare[rows->age]);
    timeline->spare[rows->age] = rows;
}

static void write_due(struct timeline *timeline, int64_t now_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < timeline->open_count; i++) {
        if (timeline->open[i]->due_ns <= now_ns)
            write_interval(timeline, timeline->open[i], 0);
        else
            timeline->open[kept++] = timeline->open[i];
    }
    timeline->open_count = kept;
}

/* Memory is bounded by writing early, which loses nothing. */
static void write_if_full(struct timeline *timeline)
{
    if (timeline->row_count >= timeline->row_limit || timeline->open_count >= OPEN_INTERVALS_MAX)
        write_due(timeline, INT64_MAX);
}

/* Adding */

static struct interval_rows *open_interval(struct timeline *timeline, size_t at, int64_t start_ns)
{
    const int64_t end_ns = start_ns + timeline->blank.interval_ns;
    const int64_t overdue_ns = timeline->ticked_ns - end_ns - PROMPT_NS;
    const int64_t age =
        MIN_OF(MAX_OF(timeline->heard_ns - start_ns, 0) / timeline->blank.interval_ns,
               SPARE_INTERVALS_MAX - 1);
    struct interval_rows *rows = timeline->spare[age] ?: interval_rows_new(0);

    timeline->spare[age] = NULL;
    interval_rows_reuse(rows, start_ns);
    rows->age = (unsigned)age;
    rows->due_ns =
        overdue_ns > 0 ? timeline->ticked_ns + MIN_OF(overdue_ns / 4, GATHERING_MAX_NS) : end_ns;
    timeline->open = memory_reserve(timeline->open, &timeline->open_capacity,
                                    timeline->open_count + 1, sizeof(void *));
    memmove(&timeline->open[at + 1], &timeline->open[at],
            (timeline->open_count++ - at) * sizeof(void *));
    return timeline->open[at] = rows;
}

/* The one that holds that time. */
static struct interval_rows *obtain_interval(struct timeline *timeline, int64_t time_ns)
{
    const int64_t interval_ns = timeline->blank.interval_ns;
    struct interval_rows **open = timeline->open;
    size_t low = 0, high = timeline->open_count;

    if (timeline->recent < high &&
        (uint64_t)(time_ns - open[timeline->recent]->start_ns) < (uint64_t)interval_ns)
        return open[timeline->recent];
    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (open[middle]->start_ns + interval_ns > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    timeline->recent = low;
    if (low < timeline->open_count && open[low]->start_ns <= time_ns)
        return open[low];
    return open_interval(timeline, low, time_floor(time_ns, interval_ns));
}

static void add_part(struct timeline *timeline, struct interval_rows *rows,
                     const struct link_traffic *traffic, const struct volume *volume)
{
    const int64_t last_ns = timeline->blank.interval_ns - 1;
    const struct flow_side part = {
        .volume = *volume,
        .first_ms = (uint32_t)(MAX_OF(traffic->start_ns - rows->start_ns, 0) / NS_PER_MS),
        .last_ms = (uint32_t)(MIN_OF(traffic->end_ns - rows->start_ns, last_ns) / NS_PER_MS),
        .tcp_flags = traffic->tcp_flags,
    };

    timeline->row_count -= interval_rows_count(rows);
    interval_rows_add(rows, traffic, &part);
    timeline->row_count += interval_rows_count(rows);
}

/* The first so many of its packets, at their mean size. */
static struct volume first_packets(const struct volume *whole, uint64_t packets)
{
    const double part = (double)packets / (double)whole->packets;
    const uint64_t ip_bytes = (uint64_t)((double)whole->ip_bytes * part + 0.5);
    const uint64_t framing = (uint64_t)((double)(whole->bytes - whole->ip_bytes) * part + 0.5);

    if (packets == whole->packets)
        return *whole;
    return (struct volume){ip_bytes + framing, ip_bytes, packets, whole->variance * part};
}

/* Packets are taken to be evenly spaced, from the first to the last. The parts keep the sum. */
static void spread(struct timeline *timeline, const struct link_traffic *traffic)
{
    const struct volume *whole = &traffic->volume;
    const int64_t interval_ns = timeline->blank.interval_ns, end_ns = traffic->end_ns;
    const int64_t start_ns = MAX_OF(traffic->start_ns, end_ns - SPREAD_INTERVALS_MAX * interval_ns);
    const double packets_per_ns = (double)(whole->packets - 1) / (double)(end_ns - start_ns);
    struct volume given = {0};

    for (int64_t at_ns = time_floor(start_ns, interval_ns); given.packets < whole->packets;
         at_ns += interval_ns) {
        const int64_t until_ns = at_ns + interval_ns;
        const uint64_t packets =
            until_ns >= end_ns
                ? whole->packets
                : MIN_OF(1 + (uint64_t)(packets_per_ns * (double)(until_ns - start_ns)),
                         whole->packets);

        if (packets == given.packets)
            continue;

        const struct volume until = first_packets(whole, packets);

        add_part(timeline, obtain_interval(timeline, at_ns), traffic,
                 &(struct volume){until.bytes - given.bytes, until.ip_bytes - given.ip_bytes,
                                  packets - given.packets, until.variance - given.variance});
        given = until;
    }
}

void timeline_add(struct timeline *timeline, const struct link_traffic *traffic)
{
    timeline->late_ns[0] = MAX_OF(timeline->late_ns[0], traffic->arrived_ns - traffic->start_ns);
    timeline->earliest_ns = MIN_OF(timeline->earliest_ns, traffic->start_ns);
    if (traffic->start_ns == traffic->end_ns)
        add_part(timeline, obtain_interval(timeline, traffic->start_ns), traffic, &traffic->volume);
    else
        spread(timeline, traffic);
    write_if_full(timeline);
}

void timeline_add_counter(struct timeline *timeline, struct counter_record counter)
{
    struct interval_rows *rows = obtain_interval(timeline, counter.time_ns);

    counter.link = timeline->blank.link;
    rows->counters = memory_reserve(rows->counters, &rows->counter_capacity,
                                    rows->counter_count + 1, sizeof counter);
    rows->counters[rows->counter_count++] = counter;
    timeline->row_count++;
    write_if_full(timeline);
}

/* Marks the time that records which were sent between those moments may have been of. */
static void mark_short(struct timeline *timeline, int64_t since_ns, int64_t until_ns)
{
    const int64_t interval_ns = timeline->blank.interval_ns;

    since_ns = MAX_OF(since_ns - lateness(timeline), until_ns - SPREAD_INTERVALS_MAX * interval_ns);
    for (int64_t at_ns = time_floor(MAX_OF(since_ns, 0), interval_ns); at_ns <= until_ns;
         at_ns += interval_ns)
        obtain_interval(timeline, at_ns)->loss.counts[EXPORT_SHORT_INTERVALS] = 1;
}

/* The middle of a long silence is left uncovered, which says more. */
void timeline_add_loss(struct timeline *timeline, const struct lost_exports *lost)
{
    const bool is_long =
        lost->kind != EXPORT_UNSCALED_PACKETS && lost->until_ns - lost->since_ns > BRIDGED_NS;

    if (is_long)
        mark_short(timeline, lost->since_ns, lost->since_ns);
    mark_short(timeline, is_long ? lost->until_ns : lost->since_ns, lost->until_ns);
    obtain_interval(timeline, lost->until_ns)->loss.counts[lost->kind] += lost->count;
    write_if_full(timeline);
}

void timeline_drop_copies(struct timeline *timeline, enum direction direction, int64_t since_ns)
{
    for (size_t i = 0; i < timeline->open_count; i++)
        timeline->open[i]->drops[direction] |= timeline->open[i]->last_arrival_ns >= since_ns;
}

void timeline_hear(struct timeline *timeline, int64_t now_ns)
{
    if (llabs(now_ns - timeline->late_period_ns) >= LATENESS_PERIOD_NS) {
        timeline->late_ns[1] = timeline->late_ns[0];
        timeline->late_ns[0] = 0;
        timeline->late_period_ns = now_ns;
    }
    timeline->heard_ns = now_ns;
    obtain_interval(timeline, now_ns);
    write_if_full(timeline);
}

static bool is_heard(const struct timeline *timeline, int64_t now_ns)
{
    return timeline->outbox && now_ns - timeline->heard_ns <= IDLE_NS;
}

void timeline_tick(struct timeline *timeline, int64_t now_ns)
{
    const int64_t start_ns = time_floor(now_ns, timeline->blank.interval_ns);

    if (start_ns == timeline->ticked_ns)
        return;
    timeline->ticked_ns = start_ns;
    write_due(timeline, now_ns);
    if (is_heard(timeline, now_ns))
        obtain_interval(timeline, now_ns);
}

int timeline_finish(struct timeline *timeline, int64_t now_ns, struct error *err)
{
    /* Readers look for the run's end in the batch that ends last. */
    if (is_heard(timeline, now_ns))
        obtain_interval(timeline, now_ns);
    if (timeline->written_until_ns)
        obtain_interval(timeline, timeline->written_until_ns - 1);
    for (size_t i = 0; i < timeline->open_count; i++)
        write_interval(timeline, timeline->open[i], i + 1 == timeline->open_count ? now_ns : 0);
    if (timeline->outbox && outbox_finish(timeline->outbox, &timeline->failure) < 0)
        timeline->failed = true;

    const int result = timeline->failed ? error_set(err, "%s", timeline->failure.message) : 0;

    for (size_t age = 0; age < SPARE_INTERVALS_MAX; age++)
        interval_rows_free(timeline->spare[age]);
    batch_writer_free(timeline->writer);
    free(timeline->version.site_names);
    free(timeline->open);
    free(timeline);
    return result;
}
