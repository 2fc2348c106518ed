/* What limited a row, in the words that its owner needs, and the rows as JSON. */
#include <math.h>
#include <stdlib.h>

#include "common/units.h"
#include "decoder/query/answer.h"
#include "decoder/query/counters.h"
#include "decoder/query/slow.h"
#include "decoder/query/tcp_answer.h"

/* What a buffer is sized for where the link's speed is unknown: so many times the present rate. */
enum { SPEEDUP_WITHOUT_LINK = 10 };

/* Each writes the rest of "For 80% of the time, from ... to ..., ", and gives who can act. */
typedef char *limit_writer(FILE *out, const struct slow *slow, const struct slow_row *row);

/* Of one connection. */
static double connection_bps(const struct tcp_sums *tcp)
{
    return 8e6 * (double)(tcp->sent - MIN_OF(tcp->retransmitted, tcp->sent)) /
           (double)MAX_OF(tcp_known_us(tcp), 1);
}

static void tell_suffering(FILE *out, const struct slow_row *row, enum limit limit)
{
    char text[TCP_TEXT_SIZE];

    fprintf(out, "; %s",
            tcp_suffering_format(&row->limits[limit].tcp, tcp_min_rtt_ms(&row->tcp), text));
}

static void tell_cause(FILE *out, const struct names *names, const struct cause *cause,
                       const struct mover_key *user)
{
    const char *name = user->user ? names_text(names, user->user) : "an unnamed user";
    const name_id *values = cause->values;

    if (user->reason)
        fprintf(out, "traffic without an owner (%s)", reason_meaning(user->reason));
    else if (user->team)
        fprintf(out, "the team %s", names_text(names, user->team));
    else if (values[CAUSE_SERVICE])
        fprintf(out, "the service %s, for %s,", names_text(names, values[CAUSE_SERVICE]), name);
    else if (values[CAUSE_JOB])
        fprintf(out, "%s's job %s", name, names_text(names, values[CAUSE_JOB]));
    else if (cause->job_count > 1)
        fprintf(out, "%s's %zu jobs", name, cause->job_count);
    else if (values[CAUSE_PROGRAM])
        fprintf(out, "%s's %s", name, names_text(names, values[CAUSE_PROGRAM]));
    else
        fputs(name, out);
}

static char *tell_link(FILE *out, const struct slow *slow, const struct slow_row *row)
{
    const struct names *names = slow->catalog->names;
    const struct episode *episode = row->episode;
    const struct mover_key *user =
        episode->cause_count ? &cause_mover(&slow->why, episode->causes)->key : NULL;

    fprintf(out, "it was held back by %s, which ", link_label(names, episode->series->key.link));
    if (user)
        tell_cause(out, names, episode->causes, user);
    fputs(user ? " filled" : "was full", out);
    tell_suffering(out, row, LIMIT_LINK);
    if (!user || !user->user)
        return memory_strdup("the network team, with `probe-decode why`");
    return memory_printf("%s, by moving less at a time or at another time",
                         names_text(names, user->user));
}

static char *tell_path(FILE *out, const struct slow *slow, const struct slow_row *row)
{
    const char *link = link_label(slow->catalog->names, row->way.link);
    const struct tcp_sums *tcp = &row->limits[LIMIT_PATH].tcp;

    fputs("it was held back by the network, while no watched link was known to be full", out);
    tell_suffering(out, row, LIMIT_PATH);
    for (size_t i = 0; i < slow->why.burst_count; i++) {
        const struct microburst *burst = &slow->why.bursts[i];

        if (!memcmp(&burst->key, &row->way, sizeof row->way) &&
            span_overlap(burst->span, row->limits[LIMIT_PATH].span))
            return memory_printf("the network team, as %s dropped packets in bursts then", link);
    }
    if (tcp->retransmitted || round_trip_rose(tcp_min_rtt_ms(&row->tcp), tcp_rtt_ms(tcp)))
        return memory_strdup(
            "the network team, by looking for loss or a queue elsewhere on the path");
    return memory_strdup("the program's owner or the sending host's admin, as nothing shows loss "
                         "or a queue: look for transfers too short to gather speed, a pacing "
                         "limit, or a full interface on that host");
}

/* A sender moves one window in each round trip. */
static void tell_size(FILE *out, const struct slow *slow, const struct slow_row *row,
                      enum limit limit, const char *whose, const char *what)
{
    const struct tcp_sums *tcp = &row->limits[limit].tcp;
    const double bps = connection_bps(tcp), rtt_ms = tcp_rtt_ms(tcp);
    const double wanted_bps =
        (double)link_speed_bps(slow->catalog, row->way.link) ?: SPEEDUP_WITHOUT_LINK * bps;
    char size[UNIT_TEXT_SIZE], rate[UNIT_TEXT_SIZE], rtt[TCP_TEXT_SIZE];

    if (isnan(rtt_ms) || bps <= 0) {
        fprintf(out, "it waited for %s %s", whose, what);
        return;
    }
    fprintf(out, "%s %s %s allowed each connection %s at %s ms", whose,
            bytes_format(bps * rtt_ms / 8000, size), what, rate_format(bps, rate),
            figure_format(rtt_ms, rtt));
    if (wanted_bps > 1.2 * bps)
        fprintf(out, ": raise it to %s for %s", bytes_format(wanted_bps * rtt_ms / 8000, size),
                rate_format(wanted_bps, rate));
}

