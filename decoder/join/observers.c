#include "decoder/join/observers.h"

#include <stdlib.h>

#include "decoder/join/comparison.h"
#include "decoder/join/observer_faults.h"

struct choice {
    struct site_pair pair;
    bool made;
    struct observer observer;
    uint64_t bytes;
};

struct observers {
    struct catalog *catalog;
    const struct placer *placer;
    struct unmatched *unmatched;
    bool rivals; /* several links have data: with one, there is nothing to scan for */
    struct span slot;
    enum fitness *link_fitness;
    struct sightings seen[SLOTS_COMPARED];
    bool looked_around; /* else only seen[SLOT_CURRENT] counts */
    struct map choices;
    struct choice recent[2]; /* a flow's two directions alternate */
    struct map comparisons;
    struct map faults;
};

static const struct catalog_link *link_at(const struct observers *observers, size_t index)
{
    return map_item(&observers->catalog->links, index);
}

struct observers *observers_new(struct catalog *catalog, const struct placer *placer,
                                struct unmatched *unmatched)
{
    struct observers *observers = memory_alloc(1, sizeof *observers);
    size_t with_batches = 0;

    *observers = (struct observers){
        .catalog = catalog,
        .placer = placer,
        .unmatched = unmatched,
        .link_fitness = memory_alloc(catalog->links.count, sizeof(enum fitness)),
        .choices = MAP_OF(struct choice, pair),
        .comparisons = MAP_OF(struct comparison, pair),
        .faults = OBSERVER_FAULTS_NONE,
    };
    for (size_t i = 0; i < SLOTS_COMPARED; i++)
        sightings_init(&observers->seen[i], catalog);
    for (size_t i = 0; i < catalog->links.count; i++)
        with_batches += link_at(observers, i)->has_batches;
    observers->rivals = with_batches > 1;
    return observers;
}

void observers_free(struct observers *observers)
{
    if (!observers)
        return;
    for (size_t i = 0; i < SLOTS_COMPARED; i++)
        sightings_release(&observers->seen[i]);
    map_release(&observers->choices);
    map_release(&observers->comparisons);
    map_release(&observers->faults);
    free(observers->link_fitness);
    free(observers);
}

/* Each slot is scanned once: what was ahead becomes current, then behind. */
static void look_at(struct observers *observers, int which)
{
    struct sightings *seen = observers->seen;
    const int64_t start_ns = observers->slot.start_ns + (which - 1) * span_length(observers->slot);

    if (seen[which].slot_start_ns != start_ns)
        sightings_scan(&seen[which], observers->catalog, observers->placer, start_ns);
}

static void step_forward(struct observers *observers)
{
    struct sightings *seen = observers->seen;
    const struct sightings spare = seen[SLOT_BEFORE];

    seen[SLOT_BEFORE] = seen[SLOT_CURRENT];
    seen[SLOT_CURRENT] = seen[SLOT_AFTER];
    seen[SLOT_AFTER] = spare;
}

static enum fitness feed_fitness(const struct observers *observers, const struct feed *feed,
                                 struct span slot, int64_t best_cover_ns)
{
    const int64_t covered_ns = span_set_overlap(&feed->covered, slot);

    if (!covered_ns)
        return UNFIT_ABSENT;
    if (span_set_overlap(&feed->gaps, slot) || span_set_overlap(&feed->lossy, slot))
        return UNFIT_FLAWED;
    if (observers->rivals && span_set_overlap(&feed->doubled, slot))
        return UNFIT_DOUBLED;
    if (feed->measured_by)
        return FIT_BY_EXPORT;
    return covered_ns < best_cover_ns ? UNFIT_SHORT : FIT;
}

/* A link is as fit as the worst of its points. One that has not begun, or is long gone, is none. */
static void assess_links(struct observers *observers)
{
    const struct map *feeds = &observers->catalog->feeds;
    const struct span slot = observers->slot;
    int64_t best_cover_ns = 0;

    for (size_t i = 0; i < feeds->count; i++) {
        const struct feed *feed = map_item(feeds, i);

        if (feed->key.kind == SOURCE_PROBE && !feed->measured_by &&
            !span_set_overlap(&feed->gaps, slot))
            best_cover_ns = MAX_OF(best_cover_ns, span_set_overlap(&feed->covered, slot));
    }
    for (size_t i = 0; i < observers->catalog->links.count; i++)
        observers->link_fitness[i] = UNFIT_NO_LINK;
    for (size_t i = 0; i < feeds->count; i++) {
        const struct feed *feed = map_item(feeds, i);
        struct span expected = feed->known;

        expected.end_ns += AGENT_ADDRESS_HORIZON_NS;
        if (feed->key.kind != SOURCE_PROBE || !span_overlap(expected, slot) ||
            span_set_overlap(&feed->passed_over, slot))
            continue;

        enum fitness *link = &observers->link_fitness[feed->link];
        const enum fitness fitness = feed_fitness(observers, feed, slot, best_cover_ns);
        *link = *link == UNFIT_NO_LINK ? fitness : MAX_OF(*link, fitness);
    }
}

