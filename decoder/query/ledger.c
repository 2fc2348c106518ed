#include "decoder/query/ledger.h"

#include <math.h>
#include <stdlib.h>

#include "common/text.h"
#include "decoder/query/completeness.h"
#include "decoder/query/counters.h"
#include "decoder/query/mirror_loss.h"

struct link_place {
    name_id link;
    struct link_ledger *ledger;
};

/* The time to compare */

static bool wants_direction(const struct ledger *ledger, enum direction direction)
{
    return query_matches_on(ledger->query, &(struct share){.direction = direction},
                            offsetof(struct share, direction));
}

static void read_switch(const struct ledger *ledger, struct link_ledger *link)
{
    const struct catalog *catalog = ledger->catalog;
    const struct counter_steps steps = counter_steps_find(catalog, link->link, link->covered);
    struct span_set sound = link_sound_time(catalog, link->link, link->covered, MEASURED_BY_EXPORT);

    if (link->by_hosts)
        span_set_add_common(&sound, &link->probed, link->covered);
    link->fcs_bytes = link_counted_fcs_bytes(catalog, link->link);
    for (const struct counter_step *step = steps.items; step < steps.items + steps.count; step++) {
        if (span_set_overlap(&sound, step->span) < span_length(step->span))
            continue;
        span_set_add(&link->compared, step->span);
        link->has_discards |= step->has_discards;
        for (enum direction way = DIRECTION_IN; way <= DIRECTION_OUT; way++) {
            if (!wants_direction(ledger, way))
                continue;
            link->all.is_compared = link->directions[way].is_compared = true;
            link->directions[way].switch_bytes += step->octets[way];
            link->directions[way].switch_discards += step->discards[way];
            link->all.switch_bytes += step->octets[way];
            link->all.switch_discards += step->discards[way];
        }
    }
    link->comparison = link->compared.count ? SWITCH_COMPARED
                       : steps.has_readings ? SWITCH_NO_COMMON_TIME
                                            : SWITCH_NO_COUNTERS;
    if (link->comparison == SWITCH_NO_COMMON_TIME)
        warnings_add(catalog->warnings, WARNING_NO_COMMON_TIME,
                     "link %s: the probe does not cover the whole time between any two readings of "
                     "the switch's counters, so they are not compared",
                     link_label(catalog->names, link->link));
    span_set_release(&sound);
    free(steps.items);
}

/* 0 or 1, but for a sum over an hour that the compared time begins or ends in. */
static double part_compared(const struct link_ledger *link, const struct share *share)
{
    const struct span span = share->summed_seconds ? share_period(share) : share->active;

    return (double)span_set_overlap(&link->compared, span) /
           (double)MAX_OF(span_set_overlap(&link->probed, span), 1);
}

/* Adding up */

static struct link_ledger *find_link(const struct ledger *ledger, name_id name)
{
    const struct link_place *place = map_find(&ledger->places, &name);

    return place ? place->ledger : NULL;
}

static bool wants_link(void *context, name_id link)
{
    return find_link(context, link);
}

/* A probe's ledger is not filled up with what hosts counted in its gaps. */
static bool is_of_its_witness(const struct link_ledger *link, const struct share *share)
{
    return link->by_hosts || share->measured_by != MEASURED_BY_HOST;
}

static void add_figures(struct ledger_figures *figures, const struct volume *volume,
                        double compared)
{
    figures->frames += volume->packets;
    figures->bytes += volume->bytes;
    figures->probe_bytes += compared * (double)volume->bytes;
    figures->probe_frames += compared * (double)volume->packets;
}

static void add_part(struct link_ledger *link, enum ledger_part part, const struct share *share)
{
    struct ledger_figures *way =
        &link->directions[share->direction < LEDGER_DIRECTIONS ? share->direction : LEDGER_UNKNOWN];
    const double compared = part_compared(link, share);

    volume_add(&way->parts[part], &share->volume);
    if (share->reason < REASON_COUNT)
        way->reasons[share->reason] += share->volume.bytes;
    way->billed_to_server += share->basis == BASIS_SERVER ? share->volume.bytes : 0;
    add_figures(way, &share->volume, part == PART_DUPLICATE ? 0 : compared);

    /* A copy that the mirror made never crossed the link. */
    if (part == PART_DUPLICATE) {
        link->all.probe_bytes -= compared * (double)share->volume.bytes;
        link->all.probe_frames -= compared * (double)share->volume.packets;
    }
}

