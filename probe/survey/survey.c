/* With the framing undone as a meter would undo it, looks at the link's own frames. */
#include "probe/survey/survey.h"

#include <stdlib.h>

#include "common/memory.h"
#include "probe/mirror/mirror.h"
#include "probe/parse/wire.h"
#include "probe/survey/conversations.h"
#include "probe/survey/findings.h"

enum { IPV4_PREFIX_BYTES = 12 + 3, IPV6_PREFIX_BYTES = 6 };

struct address_at_mac {
    struct addr addr;
    uint64_t mac_index;
};

struct inspection {
    struct survey *survey;
    struct mirror mirror;
    struct map conversations, addresses;
};

static void note_prefix(struct survey *survey, const struct addr *addr, bool sent, uint32_t bytes)
{
    const size_t size = addr_is_ipv4(addr) ? IPV4_PREFIX_BYTES : IPV6_PREFIX_BYTES;
    struct prefix prefix = {.length = (uint8_t)(8 * size)};

    memcpy(prefix.addr.bytes, addr->bytes, size);

    struct surveyed_prefix *it = map_obtain(&survey->prefixes, &prefix.addr);

    it->prefix.length = prefix.length;
    *(sent ? &it->sent_bytes : &it->received_bytes) += bytes;
    if (survey->config->site_map)
        it->site = site_map_find(survey->config->site_map, addr);
}

/* `addr` is the IP address on that MAC's side, or NULL if the frame shows none. */
static void note_mac(struct inspection *inspection, const uint8_t *mac, const struct addr *addr)
{
    struct survey *survey = inspection->survey;

    if (*mac & 1) /* a group's */
        return;

    struct surveyed_mac *it = map_obtain(&survey->macs, mac);

    it->frames++;
    if (!addr)
        return;
    if (!it->addresses)
        it->example = *addr;
    it->addresses += map_add(&inspection->addresses,
                             &(struct address_at_mac){*addr, map_index(&survey->macs, it)});
    if (survey->link && survey->link->site)
        ++*(site_map_find(survey->config->site_map, addr) == survey->link->site
                ? &it->home_frames
                : &it->remote_frames);
}

static void note_macs(struct inspection *inspection, const struct packet *frame,
                      const struct parsed *parsed)
{
    const struct addr *routed = parsed->tunnel ? parsed->outer : parsed->addr;

    /* FabricPath's own addresses name switches. */
    if (frame->captured_bytes < ETHERNET_BYTES ||
        load_be16(frame->data + ETHERNET_BYTES - 2) == TYPE_FABRICPATH)
        return;
    note_mac(inspection, frame->data + MAC_BYTES,
             parsed->verdict == VERDICT_FLOW ? &routed[0] : NULL);
    note_mac(inspection, frame->data, parsed->verdict == VERDICT_FLOW ? &routed[1] : NULL);
}

static void note_layers(struct survey *survey, uint64_t layers)
{
    for (; layers; layers &= layers - 1)
        survey->layer_frames[__builtin_ctzll(layers)]++;
}

static void inspect(struct inspection *inspection, uint32_t link_type, const struct packet *frame)
{
    struct survey *survey = inspection->survey;
    struct parsed parsed;

    parse_packet(&inspection->mirror.parser, link_type, frame, &parsed);
    survey->frames++;
    survey->bytes += frame->wire_bytes;
    survey->copies.checked_frames++;
    survey->copies.copied_frames +=
        duplicates_judge(&inspection->mirror.duplicates, frame, &parsed) == LIKENESS_PROOF;
    if (link_type == LINK_TYPE_ETHERNET)
        note_macs(inspection, frame, &parsed);
    if (parsed.verdict != VERDICT_FLOW) {
        ((struct surveyed_reason *)map_obtain(&survey->reasons, &parsed.reason))->frames++;
        return;
    }
    if (!addr_is_multicast(&parsed.addr[1])) {
        survey->unicast_frames++;
        conversations_add(&inspection->conversations, parsed.addr);
    }
    for (unsigned end = 0; end < 2; end++)
        note_prefix(survey, &parsed.addr[end], end == 0, frame->wire_bytes);
}