/* Choosing */

static bool link_saw(const struct observers *observers, size_t link, struct site_pair pair)
{
    const name_id site = link_at(observers, link)->site;
    const enum direction direction = direction_at(site, pair.src, pair.dst, DIRECTION_NONE);

    if (!observers->rivals)
        return link_at(observers, link)->has_batches;
    for (const struct sightings *seen = observers->seen; seen < observers->seen + SLOTS_COMPARED;
         seen++) {
        if (!observers->looked_around && seen != &observers->seen[SLOT_CURRENT])
            continue;
        /* Passing over a sampling probe whenever it drew no packet would bias the estimate. */
        if ((site == pair.src || site == pair.dst) &&
            seen->links[link].sampled_directions & 1U << direction)
            return true;
        if (sightings_find(seen, pair.src, pair.dst, link))
            return true;
    }
    return false;
}

static enum fitness site_fitness(const struct observers *observers, name_id site,
                                 struct site_pair pair)
{
    enum fitness worst = FIT;
    bool has_link = false, saw = false;

    for (size_t i = 0; i < observers->catalog->links.count; i++) {
        if (link_at(observers, i)->site != site)
            continue;
        /* Only the configuration can say that a link without data exists. */
        if (!site && observers->link_fitness[i] >= UNFIT_ABSENT)
            continue;
        has_link = true;
        saw |= link_saw(observers, i, pair);
        worst = MAX_OF(worst, MIN_OF(observers->link_fitness[i], UNFIT_ABSENT));
    }
    if (!has_link)
        return UNFIT_NO_LINK;
    return saw ? worst : MAX_OF(worst, UNFIT_BLIND);
}

/*
 * What counting at a site would give. Transit traffic crosses a site twice, so only the way in
 * counts; where the probes cannot tell which way that is, the one link that saw most.
 */
static struct choice choice_of_site(const struct observers *observers, name_id site,
                                    struct site_pair pair)
{
    struct choice all = {pair, true, {site, ANY_LINK, false}, 0}, inbound = all, busiest = all;

    inbound.observer.inbound_only = true;
    for (size_t i = 0; i < observers->catalog->links.count; i++) {
        const struct sighting *seen =
            sightings_find(&observers->seen[SLOT_CURRENT], pair.src, pair.dst, i);

        if (!seen || link_at(observers, i)->site != site)
            continue;
        all.bytes += seen->volume.bytes;
        inbound.bytes += seen->inbound.bytes;
        if (seen->volume.bytes > busiest.bytes) {
            busiest.bytes = seen->volume.bytes;
            busiest.observer.link = (uint32_t)i;
        }
    }
    if (!site || site == pair.src || site == pair.dst)
        return all;
    return inbound.bytes ? inbound : busiest;
}

/* Of the sites that saw the pair, and are at least that fit, the one that saw most. `except` may be
 * NAME_NONE. */
static struct choice best_choice(const struct observers *observers, struct site_pair pair,
                                 enum fitness at_least, name_id except)
{
    struct choice best = {.pair = pair};

    for (size_t i = 0; i < observers->catalog->links.count; i++) {
        const name_id site = link_at(observers, i)->site;

        if ((except && (site == except || !site)) || !link_saw(observers, i, pair) ||
            site_fitness(observers, site, pair) > at_least)
            continue;

        const struct choice choice = choice_of_site(observers, site, pair);
        if (!best.made || (site && !best.observer.site && choice.bytes) ||
            (choice.bytes > best.bytes && (site || !best.bytes)) ||
            (choice.bytes == best.bytes && site == pair.src))
            best = choice;
    }
    return best;
}

static void note_fault(struct observers *observers, name_id site, uint32_t link,
                       enum fitness fitness, struct site_pair pair)
{
    observer_faults_add(&observers->faults, (struct observer_fault_key){site, link, fitness}, pair,
                        observers->slot);
}

/* Who could stand in for the sender's site. */
static struct choice find_witness(const struct observers *observers, struct site_pair pair)
{
    return site_fitness(observers, pair.dst, pair) == FIT
               ? choice_of_site(observers, pair.dst, pair)
               : best_choice(observers, pair, FIT, pair.src);
}

/* The pair's own, else any that proves a loss on a link of the site where the pair was seen. */
static const struct comparison *find_loss(const struct observers *observers, name_id site,
                                          struct site_pair pair)
{
    const struct comparison *own = map_find(&observers->comparisons, &pair);

