/* An episode in the words that the person on call would use. */
#include <stdlib.h>

#include "common/units.h"
#include "decoder/query/counters.h"
#include "decoder/query/tcp_answer.h"
#include "decoder/query/why.h"
#include "decoder/query/why_bundle.h"

enum { SQUEEZED_NAMED_MAX = 3, ENDS_NAMED_MAX = 3 };

struct sentence_writer {
    const struct why *why;
    const struct names *names;
    const struct episode *episode;
    json_t *sentences;
    FILE *out; /* the current sentence */
    char *text;
    size_t size;
};

static FILE *begin(struct sentence_writer *writer)
{
    return writer->out = memory_stream(&writer->text, &writer->size);
}

static void end(struct sentence_writer *writer)
{
    fputc('.', writer->out);
    fclose(writer->out);
    json_array_append_new(writer->sentences, json_string(writer->text));
    free(writer->text);
}

static void tell_rate(const struct sentence_writer *writer, const char *before, double bps)
{
    char text[UNIT_TEXT_SIZE];

    fprintf(writer->out, "%s%s", before, bps > 0 ? rate_format(bps, text) : "nothing");
}

static void tell_owner(const struct sentence_writer *writer, name_id user, name_id program)
{
    fprintf(writer->out, "%s%s%s", user ? names_text(writer->names, user) : "an unnamed user",
            program ? "'s " : "", program ? names_text(writer->names, program) : "");
}

static void tell_mover(const struct sentence_writer *writer, const struct mover_key *key)
{
    if (key->reason) {
        fprintf(writer->out, "traffic without an owner (%s)", reason_meaning(key->reason));
    } else if (key->team) {
        fprintf(writer->out, "the team %s", names_text(writer->names, key->team));
    } else if (key->service) {
        fprintf(writer->out, "the service %s, for ", names_text(writer->names, key->service));
        tell_owner(writer, key->user, NAME_NONE);
        fputc(',', writer->out);
    } else {
        tell_owner(writer, key->user, key->program);
        if (key->job)
            fprintf(writer->out, " (job %s)", names_text(writer->names, key->job));
    }
}

static void tell_ends(const struct sentence_writer *writer, const char *before,
                      const struct why_ends *ends)
{
    const size_t named = MIN_OF(ends->count, ENDS_NAMED_MAX);
    char address[ADDR_TEXT_SIZE];

    fputs(before, writer->out);
    for (size_t i = 0; i < named; i++) {
        const struct why_end_key *key = &ends->busiest[i]->key;

        fputs(i == 0 ? "" : i + 1 == ends->count ? " and " : ", ", writer->out);
        fputs(key->host ? names_text(writer->names, key->host) : addr_format(&key->addr, address),
              writer->out);
        if (ends->busiest[i]->busiest_process)
            fprintf(writer->out, " (pid %u)", process_rank_pid(ends->busiest[i]->busiest_process));
        if (key->user) {
            fputs(" (", writer->out);
            tell_owner(writer, key->user, key->program);
            fputc(')', writer->out);
        }
    }
    if (ends->count > named)
        fprintf(writer->out, " and %s%zu more", ends->more ? "over " : "", ends->count - named);
    else if (ends->more)
        fputs(named ? ", among others" : "hosts that are not kept by name", writer->out);
}

/* A shaper's burst, or a frame's time being a little off, puts a full link this far over. */
#define FULL_LINK_MAX 1.02

static double percent_of_speed(double bps, double speed_bps)
{
    return bps > speed_bps && bps <= FULL_LINK_MAX * speed_bps ? 100 : 100 * bps / speed_bps;
}

