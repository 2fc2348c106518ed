#include "decoder/join/observer_faults.h"

#include "common/text.h"

void observer_faults_add(struct map *faults, struct observer_fault_key key, struct site_pair pair,
                         struct span slot)
{
    struct observer_fault *fault = map_obtain(faults, &key);

    if (!fault->length_ns)
        fault->first_pair = pair;
    if (fault->span.end_ns != slot.end_ns)
        fault->length_ns += span_length(slot);
    fault->span = span_hull(fault->span, slot);
}

static bool is_about(const struct observer_fault *fault, const struct catalog *catalog, size_t link)
{
    return ((const struct catalog_link *)map_item(&catalog->links, link))->site ==
               fault->key.site &&
           (fault->key.link == ANY_LINK || fault->key.link == link);
}

static name_id link_name(const struct catalog *catalog, size_t link)
{
    return ((const struct catalog_link *)map_item(&catalog->links, link))->name;
}

/* `traffic` says which and when. */
static void warn_of_choice(const struct observer_fault *fault, const struct catalog *catalog,
                           const char *traffic)
{
    static const char *const causes[] = {
        [UNFIT_BLIND] = "its probe runs but saw none of it: is the mirror dead, or one-way?",
        [UNFIT_DOUBLED] = "its mirror shows packets more than once",
        [UNFIT_FLAWED] = "its probe dropped frames or its batches are missing",
        [UNFIT_ABSENT] = "one of its links has no data",
        [UNFIT_LOSSY] = "it saw less than arrived: is the mirror dead, or overloaded?",
    };
    const char *site = names_text(catalog->names, fault->key.site);
    struct warning *warning;
    char links[256] = "";

    for (size_t i = 0; i < catalog->links.count; i++)
        if (is_about(fault, catalog, i))
            text_list_add(links, sizeof links,
                          names_text(catalog->names, link_name(catalog, i)) ?: "(unnamed)");
    if (fault->key.fitness == FIT)
        warning =
            warnings_add(catalog->warnings, WARNING_NO_WHOLE_OBSERVER,
                         "no site has whole data on %s: the best there is was counted", traffic);
    else if (fault->key.fitness == UNFIT_LOSSY_AND_ALONE)
        warning = warnings_add(
            catalog->warnings, WARNING_NO_WHOLE_OBSERVER,
            "only %s (%s) has whole data on %s, and its mirror then lost other traffic", site,
            links, traffic);
    else if (fault->key.fitness == UNFIT_LOSSY_BUT_COUNTED)
        warning = warnings_add(catalog->warnings, WARNING_NO_WHOLE_OBSERVER,
                               "the mirror of %s missed some %s, but only the samples of that time "
                               "show it, and choosing a probe by those would bias the count",
                               links, traffic);
    else
        warning = warnings_add(catalog->warnings, WARNING_PROBE_PASSED_OVER,
                               "%s, was counted elsewhere than at %s (%s), because %s", traffic,
                               site, links, causes[fault->key.fitness]);
    warning_place(warning, NAME_NONE, fault->span);
}

/* Nothing stands in for a link whose own figures are shown. */
static void warn_of_links(const struct observer_fault *fault, const struct catalog *catalog,
                          const struct scan *scan, const char *traffic)
{
    for (size_t i = 0; i < catalog->links.count; i++) {
        const name_id link = link_name(catalog, i);

        if (is_about(fault, catalog, i) && scan_wants_link(scan, link))
            warning_place(warnings_add(catalog->warnings, WARNING_LOSSY_MIRROR,
                                       "link %s: another probe saw more %s, so this link's own "
                                       "figures may be too low: check its mirror",
                                       names_text(catalog->names, link) ?: "(unnamed)", traffic),
                          link, fault->span);
    }
}

void observer_faults_warn(const struct map *faults, const struct catalog *catalog,
                          const struct scan *scan)
{
    for (size_t i = 0; i < faults->count; i++) {
        const struct observer_fault *fault = map_item(faults, i);
        char length[TIME_TEXT_SIZE], first[TIME_TEXT_SIZE];
        char *traffic = memory_printf("traffic from %s to %s for %s, first at %s",
                                      names_text(catalog->names, fault->first_pair.src),
                                      names_text(catalog->names, fault->first_pair.dst),
                                      duration_format(fault->length_ns, length),
                                      time_format(fault->span.start_ns, first));

        if (scan->scope != SCOPE_EACH_LINK)
            warn_of_choice(fault, catalog, traffic);
        if (scan->scope != SCOPE_COUNTED_ONCE &&
            (fault->key.fitness == UNFIT_BLIND || fault->key.fitness == UNFIT_LOSSY ||
             fault->key.fitness == UNFIT_LOSSY_BUT_COUNTED))
            warn_of_links(fault, catalog, scan, traffic);
        free(traffic);
    }
}
