#include "decoder/query/query.h"

#include <stdlib.h>
#include <strings.h>

#include "common/text.h"
#include "common/units.h"

int query_add_dimensions(struct query *query, const char *list, struct error *err)
{
    char *copy = memory_strdup(list), *rest = copy;
    int result = 0;

    for (char *name; result == 0 && (name = strsep(&rest, ","));) {
        const struct dimension *dimension = dimension_find(text_trim(name), err);

        if (!dimension)
            result = -1;
        else if (query_groups_by(query, dimension->offset))
            result = error_set(err, "%s is given twice", dimension->name);
        else
            query->by[query->by_count++] = dimension;
    }
    free(copy);
    return result;
}

void query_default_dimensions(struct query *query)
{
    struct error none;

    if (!query->by_count)
        query_add_dimensions(query, query->step_ns ? "time,user,program" : "user,program", &none);
}

static int parse_word(const struct dimension *dimension, const char *text, uint32_t *value,
                      struct error *err)
{
    char allowed[256] = "";

    for (size_t i = 0; i < dimension->word_count; i++) {
        const char *word = dimension->words[i];

        if (word ? text && !strcasecmp(text, word) : !text) {
            *value = (uint32_t)i;
            return 0;
        }
        text_list_add(allowed, sizeof allowed, word ? word : "null");
    }
    return error_set(err, "\"%.64s\" is not one of %s", text ? text : "", allowed);
}

/* `text` is NULL for null. */
static int parse_value(struct condition *condition, const char *text, struct names *names,
                       struct error *err)
{
    uint64_t number = NUMBER_UNKNOWN;
    uint8_t proto;

    switch (condition->dimension->type) {
    case DIMENSION_NAME:
        number = names_add(names, text);
        break;
    case DIMENSION_NUMBER:
        if (text && number_parse(text, 0, UINT16_MAX, &number, err) < 0)
            return -1;
        break;
    case DIMENSION_PROTOCOL:
        if (text && protocol_parse(text, &proto, err) < 0)
            return -1;
        number = text ? proto : NUMBER_UNKNOWN;
        break;
    case DIMENSION_WORD:
        return parse_word(condition->dimension, text, &condition->number, err);
    case DIMENSION_ADDRESS:
        condition->prefix = (struct prefix){ADDR_UNKNOWN, 128};
        return text ? prefix_parse(text, &condition->prefix, err) : 0;
    case DIMENSION_TIME:
        return time_parse(text ? text : "", &condition->time_ns, err);
    }
    condition->number = (uint32_t)number;
    return 0;
}

static int parse_condition(char *text, struct condition *condition, struct names *names,
                           struct error *err)
{
    char *equals = strchr(text, '=');

    if (!equals)
        return error_set(err, "\"%.64s\" has no \"=\": write DIM=VALUE, as in user=quant1", text);
    condition->negated = equals > text && equals[-1] == '!';
    equals[-condition->negated] = '\0';
    if (!(condition->dimension = dimension_find(text_trim(text), err)))
        return -1;

    const char *value = text_trim(equals + 1);
    if (parse_value(condition, *value && strcmp(value, "null") != 0 ? value : NULL, names, err) < 0)
        return error_wrap(err, "%s", condition->dimension->name);
    return 0;
}

int query_add_condition(struct query *query, const char *text, struct names *names,
                        struct error *err)
{
    struct condition condition = {0};
    char *copy = memory_strdup(text);
    const int result = parse_condition(copy, &condition, names, err);

    free(copy);
    if (result < 0)
        return -1;

    size_t at = query->where_count++;
    query->where = memory_resize(query->where, query->where_count, sizeof condition);
    for (; at > 0 && query->where[at - 1].dimension > condition.dimension; at--)
        query->where[at] = query->where[at - 1];
    query->where[at] = condition;
    return 0;
}

void query_release(struct query *query)
{
    free(query->where);
    *query = QUERY_DEFAULTS;
}

int query_parse_time(const char *text, int64_t *time_ns, struct error *err)
{
    char *copy = memory_strdup(text), *rest = text_trim(copy);
    const bool from_now = !strncasecmp(rest, "now", 3);
    char *ago = strcasestr(rest, " ago");
    int64_t back_ns = 0;
    int result = 0;

    if (from_now)
        rest = text_trim(rest + 3);
    if (ago && !ago[4]) {
        *ago = '\0';
        result = duration_parse(rest, &back_ns, err);
    } else if (*rest == '-') {
        result = duration_parse(rest + 1, &back_ns, err);
    } else if (!from_now || *rest) {
        free(copy);
        return time_parse(text, time_ns, err);
    }
    free(copy);
    *time_ns = MAX_OF(time_now() - back_ns, 0);
    return result;
}

bool query_groups_by(const struct query *query, size_t offset)
{
    for (size_t i = 0; i < query->by_count; i++)
        if (query->by[i]->offset == offset)
            return true;
    return false;
}

bool query_filters_by(const struct query *query, size_t offset)
{
    for (size_t i = 0; i < query->where_count; i++)
        if (query->where[i].dimension->offset == offset)
            return true;
    return false;
}

enum join_scope query_scope(const struct query *query)
{
    const size_t link = offsetof(struct share, link);

    return query_groups_by(query, link) || query_filters_by(query, link) ? JOIN_EACH_LINK
                                                                         : JOIN_COUNTED_ONCE;
}

static bool has_value(const struct query *query, const struct condition *condition,
                      const struct share *share)
{
    const void *value = dimension_value(condition->dimension, share);

    switch (condition->dimension->type) {
    case DIMENSION_ADDRESS:
        return addr_equal(value, &ADDR_UNKNOWN) ? addr_equal(value, &condition->prefix.addr)
                                                : prefix_contains(&condition->prefix, value);
    case DIMENSION_TIME:
        return query_time(query, share) == condition->time_ns;
    default:
        return *(const uint32_t *)value == condition->number;
    }
}

/* With `only`, the other dimensions' conditions are left out. */
static bool matches(const struct query *query, const struct share *share, const size_t *only)
{
    for (size_t i = 0; i < query->where_count;) {
        const struct dimension *dimension = query->where[i].dimension;
        bool has_choices = false, chosen = false, refused = false;

        for (; i < query->where_count && query->where[i].dimension == dimension; i++) {
            const struct condition *condition = &query->where[i];

            has_choices |= !condition->negated;
            if (has_value(query, condition, share))
                *(condition->negated ? &refused : &chosen) = true;
        }
        if ((refused || (has_choices && !chosen)) && (!only || *only == dimension->offset))
            return false;
    }
    return true;
}

bool query_matches(const struct query *query, const struct share *share)
{
    return matches(query, share, NULL);
}

bool query_matches_on(const struct query *query, const struct share *share, size_t offset)
{
    return matches(query, share, &offset);
}

bool query_matches_link(const struct query *query, name_id link)
{
    return query_matches_on(query, &(struct share){.link = link}, offsetof(struct share, link));
}
