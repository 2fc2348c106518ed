/*
 * mkhistory DATA_FOLDER DAYS: repeats the minutes that a stopped collector has stored in SQLite
 * back in time, so that questions about a month can be measured without a month of joins.
 *
 * The stored minutes must start on the hour and divide it. Each tier gets as many rows as a real
 * history would give it, but for one saving. Of minutes and intervals, a long question reads only
 * loads and tallies, except at its ends. So the other tiers of those are written for two hours
 * alone: the first, and the one a day before the stored minutes.
 */
#include <stdio.h>

#include "common/units.h"
#include "decoder/store/read.h"
#include "decoder/store/sqlite/sqlite_store.h"
#include "decoder/store/writer.h"

/* What is repeated: for each unit, the rows of the stored minutes, summed to it. */
struct model {
    struct store *store;
    struct names *names;
    struct span span;
    struct rollup rows[UNIT_COUNT][SHAPE_COUNT];
    struct notes notes;
};

static void require(int result, const struct error *err)
{
    if (result >= 0)
        return;
    fprintf(stderr, "mkhistory: %s\n", err->message);
    exit(EXIT_FAILURE);
}

static int64_t step_of(enum unit unit, enum shape shape)
{
    return tier_columns(unit, shape) & interval_columns() ? 0 : unit_ns(unit);
}

struct reading {
    struct model *model;
    enum shape shape;
};

static void on_row(void *context, struct fact *fact)
{
    const struct reading *reading = context;

    for (enum unit unit = 0; unit < UNIT_COUNT; unit++)
        if (unit_shapes(unit) & SHAPE(reading->shape))
            rollup_add(&reading->model->rows[unit][reading->shape], fact);
}

static void read_model(struct model *model, struct error *err)
{
    struct commit_list commits;

    require(model->store->ops->read_commits(model->store, ALL_TIME, &commits, err), err);

    const struct commit_list minutes = commits_within(&commits, UNIT_MINUTE, ALL_TIME);

    for (enum shape shape = SHAPE_DETAILS; shape < SHAPE_COUNT; shape++) {
        struct plan plan = {memory_alloc(minutes.count, sizeof *plan.steps), 0, 0, 0};

        for (enum unit unit = 0; unit < UNIT_COUNT; unit++)
            rollup_init(&model->rows[unit][shape], tier_columns(unit, shape),
                        unit == UNIT_MINUTE ? step_of(unit, shape) : NS_PER_DAY);
        for (const struct commit *it = minutes.items; it < minutes.items + minutes.count; it++) {
            if (it->rows[shape])
                plan.steps[plan.count++] = (struct plan_step){it, shape};
            if (it->rows[SHAPE_DETAILS])
                model->span = span_hull(model->span, commit_span(it));
        }
        require(store_read_plan(model->store, &plan,
                                (struct row_request){.columns = ~(column_set)0,
                                                     .range = ALL_TIME,
                                                     .names = model->names,
                                                     .row = on_row,
                                                     .context = &(struct reading){model, shape}},
                                err),
                err);
        plan_release(&plan);
    }
    if (!span_length(model->span) || model->span.start_ns % NS_PER_HOUR ||
        NS_PER_HOUR % span_length(model->span))
        require(error_set(err, "the stored minutes must start on the hour and divide it"), err);
    require(model->store->ops->read_notes(model->store, NOTE_COVERAGE, model->span, &commits,
                                          model->names, &model->notes, err),
            err);
    free(commits.items);
}

static void scale(struct fact *fact, column_set measures, double factor)
{
    FOR_EACH_COLUMN (column, measures) {
        void *value = (char *)fact + column->offset;

        if (column->type == COLUMN_REAL)
            *(double *)value *= factor;
        else if (column->merge == MERGE_SUM)
            *(uint64_t *)value = (uint64_t)((double)*(uint64_t *)value * factor);
    }
}

static void repeat(const struct model *model, enum unit unit, enum shape shape, struct span span,
                   struct rollup *into)
{
    const int64_t every_ns = unit == UNIT_MINUTE ? span_length(model->span) : unit_ns(unit);
    const struct rollup *rows = &model->rows[unit][shape];
    const column_set measures = measure_columns() & tier_columns(unit, shape);
    struct fact fact = fact_of_interval(NAME_NONE, 0);