static void inspect_all(struct survey *survey)
{
    struct inspection *inspection = memory_alloc(1, sizeof *inspection);
    struct link_config link = {.mirror = survey->settings};
    struct burst burst = {.count = 1}, restored;

    inspection->survey = survey;
    inspection->conversations = MAP_OF(struct conversation, ends);
    inspection->addresses = SET_OF(struct address_at_mac);
    link.mirror.drops_duplicates = true; /* for the memory that it brings */
    mirror_init(&inspection->mirror, &link);
    FOR_EACH_SAMPLED (frame, survey->sample) {
        burst.link_type = frame->link_type;
        burst.packets[0] = frame->packet;
        mirror_restore(&inspection->mirror, &burst, &restored);
        if (!restored.count)
            continue;
        note_layers(survey,
                    parse_list_layers(&inspection->mirror.scout, frame->link_type, &frame->packet));
        inspect(inspection, restored.link_type, restored.packets);
    }
    survey->answered_frames = conversations_count_answered(&inspection->conversations);
    mirror_destroy(&inspection->mirror);
    map_release(&inspection->conversations);
    map_release(&inspection->addresses);
    free(inspection);
}

static int compare_prefixes(const void *left, const void *right, void *unused)
{
    const struct surveyed_prefix *a = left, *b = right;

    (void)unused;
    return COMPARE(b->sent_bytes + b->received_bytes, a->sent_bytes + a->received_bytes)
               ?: addr_compare(&a->prefix.addr, &b->prefix.addr);
}

static int compare_macs(const void *left, const void *right, void *unused)
{
    const struct surveyed_mac *a = left, *b = right;

    (void)unused;
    return COMPARE(b->frames, a->frames) ?: memcmp(a->mac, b->mac, MAC_BYTES);
}

static int compare_reasons(const void *left, const void *right, void *unused)
{
    const struct surveyed_reason *a = left, *b = right;

    (void)unused;
    return COMPARE(b->frames, a->frames) ?: COMPARE(a->reason, b->reason);
}

/*
 * Behind the WAN's router are other sites' addresses, but for its own. If the MACs that fit do not
 * carry nearly all the remote ends, the rest would get a wrong direction, so none is set.
 */
static void choose_routers(struct survey *survey)
{
    struct mac_list routers = {0};
    uint64_t remote_frames = 0, routed_frames = 0;

    for (size_t i = 0; i < survey->macs.count; i++) {
        const struct surveyed_mac *it = map_item(&survey->macs, i);

        remote_frames += it->remote_frames;
        if (routers.count == MIRROR_LIST_MAX || 100 * it->remote_frames < survey->frames ||
            50 * it->home_frames > it->remote_frames)
            continue;
        memcpy(routers.macs[routers.count++], it->mac, MAC_BYTES);
        routed_frames += it->remote_frames;
    }
    if (routers.count && 100 * routed_frames >= 95 * remote_frames &&
        routed_frames <= survey->frames)
        survey->settings.router_macs = routers;
}

static void survey_make(struct survey *survey, const struct sample *sample,
                        const struct config *config, const struct link_config *link)
{
    *survey = (struct survey){
        .sample = sample,
        .config = config,
        .link = link,
        .reasons = MAP_OF(struct surveyed_reason, reason),
        .prefixes = MAP_OF(struct surveyed_prefix, prefix.addr),
        .macs = MAP_OF(struct surveyed_mac, mac),
    };
    if (link) {
        survey->settings.router_macs = link->mirror.router_macs;
        survey->settings.vxlan_ports = link->mirror.vxlan_ports;
        survey->settings.geneve_ports = link->mirror.geneve_ports;
    }
    for (unsigned i = 0; i < sample->queue_count; i++)
        survey->sampled_frames += sample->queues[i].kept_count;
    survey_find_framing(survey);
    inspect_all(survey);
    map_sort(&survey->reasons, compare_reasons, NULL);
    map_sort(&survey->prefixes, compare_prefixes, NULL);
    map_sort(&survey->macs, compare_macs, NULL);
    choose_routers(survey);
    survey->settings.drops_duplicates = mirror_shows_copies(&survey->copies);
}

int survey_report(const struct sample *sample, const struct config *config, const char *link,
                  FILE *out, struct error *err)
{
    struct survey survey;

    survey_make(&survey, sample, config, config_find_link(config, link));
    if (survey.sampled_frames)
        survey_print(&survey, out);
    map_release(&survey.reasons);
    map_release(&survey.prefixes);
    map_release(&survey.macs);
    return survey.sampled_frames
               ? 0
               : error_set(err, "no frame arrived; on a port, check the cable and "
                                "the switch's mirror session");
}
