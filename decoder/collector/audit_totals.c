#include "decoder/collector/audit_totals.h"

#include <inttypes.h>
#include <stdlib.h>

#include "decoder/archive/upkeep.h"
#include "decoder/collector/view.h"
#include "decoder/join/join.h"
#include "decoder/query/report.h"

enum { TRIES = 3 }; /* late data may come between two readings */

/* Each is answered by another tier. */
static const struct {
    const char *by;
    int64_t step_ns;
} questions[] = {
    {"link,time", NS_PER_MINUTE},
    {"link,time,proto", NS_PER_MINUTE},
    {"link", 0},
    {"link,proto", 0},
};

struct totals {
    uint64_t joined, stored;
    bool comparable; /* no batch is damaged, which is reported by itself */
};

static int sum(const struct traffic *traffic, const struct view_request *request, size_t question,
               uint64_t *bytes, struct error *err)
{
    struct query query = {.range = request->range, .step_ns = questions[question].step_ns};
    struct report report;

    if (query_add_dimensions(&query, questions[question].by, err) < 0)
        return -1;
    report_init(&report, &query, request->names);

    const int result = report_make(&report, traffic, err);
    *bytes = report.total.bytes;
    report_release(&report);
    return result;
}

/* Stops at the first tier that differs. */
static int read_totals(struct view *view, const struct view_request *request, struct totals *totals,
                       struct error *err)
{
    struct catalog *catalog = view_catalog(view, request->range, err);
    const struct traffic *stored = catalog ? view_traffic(view, err) : NULL;

    if (!stored)
        return -1;

    const struct traffic joined = traffic_of_catalog(catalog);
    if (sum(&joined, request, 0, &totals->joined, err) < 0)
        return -1;
    totals->stored = totals->joined;
    for (size_t i = 0; i < COUNT_OF(questions) && totals->stored == totals->joined; i++)
        if (sum(stored, request, i, &totals->stored, err) < 0)
            return -1;
    totals->comparable = !request->warnings->of_kind[WARNING_DAMAGED_INPUT] &&
                         !request->warnings->of_kind[WARNING_EXPIRED];
    return 0;
}

/* Gives 1 if they differ. The view itself joins what the collector has yet to. */
static int compare(const struct archive *archive, struct span span, struct totals *totals,
                   struct error *err)
{
    struct warnings warnings = {0};
    const struct view_request request = {.folder = archive->folder,
                                         .config = archive->config,
                                         .names = names_new(),
                                         .warnings = &warnings,
                                         .range = span,
                                         .up_to_the_minute = true};
    struct view *view = view_open(&request, err);
    const int result = view ? read_totals(view, &request, totals, err) : -1;

    view_close(view);
    warnings_release(&warnings);
    names_free(request.names);
    return result < 0 ? -1 : totals->comparable && totals->stored != totals->joined;
}

static int audit_span(struct archive *archive, struct span span, audit_visitor *report,
                      void *context, struct error *err)
{
    struct totals totals = {0};
    char text[SPAN_TEXT_SIZE];
    int differ = 1;

    for (int i = 0; i < TRIES && differ > 0; i++)
        differ = compare(archive, span, &totals, err);
    if (differ > 0) {
        char *problem = memory_printf("the rollups have %" PRIu64 " bytes for %s, and the batches "
                                      "%" PRIu64 "; `serve --rebuild` joins the batches again",
                                      totals.stored, span_format(span, text), totals.joined);

        report(context, archive->folder, problem);
        free(problem);
    }
    return differ < 0 ? -1 : 0;
}

int audit_totals(struct archive *archive, audit_visitor *report, void *context, struct error *err)
{
    struct span_set held = {0}, hours = {0};

    upkeep_held_time(archive, &held);
    for (size_t i = 0; i < held.count; i++)
        span_set_add(&hours, span_round_out(held.spans[i], NS_PER_HOUR));
    archive_subtract_times(archive, TIME_EXPIRED, &hours);
    archive_subtract_times(archive, TIME_OUTDATED, &hours);

    int result = database_check(archive->index, err);
    for (size_t i = 0; i < hours.count; i++) {
        for (struct span left = hours.spans[i]; result == 0 && span_length(left);) {
            const struct span hour = {
                left.start_ns, MIN_OF(time_ceil(left.start_ns + 1, NS_PER_HOUR), left.end_ns)};

            result = audit_span(archive, hour, report, context, err);
            left.start_ns = hour.end_ns;
        }
    }
    span_set_release(&held);
    span_set_release(&hours);
    return result;
}
