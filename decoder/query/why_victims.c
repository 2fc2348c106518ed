/*
 * Who a full link hurt. TCP's own account proves it: they wanted to send, and the network held
 * them. Without that account, a fall in rate makes it probable.
 */
#include <math.h>
#include <stdlib.h>

#include "decoder/query/why_movers.h"

/* Of the episode, up to a second: any new connection waits so long while it gathers speed. */
#define HELD_PART_MIN 0.1

/* Of its rate before: one that lost less, and was held as much before, has another bottleneck. */
#define FALL_MIN 0.1

/* As parts of a mover's rate before: a smaller difference is noise, and less than this is idle. */
#define SLOWED_MIN 0.1
#define RUNNING_MIN 0.02

/* During the episode, for as long as it went on. Its last step is of a part, so it is left out. */
static double running_bps(const struct episode *episode, const struct mover *mover)
{
    if (!span_length(mover->last) || mover->last.end_ns >= episode->span.end_ns)
        return mover->during_bps;
    return bps_of(
        mover->during.bytes - mover->last_bytes,
        load_average(episode->series, (struct span){episode->span.start_ns, mover->last.start_ns})
            .seconds);
}

/*
 * A lower average is not enough: a transfer that ends has one too. One that went on must have been
 * faster just before or just after. One that stood still must have been running at both times.
 */
static bool was_slowed(const struct episode *episode, const struct mover *mover)
{
    const struct load_series *series = episode->series;
    const double bps = running_bps(episode, mover), fall_bps = mover->before_bps - bps;
    const double faster_bps = bps + fall_bps / 4;
    const bool was_faster = bps_of(mover->just_before_bytes,
                                   load_average(series, step_before(episode)).seconds) > faster_bps;
    const bool recovered =
        bps_of(mover->after_bytes, load_average(series, episode->after).seconds) > faster_bps;

    if (bps < RUNNING_MIN * mover->before_bps)
        return was_faster && recovered;
    if (mover->last.end_ns < episode->span.end_ns && fall_bps < SLOWED_MIN * mover->before_bps)
        return false;
    return was_faster || recovered;
}

static bool is_a_cause(const struct why *why, const struct episode *episode,
                       const struct mover *mover)
{
    for (size_t i = 0; i < episode->cause_count && mover_change_bps(mover) > 0; i++) {
        const struct mover_key *user = &cause_mover(why, &episode->causes[i])->key;

        if (user->user == mover->key.user && user->team == mover->key.team &&
            user->reason == mover->key.reason)
            return true;
    }
    return false;
}

/* The full link held it back, and it is not what filled the link. */
static bool was_held(const struct why *why, const struct episode *episode,
                     const struct mover *mover)
{
    const double least_s = fmin(HELD_PART_MIN * episode->load.seconds, 1);
    const bool as_before =
        tcp_was_held(&mover->tcp_before) && mover->during_bps > (1 - FALL_MIN) * mover->before_bps;

    return tcp_was_held(&mover->tcp_during) &&
           (double)mover->tcp_during.wait_us[TCP_NETWORK] >= least_s * 1e6 && !as_before &&
           !is_a_cause(why, episode, mover);
}

static bool was_squeezed(const struct why *why, const struct episode *episode,
                         const struct mover *mover)
{
    if (mover_has_health(mover))
        return was_held(why, episode, mover);
    return mover_change_bps(mover) < 0 && mover_has_changed(episode, mover) &&
           was_slowed(episode, mover);
}

/* Those who lost the most first, then those who were held longest. */
static int compare_victims(const void *left, const void *right, void *names)
{
    const struct mover *a = *(const struct mover *const *)left;
    const struct mover *b = *(const struct mover *const *)right;
    int order = COMPARE(fmin(mover_change_bps(a), 0), fmin(mover_change_bps(b), 0));

    order = order ? order
                  : COMPARE(b->tcp_during.wait_us[TCP_NETWORK], a->tcp_during.wait_us[TCP_NETWORK]);
    return order ? order : movers_compare(a, b, names);
}

void why_list_victims(struct why *why)
{
    const enum mover_set rows = why_set_of_rows(why);

    for (size_t i = 0; i < why->movers.count; i++) {
        struct mover *mover = map_item(&why->movers, i);
        struct episode *episode = &why->episodes[mover->key.episode];

        mover->squeezed = mover->key.set == rows && was_squeezed(why, episode, mover);
        if (!mover->squeezed)
            continue;
        episode->victims = memory_reserve(episode->victims, &episode->victim_capacity,
                                          episode->victim_count + 1, sizeof(void *));
        episode->victims[episode->victim_count++] = mover;
    }
    for (size_t i = 0; i < why->episode_count; i++)
        if (why->episodes[i].victims)
            qsort_r(why->episodes[i].victims, why->episodes[i].victim_count, sizeof(void *),
                    compare_victims, why->catalog->names);
}
