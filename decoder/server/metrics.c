/*
 * Traffic is given as gauges over one recent minute, not as counters: late data changes who owned
 * past bytes, and a counter cannot go back.
 */
#include "decoder/server/metrics.h"

#include <stdlib.h>

#include "common/log.h"
#include "common/prometheus.h"
#include "decoder/query/counters.h"
#include "decoder/query/report.h"
#include "decoder/server/status_metrics.h"

enum { LINKS_MAX = 200, OWNERS_MAX = 10, SILENT_NAMED_MAX = 50 };

#define SETTLING_NS (30 * NS_PER_SECOND) /* for a minute's batches to arrive and be joined */
#define SILENT_AFTER_NS (2 * NS_PER_MINUTE)

struct link_minute {
    name_id link;
    double seconds;    /* that its probes cover */
    uint64_t dropped;  /* frames */
    int64_t latest_ns; /* the end of its last batch */
    uint64_t bytes[DIRECTION_COUNT], attributed;
};

struct scrape {
    FILE *out;
    const struct metric *metric; /* the one being written */
    const struct names *names;
    int64_t now_ns;
    struct span minute;
    const struct catalog *catalog;
    struct report owners;
    struct map links, lossy;
};

/* The report's columns. */
enum { BY_LINK, BY_DIRECTION, BY_USER };

static uint32_t column_of(const struct scrape *scrape, const void *row, size_t column)
{
    uint32_t value;

    memcpy(&value, report_value(&scrape->owners, row, column), sizeof value);
    return value;
}

static void put(const struct scrape *scrape, struct label_values labels, double value)
{
    prometheus_write_sample(scrape->out, scrape->metric, labels, value);
}

static double seconds_since(const struct scrape *scrape, int64_t time_ns)
{
    return (double)MAX_OF(scrape->now_ns - time_ns, 0) / NS_PER_SECOND;
}

/* Links */

static void put_load(const struct scrape *scrape, const struct link_minute *link, const char *name)
{
    for (enum direction way = 0; way < DIRECTION_COUNT && link->seconds > 0; way++)
        if (link->bytes[way] || way == DIRECTION_IN || way == DIRECTION_OUT)
            put(scrape, LABELS(name, direction_name(way)),
                (double)link->bytes[way] / link->seconds);
}

static void put_speed(const struct scrape *scrape, const struct link_minute *link, const char *name)
{
    const uint64_t speed_bps = link_speed_bps(scrape->catalog, link->link);

    if (speed_bps)
        put(scrape, LABELS(name), (double)speed_bps / 8);
}

/* Over the readings that touch the minute, which need not be aligned to it. */
static void put_switch(const struct scrape *scrape, const struct link_minute *link,
                       const char *name)
{
    const struct counter_steps steps =
        counter_steps_find(scrape->catalog, link->link, scrape->minute);
    const enum direction ways[] = {DIRECTION_IN, DIRECTION_OUT};

    for (size_t k = 0; k < COUNT_OF(ways) && steps.count; k++) {
        double octets = 0, seconds = 0;

        for (size_t i = 0; i < steps.count; i++) {
            octets += (double)steps.items[i].octets[ways[k]];
            seconds += (double)span_length(steps.items[i].span) / NS_PER_SECOND;
        }
        put(scrape, LABELS(name, direction_name(ways[k])), octets / seconds);
    }
    free(steps.items);
}

static void put_owners(const struct scrape *scrape, const struct link_minute *link,
                       const char *name)
{
    size_t listed[DIRECTION_COUNT] = {0};

    for (size_t i = 0; i < scrape->owners.row_count && link->seconds > 0; i++) {
        const void *row = scrape->owners.rows[i];
        const enum direction way = column_of(scrape, row, BY_DIRECTION);
        const name_id user = column_of(scrape, row, BY_USER);

        if (column_of(scrape, row, BY_LINK) == link->link && user && listed[way]++ < OWNERS_MAX)
            put(scrape, LABELS(name, direction_name(way), names_text(scrape->names, user)),
                (double)report_volume(&scrape->owners, row)->bytes / link->seconds);
    }
}

static void put_attributed(const struct scrape *scrape, const struct link_minute *link,
                           const char *name)
{
    uint64_t bytes = 0;

    for (enum direction way = 0; way < DIRECTION_COUNT; way++)
        bytes += link->bytes[way];
    if (bytes)
        put(scrape, LABELS(name), (double)link->attributed / (double)bytes);
}

static void put_drops(const struct scrape *scrape, const struct link_minute *link, const char *name)
{
    if (link->seconds > 0)
        put(scrape, LABELS(name), (double)link->dropped / link->seconds);
}

static void put_age(const struct scrape *scrape, const struct link_minute *link, const char *name)
{
    if (link->latest_ns)
        put(scrape, LABELS(name), seconds_since(scrape, link->latest_ns));
}

static void put_bundle(const struct scrape *scrape, const struct link_minute *link,
                       const char *name)
{
    const name_id bundle = catalog_bundle_of(scrape->catalog, link->link);

    if (bundle)
        put(scrape, LABELS(name, names_text(scrape->names, bundle)), 1);
}

