#include "proto/text/counters.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/map.h"
#include "common/memory.h"
#include "common/text.h"
#include "common/timestamp.h"
#include "common/units.h"
#include "proto/text/fields.h"
#include "proto/text/numbers.h"

enum {
    HELD_READINGS_MAX = 1 << 20, /* a year of one port's, at 30 s */
    PORT_TEXT_SIZE = 160,
    BITS_PER_MEGABIT = 1000000,
};

#define LABEL(labels, role) ((labels)->of[(role)-HOLDS_LINK])

_Static_assert(KEY_RESET - KEY_IN_OCTETS == HOLDS_RESET, "values are in the order of their keys");

struct reading {
    struct reading_key {
        uint64_t link;
        int64_t time_ns;
        uint64_t line; /* 0 if its values are on several */
    } key;
    uint64_t values[READING_VALUE_COUNT];
    uint8_t ranks[READING_VALUE_COUNT]; /* 0 without a value */
    bool failed;
    size_t line;

    /* Its number with an exponent that is most likely to have been rounded. */
    size_t digits_needed;
    const char *doubted_column;
    char doubted_text[24];
};

/* Totals of two ports in one link would look like traffic. */
struct fed_link {
    name_id link;
    bool told_of_other;
    char port[PORT_TEXT_SIZE];
};

struct counter_table {
    struct names *names;
    const struct text_visitor *visitor;
    struct map held, fed_links;
    size_t digits_needed, digits_shown; /* by the readings held, and by the file */
    bool holds_parts;

    size_t first_line;
    bool has_told;                   /* the visitor, of a reading or a fault */
    bool stopped;                    /* every further row would fail likewise */
    char other_port[PORT_TEXT_SIZE]; /* the first that is no link's */
};

/* What a row says of all its values. */
struct row_context {
    const char *time, *value;
    char *heading;
    struct port_labels labels;
};

struct counter_table *counter_table_new(struct names *names, const struct text_visitor *visitor)
{
    struct counter_table *table = memory_alloc(1, sizeof *table);

    table->names = names;
    table->visitor = visitor;
    table->held = MAP_OF(struct reading, key);
    table->fed_links = MAP_OF(struct fed_link, link);
    return table;
}

static void report(struct counter_table *table, size_t line, const struct error *err)
{
    text_report(table->visitor, line, "%s", err->message);
    table->has_told = true;
}

/* Which link a port is */

static const char *port_name(const struct port_labels *labels)
{
    return LABEL(labels, HOLDS_PORT_NAME)
               ?: LABEL(labels, HOLDS_PORT_DESCRIPTION) ?: LABEL(labels, HOLDS_PORT_ALIAS);
}

static const char *switch_name(const struct port_labels *labels)
{
    return LABEL(labels, HOLDS_SWITCH_ADDRESS) ?: LABEL(labels, HOLDS_SWITCH_NAME);
}

static void describe_port(const struct port_labels *labels, char text[PORT_TEXT_SIZE])
{
    snprintf(text, PORT_TEXT_SIZE, "%.64s%s%.64s",
             port_name(labels) ?: LABEL(labels, HOLDS_PORT_INDEX) ?: "a port",
             switch_name(labels) ? " of " : "", switch_name(labels) ?: "");
}

/* Either may have a UDP port after it. */
static bool is_same_host(const char *a, const char *b)
{
    const size_t size = b ? MIN_OF(strlen(a), strlen(b)) : 0;

    return size && !strncasecmp(a, b, size) &&
           (a[size] == b[size] || a[size] == ':' || b[size] == ':');
}

static bool is_port_of(const struct link_config *link, const struct port_labels *labels)
{
    if (link->switch_address && switch_name(labels) &&
        !is_same_host(link->switch_address, LABEL(labels, HOLDS_SWITCH_ADDRESS)) &&
        !is_same_host(link->switch_address, LABEL(labels, HOLDS_SWITCH_NAME)))
        return false;
    for (enum column_role role = HOLDS_PORT_NAME; role <= HOLDS_PORT_INDEX; role++)
        if (LABEL(labels, role) && !strcmp(LABEL(labels, role), link->switch_interface))
            return true;
    return false;
}

