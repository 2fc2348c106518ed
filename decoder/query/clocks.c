#include "decoder/query/clocks.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

enum { HANDSHAKES_KEPT = 9 };

#define AGREEMENT_NS NS_PER_SECOND

/* A record that starts on one of these was probably cut there, or rounded to it. */
#define ROUND_TIME_NS (10 * NS_PER_SECOND)

struct tuple {
    struct addr local, remote;
    uint16_t local_port, remote_port;
    uint32_t zero;
};

/* An address's latest handshakes. */
struct watched_address {
    struct addr addr;
    size_t seen;
    bool at_home; /* all were seen leaving the address's own site */
    struct handshake {
        struct tuple tuple;
        int64_t time_ns;
    } handshakes[HANDSHAKES_KEPT];
};

struct sample {
    struct tuple tuple;
    int64_t handshake_ns;
    name_id host;
    struct span_set
        in_use; /* by its records; each span starts with a new connection, at the most */
};

struct finding {
    name_id host;
    int64_t offset_ns;
};

void clocks_init(struct clocks *clocks)
{
    *clocks = (struct clocks){.addresses = MAP_OF(struct watched_address, addr)};
}

void clocks_release(struct clocks *clocks)
{
    map_release(&clocks->addresses);
    free(clocks->offsets);
}

void clocks_note(struct clocks *clocks, const struct catalog *catalog, const struct share *share)
{
    if (share->proto != IPPROTO_TCP || !(share->tcp_flags & TH_SYN) || share->volume.variance > 0 ||
        !map_find(&catalog->roster.addresses, &share->src))
        return;

    struct watched_address *address = map_obtain(&clocks->addresses, &share->src);

    /* The probe at the host's own site sees a handshake without the WAN's delay. */
    if (share->direction == DIRECTION_OUT && !address->at_home)
        *address = (struct watched_address){.addr = share->src, .at_home = true};
    else if (share->direction != DIRECTION_OUT && address->at_home)
        return;
    address->handshakes[address->seen++ % HANDSHAKES_KEPT] = (struct handshake){
        {share->src, share->dst, (uint16_t)share->sport, (uint16_t)share->dport, 0},
        share->active.start_ns,
    };
}

static void match_sockets(void *context, const struct socket_record *sockets, size_t count)
{
    for (const struct socket_record *it = sockets; it < sockets + count; it++) {
        struct sample *sample = map_find(
            context, &(struct tuple){it->local, it->remote, it->local_port, it->remote_port, 0});

        if (sample && it->proto == IPPROTO_TCP) {
            sample->host = it->host;
            span_set_add(&sample->in_use, (struct span){it->start_ns, it->end_ns + AGREEMENT_NS});
        }
    }
}

/* The tuple may have been used before and after, so the nearest start is taken to be the one. */
static bool find_offset(const struct sample *sample, int64_t *offset_ns)
{
    *offset_ns = INT64_MAX;
    for (size_t i = 0; i < sample->in_use.count; i++) {
        const int64_t candidate_ns = sample->in_use.spans[i].start_ns - sample->handshake_ns;

        if (llabs(candidate_ns) < llabs(*offset_ns))
            *offset_ns = candidate_ns;
    }
    if (!sample->host || llabs(*offset_ns) >= ROSTER_HORIZON_NS)
        return false;

    /* The handshake may belong in the middle of a record that covers several connections. */
    const size_t at = span_set_seek(&sample->in_use, sample->handshake_ns + AGREEMENT_NS);
    const bool covered =
        at < sample->in_use.count && span_holds(sample->in_use.spans[at], sample->handshake_ns);
    return !covered || !*offset_ns || (sample->handshake_ns + *offset_ns) % ROUND_TIME_NS != 0;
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

static struct map collect_samples(const struct clocks *clocks, struct catalog *catalog)
{
    struct map samples = MAP_OF(struct sample, tuple);
    struct span reach = {0};
    const struct indexed_rows *rows;

    for (size_t i = 0; i < clocks->addresses.count; i++) {
        const struct watched_address *address = map_item(&clocks->addresses, i);

        for (size_t k = 0; k < MIN_OF(address->seen, HANDSHAKES_KEPT); k++) {
            struct sample *sample = map_obtain(&samples, &address->handshakes[k].tuple);

            sample->handshake_ns = address->handshakes[k].time_ns;
            reach = span_hull(reach, (struct span){sample->handshake_ns - ROSTER_HORIZON_NS,
                                                   sample->handshake_ns + ROSTER_HORIZON_NS});
        }
    }
    for (size_t at = 0; samples.count && (rows = row_index_next(&catalog->sockets, &at, reach));)
        catalog_read_sockets(catalog, rows, match_sockets, &samples);
    return samples;
}

void clocks_estimate(struct clocks *clocks, struct catalog *catalog)
{
    struct map samples = collect_samples(clocks, catalog);
    struct finding *findings = memory_alloc(samples.count, sizeof *findings);
    size_t count = 0;

    for (size_t i = 0; i < samples.count; i++) {
        struct sample *sample = map_item(&samples, i);

        if (find_offset(sample, &findings[count].offset_ns))
            findings[count++].host = sample->host;
        span_set_release(&sample->in_use);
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
    map_release(&samples);
}
