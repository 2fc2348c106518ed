#include "decoder/store/plan.h"

struct planner {
    const struct commit_list *commits;
    const struct plan_need *need;
    shape_set whole[UNIT_COUNT]; /* those that serve for a whole period */
    shape_set of_intervals;      /* those that serve for any part of a minute */
};

struct plan_need plan_need_of_scan(const struct scan *scan, enum fact_kind kind)
{
    const column_set time = SHARE_COLUMN(time_ns);

    return (struct plan_need){
        .kind = kind,
        .columns = kind == FACT_SHARE ? scan->needed & ~time : 0,
        .by_time = kind == FACT_LOAD || (kind == FACT_SHARE && scan->needed & time),
        .step_ns = scan->step_ns,
        .edges =
            kind == FACT_TALLY || kind == FACT_MOVER || kind == FACT_SHARE ? scan->edges : NULL,
        .longest_ns = TIME_MAX,
    };
}

/* But for unreadable frames a load is a sum of shares, so where none is kept any shares serve. */
static bool shape_serves(enum shape shape, const struct plan_need *need)
{
    const enum fact_kind kind = shape_fact_kind(shape);

    return (kind == need->kind || (kind == FACT_SHARE && need->kind == FACT_LOAD)) &&
           !(need->columns & ~shape_columns(shape));
}

static struct planner planner_make(const struct commit_list *commits, const struct plan_need *need)
{
    struct planner planner = {.commits = commits, .need = need};

    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
        if (!shape_serves(shape, need))
            continue;
        if (tier_columns(UNIT_MINUTE, shape) & interval_columns())
            planner.of_intervals |= SHAPE(shape);
        for (enum unit unit = 0; unit < UNIT_COUNT; unit++)
            if (!need->by_time || (need->step_ns && need->step_ns % unit_ns(unit) == 0))
                planner.whole[unit] |= SHAPE(shape);
    }
    return planner;
}

/* Whether the rows of a period longer than a minute stand for its minutes. */
static bool commit_is_fresh(const struct commit_list *commits, const struct commit *commit)
{
    const struct commit_list minutes = commits_within(commits, UNIT_MINUTE, commit_span(commit));

    /* An hour that has lost minutes keeps the sum that it has, which is at least whole. */
    return commit->source == commits_source(minutes) ||
           (commit->unit == UNIT_HOUR && commits_have_expired(minutes));
}

bool commit_lacks_minutes(const struct commit_list *commits, const struct commit *hour)
{
    const struct commit_list minutes = commits_within(commits, UNIT_MINUTE, commit_span(hour));
    bool lacks = false;

    for (const struct commit *it = minutes.items; it < minutes.items + minutes.count; it++)
        lacks |= it->version > hour->version && it->rows[SHAPE_OWNERS];
    return lacks && hour->source != commits_source(minutes) && commits_have_expired(minutes);
}

static shape_set usable_shapes(const struct planner *planner, const struct commit *commit,
                               const struct span_set *wanted)
{
    const struct span span = commit_span(commit), inside = {span.start_ns + 1, span.end_ns};
    const bool whole = span_set_overlap(wanted, span) == span_length(span) &&
                       !(planner->need->edges && span_set_overlap(planner->need->edges, inside));
    shape_set shapes = whole ? planner->whole[commit->unit] : 0;

    if (commit->unit == UNIT_MINUTE)
        shapes |= planner->of_intervals;
    else if (shapes && !commit_is_fresh(planner->commits, commit))
        return 0;
    return commit->state == COMMIT_WHOLE ? shapes & (shape_set)commit->shapes : 0;
}

static void add_step(struct plan *plan, const struct commit *commit, shape_set shapes)
{
    if (shapes & SHAPE(SHAPE_LOADS))
        shapes = SHAPE(SHAPE_LOADS);

    enum shape best = (enum shape)__builtin_ctz(shapes);

    for (enum shape shape = best; shape < SHAPE_COUNT; shape++)
        if (shapes & SHAPE(shape) && commit->rows[shape] <= commit->rows[best])
            best = shape;
    if (!commit->rows[best])
        return;
    plan->steps =
        memory_reserve(plan->steps, &plan->capacity, plan->count + 1, sizeof *plan->steps);
    plan->steps[plan->count++] = (struct plan_step){commit, best};
    plan->rows += commit->rows[best];
}

/* A minute without traffic answers any question about traffic, whatever has become of it. */
static bool is_idle(const struct commit *commit, enum fact_kind kind)
{
    const bool has_traffic =
        commit->rows[SHAPE_DETAILS] || commit->rows[SHAPE_OWNERS] || commit->rows[SHAPE_LOADS];

    if (commit->unit != UNIT_MINUTE)
        return false;
    if (kind == FACT_TALLY || kind == FACT_HEALTH)
        return commit->shapes & SHAPE(SHAPE_TALLIES) && !commit_has_rows(commit);
    return !has_traffic;
}

static void plan_unit(struct plan *plan, const struct planner *planner, enum unit unit,
                      struct span_set *wanted)
{
    const struct commit_list list = commits_within(
        planner->commits, unit, span_round_out(span_set_hull(wanted), unit_ns(unit)));
    struct span_set taken = {0};

    for (size_t i = 0; unit_ns(unit) <= planner->need->longest_ns && i < list.count; i++) {
        const struct commit *commit = &list.items[i];

        if (!span_set_overlap(wanted, commit_span(commit)))
            continue;

        const shape_set shapes = usable_shapes(planner, commit, wanted);

        if (shapes)
            add_step(plan, commit, shapes);
        if (shapes || is_idle(commit, planner->need->kind))
            span_set_add(&taken, commit_span(commit));
    }
    span_set_remove_all(wanted, &taken);
    span_set_release(&taken);
}

void plan_add(struct plan *plan, const struct commit_list *commits, const struct plan_need *need,
              struct span_set *wanted)
{
    static const enum unit longest_first[] = {UNIT_DAY, UNIT_HOUR, UNIT_FIVE_MINUTES, UNIT_MINUTE};
    const struct planner planner = planner_make(commits, need);

    for (size_t i = 0; i < COUNT_OF(longest_first); i++)
        plan_unit(plan, &planner, longest_first[i], wanted);
}

void plan_add_hours(struct plan *plan, const struct commit_list *commits,
                    const struct plan_need *need, struct span_set *wanted)
{
    const struct plan_need coarse = {need->kind, need->columns, .longest_ns = NS_PER_HOUR};
    const struct planner planner = planner_make(commits, &coarse);

    plan_unit(plan, &planner, UNIT_HOUR, wanted);
}

void plan_remove_minutes(struct plan *plan, const struct span_set *hours)
{
    size_t kept = 0;

    for (size_t i = 0; i < plan->count; i++) {
        const struct plan_step step = plan->steps[i];
        const struct span span = commit_span(step.commit);

        if (span_length(span) < NS_PER_HOUR && span_set_overlap(hours, span))
            plan->rows -= step.commit->rows[step.shape];
        else
            plan->steps[kept++] = step;
    }
    plan->count = kept;
}

void plan_release(struct plan *plan)
{
    free(plan->steps);
    *plan = (struct plan){0};
}
