#include "decoder/facts/query.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <strings.h>

#include "common/options.h"
#include "common/text.h"
#include "common/units.h"

int query_add_dimensions(struct query *query, const char *list, struct error *err)
{
    static const char separators[] = ", \t";
    char *copy = memory_strdup(list), *rest = copy + strspn(copy, separators);
    int result = 0;

    do {
        const struct column *dimension = dimension_find(strsep(&rest, separators), err);

        if (!dimension)
            result = -1;
        else if (query_groups_by(query, dimension->offset))
            result = error_set(err, "%s is given twice", dimension->name);
        else
            query->by[query->by_count++] = dimension;
    } while (result == 0 && rest && *(rest += strspn(rest, separators)));
    free(copy);
    return result;
}

void query_default_dimensions(struct query *query)
{
    struct error none;

    if (!query->by_count)
        query_add_dimensions(query, query->step_ns ? "time,user,program" : "user,program", &none);
}

static int parse_word(const struct column *dimension, const char *text, uint32_t *value,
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
                       const struct time_zone *zone, struct error *err)
{
    uint64_t number = NUMBER_UNKNOWN;
    uint8_t proto;

    switch (condition->dimension->type) {
    case COLUMN_NAME:
        number = names_add(names, text);
        break;
    case COLUMN_NUMBER:
        if (text && number_parse(text, 0, UINT16_MAX, &number, err) < 0)
            return -1;
        break;
    case COLUMN_PROTOCOL:
        if (text && protocol_parse(text, &proto, err) < 0)
            return -1;
        number = text ? proto : NUMBER_UNKNOWN;
        break;
    case COLUMN_WORD:
        return parse_word(condition->dimension, text, &condition->number, err);
    case COLUMN_ADDRESS:
        condition->prefix = (struct prefix){ADDR_UNKNOWN, 128};
        return text ? prefix_parse(text, &condition->prefix, err) : 0;
    default:
        return local_time_parse(zone, text ? text : "", &condition->time_ns, err);
    }
    condition->number = (uint32_t)number;
    return 0;
}

static int parse_pattern(struct condition *condition, const char *text, struct names *names,
                         struct error *err)
{
    enum { PATTERN_BYTES_MAX = 1024 };
    const struct column *dimension = condition->dimension;

    if (dimension->type != COLUMN_NAME)
        return error_set(err, "%s takes no pattern: %s", dimension->name,
                         dimension->type == COLUMN_ADDRESS
                             ? "give a prefix, as in src=10.1.0.0/24"
                             : "give each value with =, in a condition of its own");
    if (!*text || strlen(text) > PATTERN_BYTES_MAX)
        return error_set(err, "%s: a pattern has 1 to %d bytes, as in program~python*",
                         dimension->name, PATTERN_BYTES_MAX);
    condition->number = names_add(names, text);
    return 0;
}

bool condition_names(const struct condition *condition, name_id name)
{
    if (!condition->is_glob)
        return name == condition->number;
    return name && fnmatch(names_text(condition->names, condition->number),
                           names_text(condition->names, name), 0) == 0;
}

static int parse_condition(char *text, struct condition *condition, struct names *names,
                           const struct time_zone *zone, struct error *err)
{
    char *relation = strpbrk(text, "=~");

    if (!relation)
        return error_set(err, "\"%.64s\" has no \"=\": write DIM=VALUE, as in user=quant1", text);
    condition->is_glob = *relation == '~';
    condition->negated = relation > text && relation[-1] == '!';
    condition->names = names;
    relation[-condition->negated] = '\0';
    if (!(condition->dimension = dimension_find(text_trim(text), err)))
        return -1;

    const char *value = text_trim(
        relation + 1 + (relation[1] == '=' && !condition->negated && !condition->is_glob));
    if (condition->is_glob)
        return parse_pattern(condition, value, names, err);
    if (parse_value(condition, *value && strcmp(value, "null") != 0 ? value : NULL, names, zone,
                    err) < 0)
        return error_wrap(err, "%s", condition->dimension->name);
    return 0;
}

int query_add_condition(struct query *query, const char *text, struct names *names,
                        struct error *err)
{
    struct condition condition = {0};
    char *copy = memory_strdup(text);
    const int result = parse_condition(copy, &condition, names, query->zone, err);

