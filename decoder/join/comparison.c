#include "decoder/join/comparison.h"

#include <math.h>

#include "decoder/join/lag.h"

/* A smaller part of the traffic is not worth a change of observer. */
#define TOLERANCE 0.002

/* In standard deviations. Noise may now and then cause a closer look. */
#define SIGMAS_TO_LOOK 2.0

/* Headers that fragmentation or a capture's offload adds or saves, at most. */
#define HEADERS_PART 0.05

/* Where flows are picked by their counts, chance has a hand in it: this much more is asked. */
#define PICKED_TOLERANCE 0.02

/* Of two slots' shortfall. What the lag took from them, it gives to the third. */
#define KEPT_PART_MIN 0.9

/* Frames that prove a flow, and that a sampling probe would have drawn of it. */
enum { PROOF_FRAMES = 20 };

/* In a slot. More are spread over a site's links evenly enough for the totals to show a loss. */
enum { FEW_FLOWS = 1024 };

/* Sums */

/* IP bytes, as tags differ from link to link. */
struct amount {
    double bytes, packets, variance;
    bool is_reported_estimate;
};

static void amount_add(struct amount *sum, struct amount part)
{
    sum->bytes += part.bytes;
    sum->packets += part.packets;
    sum->variance += part.variance;
    sum->is_reported_estimate |= part.is_reported_estimate;
}

/* Under sampling, most of a link's traffic is better known as the exact total less the rest. */
static struct amount amount_on_link(const struct volume *own, const struct link_sightings *link)
{
    const double rest_variance = fmax(link->parts.variance - own->variance, 0);

    if (own->variance <= rest_variance)
        return (struct amount){(double)own->ip_bytes, (double)own->packets, own->variance,
                               own->variance > 0};

    const double rest = (double)(link->parts.bytes - own->bytes);
    const double scale = fmax((double)link->exact_bytes - rest, 0) / (double)own->bytes;

    return (struct amount){scale * (double)own->ip_bytes, scale * (double)own->packets,
                           rest_variance, false};
}

/* A sample without a packet of the pair has no variance of its own, yet proves little. */
static double variance_of_nothing(const struct link_sightings *link)
{
    return link->parts.variance / (double)MAX_OF(link->parts.bytes, 1);
}

static struct amount amount_seen(const struct comparison *comparison, int at,
                                 const struct sightings *seen, uint32_t link)
{
    const struct sighting *it =
        sightings_find(seen, comparison->pair.src, comparison->pair.dst, link);

    if (!it)
        return (struct amount){0};
    return amount_on_link(comparison->observers[at].inbound_only ? &it->inbound : &it->volume,
                          &seen->links[link]);
}

static void add_slot(struct amount sums[2], const struct comparison *comparison,
                     const struct catalog *catalog, const struct sightings *seen)
{
    struct amount known = {0}, drawn = {0}, arrived = {0};
    double variance_a_byte = 0;

    for (uint32_t link = 0; link < catalog->links.count; link++) {
        if (observer_counts(&comparison->observers[AT_WITNESS], catalog, link, DIRECTION_IN))
            amount_add(&arrived, amount_seen(comparison, AT_WITNESS, seen, link));
        if (!observer_counts(&comparison->observers[AT_SENDER], catalog, link, DIRECTION_IN))
            continue;

        const struct amount sent = amount_seen(comparison, AT_SENDER, seen, link);

        amount_add(sent.is_reported_estimate ? &drawn : &known, sent);
        if (sent.is_reported_estimate || sent.bytes <= 0)
            variance_a_byte = fmax(variance_a_byte, variance_of_nothing(&seen->links[link]));
    }

    /* A sample that came out low also understates its variance. */
    if (variance_a_byte > 0 && (drawn.bytes > 0 || known.bytes <= 0)) {
        variance_a_byte = fmax(variance_a_byte, drawn.variance / fmax(drawn.bytes, 1));
        drawn.variance = fmax(drawn.variance, variance_a_byte * (arrived.bytes - known.bytes));
        drawn.is_reported_estimate = true;
    }
    amount_add(&sums[AT_SENDER], known);
    amount_add(&sums[AT_SENDER], drawn);
    amount_add(&sums[AT_WITNESS], arrived);
}

