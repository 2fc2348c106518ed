#include "proto/text/headings.h"

#include <ctype.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"

static const struct known_name {
    const char *name;
    enum column_role role;
    enum heading_rank rank;
} known_names[] = {
    {"in_octets", HOLDS_IN_OCTETS, RANK_OWN},
    {"out_octets", HOLDS_OUT_OCTETS, RANK_OWN},
    {"in_discards", HOLDS_IN_DISCARDS, RANK_OWN},
    {"out_discards", HOLDS_OUT_DISCARDS, RANK_OWN},
    {"speed", HOLDS_SPEED, RANK_OWN},
    {"reset", HOLDS_RESET, RANK_OWN},
    {"link", HOLDS_LINK, RANK_OWN},
    {"time", HOLDS_TIME, RANK_OWN},

    {"ifHCInOctets", HOLDS_IN_OCTETS, RANK_FOREIGN},
    {"ifHCOutOctets", HOLDS_OUT_OCTETS, RANK_FOREIGN},
    {"ifInOctets", HOLDS_IN_OCTETS, RANK_FALLBACK},
    {"ifOutOctets", HOLDS_OUT_OCTETS, RANK_FALLBACK},
    {"ifInDiscards", HOLDS_IN_DISCARDS, RANK_FOREIGN},
    {"ifOutDiscards", HOLDS_OUT_DISCARDS, RANK_FOREIGN},
    {"ifHighSpeed", HOLDS_SPEED, RANK_FOREIGN},
    {"ifName", HOLDS_PORT_NAME, RANK_FOREIGN},
    {"interface", HOLDS_PORT_NAME, RANK_FALLBACK},
    {"ifDescr", HOLDS_PORT_DESCRIPTION, RANK_FOREIGN},
    {"ifAlias", HOLDS_PORT_ALIAS, RANK_FOREIGN},
    {"ifIndex", HOLDS_PORT_INDEX, RANK_FOREIGN},
    {"sysName", HOLDS_SWITCH_NAME, RANK_FOREIGN},

    /* Telegraf and InfluxDB. Their "host" is the poller's. */
    {"timestamp", HOLDS_TIME, RANK_FALLBACK},
    {"_time", HOLDS_TIME, RANK_FOREIGN},
    {"_field", HOLDS_HEADING, RANK_FOREIGN},
    {"_value", HOLDS_VALUE, RANK_FOREIGN},
    {"tags", HOLDS_LABELS, RANK_FOREIGN},
    {"agent_host", HOLDS_SWITCH_ADDRESS, RANK_FOREIGN},
    {"source", HOLDS_SWITCH_ADDRESS, RANK_FALLBACK},
    {"hostname", HOLDS_SWITCH_NAME, RANK_FALLBACK},

    /* Prometheus and Grafana */
    {"__name__", HOLDS_HEADING, RANK_FOREIGN},
    {"metric", HOLDS_HEADING, RANK_FALLBACK},
    {"series", HOLDS_HEADING, RANK_FALLBACK},
    {"value", HOLDS_VALUE, RANK_FALLBACK},
    {"instance", HOLDS_SWITCH_ADDRESS, RANK_FOREIGN},
};

static bool is_word_break(char character)
{
    return character == '_' || character == ' ' || character == '-';
}

/* "In Octets" is in_octets, and "if_hc_in_octets" is ifHCInOctets. */
static bool is_spelling_of(const char *text, const char *name)
{
    for (; *text && tolower((unsigned char)*text) == tolower((unsigned char)*name);) {
        text++, name++;
        text += is_word_break(*text) && text[1];
        name += *name == '_' && name[1];
    }
    return !*text && !*name;
}

static bool has_word(const char *text, const char *word)
{
    for (const char *at = text; (at = strcasestr(at, word)); at++)
        if ((at == text || !isalnum((unsigned char)at[-1])) &&
            !isalpha((unsigned char)at[strlen(word)]))
            return true;
    return false;
}

static bool names_a_rate(const char *text)
{
    static const char *const words[] = {"rate",   "irate", "increase",   "delta",
                                        "idelta", "deriv", "derivative", "difference"};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (has_word(text, words[i]))
            return true;
    return false;
}

/* IF-MIB's values are known with anything around them: "last_ifHCInOctets", "ifHCInOctets.49". */
static struct heading classify(const char *text)
{
    text += strspn(text, "# ");
    if (!strncasecmp(text, "tag_", strlen("tag_")) ||
        !strncasecmp(text, "field_", strlen("field_")))
        text = strchr(text, '_') + 1;
    for (const struct known_name *it = known_names; it < known_names + COUNT_OF(known_names);
         it++) {
        if (is_spelling_of(text, it->name))
            return (struct heading){.role = it->role, .rank = it->rank, .name = it->name};
        if (it->role < HOLDS_LINK && it->rank != RANK_OWN && has_word(text, it->name))
            return (struct heading){.role = names_a_rate(text) ? HOLDS_RATE : it->role,
                                    .rank = it->rank,
                                    .name = it->name};
    }
    return (struct heading){.role = HOLDS_OTHER};
}

char *text_cut_piece(char **text, const char *delimiters)
{
    char *const piece = *text, *at = piece;

    for (bool quoted = false; *at && (quoted || !strchr(delimiters, *at)); at++) {
        quoted ^= *at == '"';
        at += *at == '\\' && at[1];
    }
    *text = *at ? at + 1 : NULL;
    *at = '\0';
    return piece;
}

static char *unquote(char *text)
{
    char *const start = text_trim(text), *out = start;

    for (const char *at = start; *at; at++) {
        if (*at == '\\' && at[1])
            *out++ = *++at;
        else if (*at != '"')
            *out++ = *at;
    }
    *out = '\0';
    return start;
}

/* Returns the value of __name__, or NULL. */
static const char *parse_labels(struct port_labels *labels, char *text)
{
    const char *name = NULL;

    while (text) {
        char *value = text_cut_piece(&text, ",}");
        const enum column_role role = classify(unquote(text_cut_piece(&value, "=:"))).role;

        if (!value || !*(value = unquote(value)))
            continue;
        if (role >= HOLDS_LINK && role < HOLDS_TIME)
            labels->of[role - HOLDS_LINK] = value;
        else if (role == HOLDS_HEADING)
            name = value;
    }
    return name;
}

void port_labels_parse(struct port_labels *labels, char *text)
{
    parse_labels(labels, text);
}

struct heading heading_parse(char *text)
{
    char *brace = strchr(text, '{');
    struct port_labels labels = {0};
    const char *name = NULL;

    if (brace) {
        *brace = '\0';
        name = parse_labels(&labels, brace + 1);
    }

    struct heading heading = classify(name ?: text_trim(text));

    heading.labels = labels;
    return heading;
}
