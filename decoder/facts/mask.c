/*
 * Everything here lists what may be seen, not what may not. So a new column, kind of fact or kind
 * of warning is hidden until someone decides otherwise.
 */
#include "decoder/facts/mask.h"

#include <stdlib.h>

#include "common/text.h"

struct viewer viewer_find(const struct config *config, const char *user)
{
    for (size_t i = 0; i < config->team_count; i++) {
        const struct group_config *team = &config->teams[i];

        for (size_t k = 0; k < team->users.count; k++)
            if (!strcmp(team->users.words[k], user))
                return (struct viewer){user, team->name, team->sees_all};
    }
    return (struct viewer){.user = user};
}

/* Rows */

/* One scan on its way through the mask. */
struct masking {
    const struct mask *mask;
    const struct scan *asked;
    column_set public;
};

/* A link's load, by team or by the reason for having no owner. */
column_set mask_public_columns(void)
{
    return (shape_columns(SHAPE_LOADS) & ~measure_columns()) | SHARE_COLUMN(bundle) |
           SHARE_COLUMN(team) | SHARE_COLUMN(reason) | SHARE_COLUMN(counted) |
           SHARE_COLUMN(summed_seconds);
}

/* By team where there is one: a pod of another team may happen to run under the viewer's uid. */
static bool is_own(const struct mask *mask, const struct share *share)
{
    return !share->reason && (share->team ? share->team == mask->team : share->user == mask->user);
}

static struct share masked(const struct masking *masking, const struct share *share)
{
    if (is_own(masking->mask, share)) {
        struct share own = *share;

        if (!map_find(&masking->mask->known_users, &own.peer_user))
            own.peer_user = own.peer_program = NAME_NONE;
        return own;
    }

    struct share total = share_of_interval(share->link, share->time_ns);

    FOR_EACH_COLUMN (column, masking->public)
        value_copy((char *)&total + column->offset, column_value(column, share),
                   column_size(column));
    total.basis = share->reason ? BASIS_NONE : BASIS_HIDDEN;
    total.volume = share->volume;
    total.active = share->active;
    return total;
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    const struct masking *masking = context;
    const struct scan *asked = masking->asked;
    struct share_stream out = {.deliver = asked->shares, .context = asked->context};

    for (const struct share *share = shares; share < shares + count; share++) {
        const struct share seen = masked(masking, share);

        /* One without bytes tells of a stalled connection. */
        if (seen.volume.bytes || is_own(masking->mask, share))
            share_stream_add(&out, &seen);
    }
    share_stream_flush(&out);
}

static void on_fact(void *context, enum fact_kind kind, const struct fact *fact)
{
    const struct masking *masking = context;
    const struct scan *asked = masking->asked;
    const bool has_owner = kind == FACT_MOVER || kind == FACT_SUSPECT;

    if (kind == FACT_LOAD || kind == FACT_TALLY ||
        (kind == FACT_HEALTH && fact->source_kind == SOURCE_PROBE)) {
        asked->facts(asked->context, kind, fact);
    } else if (has_owner && is_own(masking->mask, &fact->share)) {
        struct fact seen = *fact;

        seen.share = masked(masking, &fact->share);
        asked->facts(asked->context, kind, &seen);
    } else if (kind == FACT_MOVER && fact->role == MOVER_WHOLE) {
        asked->facts(asked->context, kind,
                     &(struct fact){masked(masking, &fact->share), .address = ADDR_UNKNOWN});
    }
}

static bool wants_link(void *context, name_id link)
{
    return scan_wants_link(((const struct masking *)context)->asked, link);
}

static bool wants_ends(void *context, const struct fact *mover)
{
    const struct masking *masking = context;
    const struct scan *asked = masking->asked;

    return is_own(masking->mask, &mover->share) &&
           (!asked->wants_ends || asked->wants_ends(asked->context, mover));
}

/* Filters. Were one applied before the mask, a total would tell whether a guess was right. */

static bool passes_masked(const void *context, const struct share *share)
{
    const struct masking *masking = context;
    const struct share seen = masked(masking, share);

    return query_matches(masking->asked->filter, &seen);
}

/* These, and those by which to mask them. */
static column_set with_deciding_columns(column_set set)
{
    return set | SHARE_COLUMN(user) | SHARE_COLUMN(team) | SHARE_COLUMN(reason) |
           (set & SHARE_COLUMN(peer_program) ? SHARE_COLUMN(peer_user) : 0);
}

/* A store may skip the rows that fail a condition, unless masking would let them pass it. */
static bool holds_before_masking(const struct masking *masking, const struct column *dimension)
{
    const struct share blank = share_of_interval(NAME_NONE, 0);

    return masking->public & column_bit_at(dimension->offset) ||
           (!COLUMN_IS(dimension, basis) &&
            !query_matches_on(masking->asked->filter, &blank, dimension->offset));
}

/* Free its `where`. */
static struct query filter_through_mask(const struct masking *masking)
{
    const struct query *asked = masking->asked->filter;
    struct query filter = *asked;

