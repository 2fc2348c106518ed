/*
 * Datasets that were copied to one site more than once. Only names and bytes are known, so a copy
 * is what one user moved of a dataset in a run of hours, if that is near the most that anyone did.
 * That leaves out reads of a part, and the acknowledgements that go the other way.
 */
#include <stdlib.h>

#include "decoder/query/period/parts.h"

#define COPY_PART_MIN 0.5

struct transfer {
    struct transfer_key {
        struct repeated_key to;
        name_id user, unused;
        int64_t hour_ns; /* the last, once hours are joined */
    } key;
    uint64_t bytes;
};

struct largest {
    name_id dataset;
    uint64_t bytes;
};

struct finding {
    struct query query;
    struct map transfers;
};

static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct finding *finding = context;

    for (const struct share *it = shares; it < shares + count; it++) {
        if (!it->dataset || !query_matches(&finding->query, it))
            continue;

        const struct transfer_key key = {
            {it->dataset, it->dst_site}, it->user, 0, time_floor(it->time_ns, NS_PER_HOUR)};

        ((struct transfer *)map_obtain(&finding->transfers, &key))->bytes += it->volume.bytes;
    }
}

static int compare_transfers(const void *left, const void *right, void *names)
{
    const struct transfer_key *a = left, *b = right;

    return COMPARE(a->to.dataset, b->to.dataset) ?: COMPARE(a->to.dst_site, b->to.dst_site)
           ?: names_compare(names, a->user, b->user) ?: COMPARE(a->hour_ns, b->hour_ns);
}

static bool goes_on(const struct transfer_key *run, const struct transfer_key *next)
{
    return !memcmp(run, next, offsetof(struct transfer_key, hour_ns)) &&
           next->hour_ns == run->hour_ns + NS_PER_HOUR;
}

/* Gives how many are left. */
static size_t join_hours(struct transfer *transfers, size_t count)
{
    size_t runs = 0;

    for (size_t i = 0; i < count; i++) {
        struct transfer run = transfers[i];

        if (runs && goes_on(&transfers[runs - 1].key, &run.key))
            run.bytes += transfers[--runs].bytes;
        transfers[runs++] = run;
    }
    return runs;
}

/* Runs come by user. */
static void add_copy(struct map *copies, const struct transfer *run)
{
    struct repeated_copy *copy = map_obtain(copies, &run->key.to);

    copy->copies++;
    copy->bytes += run->bytes;
    copy->largest_bytes = MAX_OF(copy->largest_bytes, run->bytes);
    if (copy->user_count && copy->users[copy->user_count - 1] == run->key.user)
        return;
    copy->users = memory_resize(copy->users, copy->user_count + 1, sizeof *copy->users);
    copy->users[copy->user_count++] = run->key.user;
}

static int compare_copies(const void *left, const void *right, void *names)
{
    const struct repeated_copy *a = left, *b = right;

    return COMPARE(b->bytes - b->largest_bytes, a->bytes - a->largest_bytes)
           ?: names_compare(names, a->key.dataset, b->key.dataset)
           ?: names_compare(names, a->key.dst_site, b->key.dst_site);
}

static void count_copies(struct period_review *review, const struct transfer *runs, size_t count)
{
    struct map largest = MAP_OF(struct largest, dataset),
               copies = MAP_OF(struct repeated_copy, key);

    for (const struct transfer *run = runs; run != runs + count; run++) {
        struct largest *most = map_obtain(&largest, &run->key.to.dataset);

        most->bytes = MAX_OF(most->bytes, run->bytes);
    }
    for (const struct transfer *run = runs; run != runs + count; run++)
        if ((double)run->bytes >=
            COPY_PART_MIN *
                (double)((struct largest *)map_obtain(&largest, &run->key.to.dataset))->bytes)
            add_copy(&copies, run);
    for (size_t i = 0; i < copies.count; i++) {
        const struct repeated_copy *copy = map_item(&copies, i);

        if (copy->copies > 1)
            *(struct repeated_copy *)map_obtain(&review->repeated, &copy->key) = *copy;
        else
            free(copy->users);
    }
    map_sort(&review->repeated, compare_copies, review->catalog->names);
    map_release(&largest);
    map_release(&copies);
}

int period_find_copies(struct period_review *review, const struct traffic *traffic,
                       struct error *err)
{
    struct finding finding = {review->sites.query, MAP_OF(struct transfer, key)};
    const struct scan scan = {
        .range = review->periods[THIS_PERIOD].past,
        .wanted = WANT(FACT_SHARE),
        .scope = query_scope(&finding.query),
        .needed = query_dimensions(&finding.query) | SHARE_COLUMN(dataset) | SHARE_COLUMN(user) |
                  SHARE_COLUMN(time_ns),
        .step_ns = NS_PER_HOUR,
        .filter = &finding.query,
        .quiet = true,
        .shares = on_shares,
        .context = &finding,
    };
    const int result = traffic->scan(traffic, &scan, err);

    map_sort(&finding.transfers, compare_transfers, review->catalog->names);

    struct transfer *runs = (struct transfer *)finding.transfers.items;

    count_copies(review, runs, join_hours(runs, finding.transfers.count));
    map_release(&finding.transfers);
    return result;
}
