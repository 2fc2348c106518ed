#include "decoder/query/why_bundle.h"

#include <math.h>
#include <stdlib.h>

#include "decoder/query/completeness.h"
#include "decoder/query/counters.h"

/* A flow with this part of a link's bytes is what fills it. */
#define ONE_FLOW_PART 0.5

/* Of an episode, only the middle is searched for it. */
#define FLOWS_READ_NS NS_PER_MINUTE
enum { FLOWS_MAX = 1 << 20, EPISODES_WITH_FLOWS_MAX = 5 };

/* Beside a full member, no hash leaves one that is in service with so little. */
#define IDLE_PART 0.0001

/* Members */

static struct bundle_load *list_members(const struct catalog *catalog, name_id name)
{
    struct bundle_load *bundle = memory_alloc(1, sizeof *bundle);

    bundle->name = name;
    bundle->members = memory_alloc(catalog->links.count, sizeof *bundle->members);
    for (size_t i = 0; i < catalog->links.count; i++) {
        const struct catalog_link *link = map_item(&catalog->links, i);

        if (link->bundle == name)
            bundle->members[bundle->member_count++] =
                (struct bundle_member){link->name, link_speed_bps(catalog, link->name), NAN};
    }
    bundle->utilization = NAN;
    return bundle;
}

/* NAN without data. A link that carried nothing has no series. */
static double occupied_bps(const struct loads *loads, struct load_key key, struct span span)
{
    const struct load_series *series = map_find(&loads->series, &key);

    if (!series)
        return span_length(link_covered_span(loads->catalog, key.link, span)) ? 0 : NAN;

    const struct load_average load = load_average(series, span);

    return load.seconds > 0 ? load.occupied_bps : NAN;
}

static void measure_members(const struct episode *episode, const struct load_history *history,
                            double threshold)
{
    const bool is_fine = episode->series->step_ns == history->loads[BY_INTERVAL].step_ns;
    const struct loads *loads = &history->loads[is_fine ? BY_INTERVAL : BY_HOUR];
    struct bundle_load *bundle = episode->bundle;
    double used_bps = 0, speed_bps = 0;

    for (size_t i = 0; i < bundle->member_count; i++) {
        struct bundle_member *member = &bundle->members[i];
        const struct load_key key = {member->link, episode->series->key.direction};

        if (member->speed_bps)
            member->utilization =
                occupied_bps(loads, key, episode->span) / (double)member->speed_bps;
        used_bps += member->utilization * (double)member->speed_bps;
        speed_bps += (double)member->speed_bps;
    }
    bundle->utilization = used_bps / speed_bps;
    bundle->is_full = bundle->utilization >= threshold;
}

void why_read_bundles(struct why *why, const struct traffic *traffic)
{
    struct query every_link = QUERY_DEFAULTS;
    struct load_history wider = {0};
    bool has_members = true;

    for (size_t i = 0; i < why->episode_count; i++) {
        struct episode *it = &why->episodes[i];
        const name_id name = catalog_bundle_of(why->catalog, it->series->key.link);

        it->bundle = name && it->series->speed_bps ? list_members(why->catalog, name) : NULL;
        for (size_t k = 0; it->bundle && k < it->bundle->member_count; k++)
            has_members &= query_matches_link(why->query, it->bundle->members[k].link);
    }

    /* If this fails, the members have no data, and the episodes stand. */
    const bool reads =
        !has_members && load_history_read_quietly(&wider, traffic, &every_link, why->history.range,
                                                  &(struct error){0}) == 0;

    if (reads)
        load_history_finish(&wider);
    for (size_t i = 0; (reads || has_members) && i < why->episode_count; i++)
        if (why->episodes[i].bundle)
            measure_members(&why->episodes[i], reads ? &wider : &why->history, why->threshold);
    load_history_release(&wider);
}

/* The largest flow */

struct flow_sum {
    struct flow_sum_key {
        struct addr src, dst;
        uint32_t proto, sport, dport, unused;
    } key;
    uint64_t bytes;
};

