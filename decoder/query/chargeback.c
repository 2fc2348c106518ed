#include "decoder/query/chargeback.h"

#include <math.h>
#include <stdlib.h>

#include "decoder/query/answer.h"
#include "decoder/query/review.h"

struct sample_link {
    name_id link;
    const struct billed_link *billed;
};

/* A user's part of a link's billed five minutes. */
struct in_sample {
    struct in_sample_key {
        struct charge_key charge;
        uint32_t link; /* an index */
    } key;
    struct volume volume;
};

static struct charge_key key_of(const struct share *share)
{
    return (struct charge_key){share->team, share->user, share->reason != REASON_NONE};
}

static void charge_add(struct charge *sum, const struct charge *part)
{
    volume_add(&sum->volume, &part->volume);
    sum->billed_to_server += part->billed_to_server;
    volume_add(&sum->p95, &part->p95);
}

static bool wants_link(void *context, name_id link)
{
    const struct chargeback *chargeback = context;

    return query_matches_link(chargeback->query, link);
}

/* A link's percentile is that of all its traffic, whichever rows were asked for. */
static void on_load(void *context, enum fact_kind kind, const struct fact *load)
{
    struct chargeback *chargeback = context;

    (void)kind;
    loads_add(&chargeback->loads, &load->share, 1);
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct chargeback *chargeback = context;

    for (const struct share *share = shares; share < shares + count; share++) {
        const struct charge_key key = key_of(share);

        if (!share->counted || !query_matches(chargeback->query, share))
            continue;

        struct charge *charge = map_obtain(&chargeback->by_user, &key);

        volume_add(&charge->volume, &share->volume);
        charge->billed_to_server += share->basis == BASIS_SERVER ? share->volume.bytes : 0;
        volume_add(&chargeback->by_reason[share->reason], &share->volume);
    }
}

/* The percentile */

double billed_link_bps(const struct billed_link *link)
{
    return link->seconds > 0 ? 8 * (double)link->volume.bytes / link->seconds : 0;
}

static int compare_samples(const void *left, const void *right)
{
    const struct billed_link *a = left, *b = right;
    const int order = COMPARE(billed_link_bps(b), billed_link_bps(a));

    return order ? order : COMPARE(a->sample.start_ns, b->sample.start_ns);
}

/*
 * The highest 5% are set aside, and the next is the one. Idle samples count; those of which the
 * probes cover less than half do not, unless the whole period is that short.
 */
static struct billed_link find_percentile(const struct load_series *series, struct span period)
{
    const int64_t covered_ns = span_set_overlap(&series->covered, period);
    struct billed_link *samples = memory_alloc(series->points.count, sizeof *samples);
    struct billed_link chosen = {.link = series->key.link, .direction = series->key.direction};
    size_t count = 0;

    for (size_t i = 0; i < series->points.count; i++) {
        const struct load_point *point = load_point_at(series, i);
        const struct span span = span_intersect(
            period, (struct span){point->start_ns, point->start_ns + BILLING_STEP_NS});
        const int64_t known_ns = span_set_overlap(&series->covered, span);

        if (2 * known_ns < MIN_OF(BILLING_STEP_NS, covered_ns))
            continue;
        samples[count] = chosen;
        samples[count].sample = span;
        samples[count].seconds = (double)known_ns / NS_PER_SECOND;
        samples[count++].volume = point->seen;
    }
    qsort(samples, count, sizeof *samples, compare_samples);

    const size_t all =
        MAX_OF(count, (size_t)((covered_ns + BILLING_STEP_NS / 2) / BILLING_STEP_NS));
    if (all / 20 < count)
        chosen = samples[all / 20];
    chosen.samples = all;
    free(samples);
    return chosen;
}

struct billed_link *bill_links(const struct loads *loads, const struct query *query, size_t *count)
{
    struct billed_link *links = memory_alloc(loads->series.count, sizeof *links);

