#include "decoder/query/fleet.h"

#include <stdlib.h>

#include "decoder/query/answer.h"
#include "decoder/query/clocks.h"

/* An interval must end, and then be shipped; only after several is silence news. */
enum { SILENT_INTERVALS = 3 };
#define SILENT_MIN_NS (2 * NS_PER_MINUTE)

/* A clock may have been set right since, so only the latest handshakes are looked at. */
#define CLOCK_WINDOW_NS (5 * NS_PER_MINUTE)

/* The worst first. */
enum state {
    STATE_MISSING,
    STATE_SILENT,
    STATE_LOSSY,
    STATE_SKEWED,
    STATE_STOPPED,
    STATE_OK,
    STATE_UNKNOWN,
};

static const char *const states[] = {
    [STATE_MISSING] = "missing", [STATE_SILENT] = "silent",   [STATE_LOSSY] = "lossy",
    [STATE_SKEWED] = "skewed",   [STATE_STOPPED] = "stopped", [STATE_OK] = "ok",
    [STATE_UNKNOWN] = "unknown",
};

struct source {
    struct feed_key key;
    enum state state;
    name_id host; /* a link's probe may have moved: the latest */
    int64_t host_time_ns;
    int64_t last_seen_ns, interval_ns, gap_ns;
    uint64_t batches, gaps, dropped_frames, lost_events, lost_batches;
    uint64_t sample_max;
    const struct clock_offset *clock;
};

struct fleet {
    struct catalog *catalog;
    struct span range;
    int64_t now_ns; /* the range's end, unless that is still to come */
    struct map sources;
    struct clocks clocks;
};

static void on_fact(void *context, enum fact_kind kind, const struct fact *fact)
{
    struct fleet *fleet = context;

    if (kind == FACT_HANDSHAKE) {
        handshakes_add(&fleet->clocks.handshakes, fact);
        return;
    }

    const struct feed_key key = feed_key_of_health(fact);
    struct source *source = map_obtain(&fleet->sources, &key);

    if (fact->share.time_ns >= source->host_time_ns) {
        source->host = fact->share.host;
        source->host_time_ns = fact->share.time_ns;
    }
    source->batches += fact->batches;
    source->dropped_frames += fact->dropped_frames;
    source->lost_events += fact->lost_events;
    source->lost_batches += fact->lost_batches;
    source->sample_max = MAX_OF(source->sample_max, fact->sample_max);
}

static enum state judge(const struct source *source, const struct feed *feed, int64_t now_ns)
{
    const int64_t patience_ns = MAX_OF(SILENT_INTERVALS * feed->interval_ns, SILENT_MIN_NS);

    if (!feed->stopped && feed->known.end_ns < now_ns - patience_ns)
        return STATE_SILENT;
    if (source->gaps || source->dropped_frames || source->lost_events || source->lost_batches)
        return STATE_LOSSY;
    return feed->stopped && feed->known.end_ns <= now_ns ? STATE_STOPPED : STATE_OK;
}

static void add_feed(struct fleet *fleet, const struct feed *feed)
{
    struct source *source = map_obtain(&fleet->sources, &feed->key);

    if (feed->key.kind != SOURCE_PROBE)
        source->host = feed->key.name;
    source->last_seen_ns = feed->known.end_ns;
    source->interval_ns = source->batches ? feed->interval_ns : 0;
    source->gap_ns = span_set_overlap(&feed->gaps, fleet->range);
    for (size_t i = 0; i < feed->gaps.count; i++)
        source->gaps += span_overlap(feed->gaps.spans[i], fleet->range) > 0;
    source->state = judge(source, feed, fleet->now_ns);
}

static void add_links_without_probes(struct fleet *fleet)
{
    const struct catalog *catalog = fleet->catalog;

    for (size_t i = 0; i < catalog->links.count; i++) {
        const struct catalog_link *link = map_item(&catalog->links, i);
        bool probed = false;

        for (size_t k = 0; k < catalog->feeds.count && !probed; k++) {
            const struct feed *feed = map_item(&catalog->feeds, k);

            probed = feed->key.kind == SOURCE_PROBE && feed->key.name == link->name;
        }
        if (!probed && link->name)
            map_obtain(&fleet->sources, &(struct feed_key){SOURCE_PROBE, link->name, NAME_NONE});
    }
}

static struct source *find_host(const struct fleet *fleet, uint32_t kind, name_id host)
{
    return map_find(&fleet->sources, &(struct feed_key){kind, host, NAME_NONE});
}

static void add_hosts_without_agents(struct fleet *fleet)
{
    const struct agent_addresses *agent_addresses = &fleet->catalog->agent_addresses;

    for (size_t i = 0; i < agent_addresses->claim_count; i++) {
        const struct address_claim *claim = &agent_addresses->claims[i];

        if (find_host(fleet, SOURCE_AGENT, claim->host))
            continue;

        struct source *source =
            map_obtain(&fleet->sources, &(struct feed_key){SOURCE_RECORDS, claim->host, NAME_NONE});
        source->host = claim->host;
        source->state = STATE_UNKNOWN;

        /* The record of an open socket has no end. */
        source->last_seen_ns =
            MAX_OF(source->last_seen_ns, MIN_OF(claim->span.end_ns, fleet->now_ns));
    }
}

