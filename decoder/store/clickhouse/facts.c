/*
 * Coverage, warnings and counters, cut into minutes so that they share the rows' commits.
 *
 *     kind      name   text     figures
 *     coverage  point  site     interval_ns
 *     warning   code   message
 *     counter                   octets and discards in and out, speed_bps, flags
 */
#include "decoder/store/facts.h"

#include "decoder/store/clickhouse/internal.h"

enum { COUNTER_FIGURES = 6 };

struct encoding {
    struct buffer *rows;
    const struct names *names;
    struct turn turn;
    int64_t version;
};

struct fact {
    const char *kind;
    name_id link;
    const char *name, *text;
    struct span span;
    uint8_t figure_count;
    uint64_t figures[COUNTER_FIGURES];
};

static void put_fact(const struct encoding *encoding, const struct fact *fact)
{
    struct buffer *rows = encoding->rows;

    for (int64_t minute_ns = time_floor(fact->span.start_ns, NS_PER_MINUTE);
         minute_ns < fact->span.end_ns; minute_ns += NS_PER_MINUTE) {
        const struct span part =
            span_intersect(fact->span, (struct span){minute_ns, minute_ns + NS_PER_MINUTE});

        if (!turn_has(encoding->turn, minute_ns / NS_PER_MINUTE))
            continue;
        buffer_put_number(rows, (uint64_t)(minute_ns / NS_PER_SECOND));
        buffer_put_number(rows, (uint64_t)encoding->version);
        buffer_put_text(rows, fact->kind);
        buffer_put_text(rows, names_text(encoding->names, fact->link));
        buffer_put_text(rows, fact->name);
        buffer_put_text(rows, fact->text);
        buffer_put(rows, &part, sizeof part);
        buffer_put(rows, &fact->figure_count, 1);
        buffer_put(rows, fact->figures, fact->figure_count * sizeof *fact->figures);
    }
}

static void on_coverage(void *context, const struct coverage_fact *coverage)
{
    const struct encoding *encoding = context;

    put_fact(encoding, &(struct fact){.kind = "coverage",
                                      .link = coverage->link,
                                      .name = names_text(encoding->names, coverage->point),
                                      .text = names_text(encoding->names, coverage->site),
                                      .span = coverage->span,
                                      .figure_count = 1,
                                      .figures = {(uint64_t)coverage->interval_ns}});
}

static void on_counter(void *encoding, const struct counter_record *counter)
{
    put_fact(encoding, &(struct fact){.kind = "counter",
                                      .link = counter->link,
                                      .span = {counter->time_ns, counter->time_ns + 1},
                                      .figure_count = COUNTER_FIGURES,
                                      .figures = {counter->in_octets, counter->out_octets,
                                                  counter->in_discards, counter->out_discards,
                                                  counter->speed_bps, counter->flags}});
}

static void on_warning(void *encoding, const struct warning *warning, struct span span)
{
    put_fact(encoding, &(struct fact){.kind = "warning",
                                      .link = warning->link,
                                      .name = warning_code(warning->kind),
                                      .text = warning->message,
                                      .span = span});
}

void clickhouse_encode_facts(struct buffer *rows, const struct catalog *catalog, struct span period,
                             struct turn turn, int64_t version)
{
    facts_visit(catalog, period,
                &(struct facts_visitor){on_coverage, on_counter, on_warning,
                                        &(struct encoding){rows, catalog->names, turn, version}});
}

/* Reading */

static int64_t response_time(struct response *response)
{
    const uint64_t time_ns = response_number(response);

    return (int64_t)MIN_OF(time_ns, (uint64_t)TIME_MAX);
}

/* Whole minutes are joined into runs by the server, so that an unbroken year is few rows. */
static int read_coverage(struct client *client, struct request request, struct span span,
                         struct catalog *catalog, struct error *err)
{
    struct response *response = &client->response;