    for (int64_t at_ns = span.start_ns; at_ns < span.end_ns; at_ns += every_ns) {
        for (size_t i = 0; i < rows->rows.count; i++) {
            const int64_t shift_ns = at_ns - model->span.start_ns;

            rollup_get(rows, i, &fact);
            fact.share.time_ns = unit == UNIT_MINUTE ? fact.share.time_ns + shift_ns : at_ns;
            fact.share.active.start_ns += shift_ns;
            fact.share.active.end_ns += shift_ns;
            if (unit != UNIT_MINUTE)
                scale(&fact, measures, (double)every_ns / (double)span_length(model->span));
            rollup_add(into, &fact);
        }
    }
}

/* Every minute has the same version, so a longer period's source is a multiple of it. */
static void write_periods(const struct model *model, enum unit unit, shape_set shapes,
                          struct span span, int64_t version, struct error *err)
{
    struct commit_list commits = {.count = (size_t)(span_length(span) / unit_ns(unit))};
    const uint64_t minutes = unit == UNIT_MINUTE ? 0 : (uint64_t)(unit_ns(unit) / NS_PER_MINUTE);
    struct rollup rows[SHAPE_COUNT] = {0};

    shapes &= unit_shapes(unit) & model->store->ops->shapes;
    commits.items = memory_alloc(commits.count, sizeof *commits.items);
    for (size_t i = 0; i < commits.count; i++)
        commits.items[i] = (struct commit){
            unit,         (span.start_ns + (int64_t)i * unit_ns(unit)) / NS_PER_SECOND,
            version,      version,
            COMMIT_WHOLE, minutes * (uint64_t)version,
            shapes,       {0}};
    for (enum shape shape = SHAPE_DETAILS; shape < SHAPE_COUNT; shape++) {
        rollup_init(&rows[shape], tier_columns(unit, shape), step_of(unit, shape));
        if (shapes & SHAPE(shape))
            repeat(model, unit, shape, span, &rows[shape]);
    }
    for (size_t i = 0; i < model->notes.count; i++)
        model->notes.items[i].span = span;
    require(store_write_rows(model->store, commits, rows,
                             unit == UNIT_MINUTE ? &model->notes : NULL, model->names, err),
            err);
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++)
        rollup_release(&rows[shape]);
    free(commits.items);
}

int main(int argc, char **argv)
{
    const shape_set small = SHAPE(SHAPE_LOADS) | SHAPE(SHAPE_TALLIES), all = ~0U;
    const int64_t version = time_now();
    struct model model = {.names = names_new()};
    struct error err = {"usage: mkhistory DATA_FOLDER DAYS"};
    uint64_t days = 0;

    require(argc == 3 ? number_parse(argv[2], 1, 1000, &days, &err) : -1, &err);
    model.store = sqlite_store_open(argv[1], true, &err);
    require(model.store ? 0 : -1, &err);
    read_model(&model, &err);

    const int64_t end_ns = model.span.start_ns, first_ns = end_ns - (int64_t)days * NS_PER_DAY;

    for (int64_t at_ns = first_ns; at_ns < end_ns; at_ns += NS_PER_HOUR) {
        const struct span hour = {at_ns, at_ns + NS_PER_HOUR};

        /* A range that ends with the stored minutes starts within one of these. */
        const bool is_edge = at_ns == first_ns || at_ns == end_ns - NS_PER_DAY;

        write_periods(&model, UNIT_MINUTE, is_edge ? all : small, hour, version, &err);
        write_periods(&model, UNIT_FIVE_MINUTES, all, hour, version, &err);
        write_periods(&model, UNIT_HOUR, all, hour, version, &err);
        if (at_ns % NS_PER_DAY == 0 && at_ns + NS_PER_DAY <= end_ns)
            write_periods(&model, UNIT_DAY, all, (struct span){at_ns, at_ns + NS_PER_DAY}, version,
                          &err);
    }
    store_close(model.store);
    return EXIT_SUCCESS;
}
