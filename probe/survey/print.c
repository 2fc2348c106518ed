#include <inttypes.h>

#include "common/memory.h"
#include "common/units.h"
#include "probe/survey/findings.h"

enum { PREFIXES_SHOWN = 8, MACS_SHOWN = 4, REASONS_SHOWN = 4, MAC_TEXT_SIZE = 3 * MAC_BYTES };

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void print_topic(FILE *out, const char *topic)
{
    fprintf(out, "%-15s", topic);
}

static const char *mac_format(const uint8_t *mac, char text[MAC_TEXT_SIZE])
{
    snprintf(text, MAC_TEXT_SIZE, "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3],
             mac[4], mac[5]);
    return text;
}

static void print_arrivals(const struct survey *survey, FILE *out)
{
    const struct sample *sample = survey->sample;
    uint64_t frames = 0, bytes = 0, busiest = 0;
    int64_t first_ns = TIME_MAX, last_ns = 0;
    char size[UNIT_TEXT_SIZE];

    for (const struct queue_sample *it = sample->queues; it < sample->queues + sample->queue_count;
         it++) {
        frames += it->frames;
        bytes += it->bytes;
        busiest = MAX_OF(busiest, it->frames);
        first_ns = it->frames ? MIN_OF(first_ns, it->first_ns) : first_ns;
        last_ns = MAX_OF(last_ns, it->last_ns);
    }
    print_topic(out, "Arrived");
    fprintf(out, "%" PRIu64 " frames, %s, in %.1f s; %" PRIu64 " dropped; %" PRIu64 " looked at\n",
            frames, bytes_format((double)bytes, size), (double)(last_ns - first_ns) / NS_PER_SECOND,
            sample->dropped_frames, survey->sampled_frames);
    if (sample->queue_count < 2)
        return;
    print_topic(out, "Queues");
    for (unsigned i = 0; i < sample->queue_count; i++)
        fprintf(out, "%s%.0f%%", i ? " " : "", percent(sample->queues[i].frames, frames));
    fputs(percent(busiest, frames) > 100.0 / sample->queue_count + 40
              ? ": uneven, so one core limits the rate\n"
              : "\n",
          out);
}

static void print_layers(const struct survey *survey, FILE *out)
{
    const char *before = "";
    char label[REASON_TEXT_SIZE];

    print_topic(out, "Headers");
    for (unsigned layer = 0; layer < PARSE_LAYER_KINDS_MAX; layer++) {
        if (!survey->layer_frames[layer] || !parse_layer_name(layer))
            continue;
        fprintf(out, "%s%s %.3g%%", before, parse_layer_name(layer),
                percent(survey->layer_frames[layer], survey->frames));
        before = ", ";
    }
    fputs(*before ? "\n" : "none that is known\n", out);
    for (size_t i = 0; i < MIN_OF(survey->reasons.count, (size_t)REASONS_SHOWN); i++) {
        const struct surveyed_reason *it = map_item(&survey->reasons, i);

        print_topic(out, i ? "" : "In no flow");
        fprintf(out, "%s %.3g%%\n", reason_label(it->reason, label),
                percent(it->frames, survey->frames));
    }
}

static void print_framing(const struct survey *survey, FILE *out)
{
    const struct mirror_config *settings = &survey->settings;

    print_topic(out, "Delivery");
    fputs(mirror_delivery_names[settings->delivery], out);
    if (survey->frames < survey->sampled_frames)
        fprintf(out, "; %.3g%% of the frames are outside the tunnel, and will not count",
                100 - percent(survey->frames, survey->sampled_frames));
    fputs(survey->delivery_is_doubtful ? "; leave `mirror` out if this tunnel crosses the link\n"
                                       : "\n",
          out);

    print_topic(out, "Slicing");
    if (survey->sliced_frames)
        fprintf(out, "%.3g%% of the frames are cut, most at %u bytes\n",
                percent(survey->sliced_frames, survey->frames), survey->slice_bytes);
    else
        fputs("none\n", out);

    print_topic(out, "Trailer");
    if (settings->frames_have_fcs)
        fputs(survey->fcs_is_verified ? "a valid FCS" : "4 bytes, taken to be the FCS", out);
    if (settings->trailer_bytes)
        fprintf(out, "%s%u bytes", settings->frames_have_fcs ? " and " : "",
                settings->trailer_bytes);
    fputs(settings->frames_have_fcs || settings->trailer_bytes ? "\n" : "none\n", out);

    print_topic(out, "Duplicates");
    if (survey->copies.copied_frames)
        fprintf(out, "%.3g%% of the frames are evident copies%s\n",
                percent(survey->copies.copied_frames, survey->frames),
                settings->drops_duplicates ? "" : ", too few to be the mirror's");
    else
        fputs("none\n", out);
}

