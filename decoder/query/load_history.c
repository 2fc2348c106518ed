#include "decoder/query/load_history.h"

#include <stdlib.h>

#include "decoder/query/counters.h"

#define STEP_WITHOUT_PROBES_NS (10 * NS_PER_SECOND)

static void on_fact(void *context, enum fact_kind kind, const struct fact *fact)
{
    struct load_history *history = context;
    const bool by_hour =
        span_set_overlap(&history->traffic->catalog->hours_only, share_period(&fact->share));
    struct loads *loads = &history->loads[by_hour ? BY_HOUR : BY_INTERVAL];

    if (kind == FACT_LOAD && !history->only_warns)
        loads_add(loads, &fact->share, 1);
    else if (kind == FACT_TALLY && fact->part == PART_COPIED)
        loads_add_copies(loads, fact);
}

static int scan_loads(struct load_history *history, struct span range, bool quiet,
                      struct error *err)
{
    const struct scan scan = {
        .range = range,
        .wanted = WANT(FACT_LOAD),
        .scope = SCOPE_EACH_LINK,
        .step_ns = history->loads[BY_INTERVAL].step_ns,
        .takes_hours = true,
        .wants_counters = true,
        .quiet = quiet,
        .facts = on_fact,
        .links_of = history->query,
        .context = history,
    };

    return history->traffic->scan(history->traffic, &scan, err);
}

static int read_first(struct load_history *history, const struct traffic *traffic,
                      const struct query *query, struct span range, bool quiet, struct error *err)
{
    const struct catalog *catalog = traffic->catalog;

    *history = (struct load_history){.traffic = traffic, .query = query};
    if (traffic_describe(traffic, &range, quiet, err) < 0)
        return -1;

    const int64_t step_ns = catalog->slot_ns ?: STEP_WITHOUT_PROBES_NS;

    loads_init(&history->loads[BY_INTERVAL], catalog, step_ns);
    loads_init(&history->loads[BY_HOUR], catalog, NS_PER_HOUR);
    history->loads[BY_HOUR].least_ns = history->loads[BY_INTERVAL].least_ns;
    range.start_ns = time_floor(range.start_ns, step_ns);
    history->range = history->warned = range;
    return scan_loads(history, range, quiet, err);
}

int load_history_read(struct load_history *history, const struct traffic *traffic,
                      const struct query *query, struct span range, struct error *err)
{
    return read_first(history, traffic, query, range, false, err);
}

int load_history_read_quietly(struct load_history *history, const struct traffic *traffic,
                              const struct query *query, struct span range, struct error *err)
{
    const struct warnings heard = warnings_set_aside(traffic->catalog->warnings);
    const int result = read_first(history, traffic, query, range, true, err);

    warnings_put_back(traffic->catalog->warnings, heard);
    return result;
}

int load_history_extend(struct load_history *history, int64_t end_ns, struct error *err)
{
    struct catalog *catalog = history->traffic->catalog;
    struct span more = {history->range.end_ns, MIN_OF(time_ceil(end_ns, NS_PER_MINUTE), TIME_MAX)};

    if (!span_length(more))
        return 0;

    /* Even a quiet scan says what a store lacks. */
    const struct warnings heard = warnings_set_aside(catalog->warnings);
    int result = traffic_describe(history->traffic, &more, true, err);

    more.start_ns = history->range.end_ns;
    history->range.end_ns = more.end_ns;
    if (result == 0)
        result = scan_loads(history, more, true, err);
    warnings_put_back(catalog->warnings, heard);
    return result;
}

int load_history_warn(struct load_history *history, int64_t end_ns, struct error *err)
{
    const struct catalog *catalog = history->traffic->catalog;
    const struct span more = {time_ceil(history->warned.end_ns, history->loads->step_ns), end_ns};

    history->warned.end_ns = MAX_OF(history->warned.end_ns, end_ns);
    for (size_t i = 0; i < catalog->counter_count;) {
        const name_id link = catalog->counters[i].link;

        if (query_matches_link(history->query, link))
            free(counter_steps_find(catalog, link, history->warned).items);
        i = counters_seek(catalog, link + 1, INT64_MIN);
    }
    if (!span_length(more))
        return 0;
    history->only_warns = true;
    return scan_loads(history, more, false, err);
}

static void divide_time(struct load_history *history)
{
    const struct span_set *hours = &history->traffic->catalog->hours_only;
    struct span_set *fine = &history->loads[BY_INTERVAL].left_out,
                    *coarse = &history->loads[BY_HOUR].left_out;

    /* No loads are read outside the range, which must not look like an idle link. */
    span_set_add(fine, ALL_TIME);
    span_set_remove(fine, span_round_out(history->range, history->loads[BY_INTERVAL].step_ns));
    span_set_add(coarse, ALL_TIME);
    span_set_remove_all(coarse, hours);
    span_set_add_all(coarse, fine);
    span_set_add_all(fine, hours);
}

/* A mirror that shows frames twice would make a half-full link look full. */
static void read_copies(struct load_history *history)
{
    const struct catalog *catalog = history->traffic->catalog;
    struct span_set edges = {0};

    if (!catalog->warnings->of_kind[WARNING_DUPLICATE_FRAMES])
        return;
    edges_add_within_each(&edges, span_intersect(history->range, catalog->probed), NS_PER_HOUR);
    scan_aside(history->traffic, (struct scan){.range = history->range,
                                               .wanted = WANT(FACT_TALLY),
                                               .scope = SCOPE_EACH_LINK,
                                               .edges = &edges,
                                               .takes_hours = true,
                                               .skips_owners = true,
                                               .facts = on_fact,
                                               .links_of = history->query,
                                               .context = history});
    span_set_release(&edges);
}

void load_history_finish(struct load_history *history)
{
    const struct catalog *catalog = history->traffic->catalog;

    divide_time(history);
    for (size_t i = 0; i < LOAD_RESOLUTIONS; i++)
        loads_reopen(&history->loads[i]);
    read_copies(history);
    for (struct loads *loads = history->loads; loads < history->loads + LOAD_RESOLUTIONS; loads++) {
        if (loads != history->loads && !catalog->hours_only.count)
            break;
        for (size_t i = 0; i < catalog->counter_count;) {
            const name_id link = catalog->counters[i].link;

            if (query_matches_link(history->query, link))
                loads_add_switch(loads, link, history->range);
            i = counters_seek(catalog, link + 1, INT64_MIN);
        }
        loads_finish(loads);
    }
}

void load_history_release(struct load_history *history)
{
    loads_release(&history->loads[BY_INTERVAL]);
    loads_release(&history->loads[BY_HOUR]);
}
