#include "decoder/query/why_bundle.h"

#include <math.h>
#include <stdlib.h>

#include "decoder/query/completeness.h"
#include "decoder/query/counters.h"

/* A flow with this part of a link's bytes is what fills it. */
#define ONE_FLOW_PART 0.5

/* Flows are costly to read, so only the middle of an episode is. */
#define FLOWS_READ_NS NS_PER_MINUTE
enum { FLOWS_MAX = 1 << 20 };

/* Members */

struct member_reading {
    const struct bundle_load *bundle;
    enum direction direction;
    struct volume *volumes;
};

static struct bundle_member *find_member(const struct bundle_load *bundle, name_id link)
{
    for (size_t i = 0; i < bundle->member_count; i++)
        if (bundle->members[i].link == link)
            return &bundle->members[i];
    return NULL;
}

static bool is_member(void *context, name_id link)
{
    return find_member(((struct member_reading *)context)->bundle, link);
}

static void add_load(void *context, enum fact_kind kind, const struct fact *load)
{
    const struct member_reading *reading = context;
    const struct bundle_member *member = find_member(reading->bundle, load->share.link);

    (void)kind;
    if (member && load->share.direction == reading->direction)
        volume_add(&reading->volumes[member - reading->bundle->members], &load->share.volume);
}

static void read_members(struct bundle_load *bundle, const struct traffic *traffic,
                         enum direction direction, struct span span)
{
    const struct catalog *catalog = traffic->catalog;
    struct member_reading reading = {bundle, direction,
                                     memory_alloc(bundle->member_count, sizeof(struct volume))};
    const bool whole = scan_aside(traffic, (struct scan){.range = span,
                                                         .wanted = WANT(FACT_LOAD),
                                                         .scope = SCOPE_EACH_LINK,
                                                         .skips_owners = true,
                                                         .facts = add_load,
                                                         .wants_link = is_member,
                                                         .context = &reading});
    double used_bps = 0, speed_bps = 0;

    for (size_t i = 0; i < bundle->member_count; i++) {
        struct bundle_member *member = &bundle->members[i];
        const struct volume *volume = &reading.volumes[i];
        const uint64_t on_line =
            volume->bytes + link_line_overhead_bytes(catalog, member->link) * volume->packets;
        struct span_set covered = {0};

        link_add_covered(catalog, member->link, &covered);

        const double seconds = (double)span_set_overlap(&covered, span) / NS_PER_SECOND;

        member->speed_bps = link_speed_bps(catalog, member->link);
        member->utilization = whole && seconds > 0 && member->speed_bps
                                  ? 8 * (double)on_line / seconds / (double)member->speed_bps
                                  : NAN;
        used_bps += member->utilization * (double)member->speed_bps;
        speed_bps += (double)member->speed_bps;
        span_set_release(&covered);
    }
    bundle->utilization = speed_bps > 0 ? used_bps / speed_bps : NAN;
    free(reading.volumes);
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
        if (!sum || addr_equal(&it->src, &ADDR_UNKNOWN))
            continue;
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
        reading.largest.bytes) {
        bundle->flow = (struct share){.src = largest->src,
                                      .dst = largest->dst,
                                      .proto = largest->proto,
                                      .sport = largest->sport,
                                      .dport = largest->dport};
        bundle->flow_part = (double)reading.largest.bytes / (double)reading.bytes;
    }
    map_release(&reading.flows);
}

struct bundle_load *bundle_load_read(const struct traffic *traffic, struct load_key key,
                                     struct span span, double threshold)
{
    const name_id name = catalog_bundle_of(traffic->catalog, key.link);
    const struct map *links = &traffic->catalog->links;

    if (!name)
        return NULL;

    struct bundle_load *bundle = memory_alloc(1, sizeof *bundle);

    bundle->name = name;
    bundle->members = memory_alloc(links->count, sizeof *bundle->members);
    for (size_t i = 0; i < links->count; i++) {
        const struct catalog_link *link = map_item(links, i);

        if (link->bundle == name)
            bundle->members[bundle->member_count++].link = link->name;
    }
    read_members(bundle, traffic, key.direction, span);
    bundle->is_full = bundle->utilization >= threshold;
    if (!bundle->is_full)
        read_largest_flow(bundle, traffic, key, span);
    return bundle;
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

        fprintf(out, "%s%s ", i ? ", " : ": ", names_text(names, member->link));
        if (isnan(member->utilization))
            fputs(member->speed_bps ? "has no data" : "has no known speed", out);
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
