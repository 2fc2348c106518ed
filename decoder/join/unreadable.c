#include "decoder/join/unreadable.h"

#include "common/units.h"

/* An interval needs both so many bytes, and this part of all. */
enum { BYTES_MIN = 4096, INTERVAL_ONE_IN = 10 };

/* Of all the time that was asked for, a smaller part changes no answer. */
enum { RANGE_ONE_IN = 200 };

struct unreadable_link {
    name_id link;
    uint64_t all_bytes, bytes;
    struct span span;
    bool lacks_direction;
};

struct unreadable_label {
    struct label_key {
        name_id link, label;
    } key;
    uint64_t bytes;
};

void unreadable_init(struct unreadable *unreadable, const struct catalog *catalog)
{
    *unreadable = (struct unreadable){catalog, MAP_OF(struct unreadable_link, link),
                                      MAP_OF(struct unreadable_label, key)};
}

void unreadable_release(struct unreadable *unreadable)
{
    map_release(&unreadable->links);
    map_release(&unreadable->labels);
}

bool tally_is_unreadable(const struct tally *tally, const struct names *names)
{
    /* As probes store them. */
    static const char *const control_labels[] = {
        "ARP",
        "CFM",
        "EAPOL",
        "Ethernet flow control",
        "Ethernet loopback",
        "LACP and slow protocols",
        "LLC",
        "LLDP",
        "PPP control",
        "PPPoE discovery",
        "PTP",
        "RARP",
        "SLARP",
    };

    if (tally->kind != TALLY_NON_IP)
        return tally->kind == TALLY_MALFORMED;
    for (size_t i = 0; tally->label && i < COUNT_OF(control_labels); i++)
        if (!strcmp(names_text(names, tally->label), control_labels[i]))
            return false;
    return true;
}

bool unreadable_add_batch(struct unreadable *unreadable, const struct batch_header *header,
                          const struct loaded_batch *loaded)
{
    const struct tally *after = loaded->tallies + loaded->counts.tallies;
    const struct names *names = unreadable->catalog->names;
    struct unreadable_link *link = map_obtain(&unreadable->links, &header->link);
    uint64_t bytes = 0;

    link->all_bytes += header->bytes;
    for (const struct tally *tally = loaded->tallies; tally < after; tally++)
        bytes += tally_is_unreadable(tally, names) ? tally->volume.bytes : 0;
    if (bytes < BYTES_MIN || bytes < header->bytes / INTERVAL_ONE_IN)
        return false;

    link->bytes += bytes;
    link->span = span_hull(link->span, (struct span){header->start_ns, header->end_ns});
    for (const struct tally *tally = loaded->tallies; tally < after; tally++) {
        if (!tally_is_unreadable(tally, names))
            continue;

        struct unreadable_label *label =
            map_obtain(&unreadable->labels, &(struct label_key){header->link, tally->label});

        label->bytes += tally->volume.bytes;
        link->lacks_direction |= tally->direction == DIRECTION_NONE;
    }
    return true;
}

static const char *commonest_label(const struct unreadable *unreadable, name_id link)
{
    struct unreadable_label most = {0};

    for (size_t i = 0; i < unreadable->labels.count; i++) {
        const struct unreadable_label *it = map_item(&unreadable->labels, i);

        if (it->key.link == link && it->bytes > most.bytes)
            most = *it;
    }
    return most.key.label ? names_text(unreadable->catalog->names, most.key.label)
                          : "many different EtherTypes";
}

void unreadable_warn(const struct unreadable *unreadable)
{
    const struct catalog *catalog = unreadable->catalog;

    for (size_t i = 0; i < unreadable->links.count; i++) {
        const struct unreadable_link *it = map_item(&unreadable->links, i);
        char amount[UNIT_TEXT_SIZE], name[FEED_TEXT_SIZE];

        if (it->bytes <= it->all_bytes / RANGE_ONE_IN)
            continue;

        const char *label = commonest_label(unreadable, it->link);

        warning_place(
            warnings_add(
                catalog->warnings, WARNING_UNREADABLE_FRAMES,
                "%s: the probe cannot read %s, %.0f%% of its bytes (%s), so they "
                "are in no report; mirror the traffic %s%s",
                feed_describe(catalog, &(struct feed_key){SOURCE_PROBE, it->link, NAME_NONE}, name),
                bytes_format((double)it->bytes, amount),
                100 * (double)it->bytes / (double)MAX_OF(it->all_bytes, it->bytes), label,
                strcmp(label, "MACsec") ? "where it is plain IP over Ethernet"
                                        : "before it is encrypted",
                it->lacks_direction ? ", or set router_mac to see which way they go" : ""),
            it->link, it->span);
    }
}