    free(copy);
    if (result == 0)
        query_insert_condition(query, condition);
    return result;
}

void query_insert_condition(struct query *query, struct condition condition)
{
    size_t at = query->where_count++;

    query->where = memory_resize(query->where, query->where_count, sizeof condition);
    for (; at > 0 && query->where[at - 1].dimension > condition.dimension; at--)
        query->where[at] = query->where[at - 1];
    query->where[at] = condition;
}

/* Lists the configured values of the dimension, and says whether `name` is one. */
static bool is_configured(const struct config *config, const struct column *dimension,
                          const char *name, char *known, size_t size)
{
    const bool is_site = COLUMN_IS(dimension, src_site) || COLUMN_IS(dimension, dst_site);
    const bool is_team = COLUMN_IS(dimension, team);
    const struct group_config *groups = is_team ? config->teams : config->services;
    size_t count = 0;

    if (is_site && config->site_map)
        count = config->site_count;
    else if (is_team || COLUMN_IS(dimension, service))
        count = is_team ? config->team_count : config->service_count;
    else if (COLUMN_IS(dimension, bundle))
        count = config->bundle_count;
    for (size_t i = 0; i < count; i++) {
        const char *candidate = is_site                        ? config->sites[i].name
                                : COLUMN_IS(dimension, bundle) ? config->bundles[i].name
                                                               : groups[i].name;

        if (!strcmp(name, candidate))
            return true;
        text_list_add(known, size, candidate);
    }
    return false;
}

void query_warn_of_unknown_names(const struct query *query, const struct config *config,
                                 const struct names *names, struct warnings *warnings)
{
    FOR_EACH_CONDITION (it, query) {
        if (it->dimension->type != COLUMN_NAME || it->number == NAME_NONE || it->is_glob)
            continue;

        const char *name = names_text(names, it->number);
        char known[256] = "";
        if (!is_configured(config, it->dimension, name, known, sizeof known) && *known)
            warnings_add(warnings, WARNING_UNKNOWN_NAME,
                         "%s=%s is not in the configuration, which has %s", it->dimension->name,
                         name, known);
    }
}

void query_release(struct query *query)
{
    free(query->where);
    *query = QUERY_DEFAULTS;
}

/* As Unix seconds it would be in 1970, which nobody who types 20260302 means. */
static bool is_compact_date(const char *text)
{
    char midnight[sizeof "20260302T0000Z"];
    int64_t time_ns;

    if (strlen(text) != 8 || strspn(text, "0123456789") != 8)
        return false;
    snprintf(midnight, sizeof midnight, "%.8sT0000Z", text);
    return time_parse(midnight, &time_ns, &(struct error){0}) == 0;
}

static bool is_bare_date(const char *text)
{
    return strlen(text) == strlen("2026-03-02") && text[4] == '-' && text[7] == '-';
}

static bool is_duration_with_unit(const char *text)
{
    int64_t duration_ns;

    return text[strspn(text, "0123456789.")] &&
           duration_parse(text, &duration_ns, &(struct error){0}) == 0;
}

int query_parse_time(const struct time_zone *zone, const char *text, int64_t *time_ns,
                     struct error *err)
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
    } else if (!from_now && is_duration_with_unit(rest)) {
        result = duration_parse(rest, &back_ns, err);
    } else if (is_compact_date(rest)) {
        result = error_set(err, "'%s' may be a date or Unix seconds; write %sT0000Z or @%s", rest,
                           rest, rest);
    } else if (!zone && is_bare_date(rest)) {
        result = error_set(err,
                           "'%s' begins at another time in each zone; for UTC write %sT00:00Z, or "
                           "name a time zone",
                           rest, rest);
    } else if (!from_now || *rest) {
        result = local_time_parse(zone, from_now ? text : rest, time_ns, err);
        free(copy);
        return result;
    }
    free(copy);
    *time_ns = MAX_OF(time_now() - back_ns, 0);
    return result;
}

