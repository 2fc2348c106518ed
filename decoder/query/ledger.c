#include "decoder/query/ledger.h"

#include <math.h>
#include <stdlib.h>

#include "common/text.h"
#include "decoder/query/counters.h"

/* A scan must not decide how much memory a ledger takes. Past this, known addresses still grow. */
enum { SUSPECTS_TRACKED_MAX = 1 << 20 };

const char *const ledger_part_names[PART_COUNT] = {
    [PART_ATTRIBUTED] = "attributed", [PART_UNATTRIBUTED] = "unattributed",
    [PART_LOCAL] = "local",           [PART_NON_IP] = "non_ip",
    [PART_MALFORMED] = "malformed",   [PART_DUPLICATE] = "duplicate",
};

/* The time to compare */

/* Whether every point of the link that ever runs has all its batches for that time. */
static bool probes_cover(const struct catalog *catalog, name_id link, struct span span)
{
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);

        if (feed->key.kind == SOURCE_PROBE && feed->key.name == link &&
            (span_set_overlap(&feed->covered, span) < span_length(span) ||
             span_set_overlap(&feed->gaps, span)))
            return false;
    }
    return true;
}

static void read_switch(const struct catalog *catalog, struct link_ledger *link)
{
    const struct counter_steps steps = counter_steps_find(catalog, link->link, link->covered);

    link->fcs_bytes = link_counted_fcs_bytes(catalog, link->link);
    for (const struct counter_step *step = steps.items; step < steps.items + steps.count; step++) {
        if (span_overlap(step->span, link->covered) < span_length(step->span) ||
            !probes_cover(catalog, link->link, step->span))
            continue;
        span_set_add(&link->compared, step->span);
        link->has_discards |= step->has_discards;
        for (enum direction way = DIRECTION_IN; way <= DIRECTION_OUT; way++) {
            link->directions[way].switch_bytes += step->octets[way];
            link->directions[way].switch_discards += step->discards[way];
            link->all.switch_bytes += step->octets[way];
            link->all.switch_discards += step->discards[way];
        }
    }
    if (steps.has_readings && !link->compared.count)
        warnings_add(catalog->warnings, WARNING_NO_COMMON_TIME,
                     "link %s: the probe does not cover the whole time between any two readings of "
                     "the switch's counters, so they are not compared",
                     link_label(catalog->names, link->link));
    free(steps.items);
}

/* 0 or 1, but for an interval that a reading cuts. */
static double part_compared(const struct link_ledger *link, struct span span)
{
    return (double)span_set_overlap(&link->compared, span) / (double)MAX_OF(span_length(span), 1);
}

/* Adding up */

static void add_volume(struct ledger *ledger, enum ledger_part part, const struct share *share)
{
    struct link_ledger *link = ledger->current;
    struct ledger_figures *way =
        &link->directions[share->direction < LEDGER_DIRECTIONS ? share->direction : LEDGER_UNKNOWN];
    const struct volume *volume = &share->volume;

    volume_add(&way->parts[part], volume);
    way->reasons[share->reason] += volume->bytes;
    way->frames += volume->packets;
    way->bytes += volume->bytes;
    if (!link->compared.count)
        return;

    /* A copy that the mirror made never crossed the link. */
    const double own = part == PART_DUPLICATE ? 0 : part_compared(link, share->active);
    way->probe_bytes += own * (double)volume->bytes;
    way->probe_frames += own * (double)volume->packets;

    /* The link's exact totals are prorated as one; each flow's own times improve on that. */
    const double correction = own - part_compared(link, ledger->current_span);
    link->all.probe_bytes += correction * (double)volume->bytes;
    link->all.probe_frames += correction * (double)volume->packets;
}

static void note_suspect(struct ledger *ledger, const struct share *share)
{
    struct map *suspects = &ledger->current->suspects;
    bool is_src = share->src_is_own;

    /* Nobody can install an agent outside the sites. */
    if (share->reason == REASON_NO_AGENT) {
        const char *site =
            names_text(ledger->catalog->names, is_src ? share->src_site : share->dst_site);

        is_src ^= site && !strcmp(site, ledger->catalog->config->sites[SITE_EXTERNAL].name);
    }

    const struct ledger_suspect_key key = {is_src ? share->src : share->dst, share->reason,
                                           share->host};
    struct ledger_suspect *suspect =
        (suspects->count < SUSPECTS_TRACKED_MAX ? map_obtain(suspects, &key)
                                                : map_find(suspects, &key));
    if (suspect)
        suspect->bytes += share->volume.bytes;
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct ledger *ledger = context;

    for (const struct share *share = shares; share < shares + count; share++) {
        if (ledger->filtered && !query_matches(ledger->query, share))
            continue;
        add_volume(ledger, share->reason ? PART_UNATTRIBUTED : PART_ATTRIBUTED, share);
        if (share->reason)
            note_suspect(ledger, share);
        clocks_note(&ledger->clocks, ledger->catalog, share);
    }
}

static void on_tally(void *context, const struct tally *tally)
{
    static const enum ledger_part parts[] = {
        [TALLY_LOCAL] = PART_LOCAL,
        [TALLY_NON_IP] = PART_NON_IP,
        [TALLY_MALFORMED] = PART_MALFORMED,
        [TALLY_DUPLICATE] = PART_DUPLICATE,
    };
    struct ledger *ledger = context;
    struct share share = share_of_interval(ledger->current->link, ledger->current_span.start_ns);

    share.volume = tally->volume;
    share.direction = tally->direction;
    share.active = ledger->current_span;
    if (!query_matches(ledger->query, &share))
        return;
    add_volume(ledger, parts[tally->kind], &share);
    if (tally->label) {
        struct ledger_detail *detail =
            map_obtain(&ledger->current->details,
                       &(struct ledger_detail_key){parts[tally->kind], tally->label});

        volume_add(&detail->volume, &tally->volume);
    }
}