/* *name is NULL for a port that is no link's. */
static int choose_link(const struct text_visitor *visitor, const struct port_labels *labels,
                       const char **name, struct error *err)
{
    const struct config *config = visitor->config;
    const bool is_named = port_name(labels) || LABEL(labels, HOLDS_PORT_INDEX);
    bool ports_are_configured = false;

    for (size_t i = 0; config && is_named && i < config->link_count; i++) {
        const struct link_config *link = &config->links[i];

        if (!link->switch_interface || (visitor->link && strcmp(visitor->link, link->name) != 0))
            continue;
        ports_are_configured = true;
        *name = link->name;
        if (is_port_of(link, labels))
            return 0;
    }
    *name = NULL;
    if (ports_are_configured)
        return 0;
    if (config && config_choose_link(config, visitor->link, name, err) < 0)
        return -1;
    return *name ? 0
                 : error_set(err, "nothing says which link these counters are of: add a column "
                                  "\"link\", give the file as LINK=FILE, or set the link's "
                                  "switch_interface to the port's ifName");
}

/* NAME_NONE leaves the value out. */
static name_id find_link(struct counter_table *table, const struct port_labels *labels, size_t line)
{
    const char *name = LABEL(labels, HOLDS_LINK);
    char port[PORT_TEXT_SIZE];
    struct error err;

    if (name)
        return names_add(table->names, name);
    if (choose_link(table->visitor, labels, &name, &err) < 0) {
        report(table, line, &err);
        table->stopped = true;
        return NAME_NONE;
    }
    describe_port(labels, port);
    if (!name) {
        if (!*table->other_port)
            memcpy(table->other_port, port, sizeof port);
        return NAME_NONE;
    }

    struct fed_link *fed = map_obtain(&table->fed_links, &(name_id){names_add(table->names, name)});

    if (!*fed->port)
        memcpy(fed->port, port, sizeof port);
    if (!strcmp(fed->port, port))
        return fed->link;
    if (!fed->told_of_other) {
        error_format(&err,
                     "both %s and %s could be link %s, and the first is used; choose with switch "
                     "and switch_interface in its section",
                     fed->port, port, name);
        report(table, line, &err);
    }
    fed->told_of_other = true;
    return NAME_NONE;
}

/* Readings */

static int give_reading(struct counter_table *table, const struct reading *reading,
                        struct error *err)
{
    const char *link = names_text(table->names, (name_id)reading->key.link);
    char numbers[READING_VALUE_COUNT][UNIT_TEXT_SIZE], time[TIME_TEXT_SIZE];
    struct text_record record;

    if (reading->digits_needed > table->digits_shown)
        return error_set(err,
                         "%s: '%s' has lost digits in a spreadsheet; format the column as text "
                         "or a whole number and export it again",
                         reading->doubted_column, reading->doubted_text);
    time_format(reading->key.time_ns, time);

    struct text_fields fields = {.values = {[KEY_TYPE] = {"counter", strlen("counter")},
                                            [KEY_LINK] = {link, strlen(link)},
                                            [KEY_TIME] = {time, strlen(time)}}};

    for (size_t i = 0; i < READING_VALUE_COUNT; i++)
        if (reading->ranks[i])
            fields.values[KEY_IN_OCTETS + i] = (struct text_value){
                numbers[i], (size_t)sprintf(numbers[i], "%" PRIu64, reading->values[i])};
    if (text_fields_parse(&fields, table->names, &record, err) != TEXT_GOOD)
        return -1;
    table->visitor->found(table->visitor->context, &record);
    table->has_told = true;
    return 0;
}

/* One without both totals is a poll that was missed, and the next reading makes up for it. */
static void give_readings(struct counter_table *table)
{
    struct error err;

    for (size_t i = 0; i < table->held.count; i++) {
        const struct reading *reading = map_item(&table->held, i);

        if (!reading->failed && reading->ranks[HOLDS_IN_OCTETS] &&
            reading->ranks[HOLDS_OUT_OCTETS] && give_reading(table, reading, &err) < 0)
            report(table, reading->line, &err);
    }
    if (table->held.count > MAP_BURST)
        map_release(&table->held);
    map_clear(&table->held);
    table->digits_needed = 0;
}

