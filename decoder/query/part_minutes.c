#include "decoder/query/part_minutes.h"

struct user_part {
    struct user_part_key {
        name_id user, team, link;
        uint32_t direction, reason, counted;
    } key;
    struct splitter splitter; /* of the user's traffic within the part */
    uint64_t minute_bytes, read_bytes;
};

struct division {
    const struct scan *scan;
    struct span part;
    struct map users;
};

void part_minutes_find(struct span range, struct span parts[2])
{
    const int64_t first_ns = MIN_OF(time_ceil(range.start_ns, NS_PER_MINUTE), range.end_ns);

    parts[0] = (struct span){range.start_ns, first_ns};
    parts[1] =
        (struct span){MAX_OF(time_floor(range.end_ns, NS_PER_MINUTE), first_ns), range.end_ns};
}

static struct user_part *obtain_user(struct division *division, const struct share *share)
{
    return map_obtain(&division->users,
                      &(struct user_part_key){share->user, share->team, share->link,
                                              share->direction, share->reason, share->counted});
}

static void on_users(void *context, const struct share *shares, size_t count)
{
    struct division *division = context;

    for (const struct share *share = shares; share < shares + count; share++) {
        struct user_part *user = obtain_user(division, share);

        user->minute_bytes += share->volume.bytes;
        if (span_holds(division->part, share->time_ns))
            volume_add(&user->splitter.whole, &share->volume);
    }
}

static void on_details(void *context, const struct share *shares, size_t count)
{
    struct division *division = context;

    for (size_t i = 0; i < count; i++) {
        struct share share = shares[i];
        struct user_part *user = obtain_user(division, &share);

        if (!user->splitter.whole.bytes)
            continue;
        user->read_bytes += share.volume.bytes;
        share.volume =
            splitter_next(&user->splitter, (double)MIN_OF(user->read_bytes, user->minute_bytes) /
                                               (double)user->minute_bytes);
        share.time_ns = division->part.start_ns;
        division->scan->shares(division->scan->context, &share, 1);
    }
}

static bool wants_link(void *context, name_id link)
{
    const struct division *division = context;

    return scan_wants_link(division->scan, link);
}

static int scan_part(const struct traffic *traffic, const struct scan *scan, struct span part,
                     struct error *err)
{
    const column_set of_users = SHARE_COLUMN(user) | SHARE_COLUMN(team) | SHARE_COLUMN(link) |
                                SHARE_COLUMN(direction) | SHARE_COLUMN(reason);
    struct division division = {scan, part, MAP_OF(struct user_part, key)};
    struct scan details = *scan;

    details.range = span_round_out(part, NS_PER_MINUTE);
    details.needed |= of_users;
    details.filter = NULL;
    details.shares = on_details;
    details.wants_link = wants_link;
    details.context = &division;

    struct scan users = details;

    users.needed = of_users | SHARE_COLUMN(time_ns);
    users.step_ns = 0;
    users.quiet = true;
    users.shares = on_users;

    const bool failed =
        traffic->scan(traffic, &users, err) < 0 || traffic->scan(traffic, &details, err) < 0;

    map_release(&division.users);
    return failed ? -1 : 0;
}

int part_minutes_scan(const struct traffic *traffic, const struct scan *scan, struct error *err)
{
    struct scan piece = *scan;
    struct span parts[2];

    part_minutes_find(scan->range, parts);
    piece.range = (struct span){parts[0].end_ns, parts[1].start_ns};
    piece.partial = true;
    if (span_length(piece.range) && traffic->scan(traffic, &piece, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (span_length(parts[i]) && scan_part(traffic, &piece, parts[i], err) < 0)
            return -1;
    if (scan->quiet)
        return 0;

    /* An empty scan says why it is. */
    if (!span_length(scan_covered_span(traffic->catalog, scan)))
        return traffic->scan(traffic, scan, err);
    warn_of_unaligned_times(traffic->catalog, scan->range, scan->step_ns);
    warnings_add(traffic->catalog->warnings, WARNING_FROM_MINUTES,
                 "the range cuts a minute, of which the store has only users' totals: those are "
                 "divided as in the whole minute");
    return 0;
}