    filter.test = (struct share_test){passes_masked, masking,
                                      with_deciding_columns(query_filter_columns(asked))};
    filter.where = memory_alloc(asked->where_count + 1, sizeof *filter.where);
    filter.where_count = 0;
    for (size_t i = 0; i < asked->where_count; i++)
        if (holds_before_masking(masking, asked->where[i].dimension))
            filter.where[filter.where_count++] = asked->where[i];
    return filter;
}

/* Warnings */

/* Whether it names only links, sites, teams and times. */
static bool is_public(const struct warning *warning)
{
    switch (warning->kind) {
    case WARNING_GAP:
    case WARNING_OVERLAPPING_RUNS:
        return text_starts_with(warning->message, "link ");
    case WARNING_UNKNOWN_NAME:
        return !text_starts_with(warning->message, "service=");
    case WARNING_LOSSY_MIRROR: /* where the witness is a probe, it names the sites that talked */
        return !strstr(warning->message, " traffic from ");
    case WARNING_DROPPED_FRAMES:
    case WARNING_UNPLACED_LINKS:
    case WARNING_UNALIGNED_TIME:
    case WARNING_NO_TRAFFIC_DATA:
    case WARNING_ONE_WAY_MIRROR:
    case WARNING_DUPLICATE_FRAMES:
    case WARNING_NOT_ERSPAN:
    case WARNING_SLICED_FRAMES:
    case WARNING_COUNTER_RESET:
    case WARNING_NO_COMMON_TIME:
    case WARNING_NO_SPEED:
    case WARNING_EXPIRED:
    case WARNING_NOT_JOINED_YET:
    case WARNING_OLD_CONFIGURATION:
    case WARNING_LOST_ROLLUPS:
    case WARNING_FROM_MINUTES:
    case WARNING_UNWATCHED_SITE:
    case WARNING_LOST_EXPORTS:
    case WARNING_UNKNOWN_SAMPLING_RATE:
    case WARNING_LATE_EXPORTS:
    case WARNING_EXPORTS_STOOD_IN:
    case WARNING_UNREADABLE_FRAMES:
    case WARNING_HOST_COUNTS:
    case WARNING_NO_COST:
    case WARNING_PART_OF_PERIOD:
    case WARNING_PENDING: /* answers make this and the next from masked shares */
    case WARNING_NO_MATCH:
        return true;
    default:
        return false;
    }
}

static const char *summary_of(const struct warning *warning)
{
    if (warning_is_of_an_agent(warning))
        return "the agent on a host lost records, or was down";
    if (warning_is_of_counting_once(warning->kind) || warning->kind == WARNING_LOSSY_MIRROR)
        return "a probe or its mirror missed some traffic";
    return "this concerns a host, a file or a service";
}

/* A hidden one keeps its code, and whether it leaves the answer incomplete. */
void mask_warnings(struct warnings *warnings)
{
    for (size_t i = 0; i < warnings->count; i++) {
        struct warning *warning = &warnings->items[i];

        if (is_public(warning))
            continue;

        char *message =
            memory_printf("%s; those who see all traffic have the details", summary_of(warning));

        free(warning->message);
        warning->message = message;
    }
    warnings_drop_repeats(warnings);
}

static int scan_masked(const struct traffic *traffic, const struct scan *asked, struct error *err)
{
    const struct mask *mask = traffic->context;
    struct masking masking = {mask, asked, mask_public_columns()};
    struct query filter = asked->filter ? filter_through_mask(&masking) : (struct query){0};
    struct scan scan = *asked;

    scan.needed = with_deciding_columns(asked->needed);
    scan.filter = asked->filter ? &filter : NULL;
    scan.skips_owners = asked->skips_owners && !scan_wants(asked, FACT_SHARE);
    scan.shares = on_shares;
    scan.facts = on_fact;
    scan.wants_link = asked->wants_link ? wants_link : NULL;
    scan.wants_ends = wants_ends;
    scan.context = &masking;

    const int result = traffic->unmasked->scan(traffic->unmasked, &scan, err);

    mask_warnings(traffic->catalog->warnings);
    free(filter.where);
    return result;
}

void mask_init(struct mask *mask, const struct traffic *whole, const struct viewer *viewer)
{
    const struct config *config = whole->catalog->config;
    struct names *names = whole->catalog->names;

    *mask = (struct mask){
        .traffic = {.catalog = whole->catalog,
                    .scan = scan_masked,
                    .context = mask,
                    .unmasked = whole},
        .user = names_add(names, viewer->user),
        .team = names_add(names, viewer->team),
        .known_users = SET_OF(name_id),
    };
    map_add(&mask->known_users, &mask->user);
    for (size_t i = 0; viewer->team && i < config->team_count; i++) {
        const struct group_config *team = &config->teams[i];

        for (size_t k = 0; !strcmp(team->name, viewer->team) && k < team->users.count; k++)
            map_add(&mask->known_users, &(name_id){names_add(names, team->users.words[k])});
    }
}

void mask_release(struct mask *mask)
{
    map_release(&mask->known_users);
}