static void add_tally(const struct ledger *ledger, struct link_ledger *link,
                      const struct fact *fact)
{
    const struct share *share = &fact->share;

    if (fact->part == PART_SEEN)
        add_figures(&link->all, &share->volume, part_compared(link, share));
    if (fact->part == PART_DROPPED)
        link->dropped_frames += share->volume.packets;
    if (fact->part >= PART_COUNT || (ledger->sums_shares && fact->part <= PART_UNATTRIBUTED) ||
        (ledger->filtered && !query_matches(ledger->query, share)))
        return;
    add_part(link, fact->part, share);
    if (fact->label) {
        struct ledger_detail *detail =
            map_obtain(&link->details, &(struct ledger_detail_key){fact->part, fact->label});

        volume_add(&detail->volume, &share->volume);
    }
}

static void on_fact(void *context, enum fact_kind kind, const struct fact *fact)
{
    struct ledger *ledger = context;
    struct link_ledger *link = find_link(ledger, fact->share.link);

    if (kind == FACT_HANDSHAKE)
        handshakes_add(&ledger->clocks.handshakes, fact);
    else if (kind == FACT_TALLY && is_of_its_witness(link, &fact->share))
        add_tally(ledger, link, fact);
    else if (kind == FACT_SUSPECT && is_of_its_witness(link, &fact->share))
        suspects_add(fact->share.reason ? &link->suspects : &link->clients, fact);
}

/* Tallies know no owners, so with conditions the first two parts are summed from shares. */
static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct ledger *ledger = context;

    for (const struct share *share = shares; share < shares + count; share++)
        if (query_matches(ledger->query, share) &&
            is_of_its_witness(find_link(ledger, share->link), share))
            add_part(find_link(ledger, share->link),
                     share->reason ? PART_UNATTRIBUTED : PART_ATTRIBUTED, share);
}

/* Closing */

static int compare_details(const void *left, const void *right, void *names)
{
    const struct ledger_detail_key *a = left, *b = right;

    return a->part != b->part ? COMPARE(a->part, b->part)
                              : names_compare(names, a->label, b->label);
}

static void rank(const struct ledger *ledger, struct link_ledger *link)
{
    map_sort(&link->details, compare_details, ledger->catalog->names);
    suspects_rank(&link->suspects, ledger->catalog->names);
    suspects_rank(&link->clients, ledger->catalog->names);
}

/* What a site's other links carry in one direction. */
struct other_links {
    const struct catalog *catalog;
    const struct catalog_link *own;
    enum direction direction;
    uint64_t frames;
};

static bool is_other_link(void *context, name_id name)
{
    const struct other_links *others = context;
    const struct catalog_link *link = map_find(&others->catalog->links, &name);

    return link && name != others->own->name && link->site && link->site == others->own->site;
}

static void add_other_load(void *context, enum fact_kind kind, const struct fact *load)
{
    struct other_links *others = context;

    (void)kind;
    others->frames += load->share.direction == others->direction ? load->share.volume.packets : 0;
}

/* Replies may return by another link. The switch knows whether any came by this one. */
static bool is_routed_one_way(const struct ledger *ledger, const struct traffic *traffic,
                              const struct link_ledger *link, enum direction missing)
{
    enum { REPLIES_MIN_PART = 1000, CONTROL_BYTES_A_SECOND = 200 };
    const struct catalog_link own =
        *(struct catalog_link *)map_find(&ledger->catalog->links, &link->link);
    const uint64_t seconds =
        (uint64_t)(span_set_overlap(&link->compared, ALL_TIME) / NS_PER_SECOND);
    struct other_links others = {ledger->catalog, &own, missing, 0};

    if (link->directions[missing].switch_bytes >
        link->all.switch_bytes / REPLIES_MIN_PART + CONTROL_BYTES_A_SECOND * seconds)
        return false;
    scan_aside(traffic,
               (struct scan){.range = range_fit_to_hours(ledger->catalog, ledger->query->range),
                             .wanted = WANT(FACT_LOAD),
                             .scope = SCOPE_EACH_LINK,
                             .step_ns = NS_PER_HOUR,
                             .skips_owners = true,
                             .facts = add_other_load,
                             .wants_link = is_other_link,
                             .context = &others});
    return !mirror_is_one_way(link->all.frames, others.frames) ||
           (link->compared.count && !link->directions[missing].switch_bytes);
}

struct unicast {
    name_id link;
    uint64_t frames[DIRECTION_COUNT];
    uint64_t feed_frames;
};

static bool is_unicast_link(void *context, name_id link)
{
    return link == ((const struct unicast *)context)->link;
}

static void add_unicast(void *context, const struct share *shares, size_t count)
{
    struct unicast *unicast = context;

    for (const struct share *it = shares; it < shares + count; it++) {
        const bool is_feed = !addr_equal(&it->dst, &ADDR_UNKNOWN) && addr_is_routed_group(&it->dst);

        if (it->link == unicast->link)
            *(is_feed ? &unicast->feed_frames : &unicast->frames[it->direction]) +=
                it->volume.packets;
    }
}

