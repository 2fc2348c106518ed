/* The stages of why_make that follow the finding of episodes, in their order. */
#pragma once

#include "decoder/query/why.h"

/* Where the episodes of a link and direction lie among all. */
struct episode_run {
    struct load_key key;
    size_t first, count;
};

int why_read_movers(struct why *why, const struct traffic *traffic, struct error *err);
int why_find_causes(struct why *why, const struct traffic *traffic, struct error *err);

/* Fills `grew` and `shrank`, which point into the movers: none may be added afterwards. */
void why_list_movers(struct why *why);
void why_list_victims(struct why *why);
int why_find_bursts(struct why *why, const struct traffic *traffic, struct error *err);

/* The movers that the answer lists. */
enum mover_set why_set_of_rows(const struct why *why);

/* By more than noise and its sampling error. */
bool mover_has_changed(const struct episode *episode, const struct mover *mover);

/* The largest change first. */
int movers_compare(const struct mover *a, const struct mover *b, const struct names *names);

static inline struct span step_before(const struct episode *episode)
{
    return (struct span){episode->span.start_ns - episode->series->step_ns, episode->span.start_ns};
}

static inline double bps_of(uint64_t bytes, double seconds)
{
    return seconds > 0 ? 8 * (double)bytes / seconds : 0;
}

static inline struct mover_key mover_key_of(uint32_t episode, enum mover_set set,
                                            const struct share *share)
{
    return (struct mover_key){
        episode,        set,        share->reason,  share->user,
        share->program, share->job, share->service, share->user ? NAME_NONE : share->team};
}

static inline struct mover_key user_key_of(uint32_t episode, const struct share *share)
{
    return (struct mover_key){.episode = episode,
                              .set = MOVERS_USERS,
                              .reason = share->reason,
                              .user = share->user,
                              .team = share->user ? NAME_NONE : share->team};
}
