#include "decoder/store/read.h"

/* Between requests of about this size, a question can be given up. */
enum { ROWS_A_REQUEST = 1 << 20 };

static int read_tier(struct store *store, const struct plan *plan, struct row_request *request,
                     const struct commit **commits, struct error *err)
{
    uint64_t rows = 0;
    int result = 0;

    request->commits = commits;
    request->commit_count = 0;
    for (size_t i = 0; result == 0 && i <= plan->count; i++) {
        const struct plan_step *step = i < plan->count ? &plan->steps[i] : NULL;

        if (step && (step->commit->unit != request->unit || step->shape != request->shape))
            continue;

        /* A plan that was added to may go back in time. */
        const bool is_full = !step || (rows >= ROWS_A_REQUEST && !store->ops->merges_rows) ||
                             (rows && step->commit < commits[request->commit_count - 1]);

        if (is_full && rows) {
            result = cancellation_check(request->cancellation, err) < 0
                         ? -1
                         : store->ops->read_rows(store, request, err);
            request->commit_count = rows = 0;
        }
        if (step) {
            commits[request->commit_count++] = step->commit;
            rows += step->commit->rows[step->shape];
        }
    }
    return result;
}

int store_read_plan(struct store *store, const struct plan *plan, struct row_request request,
                    struct error *err)
{
    const struct commit **commits = memory_alloc(plan->count, sizeof(void *));
    const column_set wanted = request.columns;
    shape_set used[UNIT_COUNT] = {0};
    int result = 0;

    for (size_t i = 0; i < plan->count; i++)
        used[plan->steps[i].commit->unit] |= SHAPE(plan->steps[i].shape);
    for (request.unit = 0; request.unit < UNIT_COUNT; request.unit++) {
        for (request.shape = 0; result == 0 && request.shape < SHAPE_COUNT; request.shape++) {
            if (!(used[request.unit] & SHAPE(request.shape)))
                continue;
            request.columns =
                (wanted | SHARE_COLUMN(time_ns)) & tier_columns(request.unit, request.shape);
            result = read_tier(store, plan, &request, commits, err);
        }
    }
    free(commits);
    return result;
}