    if (own && (own->finding != FINDING_LOSSY || site != pair.src))
        own = NULL;
    for (size_t i = 0; !own && i < observers->comparisons.count; i++) {
        const struct comparison *it = map_item(&observers->comparisons, i);

        if (it->finding == FINDING_LOSSY && it->pair.src == site &&
            (it->poor_link == ANY_LINK || link_saw(observers, it->poor_link, pair)))
            return it;
    }
    return own;
}

static bool samples(const struct observers *observers, name_id site)
{
    for (size_t i = 0; i < observers->catalog->links.count; i++)
        if (link_at(observers, i)->site == site &&
            observers->seen[SLOT_CURRENT].links[i].sampled_directions)
            return true;
    return false;
}

/* A mirror that loses one pair's packets loses the others' too, however little shows it. */
static struct choice choose_by_comparison(struct observers *observers, struct site_pair pair)
{
    const struct comparison *own = map_find(&observers->comparisons, &pair);
    const struct comparison *loss = find_loss(observers, pair.src, pair);

    if (!loss && own && own->finding == FINDING_LOSSY_BY_ESTIMATE)
        note_fault(observers, pair.src, own->poor_link, UNFIT_LOSSY_BUT_COUNTED, pair);
    if (!loss)
        return (struct choice){0};

    const struct choice witness = find_witness(observers, pair);

    /* Of two exact counts the smaller is the WAN's loss. Of estimates, that would be a bias. */
    if (!witness.made ||
        (loss != own && witness.bytes < choice_of_site(observers, pair.src, pair).bytes &&
         !samples(observers, pair.src) && !samples(observers, witness.observer.site)))
        return (struct choice){0};
    note_fault(observers, pair.src, loss->poor_link, UNFIT_LOSSY, pair);
    return witness;
}

/* The one link that makes its site that unfit, else ANY_LINK. */
static uint32_t find_unfit_link(const struct observers *observers, name_id site,
                                enum fitness fitness)
{
    uint32_t found = ANY_LINK, count = 0;

    for (uint32_t i = 0; i < observers->catalog->links.count; i++)
        if (link_at(observers, i)->site == site &&
            MIN_OF(observers->link_fitness[i], UNFIT_ABSENT) == fitness)
            found = count++ ? ANY_LINK : i;
    return found;
}

static struct choice choose(struct observers *observers, struct site_pair pair)
{
    const name_id ends[2] = {pair.src, pair.dst};
    enum fitness fitness[2] = {FIT, FIT};
    struct choice choice = choose_by_comparison(observers, pair);

    if (choice.made)
        return choice;
    for (int end = 0; end < 2 && !choice.made; end++)
        if ((fitness[end] = site_fitness(observers, ends[end], pair)) == FIT)
            choice = choice_of_site(observers, ends[end], pair);
    if (!choice.made)
        choice = best_choice(observers, pair, FIT, NAME_NONE);
    if (!choice.made)
        choice = best_choice(observers, pair, UNFIT_SHORT, NAME_NONE);
    for (int end = 0; end < 2 && !choice.made; end++)
        if (fitness[end] == FIT_BY_EXPORT)
            choice = choice_of_site(observers, ends[end], pair);
    if (!choice.made)
        choice = best_choice(observers, pair, FIT_BY_EXPORT, NAME_NONE);
    if (!choice.made) {
        choice = best_choice(observers, pair, UNFIT_NO_LINK, NAME_NONE);
        note_fault(observers, pair.src, ANY_LINK, FIT, pair);
    } else if (find_loss(observers, choice.observer.site, pair) &&
               (choice.observer.site != pair.src || !find_witness(observers, pair).made)) {
        note_fault(observers, choice.observer.site, ANY_LINK, UNFIT_LOSSY_AND_ALONE, pair);
    }
    for (int end = 0; end < 2 && choice.observer.site != ends[end]; end++)
        if (fitness[end] > FIT_BY_EXPORT && fitness[end] != UNFIT_NO_LINK)
            note_fault(observers, ends[end], find_unfit_link(observers, ends[end], fitness[end]),
                       fitness[end], pair);
    return choice;
}

static const struct choice *find_choice(struct observers *observers, struct site_pair pair)
{
    struct choice *recent = &observers->recent[pair.src < pair.dst];

    if (!recent->made || recent->pair.src != pair.src || recent->pair.dst != pair.dst) {
        struct choice *choice = map_obtain(&observers->choices, &pair);

        if (!choice->made)
            *choice = choose(observers, pair);
        *recent = *choice;
    }
    return recent;
}

/* Whether the choice is plain from this slot alone, as it is wherever the probes are well. */
static bool is_plain(const struct observers *observers, struct site_pair pair)
{
    const enum fitness at_source = site_fitness(observers, pair.src, pair);

    return !pair.src || at_source == FIT ||
           (at_source == UNFIT_NO_LINK && site_fitness(observers, pair.dst, pair) == FIT);
}

