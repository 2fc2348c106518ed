#include "decoder/query/near_values.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "common/text.h"

enum { SUGGESTIONS_MAX = 3, PART_SIZE_MIN = 3, LETTERS_FOR_AN_EDIT = 4, EDITS_MAX = 2 };

/* Smaller is nearer. Each letter that must be changed adds one to the second. */
enum { NEAR_BUT_FOR_CASE, NEAR_AS_A_PART, NOT_NEAR = 100 };

struct seen_value {
    struct value_key {
        uint32_t offset; /* of its dimension */
        name_id name;
    } key;
    uint64_t bytes;
    size_t distance;
};

struct search {
    const struct names *names;
    column_set dimensions;
    struct map values;
};

static void add_shares(void *context, const struct share *shares, size_t count)
{
    struct search *search = context;

    FOR_EACH_COLUMN (column, search->dimensions) {
        for (const struct share *it = shares; it < shares + count; it++) {
            const struct value_key key = {(uint32_t)column->offset,
                                          *(const name_id *)column_value(column, it)};

            if (key.name)
                ((struct seen_value *)map_obtain(&search->values, &key))->bytes += it->volume.bytes;
        }
    }
}

static bool is_part_of(const char *part, const char *whole)
{
    return strlen(part) >= PART_SIZE_MIN && strcasestr(whole, part);
}

/* A pattern is compared by what it has between its outer stars. */
static size_t distance_between(const char *wanted, const char *value, bool is_glob)
{
    char *bare = memory_strdup(wanted + (is_glob ? strspn(wanted, "*") : 0));

    for (size_t size = strlen(bare); is_glob && size && bare[size - 1] == '*';)
        bare[--size] = '\0';

    const size_t edits = text_distance(bare, value);
    size_t distance = NOT_NEAR;

    if (is_glob ? fnmatch(wanted, value, FNM_CASEFOLD) == 0 : !strcasecmp(wanted, value))
        distance = NEAR_BUT_FOR_CASE;
    else if (is_part_of(bare, value) || is_part_of(value, bare))
        distance = NEAR_AS_A_PART;
    else if (edits <=
             MIN_OF((strlen(bare) + LETTERS_FOR_AN_EDIT / 2) / LETTERS_FOR_AN_EDIT, EDITS_MAX))
        distance = NEAR_AS_A_PART + edits;
    free(bare);
    return distance;
}

static int compare_values(const void *left, const void *right, void *names)
{
    const struct seen_value *a = left, *b = right;

    return COMPARE(a->distance, b->distance)
               ?: COMPARE(b->bytes, a->bytes) ?: names_compare(names, a->key.name, b->key.name);
}

static void suggest(struct search *search, const struct condition *condition,
                    struct warnings *warnings)
{
    const char *wanted = names_text(search->names, condition->number);
    const char *dimension = condition->dimension->name;
    bool meant_as_glob = false;
    char list[600] = "";

    for (size_t i = 0; i < search->values.count; i++) {
        struct seen_value *it = map_item(&search->values, i);
        const char *value = names_text(search->names, it->key.name);

        it->distance = NOT_NEAR;
        if (it->key.offset != condition->dimension->offset)
            continue;
        if (condition_names(condition, it->key.name))
            return;
        meant_as_glob |= fnmatch(wanted, value, 0) == 0;
        it->distance = distance_between(wanted, value, condition->is_glob);
    }
    map_sort(&search->values, compare_values, (void *)search->names);
    for (size_t i = 0; i < MIN_OF(search->values.count, (size_t)SUGGESTIONS_MAX); i++) {
        const struct seen_value *it = map_item(&search->values, i);
        const struct seen_value *nearest = map_item(&search->values, 0);

        if (it->distance == nearest->distance && it->distance != NOT_NEAR)
            text_list_add(list, sizeof list, names_text(search->names, it->key.name));
    }
    if (meant_as_glob)
        warnings_add(warnings, WARNING_NO_MATCH,
                     "no traffic has %s=%.200s; for a pattern, write %s~%.200s", dimension, wanted,
                     dimension, wanted);
    else if (*list)
        warnings_add(warnings, WARNING_NO_MATCH, "no traffic has %s%c%.200s; did you mean %s?",
                     dimension, condition->is_glob ? '~' : '=', wanted, list);
}

static bool may_be_a_slip(const struct condition *condition, const struct catalog *catalog)
{
    if (condition->dimension->type != COLUMN_NAME || condition->negated || !condition->number)
        return false;
    return !COLUMN_IS(condition->dimension, link) ||
           !config_find_link(catalog->config, names_text(catalog->names, condition->number));
}

void suggest_near_values(const struct traffic *traffic, const struct query *query,
                         struct span range)
{
    const struct catalog *catalog = traffic->catalog;
    struct search search = {catalog->names, 0, MAP_OF(struct seen_value, key)};

    for (size_t i = 0; i < query->where_count; i++)
        if (may_be_a_slip(&query->where[i], catalog))
            search.dimensions |= column_bit_at(query->where[i].dimension->offset);

    /* That warning has listed the choices. */
    if (!search.dimensions || catalog->warnings->of_kind[WARNING_UNKNOWN_NAME])
        return;
    if (scan_aside(traffic, (struct scan){.range = range,
                                          .wanted = WANT(FACT_SHARE),
                                          .scope = query_scope(query),
                                          .needed = search.dimensions,
                                          .shares = add_shares,
                                          .context = &search}))
        for (size_t i = 0; i < query->where_count; i++)
            if (may_be_a_slip(&query->where[i], catalog))
                suggest(&search, &query->where[i], catalog->warnings);
    map_release(&search.values);
}
