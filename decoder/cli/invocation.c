/* The options that subcommands share. */
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/text.h"
#include "common/units.h"
#include "decoder/cli/command.h"
#include "decoder/facts/bundles.h"

const char *const output_format_names[FORMAT_COUNT] = {
    [FORMAT_TABLE] = "table", [FORMAT_CSV] = "csv", [FORMAT_JSON] = "json"};

int output_format_parse(const char *text, void *field, struct error *err)
{
    for (size_t i = 0; i < FORMAT_COUNT; i++) {
        if (!strcasecmp(text, output_format_names[i])) {
            *(enum output_format *)field = (enum output_format)i;
            return 0;
        }
    }
    return error_set(err, "\"%.64s\" is not one of table, csv, json", text);
}

static int parse_dimensions(const char *text, void *field, struct error *err)
{
    return query_add_dimensions(field, text, err);
}

#define AT(member) offsetof(struct invocation, member)

static const struct option_spec grouping_options[] = {
    {"by", "DIM,...", parse_dimensions, AT(query), "what each row is; default: user,program"},
    {"step", "T", query_parse_step, AT(query),
     "the length of each `time`: 5m, day, week, month; default: the probes' interval"},
    {0},
};

static const struct option_spec by_options[] = {
    {"by", "DIM,...", parse_dimensions, AT(query), "what each row is, in place of users"},
    {0},
};

static const struct option_spec limit_options[] = {
    {"top", "N", option_number, AT(query.top), "the N largest rows, 0 for all; default: 20"},
    {0},
};

static const struct option_spec input_options[] = {
    {"where", "DIM=VALUE", option_list, AT(conditions),
     "only this traffic; also DIM!=VALUE, DIM~GLOB, DIM!~GLOB; may repeat"},
    {"since", "T", option_text, AT(since),
     "only intervals that start at T or later: 2026-03-02T14:00Z, -15m, yesterday"},
    {"until", "T", option_text, AT(until), "only intervals that start before T"},
    {"time-zone", "ZONE", option_text, AT(zone_name),
     "for times without an offset, days and tables: Europe/Oslo; default: UTC"},
    {"link", "NAME", option_text, AT(link), "the link of raw captures not given as LINK=FILE"},
    {"interval", "T", option_interval, AT(interval_ns),
     "the interval in which raw captures are metered; default: 10s"},
    {0},
};

static const struct option_spec week_options[] = {
    {"week", "WEEK", option_text, AT(week),
     "from Monday to Sunday: 2026-W10, a date, this or last"},
    {0},
};

static const struct option_spec month_options[] = {
    {"month", "MONTH", option_text, AT(month), "a calendar month: 2026-03, this or last"},
    {0},
};

static const struct option_spec remote_options[] = {
    {"token-file", "FILE", option_text, AT(token_file),
     "for a collector's URL: holds one of its --read-tokens; default: $WANPROBE_TOKEN_FILE"},
    {"ca-file", "FILE", option_text, AT(ca_file),
     "for a collector's URL: certificates to trust; default: $WANPROBE_CA_FILE, or the system's"},
    {0},
};

static const struct option_spec general_options[] = {
    {"config", "FILE", option_text, AT(config_path), "sites, links, services and teams"},
    {"format", "FORMAT", output_format_parse, AT(format), "table, csv or json; default: table"},
    {0},
};

enum { GROUPS_MAX = 9 };

static size_t list_groups(struct invocation *invocation, const struct command *command,
                          struct option_group groups[GROUPS_MAX])
{
    size_t count = 0;