static void tell_load(struct sentence_writer *writer)
{
    static const char *const ways[DIRECTION_COUNT] = {"", " inbound", " outbound", " in transit"};
    const struct episode *episode = writer->episode;
    const struct load_series *series = episode->series;
    const double speed_bps = (double)series->speed_bps;
    char length[TIME_TEXT_SIZE];

    fprintf(begin(writer), "%s ", link_label(writer->names, series->key.link));
    if (series->speed_bps) {
        fprintf(writer->out, "was full%s for %s%s, at %.0f%%", ways[series->key.direction],
                duration_format(span_length(episode->span), length),
                episode->ongoing ? " and still was when the data ends" : "",
                percent_of_speed(episode->load.occupied_bps, speed_bps));
        tell_rate(writer, " of ", speed_bps);
        if (span_length(episode->before))
            fprintf(writer->out, "; before, it was at %.0f%%",
                    percent_of_speed(episode->load_before.occupied_bps, speed_bps));
        if (episode->load.occupied_bps > FULL_LINK_MAX * speed_bps)
            fputs("; no link carries more than its speed, so check `speed`, and that the mirror "
                  "shows each frame once and after any shaper",
                  writer->out);
    } else {
        tell_rate(writer, "carried ", episode->load.seen_bps + episode->load.unseen_bps);
        fputs(ways[series->key.direction], writer->out);
        if (span_length(episode->before))
            tell_rate(writer, "; before, it carried ",
                      episode->load_before.seen_bps + episode->load_before.unseen_bps);
    }
    end(writer);
}

/* The rates that follow are of all that the user ran, which must not be taken for one program's. */
static void tell_user(const struct sentence_writer *writer, const struct cause *cause)
{
    struct mover_key key = cause_mover(writer->why, cause)->key;

    key.program = cause->values[CAUSE_PROGRAM];
    key.job = cause->values[CAUSE_JOB];
    key.service = cause->values[CAUSE_SERVICE];

    const bool is_part = cause->ran_more && (key.program || key.job || key.service);

    if (is_part) {
        tell_owner(writer, key.user, NAME_NONE);
        fputs(", mostly through ", writer->out);
        if (key.service || key.program)
            fprintf(writer->out, "%s%s", key.service ? "the service " : "",
                    names_text(writer->names, key.service ?: key.program));
        if (key.job)
            fprintf(writer->out, key.service || key.program ? " (job %s)" : "job %s",
                    names_text(writer->names, key.job));
    } else {
        tell_mover(writer, &key);
    }
    if (!key.job && cause->job_count > 1)
        fprintf(writer->out, " (%zu jobs)", cause->job_count);
    if (is_part)
        fputc(',', writer->out);
}

static void tell_cause(struct sentence_writer *writer, const struct cause *cause,
                       const char *opening)
{
    const struct episode *episode = writer->episode;
    const struct mover *mover = cause_mover(writer->why, cause);

    fputs(opening, begin(writer));
    tell_user(writer, cause);
    if (span_length(episode->before)) {
        tell_rate(writer, " grew from ", mover->before_bps);
        tell_rate(writer, " to ", mover->during_bps);
        fprintf(writer->out, ", which is %.0f%% of all growth", 100 * cause->share);
    } else {
        tell_rate(writer, " moved ", mover->during_bps);
    }
    end(writer);
    if (!mover->hosts.count)
        return;

    begin(writer);
    if (mover->hosts.count > 1)
        fprintf(writer->out, "It came from %s%zu hosts, ", mover->hosts.more ? "over " : "",
                mover->hosts.count);
    tell_ends(writer, mover->hosts.count > 1 ? "" : "It came from ", &mover->hosts);
    tell_ends(writer, ", talking to ", &mover->peers);
    end(writer);
}

static void tell_causes(struct sentence_writer *writer)
{
    const struct episode *episode = writer->episode;
    const size_t named = episode->cause_count;

    if (!episode->load.seen_bps)
        fputs("No probe saw this traffic on this link, so its owners are not known here",
              begin(writer));
    else if (!span_length(episode->before))
        fputs(
            "No probe covers the time before, so these are the largest owners, not those who grew",
            begin(writer));
    else if (!named)
        fputs("No single owner grew against the time before", begin(writer));
    if (!named || !span_length(episode->before))
        end(writer);

    for (size_t i = 0; i < named; i++)
        tell_cause(writer, &episode->causes[i],
                   i > 0                           ? "Also: "
                   : !span_length(episode->before) ? "The largest: "
                   : named > 1                     ? "The main cause: "
                                                   : "The cause: ");
}

