/* Episodes as an answer. */
#include <math.h>

#include "decoder/query/answer.h"
#include "decoder/query/episodes.h"
#include "decoder/query/tcp_answer.h"
#include "decoder/query/why.h"
#include "decoder/query/why_bundle.h"

struct timeline_view episode_timeline(const struct episode *episode)
{
    const struct load_series *series = episode->series;
    struct span span = span_hull(episode->before, episode->span);
    const struct span data = span_hull(span, span_set_hull(&series->covered));

    span.end_ns = MIN_OF(span.end_ns + span_length(span) / 4 + series->step_ns, data.end_ns);

    const int64_t steps = (span_length(span) + series->step_ns - 1) / series->step_ns;
    const int64_t steps_a_point = (steps + WHY_TIMELINE_POINTS - 1) / WHY_TIMELINE_POINTS;
    struct timeline_view view = {.span = {span.start_ns, span.start_ns},
                                 .step_ns = steps_a_point * series->step_ns};

    for (; view.span.end_ns < span.end_ns && view.count < WHY_TIMELINE_POINTS;
         view.span.end_ns += view.step_ns) {
        const struct load_average load =
            load_average(series, (struct span){view.span.end_ns, view.span.end_ns + view.step_ns});

        view.occupied_bps[view.count++] = load.seconds > 0 ? load.occupied_bps : NAN;
    }
    return view;
}

static json_t *rate_json(double bps)
{
    return isnan(bps) ? json_null() : json_integer(llround(bps));
}

static json_t *utilization_json(const struct load_series *series, double bps)
{
    return series->speed_bps ? json_real(round(1e4 * bps / (double)series->speed_bps) / 1e4)
                             : json_null();
}

static json_t *ends_json(const struct names *names, const struct why_ends *ends)
{
    json_t *list = json_array();
    char address[ADDR_TEXT_SIZE];

    for (size_t i = 0; i < MIN_OF(ends->count, WHY_ENDS_LISTED); i++) {
        const struct why_end_key *key = &ends->busiest[i]->key;
        const uint32_t pid = process_rank_pid(ends->busiest[i]->busiest_process);
        json_t *object = json_object();

        answer_put_text(object, "host", names_text(names, key->host));
        answer_put_text(object, "address", key->host ? NULL : addr_format(&key->addr, address));
        if (key->is_peer) {
            answer_put_text(object, "user", names_text(names, key->user));
            answer_put_text(object, "program", names_text(names, key->program));
        } else {
            json_object_set_new(object, "pid", pid ? json_integer(pid) : json_null());
        }
        answer_put_number(object, "bytes", ends->busiest[i]->bytes);
        json_array_append_new(list, object);
    }
    return list;
}

static void put_health(json_t *object, const struct mover *mover)
{
    const struct tcp_sums *tcp = &mover->tcp_during;
    const bool is_known = mover_has_health(mover);

    answer_put_text(object, "evidence", !mover->squeezed ? NULL : is_known ? "tcp" : "rate");
    json_object_set_new(
        object, "held",
        rounded_json(is_known ? (double)tcp->wait_us[TCP_NETWORK] / (double)tcp_known_us(tcp) : NAN,
                     4));
    json_object_set_new(object, "before_rtt_ms", rounded_json(tcp_rtt_ms(&mover->tcp_before), 3));
    tcp_put_json(object, tcp);
}

static void put_user(json_t *object, const struct names *names, const struct mover_key *key)
{
    answer_put_text(object, "user", names_text(names, key->user));
    if (key->team)
        answer_put_text(object, "team", names_text(names, key->team));
}

