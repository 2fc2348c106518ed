#include "decoder/query/chargeback.h"

#include <math.h>
#include <stdlib.h>

#include "decoder/query/completeness.h"

struct sample_link {
    name_id link;
    const struct billed_link *billed;
};

/* A group's key is this, and then its values. Its charge follows the key. */
struct group_flags {
    bool unattributed, left_out;
};

/* What a group moved on one link. */
struct part {
    struct part_key {
        name_id link;
        uint32_t group; /* an index: into `groups`, and once they are ranked into `charges` */
    } key;
    uint64_t bytes;
    struct volume sampled; /* in the billed five minutes */
    bool takes_the_rest;   /* the link's whole cost, if it carried nothing */
};

static struct charge *group_charge(const struct chargeback *chargeback, size_t group)
{
    return (struct charge *)((char *)map_item(&chargeback->groups, group) +
                             chargeback->groups.key_size);
}

static uint32_t obtain_group(struct chargeback *chargeback, const struct share *share,
                             struct group_flags flags)
{
    uint64_t key[sizeof *share / sizeof(uint64_t)];

    query_put_values(&chargeback->query, share,
                     mempcpy(memset(key, 0, chargeback->groups.key_size), &flags, sizeof flags));
    return (uint32_t)map_index(&chargeback->groups, map_obtain(&chargeback->groups, key));
}

static struct group_flags flags_of(const struct chargeback *chargeback, const struct share *share)
{
    return (struct group_flags){share->reason != REASON_NONE,
                                !query_matches(&chargeback->query, share)};
}

static struct part *obtain_part(struct chargeback *chargeback, name_id link, uint32_t group)
{
    return map_obtain(&chargeback->parts, &(struct part_key){link, group});
}

static bool has_too_many_groups(const struct chargeback *chargeback)
{
    return chargeback->options.rows_max && chargeback->groups.count > chargeback->options.rows_max;
}

const void *charge_value(const struct chargeback *chargeback, const struct charge *charge,
                         size_t column)
{
    return query_value(&chargeback->query, charge->values, column);
}

static void charge_add(struct charge *sum, const struct charge *part)
{
    volume_add(&sum->volume, &part->volume);
    sum->billed_to_server += part->billed_to_server;
    volume_add(&sum->p95, &part->p95);
    sum->cents += part->cents;
}

/* A link's percentile is that of all its traffic, whichever rows were asked for. */
static void on_load(void *context, enum fact_kind kind, const struct fact *load)
{
    struct chargeback *chargeback = context;

    (void)kind;
    loads_add(&chargeback->loads, &load->share, 1);
}

/* Conditions on the direction choose what a link is billed on. Others only choose rows. */
static bool shares_a_cost(const struct chargeback *chargeback, const struct share *share)
{
    return chargeback_is_of_month(chargeback) &&
           query_matches_on(&chargeback->query, share, offsetof(struct share, direction));
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct chargeback *chargeback = context;

    for (const struct share *share = shares;
         share < shares + count && !has_too_many_groups(chargeback); share++) {
        const struct group_flags flags = flags_of(chargeback, share);
        const bool counts = share->counted && !flags.left_out;
        const bool weighs = shares_a_cost(chargeback, share);

        if (!counts && !weighs)
            continue;

        const uint32_t group = obtain_group(chargeback, share, flags);
        struct charge *charge = group_charge(chargeback, group);

        if (weighs)
            obtain_part(chargeback, share->link, group)->bytes += share->volume.bytes;
        if (!share->counted)
            continue;
        volume_add(&charge->volume, &share->volume);
        charge->billed_to_server += share->basis == BASIS_SERVER ? share->volume.bytes : 0;
        if (counts)
            volume_add(&chargeback->by_reason[share->reason], &share->volume);
    }
}

