/* From a command's INPUT operands to its catalog, or to a data folder's rollups. */
#include <stdlib.h>

#include "decoder/cli/command.h"
#include "decoder/input/gather.h"
#include "decoder/join/join.h"
#include "decoder/store/clickhouse/clickhouse_store.h"
#include "decoder/store/traffic.h"

#define CAPTURE_INTERVAL_NS (10 * NS_PER_SECOND)

static bool fits_interval(const struct query *query, int64_t interval_ns)
{
    return query->range.start_ns % interval_ns == 0 && query->range.end_ns % interval_ns == 0 &&
           query->step_ns % interval_ns == 0;
}

/* A raw capture can be metered as finely as the question needs. */
static int64_t capture_interval(const struct invocation *invocation)
{
    static const int64_t choices_ns[] = {CAPTURE_INTERVAL_NS, 5 * NS_PER_SECOND, NS_PER_SECOND,
                                         100 * NS_PER_MS};

    if (invocation->interval_ns)
        return invocation->interval_ns;
    for (size_t i = 0; i < COUNT_OF(choices_ns); i++)
        if (fits_interval(&invocation->query, choices_ns[i]))
            return choices_ns[i];
    return CAPTURE_INTERVAL_NS;
}

static struct view *open_view(struct invocation *invocation, const char *folder, struct error *err)
{
    struct view *view = view_open(
        &(struct view_request){
            .folder = folder,
            .config = invocation->config,
            .names = invocation->names,
            .warnings = &invocation->warnings,
            .range = invocation->query.range,
            .up_to_the_minute = true,
        },
        err);

    invocation->views =
        memory_resize(invocation->views, invocation->view_count + 1, sizeof(void *));
    return invocation->views[invocation->view_count++] = view;
}

static int read_rollups(struct invocation *invocation, struct error *err)
{
    struct view *view = open_view(invocation, invocation->operands.items[0], err);
    const struct traffic *traffic = view ? view_traffic(view, err) : NULL;

    if (traffic)
        invocation->traffic = *traffic;
    return traffic ? 0 : -1;
}

static int read_store(struct invocation *invocation, const struct command *command,
                      struct error *err)
{
    if (!(command->traits & USES_ROLLUPS) || invocation->operands.count > 1)
        return error_set(err, "a ClickHouse URL must be the only INPUT, of report, why, slow, "
                              "ledger, chargeback or review; the rest need batches");
    if (store_url_parse(invocation->operands.items[0], &invocation->store_url, err) < 0 ||
        !(invocation->store =
              clickhouse_store_open(&invocation->store_url, invocation->config, false, err)))
        return -1;
    invocation->catalog = catalog_new(invocation->config, invocation->names, &invocation->warnings);
    invocation->traffic = traffic_of_store(invocation->store, invocation->catalog);
    return 0;
}

static int add_data_folder(struct invocation *invocation, const struct command *command,
                           const char *folder, struct error *err)
{
    struct view *view = open_view(invocation, folder, err);
    struct span range = invocation->query.range;

    if (!view)
        return -1;
    if (invocation->latest_ns)
        range.start_ns = MAX_OF(range.start_ns, MIN_OF(view_extent(view).end_ns, range.end_ns) -
                                                    invocation->latest_ns);
    range.start_ns = MAX_OF(range.start_ns - command->lookback_ns, 0);
    range.end_ns += MIN_OF(command->lookahead_ns, TIME_MAX - range.end_ns);
    return view_add_to_catalog(view, invocation->catalog, range, err);
}

static int read_catalog(struct invocation *invocation, const struct command *command,
                        struct error *err)
{
    const char **others = memory_alloc(invocation->operands.count, sizeof *others);
    struct inputs inputs = {
        .operands = others,
        .link = invocation->link,
        .interval_ns = capture_interval(invocation),
        .local_time = {local_time_parse, invocation->zone},
        .written_since_ns = invocation->written_since_ns,
    };
    int result = 0;

    invocation->catalog = catalog_new(invocation->config, invocation->names, &invocation->warnings);
    for (size_t i = 0; i < invocation->operands.count && result == 0; i++) {
        if (view_recognise(invocation->operands.items[i]))
            result = add_data_folder(invocation, command, invocation->operands.items[i], err);
        else
            others[inputs.count++] = invocation->operands.items[i];
    }
    if (result == 0)
        result = gather_inputs(invocation->catalog, &inputs, err);
    free(others);
    if (result < 0 || catalog_settle(invocation->catalog, err) < 0)
        return -1;
    invocation->traffic = traffic_of_catalog(invocation->catalog);
    warn_of_unaligned_times(invocation->catalog, invocation->query.range,
                            invocation->query.step_ns);
    return 0;
}

int invocation_read_inputs(struct invocation *invocation, const struct command *command,
                           struct error *err)
{
    invocation_close_inputs(invocation);
    for (size_t i = 0; i < invocation->operands.count; i++)
        if (store_url_recognise(invocation->operands.items[i]))
            return read_store(invocation, command, err);
    if (command->traits & USES_ROLLUPS && invocation->operands.count == 1 &&
        view_recognise(invocation->operands.items[0]))
        return read_rollups(invocation, err);
    return read_catalog(invocation, command, err);
}

void invocation_close_inputs(struct invocation *invocation)
{
    catalog_free(invocation->catalog);
    invocation->catalog = NULL;
    store_close(invocation->store);
    invocation->store = NULL;
    store_url_release(&invocation->store_url);
    while (invocation->view_count)
        view_close(invocation->views[--invocation->view_count]);
    free(invocation->views);
    invocation->views = NULL;
}
