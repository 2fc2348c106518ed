#include "decoder/notify/message.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "common/units.h"

enum { SOURCES_NAMED_MAX = 10, FULLWIDTH_SHIFT = 0xfee0 };

#define ALERT_LASTS_NS (10 * ALERT_REPEAT_NS)

/* Plain text */

/* As in ":smile:", but not in a time, a job's name or an IPv6 address. */
static bool starts_emoji(const char *text, const char *at)
{
    const size_t size = strspn(at + 1, "abcdefghijklmnopqrstuvwxyz0123456789_+-");

    return size && at[size + 1] == ':' &&
           (at == text || !(isalnum((unsigned char)at[-1]) || at[-1] == ':'));
}

/* An underscore within a word starts no emphasis. */
static bool is_markup(const char *text, const char *at)
{
    if (*at == '_')
        return at == text || !isalnum((unsigned char)at[-1]) || !isalnum((unsigned char)at[1]);
    if (*at == ':')
        return !strncmp(at, "://", 3) || starts_emoji(text, at);
    return strchr("@<>&*~`[]#|$", *at);
}

/*
 * Users choose the names of their programs and jobs. Slack and Mattermost have no escape in common,
 * so each character that means something to either becomes its fullwidth twin.
 */
static void put_plain(const char *text, FILE *out)
{
    char *printable = text_printable(text);

    for (const char *at = printable; *at; at++) {
        const unsigned twin = (unsigned char)*at + FULLWIDTH_SHIFT;

        if (is_markup(printable, at))
            fprintf(out, "%c%c%c", 0xe0 | twin >> 12, 0x80 | (twin >> 6 & 0x3f),
                    0x80 | (twin & 0x3f));
        else
            fputc(*at, out);
    }
    free(printable);
}

struct draft {
    FILE *out;
    char *text;
    size_t size;
};

static FILE *draft_open(struct draft *draft)
{
    return draft->out = memory_stream(&draft->text, &draft->size);
}

static json_t *draft_close(struct draft *draft)
{
    fclose(draft->out);

    json_t *string = json_string(draft->text);

    free(draft->text);
    return string;
}

static json_t *plain_json(const char *text)
{
    struct draft draft;

    put_plain(text, draft_open(&draft));
    return draft_close(&draft);
}

/* Words */

static const char *format_second(int64_t time_ns, char text[TIME_TEXT_SIZE])
{
    return time_format(time_floor(time_ns, NS_PER_SECOND), text);
}

static const char *format_length(struct span span, char text[TIME_TEXT_SIZE])
{
    return duration_format(time_ceil(span_length(span), NS_PER_SECOND), text);
}

static void put_link_headline(const struct incident *it, bool of_end, FILE *out)
{
    const char *direction = text_at(it->subject, "direction"), *link = text_at(it->subject, "link");
    const double speed_bps = json_number_value(json_object_get(it->episode, "speed_bps"));
    const double utilization = json_number_value(json_object_get(it->episode, "utilization"));
    char time[TIME_TEXT_SIZE], length[TIME_TEXT_SIZE], speed[UNIT_TEXT_SIZE];

    put_plain(*link ? link : "The link", out);
    fprintf(out, " %s full%s%s%s",
            of_end        ? "is no longer"
            : it->is_over ? "was"
                          : "is",
            *direction ? " " : "", direction, *direction ? "bound" : "");
    if (of_end) {
        fprintf(out, ". It was for %s, until %s.", format_length(it->span, length),
                format_second(it->span.end_ns, time));
        return;
    }
    if (speed_bps > 0)
        fprintf(out, ": %.0f%% of %s", 100 * MIN_OF(utilization, 1), rate_format(speed_bps, speed));
    fprintf(out, " for %s, from %s.", format_length(it->span, length),
            format_second(it->span.start_ns, time));
}

static void put_source_headline(const struct incident *it, bool of_end, FILE *out)
{
    const char *link = text_at(it->subject, "link"), *point = text_at(it->subject, "point");
    const bool is_probe = !strcmp(text_at(it->subject, "kind"), "probe");
    char time[TIME_TEXT_SIZE];

    fprintf(out, "The %s", text_at(it->subject, "kind"));
    fputs(!is_probe ? " on " : *link ? " of link " : "", out);
    put_plain(is_probe ? link : text_at(it->subject, "host"), out);
    fputs(*point ? " at " : "", out);
    put_plain(point, out);
    if (of_end)
        fprintf(out, " is back after %s.", format_length(it->span, time));
    else
        fprintf(out, " has sent nothing since %s, so %s unknown.",
                format_second(it->span.start_ns, time),
                is_probe                                         ? "its traffic may be"
                : !strcmp(text_at(it->subject, "kind"), "agent") ? "that host's owners are"
                                                                 : "the switches' counters are");
}

static void put_headline(const struct incident *it, bool of_end, FILE *out)
{
    if (it->kind == INCIDENT_FULL_LINK)
        put_link_headline(it, of_end, out);
    else if (it->kind == INCIDENT_SILENT_SOURCE)
        put_source_headline(it, of_end, out);
    else
        fputs("This is a test of wanprobe's notifications. Nothing is wrong.", out);
}