/* The billed five minutes */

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
        const struct group_flags flags = flags_of(chargeback, share);

        if (link && share->direction == link->direction &&
            (!flags.left_out || shares_a_cost(chargeback, share)))
            volume_add(&obtain_part(chargeback, share->link, obtain_group(chargeback, share, flags))
                            ->sampled,
                       &share->volume);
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
        scan.range = span_intersect(chargeback->query.range,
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
        (suspect->share.counted || query_scope(&chargeback->query) == SCOPE_EACH_LINK))
        suspects_add(&chargeback->clients, suspect);
}

/* Aside, as a bill stands even where the store no longer has addresses. */
static void read_clients(struct chargeback *chargeback, const struct traffic *traffic,
                         struct scan scan)
{
    scan.wanted = WANT(FACT_SUSPECT);
    scan.filter = chargeback->query.where_count ? &chargeback->query : NULL;
    scan.wants_counters = false;
    scan.facts = on_suspect;
    scan_aside(traffic, scan);
    suspects_rank(&chargeback->clients, chargeback->catalog->names);
}

/* Order */

static name_id team_of(const struct charge *charge)
{
    name_id team;

    memcpy(&team, charge->values, sizeof team);
    return team;
}

static int compare_values(const struct chargeback *chargeback, const struct charge *a,
                          const struct charge *b, size_t column)
{
    return column_compare(chargeback->query.by[column], charge_value(chargeback, a, column),
                          charge_value(chargeback, b, column), chargeback->catalog->names);
}

static int compare_parts(const void *left, const void *right, void *unused)
{
    const struct part_key *a = left, *b = right;

    (void)unused;
    return COMPARE(a->link, b->link) ?: COMPARE(a->group, b->group);
}

static int compare_charges(const void *left, const void *right, void *context)
{
    const struct chargeback *chargeback = context;
    const struct charge *a = left, *b = right;
    int order = COMPARE(a->unattributed, b->unattributed);

    if (!order && chargeback_has_teams(chargeback) && chargeback->query.by_count > 1)
        order = COMPARE(!team_of(a), !team_of(b)) ?: compare_values(chargeback, a, b, 0);
    order = order ?: COMPARE(b->cents, a->cents) ?: COMPARE(b->volume.bytes, a->volume.bytes);
    for (size_t i = 0; !order && i < chargeback->query.by_count; i++)
        order = compare_values(chargeback, a, b, i);
    return order ?: COMPARE(a->left_out, b->left_out);
}

static int compare_groups(const void *left, const void *right, void *chargeback)
{
    return compare_charges(group_charge(chargeback, *(const uint32_t *)left),
                           group_charge(chargeback, *(const uint32_t *)right), chargeback);
}

/* Lists the groups as charges, and their parts link by link, so that odd bits and cents go alike.
 */
static void rank_groups(struct chargeback *chargeback)
{
    const size_t count = chargeback->charge_count = chargeback->groups.count;
    uint32_t *ranked = memory_alloc(count, sizeof *ranked),
             *ranks = memory_alloc(count, sizeof *ranks);

    for (uint32_t i = 0; i < count; i++) {
        const struct group_flags *flags = map_item(&chargeback->groups, i);
        struct charge *charge = group_charge(chargeback, ranked[i] = i);

        charge->values = (const char *)(flags + 1);
        charge->unattributed = flags->unattributed;
        charge->left_out = flags->left_out;
    }
    qsort_r(ranked, count, sizeof *ranked, compare_groups, chargeback);
    chargeback->charges = memory_alloc(count, sizeof *chargeback->charges);
    for (uint32_t i = 0; i < count; i++) {
        chargeback->charges[i] = *group_charge(chargeback, ranked[i]);
        ranks[ranked[i]] = i;
    }
    for (size_t i = 0; i < chargeback->parts.count; i++) {
        struct part *part = map_item(&chargeback->parts, i);

        part->key.group = ranks[part->key.group];
    }
    map_sort(&chargeback->parts, compare_parts, NULL);
    free(ranked);
    free(ranks);
}

/* Sharing */

