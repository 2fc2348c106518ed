#include "decoder/query/slow.h"

#include <math.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "decoder/query/completeness.h"
#include "decoder/query/why_movers.h"

/* Of a row's time, or of a share's: a limit with less is not worth a sentence. */
#define MENTIONED_PART_MIN 0.1

/* Traffic that shares its fate: one user's, between two sites, from one edge of an episode on. */
struct route_key {
    int64_t start_ns;
    name_id user, src_site, dst_site;
    uint32_t direction; /* at the link that saw it */
};

/* A route that crossed a full link. */
struct crossing {
    struct route_key key;
    const struct episode *episode;
};

/* A row's wait for the network on one route. Only the whole scan shows all the links on its way. */
struct network_wait {
    struct network_wait_key {
        struct route_key route;
        uint32_t row;
        name_id link;
    } key;
    struct limited limited;
};

struct reading {
    struct slow *slow;
    struct span_set edges; /* of the episodes */
    struct rollup groups;  /* a row has its group's index */
    struct map crossings, waits;
    struct volume by_reason[REASON_COUNT];
};

const char *limit_name(enum limit limit)
{
    static const char *const names[LIMIT_COUNT] = {
        [LIMIT_LINK] = "link",
        [LIMIT_PATH] = "path",
        [LIMIT_RECEIVER] = "receiver",
        [LIMIT_SEND_BUFFER] = "send-buffer",
        [LIMIT_APPLICATION] = "application",
        [LIMIT_UNKNOWN] = "unknown",
    };

    return names[limit];
}

void slow_default_dimensions(struct query *query)
{
    struct error unused;

    if (!query->by_count)
        query_add_dimensions(query,
                             query->step_ns ? "time,user,program,job,src_site,dst_site"
                                            : "user,program,job,src_site,dst_site",
                             &unused);
}

/* Episodes */

/* A link fills within the step before the first that is full on average, and drains likewise. */
static struct span reach_of(const struct episode *episode)
{
    const int64_t step_ns = episode->series->step_ns;

    return span_widen(episode->span, step_ns < NS_PER_MINUTE ? step_ns : 0);
}