struct flow_reading {
    struct load_key key;
    struct map flows;
    struct flow_sum largest;
    uint64_t bytes;
    uint64_t flowless_bytes; /* hidden by sign-on, summed by a probe, or past FLOWS_MAX */
};

static bool is_full_link(void *context, name_id link)
{
    return link == ((struct flow_reading *)context)->key.link;
}

static void add_flows(void *context, const struct share *shares, size_t count)
{
    struct flow_reading *reading = context;

    for (const struct share *it = shares; it < shares + count; it++) {
        if (it->link != reading->key.link || it->direction != reading->key.direction)
            continue;

        const struct flow_sum_key key = {it->src, it->dst, it->proto, it->sport, it->dport, 0};
        struct flow_sum *sum = reading->flows.count < FLOWS_MAX ? map_obtain(&reading->flows, &key)
                                                                : map_find(&reading->flows, &key);

        reading->bytes += it->volume.bytes;
        if (!sum || addr_equal(&it->src, &ADDR_UNKNOWN)) {
            reading->flowless_bytes += it->volume.bytes;
            continue;
        }
        sum->bytes += it->volume.bytes;
        if (sum->bytes > reading->largest.bytes)
            reading->largest = *sum;
    }
}

static void read_largest_flow(struct bundle_load *bundle, const struct traffic *traffic,
                              struct load_key key, struct span span)
{
    const int64_t step_ns = traffic->catalog->slot_ns ?: NS_PER_SECOND;
    const int64_t start_ns =
        span.start_ns + time_floor(MAX_OF(span_length(span) - FLOWS_READ_NS, 0) / 2, step_ns);
    struct flow_reading reading = {.key = key, .flows = MAP_OF(struct flow_sum, key)};
    const struct flow_sum_key *largest = &reading.largest.key;

    span = span_intersect(span, (struct span){start_ns, start_ns + FLOWS_READ_NS});
    if (scan_aside(traffic, (struct scan){.range = span,
                                          .wanted = WANT(FACT_SHARE),
                                          .scope = SCOPE_EACH_LINK,
                                          .needed = SHARE_COLUMN(link) | SHARE_COLUMN(direction) |
                                                    SHARE_COLUMN(src) | SHARE_COLUMN(dst) |
                                                    SHARE_COLUMN(proto) | SHARE_COLUMN(sport) |
                                                    SHARE_COLUMN(dport),
                                          .skips_owners = true,
                                          .shares = add_flows,
                                          .wants_link = is_full_link,
                                          .context = &reading}) &&
        reading.largest.bytes > reading.flowless_bytes) {
        bundle->flow = (struct share){.src = largest->src,
                                      .dst = largest->dst,
                                      .proto = largest->proto,
                                      .sport = largest->sport,
                                      .dport = largest->dport};
        bundle->flow_part = (double)reading.largest.bytes / (double)reading.bytes;
    }
    map_release(&reading.flows);
}

static int compare_latest_first(const void *left, const void *right)
{
    const struct episode *const *a = left, *const *b = right;

    return COMPARE((*b)->span.end_ns, (*a)->span.end_ns);
}

void why_read_largest_flows(struct why *why, const struct traffic *traffic)
{
    const struct episode **lone = memory_alloc(why->episode_count + 1, sizeof(void *));
    size_t count = 0;

    for (size_t i = 0; i < why->episode_count; i++)
        if (why->episodes[i].bundle && !why->episodes[i].bundle->is_full)
            lone[count++] = &why->episodes[i];
    qsort(lone, count, sizeof(void *), compare_latest_first);
    for (size_t i = 0; i < MIN_OF(count, (size_t)EPISODES_WITH_FLOWS_MAX); i++)
        read_largest_flow(lone[i]->bundle, traffic, lone[i]->series->key, lone[i]->span);
    free(lone);
}

void bundle_load_free(struct bundle_load *bundle)
{
    if (bundle)
        free(bundle->members);
    free(bundle);
}