    if (command->options)
        groups[count++] = (struct option_group){command->options, invocation->options};
    if (command->traits & NAMES_WEEK)
        groups[count++] = (struct option_group){week_options, invocation};
    if (command->traits & NAMES_MONTH)
        groups[count++] = (struct option_group){month_options, invocation};
    if ((command->traits & GROUPS_ROWS) == GROUPS_ROWS)
        groups[count++] = (struct option_group){grouping_options, invocation};
    if (command->traits & TAKES_BY)
        groups[count++] = (struct option_group){by_options, invocation};
    if (command->traits & LIMITS_ROWS)
        groups[count++] = (struct option_group){limit_options, invocation};
    if (command->traits & TAKES_INPUTS)
        groups[count++] = (struct option_group){input_options, invocation};
    if (command->traits & ASKS_COLLECTORS)
        groups[count++] = (struct option_group){remote_options, invocation};
    groups[count++] = (struct option_group){general_options, invocation};
    return count;
}

enum options_result invocation_parse(struct invocation *invocation, const struct command *command,
                                     int argc, char **argv, struct error *err)
{
    struct option_group groups[GROUPS_MAX];

    *invocation = (struct invocation){
        .query = QUERY_DEFAULTS,
        .options = memory_alloc(1, command->options_size),
        .out = stdout,
        .names = names_new(),
    };
    return options_parse_noting(
        argc, argv, groups, list_groups(invocation, command, groups),
        command->traits & (TAKES_INPUTS | JUDGES_FILES) ? &invocation->operands : NULL,
        &invocation->given, err);
}

static void print_dimensions(void)
{
    int column = printf("\nDimensions:");

    for (size_t i = 0; i < DIMENSION_COUNT; i++) {
        if (column > 66)
            column = printf("\n           ");
        column += printf(" %s", columns[i].name);
    }
    putchar('\n');
}

void invocation_print_help(const struct command *command)
{
    struct option_group groups[GROUPS_MAX];

    options_print_help(stdout, &command->usage, groups,
                       list_groups(&(struct invocation){0}, command, groups));
    if (command->traits & TAKES_INPUTS) {
        puts("\nAn INPUT is a spool or data folder, a batch file, a pcap or pcapng capture, or a "
             "file of "
             "text\n"
             "records; - is standard input. LINK=FILE says which link a capture is from.");
        if (command->traits & ASKS_COLLECTORS)
            puts("It may also be a collector's URL, such as https://collector:8750; default: "
                 "$WANPROBE_URL.");
        print_dimensions();
    }
}

/* After all options, as the zone may be named last. */
static int read_times(struct invocation *invocation, struct error *err)
{
    struct query *query = &invocation->query;

    if (invocation->zone_name && !(invocation->zone = time_zone_open(invocation->zone_name, err)))
        return error_wrap(err, "--time-zone");
    query->zone = invocation->zone;
    if (invocation->since &&
        query_parse_time(query->zone, invocation->since, &query->range.start_ns, err) < 0)
        return error_wrap(err, "--since");
    if (invocation->until &&
        query_parse_time(query->zone, invocation->until, &query->range.end_ns, err) < 0)
        return error_wrap(err, "--until");
    if (invocation->week && query_set_period(query, CALENDAR_WEEK, invocation->week, err) < 0)
        return error_wrap(err, "--week");
    if (invocation->month && query_set_period(query, CALENDAR_MONTH, invocation->month, err) < 0)
        return error_wrap(err, "--month");
    return 0;
}