static const struct episode *episode_at(const struct why *why, struct load_key key, int64_t time_ns)
{
    const struct episode_run *run = map_find(&why->episode_runs, &key);

    if (!run || !why->episodes[run->first].series->speed_bps)
        return NULL;

    size_t low = run->first, high = run->first + run->count - 1;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (reach_of(&why->episodes[middle]).end_ns > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return span_holds(reach_of(&why->episodes[low]), time_ns) ? &why->episodes[low] : NULL;
}

/* From the last edge at or before that time to the next. */
static struct span between_edges(const struct span_set *edges, int64_t time_ns)
{
    const size_t next = span_set_seek(edges, time_ns + 1);

    return (struct span){next ? edges->spans[next - 1].start_ns : 0,
                         next < edges->count ? edges->spans[next].start_ns : TIME_MAX};
}

/* Reading */

static void limited_add(struct limited *sum, const struct limited *part)
{
    sum->wait_us += part->wait_us;
    sum->span = span_hull(sum->span, part->span);
    tcp_sums_add(&sum->tcp, &part->tcp);
}

static void add_wait(struct limited *sum, uint64_t wait_us, const struct tcp_sums *tcp,
                     struct span span)
{
    if ((double)wait_us > MENTIONED_PART_MIN * (double)tcp_total_us(tcp))
        limited_add(sum, &(struct limited){wait_us, span, *tcp});
    else
        sum->wait_us += wait_us;
}

/* `row` is NULL for a copy that only shows another link on the way. */
static void add_network_wait(struct reading *reading, const struct slow_row *row,
                             const struct share *share, struct span period)
{
    const double length = (double)span_length(period);

    for (int64_t at_ns = period.start_ns; at_ns < period.end_ns;) {
        const struct span stretch = between_edges(&reading->edges, at_ns);
        const struct span span = span_intersect(stretch, period);
        const struct episode *episode = episode_at(
            &reading->slow->why, (struct load_key){share->link, share->direction}, at_ns);
        struct network_wait_key key = {
            .route = {stretch.start_ns, share->user, share->src_site, share->dst_site,
                      share->direction},
            .link = share->link,
        };

        at_ns = span.end_ns;
        if (episode)
            ((struct crossing *)map_obtain(&reading->crossings, &key.route))->episode = episode;
        if (!row)
            continue;

        const struct tcp_sums tcp =
            tcp_sums_part(&share->tcp, (double)(span.start_ns - period.start_ns) / length,
                          (double)(span.end_ns - period.start_ns) / length);

        /* Without a flow, it may have taken any link. */
        if (volume_is_empty(&share->volume))
            key.route.direction = DIRECTION_COUNT;
        key.row = (uint32_t)(row - reading->slow->rows);
        add_wait(&((struct network_wait *)map_obtain(&reading->waits, &key))->limited,
                 tcp.wait_us[TCP_NETWORK], &tcp, span);
    }
}

/* NULL if there are too many. */
static struct slow_row *obtain_row(struct reading *reading, const struct share *share)
{
    struct slow *slow = reading->slow;

    slow->too_many_groups |= slow->groups_max && slow->row_count > slow->groups_max;
    if (slow->too_many_groups)
        return NULL;

    struct share values = *share;

    values.time_ns = query_groups_by(slow->query, offsetof(struct share, time_ns))
                         ? query_time(slow->query, share)
                         : 0;

    const size_t index = rollup_add(&reading->groups, &values);

    if (index == slow->row_count) {
        slow->rows =
            memory_reserve(slow->rows, &slow->row_capacity, ++slow->row_count, sizeof *slow->rows);
        slow->rows[index] = (struct slow_row){.values = values};
    }
    return &slow->rows[index];
}

static void add_to_row(struct slow_row *row, const struct share *share, struct span period)
{
    const struct tcp_sums *tcp = &share->tcp;

    if (share->volume.bytes >= row->way_bytes) {
        row->way = (struct load_key){share->link, share->direction};
        row->way_bytes = share->volume.bytes;
    }
    row->bytes += share->volume.bytes;
    row->is_shared |= share->basis == BASIS_SERVICE || share->basis == BASIS_NFS;
    tcp_sums_add(&row->tcp, tcp);
    span_set_add(&row->active, period);
    add_wait(&row->limits[LIMIT_APPLICATION], tcp->wait_us[TCP_APPLICATION], tcp, period);
    add_wait(&row->limits[LIMIT_RECEIVER], tcp->wait_us[TCP_WINDOW] + tcp->wait_us[TCP_READER], tcp,
             period);
    add_wait(&row->limits[LIMIT_SEND_BUFFER], tcp->wait_us[TCP_SEND_BUFFER], tcp, period);
    add_wait(&row->limits[LIMIT_UNKNOWN], tcp->wait_us[TCP_UNKNOWN], tcp, period);
}

static void add_share(struct reading *reading, const struct share *share)
{
    const struct slow *slow = reading->slow;
    const struct span period =
        span_hull(share_period(share),
                  (struct span){share->time_ns, share->time_ns + slow->catalog->slot_ns});
    const bool is_asked_for = query_matches(slow->query, share) &&
                              (share->counted || query_scope(slow->query) == SCOPE_EACH_LINK);
    struct slow_row *row = is_asked_for ? obtain_row(reading, share) : NULL;

    if (row) {
        add_to_row(row, share, period);
        volume_add(&reading->by_reason[share->reason], &share->volume);
    }
    if (share->tcp.wait_us[TCP_NETWORK])
        add_network_wait(reading, row, share, period);
}

/* Payload without any time is from a store that an older release wrote, or a skewed clock. */
static void on_shares(void *reading, const struct share *shares, size_t count)
{
    for (const struct share *share = shares; share < shares + count; share++)
        if (share->proto == IPPROTO_TCP &&
            (tcp_total_us(&share->tcp) ||
             share->volume.bytes > (share->volume.packets + 1) * BARE_PACKET_BYTES))
            add_share(reading, share);
}

/* Whichever link was asked about, another on the way may be the full one. */
static struct query filter_of_any_link(const struct query *query)
{
    struct query filter = {.range = query->range};

    filter.where = memory_alloc(query->where_count, sizeof *filter.where);
    FOR_EACH_CONDITION (it, query)
        if (!COLUMN_IS(it->dimension, link) && !COLUMN_IS(it->dimension, direction))
            filter.where[filter.where_count++] = *it;
    return filter;
}

static int read_shares(struct reading *reading, const struct traffic *traffic, struct error *err)
{
    struct slow *slow = reading->slow;
    const struct query *query = slow->query;
    struct query filter = filter_of_any_link(query);
    const bool is_long = span_length(slow->covered) > 2 * NS_PER_DAY;
    const struct scan scan = {
        .range = slow->why.range,
        .wanted = WANT(FACT_SHARE),
        .scope = SCOPE_BOTH,
        .needed = query_dimensions(query) | tcp_columns() | SHARE_COLUMN(time_ns) |
                  SHARE_COLUMN(proto) | SHARE_COLUMN(user) | SHARE_COLUMN(basis) |
                  SHARE_COLUMN(program) | /* each has its own limit, which a sum would blur */
                  SHARE_COLUMN(reason) | SHARE_COLUMN(link) | SHARE_COLUMN(direction) |
                  SHARE_COLUMN(src_site) | SHARE_COLUMN(dst_site),
        .step_ns = query_groups_by(query, offsetof(struct share, time_ns))
                       ? query_scan_step_ns(query)
                   : is_long ? NS_PER_HOUR
                             : NS_PER_MINUTE,
        .edges = &reading->edges,
        .filter = &filter,
        .takes_hours = true,
        .takes_minutes = true,
        .wants_tcp = true,
        .quiet = true,
        .shares = on_shares,
        .context = reading,
    };
    const int result = traffic->scan(traffic, &scan, err);

    query_release(&filter);
    return result;
}

/* Judging */

/* Its own link, or else one at another site: links of one site are alternatives. */
static const struct episode *episode_on_way(const struct reading *reading,
                                            const struct network_wait_key *key)
{
    const struct episode *own =
        episode_at(&reading->slow->why, (struct load_key){key->link, key->route.direction},
                   key->route.start_ns);
    struct route_key other = key->route;

    for (other.direction = 0; !own && other.direction < DIRECTION_COUNT; other.direction++) {
        const struct crossing *crossing = map_find(&reading->crossings, &other);

        if (crossing && other.direction != key->route.direction)
            return crossing->episode;
    }
    return own;
}

static void divide_network_waits(struct reading *reading)
{
    struct held {
        struct held_key {
            struct slow_row *row;
            const struct episode *episode;
        } key;
        uint64_t wait_us;
    };
    struct map by_episode = MAP_OF(struct held, key);

    for (size_t i = 0; i < reading->waits.count; i++) {
        const struct network_wait *wait = map_item(&reading->waits, i);
        const struct held_key key = {&reading->slow->rows[wait->key.row],
                                     episode_on_way(reading, &wait->key)};

        limited_add(&key.row->limits[key.episode ? LIMIT_LINK : LIMIT_PATH], &wait->limited);
        if (key.episode)
            ((struct held *)map_obtain(&by_episode, &key))->wait_us += wait->limited.wait_us;
    }
    for (size_t i = 0; i < by_episode.count; i++) {
        const struct held *held = map_item(&by_episode, i);
        struct slow_row *row = held->key.row;
        const struct held *longest = map_find(&by_episode, &(struct held_key){row, row->episode});

        if (!longest || held->wait_us > longest->wait_us ||
            (held->wait_us == longest->wait_us && held->key.episode < row->episode))
            row->episode = held->key.episode;
    }
    map_release(&by_episode);
}

double slow_row_part(const struct slow_row *row, enum limit limit)
{
    const uint64_t total_us = tcp_total_us(&row->tcp);

    return total_us ? (double)row->limits[limit].wait_us / (double)total_us
                    : limit == LIMIT_UNKNOWN;
}

bool slow_row_mentions(const struct slow_row *row, enum limit limit)
{
    return limit == row->limit ||
           (limit != LIMIT_APPLICATION && slow_row_part(row, limit) >= MENTIONED_PART_MIN);
}

/* Intervals are whole, so a lone connection's own time is the better measure, unless it is shared.
 */
double slow_row_bps(const struct slow_row *row)
{
    const double active_s = (double)span_set_overlap(&row->active, ALL_TIME) / NS_PER_SECOND;
    const double waited_s = (double)tcp_total_us(&row->tcp) / 1e6;

    return 8 * (double)row->bytes /
           (waited_s > 0 && !row->is_shared ? fmin(waited_s, active_s) : active_s);
}

static void judge_row(struct slow_row *row)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (slow_row_part(row, limit) > slow_row_part(row, row->limit))
            row->limit = limit;
    if (!slow_row_mentions(row, LIMIT_LINK))
        row->episode = NULL;

    /* Where no probe saw it, the sender's count is all there is. */
    row->bytes = row->bytes ?: row->tcp.sent;
}