/* Rounding the running sum keeps the rows' sum equal to the link's rate. */
static void share_percentile(struct chargeback *chargeback, const struct part *parts, size_t count)
{
    const struct sample_link *link = map_find(&chargeback->sample_links, &parts->key.link);
    uint64_t bytes = 0;

    for (const struct part *part = parts; link && part < parts + count; part++) {
        struct charge *charge = &chargeback->charges[part->key.group];
        const double scale = 8 / link->billed->seconds;

        charge->p95.bytes -= (uint64_t)llround((double)bytes * scale);
        bytes += part->sampled.bytes;
        charge->p95.bytes += (uint64_t)llround((double)bytes * scale);
        charge->p95.variance += part->sampled.variance * scale * scale;
    }
}

static bool share_by(struct chargeback *chargeback, const struct link_cost *cost,
                     const struct part *parts, size_t count)
{
    struct portion *portions = memory_alloc(count, sizeof *portions);

    for (size_t i = 0; i < count; i++)
        portions[i] =
            (struct portion){cost->basis == BILL_BY_P95 ? parts[i].sampled.bytes : parts[i].bytes,
                             .row = parts[i].key.group};

    const bool shared = bill_apportion(cost->cents, portions, count);

    for (size_t i = 0; i < count; i++)
        chargeback->charges[portions[i].row].cents += portions[i].cents;
    free(portions);
    return shared;
}

static void share_cost(struct chargeback *chargeback, const struct part *parts, size_t count)
{
    const struct bill *bill = &chargeback->bill;

    for (struct link_cost *cost = bill->links; cost != bill->links + bill->link_count; cost++) {
        if (cost->link != parts->key.link || share_by(chargeback, cost, parts, count))
            continue;
        cost->basis = BILL_BY_VOLUME;
        if (share_by(chargeback, cost, parts, count))
            continue;
        cost->basis = BILL_UNUSED;
        for (size_t i = 0; i < count; i++)
            chargeback->charges[parts[i].key.group].cents +=
                parts[i].takes_the_rest ? cost->cents : 0;
    }
}

/* A link that carried nothing still costs, and nobody owns that. */
static void add_ownerless_parts(struct chargeback *chargeback)
{
    for (size_t i = 0; i < chargeback->bill.link_count; i++) {
        const name_id link = chargeback->bill.links[i].link;
        const struct share idle = share_of_interval(link, chargeback->bill.month.start_ns);
        const struct group_flags flags = {true, flags_of(chargeback, &idle).left_out};

        obtain_part(chargeback, link, obtain_group(chargeback, &idle, flags))->takes_the_rest =
            true;
    }
}

static void make_charges(struct chargeback *chargeback)
{
    add_ownerless_parts(chargeback);
    rank_groups(chargeback);

    const struct part *parts = (const struct part *)chargeback->parts.items;
    size_t kept = 0;

    for (size_t first = 0, after = 0; first < chargeback->parts.count; first = after) {
        while (after < chargeback->parts.count && parts[after].key.link == parts[first].key.link)
            after++;
        share_percentile(chargeback, &parts[first], after - first);
        share_cost(chargeback, &parts[first], after - first);
    }
    for (size_t i = 0; i < chargeback->charge_count; i++) {
        const struct charge charge = chargeback->charges[i];

        if (charge.left_out ||
            !(charge.volume.bytes || charge.volume.packets || charge.p95.bytes || charge.cents))
            continue;
        chargeback->charges[kept++] = charge;
        charge_add(&chargeback->total, &charge);
        if (charge.unattributed)
            charge_add(&chargeback->unattributed, &charge);
    }
    chargeback->charge_count = kept;
    qsort_r(chargeback->charges, kept, sizeof *chargeback->charges, compare_charges, chargeback);
}

int chargeback_check(const struct query *query, const struct chargeback_options *options,
                     struct error *err)
{
    if (options->basis && query->period != CALENDAR_MONTH)
        return error_set(err, "a basis says how a month's cost is shared: name the month too");
    return 0;
}