/* Nothing answers multicast, so a link that carries only feeds rightly shows one direction. */
static bool carries_only_feeds(const struct ledger *ledger, const struct traffic *traffic,
                               const struct link_ledger *link)
{
    struct unicast unicast = {.link = link->link};

    return scan_aside(traffic, (struct scan){.range = ledger->query->range,
                                             .wanted = WANT(FACT_SHARE),
                                             .scope = SCOPE_EACH_LINK,
                                             .needed = SHARE_COLUMN(link) |
                                                       SHARE_COLUMN(direction) | SHARE_COLUMN(dst),
                                             .skips_owners = true,
                                             .shares = add_unicast,
                                             .wants_link = is_unicast_link,
                                             .context = &unicast}) &&
           unicast.feed_frames &&
           !mirror_is_one_way(unicast.frames[DIRECTION_IN], unicast.frames[DIRECTION_OUT]);
}

static void warn_of_one_way(const struct ledger *ledger, const struct traffic *traffic,
                            const struct link_ledger *link)
{
    const uint64_t in = link->directions[DIRECTION_IN].frames;
    const uint64_t out = link->directions[DIRECTION_OUT].frames;

    if (!ledger->filtered && !link->by_hosts && mirror_is_one_way(in, out) &&
        !is_routed_one_way(ledger, traffic, link, in > out ? DIRECTION_OUT : DIRECTION_IN) &&
        !carries_only_feeds(ledger, traffic, link))
        warning_place(warnings_add(ledger->catalog->warnings, WARNING_ONE_WAY_MIRROR,
                                   "link %s: " MIRROR_ONE_WAY_ADVICE,
                                   link_label(ledger->catalog->names, link->link),
                                   in > out ? "in" : "out"),
                      link->link, link->covered);
}

static void close_link(const struct ledger *ledger, const struct traffic *traffic,
                       struct link_ledger *link)
{
    if (ledger->filtered) {
        link->all.frames = link->all.bytes = 0;
        link->all.probe_bytes = link->all.probe_frames = 0;
    }
    for (size_t i = 0; i < LEDGER_DIRECTIONS; i++) {
        const struct ledger_figures *way = &link->directions[i];

        for (size_t part = 0; part < PART_COUNT; part++)
            volume_add(&link->all.parts[part], &way->parts[part]);
        for (size_t reason = 0; reason < REASON_COUNT; reason++)
            link->all.reasons[reason] += way->reasons[reason];
        link->all.billed_to_server += way->billed_to_server;
        if (!ledger->filtered)
            continue;
        link->all.frames += way->frames;
        link->all.bytes += way->bytes;
        link->all.probe_bytes += way->probe_bytes;
        link->all.probe_frames += way->probe_frames;
    }
    rank(ledger, link);
    warn_of_one_way(ledger, traffic, link);
}

static int compare_links(const void *left, const void *right, void *names)
{
    const struct link_ledger *a = left, *b = right;

    return names_compare(names, a->link, b->link);
}

static void open_links(struct ledger *ledger, struct span range)
{
    const struct catalog *catalog = ledger->catalog;

    ledger->links = memory_alloc(catalog->links.count, sizeof *ledger->links);
    for (size_t i = 0; i < catalog->links.count; i++) {
        const struct catalog_link *known = map_item(&catalog->links, i);
        const struct span probed = link_probed_span(catalog, known->name, range);
        const struct span hosted = link_hosted_span(catalog, known->name, range);
        const bool by_hosts = !span_length(probed) && span_length(hosted) &&
                              (known->name || catalog->links.count == 1);

        if (!(known->has_batches || by_hosts) || !query_matches_link(ledger->query, known->name))
            continue;
        ledger->links[ledger->link_count++] = (struct link_ledger){
            .link = known->name,
            .by_hosts = by_hosts,
            .covered = by_hosts ? hosted : probed,
            .details = MAP_OF(struct ledger_detail, key),
            .comparison = SWITCH_FILTERED,
            .suspects = SUSPECTS_NONE,
            .clients = SUSPECTS_NONE,
        };
    }
    qsort_r(ledger->links, ledger->link_count, sizeof *ledger->links, compare_links,
            catalog->names);
    for (struct link_ledger *link = ledger->links; link < ledger->links + ledger->link_count;
         link++) {
        ((struct link_place *)map_obtain(&ledger->places, &link->link))->ledger = link;
        (link->by_hosts ? link_add_covered : link_add_probed)(catalog, link->link, &link->probed);
    }
}