static const char *from_environment(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

/* A path names ClickHouse's database, unless it ends in a slash, as behind a proxy. */
static bool is_collector_url(const char *text)
{
    return store_url_recognise(text) &&
           (!strchr(strstr(text, "//") + 2, '/') || text[strlen(text) - 1] == '/');
}

/* Without any input, it takes the URL of the environment. */
static bool names_collector(struct invocation *invocation, const struct command *command)
{
    const char *usual = from_environment("WANPROBE_URL");

    if (!invocation->operands.count && usual && command->traits & ASKS_COLLECTORS) {
        option_list(usual, &invocation->operands, NULL);
        return true;
    }
    for (size_t i = 0; command->traits & TAKES_INPUTS && i < invocation->operands.count; i++)
        if (is_collector_url(invocation->operands.items[i]))
            return true;
    return false;
}

static void take_collector_files(struct invocation *invocation)
{
    if (!invocation->token_file)
        invocation->token_file = from_environment("WANPROBE_TOKEN_FILE");
    if (!invocation->ca_file && !strncasecmp(invocation->operands.items[0], "https:", 6))
        invocation->ca_file = from_environment("WANPROBE_CA_FILE");
}

static int check_usage(struct invocation *invocation, const struct command *command,
                       struct error *err)
{
    invocation->is_remote = names_collector(invocation, command);
    if (invocation->is_remote && !(command->traits & ASKS_COLLECTORS))
        return error_set(err, "%s needs batches, which a collector's URL does not give",
                         command->name);
    if (invocation->is_remote)
        take_collector_files(invocation);
    else if (invocation->token_file || invocation->ca_file)
        return error_set(err, "--token-file and --ca-file are for a collector's URL");
    if (read_times(invocation, err) < 0)
        return -1;
    for (size_t i = 0; i < invocation->conditions.count; i++)
        if (query_add_condition(&invocation->query, invocation->conditions.items[i],
                                invocation->names, err) < 0)
            return error_wrap(err, "--where");
    if (!span_length(invocation->query.range))
        return error_set(err, "--since must be before --until");
    if ((command->traits & READS_INPUTS) == READS_INPUTS && !invocation->operands.count)
        return error_set(err, "no INPUT: give a spool folder, a batch file, a capture or records");
    return 0;
}

static int check_no_config_as_input(const struct invocation *invocation, struct error *err)
{
    for (size_t i = 0; !invocation->config_path && i < invocation->operands.count; i++) {
        const char *path = invocation->operands.items[i], *suffix = strrchr(path, '.');
        struct stat status;

        if (!suffix || (strcmp(suffix, ".conf") != 0 && strcmp(suffix, ".ini") != 0) ||
            stat(path, &status) < 0 || !S_ISREG(status.st_mode))
            continue;

        struct config *config = config_load(path, err);
        const bool is_config = config;
        config_free(config);
        if (is_config)
            return error_set(err, "%s is a configuration: write --config before it", path);
    }
    return 0;
}

/* A data folder brings its collector's, which --config overrides. */
static struct config *load_config(const struct invocation *invocation, struct error *err)
{
    char *saved = NULL;

    for (size_t i = 0; !invocation->config_path && !saved && i < invocation->operands.count; i++)
        saved = view_config_path(invocation->operands.items[i]);

    struct config *config = config_load(saved ?: invocation->config_path, err);
    free(saved);
    return config;
}

enum exit_status invocation_prepare(struct invocation *invocation, const struct command *command,
                                    struct error *err)
{
    const char *link;

    if (check_no_config_as_input(invocation, err) < 0)
        return EXIT_USAGE;
    if (command->traits & JUDGES_FILES)
        return EXIT_DONE;
    if (check_usage(invocation, command, err) < 0 ||
        !(invocation->config = load_config(invocation, err)))
        return EXIT_USAGE;
    if (invocation->is_remote)
        return EXIT_DONE;
    if (config_choose_link(invocation->config, invocation->link, &link, err) < 0) {
        error_prepend(err, "--link");
        return EXIT_USAGE;
    }
    query_warn_of_unknown_names(&invocation->query, invocation->config, invocation->names,
                                &invocation->warnings);
    query_resolve_bundles(&invocation->query, invocation->config, invocation->names);
    return EXIT_DONE;
}

void invocation_release(struct invocation *invocation)
{
    invocation_close_inputs(invocation);
    warnings_release(&invocation->warnings);
    names_free(invocation->names);
    config_free(invocation->config);
    query_release(&invocation->query);
    time_zone_close(invocation->zone);
    free(invocation->options);
    free(invocation->conditions.items);
    free(invocation->given.items);
    free(invocation->operands.items);
}