static double excess(const struct amount sums[2])
{
    return sums[AT_WITNESS].bytes - sums[AT_SENDER].bytes;
}

static double variance(const struct amount sums[2])
{
    return sums[AT_SENDER].variance + sums[AT_WITNESS].variance;
}

static bool exceeds(const struct amount sums[2], double sigmas)
{
    const struct amount *sender = &sums[AT_SENDER], *witness = &sums[AT_WITNESS];
    const bool cut_smaller = witness->packets > 1.25 * sender->packets;

    return (variance(sums) > 0 || witness->packets > sender->packets) &&
           excess(sums) > (cut_smaller ? HEADERS_PART : TOLERANCE) * witness->bytes +
                              sigmas * sqrt(variance(sums));
}

/* One of the sender's site that showed no frame at all: it is idle, or its mirror is dead. */
static uint32_t find_silent_link(const struct comparison *comparison, const struct catalog *catalog,
                                 const struct sightings *current)
{
    for (uint32_t link = 0; link < catalog->links.count; link++)
        if (observer_counts(&comparison->observers[AT_SENDER], catalog, link, DIRECTION_IN) &&
            !current->links[link].exact_bytes)
            return link;
    return ANY_LINK;
}

/* One of several links may lose traffic that the totals hide beside the WAN's loss, or the lag. */
static bool totals_may_hide_loss(const struct comparison *comparison, const struct catalog *catalog,
                                 const struct sightings *current)
{
    size_t carrying = 0;

    for (uint32_t link = 0; link < catalog->links.count; link++)
        carrying +=
            observer_counts(&comparison->observers[AT_SENDER], catalog, link, DIRECTION_IN) &&
            sightings_find(current, comparison->pair.src, comparison->pair.dst, link);
    return (carrying > 1 && current->flow_count <= FEW_FLOWS) ||
           find_silent_link(comparison, catalog, current) != ANY_LINK;
}

bool comparison_is_needed(const struct comparison *comparison, const struct catalog *catalog,
                          const struct sightings *current)
{
    struct amount sums[2] = {0};

    add_slot(sums, comparison, catalog, current);
    return exceeds(sums, SIGMAS_TO_LOOK) || totals_may_hide_loss(comparison, catalog, current);
}

/* Flows */

/* The flows that only one of the two saw. */
struct strangers {
    double current_bytes; /* at the witness, too far inside the window for any lag to hide them */
    struct piece at_witness; /* the same flows, over the whole window */
    double at_sender_bytes;
};

/* A sampling sender draws a frame for each `drawn_bytes`, and so rightly misses small flows. */
static struct strangers find_strangers(const struct window *window, double drawn_bytes)
{
    struct strangers strangers = {0};

    for (const struct compared_flow *it = window->flows; it < window->flows + window->count; it++) {
        const struct piece sent = whole_flow(it, AT_SENDER), seen = whole_flow(it, AT_WITNESS);
        const struct piece *current = &it->pieces[AT_WITNESS][SLOT_CURRENT];

        if (seen.bytes <= 0 || it->is_overflow)
            strangers.at_sender_bytes += sent.bytes;
        if (sent.bytes <= 0 && current->last > window->start + window->reach &&
            current->first < window->end - window->reach &&
            seen.bytes > PROOF_FRAMES * drawn_bytes) {
            strangers.current_bytes += current->bytes;
            piece_add(&strangers.at_witness, seen);
        }
    }
    return strangers;
}