/* Such readings would be passed over in silence, and a misspelt link is the likely cause. */
static void warn_of_stray_counters(const struct ledger *ledger)
{
    const struct catalog *catalog = ledger->catalog;
    char probed[256] = "";

    for (size_t i = 0; i < ledger->link_count; i++)
        text_list_add(probed, sizeof probed, link_label(catalog->names, ledger->links[i].link));
    for (size_t i = 0; i < catalog->counter_count && ledger->link_count; i++) {
        const name_id link = catalog->counters[i].link;
        const char *name = names_text(catalog->names, link);

        if ((i > 0 && link == catalog->counters[i - 1].link) || find_link(ledger, link))
            continue;
        if (query_matches_link(ledger->query, link) || !config_find_link(catalog->config, name))
            warnings_add(catalog->warnings, WARNING_NO_COMMON_TIME,
                         "the switch's counters of link %s are not compared: the probes' data is "
                         "of %s",
                         name, probed);
    }
}

int ledger_make(struct ledger *ledger, const struct traffic *traffic, const struct query *query,
                struct error *err)
{
    const bool filtered = query_filter_columns(query) & ~SHARE_COLUMN(link);
    const bool sums_shares =
        query_filter_columns(query) & ~(SHARE_COLUMN(link) | SHARE_COLUMN(direction));
    struct span_set edges = {0};
    struct scan scan = {
        .range = query->range,
        .wanted = WANT(FACT_TALLY) | WANT(FACT_SUSPECT) | WANT(FACT_HANDSHAKE) |
                  (sums_shares ? WANT(FACT_SHARE) : 0),
        .scope = SCOPE_EACH_LINK,
        .needed = query_filter_columns(query) | SHARE_COLUMN(link) | SHARE_COLUMN(direction) |
                  SHARE_COLUMN(reason) | SHARE_COLUMN(basis) | SHARE_COLUMN(measured_by),
        .edges = &edges,
        .filter = filtered ? query : NULL,
        .takes_hours = true,
        .shares = on_shares,
        .facts = on_fact,
        .wants_link = wants_link,
        .context = ledger,
    };

    *ledger = (struct ledger){.catalog = traffic->catalog,
                              .query = query,
                              .filtered = filtered,
                              .sums_shares = sums_shares,
                              .places = MAP_OF(struct link_place, link)};
    clocks_init(&ledger->clocks);
    if (traffic_describe(traffic, &scan.range, true, err) < 0)
        return -1;
    open_links(ledger, scan.range);

    const bool compares = !sums_shares && (wants_direction(ledger, DIRECTION_IN) ||
                                           wants_direction(ledger, DIRECTION_OUT));

    for (struct link_ledger *link = ledger->links;
         compares && link < ledger->links + ledger->link_count; link++) {
        read_switch(ledger, link);
        for (size_t i = 0; i < link->compared.count; i++)
            edges_add(&edges, link->compared.spans[i]);
    }
    if (compares)
        warn_of_stray_counters(ledger);

    const int result = traffic->scan(traffic, &scan, err);

    span_set_release(&edges);
    if (result < 0)
        return -1;

    struct volume by_reason[REASON_COUNT] = {0};

    for (size_t i = 0; i < ledger->link_count; i++) {
        const struct ledger_figures *all = &ledger->links[i].all;

        close_link(ledger, traffic, &ledger->links[i]);
        by_reason[REASON_NONE].bytes += all->parts[PART_ATTRIBUTED].bytes;
        for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
            by_reason[reason].bytes += all->reasons[reason];
    }
    clocks_estimate(&ledger->clocks, traffic);
    completeness_check(traffic, query, scan.range, scan.scope, by_reason, UINT64_MAX);
    return 0;
}

void ledger_release(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->link_count; i++) {
        span_set_release(&ledger->links[i].compared);
        span_set_release(&ledger->links[i].probed);
        map_release(&ledger->links[i].details);
        map_release(&ledger->links[i].suspects);
        map_release(&ledger->links[i].clients);
    }
    free(ledger->links);
    map_release(&ledger->places);
    clocks_release(&ledger->clocks);
}

int64_t ledger_residual(const struct ledger_figures *figures)
{
    uint64_t rest = figures->bytes;

    for (size_t part = 0; part < PART_COUNT; part++)
        rest -= figures->parts[part].bytes;
    return (int64_t)rest;
}

int64_t ledger_unseen(const struct link_ledger *link, const struct ledger_figures *figures)
{
    return (int64_t)(figures->switch_bytes - (uint64_t)llround(figures->probe_bytes) -
                     link->fcs_bytes * (uint64_t)llround(figures->probe_frames));
}

double ledger_explained(const struct link_ledger *link, const struct ledger_figures *figures)
{
    return 1 - (double)ledger_unseen(link, figures) / (double)MAX_OF(figures->switch_bytes, 1);
}
