#include "decoder/server/routes.h"

#include "common/text.h"
#include "decoder/query/chargeback.h"
#include "decoder/query/ledger.h"
#include "decoder/query/period/period.h"
#include "decoder/query/report.h"
#include "decoder/query/slow.h"
#include "decoder/query/why.h"
#include "decoder/server/console.h"
#include "decoder/server/metrics.h"
#include "proto/shipping.h"

static int answer_report(struct question *question, struct error *err)
{
    const struct traffic *traffic = view_traffic(question->view, err);
    struct report report;

    if (!traffic)
        return -1;
    query_default_dimensions(&question->query);
    report_init(&report, &question->query, question->names);
    report.groups_max = QUESTION_GROUPS_MAX;

    const int result = report_make(&report, traffic, err);
    if (result == 0)
        report_write_json(&report, &question->warnings, question->out);
    else if (report.too_many_groups)
        question->refusal = REFUSAL_TOO_COSTLY;
    report_release(&report);
    return result;
}

static int answer_chargeback(struct question *question, struct error *err)
{
    const struct traffic *traffic = view_traffic(question->view, err);
    const struct chargeback_options options = {question->basis, QUESTION_GROUPS_MAX};
    struct chargeback chargeback;

    if (!traffic)
        return -1;
    if (chargeback_check(&question->query, &options, err) < 0) {
        question->refusal = REFUSAL_BAD_REQUEST;
        return -1;
    }

    const int result = chargeback_make(&chargeback, traffic, &question->query, &options, err);
    if (result == 0)
        answer_write(chargeback_json(&chargeback), question->out);
    else if (result == CHARGEBACK_TOO_LARGE)
        question->refusal = REFUSAL_TOO_COSTLY;
    chargeback_release(&chargeback);
    return result < 0 ? -1 : 0;
}

static int answer_review(struct question *question, struct error *err)
{
    const struct traffic *traffic = view_traffic(question->view, err);
    struct period_review review;

    if (!traffic)
        return -1;

    const int result = period_review_make(&review, traffic, &question->query, question->threshold,
                                          QUESTION_GROUPS_MAX, err);
    if (result == 0)
        answer_write(period_review_json(&review), question->out);
    else if (result == PERIOD_WRONG_QUERY)
        question->refusal = REFUSAL_BAD_REQUEST;
    else if (result == PERIOD_TOO_LARGE)
        question->refusal = REFUSAL_TOO_COSTLY;
    period_review_release(&review);
    return result < 0 ? -1 : 0;
}

static int answer_ledger(struct question *question, struct error *err)
{
    const struct traffic *traffic = view_traffic(question->view, err);
    struct ledger ledger;

    if (!traffic)
        return -1;

    const int result = ledger_make(&ledger, traffic, &question->query, err);
    if (result == 0)
        answer_write(ledger_json(&ledger), question->out);
    ledger_release(&ledger);
    return result;
}

static int answer_why(struct question *question, struct error *err)
{
    const struct traffic *traffic = view_traffic(question->view, err);
    struct why why;

    if (!traffic)
        return -1;

    const int result = why_make(&why, traffic, &question->query, question->threshold, err);
    if (result == 0)
        answer_write(why_json(&why), question->out);
    why_release(&why);
    return result;
}

static int answer_slow(struct question *question, struct error *err)
{
    const struct traffic *traffic = view_traffic(question->view, err);
    struct slow slow;

    if (!traffic)
        return -1;
    slow_default_dimensions(&question->query);

    const int result =
        slow_make(&slow, traffic, &question->query, question->threshold, QUESTION_GROUPS_MAX, err);
    if (result == 0)
        answer_write(slow_json(&slow), question->out);
    else if (slow.too_many_groups)
        question->refusal = REFUSAL_TOO_COSTLY;
    slow_release(&slow);
    return result;
}

static const struct route routes[] = {
    {UPLOAD_PATH, ROUTE_UPLOAD, NULL, 0},
    {"/api/v1/report", ROUTE_QUESTION, answer_report,
     TAKES_WINDOW | TAKES_FILTER | TAKES_TOP | TAKES_GROUPING},
    {"/api/v1/ledger", ROUTE_QUESTION, answer_ledger, TAKES_FILTER},
    {"/api/v1/why", ROUTE_QUESTION, answer_why, TAKES_FILTER | TAKES_TOP | TAKES_THRESHOLD},
    {"/api/v1/slow", ROUTE_QUESTION, answer_slow,
     TAKES_FILTER | TAKES_TOP | TAKES_GROUPING | TAKES_THRESHOLD},
    {"/api/v1/chargeback", ROUTE_QUESTION, answer_chargeback,
     TAKES_FILTER | TAKES_MONTH | TAKES_BASIS | TAKES_DIMENSIONS},
    {"/api/v1/review", ROUTE_QUESTION, answer_review,
     TAKES_FILTER | TAKES_WEEK | TAKES_MONTH | TAKES_DIMENSIONS | TAKES_TOP | TAKES_THRESHOLD},
    {"/api/v1/series", ROUTE_QUESTION, console_answer_series,
     TAKES_FILTER | TAKES_TOP | TAKES_GROUPING},
    {"/api/v1/fleet", ROUTE_SOURCES, console_answer_fleet, TAKES_FILTER},
    {"/api/v1/info", ROUTE_QUESTION, console_answer_info, TAKES_RANGE},
    {"/metrics", ROUTE_METRICS, metrics_answer, 0},
    {"/healthz", ROUTE_HEALTH, NULL, 0},
};

const struct route *route_find(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (!strcmp(routes[i].path, path))
            return &routes[i];
    return NULL;
}

void routes_list(char *list, size_t size)
{
    *list = '\0';
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        text_list_add(list, size, routes[i].path);
}