/* A flow keeps to one link. One that no link saw points to a link that saw none of the pair. */
static uint32_t find_poor_link(const struct comparison *comparison, const struct window *window,
                               const struct catalog *catalog, const struct sightings *current)
{
    const size_t link_count = catalog->links.count;
    double *lost = memory_alloc(link_count + 1, sizeof *lost);
    uint32_t worst = ANY_LINK, blind = ANY_LINK;
    size_t own_links = 0, blind_links = 0;

    for (const struct compared_flow *it = window->flows; it < window->flows + window->count; it++) {
        const double sent = whole_flow(it, AT_SENDER).bytes;

        lost[sent > 0 ? it->links[AT_SENDER] : link_count] +=
            whole_flow(it, AT_WITNESS).bytes - sent;
    }
    for (uint32_t link = 0; link < link_count; link++) {
        if (!observer_counts(&comparison->observers[AT_SENDER], catalog, link, DIRECTION_IN))
            continue;
        own_links++;
        if (worst == ANY_LINK || lost[link] > lost[worst])
            worst = link;
        if (!sightings_find(current, comparison->pair.src, comparison->pair.dst, link)) {
            blind = link;
            blind_links++;
        }
    }
    if (own_links > 1 && lost[link_count] > lost[worst])
        worst = blind_links == 1 ? blind : ANY_LINK;
    free(lost);
    return worst;
}

/* Deciding */

struct sums {
    struct amount all[2], current[2], neighbours[2];
};

static struct sums add_slots(const struct comparison *comparison, const struct catalog *catalog,
                             const struct sightings seen[SLOTS_COMPARED])
{
    struct sums sums = {0};

    for (int slot = 0; slot < SLOTS_COMPARED; slot++) {
        if (!comparison->whole[slot])
            continue;
        add_slot(sums.all, comparison, catalog, &seen[slot]);
        add_slot(slot == SLOT_CURRENT ? sums.current : sums.neighbours, comparison, catalog,
                 &seen[slot]);
    }
    return sums;
}

/* Choosing a probe by the very sample that is reported would bias it, so neighbours must agree. */
static enum finding finding_of_loss(const struct sums *sums)
{
    return (sums->current[AT_SENDER].is_reported_estimate ||
            sums->current[AT_WITNESS].is_reported_estimate) &&
                   !exceeds(sums->neighbours, SIGMAS_TO_LOOK)
               ? FINDING_LOSSY_BY_ESTIMATE
               : FINDING_LOSSY;
}

static enum finding judge_totals(struct window window, const struct sums *sums)
{
    const double least = TOLERANCE * sums->current[AT_WITNESS].bytes;
    const double missed = variance(sums->all) > 0 ? 0 : find_strangers(&window, 0).current_bytes;

    if (!exceeds(sums->current, SIGMAS_TO_LOOK) || !exceeds(sums->all, SIGMAS_TO_LOOK))
        return FINDING_SOUND;
    lag_measure(&window);

    /* Behind a NAT no flow is seen at both, but then the totals agree. */
    const bool lossy = excess(sums->all) > least + lag_allowance(&window, variance(sums->all)) ||
                       (missed > least && fabs(excess(sums->current) - missed) < missed / 2 &&
                        excess(sums->all) > missed / 2);

    return lossy ? finding_of_loss(sums) : FINDING_SOUND;
}

/* Whether flows arrived that no link saw leave, and not just under other addresses. */
static bool misses_flows(const struct window *window, const struct comparison *comparison,
                         const struct catalog *catalog, const struct sightings *current)
{
    double drawn_bytes = 0;

    for (uint32_t link = 0; link < catalog->links.count; link++)
        if (observer_counts(&comparison->observers[AT_SENDER], catalog, link, DIRECTION_IN))
            drawn_bytes = fmax(drawn_bytes, variance_of_nothing(&current->links[link]));

    const struct strangers strangers = find_strangers(window, drawn_bytes);

    return strangers.at_witness.packets >= PROOF_FRAMES &&
           strangers.at_sender_bytes < strangers.at_witness.bytes / 2;
}