/* Where the sender's site would count, and another site saw more. */
static void plan_comparison(struct observers *observers, struct site_pair pair)
{
    if (!pair.src || site_fitness(observers, pair.src, pair) != FIT)
        return;

    const struct choice witness = find_witness(observers, pair);
    const struct comparison comparison = {
        .pair = pair, .observers = {{pair.src, ANY_LINK, false}, witness.observer}};

    if (witness.made &&
        comparison_is_needed(&comparison, observers->catalog, &observers->seen[SLOT_CURRENT]))
        *(struct comparison *)map_obtain(&observers->comparisons, &pair) = comparison;
}

/* Whether both sites have all their data in a neighbouring slot, and no copies in it. */
static bool is_whole_in(const struct observers *observers, const struct comparison *comparison,
                        const struct sightings *seen)
{
    const struct map *feeds = &observers->catalog->feeds;
    const struct span slot = {seen->slot_start_ns,
                              seen->slot_start_ns + span_length(observers->slot)};

    for (size_t i = 0; i < feeds->count; i++) {
        const struct feed *feed = map_item(feeds, i);

        if (feed->key.kind != SOURCE_PROBE || feed->measured_by ||
            !span_set_overlap(&feed->covered, observers->slot))
            continue;
        for (int at = AT_SENDER; at <= AT_WITNESS; at++)
            if (link_at(observers, feed->link)->site == comparison->observers[at].site &&
                (span_set_overlap(&feed->passed_over, slot) ||
                 feed_fitness(observers, feed, slot, span_length(slot)) != FIT))
                return false;
    }
    return true;
}

static void look_around(struct observers *observers)
{
    look_at(observers, SLOT_BEFORE);
    look_at(observers, SLOT_AFTER);
    unmatched_add(observers->unmatched, &UNMATCHED_PROBES);
}

static struct site_pair pair_at(const struct map *sightings, size_t index)
{
    const struct sighting_key *key = map_item(sightings, index);

    return (struct site_pair){key->src_site, key->dst_site};
}

static void look(struct observers *observers)
{
    const struct map *pairs = &observers->seen[SLOT_CURRENT].pairs;

    step_forward(observers);
    look_at(observers, SLOT_CURRENT);
    observers->looked_around = false;
    for (size_t i = 0; i < pairs->count && !observers->looked_around; i++)
        observers->looked_around = !is_plain(observers, pair_at(pairs, i));
    if (observers->looked_around)
        look_around(observers);

    for (size_t i = 0; i < pairs->count; i++)
        plan_comparison(observers, pair_at(pairs, i));
    if (observers->comparisons.count)
        look_around(observers);
    for (size_t i = 0; i < observers->comparisons.count; i++) {
        struct comparison *it = map_item(&observers->comparisons, i);

        for (int slot = 0; slot < SLOTS_COMPARED; slot++)
            it->whole[slot] =
                slot == SLOT_CURRENT || is_whole_in(observers, it, &observers->seen[slot]);
    }
    comparisons_make(&observers->comparisons, observers->catalog, observers->placer,
                     observers->seen);

    /* Also for a question about one link, which asks for no choice but needs the warnings. */
    for (size_t i = 0; i < pairs->count; i++)
        if (pair_at(pairs, i).src)
            find_choice(observers, pair_at(pairs, i));
}

void observers_enter_slot(struct observers *observers, struct span slot)
{
    observers->slot = slot;
    map_clear(&observers->choices);
    map_clear(&observers->comparisons);
    observers->recent[0].made = observers->recent[1].made = false;
    assess_links(observers);
    if (observers->rivals)
        look(observers);
}

bool observers_count(struct observers *observers, uint32_t link, name_id src_site, name_id dst_site,
                     enum direction direction)
{
    if (!src_site)
        return true;

    const struct choice *choice = find_choice(observers, (struct site_pair){src_site, dst_site});
    return observer_counts(&choice->observer, observers->catalog, link, direction);
}

bool observers_saw_feed_arrive(const struct observers *observers, const struct addr *sender,
                               const struct addr *group)
{
    return map_find(&observers->seen[SLOT_CURRENT].feeds, (struct addr[]){*sender, *group});
}

void observers_warn(const struct observers *observers, const struct scan *scan)
{
    size_t unplaced = 0;

    observer_faults_warn(&observers->faults, observers->catalog, scan);
    for (size_t i = 0; i < observers->catalog->links.count; i++)
        unplaced += !link_at(observers, i)->site && link_at(observers, i)->has_batches;
    if (unplaced && observers->rivals && scan->scope != SCOPE_EACH_LINK)
        warnings_add(observers->catalog->warnings, WARNING_UNPLACED_LINKS,
                     "%zu of the links belong to no known site, so traffic that crossed two of "
                     "them may count twice: give a --config with their [link] sections",
                     unplaced);
}