    *count = 0;
    for (size_t i = 0; i < loads->series.count; i++) {
        const struct load_series *series = map_item(&loads->series, i);
        const struct billed_link billed = find_percentile(
            series, link_covered_span(loads->catalog, series->key.link, query->range));
        struct billed_link *next = &links[*count];

        if (!query_matches_on(query, &(struct share){.direction = billed.direction},
                              offsetof(struct share, direction)))
            continue;
        if (!*count || next[-1].link != billed.link)
            links[(*count)++] = billed;
        else if (billed_link_bps(&billed) > billed_link_bps(&next[-1]))
            next[-1] = billed;
    }
    return links;
}

/* The link, if the five minutes being read are the ones that it is billed for. */
static const struct billed_link *find_sampled(const struct chargeback *chargeback, name_id link)
{
    const struct sample_link *found = map_find(&chargeback->sample_links, &link);

    return found && time_floor(found->billed->sample.start_ns, BILLING_STEP_NS) ==
                        chargeback->sample_start_ns
               ? found->billed
               : NULL;
}

static bool wants_sampled_link(void *chargeback, name_id link)
{
    return find_sampled(chargeback, link);
}

static void on_sample_shares(void *context, const struct share *shares, size_t count)
{
    struct chargeback *chargeback = context;

    for (const struct share *share = shares; share < shares + count; share++) {
        const struct billed_link *link = find_sampled(chargeback, share->link);

        if (!link || share->direction != link->direction ||
            !query_matches(chargeback->query, share))
            continue;

        const struct in_sample_key key = {key_of(share), (uint32_t)(link - chargeback->links)};

        volume_add(&((struct in_sample *)map_obtain(&chargeback->in_samples, &key))->volume,
                   &share->volume);
        map_obtain(&chargeback->by_user, &key.charge);
    }
}

/* Order */

static int compare_charges(const void *left, const void *right, void *context)
{
    const struct chargeback *chargeback = context;
    const struct charge *a = left, *b = right;
    int order = COMPARE(a->key.unattributed, b->key.unattributed);

    order = order ? order : COMPARE(!a->key.team, !b->key.team);
    order = order ? order : names_compare(chargeback->catalog->names, a->key.team, b->key.team);
    order = order ? order : COMPARE(b->volume.bytes, a->volume.bytes);
    return order ? order : names_compare(chargeback->catalog->names, a->key.user, b->key.user);
}

/* By link, and then as the charges are. */
static int compare_in_samples(const void *left, const void *right, void *context)
{
    const struct chargeback *chargeback = context;
    const struct in_sample_key *a = left, *b = right;

    if (a->link != b->link)
        return COMPARE(a->link, b->link);
    return COMPARE(map_index(&chargeback->by_user, map_find(&chargeback->by_user, &a->charge)),
                   map_index(&chargeback->by_user, map_find(&chargeback->by_user, &b->charge)));
}

/*
 * Rounding the running sum keeps the rows' sum equal to the link's rate. The rows are sorted first,
 * so that who gets the odd bit does not depend on where the shares were read from.
 */
static void charge_samples(struct chargeback *chargeback)
{
    uint64_t bytes = 0;

    map_sort(&chargeback->in_samples, compare_in_samples, chargeback);
    for (size_t i = 0; i < chargeback->in_samples.count; i++) {
        const struct in_sample *part = map_item(&chargeback->in_samples, i);
        struct charge *charge = map_obtain(&chargeback->by_user, &part->key.charge);
        const double scale = 8 / chargeback->links[part->key.link].seconds;

        if (i > 0 && part[-1].key.link != part->key.link)
            bytes = 0;
        charge->p95.bytes -= (uint64_t)llround((double)bytes * scale);
        bytes += part->volume.bytes;
        charge->p95.bytes += (uint64_t)llround((double)bytes * scale);
        charge->p95.variance += part->volume.variance * scale * scale;
    }
}

/* Looks again at the billed five minutes, this time by user: once, however many links share them.
 */