static uint64_t held_us(const struct slow_row *row)
{
    uint64_t sum_us = 0;

    for (enum limit limit = 0; limit < LIMIT_APPLICATION; limit++)
        sum_us += slow_row_mentions(row, limit) ? row->limits[limit].wait_us : 0;
    return sum_us;
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct slow *slow = context;
    const struct slow_row *a = left, *b = right;
    int order = COMPARE(held_us(b), held_us(a));

    order = order ? order : COMPARE(b->bytes, a->bytes);
    for (size_t i = 0; !order && i < slow->query->by_count; i++) {
        const struct column *by = slow->query->by[i];

        order = column_compare(by, column_value(by, &a->values), column_value(by, &b->values),
                               slow->catalog->names);
    }
    return order;
}

static void reading_init(struct reading *reading, struct slow *slow)
{
    const struct query *query = slow->query;
    column_set by = 0;

    *reading = (struct reading){
        .slow = slow,
        .crossings = MAP_OF(struct crossing, key),
        .waits = MAP_OF(struct network_wait, key),
    };
    for (size_t i = 0; i < query->by_count; i++)
        by |= column_bit_at(query->by[i]->offset);
    rollup_init(&reading->groups, by, 0);
    for (size_t i = 0; i < slow->why.episode_count; i++)
        edges_add(&reading->edges, reach_of(&slow->why.episodes[i]));
}

