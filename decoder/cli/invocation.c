/* The options that subcommands share, and the steps from a command line to a catalog. */
#include <stdlib.h>
#include <strings.h>

#include "common/text.h"
#include "common/units.h"
#include "decoder/cli/command.h"
#include "decoder/input/gather.h"

#define CAPTURE_INTERVAL_NS (10 * NS_PER_SECOND)

static int parse_format(const char *text, void *field, struct error *err)
{
    static const char *const names[] = {
        [FORMAT_TABLE] = "table", [FORMAT_CSV] = "csv", [FORMAT_JSON] = "json"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!strcasecmp(text, names[i])) {
            *(enum output_format *)field = (enum output_format)i;
            return 0;
        }
    }
    return error_set(err, "\"%.64s\" is not one of table, csv, json", text);
}

static int parse_time(const char *text, void *field, struct error *err)
{
    return query_parse_time(text, field, err);
}

static int parse_dimensions(const char *text, void *field, struct error *err)
{
    return query_add_dimensions(field, text, err);
}

#define AT(member) offsetof(struct invocation, member)

static const struct option_spec grouping_options[] = {
    {"by", "DIM,...", parse_dimensions, AT(query), "what each row is; default: user,program"},
    {"step", "T", option_duration, AT(query.step_ns),
     "the length of each `time`; default: the probes' interval"},
    {0},
};

static const struct option_spec limit_options[] = {
    {"top", "N", option_number, AT(query.top), "the N largest rows, 0 for all; default: 20"},
    {0},
};

static const struct option_spec input_options[] = {
    {"where", "DIM=VALUE", option_list, AT(conditions),
     "only this traffic; also DIM!=VALUE; may repeat"},
    {"since", "T", parse_time, AT(query.range.start_ns),
     "only intervals that start at T or later: 2026-03-02T14:00Z, -15m"},
    {"until", "T", parse_time, AT(query.range.end_ns), "only intervals that start before T"},
    {"link", "NAME", option_text, AT(link), "the link of raw captures not given as LINK=FILE"},
    {"interval", "T", option_interval, AT(interval_ns),
     "the interval in which raw captures are metered; default: 10s"},
    {0},
};

static const struct option_spec general_options[] = {
    {"config", "FILE", option_text, AT(config_path), "sites, links, services and teams"},
    {"format", "FORMAT", parse_format, AT(format), "table, csv or json; default: table"},
    {0},
};

enum { GROUPS_MAX = 5 };

static size_t list_groups(struct invocation *invocation, const struct command *command,
                          struct option_group groups[GROUPS_MAX])
{
    size_t count = 0;

    if (command->options)
        groups[count++] = (struct option_group){command->options, invocation->options};
    if ((command->traits & GROUPS_ROWS) == GROUPS_ROWS)
        groups[count++] = (struct option_group){grouping_options, invocation};
    if (command->traits & LIMITS_ROWS)
        groups[count++] = (struct option_group){limit_options, invocation};
    if (command->traits & TAKES_INPUTS)
        groups[count++] = (struct option_group){input_options, invocation};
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
        .names = names_new(),
    };
    return options_parse(
        argc, argv, groups, list_groups(invocation, command, groups),
        command->traits & (TAKES_INPUTS | JUDGES_FILES) ? &invocation->operands : NULL, err);
}

static void print_dimensions(void)
{
    int column = printf("\nDimensions:");

    for (size_t i = 0; i < DIMENSION_COUNT; i++) {
        if (column > 66)
            column = printf("\n           ");
        column += printf(" %s", dimensions[i].name);
    }
    putchar('\n');
}

void invocation_print_help(const struct command *command)
{
    struct option_group groups[GROUPS_MAX];

    options_print_help(stdout, &command->usage, groups,
                       list_groups(&(struct invocation){0}, command, groups));
    if (command->traits & TAKES_INPUTS) {
        puts("\nAn INPUT is a spool folder, a batch file, a pcap or pcapng capture, or a file of "
             "text\n"
             "records; - is standard input. LINK=FILE says which link a capture is from.");
        print_dimensions();
    }
}

static int check_usage(struct invocation *invocation, const struct command *command,
                       struct error *err)
{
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

enum exit_status invocation_prepare(struct invocation *invocation, const struct command *command,
                                    struct error *err)
{
    const char *link;

    if (command->traits & JUDGES_FILES)
        return EXIT_DONE;
    if (check_usage(invocation, command, err) < 0 ||
        !(invocation->config = config_load(invocation->config_path, err)))
        return EXIT_USAGE;
    if (config_choose_link(invocation->config, invocation->link, &link, err) < 0) {
        error_prepend(err, "--link");
        return EXIT_USAGE;
    }
    return EXIT_DONE;
}

static bool fits_interval(const struct query *query, int64_t interval_ns)
{
    return query->range.start_ns % interval_ns == 0 && query->range.end_ns % interval_ns == 0 &&
           query->step_ns % interval_ns == 0;
}

/* A raw capture can be metered as finely as the question needs. */
static int64_t capture_interval(const struct invocation *invocation)
{
    static const int64_t choices_ns[] = {CAPTURE_INTERVAL_NS, 5 * NS_PER_SECOND, NS_PER_SECOND,
                                         100 * NS_PER_MS};

    if (invocation->interval_ns)
        return invocation->interval_ns;
    for (size_t i = 0; i < COUNT_OF(choices_ns); i++)
        if (fits_interval(&invocation->query, choices_ns[i]))
            return choices_ns[i];
    return CAPTURE_INTERVAL_NS;
}

static bool cuts_an_interval(const struct catalog *catalog, int64_t time_ns)
{
    return time_ns % catalog->slot_ns && span_holds(catalog->probed, time_ns);
}

static void warn_of_unaligned_times(const struct query *query, const struct catalog *catalog)
{
    char interval[TIME_TEXT_SIZE];

    duration_format(catalog->slot_ns, interval);
    if (cuts_an_interval(catalog, query->range.start_ns) ||
        cuts_an_interval(catalog, query->range.end_ns))
        warnings_add(catalog->warnings, WARNING_UNALIGNED_TIME,
                     "--since or --until falls within one of the probes' %s intervals, which "
                     "counts whole if it starts within the range",
                     interval);
    if (query->step_ns % catalog->slot_ns)
        warnings_add(catalog->warnings, WARNING_UNALIGNED_TIME,
                     "--step is no multiple of the probes' %s interval, which counts whole in the "
                     "step in which it starts",
                     interval);
}

int invocation_read_inputs(struct invocation *invocation, struct error *err)
{
    const struct inputs inputs = {
        .operands = invocation->operands.items,
        .count = invocation->operands.count,
        .link = invocation->link,
        .interval_ns = capture_interval(invocation),
        .written_since_ns = invocation->written_since_ns,
    };

    catalog_free(invocation->catalog);
    invocation->catalog = catalog_new(invocation->config, invocation->names, &invocation->warnings);
    if (gather_inputs(invocation->catalog, &inputs, err) < 0 ||
        catalog_settle(invocation->catalog, err) < 0)
        return -1;
    invocation->traffic = traffic_of_catalog(invocation->catalog);
    if (invocation->catalog->slot_ns)
        warn_of_unaligned_times(&invocation->query, invocation->catalog);
    return 0;
}

void invocation_release(struct invocation *invocation)
{
    catalog_free(invocation->catalog);
    warnings_release(&invocation->warnings);
    names_free(invocation->names);
    config_free(invocation->config);
    query_release(&invocation->query);
    free(invocation->options);
    free(invocation->conditions.items);
    free(invocation->operands.items);
}
