#include "decoder/store/upkeep.h"

#include "decoder/store/read.h"
#include "decoder/store/writer.h"

/* A period is summed once it has been over for this long. */
#define SETTLED_NS (2 * NS_PER_MINUTE)
#define BUDGET_NS (2 * NS_PER_SECOND)

/* A revision is chosen before its write, and maybe by another machine's clock. */
#define REVISION_LAG_NS NS_PER_MINUTE
#define REVIEW_EVERY_NS NS_PER_HOUR

/* A sweep rewrites much, so it is rare. It also leaves readers this long to finish. */
#define SWEEP_EVERY_NS (10 * NS_PER_MINUTE)

struct hour_age {
    int64_t start_ns;
    int64_t written_ns; /* its latest minute */
    int64_t state;      /* of its least expired one */
};

struct summing {
    struct store *store;
    const struct span_set *pending;
    int64_t settled_ns, deadline_ns;
    struct commit_list commits; /* of the day */
    bool unfinished;
};

/* Summing */

static void add_row(void *rollup, struct fact *fact)
{
    rollup_add(rollup, fact);
}

/* Gives 1 if the shorter periods do not have that shape for all the time. */
static int sum_shape(const struct summing *summing, struct commit_list periods, enum shape shape,
                     struct rollup *rows, struct names *names, struct error *err)
{
    const enum unit unit = (enum unit)periods.items->unit;
    const column_set kept = tier_columns(unit, shape);
    const struct plan_need need = {shape_fact_kind(shape), kept, .longest_ns = unit_ns(unit) - 1};
    const struct commit_list minutes = commits_within(&summing->commits, UNIT_MINUTE, ALL_TIME);
    struct span_set wanted = {0};
    struct plan plan = {0};
    bool lacking = false;

    for (size_t i = 0; i < periods.count; i++)
        span_set_add(&wanted, commit_span(&periods.items[i]));
    plan_add(&plan, &summing->commits, &need, &wanted);
    for (const struct commit *it = minutes.items; it < minutes.items + minutes.count; it++)
        lacking |= it->state != COMMIT_GONE && span_set_overlap(&wanted, commit_span(it));

    const struct row_request request = {.columns = kept,
                                        .range = ALL_TIME,
                                        .step_ns = unit_ns(unit),
                                        .names = names,
                                        .row = add_row,
                                        .context = rows};
    const int result = lacking ? 1 : store_read_plan(summing->store, &plan, request, err);

    plan_release(&plan);
    span_set_release(&wanted);
    return result;
}

static int sum_periods(const struct summing *summing, struct commit_list periods, struct error *err)
{
    const enum unit unit = (enum unit)periods.items->unit;
    const int64_t version = commits_next_revision(&summing->commits);
    struct rollup rows[SHAPE_COUNT];
    struct names *names = names_new();
    shape_set shapes = 0;
    int result = 0;

    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
        rollup_init(&rows[shape], tier_columns(unit, shape), unit_ns(unit));
        if (result < 0 || !(unit_shapes(unit) & SHAPE(shape)))
            continue;
        result = sum_shape(summing, periods, shape, &rows[shape], names, err);
        shapes |= result == 0 ? SHAPE(shape) : 0;
    }
    for (struct commit *it = periods.items; it < periods.items + periods.count; it++) {
        it->version = it->revision = version;
        it->shapes = shapes;
    }
    if (result >= 0)
        result = store_write_rows(summing->store, periods, rows, NULL, names, err);
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++)
        rollup_release(&rows[shape]);
    names_free(names);
    return result;
}

static bool is_stale(const struct commit_list *commits, enum unit unit, struct span period)
{
    const struct commit_list minutes = commits_within(commits, UNIT_MINUTE, period);
    const struct commit_list summed = commits_within(commits, unit, period);
    bool has_rows = false;

    if (unit != UNIT_DAY && commits_have_expired(minutes))
        return false;
    for (size_t i = 0; i < minutes.count; i++)
        has_rows |= minutes.items[i].state != COMMIT_GONE && commit_has_rows(&minutes.items[i]);
    if (!summed.count || summed.items->state != COMMIT_WHOLE)
        return has_rows;
    return summed.items->source != commits_source(minutes);
}