/* Flows that both saw, and that were picked without regard to the sender's count. */
static enum finding judge_picked(const struct window *window)
{
    struct sums sums = {0};

    for (const struct compared_flow *it = window->flows; it < window->flows + window->count; it++) {
        for (int at = AT_SENDER; at <= AT_WITNESS; at++) {
            for (int slot = 0; slot < SLOTS_COMPARED; slot++) {
                const struct piece *piece = &it->pieces[at][slot];
                const struct amount amount = {piece->bytes, piece->packets, piece->variance,
                                              piece->variance > 0};

                amount_add(&sums.all[at], amount);
                amount_add(slot == SLOT_CURRENT ? &sums.current[at] : &sums.neighbours[at], amount);
            }
        }
    }
    if (!exceeds(sums.current, SIGMAS_TO_LOOK) || !exceeds(sums.all, SIGMAS_TO_LOOK) ||
        excess(sums.all) <= PICKED_TOLERANCE * sums.all[AT_WITNESS].bytes +
                                lag_allowance(window, variance(sums.all)))
        return FINDING_SOUND;

    /* What only the neighbours' samples would show by chance is not worth a warning. */
    return finding_of_loss(&sums) == FINDING_LOSSY ? FINDING_LOSSY : FINDING_SOUND;
}

static bool is_known_to_both(const struct compared_flow *flow)
{
    for (int at = AT_SENDER; at <= AT_WITNESS; at++) {
        const struct piece whole = whole_flow(flow, at);

        if (whole.packets < PROOF_FRAMES ||
            PROOF_FRAMES * whole.variance > whole.bytes * whole.bytes)
            return false;
    }
    return true;
}

/*
 * One large flow that changes its rate makes the totals' allowance large. So the flows between each
 * two links, which share one lag, are also compared apart, and then just the steady among them.
 */
static uint32_t find_lossy_route(const struct window *window)
{
    const struct compared_flow *end = window->flows + window->count;
    struct compared_flow *picked = memory_alloc(window->count, sizeof *picked);
    uint32_t poor_link = ANY_LINK;

    for (const struct compared_flow *it = window->flows, *first;
         it < end && poor_link == ANY_LINK;) {
        struct window route = *window;
        size_t steady = 0;

        route.flows = picked;
        route.count = 0;
        for (first = it; it < end && !memcmp(it->links, first->links, sizeof it->links); it++)
            if (is_known_to_both(it))
                picked[route.count++] = *it;
        lag_measure(&route);
        if (judge_picked(&route) == FINDING_LOSSY)
            poor_link = first->links[AT_SENDER];
        for (size_t i = 0; i < route.count; i++)
            if (lag_spares(&route, &picked[i]))
                picked[steady++] = picked[i];
        route.count = steady;
        if (judge_picked(&route) == FINDING_LOSSY)
            poor_link = first->links[AT_SENDER];
    }
    free(picked);
    return poor_link;
}

/* A flow may have been counted there for a part of the time. */
static bool has_overflow(const struct window *window)
{
    for (size_t i = 0; i < window->count; i++)
        if (window->flows[i].is_overflow)
            return true;
    return false;
}