static struct link_ledger *find_link(const struct ledger *ledger, name_id name)
{
    for (size_t i = 0; i < ledger->link_count; i++)
        if (ledger->links[i].link == name)
            return &ledger->links[i];
    return NULL;
}

static bool wants_link(void *context, name_id link)
{
    return find_link(context, link);
}

static void on_batch(void *context, const struct batch_header *header)
{
    struct ledger *ledger = context;
    struct link_ledger *link = find_link(ledger, header->link);

    ledger->current = link;
    ledger->current_span = (struct span){header->start_ns, header->end_ns};
    link->all.frames += header->frames;
    link->all.bytes += header->bytes;
    link->dropped_frames += loss_frames(&header->loss);

    const double part = part_compared(link, ledger->current_span);
    link->all.probe_bytes += part * (double)header->bytes;
    link->all.probe_frames += part * (double)header->frames;
}

/* Closing */

static void rank_suspects(struct link_ledger *link)
{
    for (size_t i = 0; i < link->suspects.count; i++) {
        const struct ledger_suspect *suspect = map_item(&link->suspects, i);
        size_t at = link->worst_count;

        link->worst_count += at < LEDGER_SUSPECTS_MAX;
        for (; at > 0 && link->worst[at - 1]->bytes < suspect->bytes; at--)
            if (at < LEDGER_SUSPECTS_MAX)
                link->worst[at] = link->worst[at - 1];
        if (at < LEDGER_SUSPECTS_MAX)
            link->worst[at] = suspect;
    }
}

static void warn_of_one_way(const struct ledger *ledger, const struct link_ledger *link)
{
    const uint64_t in = link->directions[DIRECTION_IN].frames;
    const uint64_t out = link->directions[DIRECTION_OUT].frames;

    if (!ledger->filtered && mirror_is_one_way(in, out))
        warnings_add(ledger->catalog->warnings, WARNING_ONE_WAY_MIRROR,
                     "link %s: " MIRROR_ONE_WAY_ADVICE,
                     link_label(ledger->catalog->names, link->link), in > out ? "in" : "out");
}

static void close_link(const struct ledger *ledger, struct link_ledger *link)
{
    if (ledger->filtered)
        link->all.frames = link->all.bytes = 0;
    for (size_t i = 0; i < LEDGER_DIRECTIONS; i++) {
        const struct ledger_figures *way = &link->directions[i];

        for (size_t part = 0; part < PART_COUNT; part++)
            volume_add(&link->all.parts[part], &way->parts[part]);
        for (size_t reason = 0; reason < REASON_COUNT; reason++)
            link->all.reasons[reason] += way->reasons[reason];
        link->all.frames += ledger->filtered ? way->frames : 0;
        link->all.bytes += ledger->filtered ? way->bytes : 0;
    }
    rank_suspects(link);
    warn_of_one_way(ledger, link);
}

static int compare_links(const void *left, const void *right, void *names)
{
    const struct link_ledger *a = left, *b = right;

    return names_compare(names, a->link, b->link);
}

static void open_links(struct ledger *ledger)
{
    const struct catalog *catalog = ledger->catalog;

    ledger->links = memory_alloc(catalog->links.count, sizeof *ledger->links);
    for (size_t i = 0; i < catalog->links.count; i++) {
        const struct catalog_link *known = map_item(&catalog->links, i);

        if (!known->has_batches || !query_matches_link(ledger->query, known->name))
            continue;
        ledger->links[ledger->link_count++] = (struct link_ledger){
            .link = known->name,
            .covered = link_covered_span(catalog, known->name, ledger->query->range),
            .details = MAP_OF(struct ledger_detail, key),
            .suspects = MAP_OF(struct ledger_suspect, key),
        };
    }
    qsort_r(ledger->links, ledger->link_count, sizeof *ledger->links, compare_links,
            catalog->names);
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

/* Damage makes a gap, and the time to compare must be known before the sums begin. */
static void find_damage(struct catalog *catalog, const struct join_request *request)
{
    for (size_t i = 0; catalog->counter_count && i < catalog->batch_count; i++)
        if (join_wants_batch(request, &catalog->batches[i]))
            catalog_load(catalog, &catalog->batches[i]);
}

int ledger_make(struct ledger *ledger, struct catalog *catalog, const struct query *query,
                struct error *err)
{
    const struct join_request request = {
        .range = query->range,
        .scope = JOIN_EACH_LINK,
        .shares = on_shares,
        .wants_link = wants_link,
        .batch = on_batch,
        .tally = on_tally,
        .context = ledger,
    };

    *ledger = (struct ledger){.catalog = catalog, .query = query};
    clocks_init(&ledger->clocks);
    for (size_t i = 0; i < query->where_count; i++)
        ledger->filtered |= !DIMENSION_IS(query->where[i].dimension, link);
    open_links(ledger);
    find_damage(catalog, &request);
    for (size_t i = 0; i < ledger->link_count && !ledger->filtered; i++)
        read_switch(catalog, &ledger->links[i]);
    if (!ledger->filtered)
        warn_of_stray_counters(ledger);

    if (join_run(catalog, &request, err) < 0)
        return -1;
    for (size_t i = 0; i < ledger->link_count; i++)
        close_link(ledger, &ledger->links[i]);
    clocks_estimate(&ledger->clocks, catalog);
    return 0;
}

void ledger_release(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->link_count; i++) {
        span_set_release(&ledger->links[i].compared);
        map_release(&ledger->links[i].details);
        map_release(&ledger->links[i].suspects);
    }
    free(ledger->links);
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
