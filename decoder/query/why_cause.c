/*
 * Each episode's cause. Users' totals choose it, as a store keeps those exactly. Their movers only
 * say which program, job and service it was.
 */
#include <math.h>

#include "decoder/query/why_movers.h"

/* Of a user's growth or traffic, a smaller part does not change how it is described. */
#define NEGLIGIBLE_PART 0.02

/* A job or mover whose rate rose by less of itself was running steadily. */
#define GROWTH_MIN 0.1

/* The growth under one value of one field: of a cause, or with ALL_USERS of everybody. */
struct part {
    struct part_key {
        uint32_t episode, cause, field;
        name_id value;
    } key;
    double growth_bps, during_bps;
};

enum { ALL_USERS = WHY_CAUSES_MAX };

/* Who */

static void add_candidate(struct why *why, struct episode *episode, size_t index)
{
    const struct mover *user = map_item(&why->movers, index);
    size_t at = episode->cause_count;

    for (; at > 0 && movers_compare(user, cause_mover(why, &episode->causes[at - 1]),
                                    why->catalog->names) < 0;
         at--)
        if (at < WHY_CAUSES_MAX)
            episode->causes[at] = episode->causes[at - 1];
    if (at < WHY_CAUSES_MAX)
        episode->causes[at] = (struct cause){.mover = index, .parts = MOVERS_ALL};
    episode->cause_count = MIN_OF(episode->cause_count + 1, WHY_CAUSES_MAX);
}

static void choose_users(struct why *why)
{
    for (size_t i = 0; i < why->movers.count; i++) {
        const struct mover *user = map_item(&why->movers, i);
        struct episode *episode = &why->episodes[user->key.episode];

        if (user->key.set != MOVERS_USERS || mover_change_bps(user) <= 0)
            continue;
        episode->growth_bps += mover_change_bps(user);
        if (mover_has_changed(episode, user))
            add_candidate(why, episode, i);
    }
    for (struct episode *it = why->episodes; it < why->episodes + why->episode_count; it++) {
        for (struct cause *cause = it->causes; cause < it->causes + it->cause_count; cause++) {
            cause->share = mover_change_bps(cause_mover(why, cause)) / it->growth_bps;
            if (cause->share < WHY_NAMED_PART_MIN * it->causes->share)
                it->cause_count = (size_t)(cause - it->causes);
        }
    }
}

/* NULL if the mover's user is none. */
static struct cause *find_cause(const struct why *why, const struct mover *mover)
{
    struct episode *episode = &why->episodes[mover->key.episode];

    for (struct cause *it = episode->causes; it < episode->causes + episode->cause_count; it++) {
        const struct mover_key *user = &cause_mover(why, it)->key;

        if (user->user == mover->key.user && user->team == mover->key.team &&
            user->reason == mover->key.reason)
            return it;
    }
    return NULL;
}

/* Movers that a store did not keep */

struct small_movers {
    struct why *why;
    uint32_t episode;
    const struct query *of_user;
    bool during;
    double seconds;
};

static void on_small_shares(void *context, const struct share *shares, size_t count)
{
    const struct small_movers *small = context;
    const struct load_key *key = &small->why->episodes[small->episode].series->key;

    for (const struct share *share = shares; share < shares + count; share++) {
        if (share->link != key->link || share->direction != key->direction ||
            !query_matches(small->of_user, share))
            continue;

        const struct mover_key of_share = mover_key_of(small->episode, MOVERS_SMALL, share);
        struct mover *mover = map_obtain(&small->why->movers, &of_share);

        *(small->during ? &mover->during_bps : &mover->before_bps) +=
            8 * (double)share->volume.bytes / small->seconds;
    }
}

/* Those within the span, or if there is none the one that holds that moment. */
static struct span whole_minutes(struct span span, int64_t moment_ns)
{
    const struct span within = {time_ceil(span.start_ns, NS_PER_MINUTE),
                                time_floor(span.end_ns, NS_PER_MINUTE)};

    return span_length(within)
               ? within
               : span_round_out((struct span){moment_ns, moment_ns + 1}, NS_PER_MINUTE);
}

/* Minutes have every job. They fit the episode only roughly, which is enough for proportions. */
static int read_small_movers(struct why *why, const struct traffic *traffic,
                             struct episode *episode, struct error *err)
{
    struct condition is_user = {.dimension = column_after(NULL, SHARE_COLUMN(user)),
                                .number = cause_mover(why, episode->causes)->key.user};
    const struct query of_user = {.where = &is_user, .where_count = 1, .range = ALL_TIME};
    const struct span during =
        whole_minutes(episode->span, episode->span.start_ns + span_length(episode->span) / 2);
    const struct span spans[] = {
        whole_minutes(episode->before, MIN_OF(episode->before.start_ns, during.start_ns - 1)),
        during};
    struct small_movers small = {why, (uint32_t)(episode - why->episodes), .of_user = &of_user};
    struct scan scan = {
        .wanted = WANT(FACT_SHARE),
        .scope = SCOPE_EACH_LINK,
        .needed = SHARE_COLUMN(link) | SHARE_COLUMN(direction) | SHARE_COLUMN(reason) |
                  SHARE_COLUMN(user) | SHARE_COLUMN(program) | SHARE_COLUMN(job) |
                  SHARE_COLUMN(service),
        .filter = &of_user,
        .takes_hours = true,
        .quiet = true,
        .shares = on_small_shares,
        .context = &small,
    };

    episode->causes->parts = MOVERS_SMALL;
    for (size_t i = !span_length(episode->before); i < COUNT_OF(spans); i++) {
        scan.range = spans[i];
        small.during = i;
        small.seconds = load_average(episode->series, spans[i]).seconds;
        if (small.seconds > 0 && traffic->scan(traffic, &scan, err) < 0)
            return -1;
    }
    return 0;
}

