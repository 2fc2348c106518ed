#include "probe/capture/link_spools.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/log.h"
#include "common/memory.h"

static int write_to_link(void *context, const struct batch_header *header, const void *frames,
                         size_t size, struct error *err)
{
    const struct link_spools *spools = context;
    const struct batch_sink sink = spool_sink(spools->spools[header->link ? header->link - 1 : 0]);

    return sink.write(sink.context, header, frames, size, err);
}

struct receiver *link_spools_start(struct link_spools *spools, struct capture_run *capture,
                                   int64_t started_ns, struct error *err)
{
    const struct command_line *line = capture->line;
    struct receiver *receiver = NULL;
    size_t count;
    const char **links = receiver_choose_links(&capture->settings, started_ns, &count, err);

    *spools = (struct link_spools){memory_alloc(count, sizeof(void *)), 0};
    for (struct spool *spool; spools->count < count; spools->spools[spools->count++] = spool) {
        char *label =
            memory_printf("%s-" EXPORT_POINT, links[spools->count] ?: capture->settings.source);

        spool = spool_open(line->out, label, started_ns ? SPOOL_LIVE : SPOOL_REPLAY, err);
        free(label);
        if (!spool)
            break;
        spool_limit(spool, line->spool_bytes ?: SPOOL_BYTES_DEFAULT_FOR_PROBES);
    }
    if (links && spools->count == count)
        receiver = receiver_new(
            &capture->settings, links, count, started_ns,
            spool_metrics_sink(capture->metrics, (struct batch_sink){write_to_link, spools}), err);
    free(links);
    if (!receiver)
        link_spools_finish(spools, NULL, 0, &(struct error){0});
    return receiver;
}

int link_spools_finish(struct link_spools *spools, struct receiver *receiver, int64_t now_ns,
                       struct error *err)
{
    int result = 0;

    if (receiver) {
        const struct receiver_totals totals = receiver_totals(receiver);

        log_info("read %" PRIu64 " records in %" PRIu64 " datagrams, and ignored %" PRIu64
                 " datagrams of other senders",
                 totals.records, totals.datagrams, totals.ignored);
        result = receiver_finish(receiver, now_ns, err);
    }
    for (size_t i = 0; i < spools->count; i++)
        if (spool_close(spools->spools[i], err) < 0)
            result = -1;
    free(spools->spools);
    *spools = (struct link_spools){0};
    return result;
}