static void reading_release(struct reading *reading)
{
    span_set_release(&reading->edges);
    rollup_release(&reading->groups);
    map_release(&reading->crossings);
    map_release(&reading->waits);
}

int slow_make(struct slow *slow, const struct traffic *traffic, const struct query *query,
              double threshold, size_t groups_max, struct error *err)
{
    struct reading reading;

    *slow = (struct slow){
        .catalog = traffic->catalog,
        .query = query,
        .groups_max = groups_max,
        .all_links = {.range = query->range, .top = QUERY_TOP_DEFAULT},
    };
    if (why_make(&slow->why, traffic, &slow->all_links, threshold, err) < 0)
        return -1;
    slow->covered = scan_covered_span(slow->catalog, &(struct scan){.range = slow->why.range});
    reading_init(&reading, slow);

    int result = read_shares(&reading, traffic, err);

    if (result == 0 && slow->too_many_groups)
        result = error_set(err,
                           "the answer has more than %zu rows before --top: ask for fewer "
                           "dimensions, a longer step or less time",
                           groups_max);
    if (result == 0 && slow->row_count) {
        divide_network_waits(&reading);
        for (size_t i = 0; i < slow->row_count; i++)
            judge_row(&slow->rows[i]);
        qsort_r(slow->rows, slow->row_count, sizeof *slow->rows, compare_rows, slow);
    }
    if (result == 0)
        completeness_check(traffic, query, slow->why.range, query_scope(query), reading.by_reason,
                           UINT64_MAX);
    reading_release(&reading);
    return result;
}

void slow_release(struct slow *slow)
{
    for (size_t i = 0; i < slow->row_count; i++)
        span_set_release(&slow->rows[i].active);
    free(slow->rows);
    why_release(&slow->why);
}
