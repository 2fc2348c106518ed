#include "decoder/join/export_losses.h"

#include <inttypes.h>

#include "common/text.h"

void export_losses_warn(const struct catalog *catalog, const struct feed *feed,
                        const struct export_loss *loss, struct span extent, const char *when)
{
    static const char *const causes[EXPORT_LOSS_KIND_COUNT] = {
        [EXPORT_MISSED_DATAGRAMS] = "datagrams missing from the sequence",
        [EXPORT_MISSED_RECORDS] = "records missing from the sequence",
        [EXPORT_DROPPED_SAMPLES] = "samples dropped by the router",
        [EXPORT_SOCKET_DROPS] = "datagrams dropped by the receiver's socket",
        [EXPORT_UNKNOWN_SETS] = "sets without a template",
        [EXPORT_BAD_DATAGRAMS] = "datagrams cut or malformed",
    };
    const uint64_t unscaled = loss->counts[EXPORT_UNSCALED_PACKETS];
    char name[FEED_TEXT_SIZE], list[512] = "", item[96];

    feed_describe(catalog, &feed->key, name);
    for (int kind = 0; kind < EXPORT_LOSS_KIND_COUNT; kind++) {
        if (!causes[kind] || !loss->counts[kind])
            continue;
        snprintf(item, sizeof item, "%s: %" PRIu64, causes[kind], loss->counts[kind]);
        text_list_add(list, sizeof list, item);
    }
    if (!*list && !unscaled && loss->counts[EXPORT_SHORT_INTERVALS])
        text_list_add(list, sizeof list, "due later, but perhaps of this time");
    if (*list)
        warning_place(warnings_add(catalog->warnings, WARNING_LOST_EXPORTS,
                                   "%s: some of the router's exports were lost (%s) %s", name, list,
                                   when),
                      feed->key.name, extent);
    if (unscaled)
        warning_place(warnings_add(catalog->warnings, WARNING_UNKNOWN_SAMPLING_RATE,
                                   "%s: the router samples but has not said at what rate, so "
                                   "%" PRIu64 " packets count as one each %s; set the link's "
                                   "exporter_sampling_rate",
                                   name, unscaled, when),
                      feed->key.name, extent);
}