/* Telling */

static json_t *part_json(double part)
{
    return isnan(part) ? json_null() : json_real(round(1e4 * part) / 1e4);
}

static json_t *largest_flow_json(const struct bundle_load *bundle)
{
    const struct share *flow = &bundle->flow;
    char src[ADDR_TEXT_SIZE], dst[ADDR_TEXT_SIZE];

    if (bundle->flow_part <= 0)
        return json_null();
    return json_pack("{ss ss si si si so}", "src", addr_format(&flow->src, src), "dst",
                     addr_format(&flow->dst, dst), "proto", flow->proto, "sport", flow->sport,
                     "dport", flow->dport, "share", part_json(bundle->flow_part));
}

json_t *bundle_load_json(const struct bundle_load *bundle, const struct names *names)
{
    if (!bundle)
        return json_null();

    json_t *members = json_array();

    for (size_t i = 0; i < bundle->member_count; i++)
        json_array_append_new(
            members, json_pack("{ss so}", "link", names_text(names, bundle->members[i].link),
                               "utilization", part_json(bundle->members[i].utilization)));
    return json_pack("{ss so so so so}", "name", names_text(names, bundle->name), "full",
                     isnan(bundle->utilization) ? json_null() : json_boolean(bundle->is_full),
                     "utilization", part_json(bundle->utilization), "members", members,
                     "largest_flow", largest_flow_json(bundle));
}

static json_t *tell_members(const struct bundle_load *bundle, const struct names *names)
{
    const char *name = names_text(names, bundle->name);
    char *text;
    size_t size;
    FILE *out = memory_stream(&text, &size);

    if (isnan(bundle->utilization))
        fprintf(out, "Whether its bundle %s was full is not known", name);
    else if (bundle->is_full)
        fprintf(out, "The whole bundle %s was full, at %.0f%%", name, 100 * bundle->utilization);
    else
        fprintf(out, "Its bundle %s had room, at %.0f%%", name, 100 * bundle->utilization);
    for (size_t i = 0; i < bundle->member_count; i++) {
        const struct bundle_member *member = &bundle->members[i];

        fprintf(out, "%s%s ", i ? "; " : ": ", names_text(names, member->link));
        if (isnan(member->utilization))
            fputs(member->speed_bps ? "has no data" : "has no known speed", out);
        else if (member->utilization < IDLE_PART)
            fputs("carried next to nothing, and may be down", out);
        else
            fprintf(out, "at %.0f%%", 100 * member->utilization);
    }
    fputc('.', out);
    fclose(out);

    json_t *sentence = json_string(text);

    free(text);
    return sentence;
}

static json_t *tell_flow(const struct bundle_load *bundle, const char *link)
{
    const struct share *flow = &bundle->flow;
    char src[ENDPOINT_TEXT_SIZE], dst[ENDPOINT_TEXT_SIZE];

    if (bundle->flow_part < ONE_FLOW_PART)
        return json_sprintf("No single flow filled %s, as the largest had %.0f%% of its bytes: see "
                            "how the bundle hashes flows to links.",
                            link, 100 * bundle->flow_part);
    return json_sprintf(
        "A single flow, %s to %s, had %.0f%% of the bytes on %s. A flow stays on one "
        "link, so only several connections could use the others.",
        endpoint_format(&flow->src, (uint16_t)flow->sport, src),
        endpoint_format(&flow->dst, (uint16_t)flow->dport, dst), 100 * bundle->flow_part, link);
}

void bundle_load_add_sentences(const struct bundle_load *bundle, name_id link,
                               const struct names *names, json_t *sentences)
{
    if (!bundle)
        return;
    json_array_append_new(sentences, tell_members(bundle, names));
    if (bundle->flow_part >= ONE_FLOW_PART ||
        (bundle->flow_part > 0 && !isnan(bundle->utilization)))
        json_array_append_new(sentences, tell_flow(bundle, names_text(names, link)));
}
