#include "decoder/notify/watch.h"

#include <stdlib.h>

#include "common/daemon.h"
#include "decoder/collector/view.h"
#include "decoder/query/episodes.h"
#include "decoder/query/late_exports.h"
#include "decoder/query/why_bundle.h"

/* An incident is kept for as long as `why` or the list of sources could bring it up again. */
#define EPISODE_KEPT_NS (2 * EPISODE_LOOKBACK_NS)

/* How old an explanation may be: before its first message, and in an alert that is repeated. */
#define EXPLAINED_UNTOLD_NS (2 * NS_PER_SECOND)
#define EXPLAINED_TOLD_NS (30 * NS_PER_SECOND)

/* Links */

static json_t *subject_of(const struct why *why, const struct episode *episode)
{
    const struct load_key key = episode->series->key;

    return json_pack("{ss ss}", "link", names_text(why->catalog->names, key.link) ?: "",
                     "direction", direction_name(key.direction) ?: "");
}

static struct incident *find_episode(struct incidents *incidents, const json_t *subject,
                                     struct span span)
{
    for (size_t i = incidents->count; i > 0; i--) {
        struct incident *it = &incidents->items[i - 1];

        if (it->kind == INCIDENT_FULL_LINK && json_equal(it->subject, subject) &&
            span_overlap(span_widen(it->span, 1), span))
            return it;
    }
    return NULL;
}

/* Whether the link's data is whole up to that time. A router's latest records are still to come. */
static bool is_known_until(const struct catalog *catalog, name_id link, int64_t time_ns)
{
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);

        if (feed->key.kind == SOURCE_PROBE && feed->key.name == link &&
            MIN_OF(span_set_hull(&feed->covered).end_ns, feed_awaited_span(feed).start_ns) >=
                time_ns)
            return true;
    }
    return span_length(link_hosted_span(catalog, link, (struct span){time_ns, TIME_MAX})) > 0;
}

static json_t *find_doubt(const struct warnings *warnings, name_id link)
{
    for (size_t i = 0; i < warnings->count; i++) {
        const struct warning *it = &warnings->items[i];

        if (it->leaves_incomplete && it->kind != WARNING_NOT_JOINED_YET &&
            (!it->link || it->link == link))
            return json_string(it->message);
    }
    return NULL;
}

/* After an all-clear, late data may show that the link went on being full. That is news again. */
static void note_episode(const struct watch *watch, struct incidents *incidents,
                         const struct why *why, const struct episode *episode)
{
    const name_id link = episode->series->key.link;
    const int64_t full_for_ns = watch->receiver->full_for_ns;
    const bool is_over =
        !episode->ongoing && is_known_until(why->catalog, link, episode->after.end_ns);
    json_t *subject = subject_of(why, episode);
    struct incident *it = find_episode(incidents, subject, episode->span);

    if (it && it->told == TOLD_END && !is_over &&
        episode->span.end_ns >= it->span.end_ns + full_for_ns)
        it = NULL;
    if (!it && span_length(episode->span) >= full_for_ns &&
        episode->span.end_ns >= time_now() - NEWS_NS)
        it = incidents_add(incidents, INCIDENT_FULL_LINK, json_incref(subject), episode->span);
    json_decref(subject);
    if (!it || it->told == TOLD_END)
        return;
    incidents->has_changed |= it->is_over != is_over || it->span.end_ns / NS_PER_MINUTE !=
                                                            episode->span.end_ns / NS_PER_MINUTE;
    it->span = span_hull(it->span, episode->span);
    if (it->is_over != is_over)
        it->explained_ns = 0;
    it->is_over = is_over;
}

/* An episode may dissolve, as when a speed is corrected. A link without data is no all-clear. */
static void close_if_dissolved(struct incident *it, const struct why *why)
{
    const name_id link = names_add(why->catalog->names, text_at(it->subject, "link"));

    for (size_t i = 0; i < why->episode_count; i++) {
        const struct episode *episode = &why->episodes[i];

        if (episode->series->key.link == link &&
            span_overlap(span_widen(it->span, 1), episode->span) &&
            !strcmp(direction_name(episode->series->key.direction) ?: "",
                    text_at(it->subject, "direction")))
            return;
    }
    it->is_over = is_known_until(why->catalog, link, it->span.end_ns + NS_PER_MINUTE);
}

static bool needs_explaining(const struct incident *it)
{
    return it->kind == INCIDENT_FULL_LINK && it->told != TOLD_END &&
           llabs(time_now() - it->explained_ns) >=
               (it->told == TOLD_NOTHING ? EXPLAINED_UNTOLD_NS : EXPLAINED_TOLD_NS);
}

static int explain(struct incidents *incidents, struct why *why, const struct traffic *traffic,
                   struct error *err)
{
    if (why_explain(why, traffic, err) < 0)
        return -1;
    why_read_largest_flows(why, traffic);

    json_t *answer = why_json(why);

    for (size_t i = 0; i < why->episode_count; i++) {
        json_t *subject = subject_of(why, &why->episodes[i]);
        struct incident *it = find_episode(incidents, subject, why->episodes[i].span);

        json_decref(subject);
        if (!it)
            continue;
        json_decref(it->episode);
        json_decref(it->doubt);
        it->episode = json_incref(json_array_get(json_object_get(answer, "episodes"), i));
        it->doubt = find_doubt(why->catalog->warnings, why->episodes[i].series->key.link);
    }
    for (size_t i = 0; i < incidents->count; i++)
        incidents->items[i].explained_ns = time_now();
    json_decref(answer);
    return 0;
}

