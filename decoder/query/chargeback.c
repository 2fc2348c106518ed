#include "decoder/query/chargeback.h"

#include <math.h>
#include <stdlib.h>

#include "decoder/query/answer.h"

static struct charge *obtain_charge(struct chargeback *chargeback, const struct share *share)
{
    return map_obtain(&chargeback->by_user,
                      &(struct charge_key){share->team, share->user, share->reason != REASON_NONE});
}

static void charge_add(struct charge *sum, const struct charge *part)
{
    volume_add(&sum->volume, &part->volume);
    volume_add(&sum->p95, &part->p95);
}

static bool wants_link(void *context, name_id link)
{
    const struct chargeback *chargeback = context;

    return chargeback->current ? link == chargeback->current->link
                               : query_matches_link(chargeback->query, link);
}

/* A link's percentile is that of all its traffic, whichever rows were asked for. */
static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct chargeback *chargeback = context;

    loads_add(&chargeback->loads, shares, count);
    for (const struct share *share = shares; share < shares + count; share++)
        if (share->counted && query_matches(chargeback->query, share))
            volume_add(&obtain_charge(chargeback, share)->volume, &share->volume);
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

static void bill_links(struct chargeback *chargeback)
{
    const struct map *all = &chargeback->loads.series;

    chargeback->links = memory_alloc(all->count, sizeof *chargeback->links);
    for (size_t i = 0; i < all->count; i++) {
        const struct load_series *series = map_item(all, i);
        const struct billed_link billed =
            find_percentile(series, link_covered_span(chargeback->catalog, series->key.link,
                                                      chargeback->query->range));
        struct billed_link *next = &chargeback->links[chargeback->link_count];

        if (!query_matches_on(chargeback->query, &(struct share){.direction = billed.direction},
                              offsetof(struct share, direction)))
            continue;
        if (!chargeback->link_count || next[-1].link != billed.link)
            chargeback->links[chargeback->link_count++] = billed;
        else if (billed_link_bps(&billed) > billed_link_bps(&next[-1]))
            next[-1] = billed;
    }
}

static void on_sample_shares(void *context, const struct share *shares, size_t count)
{
    struct chargeback *chargeback = context;
    const struct billed_link *link = chargeback->current;

    for (const struct share *share = shares; share < shares + count; share++)
        if (share->direction == link->direction && query_matches(chargeback->query, share))
            volume_add(&obtain_charge(chargeback, share)->in_sample, &share->volume);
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

/*
 * Rounding the running sum keeps the rows' sum equal to the link's rate. The rows are sorted first,
 * so that who gets the odd bit does not depend on where the shares were read from.
 */
static void charge_sample(struct chargeback *chargeback)
{
    const double scale = 8 / chargeback->current->seconds;
    uint64_t bytes = 0;

    map_sort(&chargeback->by_user, compare_charges, chargeback);
    for (size_t i = 0; i < chargeback->by_user.count; i++) {
        struct charge *charge = map_item(&chargeback->by_user, i);

        charge->p95.bytes -= (uint64_t)llround((double)bytes * scale);
        bytes += charge->in_sample.bytes;
        charge->p95.bytes += (uint64_t)llround((double)bytes * scale);
        charge->p95.variance += charge->in_sample.variance * scale * scale;
        charge->in_sample = (struct volume){0};
    }
}

/* Looks again at each link's billed five minutes, this time by user. */
static int share_out_percentiles(struct chargeback *chargeback, const struct traffic *traffic,
                                 struct scan scan, struct error *err)
{
    scan.request.scope = JOIN_EACH_LINK;
    scan.request.shares = on_sample_shares;
    scan.request.quiet = true;
    for (size_t i = 0; i < chargeback->link_count; i++) {
        const struct span sample = chargeback->links[i].sample;
        const int64_t start_ns = time_floor(sample.start_ns, BILLING_STEP_NS);

        chargeback->current = &chargeback->links[i];
        scan.request.range = span_intersect(chargeback->query->range,
                                            (struct span){start_ns, start_ns + BILLING_STEP_NS});
        if (!span_length(sample))
            continue;
        if (traffic->scan(traffic, &scan, err) < 0)
            return -1;
        charge_sample(chargeback);
    }
    return 0;
}

int chargeback_make(struct chargeback *chargeback, const struct traffic *traffic,
                    const struct query *query, struct error *err)
{
    const struct scan scan = {
        .request =
            {
                .range = query->range,
                .scope = query_scope(query) == JOIN_EACH_LINK ? JOIN_EACH_LINK : JOIN_BOTH,
                .shares = on_shares,
                .wants_link = wants_link,
                .context = chargeback,
            },
        .needed = query_dimensions(query) | DIMENSION_BIT(team) | DIMENSION_BIT(user) |
                  DIMENSION_BIT(reason) | DIMENSION_BIT(link) | DIMENSION_BIT(direction),
        .step_ns = query_dimensions(query) & DIMENSION_BIT(time_ns) ? 0 : BILLING_STEP_NS,
    };

    *chargeback = (struct chargeback){
        .catalog = traffic->catalog, .query = query, .by_user = MAP_OF(struct charge, key)};
    loads_init(&chargeback->loads, traffic->catalog, BILLING_STEP_NS);
    if (traffic->scan(traffic, &scan, err) < 0)
        return -1;
    chargeback->covered = join_covered_span(traffic->catalog, &scan.request);
    loads_finish(&chargeback->loads);
    bill_links(chargeback);
    if (share_out_percentiles(chargeback, traffic, scan, err) < 0)
        return -1;

    map_sort(&chargeback->by_user, compare_charges, chargeback);
    chargeback->charges = (struct charge *)chargeback->by_user.items;
    chargeback->charge_count = chargeback->by_user.count;
    for (size_t i = 0; i < chargeback->charge_count; i++)
        charge_add(&chargeback->total, &chargeback->charges[i]);
    return 0;
}

void chargeback_release(struct chargeback *chargeback)
{
    map_release(&chargeback->by_user);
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
    answer_put_span(answer, chargeback->covered);
    warnings_put_json(chargeback->catalog->warnings, answer);
    return answer;
}