static void decide(struct comparison *comparison, struct window window,
                   const struct catalog *catalog, const struct sightings seen[SLOTS_COMPARED])
{
    const struct sums sums = add_slots(comparison, catalog, seen);
    const struct sightings *current = &seen[SLOT_CURRENT];

    window.first_slot = comparison->whole[SLOT_BEFORE] ? SLOT_BEFORE : SLOT_CURRENT;
    window.last_slot = comparison->whole[SLOT_AFTER] ? SLOT_AFTER : SLOT_CURRENT;
    window.slot_seconds = (double)catalog->slot_ns / NS_PER_SECOND;
    window.start = (window.first_slot - SLOT_CURRENT) * window.slot_seconds;
    window.end = (window.last_slot - SLOT_BEFORE) * window.slot_seconds;
    window.reach = (double)catalog->config->clock_skew_ns / NS_PER_SECOND;

    comparison->finding = judge_totals(window, &sums);
    if (comparison->finding != FINDING_LOSSY &&
        find_silent_link(comparison, catalog, current) != ANY_LINK &&
        misses_flows(&window, comparison, catalog, current))
        comparison->finding = FINDING_LOSSY;
    comparison->poor_link = find_poor_link(comparison, &window, catalog, current);
    if (comparison->finding == FINDING_LOSSY || has_overflow(&window))
        return;

    const uint32_t poor_link = find_lossy_route(&window);

    if (poor_link != ANY_LINK) {
        comparison->finding = FINDING_LOSSY;
        comparison->poor_link = poor_link;
    }
}

/*
 * Where a loss begins or ends, the sender's count changes, as it would in a lull that the lag
 * moved. So a slot that falls short is also judged with just one neighbour, if that falls short
 * too.
 */
static void decide_with_one_neighbour(struct comparison *comparison, struct window window,
                                      const struct catalog *catalog,
                                      const struct sightings seen[SLOTS_COMPARED], int left_out)
{
    struct comparison shorter = *comparison;

    shorter.whole[left_out] = false;

    const struct sums sums = add_slots(&shorter, catalog, seen);

    if (comparison->finding == FINDING_LOSSY || !comparison->whole[left_out] ||
        variance(sums.all) > 0 || !exceeds(sums.current, 0) || !exceeds(sums.neighbours, 0) ||
        excess(add_slots(comparison, catalog, seen).all) < KEPT_PART_MIN * excess(sums.all))
        return;

    struct compared_flow *flows = memory_alloc(window.count, sizeof *flows);

    for (size_t i = 0; i < window.count; i++) {
        flows[i] = window.flows[i];
        flows[i].pieces[AT_SENDER][left_out] = flows[i].pieces[AT_WITNESS][left_out] =
            (struct piece){0};
    }
    window.flows = flows;
    decide(&shorter, window, catalog, seen);
    if (shorter.finding == FINDING_LOSSY) {
        comparison->finding = FINDING_LOSSY;
        comparison->poor_link = shorter.poor_link;
    }
    free(flows);
}

void comparisons_make(struct map *comparisons, struct catalog *catalog, const struct placer *placer,
                      const struct sightings seen[SLOTS_COMPARED])
{
    bool needs_flows = false;

    /* Mostly the neighbours make up for the difference, and no flow need be read. */
    for (size_t i = 0; i < comparisons->count; i++) {
        struct comparison *it = map_item(comparisons, i);
        const struct sums sums = add_slots(it, catalog, seen);

        const bool suspect = exceeds(sums.all, SIGMAS_TO_LOOK) ||
                             totals_may_hide_loss(it, catalog, &seen[SLOT_CURRENT]);

        it->finding = suspect ? FINDING_LOSSY : FINDING_SOUND;
        needs_flows |= it->finding == FINDING_LOSSY;
    }
    if (!needs_flows)
        return;

    struct map read = compared_flows_read(comparisons, catalog, placer, seen);
    const struct compared_flow *flows = (const struct compared_flow *)read.items;

    for (size_t first = 0, after = 0; first < read.count; first = after) {
        struct comparison *it = map_item(comparisons, flows[first].comparison);

        while (after < read.count && flows[after].comparison == flows[first].comparison)
            after++;

        const struct window window = {.flows = flows + first, .count = after - first};

        decide(it, window, catalog, seen);
        decide_with_one_neighbour(it, window, catalog, seen, SLOT_AFTER);
        decide_with_one_neighbour(it, window, catalog, seen, SLOT_BEFORE);
    }
    map_release(&read);
}