static void note_precision(struct counter_table *table, struct reading *reading,
                           struct precision precision, const char *column, const char *text)
{
    table->digits_shown = MAX_OF(table->digits_shown, precision.shown);
    table->digits_needed = MAX_OF(table->digits_needed, precision.needed);
    if (precision.needed > reading->digits_needed) {
        reading->digits_needed = precision.needed;
        reading->doubted_column = column;
        snprintf(reading->doubted_text, sizeof reading->doubted_text, "%s", text);
    }
}

static int parse_value(const struct heading *heading, const char *plain, uint64_t *value,
                       struct error *err)
{
    bool flag = false;

    *value = 0;
    if (heading->role == HOLDS_RESET) {
        const int result = boolean_parse(plain, &flag, err);

        *value = flag;
        return result;
    }
    if (heading->role != HOLDS_SPEED)
        return number_parse(plain, 0, UINT64_MAX, value, err);
    if (heading->rank == RANK_OWN)
        return strcmp(plain, "0") ? speed_parse(plain, value, err) : 0;
    if (number_parse(plain, 0, UINT32_MAX, value, err) < 0)
        return -1;
    *value *= BITS_PER_MEGABIT;
    return 0;
}

/* IF-MIB counts from the port's side, which on a far switch is the opposite of ours. */
static size_t value_index(const struct counter_table *table, const struct heading *heading,
                          name_id link)
{
    const struct config *config = table->visitor->config;
    const struct link_config *found =
        config && heading->rank != RANK_OWN && heading->role <= HOLDS_OUT_DISCARDS
            ? config_find_link(config, names_text(table->names, link))
            : NULL;

    return heading->role ^ (found && found->switch_is_far);
}

static int set_value(struct counter_table *table, struct reading *reading,
                     const struct heading *heading, const char *text, char delimiter,
                     struct error *err)
{
    const size_t at = value_index(table, heading, (name_id)reading->key.link);
    char plain[PLAIN_NUMBER_SIZE];
    struct precision precision;

    if (heading->rank < reading->ranks[at])
        return 0;
    if (number_make_plain(text, delimiter, plain, &precision, err) < 0 ||
        parse_value(heading, plain, &reading->values[at], err) < 0)
        return error_wrap(err, "%s", heading->name);
    reading->ranks[at] = (uint8_t)heading->rank;
    note_precision(table, reading, precision, heading->name, text);
    return 0;
}

static int parse_time(const struct local_time_reader *local, const char *text, int64_t *time_ns,
                      struct precision *precision, struct error *err)
{
    char plain[PLAIN_NUMBER_SIZE];
    bool has_offset;

    if (!text)
        return error_set(err, "a counter record needs \"time\"");
    if (number_make_plain(text, ',', plain, precision, err) == 0 && precision->needed)
        text = plain;
    if (time_parse_clock(text, time_ns, &has_offset, err) < 0)
        return error_wrap(err, "time");
    if (has_offset)
        return 0;
    if (local->zone)
        return local->parse(local->zone, text, time_ns, err) < 0 ? error_wrap(err, "time") : 0;
    return error_set(err,
                     "time: '%.80s' does not end in an offset from UTC; export it with one or as "
                     "Unix time, or read the file with probe-decode --time-zone ZONE",
                     text);
}

static bool is_missing(const char *text)
{
    static const char *const words[] = {"null", "NaN", "undefined", "None",    "nil",   "-",  "U",
                                        "NA",   "N/A", "#N/A",      "No data", "<nil>", "\\N"};

    for (size_t i = 0; text && i < COUNT_OF(words); i++)
        if (!strcasecmp(text, words[i]))
            return true;
    return !text || !strncmp(text, "No Such ", strlen("No Such ")); /* Net-SNMP's words */
}