static int read_samples(struct chargeback *chargeback, const struct traffic *traffic,
                        struct scan scan, struct error *err)
{
    struct map done = SET_OF(int64_t);
    int result = 0;

    for (const struct billed_link *link = chargeback->links;
         link < chargeback->links + chargeback->link_count; link++)
        if (span_length(link->sample))
            ((struct sample_link *)map_obtain(&chargeback->sample_links, &link->link))->billed =
                link;
    scan.wanted = WANT(FACT_SHARE);
    scan.scope = SCOPE_EACH_LINK;
    scan.shares = on_sample_shares;
    scan.wants_link = wants_sampled_link;
    scan.quiet = true;
    for (size_t i = 0; result == 0 && i < chargeback->sample_links.count; i++) {
        const struct sample_link *link = map_item(&chargeback->sample_links, i);
        const int64_t start_ns = time_floor(link->billed->sample.start_ns, BILLING_STEP_NS);

        chargeback->sample_start_ns = start_ns;
        scan.range = span_intersect(chargeback->query->range,
                                    (struct span){start_ns, start_ns + BILLING_STEP_NS});
        if (map_add(&done, &start_ns))
            result = traffic->scan(traffic, &scan, err);
    }
    map_release(&done);
    return result;
}

static void on_suspect(void *context, enum fact_kind kind, const struct fact *suspect)
{
    struct chargeback *chargeback = context;

    (void)kind;
    if (suspect->share.basis == BASIS_SERVER &&
        (suspect->share.counted || query_scope(chargeback->query) == SCOPE_EACH_LINK))
        suspects_add(&chargeback->clients, suspect);
}

/* Aside, as a bill stands even where the store no longer has addresses. */
static void read_clients(struct chargeback *chargeback, const struct traffic *traffic,
                         struct scan scan)
{
    scan.wanted = WANT(FACT_SUSPECT);
    scan.filter = chargeback->query->where_count ? chargeback->query : NULL;
    scan.wants_counters = false;
    scan.facts = on_suspect;
    scan_aside(traffic, scan);
    suspects_rank(&chargeback->clients, chargeback->catalog->names);
}

int chargeback_make(struct chargeback *chargeback, const struct traffic *traffic,
                    const struct query *query, struct error *err)
{
    const struct scan scan = {
        .range = query->range,
        .wanted = WANT(FACT_SHARE) | WANT(FACT_LOAD),
        .scope = query_scope(query) == SCOPE_EACH_LINK ? SCOPE_EACH_LINK : SCOPE_BOTH,
        .needed = query_dimensions(query) | SHARE_COLUMN(team) | SHARE_COLUMN(user) |
                  SHARE_COLUMN(reason) | SHARE_COLUMN(basis) | SHARE_COLUMN(link) |
                  SHARE_COLUMN(direction),
        .step_ns = query_dimensions(query) & SHARE_COLUMN(time_ns) ? 0 : BILLING_STEP_NS,
        .wants_counters = true,
        .shares = on_shares,
        .facts = on_load,
        .wants_link = wants_link,
        .context = chargeback,
    };

    *chargeback = (struct chargeback){
        .catalog = traffic->catalog,
        .query = query,
        .clients = SUSPECTS_NONE,
        .by_user = MAP_OF(struct charge, key),
        .sample_links = MAP_OF(struct sample_link, link),
        .in_samples = MAP_OF(struct in_sample, key),
    };
    loads_init(&chargeback->loads, traffic->catalog, BILLING_STEP_NS);
    if (traffic->scan(traffic, &scan, err) < 0)
        return -1;
    chargeback->covered = scan_covered_span(traffic->catalog, &scan);
    loads_finish(&chargeback->loads);
    chargeback->links = bill_links(&chargeback->loads, query, &chargeback->link_count);
    if (read_samples(chargeback, traffic, scan, err) < 0)
        return -1;

    map_sort(&chargeback->by_user, compare_charges, chargeback);
    charge_samples(chargeback);
    chargeback->charges = (struct charge *)chargeback->by_user.items;
    chargeback->charge_count = chargeback->by_user.count;
    for (size_t i = 0; i < chargeback->charge_count; i++)
        charge_add(&chargeback->total, &chargeback->charges[i]);
    if (chargeback->total.billed_to_server)
        read_clients(chargeback, traffic, scan);
    review_answer(traffic, query, scan.range, scan.scope, chargeback->by_reason);
    return 0;
}

