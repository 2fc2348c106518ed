#include "decoder/join/observers.h"

#include <stdlib.h>

enum { ANY_LINK = UINT32_MAX, BEFORE = 0, CURRENT = 1, AFTER = 2, SLOTS_SEEN = 3 };

/* From best to worst. */
enum fitness {
    FIT,
    UNFIT_SHORT, /* its run starts or ends within the slot, and another's covers more */
    UNFIT_BLIND,
    UNFIT_FLAWED,
    UNFIT_ABSENT,
    UNFIT_NO_LINK,
};

struct site_pair {
    name_id src, dst;
};

struct choice {
    struct site_pair pair;
    bool made;
    bool inbound_only;
    name_id site;
    uint32_t link; /* or ANY_LINK of the site */
    uint64_t bytes;
};

/* Something to warn of, and when it held. */
struct incident {
    struct incident_key {
        name_id site;
        uint32_t fitness; /* FIT: no site was, and this is the pair's source */
    } key;
    struct site_pair first_pair;
    int64_t first_ns, last_ns;
    size_t slots;
};

struct observers {
    struct catalog *catalog;
    const struct placer *placer;
    struct unmatched *unmatched;
    bool rivals; /* several links have data: with one, there is nothing to scan for */
    struct span slot;
    enum fitness *link_fitness;
    struct sightings seen[SLOTS_SEEN];
    bool looked_around; /* else only seen[CURRENT] counts */
    struct map choices;
    struct choice recent[2]; /* a flow's two directions alternate */
    struct map incidents;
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
        .incidents = MAP_OF(struct incident, key),
    };
    for (size_t i = 0; i < SLOTS_SEEN; i++)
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
    for (size_t i = 0; i < SLOTS_SEEN; i++)
        sightings_release(&observers->seen[i]);
    map_release(&observers->choices);
    map_release(&observers->incidents);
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
    const struct sightings spare = seen[BEFORE];

    seen[BEFORE] = seen[CURRENT];
    seen[CURRENT] = seen[AFTER];
    seen[AFTER] = spare;
}

static enum fitness feed_fitness(const struct feed *feed, struct span slot, int64_t best_cover_ns)
{
    const int64_t covered_ns = span_set_overlap(&feed->covered, slot);

    if (!covered_ns)
        return UNFIT_ABSENT;
    if (span_set_overlap(&feed->gaps, slot) || span_set_overlap(&feed->lossy, slot))
        return UNFIT_FLAWED;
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