static int add_value(struct counter_table *table, const struct counter_row *row,
                     const struct row_context *context, const struct heading *heading,
                     const char *text, struct error *err)
{
    struct port_labels labels = context->labels;
    struct reading_key key = {.line = row->has_one_value ? 0 : row->line};
    struct precision precision;

    if (heading->role >= HOLDS_LINK || is_missing(text) || table->stopped)
        return 0;
    for (size_t i = 0; i < PORT_LABEL_COUNT; i++)
        labels.of[i] = heading->labels.of[i] ?: labels.of[i];
    if (!(key.link = find_link(table, &labels, row->line)))
        return 0;
    if (parse_time(&table->visitor->local_time, context->time, &key.time_ns, &precision, err) < 0)
        return -1;

    struct reading *reading = map_obtain(&table->held, &key);

    reading->line = row->line;
    note_precision(table, reading, precision, "time", context->time);
    if (set_value(table, reading, heading, text, row->delimiter, err) == 0)
        return 0;
    reading->failed = true;
    return -1;
}

static int read_context(const struct counter_row *row, struct row_context *context,
                        struct error *err)
{
    enum heading_rank ranks[HOLDS_OTHER + 1] = {0};
    bool has_values = false;

    for (size_t i = 0; i < row->count; i++) {
        const struct heading *heading = &row->headings[i];
        char *cell = row->cells[i];

        has_values |= heading->role < HOLDS_LINK && !is_missing(cell);
        if (heading->rank < ranks[heading->role])
            continue;
        ranks[heading->role] = heading->rank;
        if (heading->role == HOLDS_TIME)
            context->time = cell;
        else if (heading->role == HOLDS_HEADING)
            context->heading = cell;
        else if (heading->role == HOLDS_VALUE)
            context->value = cell;
        else if (heading->role == HOLDS_LABELS && cell)
            port_labels_parse(&context->labels, cell);
        else if (heading->role >= HOLDS_LINK && heading->role < HOLDS_TIME)
            LABEL(&context->labels, heading->role) = cell;
    }
    if (has_values && ranks[HOLDS_LINK] && !LABEL(&context->labels, HOLDS_LINK))
        return error_set(err, "a counter record needs \"link\"");
    return 0;
}

bool counter_row_has_both_totals(const struct counter_row *row)
{
    unsigned roles = 0;

    for (size_t i = 0; i < row->count; i++)
        roles |= 1U << row->headings[i].role;
    return roles & 1U << HOLDS_IN_OCTETS && roles & 1U << HOLDS_OUT_OCTETS;
}

void counter_table_add(struct counter_table *table, const struct counter_row *row)
{
    struct row_context context = {0};
    struct error err;
    int result = read_context(row, &context, &err);

    table->first_line = table->first_line ?: row->line;
    table->holds_parts |= row->has_one_value;
    for (size_t i = 0; i < row->count && result == 0; i++)
        result = add_value(table, row, &context, &row->headings[i], row->cells[i], &err);
    if (result == 0 && row->has_one_value && context.heading) {
        const struct heading heading = heading_parse(context.heading);

        result = add_value(table, row, &context, &heading, context.value, &err);
    }
    if (result == 0 && table->held.count >= HELD_READINGS_MAX && !table->stopped) {
        table->stopped = true;
        result =
            error_set(&err, "more than %d readings wait for later rows; split the file by time",
                      HELD_READINGS_MAX);
    }
    if (result < 0)
        report(table, row->line, &err);
    if (!table->holds_parts && table->digits_needed <= table->digits_shown)
        give_readings(table);
}

void counter_table_finish(struct counter_table *table)
{
    give_readings(table);
    if (!table->has_told && *table->other_port)
        text_report(table->visitor, table->first_line,
                    "no port in the file, such as %s, is the switch and switch_interface of a link",
                    table->other_port);
    else if (!table->has_told && table->first_line)
        text_report(table->visitor, table->first_line,
                    "no time has running totals of octets both in and out, such as ifHCInOctets "
                    "and ifHCOutOctets");
    map_release(&table->held);
    map_release(&table->fed_links);
    free(table);
}