static void note_kept_movers(struct why *why)
{
    for (size_t i = 0; i < why->movers.count; i++) {
        const struct mover *mover = map_item(&why->movers, i);
        struct cause *cause = mover->key.set == MOVERS_ALL ? find_cause(why, mover) : NULL;

        if (cause)
            cause->kept_bps += mover->before_bps + mover->during_bps;
    }
}

static bool lacks_movers(const struct why *why, const struct cause *cause)
{
    const struct mover *user = cause_mover(why, cause);

    return user->before_bps + user->during_bps - cause->kept_bps >
           NEGLIGIBLE_PART * mover_change_bps(user);
}

/* What */

static void add_part(struct map *parts, struct part_key key, const struct mover *mover)
{
    struct part *part = map_obtain(parts, &key);

    part->growth_bps += mover_change_bps(mover);
    part->during_bps += mover->during_bps;
}

static void sum_parts(const struct why *why, struct map *parts)
{
    for (size_t i = 0; i < why->movers.count; i++) {
        const struct mover *mover = map_item(&why->movers, i);
        const struct mover_key *key = &mover->key;
        const name_id values[CAUSE_FIELDS] = {key->program, key->job, key->service};
        const struct cause *cause = find_cause(why, mover),
                           *all = why->episodes[key->episode].causes;
        const enum mover_set of_user = cause ? cause->parts : MOVERS_ALL;

        if (key->set != of_user)
            continue;
        if (key->service)
            add_part(parts, (struct part_key){key->episode, ALL_USERS, CAUSE_SERVICE, key->service},
                     mover);
        for (uint32_t field = 0; cause && field < CAUSE_FIELDS; field++)
            add_part(parts,
                     (struct part_key){key->episode, (uint32_t)(cause - all), field, values[field]},
                     mover);
    }
}

/* Each field's parts together, the one that grew most first. */
static int compare_parts(const void *left, const void *right, void *names)
{
    const struct part *a = left, *b = right;
    int order = memcmp(&a->key, &b->key, offsetof(struct part_key, value));

    order = order ? order : COMPARE(b->growth_bps, a->growth_bps);
    return order ? order : names_compare(names, a->key.value, b->key.value);
}

static void describe_field(struct why *why, const struct part *parts, size_t count)
{
    struct episode *episode = &why->episodes[parts->key.episode];
    double growth_bps = 0, during_bps = 0;

    if (parts->key.cause == ALL_USERS) {
        episode->service = parts->key.value;
        episode->service_share = fmin(parts->growth_bps / episode->growth_bps, 1);
        return;
    }

    struct cause *cause = &episode->causes[parts->key.cause];

    for (const struct part *part = parts; part < parts + count; part++) {
        growth_bps += fmax(part->growth_bps, 0);
        during_bps += part->during_bps;
        cause->job_count += part->key.field == CAUSE_JOB && part->key.value &&
                            part->growth_bps > GROWTH_MIN * part->during_bps;
    }

    /* The largest movers say nothing of the others. */
    if (cause->parts == MOVERS_ALL && lacks_movers(why, cause)) {
        growth_bps = fmax(growth_bps, mover_change_bps(cause_mover(why, cause)));
        during_bps = cause_mover(why, cause)->during_bps;
        cause->job_count = 0;
    }
    if (parts->key.value && parts->growth_bps > growth_bps / 2) {
        cause->values[parts->key.field] = parts->key.value;
        cause->ran_more |= parts->during_bps < (1 - NEGLIGIBLE_PART) * during_bps;
    }
}

static void describe_causes(struct why *why)
{
    struct map parts = MAP_OF(struct part, key);

    sum_parts(why, &parts);
    map_sort(&parts, compare_parts, why->catalog->names);
    for (size_t first = 0, after = 0; first < parts.count; first = after) {
        const struct part *part = map_item(&parts, first);

        while (after < parts.count &&
               !memcmp(map_item(&parts, after), part, offsetof(struct part_key, value)))
            after++;
        describe_field(why, part, after - first);
    }
    map_release(&parts);
}

/* Where */

/* A cause's hosts and peers are those of its movers that grew. */
static void gather_ends(struct why *why)
{
    for (size_t i = 0, count = why->ends.count; i < count; i++) {
        struct why_end end = *(struct why_end *)map_item(&why->ends, i);
        const struct mover *mover = map_item(&why->movers, end.key.mover);
        const struct cause *cause = find_cause(why, mover);

        if (!cause || mover->key.set != MOVERS_ALL || !end.key.during ||
            mover_change_bps(mover) <= GROWTH_MIN * mover->during_bps)
            continue;

        struct mover *user = map_item(&why->movers, cause->mover);
        struct why_ends *ends = end.key.is_peer ? &user->peers : &user->hosts;

        ends->more |=
            (end.key.is_peer ? mover->peers.more : mover->hosts.more) || lacks_movers(why, cause);
        end.key.mover = (uint32_t)cause->mover;

        struct why_end *sum = map_obtain(&why->ends, &end.key);

        sum->bytes += end.bytes;
        sum->busiest_process = MAX_OF(sum->busiest_process, end.busiest_process);
    }
}

int why_find_causes(struct why *why, const struct traffic *traffic, struct error *err)
{
    choose_users(why);
    note_kept_movers(why);
    for (struct episode *it = why->episodes; it < why->episodes + why->episode_count; it++)
        if (it->cause_count && cause_mover(why, it->causes)->key.user &&
            lacks_movers(why, it->causes) && read_small_movers(why, traffic, it, err) < 0)
            return -1;
    describe_causes(why);
    gather_ends(why);
    return 0;
}