static json_t *movers_json(const struct why *why, const struct episode *episode,
                           const struct mover **movers, size_t count)
{
    const struct names *names = why->catalog->names;
    json_t *list = json_array();

    for (size_t i = 0; i < query_rows_kept(why->query, count); i++) {
        const struct mover *mover = movers[i];
        json_t *object = json_object();

        put_user(object, names, &mover->key);
        answer_put_text(object, "program", names_text(names, mover->key.program));
        answer_put_text(object, "job", names_text(names, mover->key.job));
        answer_put_text(object, "service", names_text(names, mover->key.service));
        answer_put_text(object, "reason", reason_name(mover->key.reason));
        json_object_set_new(object, "before_bps",
                            rate_json(span_length(episode->before) ? mover->before_bps : NAN));
        json_object_set_new(object, "during_bps", rate_json(mover->during_bps));
        json_object_set_new(object, "error_bps", rate_json(mover->error_bps));
        if (mover_change_bps(mover) < 0 || mover->squeezed)
            json_object_set_new(object, "squeezed", json_boolean(mover->squeezed));
        put_health(object, mover);
        answer_put_number(object, "host_count", mover->hosts.count);
        json_object_set_new(object, "more_hosts", json_boolean(mover->hosts.more));
        json_object_set_new(object, "hosts", ends_json(names, &mover->hosts));
        answer_put_number(object, "peer_count", mover->peers.count);
        json_object_set_new(object, "more_peers", json_boolean(mover->peers.more));
        json_object_set_new(object, "peers", ends_json(names, &mover->peers));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *cause_json(const struct why *why, const struct episode *episode)
{
    if (!episode->cause_count)
        return json_null();

    const struct names *names = why->catalog->names;
    const struct cause *cause = episode->causes;
    const struct mover *user = cause_mover(why, cause);
    json_t *object = json_object();

    put_user(object, names, &user->key);
    answer_put_text(object, "program", names_text(names, cause->values[CAUSE_PROGRAM]));
    answer_put_text(object, "job", names_text(names, cause->values[CAUSE_JOB]));
    answer_put_number(object, "job_count", cause->job_count);
    answer_put_text(object, "service", names_text(names, cause->values[CAUSE_SERVICE]));
    answer_put_text(object, "reason", reason_name(user->key.reason));
    json_object_set_new(object, "share", json_real(round(1e4 * cause->share) / 1e4));
    json_object_set_new(object, "before_bps",
                        rate_json(span_length(episode->before) ? user->before_bps : NAN));
    json_object_set_new(object, "during_bps", rate_json(user->during_bps));
    return object;
}

static json_t *series_json(const struct why *why, const struct load_series *series)
{
    json_t *object = json_object();

    answer_put_text(object, "link", names_text(why->catalog->names, series->key.link));
    answer_put_text(object, "direction", direction_name(series->key.direction));
    json_object_set_new(object, "speed_bps",
                        rate_json(series->speed_bps ? (double)series->speed_bps : NAN));
    return object;
}

static json_t *timeline_json(const struct episode *episode)
{
    const struct timeline_view view = episode_timeline(episode);
    json_t *object = json_object(), *rates = json_array();

    for (size_t i = 0; i < view.count; i++)
        json_array_append_new(rates, rate_json(view.occupied_bps[i]));
    answer_put_span(object, view.span);
    json_object_set_new(object, "occupied_bps", rates);
    return object;
}

json_t *episode_summary_json(const struct why *why, const struct episode *episode)
{
    json_t *object = series_json(why, episode->series), *before = json_null();

    if (span_length(episode->before)) {
        answer_put_span(before = json_object(), episode->before);
        json_object_set_new(before, "utilization",
                            utilization_json(episode->series, episode->load_before.occupied_bps));
    }
    answer_put_span(object, episode->span);
    json_object_set_new(object, "ongoing", json_boolean(episode->ongoing));
    json_object_set_new(object, "utilization",
                        utilization_json(episode->series, episode->load.occupied_bps));
    json_object_set_new(object, "before", before);
    json_object_set_new(object, "seen_bps", rate_json(episode->load.seen_bps));
    json_object_set_new(object, "unattributed_bps", rate_json(episode->unattributed_bps));
    json_object_set_new(object, "unseen_bps", rate_json(episode->load.unseen_bps));
    json_object_set_new(object, "bundle", bundle_load_json(episode->bundle, why->catalog->names));
    json_object_set_new(object, "cause", cause_json(why, episode));
    return object;
}

static json_t *episode_json(const struct why *why, const struct episode *episode)
{
    json_t *object = episode_summary_json(why, episode);

    json_object_set_new(object, "sentences", episode_sentences(why, episode));
    json_object_set_new(object, "grew",
                        movers_json(why, episode, episode->grew, episode->grew_count));
    json_object_set_new(object, "shrank",
                        movers_json(why, episode, episode->shrank, episode->shrank_count));
    json_object_set_new(object, "victims",
                        movers_json(why, episode, episode->victims, episode->victim_count));
    json_object_set_new(object, "timeline", timeline_json(episode));
    return object;
}

json_t *why_json(const struct why *why)
{
    json_t *episodes = json_array(), *peaks = json_array();

    for (size_t i = 0; i < why->episode_count; i++)
        json_array_append_new(episodes, episode_json(why, &why->episodes[i]));
    for (size_t i = 0; i < why->peaks.count; i++) {
        const struct why_peak *peak = map_item(&why->peaks, i);
        const struct load_series series = {.key = peak->key, .speed_bps = peak->speed_bps};
        json_t *object = series_json(why, &series);

        json_object_set_new(object, "utilization",
                            utilization_json(&series, peak->utilization * (double)peak->speed_bps));
        json_array_append_new(peaks, object);
    }

    json_t *answer =
        json_pack("{so sf so}", "episodes", episodes, "threshold", why->threshold, "peaks", peaks);
    json_object_set_new(answer, "bursts", bursts_json(why));
    warnings_put_json(why->catalog->warnings, answer);
    return answer;
}