/* Health is kept by the minute. */
static int scan_sources(struct fleet *fleet, const struct traffic *traffic, struct error *err)
{
    struct scan scan = {
        .range = span_round_out(fleet->range, NS_PER_MINUTE),
        .wanted = WANT(FACT_HEALTH),
        .scope = SCOPE_EACH_LINK,
        .takes_hours = true,
        .quiet = true,
        .facts = on_fact,
        .context = fleet,
    };

    if (traffic_describe(traffic, &scan.range, false, err) < 0 ||
        traffic->scan(traffic, &scan, err) < 0)
        return -1;

    const int64_t end_ns = MIN_OF(scan.range.end_ns, fleet->catalog->probed.end_ns);

    scan.wanted = WANT(FACT_HANDSHAKE);
    scan.range.start_ns =
        MAX_OF(scan.range.start_ns, time_floor(MAX_OF(end_ns - CLOCK_WINDOW_NS, 0), NS_PER_MINUTE));
    scan.range = range_fit_to_hours(fleet->catalog, scan.range);
    return traffic->scan(traffic, &scan, err);
}

static void add_clocks(struct fleet *fleet, const struct traffic *traffic)
{
    clocks_estimate(&fleet->clocks, traffic);
    for (size_t i = 0; i < fleet->clocks.count; i++) {
        const struct clock_offset *clock = &fleet->clocks.offsets[i];
        struct source *source = find_host(fleet, SOURCE_AGENT, clock->host);

        if (!source && !(source = find_host(fleet, SOURCE_RECORDS, clock->host)))
            continue;
        source->clock = clock;
        if (llabs(clock->offset_ns) > fleet->catalog->config->clock_skew_ns)
            source->state = MIN_OF(source->state, STATE_SKEWED);
    }
}

static int compare_sources(const void *left, const void *right, void *names)
{
    const struct source *a = left, *b = right;

    if (a->state != b->state)
        return COMPARE(a->state, b->state);
    if (a->key.kind != b->key.kind)
        return COMPARE(a->key.kind, b->key.kind);

    const int order = names_compare(names, a->key.name, b->key.name);
    return order ? order : names_compare(names, a->key.point, b->key.point);
}

static json_t *seconds_json(int64_t duration_ns)
{
    return json_real((double)duration_ns / NS_PER_SECOND);
}

static json_t *source_json(const struct source *source, const struct names *names)
{
    const bool is_probe = source->key.kind == SOURCE_PROBE;
    json_t *object = json_object();
    char time[TIME_TEXT_SIZE];

    answer_put_text(object, "kind", source_kind_name(source->key.kind));
    answer_put_text(object, "host", names_text(names, source->host));
    answer_put_text(object, "link", is_probe ? names_text(names, source->key.name) : NULL);
    answer_put_text(object, "point", names_text(names, source->key.point));
    answer_put_text(object, "state", states[source->state]);
    answer_put_text(object, "last_seen",
                    source->last_seen_ns ? time_format(source->last_seen_ns, time) : NULL);
    json_object_set_new(object, "interval_seconds",
                        source->interval_ns ? seconds_json(source->interval_ns) : json_null());
    answer_put_number(object, "batches", source->batches);
    answer_put_number(object, "gaps", source->gaps);
    json_object_set_new(object, "gap_seconds", seconds_json(source->gap_ns));
    answer_put_number(object, "dropped_frames", source->dropped_frames);
    answer_put_number(object, "lost_events", source->lost_events);
    answer_put_number(object, "lost_batches", source->lost_batches);
    json_object_set_new(object, "sample_max",
                        is_probe && source->batches
                            ? json_integer((json_int_t)MAX_OF(source->sample_max, 1))
                            : json_null());
    json_object_set_new(object, "clock_offset_seconds",
                        source->clock ? seconds_json(source->clock->offset_ns) : json_null());
    return object;
}

json_t *fleet_json(const struct traffic *traffic, struct span range, struct error *err)
{
    struct catalog *catalog = traffic->catalog;
    struct fleet fleet = {
        .catalog = catalog,
        .range = range,
        .now_ns = MIN_OF(range.end_ns, time_now()),
        .sources = MAP_OF(struct source, key),
    };
    json_t *answer = NULL;

    clocks_init(&fleet.clocks);
    if (scan_sources(&fleet, traffic, err) == 0) {
        json_t *sources = json_array();

        for (size_t i = 0; i < catalog->feeds.count; i++)
            add_feed(&fleet, map_item(&catalog->feeds, i));
        add_links_without_probes(&fleet);
        add_hosts_without_agents(&fleet);
        add_clocks(&fleet, traffic);
        map_sort(&fleet.sources, compare_sources, catalog->names);
        for (size_t i = 0; i < fleet.sources.count; i++)
            json_array_append_new(sources,
                                  source_json(map_item(&fleet.sources, i), catalog->names));
        answer = json_pack("{so so}", "sources", sources, "clock_skew_seconds",
                           seconds_json(catalog->config->clock_skew_ns));
        answer_put_time(answer, "since", range.start_ns);
        answer_put_time(answer, "until", range.end_ns);
        warnings_put_json(catalog->warnings, answer);
    }
    clocks_release(&fleet.clocks);
    map_release(&fleet.sources);
    return answer;
}
