#include "decoder/query/bill.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "decoder/query/answer.h"
#include "decoder/query/counters.h"

static const char *const basis_names[] = {
    [BILL_BY_P95] = "p95", [BILL_BY_VOLUME] = "volume", [BILL_UNUSED] = NULL};

int bill_parse_basis(const char *text, void *field, struct error *err)
{
    for (enum bill_basis basis = BILL_BY_P95; basis <= BILL_BY_VOLUME; basis++) {
        if (!strcasecmp(text, basis_names[basis])) {
            *(enum bill_basis *)field = basis;
            return 0;
        }
    }
    return error_set(err, "\"%.64s\" is neither p95 nor volume", text);
}

/* NULL for BILL_UNUSED. */
static const char *bill_basis_name(enum bill_basis basis)
{
    return basis_names[basis];
}

const char *bill_month_format(const struct bill *bill, const struct time_zone *zone,
                              char text[TIME_TEXT_SIZE])
{
    local_date_format(zone, bill->month.start_ns, text);
    text[strlen("2026-03")] = '\0';
    return text;
}

static void warn_of_gaps(const struct bill *bill, const struct catalog *catalog, name_id link,
                         const struct span_set *covered)
{
    struct span_set lacking = {0};
    char length[TIME_TEXT_SIZE], first[TIME_TEXT_SIZE];

    span_set_add(&lacking, bill->month);
    span_set_remove_all(&lacking, covered);
    if (lacking.count)
        warnings_add(catalog->warnings, WARNING_PART_OF_PERIOD,
                     "link %s has no data for %s of the month%s, first at %s; its whole cost is "
                     "shared by what was measured",
                     link_label(catalog->names, link),
                     duration_format(
                         time_ceil(span_set_overlap(&lacking, bill->month), NS_PER_SECOND), length),
                     bill->month.end_ns > time_now() ? ", which has not ended" : "",
                     time_format(lacking.spans->start_ns, first));
    span_set_release(&lacking);
}

static void add_link(struct bill *bill, const struct catalog *catalog, name_id link, uint64_t cents)
{
    struct span_set covered = {0};

    link_add_covered(catalog, link, &covered);
    bill->links[bill->link_count++] =
        (struct link_cost){link, cents, bill->basis, span_set_overlap(&covered, bill->month)};
    bill->cents += cents;
    warn_of_gaps(bill, catalog, link, &covered);
    span_set_release(&covered);
}

void bill_init(struct bill *bill, const struct catalog *catalog, const struct query *query,
               enum bill_basis basis)
{
    const struct config *config = catalog->config;

    *bill = (struct bill){
        .month = query->range,
        .basis = basis ?: BILL_BY_P95,
        .links = memory_alloc(config->link_count, sizeof *bill->links),
    };
    for (const struct link_config *it = config->links; it != config->links + config->link_count;
         it++) {
        const name_id link = names_add(catalog->names, it->name);

        if (!query_matches_link(query, link))
            continue;
        if (it->monthly_cost.is_set)
            add_link(bill, catalog, link, it->monthly_cost.cents);
        else
            warnings_add(
                catalog->warnings, WARNING_NO_COST,
                "link %s adds nothing to the amounts: set `monthly_cost` in its [link] section",
                it->name);
    }
    if (!config->link_count)
        warnings_add(catalog->warnings, WARNING_NO_COST,
                     "there is no cost to share: give a configuration with `monthly_cost` in a "
                     "[link] section");
}

void bill_release(struct bill *bill)
{
    free(bill->links);
}

/* Rounded down, so that only a whole month is 1. */
static double coverage(const struct bill *bill, int64_t covered_ns)
{
    return floor(1e6 * ((double)covered_ns / (double)span_length(bill->month))) / 1e6;
}

double bill_coverage(const struct bill *bill)
{
    int64_t least_ns = span_length(bill->month);

    for (size_t i = 0; i < bill->link_count; i++)
        least_ns = MIN_OF(least_ns, bill->links[i].covered_ns);
    return coverage(bill, least_ns);
}

static int compare_claims(const void *left, const void *right)
{
    const struct portion *a = left, *b = right;

    return COMPARE(b->remainder, a->remainder) ?: COMPARE(a->row, b->row);
}

/* By the largest remainder, so each is within a cent of its exact part. */
bool bill_apportion(uint64_t cents, struct portion *portions, size_t count)
{
    uint64_t weight = 0, left = cents;

    for (size_t i = 0; i < count; i++)
        weight += portions[i].weight;
    if (!weight)
        return false;
    for (struct portion *it = portions; it < portions + count; it++) {
        it->cents = (uint64_t)((__uint128_t)cents * it->weight / weight);
        it->remainder = (uint64_t)((__uint128_t)cents * it->weight % weight);
        left -= it->cents;
    }
    qsort(portions, count, sizeof *portions, compare_claims);
    for (size_t i = 0; i < left; i++)
        portions[i].cents++;
    return true;
}

json_t *amount_json(uint64_t cents)
{
    return json_real((double)cents / 100);
}

json_t *bill_json(const struct bill *bill, const struct query *query, const struct names *names)
{
    json_t *links = json_array();
    char month[TIME_TEXT_SIZE];

    for (const struct link_cost *it = bill->links; it != bill->links + bill->link_count; it++)
        json_array_append_new(
            links, json_pack("{ss so ss? sf}", "link", names_text(names, it->link), "cost",
                             amount_json(it->cents), "basis", bill_basis_name(it->basis),
                             "coverage", coverage(bill, it->covered_ns)));

    json_t *object = json_pack(
        "{ss ss ss so sf so}", "month", bill_month_format(bill, query->zone, month), "time_zone",
        time_zone_name(query->zone), "basis", bill_basis_name(bill->basis), "cost",
        amount_json(bill->cents), "coverage", bill_coverage(bill), "links", links);

    answer_put_span(object, bill->month);
    return object;
}
