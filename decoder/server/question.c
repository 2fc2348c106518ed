#include "decoder/server/question.h"

#include <stdlib.h>
#include <strings.h>

#include "common/log.h"
#include "common/options.h"
#include "common/text.h"
#include "common/units.h"
#include "decoder/facts/bundles.h"
#include "decoder/query/why.h"

static int parse_zone(const char *text, void *field, struct error *err)
{
    struct question *question = field;

    time_zone_close(question->zone);
    question->query.zone = question->zone = time_zone_open(text, err);
    return question->zone ? 0 : -1;
}

static int parse_until(const char *text, void *field, struct error *err)
{
    struct query *query = field;

    return query_parse_time(query->zone, text, &query->range.end_ns, err);
}

static int parse_week(const char *text, void *query, struct error *err)
{
    return query_set_period(query, CALENDAR_WEEK, text, err);
}

static int parse_month(const char *text, void *query, struct error *err)
{
    return query_set_period(query, CALENDAR_MONTH, text, err);
}

static int parse_since(const char *text, void *field, struct error *err)
{
    struct question *question = field;

    question->has_since = true;
    return query_parse_time(question->zone, text, &question->query.range.start_ns, err);
}

static int parse_dimensions(const char *text, void *field, struct error *err)
{
    return query_add_dimensions(field, text, err);
}

static int parse_condition(const char *text, void *field, struct error *err)
{
    struct question *question = field;

    return query_add_condition(&question->query, text, question->names, err);
}

static int parse_boolean(const char *text, void *field, struct error *err)
{
    return boolean_parse(text, field, err);
}

static int parse_format(const char *text, void *field, struct error *err)
{
    (void)field;
    return strcasecmp(text, "json") ? error_set(err, "the API answers in json alone") : 0;
}

#define AT(member) offsetof(struct question, member)

/* Read in this order, whatever the request's: times need the zone. */
static const struct parameter_spec {
    const char *name;
    unsigned set; /* of enum parameter_set */
    option_parser *parse;
    size_t offset;
} specs[] = {
    {"time_zone", TAKES_RANGE, parse_zone, 0},
    {"by", TAKES_GROUPING | TAKES_DIMENSIONS, parse_dimensions, AT(query)},
    {"step", TAKES_GROUPING, query_parse_step, AT(query)},
    {"top", TAKES_TOP, option_number, AT(query.top)},
    {"where", TAKES_WHERE, parse_condition, 0},
    {"since", TAKES_RANGE, parse_since, 0},
    {"until", TAKES_RANGE, parse_until, AT(query)},
    {"week", TAKES_WEEK, parse_week, AT(query)},
    {"month", TAKES_MONTH, parse_month, AT(query)},
    {"window", TAKES_WINDOW, option_duration, AT(window_ns)},
    {"print", TAKES_RANGE, option_text, AT(print)},
    {"unicode", TAKES_RANGE, parse_boolean, AT(unicode)},
    {"format", TAKES_RANGE, parse_format, 0},
    {"basis", TAKES_BASIS, bill_parse_basis, AT(basis)},
    {"threshold", TAKES_THRESHOLD, why_parse_threshold, AT(threshold)},
};

static int check_parameter(unsigned takes, const struct parameter *parameter, struct error *err)
{
    char allowed[256] = "";

    for (const struct parameter_spec *spec = specs; spec < specs + COUNT_OF(specs); spec++) {
        if (!(spec->set & takes))
            continue;
        if (!strcmp(spec->name, parameter->name))
            return 0;
        text_list_add(allowed, sizeof allowed, spec->name);
    }
    return error_set(err, "unknown parameter \"%.64s\"; this route takes %s", parameter->name,
                     *allowed ? allowed : "none");
}

static int parse_parameters(struct question *question, unsigned takes,
                            const struct parameter *parameters, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (check_parameter(takes, &parameters[i], err) < 0)
            return -1;
    for (const struct parameter_spec *spec = specs; spec < specs + COUNT_OF(specs); spec++)
        for (size_t i = 0; spec->set & takes && i < count; i++)
            if (!strcmp(spec->name, parameters[i].name) &&
                spec->parse(parameters[i].value, (char *)question + spec->offset, err) < 0)
                return error_wrap(err, "%s", spec->name);
    return span_length(question->query.range) ? 0 : error_set(err, "since must be before until");
}

static void narrow_to_window(struct question *question)
{
    struct span *range = &question->query.range;
    const int64_t end_ns = MIN_OF(view_extent(question->view).end_ns, range->end_ns);

    range->start_ns =
        MAX_OF(range->start_ns, time_floor(MAX_OF(end_ns - question->window_ns, 0),
                                           view_probe_interval_ns(question->view) ?: 1));
}

static struct reply find_answer(struct question *question, answerer *answer)
{
    const struct view_request request = {
        .folder = question->backend->folder,
        .config = question->backend->config,
        .viewer = question->backend->viewer,
        .names = question->names,
        .warnings = &question->warnings,
        .range = question->query.range,
        .up_to_the_minute = question->print,
        .batch_bytes_max = question->backend->query_bytes_max,
        .cancellation = question->backend->cancellation,
    };
    struct reply reply = {.status = 200};
    struct error err;

    query_warn_of_unknown_names(&question->query, request.config, request.names, request.warnings);
    query_resolve_bundles(&question->query, request.config, request.names);
    question->out = memory_stream(&reply.body, &reply.size);
    question->view = view_open(&request, &err);
    if (question->view && question->window_ns)
        narrow_to_window(question);
    if (question->print)
        answer = question->backend->answer_in_print;

    const int result = question->view ? answer(question, &err) : -1;
    fclose(question->out);
    reply.type = question->type;
    if (result == 0)
        return reply;
    free(reply.body);
    if (question->view && view_refused(question->view))
        question->refusal = REFUSAL_TOO_COSTLY;
    if (question->refusal == REFUSAL_FAILED && !cancellation_has_come(request.cancellation))
        log_warning("a question failed: %s", err.message);
    return reply_refusal(question->refusal, "%s", err.message);
}

struct reply question_ask(const struct backend *backend, answerer *answer, unsigned takes,
                          const struct parameter *parameters, size_t count)
{
    struct question question = {
        .backend = backend,
        .parameters = parameters,
        .parameter_count = count,
        .query = QUERY_DEFAULTS,
        .threshold = WHY_THRESHOLD_DEFAULT,
        .names = names_new(),
        .type = JSON_CONTENT_TYPE,
        .refusal = REFUSAL_FAILED,
    };
    struct error err;
    const struct reply reply = parse_parameters(&question, takes, parameters, count, &err) < 0
                                   ? reply_refusal(REFUSAL_BAD_REQUEST, "%s", err.message)
                                   : find_answer(&question, answer);

    view_close(question.view);
    warnings_release(&question.warnings);
    query_release(&question.query);
    time_zone_close(question.zone);
    names_free(question.names);
    return reply;
}