int query_parse_step(const char *text, void *field, struct error *err)
{
    struct query *query = field;

    query->step_ns = NS_PER_DAY;
    query->step_unit = calendar_unit_find(text);
    if (!query->step_unit && isalpha((unsigned char)*text))
        return error_set(err, "\"%.64s\" is not day, week, month, or a duration such as 10s or 1h",
                         text);
    return query->step_unit ? 0 : option_duration(text, &query->step_ns, err);
}

int query_set_period(struct query *query, enum calendar_unit unit, const char *text,
                     struct error *err)
{
    if (query->period || span_length(query->range) < span_length(ALL_TIME))
        return error_set(err, "give either one %s, or since and until", calendar_unit_name(unit));
    query->period = unit;
    return calendar_parse_period(query->zone, unit, text, &query->range, err);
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

static size_t offset_of_value(const struct query *query, size_t column)
{
    size_t offset = 0;

    for (size_t i = 0; i < column; i++)
        offset += column_size(query->by[i]);
    return offset;
}

size_t query_values_size(const struct query *query)
{
    return offset_of_value(query, query->by_count);
}

void *query_put_values(const struct query *query, const struct share *share, void *values)
{
    for (size_t i = 0; i < query->by_count; i++)
        values = mempcpy(values, column_value(query->by[i], share), column_size(query->by[i]));
    return values;
}

const void *query_value(const struct query *query, const void *values, size_t column)
{
    return (const char *)values + offset_of_value(query, column);
}

const char *query_format_value(const struct query *query, size_t column, const void *value,
                               const struct names *names, char text[VALUE_TEXT_SIZE])
{
    int64_t time_ns;

    if (query->by[column]->type != COLUMN_TIME)
        return column_format(query->by[column], value, names, text);
    memcpy(&time_ns, value, sizeof time_ns);
    return local_time_format(query->zone, time_ns, text);
}

column_set query_filter_columns(const struct query *query)
{
    column_set set = query->test.columns;

    for (size_t i = 0; i < query->where_count; i++)
        set |= column_bit_at(query->where[i].dimension->offset);
    return set;
}

column_set query_dimensions(const struct query *query)
{
    column_set set = query_filter_columns(query);

    for (size_t i = 0; i < query->by_count; i++)
        set |= column_bit_at(query->by[i]->offset);
    return set & SHARE_COLUMN(bundle) ? (set & ~SHARE_COLUMN(bundle)) | SHARE_COLUMN(link) : set;
}

enum scope query_scope(const struct query *query)
{
    return query_dimensions(query) & SHARE_COLUMN(link) ? SCOPE_EACH_LINK : SCOPE_COUNTED_ONCE;
}

static bool has_value(const struct query *query, const struct condition *condition,
                      const struct share *share)
{
    const void *value = column_value(condition->dimension, share);

    switch (condition->dimension->type) {
    case COLUMN_ADDRESS:
        return addr_equal(value, &ADDR_UNKNOWN) ? addr_equal(value, &condition->prefix.addr)
                                                : prefix_contains(&condition->prefix, value);
    case COLUMN_NAME:
        return condition_names(condition, *(const name_id *)value);
    case COLUMN_TIME:
        return query_time(query, share) == condition->time_ns;
    default:
        return *(const uint32_t *)value == condition->number;
    }
}

/* With `only`, the other dimensions' conditions are left out. */
static bool matches(const struct query *query, const struct share *share, const size_t *only)
{
    for (size_t i = 0; i < query->where_count;) {
        const struct column *dimension = query->where[i].dimension;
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
    return matches(query, share, NULL) &&
           (!query->test.passes || query->test.passes(query->test.context, share));
}

bool query_matches_on(const struct query *query, const struct share *share, size_t offset)
{
    return matches(query, share, &offset);
}

bool query_matches_link(const struct query *query, name_id link)
{
    return query_matches_on(query, &(struct share){.link = link}, offsetof(struct share, link));
}

const struct condition *query_only_user(const struct query *query)
{
    const struct condition *only = NULL;

    for (size_t i = 0; query && i < query->where_count; i++) {
        if (!COLUMN_IS(query->where[i].dimension, user) || query->where[i].negated)
            continue;
        if (only || query->where[i].is_glob)
            return NULL;
        only = &query->where[i];
    }
    return only;
}