void chargeback_release(struct chargeback *chargeback)
{
    map_release(&chargeback->clients);
    map_release(&chargeback->by_user);
    map_release(&chargeback->sample_links);
    map_release(&chargeback->in_samples);
    loads_release(&chargeback->loads);
    free(chargeback->links);
}

struct charge chargeback_team(const struct chargeback *chargeback, size_t first, size_t *after)
{
    const struct charge *charges = chargeback->charges;
    struct charge sum = {
        .key = {charges[first].key.team, NAME_NONE, charges[first].key.unattributed}};

    for (*after = first;
         *after < chargeback->charge_count && charges[*after].key.team == sum.key.team &&
         charges[*after].key.unattributed == sum.key.unattributed;
         ++*after)
        charge_add(&sum, &charges[*after]);
    return sum;
}

/* The answer */

static json_t *put_charge(json_t *object, const struct chargeback *chargeback,
                          const struct charge *charge)
{
    answer_put_volume(object, &charge->volume);
    json_object_set_new(
        object, "share",
        json_real((double)charge->volume.bytes / fmax((double)chargeback->total.volume.bytes, 1)));
    answer_put_number(object, "billed_to_server", charge->billed_to_server);
    answer_put_number(object, "p95_bps", charge->p95.bytes);
    answer_put_number(object, "p95_error_bps", volume_error(&charge->p95));
    return object;
}

static json_t *link_json(const struct chargeback *chargeback, const struct billed_link *link)
{
    json_t *object = json_object();

    answer_put_text(object, "link", names_text(chargeback->catalog->names, link->link));
    answer_put_text(object, "direction", direction_name(link->direction));
    answer_put_number(object, "p95_bps", (uint64_t)llround(billed_link_bps(link)));
    answer_put_number(object, "samples", link->samples);
    answer_put_span(object, link->sample);
    return object;
}

json_t *chargeback_json(const struct chargeback *chargeback)
{
    const struct names *names = chargeback->catalog->names;
    json_t *rows = json_array(), *teams = json_array(), *links = json_array();
    struct charge unattributed = {0};

    for (size_t i = 0; i < chargeback->charge_count; i++) {
        const struct charge *charge = &chargeback->charges[i];
        json_t *row = json_pack("{ss? ss?}", "team", names_text(names, charge->key.team), "user",
                                names_text(names, charge->key.user));

        json_array_append_new(rows, put_charge(row, chargeback, charge));
    }
    for (size_t first = 0; first < chargeback->charge_count;) {
        const struct charge team = chargeback_team(chargeback, first, &first);

        if (team.key.unattributed)
            unattributed = team;
        else
            json_array_append_new(
                teams, put_charge(json_pack("{ss?}", "team", names_text(names, team.key.team)),
                                  chargeback, &team));
    }
    for (size_t i = 0; i < chargeback->link_count; i++)
        json_array_append_new(links, link_json(chargeback, &chargeback->links[i]));

    json_t *answer =
        json_pack("{so so so so so}", "rows", rows, "teams", teams, "unattributed",
                  put_charge(json_object(), chargeback, &unattributed), "totals",
                  put_charge(json_object(), chargeback, &chargeback->total), "links", links);
    json_object_set_new(answer, "clients_without_agent",
                        suspects_json(&chargeback->clients, chargeback->catalog));
    answer_put_span(answer, chargeback->covered);
    warnings_put_json(chargeback->catalog->warnings, answer);
    return answer;
}