        if (feed->key.kind == SOURCE_PROBE && !span_set_overlap(&feed->gaps, slot))
            best_cover_ns = MAX_OF(best_cover_ns, span_set_overlap(&feed->covered, slot));
    }
    for (size_t i = 0; i < observers->catalog->links.count; i++)
        observers->link_fitness[i] = UNFIT_NO_LINK;
    for (size_t i = 0; i < feeds->count; i++) {
        const struct feed *feed = map_item(feeds, i);
        struct span expected = feed->known;

        expected.end_ns += ROSTER_HORIZON_NS;
        if (feed->key.kind != SOURCE_PROBE || !span_overlap(expected, slot))
            continue;

        enum fitness *link = &observers->link_fitness[feed->link];
        const enum fitness fitness = feed_fitness(feed, slot, best_cover_ns);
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
    for (const struct sightings *seen = observers->seen; seen < observers->seen + SLOTS_SEEN;
         seen++) {
        if (!observers->looked_around && seen != &observers->seen[CURRENT])
            continue;
        /* Passing over a sampling probe whenever it drew no packet would bias the estimate. */
        if ((site == pair.src || site == pair.dst) &&
            seen->sampled_directions[link] & 1U << direction)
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
    struct choice all = {pair, true, false, site, ANY_LINK, 0}, inbound = all, busiest = all;

    inbound.inbound_only = true;
    for (size_t i = 0; i < observers->catalog->links.count; i++) {
        const struct sighting *seen =
            sightings_find(&observers->seen[CURRENT], pair.src, pair.dst, i);

        if (!seen || link_at(observers, i)->site != site)
            continue;
        all.bytes += seen->bytes;
        inbound.bytes += seen->bytes_in;
        if (seen->bytes > busiest.bytes) {
            busiest.bytes = seen->bytes;
            busiest.link = (uint32_t)i;
        }
    }
    if (!site || site == pair.src || site == pair.dst)
        return all;
    return inbound.bytes ? inbound : busiest;
}

/* Of the sites that saw the pair, and are at least that fit, the one that saw most. */
static struct choice best_choice(const struct observers *observers, struct site_pair pair,
                                 enum fitness at_least)
{
    struct choice best = {.pair = pair};

    for (size_t i = 0; i < observers->catalog->links.count; i++) {
        const name_id site = link_at(observers, i)->site;

        if (!link_saw(observers, i, pair) || site_fitness(observers, site, pair) > at_least)
            continue;

        const struct choice choice = choice_of_site(observers, site, pair);
        if (!best.made || (site && !best.site && choice.bytes) ||
            (choice.bytes > best.bytes && (site || !best.bytes)) ||
            (choice.bytes == best.bytes && site == pair.src))
            best = choice;
    }
    return best;
}

static void note_incident(struct observers *observers, name_id site, enum fitness fitness,
                          struct site_pair pair)
{
    struct incident *incident =
        map_obtain(&observers->incidents, &(struct incident_key){site, fitness});

    if (!incident->slots) {
        incident->first_pair = pair;
        incident->first_ns = observers->slot.start_ns;
    }
    incident->slots += !incident->slots || incident->last_ns != observers->slot.start_ns;
    incident->last_ns = observers->slot.start_ns;
}

static struct choice choose(struct observers *observers, struct site_pair pair)
{
    const name_id ends[2] = {pair.src, pair.dst};
    enum fitness fitness[2] = {FIT, FIT};
    struct choice choice = {0};

    for (int end = 0; end < 2 && !choice.made; end++)
        if ((fitness[end] = site_fitness(observers, ends[end], pair)) == FIT)
            choice = choice_of_site(observers, ends[end], pair);
    if (!choice.made)
        choice = best_choice(observers, pair, FIT);
    if (!choice.made)
        choice = best_choice(observers, pair, UNFIT_SHORT);
    if (!choice.made) {
        choice = best_choice(observers, pair, UNFIT_NO_LINK);
        note_incident(observers, pair.src, FIT, pair);
    }
    for (int end = 0; end < 2 && choice.site != ends[end]; end++)
        if (fitness[end] > UNFIT_SHORT && fitness[end] != UNFIT_NO_LINK)
            note_incident(observers, ends[end], fitness[end], pair);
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

static void look(struct observers *observers)
{
    const struct map *pairs = &observers->seen[CURRENT].pairs;

    step_forward(observers);
    look_at(observers, CURRENT);
    observers->looked_around = false;
    for (size_t i = 0; i < pairs->count && !observers->looked_around; i++) {
        const struct sighting_key *key = map_item(pairs, i);

        observers->looked_around =
            !is_plain(observers, (struct site_pair){key->src_site, key->dst_site});
    }
    if (observers->looked_around) {
        look_at(observers, BEFORE);
        look_at(observers, AFTER);
        unmatched_add(observers->unmatched, &UNMATCHED_PROBES);
    }
}

void observers_enter_slot(struct observers *observers, struct span slot)
{
    observers->slot = slot;
    assess_links(observers);
    if (observers->rivals)
        look(observers);
    map_clear(&observers->choices);
    observers->recent[0].made = observers->recent[1].made = false;
}

bool observers_count(struct observers *observers, uint32_t link, name_id src_site, name_id dst_site,
                     enum direction direction)
{
    if (!src_site)
        return true;

    const struct choice *choice = find_choice(observers, (struct site_pair){src_site, dst_site});
    return link_at(observers, link)->site == choice->site &&
           (choice->link == ANY_LINK || choice->link == link) &&
           (!choice->inbound_only || direction == DIRECTION_IN);
}

/* Warning */

static void warn_of_incident(const struct catalog *catalog, const struct incident *incident)
{
    static const char *const causes[] = {
        [UNFIT_BLIND] = "its probe runs but saw none of it: is the mirror dead, or one-way?",
        [UNFIT_FLAWED] = "its probe dropped frames or its batches are missing",
        [UNFIT_ABSENT] = "one of its links has no data",
    };
    const char *src = names_text(catalog->names, incident->first_pair.src);
    const char *dst = names_text(catalog->names, incident->first_pair.dst);
    const struct span span = {incident->first_ns, incident->last_ns + catalog->slot_ns};
    char length[TIME_TEXT_SIZE], first[TIME_TEXT_SIZE];

    duration_format((int64_t)incident->slots * catalog->slot_ns, length);
    time_format(incident->first_ns, first);
    if (incident->key.fitness == FIT)
        warning_place(
            warnings_add(catalog->warnings, WARNING_NO_WHOLE_OBSERVER,
                         "no site has whole data on traffic from %s to %s for %s, first at %s: the "
                         "best there is was counted",
                         src, dst, length, first),
            NAME_NONE, span);
    else
        warning_place(
            warnings_add(
                catalog->warnings, WARNING_PROBE_PASSED_OVER,
                "traffic from %s to %s was counted elsewhere than at %s for %s, first at %s, "
                "because %s",
                src, dst, names_text(catalog->names, incident->key.site), length, first,
                causes[incident->key.fitness]),
            NAME_NONE, span);
}

void observers_warn(const struct observers *observers)
{
    size_t unplaced = 0;

    for (size_t i = 0; i < observers->incidents.count; i++)
        warn_of_incident(observers->catalog, map_item(&observers->incidents, i));
    for (size_t i = 0; i < observers->catalog->links.count; i++)
        unplaced += !link_at(observers, i)->site;
    if (unplaced && observers->rivals)
        warnings_add(observers->catalog->warnings, WARNING_UNPLACED_LINKS,
                     "%zu of the links belong to no known site, so traffic that crossed two of "
                     "them may count twice: give a --config with their [link] sections",
                     unplaced);
}