static char *tell_receiver(FILE *out, const struct slow *slow, const struct slow_row *row)
{
    const struct tcp_sums *tcp = &row->limits[LIMIT_RECEIVER].tcp;
    char rate[UNIT_TEXT_SIZE];

    if (tcp->wait_us[TCP_WINDOW] > tcp->wait_us[TCP_READER]) {
        tell_size(out, slow, row, LIMIT_RECEIVER, "the receiver's", "window");
        return memory_strdup("the receiving host's admin, with net.ipv4.tcp_rmem, or the owner of "
                             "a program there that sets SO_RCVBUF");
    }
    if (connection_bps(tcp) > 0)
        fprintf(out, "the receiver kept its window closed, as it read only %s from each connection",
                rate_format(connection_bps(tcp), rate));
    else
        fputs("the receiver kept its window closed, as it read nothing", out);
    return memory_strdup("the receiving program's owner, by looking at its disk and CPU");
}

static char *tell_send_buffer(FILE *out, const struct slow *slow, const struct slow_row *row)
{
    tell_size(out, slow, row, LIMIT_SEND_BUFFER, "the sender's", "buffer");
    return memory_strdup("the sending host's admin, with net.ipv4.tcp_wmem, or the owner of a "
                         "program there that sets SO_SNDBUF");
}

static char *tell_application(FILE *out, const struct slow *slow, const struct slow_row *row)
{
    (void)slow, (void)row;
    fputs("the sending program had nothing more to send", out);
    return memory_strdup("its owner, by looking at its disk and CPU, or at what it waits for");
}

static char *tell_unknown(FILE *out, const struct slow *slow, const struct slow_row *row)
{
    (void)slow, (void)row;
    fputs("nothing says what limited it, as the sender has no agent, or an older one", out);
    return memory_strdup("the sending host's admin, by running a current probe-agent");
}

static void add_sentences(json_t *sentences, const struct slow *slow, const struct slow_row *row,
                          enum limit limit, const struct time_zone *zone)
{
    static limit_writer *const writers[LIMIT_COUNT] = {
        [LIMIT_LINK] = tell_link,
        [LIMIT_PATH] = tell_path,
        [LIMIT_RECEIVER] = tell_receiver,
        [LIMIT_SEND_BUFFER] = tell_send_buffer,
        [LIMIT_APPLICATION] = tell_application,
        [LIMIT_UNKNOWN] = tell_unknown,
    };
    const struct span span = span_length(row->limits[limit].span) ? row->limits[limit].span
                                                                  : span_set_hull(&row->active);
    char start[TIME_TEXT_SIZE], end[TIME_TEXT_SIZE], *text;
    size_t size;
    FILE *out = memory_stream(&text, &size);

    fprintf(out, "For %.0f%% of the time, between %s and %s, ", 100 * slow_row_part(row, limit),
            local_time_format(zone, span.start_ns, start),
            local_time_format(zone, span.end_ns, end));

    char *who = writers[limit](out, slow, row);

    fclose(out);
    json_array_append_new(sentences, json_sprintf("%s.", text));
    json_array_append_new(sentences, json_sprintf("Who can act: %s.", who));
    free(text);
    free(who);
}

json_t *slow_sentences(const struct slow *slow, const struct slow_row *row,
                       const struct time_zone *zone)
{
    json_t *sentences = json_array();

    add_sentences(sentences, slow, row, row->limit, zone);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (limit != row->limit && slow_row_mentions(row, limit))
            add_sentences(sentences, slow, row, limit, zone);
    return sentences;
}

static json_t *row_json(const struct slow *slow, const struct slow_row *row)
{
    json_t *object = json_object(), *limits = json_object();

    for (size_t i = 0; i < slow->query->by_count; i++) {
        const struct column *by = slow->query->by[i];

        json_object_set_new(object, by->name,
                            column_json(by, column_value(by, &row->values), slow->catalog->names));
    }
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (slow_row_part(row, limit) > 0)
            json_object_set_new(limits, limit_name(limit),
                                rounded_json(slow_row_part(row, limit), 4));
    answer_put_span(object, span_set_hull(&row->active));
    answer_put_number(object, "bytes", row->bytes);
    answer_put_number(object, "bps", (uint64_t)fmin(round(slow_row_bps(row)), 0x1p62));
    json_object_set_new(object, "connection_seconds",
                        rounded_json((double)tcp_total_us(&row->tcp) / 1e6, 3));
    tcp_put_json(object, &row->tcp);
    answer_put_text(object, "limit", limit_name(row->limit));
    json_object_set_new(object, "limits", limits);
    json_object_set_new(object, "episode",
                        row->episode ? episode_summary_json(&slow->why, row->episode)
                                     : json_null());
    json_object_set_new(object, "sentences", slow_sentences(slow, row, NULL));
    return object;
}

json_t *slow_json(const struct slow *slow)
{
    const size_t kept = query_rows_kept(slow->query, slow->row_count);
    json_t *rows = json_array();

    for (size_t i = 0; i < kept; i++)
        json_array_append_new(rows, row_json(slow, &slow->rows[i]));

    json_t *answer =
        json_pack("{so s{sI}}", "rows", rows, "rest", "rows", (json_int_t)(slow->row_count - kept));

    answer_put_span(answer, slow->covered);
    warnings_put_json(slow->catalog->warnings, answer);
    return answer;
}