    if (client_ask(client, request, err,
                   "SELECT link, name, text, length_ns, a, b FROM (SELECT link, name, text, "
                   "figures[1] AS length_ns, "
                   "sum(end_ns - start_ns) = max(end_ns) - min(start_ns) AS whole, "
                   "if(whole, [min(start_ns)], groupArray(start_ns)) AS starts, "
                   "if(whole, [max(end_ns)], groupArray(end_ns)) AS ends FROM facts "
                   "WHERE kind = 'coverage' AND length_ns > 0 AND " WANTED_SQL
                   " GROUP BY link, name, text, length_ns, intDiv(period, 86400)) "
                   "ARRAY JOIN starts AS a, ends AS b ORDER BY a",
                   PERIODS_OF(span)) < 0)
        return -1;
    while (response_has_more(response)) {
        struct coverage_fact coverage;

        coverage.link = response_name(response, catalog->names);
        coverage.point = response_name(response, catalog->names);
        coverage.site = response_name(response, catalog->names);
        coverage.interval_ns = response_time(response);
        coverage.span.start_ns = response_time(response);
        coverage.span.end_ns = response_time(response);
        facts_add_coverage(catalog, &coverage);
    }
    return client_check_response(client, err);
}

static const char *response_text(struct response *response, struct names *names)
{
    const name_id name = response_name(response, names);

    return name ? names_text(names, name) : "";
}

static int read_warnings(struct client *client, struct request request, const struct scan *scan,
                         struct catalog *catalog, struct error *err)
{
    const struct span range = scan->request.range;
    struct response *response = &client->response;

    if (client_ask(client, request, err,
                   "SELECT name, link, argMin(text, start_ns), uniqExact(text) FROM facts "
                   "WHERE kind = 'warning' AND end_ns > %" PRId64 " AND start_ns < %" PRId64
                   " AND " WANTED_SQL " GROUP BY name, link ORDER BY min(start_ns), name, link",
                   range.start_ns, range.end_ns,
                   PERIODS_OF(span_round_out(range, NS_PER_MINUTE))) < 0)
        return -1;
    while (response_has_more(response)) {
        const char *code = response_text(response, catalog->names);
        const char *link = response_text(response, catalog->names);
        const char *message = response_text(response, catalog->names);

        facts_add_warning(catalog, scan, code, link, message, (int64_t)response_number(response));
    }
    return client_check_response(client, err);
}

static int read_counters(struct client *client, struct request request, struct span span,
                         struct catalog *catalog, struct error *err)
{
    struct response *response = &client->response;

    if (!span_length(span))
        return 0;
    if (client_ask(client, request, err,
                   "SELECT start_ns, link, figures[1], figures[2], figures[3], figures[4], "
                   "figures[5], figures[6] FROM facts WHERE kind = 'counter' AND " WANTED_SQL,
                   PERIODS_OF(span_round_out(span_intersect(span, ALL_TIME), NS_PER_MINUTE))) < 0)
        return -1;
    while (response_has_more(response)) {
        struct counter_record *counter = &(struct counter_record){0};

        counter->time_ns = response_time(response);
        counter->link = response_name(response, catalog->names);
        counter->in_octets = response_number(response);
        counter->out_octets = response_number(response);
        counter->in_discards = response_number(response);
        counter->out_discards = response_number(response);
        counter->speed_bps = response_number(response);
        counter->flags = (uint8_t)response_number(response);
        catalog_add_counter(catalog, counter);
    }
    return client_check_response(client, err);
}

int clickhouse_read_facts(struct client *client, const struct scan *scan,
                          const struct commit_list *minutes, struct catalog *catalog,
                          struct error *err)
{
    /* An interval that starts within the range may end an hour after it. */
    const struct span covered = {time_floor(scan->request.range.start_ns, NS_PER_MINUTE),
                                 scan->request.range.end_ns + NS_PER_HOUR};
    struct selection kept = {0};
    const struct request request = {.versions = &kept.versions};

    for (size_t i = 0; i < minutes->count; i++)
        if (minutes->items[i].state != COMMIT_GONE)
            selection_add(&kept, &minutes->items[i], LEVEL_FLOWS);

    const bool failed =
        kept.versions.size &&
        (read_coverage(client, request, covered, catalog, err) < 0 ||
         (!scan->request.quiet && read_warnings(client, request, scan, catalog, err) < 0) ||
         read_counters(client, request, facts_counter_span(scan), catalog, err) < 0);
    buffer_release(&kept.versions);
    return failed ? -1 : 0;
}