static void tell_service(struct sentence_writer *writer)
{
    const struct episode *episode = writer->episode;
    const struct mover_key *main_cause = &cause_mover(writer->why, episode->causes)->key;
    const double part = episode->service_share;

    /* Sign-on hides whether another team's traffic was a service's. */
    if (part < 0.1 && !main_cause->user && !main_cause->reason)
        return;
    if (part < 0.1)
        fputs("No known service was responsible", begin(writer));
    else
        fprintf(begin(writer), "The known service %s was %sresponsible, with %.0f%% of the %s",
                names_text(writer->names, episode->service), part > 0.5 ? "" : "partly ",
                100 * part, span_length(episode->before) ? "growth" : "traffic");
    end(writer);
}

static void tell_victim(struct sentence_writer *writer, const struct mover *mover)
{
    const struct tcp_sums *tcp = &mover->tcp_during;
    char suffering[TCP_TEXT_SIZE];

    fputs("Squeezed: ", begin(writer));
    tell_mover(writer, &mover->key);
    if (mover->during_bps < 0.99 * mover->before_bps)
        tell_rate(writer, " fell from ", mover->before_bps);
    tell_rate(writer, mover->during_bps < 0.99 * mover->before_bps ? " to " : " moved ",
              mover->during_bps);
    if (mover_has_health(mover))
        fprintf(writer->out,
                "; it wanted to send, and the network held it for %.0f%% of the time: %s",
                100 * (double)tcp->wait_us[TCP_NETWORK] / (double)tcp_known_us(tcp),
                tcp_suffering_format(tcp, tcp_rtt_ms(&mover->tcp_before), suffering));
    else
        fputs("; the full link is the probable reason, but no agent gave TCP's own account",
              writer->out);
    end(writer);
}

static void tell_squeezed(struct sentence_writer *writer)
{
    const struct episode *episode = writer->episode;

    for (size_t i = 0, named = 0; i < episode->victim_count && named < SQUEEZED_NAMED_MAX; i++) {
        const struct mover *mover = episode->victims[i];

        if (mover_has_health(mover) ||
            mover_change_bps(mover) <= WHY_NAMED_PART_MIN * mover_change_bps(episode->victims[0])) {
            tell_victim(writer, mover);
            named++;
        }
    }
}

static void tell_unexplained(struct sentence_writer *writer)
{
    const struct episode *episode = writer->episode;
    const double unseen_bps = episode->load.unseen_bps;

    if (episode->unattributed_bps + unseen_bps <= 0) {
        fputs("Nothing is unexplained", begin(writer));
    } else {
        fprintf(begin(writer), "Unexplained: %.1f%% of the traffic",
                100 * (episode->unattributed_bps + unseen_bps) /
                    (episode->load.seen_bps + unseen_bps));
        if (episode->unattributed_bps > 0) {
            tell_rate(writer, "; ", episode->unattributed_bps);
            fputs(" has no owner", writer->out);
        }
        if (unseen_bps > 0) {
            tell_rate(writer, "; the switch counted ", unseen_bps);
            fputs(span_length(link_probed_span(writer->why->catalog, episode->series->key.link,
                                               episode->span))
                      ? " that the probe missed"
                      : " that no host with an agent explains",
                  writer->out);
        }
    }
    end(writer);
}

json_t *episode_sentences(const struct why *why, const struct episode *episode)
{
    struct sentence_writer writer = {
        .why = why, .names = why->catalog->names, .episode = episode, .sentences = json_array()};

    tell_load(&writer);
    bundle_load_add_sentences(episode->bundle, episode->series->key.link, writer.names,
                              writer.sentences);
    tell_causes(&writer);
    if (episode->cause_count)
        tell_service(&writer);
    tell_squeezed(&writer);
    tell_unexplained(&writer);
    return writer.sentences;
}
