/* What a receiver of routers' exports knows that it missed, or could not scale. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum export_loss_kind {
    EXPORT_MISSED_DATAGRAMS, /* by the sequence numbers of sFlow and NetFlow 9 */
    EXPORT_MISSED_RECORDS,   /* by those of NetFlow 5 and IPFIX */
    EXPORT_DROPPED_SAMPLES,  /* the sFlow agent says that it could not send them */
    EXPORT_SOCKET_DROPS,     /* datagrams, of any sender, that found our socket full */
    EXPORT_UNKNOWN_SETS,     /* their template did not come */
    EXPORT_BAD_DATAGRAMS,    /* cut or malformed; what preceded the fault was counted */
    EXPORT_UNSCALED_PACKETS, /* sampled at a rate that is unknown, and counted as one each */
    EXPORT_SHORT_INTERVALS,  /* what another batch counts as lost may be of this one's time */
    EXPORT_LOSS_KIND_COUNT,
};

struct export_loss {
    uint64_t counts[EXPORT_LOSS_KIND_COUNT];
};

/* As in the schema, in dumps and in metrics. */
static inline const char *export_loss_name(enum export_loss_kind kind)
{
    static const char *const names[EXPORT_LOSS_KIND_COUNT] = {
        "missed_datagrams", "missed_records", "dropped_samples",  "socket_drops",
        "unknown_sets",     "bad_datagrams",  "unscaled_packets", "short_intervals",
    };

    return names[kind];
}

static inline void export_loss_add(struct export_loss *sum, const struct export_loss *part)
{
    for (int kind = 0; kind < EXPORT_LOSS_KIND_COUNT; kind++)
        sum->counts[kind] += part->counts[kind];
}

static inline bool export_loss_any(const struct export_loss *loss)
{
    for (int kind = 0; kind < EXPORT_LOSS_KIND_COUNT; kind++)
        if (loss->counts[kind])
            return true;
    return false;
}