/* Those of one hour go in one write. Gives 1 if it wrote. */
static int sum_stale(struct summing *summing, enum unit unit, struct span within, struct error *err)
{
    struct commit periods[NS_PER_HOUR / (5 * NS_PER_MINUTE)];
    size_t count = 0;

    for (int64_t at_ns = within.start_ns; at_ns < within.end_ns; at_ns += unit_ns(unit)) {
        const struct span period = {at_ns, at_ns + unit_ns(unit)};

        if (!is_stale(&summing->commits, unit, period))
            continue;
        if (period.end_ns > summing->settled_ns || time_monotonic() > summing->deadline_ns ||
            span_set_overlap(summing->pending, period))
            summing->unfinished = true;
        else
            periods[count++] = (struct commit){
                unit, at_ns / NS_PER_SECOND,
                .source = commits_source(commits_within(&summing->commits, UNIT_MINUTE, period))};
    }
    if (!count)
        return 0;
    return sum_periods(summing, (struct commit_list){periods, count}, err) < 0 ? -1 : 1;
}

static void note_ages(struct store *store, const struct commit_list *commits, struct span day)
{
    for (int64_t at_ns = day.start_ns; at_ns < day.end_ns; at_ns += NS_PER_HOUR) {
        const struct commit_list minutes =
            commits_within(commits, UNIT_MINUTE, (struct span){at_ns, at_ns + NS_PER_HOUR});
        struct hour_age age = {at_ns, 0, COMMIT_GONE};

        for (size_t i = 0; i < minutes.count; i++) {
            age.written_ns = MAX_OF(age.written_ns, minutes.items[i].version);
            age.state = MIN_OF(age.state, minutes.items[i].state);
        }
        if (age.state != COMMIT_GONE || map_find(&store->hour_ages, &at_ns))
            *(struct hour_age *)map_obtain(&store->hour_ages, &at_ns) = age;
    }
}

static int sum_day(struct summing *summing, struct span day, struct error *err)
{
    static const enum unit shortest_first[] = {UNIT_FIVE_MINUTES, UNIT_HOUR, UNIT_DAY};
    struct store *store = summing->store;
    bool wrote = true;
    int result = 0;

    summing->unfinished = false;
    for (size_t i = 0; result >= 0 && i < COUNT_OF(shortest_first); i++) {
        const enum unit unit = shortest_first[i];
        const int64_t step_ns = MAX_OF(unit_ns(unit), NS_PER_HOUR);

        if (wrote) {
            free(summing->commits.items);
            result = store->ops->read_commits(store, day, &summing->commits, err);
            wrote = false;
        }
        for (int64_t end_ns = day.end_ns; result >= 0 && end_ns > day.start_ns; end_ns -= step_ns)
            wrote |= (result = sum_stale(summing, unit, (struct span){end_ns - step_ns, end_ns},
                                         err)) > 0;
    }
    if (result >= 0)
        note_ages(store, &summing->commits, day);
    if (result >= 0 && !summing->unfinished)
        span_set_remove(&store->unchecked, day);
    return result < 0 ? -1 : 0;
}

/* The latest first, of those that have changed since `since_ns` or were left unfinished. */
static int sum_days(struct summing *summing, int64_t since_ns, struct error *err)
{
    struct store *store = summing->store;
    struct span_set hours = {0}, days = {0};
    int result = store->ops->read_revised(store, since_ns, &hours, err);

    if (!store->hour_ages.item_size)
        store->hour_ages = MAP_OF(struct hour_age, start_ns);
    for (size_t i = 0; i < hours.count; i++)
        span_set_add(&store->unchecked, span_round_out(hours.spans[i], NS_PER_DAY));
    span_set_add_all(&days, &store->unchecked);
    while (result == 0 && days.count && time_monotonic() < summing->deadline_ns) {
        const int64_t end_ns = span_set_hull(&days).end_ns;

        result = sum_day(summing, (struct span){end_ns - NS_PER_DAY, end_ns}, err);
        span_set_remove(&days, (struct span){end_ns - NS_PER_DAY, end_ns});
    }
    free(summing->commits.items);
    span_set_release(&hours);
    span_set_release(&days);
    return result;
}

/* Expiry */