/* Loads are cheap to read, and owners are not, so those are read only for a message. */
static int look_at_links(const struct watch *watch, struct incidents *incidents,
                         const struct traffic *traffic, const struct query *query,
                         struct error *err)
{
    struct why why;
    int result = why_find_full(&why, traffic, query, WHY_THRESHOLD_DEFAULT, err);
    bool explains = false;

    for (size_t i = 0; result == 0 && i < why.episode_count; i++)
        note_episode(watch, incidents, &why, &why.episodes[i]);
    for (size_t i = 0; result == 0 && i < incidents->count; i++) {
        struct incident *it = &incidents->items[i];

        if (it->kind == INCIDENT_FULL_LINK && !it->is_over)
            close_if_dissolved(it, &why);
        explains |= needs_explaining(it);
    }
    if (explains)
        result = explain(incidents, &why, traffic, err);
    why_release(&why);
    return result;
}

/* Sources */

static const char *subject_name_key(uint32_t kind)
{
    return kind == SOURCE_PROBE ? "link" : "host";
}

static struct feed_key key_of_subject(const json_t *subject, struct names *names)
{
    uint32_t kind = SOURCE_PROBE;

    while (kind < SOURCE_POLLER && strcmp(source_kind_name(kind), text_at(subject, "kind")) != 0)
        kind++;
    return (struct feed_key){kind, names_add(names, text_at(subject, subject_name_key(kind))),
                             names_add(names, text_at(subject, "point"))};
}

static void look_at_sources(const struct watch *watch, struct incidents *incidents,
                            struct catalog *catalog)
{
    const int64_t now_ns = time_now(), after_ns = watch->receiver->silent_for_ns;
    struct map open = SET_OF(struct feed_key);

    for (struct incident *it = incidents->items; it && it < incidents->items + incidents->count;
         it++) {
        if (it->kind != INCIDENT_SILENT_SOURCE || it->is_over)
            continue;

        const struct feed_key key = key_of_subject(it->subject, catalog->names);
        const struct feed *feed = map_find(&catalog->feeds, &key);

        it->span.end_ns = now_ns;
        it->is_over = feed && feed->known.end_ns > it->span.start_ns &&
                      !feed_is_silent(feed, now_ns, after_ns);
        incidents->has_changed |= it->is_over;
        map_add(&open, &key);
    }
    for (size_t i = 0; now_ns - watch->started_ns >= after_ns && i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);
        const struct feed_key *key = &feed->key;

        if (feed_is_silent(feed, now_ns, after_ns) && !map_find(&open, key))
            incidents_add(incidents, INCIDENT_SILENT_SOURCE,
                          json_pack("{ss ss* ss*}", "kind", source_kind_name(key->kind),
                                    subject_name_key(key->kind),
                                    names_text(catalog->names, key->name), "point",
                                    names_text(catalog->names, key->point)),
                          (struct span){feed->known.end_ns, now_ns});
    }
    map_release(&open);
}

/* Both */

static bool is_done_with(const struct incident *it, int64_t now_ns)
{
    if (it->kind == INCIDENT_SILENT_SOURCE)
        return it->told == TOLD_END || (it->is_over && it->told == TOLD_NOTHING) ||
               (!it->is_over && it->span.start_ns <= now_ns - FEED_FORGOTTEN_NS);
    if (it->told == TOLD_NOTHING)
        return it->span.end_ns < now_ns - NEWS_NS;
    return it->span.end_ns < now_ns - (it->told == TOLD_END ? EPISODE_KEPT_NS : NS_PER_DAY);
}

static bool is_stopping(void *unused)
{
    (void)unused;
    return daemon_stopping();
}

/* Back to the last full moment of any episode whose end has not been told. */
static struct span choose_range(const struct incidents *incidents, int64_t now_ns)
{
    struct span range = {now_ns - NEWS_NS, now_ns + NS_PER_MINUTE};

    for (size_t i = 0; i < incidents->count; i++) {
        const struct incident *it = &incidents->items[i];

        if (it->kind == INCIDENT_FULL_LINK && it->told == TOLD_START)
            range.start_ns =
                MIN_OF(range.start_ns, MAX_OF(it->span.end_ns - 1, now_ns - NS_PER_DAY));
    }
    return span_round_out(range, NS_PER_MINUTE);
}

int watch_look(const struct watch *watch, struct incidents *incidents, struct error *err)
{
    struct warnings warnings = {0};
    struct query query = QUERY_DEFAULTS;
    const int64_t now_ns = time_now();
    struct span recent = query.range = choose_range(incidents, now_ns);
    const struct view_request request = {.folder = watch->folder,
                                         .config = watch->config,
                                         .names = names_new(),
                                         .warnings = &warnings,
                                         .range = query.range,
                                         .batch_bytes_max = watch->batch_bytes_max,
                                         .cancellation = {is_stopping, NULL}};
    struct view *view = view_open(&request, err);
    const struct traffic *traffic = view ? view_traffic(view, err) : NULL;
    int result = traffic ? traffic_describe(traffic, &recent, false, err) : -1;

    if (result == 0) {
        look_at_sources(watch, incidents, traffic->catalog);
        result = look_at_links(watch, incidents, traffic, &query, err);
    }
    for (size_t i = incidents->count; i > 0; i--)
        if (is_done_with(&incidents->items[i - 1], now_ns))
            incidents_remove(incidents, i - 1);
    view_close(view);
    warnings_release(&warnings);
    names_free(request.names);
    return result;
}