/* The first of an episode's sentences says what the headline does. */
static void put_details(const struct incident *it, FILE *out)
{
    const json_t *sentences = json_object_get(it->episode, "sentences");

    for (size_t i = 1; i < json_array_size(sentences); i++) {
        fputc('\n', out);
        put_plain(json_string_value(json_array_get(sentences, i)), out);
    }
    if (it->doubt) {
        fputs("\nThis may be incomplete: ", out);
        put_plain(json_string_value(it->doubt), out);
        fputc('.', out);
    }
}

static json_t *make_url(const struct incident *it, const char *console)
{
    const char *slash = console[strlen(console) - 1] == '/' ? "" : "/";
    char since[TIME_TEXT_SIZE], until[TIME_TEXT_SIZE];

    if (it->kind != INCIDENT_FULL_LINK)
        return json_sprintf("%s%s%s", console, slash,
                            it->kind == INCIDENT_TEST ? "" : "?view=fleet");

    const struct span span = span_round_out(span_widen(it->span, 5 * NS_PER_MINUTE), NS_PER_MINUTE);
    char *link = memory_checked(curl_easy_escape(NULL, text_at(it->subject, "link"), 0));
    json_t *url = json_sprintf("%s%s?view=why&where=link%%3D%s&since=%s&until=%s", console, slash,
                               link, time_format(span.start_ns, since),
                               time_format(span.end_ns + (it->is_over ? 0 : NS_PER_HOUR), until));

    curl_free(link);
    return url;
}

/* Messages */

static const struct {
    const char *events[2], *alert;
} kinds[] = {
    [INCIDENT_FULL_LINK] = {{"link-full", "link-recovered"}, "WanprobeLinkFull"},
    [INCIDENT_SILENT_SOURCE] = {{"source-silent", "source-back"}, "WanprobeSourceSilent"},
    [INCIDENT_TEST] = {{"test", "test"}, "WanprobeTest"},
};

static json_t *sources_json(struct incident *const *incidents, size_t count)
{
    json_t *list = json_array();
    char time[TIME_TEXT_SIZE];

    for (size_t i = 0; i < count; i++) {
        json_t *source = json_copy(incidents[i]->subject);

        json_object_set_new(source, "silent_since",
                            json_string(time_format(incidents[i]->span.start_ns, time)));
        json_array_append_new(list, source);
    }
    return list;
}

json_t *message_for_webhook(struct incident *const *incidents, size_t count, bool of_end,
                            const char *console)
{
    const struct incident *first = incidents[0];
    json_t *url = make_url(first, console);
    struct draft text;

    draft_open(&text);
    for (size_t i = 0; i < MIN_OF(count, SOURCES_NAMED_MAX); i++) {
        fputs(i ? "\n" : "", text.out);
        put_headline(incidents[i], of_end, text.out);
    }
    if (count > SOURCES_NAMED_MAX)
        fprintf(text.out, "\nAnd %zu more.", count - SOURCES_NAMED_MAX);
    put_details(first, text.out);
    fprintf(text.out, "\n%s", json_string_value(url) ?: "");

    json_t *message = json_pack("{ss so? so? sO?}", "event", kinds[first->kind].events[of_end],
                                "text", draft_close(&text), "url", url, "episode", first->episode);

    if (first->kind == INCIDENT_SILENT_SOURCE)
        json_object_set_new(message, "sources", sources_json(incidents, count));
    return message;
}

static void add_label(json_t *labels, const char *name, const char *value)
{
    if (value && *value)
        json_object_set_new(labels, name, plain_json(value));
}

static json_t *make_labels(const struct incident *it)
{
    const json_t *cause = json_object_get(it->episode, "cause");
    json_t *labels = json_pack("{ss}", "alertname", kinds[it->kind].alert), *value;
    const char *name;

    json_object_foreach(it->subject, name, value) add_label(labels, name, json_string_value(value));
    add_label(labels, "bundle", text_at(json_object_get(it->episode, "bundle"), "name"));
    add_label(labels, "user", text_at(cause, "user"));
    add_label(labels, "job", text_at(cause, "job"));
    return labels;
}

json_t *message_for_alertmanager(struct incident *incident, bool of_end, const char *console)
{
    const int64_t now_ns = time_now();
    const int64_t lasts_ns = incident->kind == INCIDENT_TEST ? ALERT_SHORTEST_NS : ALERT_LASTS_NS;
    const int64_t ends_ns = of_end ? now_ns : now_ns + lasts_ns;
    char starts[TIME_TEXT_SIZE], ends[TIME_TEXT_SIZE];
    struct draft summary, description;

    incident->labels = incident->labels ?: make_labels(incident);
    put_headline(incident, of_end, draft_open(&summary));
    put_headline(incident, of_end, draft_open(&description));
    put_details(incident, description.out);
    return json_pack("{sO s{so? so?} ss ss so?}", "labels", incident->labels, "annotations",
                     "summary", draft_close(&summary), "description", draft_close(&description),
                     "startsAt", time_format(MIN_OF(incident->span.start_ns, now_ns), starts),
                     "endsAt", time_format(ends_ns, ends), "generatorURL",
                     make_url(incident, console));
}