static const struct {
    struct metric metric;
    void (*put)(const struct scrape *scrape, const struct link_minute *link, const char *name);
} link_metrics[] = {
    {{"wanprobe_link_bytes_per_second",
      METRIC_GAUGE,
      "WAN traffic during the last settled minute.",
      {"link", "direction"}},
     put_load},
    {{"wanprobe_link_switch_bytes_per_second",
      METRIC_GAUGE,
      "What the switch counted at that time.",
      {"link", "direction"}},
     put_switch},
    {{"wanprobe_link_speed_bytes_per_second",
      METRIC_GAUGE,
      "The link's capacity each way.",
      {"link"}},
     put_speed},
    {{"wanprobe_owner_bytes_per_second",
      METRIC_GAUGE,
      "The ten largest users of each link and direction.",
      {"link", "direction", "user"}},
     put_owners},
    {{"wanprobe_link_attributed_ratio",
      METRIC_GAUGE,
      "The share of bytes that have an owner.",
      {"link"}},
     put_attributed},
    {{"wanprobe_link_dropped_frames_per_second",
      METRIC_GAUGE,
      "Frames that the probes lost.",
      {"link"}},
     put_drops},
    {{"wanprobe_link_data_age_seconds",
      METRIC_GAUGE,
      "Since the end of the link's last batch.",
      {"link"}},
     put_age},
    {{"wanprobe_link_bundle_info",
      METRIC_GAUGE,
      "1 for each member of a bundle, by which to sum the links' metrics.",
      {"link", "bundle"}},
     put_bundle},
};

/* Sources */

static bool is_remembered(const struct scrape *scrape, const struct feed *feed)
{
    return feed_is_remembered(feed, scrape->now_ns);
}

static bool is_silent(const struct scrape *scrape, const struct feed *feed)
{
    return feed_is_silent(feed, scrape->now_ns, SILENT_AFTER_NS);
}

static bool is_lossy(const struct scrape *scrape, const struct feed *feed)
{
    return span_set_overlap(&feed->gaps, scrape->minute) || map_find(&scrape->lossy, &feed->key);
}

static void put_counts(const struct scrape *scrape,
                       bool (*counts)(const struct scrape *, const struct feed *))
{
    for (uint32_t kind = SOURCE_PROBE; kind <= SOURCE_POLLER; kind++) {
        size_t count = 0;

        for (size_t i = 0; i < scrape->catalog->feeds.count; i++) {
            const struct feed *feed = map_item(&scrape->catalog->feeds, i);

            count += feed->key.kind == kind && counts(scrape, feed);
        }
        put(scrape, LABELS(source_kind_name(kind)), (double)count);
    }
}

static void put_sources(const struct scrape *scrape)
{
    put_counts(scrape, is_remembered);
}

static void put_silent(const struct scrape *scrape)
{
    put_counts(scrape, is_silent);
}

static void put_lossy(const struct scrape *scrape)
{
    put_counts(scrape, is_lossy);
}

static void put_silences(const struct scrape *scrape)
{
    for (size_t i = 0, named = 0; i < scrape->catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&scrape->catalog->feeds, i);

        if (is_silent(scrape, feed) && named++ < SILENT_NAMED_MAX)
            put(scrape,
                LABELS(source_kind_name(feed->key.kind), names_text(scrape->names, feed->key.name),
                       names_text(scrape->names, feed->key.point)),
                seconds_since(scrape, feed->known.end_ns));
    }
}

static void put_minute_age(const struct scrape *scrape)
{
    put(scrape, (struct label_values){0}, seconds_since(scrape, scrape->minute.end_ns));
}

static const struct {
    struct metric metric;
    void (*put)(const struct scrape *scrape);
} source_metrics[] = {
    {{"wanprobe_settled_minute_age_seconds",
      METRIC_GAUGE,
      "Since the end of the minute that the traffic gauges are of. Over 90 while joins are behind.",
      {0}},
     put_minute_age},
    {{"wanprobe_sources", METRIC_GAUGE, "Sources heard from within a day.", {"kind"}}, put_sources},
    {{"wanprobe_silent_sources", METRIC_GAUGE, "Sources that are overdue.", {"kind"}}, put_silent},
    {{"wanprobe_source_silence_seconds",
      METRIC_GAUGE,
      "How long a source has been silent, for at most fifty overdue ones.",
      {"kind", "name", "point"}},
     put_silences},
    {{"wanprobe_lossy_sources",
      METRIC_GAUGE,
      "Sources that lost batches, frames or events in the last settled minute.",
      {"kind"}},
     put_lossy},
};

/* Gathering */

static void add_feeds(struct scrape *scrape)
{
    const struct catalog *catalog = scrape->catalog;

    for (size_t i = 0; i < catalog->links.count; i++)
        map_obtain(&scrape->links, &((struct catalog_link *)map_item(&catalog->links, i))->name);
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);

        if (feed->key.kind == SOURCE_PROBE) {
            struct link_minute *link = map_obtain(&scrape->links, &feed->key.name);

            link->latest_ns = MAX_OF(link->latest_ns, feed->known.end_ns);
        }
    }
}

