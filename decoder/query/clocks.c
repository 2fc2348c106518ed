#include "decoder/query/clocks.h"

#include <stdlib.h>

struct finding {
    name_id host;
    int64_t offset_ns;
};

void clocks_init(struct clocks *clocks)
{
    *clocks = (struct clocks){0};
    handshakes_init(&clocks->handshakes, false);
}

void clocks_release(struct clocks *clocks)
{
    handshakes_release(&clocks->handshakes);
    free(clocks->offsets);
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;

    return a->host != b->host ? COMPARE(a->host, b->host) : COMPARE(a->offset_ns, b->offset_ns);
}

static int compare_offsets(const void *left, const void *right, void *names)
{
    const struct clock_offset *a = left, *b = right;
    const int order = COMPARE(llabs(b->offset_ns), llabs(a->offset_ns));

    return order ? order : names_compare(names, a->host, b->host);
}

/* The median of one host's findings, if most of them agree with it. */
static void conclude(struct clocks *clocks, const struct finding *findings, size_t count)
{
    const int64_t median_ns = findings[count / 2].offset_ns;
    size_t agreeing = 0;

    for (size_t i = 0; i < count; i++)
        agreeing += llabs(findings[i].offset_ns - median_ns) <= AGREEMENT_NS;
    if (2 * agreeing > count)
        clocks->offsets[clocks->count++] =
            (struct clock_offset){findings->host, median_ns, agreeing};
}

static void warn_of_offsets(const struct clocks *clocks, const struct catalog *catalog)
{
    const int64_t tolerance_ns = catalog->config->clock_skew_ns;
    char offset[TIME_TEXT_SIZE], tolerance[TIME_TEXT_SIZE];

    for (size_t i = 0; i < clocks->count && llabs(clocks->offsets[i].offset_ns) > tolerance_ns;
         i++) {
        const struct clock_offset *clock = &clocks->offsets[i];

        warnings_add(catalog->warnings, WARNING_CLOCK_OFFSET,
                     "the clock of %s is %s %s the probe's, beyond the tolerance of %s, so its "
                     "short connections lose their owners: check NTP on both",
                     names_text(catalog->names, clock->host),
                     duration_format(time_floor(llabs(clock->offset_ns), NS_PER_MS), offset),
                     clock->offset_ns > 0 ? "ahead of" : "behind",
                     duration_format(tolerance_ns, tolerance));
    }
}

void clocks_estimate(struct clocks *clocks, const struct traffic *traffic)
{
    const struct catalog *catalog = traffic->catalog;
    const struct map *addresses = &clocks->handshakes.addresses;
    struct finding *findings = memory_alloc(addresses->count * HANDSHAKES_KEPT, sizeof *findings);
    size_t count = 0;

    if (traffic->match_handshakes)
        traffic->match_handshakes(traffic, &clocks->handshakes);
    for (size_t i = 0; i < addresses->count; i++) {
        const struct address_handshakes *address = map_item(addresses, i);

        for (const struct handshake *it = address->kept; it < address->kept + address->count; it++)
            if (it->host)
                findings[count++] = (struct finding){it->host, it->clock_offset_ns};
    }
    qsort(findings, count, sizeof *findings, compare_findings);

    clocks->offsets = memory_alloc(count, sizeof *clocks->offsets);
    for (size_t first = 0, after = 0; first < count; first = after) {
        while (after < count && findings[after].host == findings[first].host)
            after++;
        conclude(clocks, findings + first, after - first);
    }
    qsort_r(clocks->offsets, clocks->count, sizeof *clocks->offsets, compare_offsets,
            catalog->names);
    warn_of_offsets(clocks, catalog);
    free(findings);
}