static void print_directions(const struct survey *survey, FILE *out)
{
    const double answered = percent(survey->answered_frames, survey->unicast_frames);

    print_topic(out, "Directions");
    if (survey->unicast_frames < MIRROR_PROOF_FRAMES)
        fputs("too little unicast to tell\n", out);
    else
        fprintf(out, "%s: %.3g%% of unicast frames have traffic the other way%s\n",
                answered >= 50  ? "both"
                : answered >= 1 ? "mostly one"
                                : "only one",
                answered,
                answered >= 50 ? "" : "; mirror both what the port receives and what it sends");
}

static bool is_router(const struct survey *survey, const uint8_t *mac)
{
    for (size_t i = 0; i < survey->settings.router_macs.count; i++)
        if (!memcmp(survey->settings.router_macs.macs[i], mac, MAC_BYTES))
            return true;
    return false;
}

static void print_macs(const struct survey *survey, FILE *out)
{
    char mac[MAC_TEXT_SIZE], addr[ADDR_TEXT_SIZE];

    for (size_t i = 0; i < MIN_OF(survey->macs.count, (size_t)MACS_SHOWN); i++) {
        const struct surveyed_mac *it = map_item(&survey->macs, i);

        print_topic(out, i ? "" : "MACs");
        fprintf(out, "%s  %3.0f%% of frames", mac_format(it->mac, mac),
                percent(it->frames, survey->frames));
        if (it->addresses > 1)
            fprintf(out, ", for %" PRIu64 " addresses such as %s", it->addresses,
                    addr_format(&it->example, addr));
        else if (it->addresses)
            fprintf(out, ", for %s", addr_format(&it->example, addr));
        fprintf(out, "%s\n",
                is_router(survey, it->mac) ? ": the router to the WAN"
                : it->addresses > 2        ? ": likely a router"
                                           : "");
    }
}

static void print_prefixes(const struct survey *survey, FILE *out)
{
    char prefix[ENDPOINT_TEXT_SIZE];

    for (size_t i = 0; i < MIN_OF(survey->prefixes.count, (size_t)PREFIXES_SHOWN); i++) {
        const struct surveyed_prefix *it = map_item(&survey->prefixes, i);

        print_topic(out, i ? "" : "Prefixes");
        fprintf(out, "%-20s sent %3.0f%% of bytes, received %3.0f%%%s%s\n",
                prefix_format(&it->prefix, prefix), percent(it->sent_bytes, survey->bytes),
                percent(it->received_bytes, survey->bytes), survey->config->site_map ? "  " : "",
                survey->config->site_map ? survey->config->sites[it->site].name : "");
    }
}

static void print_ports(const char *key, const struct port_list *list, FILE *out)
{
    for (size_t i = 0; i < list->count; i++)
        fprintf(out, "%s%s%u%s", i ? "" : key, i ? ", " : " = ", list->ports[i],
                i + 1 == list->count ? "\n" : "");
}

static void print_section(const struct survey *survey, FILE *out)
{
    const struct mirror_config *settings = &survey->settings;
    const struct link_config *link = survey->link;
    char mac[MAC_TEXT_SIZE];

    fprintf(out, "\n[link %s]\n", link ? link->name : "wan");
    if (link && link->site)
        fprintf(out, "site = %s\n", survey->config->sites[link->site].name);
    else
        fputs("# site = NAME    with a [site NAME], a second survey also finds router_mac\n", out);
    if (link && link->speed_bps)
        fprintf(out, "speed = %.12gG\n", (double)link->speed_bps / 1e9);
    else
        fputs("# speed = 100G\n", out);
    if (settings->delivery)
        fprintf(out, "mirror = %s\n", mirror_delivery_names[settings->delivery]);
    print_ports("vxlan_ports", &settings->vxlan_ports, out);
    print_ports("geneve_ports", &settings->geneve_ports, out);
    if (settings->frames_are_sliced)
        fputs("frames_are_sliced = yes\n", out);
    if (settings->frames_have_fcs)
        fputs("frames_have_fcs = yes\n", out);
    if (settings->trailer_bytes)
        fprintf(out, "trailer_bytes = %u\n", settings->trailer_bytes);
    if (settings->drops_duplicates)
        fputs("duplicates = drop\n", out);
    for (size_t i = 0; i < settings->router_macs.count; i++)
        fprintf(out, "%s%s%s",
                i ? ", " : "router_mac = ", mac_format(settings->router_macs.macs[i], mac),
                i + 1 == settings->router_macs.count ? "\n" : "");
}

void survey_print(const struct survey *survey, FILE *out)
{
    print_arrivals(survey, out);
    print_layers(survey, out);
    print_framing(survey, out);
    print_directions(survey, out);
    print_macs(survey, out);
    print_prefixes(survey, out);
    print_section(survey, out);
}