/* An hour's minutes go together, and only once the hour has been summed from them. */
static int expire_hour(struct store *store, struct hour_age *age, enum commit_state state,
                       struct error *err)
{
    const struct span hour = {age->start_ns, age->start_ns + NS_PER_HOUR};
    struct commit_list list;
    size_t count = 0;
    int result = store->ops->read_commits(store, hour, &list, err);
    const int64_t revision = commits_next_revision(&list);
    bool is_due = result == 0 && !is_stale(&list, UNIT_HOUR, hour);

    for (size_t i = 0; i < list.count; i++)
        is_due &= list.items[i].unit != UNIT_MINUTE || list.items[i].version <= age->written_ns;
    for (struct commit *it = list.items; is_due && it < list.items + list.count; it++) {
        if (it->unit == UNIT_DAY || (it->unit == UNIT_HOUR && state != COMMIT_GONE))
            continue;
        it->state = MAX_OF(it->state, (int64_t)state);
        it->revision = revision;
        list.items[count++] = *it;
    }
    if (count)
        result =
            store->ops->write(store, &(struct store_write){.commits = {list.items, count}}, err);
    if (count && result == 0) {
        age->state = state;
        span_set_add(&store->unchecked, span_round_out(hour, NS_PER_DAY));
    }
    free(list.items);
    return result;
}

static int expire(struct store *store, const struct store_upkeep *upkeep, struct error *err)
{
    const int64_t deadline_ns = time_monotonic() + BUDGET_NS;
    const int64_t keep_minutes_ns = upkeep->config->keep_minutes_ns;
    const int64_t keep_hours_ns = MAX_OF(upkeep->config->keep_hours_ns, keep_minutes_ns);
    int result = 0;

    for (size_t i = 0; result == 0 && i < store->hour_ages.count; i++) {
        struct hour_age *age = map_item(&store->hour_ages, i);
        const int64_t age_ns = upkeep->now_ns - age->written_ns;
        const enum commit_state due = age_ns > keep_hours_ns     ? COMMIT_GONE
                                      : age_ns > keep_minutes_ns ? COMMIT_NOTES_ONLY
                                                                 : COMMIT_WHOLE;

        if (age->state < due && time_monotonic() < deadline_ns &&
            !span_set_overlap(upkeep->held,
                              (struct span){age->start_ns, age->start_ns + NS_PER_HOUR}))
            result = expire_hour(store, age, due, err);
    }
    return result;
}

static int sweep(struct store *store, int64_t every_ns, struct error *err)
{
    const int64_t until_ns = time_now() - every_ns;

    if (!store->ops->sweep || time_monotonic() < store->next_sweep_ns)
        return 0;

    /* After a start it takes up from a while before, and leaves older rows to their expiry. */
    if (!store->swept_until_ns)
        store->swept_until_ns = until_ns - NS_PER_DAY;
    if (store->ops->sweep(store, (struct span){store->swept_until_ns, until_ns}, err) < 0)
        return -1;
    store->swept_until_ns = until_ns - REVIEW_EVERY_NS;
    store->next_sweep_ns = time_monotonic() + every_ns;
    return 0;
}

int store_keep_up(struct store *store, const struct store_upkeep *upkeep, struct error *err)
{
    const bool reviews = time_monotonic() >= store->next_review_ns;
    const int64_t now_ns = time_now();
    struct summing summing = {store, upkeep->pending, now_ns - SETTLED_NS,
                              .deadline_ns = time_monotonic() + BUDGET_NS};
    const int summed = sum_days(
        &summing, reviews ? 0 : MIN_OF(store->seen_until_ns, now_ns) - REVISION_LAG_NS, err);

    if (summed == 0) {
        store->seen_until_ns = now_ns;
        store->next_review_ns =
            reviews ? time_monotonic() + REVIEW_EVERY_NS : store->next_review_ns;
    }

    /* Even if the sums failed: a full disk may be the cause. */
    if (expire(store, upkeep, err) < 0 || summed < 0)
        return -1;
    return sweep(store, MIN_OF(SWEEP_EVERY_NS, upkeep->config->keep_minutes_ns), err);
}

int store_tidy(struct store *store, int64_t since_ns, struct error *err)
{
    struct summing summing = {store, &(struct span_set){0}, TIME_MAX, .deadline_ns = INT64_MAX};

    if (sum_days(&summing, since_ns, err) < 0)
        return -1;
    return store->ops->sweep ? store->ops->sweep(store, (struct span){since_ns, TIME_MAX}, err) : 0;
}