static void begin(struct chargeback *chargeback, struct catalog *catalog, const struct query *query,
                  const struct chargeback_options *options)
{
    *chargeback = (struct chargeback){
        .catalog = catalog,
        .query = *query,
        .options = *options,
        .clients = SUSPECTS_NONE,
        .parts = MAP_OF(struct part, key),
        .sample_links = MAP_OF(struct sample_link, link),
    };
    if (!query->by_count)
        query_add_dimensions(&chargeback->query, "team,user", &(struct error){0});
    chargeback->groups.key_size =
        (sizeof(struct group_flags) + query_values_size(&chargeback->query) + 7) / 8 * 8;
    chargeback->groups.item_size = chargeback->groups.key_size + sizeof(struct charge);
    loads_init(&chargeback->loads, catalog, BILLING_STEP_NS);
}

static uint64_t least_bytes(const struct chargeback *chargeback)
{
    uint64_t least = UINT64_MAX;

    for (size_t i = 0; i < chargeback->charge_count; i++)
        least = MIN_OF(least, chargeback->charges[i].volume.bytes);
    return least;
}

int chargeback_make(struct chargeback *chargeback, const struct traffic *traffic,
                    const struct query *asked, const struct chargeback_options *options,
                    struct error *err)
{
    begin(chargeback, traffic->catalog, asked, options);

    const struct query *query = &chargeback->query;
    const struct scan scan = {
        .range = query->range,
        .wanted = WANT(FACT_SHARE) | WANT(FACT_LOAD),
        .scope = query_scope(query) == SCOPE_EACH_LINK ? SCOPE_EACH_LINK : SCOPE_BOTH,
        .needed = query_dimensions(query) | SHARE_COLUMN(reason) | SHARE_COLUMN(basis) |
                  SHARE_COLUMN(link) | SHARE_COLUMN(direction),
        .step_ns = query_dimensions(query) & SHARE_COLUMN(time_ns) ? 0 : BILLING_STEP_NS,
        .wants_counters = true,
        .shares = on_shares,
        .facts = on_load,
        .links_of = query,
        .context = chargeback,
    };

    if (traffic->scan(traffic, &scan, err) < 0)
        return -1;
    if (has_too_many_groups(chargeback)) {
        error_format(err, "the answer has more than %zu rows: ask for fewer dimensions",
                     options->rows_max);
        return CHARGEBACK_TOO_LARGE;
    }
    chargeback->covered = scan_covered_span(traffic->catalog, &scan);
    loads_finish(&chargeback->loads);
    chargeback->links = bill_links(&chargeback->loads, query, &chargeback->link_count);
    if (read_samples(chargeback, traffic, scan, err) < 0)
        return -1;
    if (chargeback_is_of_month(chargeback))
        bill_init(&chargeback->bill, traffic->catalog, query, options->basis);
    make_charges(chargeback);
    if (chargeback->total.billed_to_server)
        read_clients(chargeback, traffic, scan);
    completeness_check(traffic, query, scan.range, scan.scope, chargeback->by_reason,
                       least_bytes(chargeback));
    return 0;
}

void chargeback_release(struct chargeback *chargeback)
{
    map_release(&chargeback->clients);
    map_release(&chargeback->groups);
    map_release(&chargeback->sample_links);
    map_release(&chargeback->parts);
    loads_release(&chargeback->loads);
    bill_release(&chargeback->bill);
    free(chargeback->charges);
    free(chargeback->links);
}

struct charge chargeback_team(const struct chargeback *chargeback, size_t first, size_t *after)
{
    const struct charge *charges = chargeback->charges;
    struct charge sum = {charges[first].values, .unattributed = charges[first].unattributed};

    for (*after = first;
         *after < chargeback->charge_count && team_of(&charges[*after]) == team_of(&sum) &&
         charges[*after].unattributed == sum.unattributed;
         ++*after)
        charge_add(&sum, &charges[*after]);
    return sum;
}