static void on_health(void *context, enum fact_kind kind, const struct fact *health)
{
    struct scrape *scrape = context;
    const struct feed_key key = feed_key_of_health(health);

    (void)kind;
    if (health->dropped_frames || health->lost_events)
        map_obtain(&scrape->lossy, &key);
    if (key.kind == SOURCE_PROBE)
        ((struct link_minute *)map_obtain(&scrape->links, &key.name))->dropped +=
            health->dropped_frames;
}

static void add_minute(struct scrape *scrape)
{
    for (size_t i = 0; i < scrape->owners.row_count; i++) {
        const void *row = scrape->owners.rows[i];
        const uint64_t bytes = report_volume(&scrape->owners, row)->bytes;
        struct link_minute *link =
            map_obtain(&scrape->links, &(name_id){column_of(scrape, row, BY_LINK)});

        link->bytes[column_of(scrape, row, BY_DIRECTION)] += bytes;
        link->attributed += column_of(scrape, row, BY_USER) ? bytes : 0;
    }
    for (size_t i = 0; i < scrape->links.count; i++) {
        struct link_minute *link = map_item(&scrape->links, i);

        link->seconds =
            (double)span_length(link_covered_span(scrape->catalog, link->link, scrape->minute)) /
            NS_PER_SECOND;
    }
}

/* A collector that is behind gives the last minute that it has joined, rather than none. */
static int choose_minute(struct scrape *scrape, const struct question *question,
                         const struct traffic *traffic, struct error *err)
{
    const int64_t end_ns = time_floor(scrape->now_ns - SETTLING_NS, NS_PER_MINUTE);
    const int64_t joined_ns =
        time_floor(view_pending_since(question->view, end_ns - 1) + 1, NS_PER_MINUTE);

    scrape->minute = (struct span){end_ns - NS_PER_MINUTE, end_ns};
    if (traffic_describe(traffic, &(struct span){scrape->minute.start_ns, scrape->now_ns}, true,
                         err) < 0)
        return -1;
    if (scan_covered_span(traffic->catalog, &(struct scan){.range = scrape->minute}).end_ns >=
            end_ns ||
        joined_ns == end_ns || joined_ns < NS_PER_MINUTE)
        return 0;
    scrape->minute = (struct span){joined_ns - NS_PER_MINUTE, joined_ns};
    return traffic_describe(traffic, &(struct span){scrape->minute.start_ns, joined_ns}, true, err);
}

static int gather(struct scrape *scrape, struct question *question, struct error *err)
{
    const struct traffic *traffic = view_traffic(question->view, err);

    if (!traffic || choose_minute(scrape, question, traffic, err) < 0)
        return -1;

    const struct scan health = {.range = scrape->minute,
                                .wanted = WANT(FACT_HEALTH),
                                .scope = SCOPE_EACH_LINK,
                                .quiet = true,
                                .facts = on_health,
                                .context = scrape};

    scrape->catalog = traffic->catalog;
    question->query.range = scrape->minute;
    if (report_make(&scrape->owners, traffic, err) < 0 || traffic->scan(traffic, &health, err) < 0)
        return -1;
    add_feeds(scrape);
    add_minute(scrape);
    return 0;
}

static void write_all(struct scrape *scrape)
{
    for (size_t i = 0; i < COUNT_OF(link_metrics); i++) {
        prometheus_write_heading(scrape->out, scrape->metric = &link_metrics[i].metric);
        for (size_t k = 0; k < MIN_OF(scrape->links.count, (size_t)LINKS_MAX); k++) {
            const struct link_minute *link = map_item(&scrape->links, k);

            link_metrics[i].put(scrape, link, names_text(scrape->names, link->link));
        }
    }
    for (size_t i = 0; i < COUNT_OF(source_metrics); i++) {
        prometheus_write_heading(scrape->out, scrape->metric = &source_metrics[i].metric);
        source_metrics[i].put(scrape);
    }
}

int metrics_answer(struct question *question, struct error *err)
{
    struct scrape scrape = {
        .out = question->out,
        .names = question->names,
        .now_ns = time_now(),
        .lossy = SET_OF(struct feed_key),
        .links = MAP_OF(struct link_minute, link),
    };

    question->type = PROMETHEUS_CONTENT_TYPE;
    question->query.top = 0;
    if (query_add_dimensions(&question->query, "link,direction,user", err) < 0)
        return -1;
    report_init(&scrape.owners, &question->query, question->names);

    /* The collector's own state matters most when its store cannot be read. */
    struct server_status status = question->backend->status;
    if (gather(&scrape, question, err) == 0) {
        write_all(&scrape);
    } else {
        log_warning("the metrics lack the traffic: %s", err->message);
        status.collector.failing = true;
    }
    status_metrics_write(&status, question->out);
    report_release(&scrape.owners);
    map_release(&scrape.links);
    map_release(&scrape.lossy);
    return 0;
}
