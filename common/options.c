/* Not getopt_long(), whose abbreviations would break scripts whenever an option is added. */
#include "common/options.h"

#include <stdbool.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"
#include "common/timestamp.h"
#include "common/units.h"

enum { HELP_COLUMNS = 100, HELP_INDENT_MAX = 30, MISSPELT_LETTERS_MAX = 2 };

static const struct option_spec *find_option(const struct option_group *groups, size_t group_count,
                                             const char *name, void **field)
{
    for (size_t i = 0; i < group_count; i++) {
        for (const struct option_spec *spec = groups[i].specs; spec->name; spec++) {
            if (strcmp(spec->name, name) == 0) {
                *field = (char *)groups[i].values + spec->offset;
                return spec;
            }
        }
    }
    return NULL;
}

static int unknown_option(const struct option_group *groups, size_t group_count, const char *given,
                          struct error *err)
{
    const char *name = given + strspn(given, "-"), *nearest = NULL;
    size_t least = MISSPELT_LETTERS_MAX + 1;
    char allowed[600] = "", dashed[80];

    for (size_t i = 0; i < group_count; i++) {
        for (const struct option_spec *spec = groups[i].specs; spec->name; spec++) {
            const bool abbreviated = *name && strncmp(spec->name, name, strlen(name)) == 0;
            const size_t distance = abbreviated ? 1 : text_distance(name, spec->name);

            if (distance < least && (abbreviated || distance < strlen(name))) {
                least = distance;
                nearest = spec->name;
            }
            snprintf(dashed, sizeof dashed, "--%s", spec->name);
            text_list_add(allowed, sizeof allowed, dashed);
        }
    }
    if (nearest)
        return error_set(err, "unknown option '%s'; did you mean --%s?", given, nearest);
    text_list_add(allowed, sizeof allowed, "--help");
    return error_set(err, "unknown option '%s'; the options are %s", given, allowed);
}

/* Parses the option at argv[*at], and moves *at to its value if that is a word of its own. */
static int parse_option(int argc, char **argv, int *at, const struct option_group *groups,
                        size_t group_count, struct argument_list *noted, struct error *err)
{
    const char *equals = strchr(argv[*at], '='), *value = equals ? equals + 1 : NULL;
    const struct option_spec *spec = NULL;
    void *field = NULL;
    char given[80];

    snprintf(given, sizeof given, "%.*s", (int)strcspn(argv[*at], "="), argv[*at]);
    if (strncmp(given, "--", 2) == 0)
        spec = find_option(groups, group_count, given + 2, &field);
    if (!spec)
        return unknown_option(groups, group_count, given, err);
    if (!spec->value && value)
        return error_set(err, "%s takes no value", given);
    if (spec->value && !value) {
        const char *next = *at + 1 < argc ? argv[++*at] : NULL;
        void *unused;

        /* A value may start with dashes, as EAL arguments do, unless it is one of our options. */
        if (!next ||
            (strncmp(next, "--", 2) == 0 && find_option(groups, group_count, next + 2, &unused)))
            return error_set(err, "%s needs a value: %s %s", given, given, spec->value);
        value = next;
    }
    if (noted) {
        option_list(spec->name, noted, err);
        option_list(value, noted, err);
    }
    return spec->parse(value, field, err) < 0 ? error_wrap(err, "%s", given) : 0;
}

enum options_result options_parse(int argc, char **argv, const struct option_group *groups,
                                  size_t group_count, struct argument_list *operands,
                                  struct error *err)
{
    return options_parse_noting(argc, argv, groups, group_count, operands, NULL, err);
}

enum options_result options_parse_noting(int argc, char **argv, const struct option_group *groups,
                                         size_t group_count, struct argument_list *operands,
                                         struct argument_list *given, struct error *err)
{
    bool options_ended = false;

    for (int at = 1; at < argc; at++) {
        const char *word = argv[at];

        if (options_ended || word[0] != '-' || word[1] == '\0') {
            if (!operands)
                return error_set(err, "unexpected argument '%s'", word);
            option_list(word, operands, err);
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "-h") == 0 || strcmp(word, "--help") == 0) {
            return OPTIONS_HELP;
        } else if (strcmp(word, "--version") == 0) {
            return OPTIONS_VERSION;
        } else if (parse_option(argc, argv, &at, groups, group_count, given, err) < 0) {
            return OPTIONS_WRONG;
        }
    }
    return OPTIONS_PARSED;
}

static void print_lines(FILE *out, const char *first_indent, const char *indent, const char *lines)
{
    for (const char *before = first_indent; *lines; before = indent) {
        const size_t size = strcspn(lines, "\n");

        fprintf(out, "%s%.*s\n", before, (int)size, lines);
        lines += size + (lines[size] == '\n');
    }
}

static int heading_width(const struct option_spec *spec)
{
    return (int)(strlen("  --") + strlen(spec->name) + (spec->value ? 1 + strlen(spec->value) : 0));
}

static void print_option(FILE *out, const struct option_spec *spec, int indent)
{
    int column = fprintf(out, "  --%s%s%s", spec->name, spec->value ? " " : "",
                         spec->value ? spec->value : "");
    bool breaks = column + 2 > indent;

    for (const char *word = spec->help; word && *word; word += strspn(word, " \n")) {
        const int size = (int)strcspn(word, " \n");

        if (breaks || column + 1 + size > HELP_COLUMNS) {
            fputc('\n', out);
            column = 0;
        }
        column += fprintf(out, "%*s%.*s", MAX_OF(indent - column, 1), "", size, word);
        word += size;
        breaks = *word == '\n';
    }
    fputc('\n', out);
}

void options_print_help(FILE *out, const struct usage *usage, const struct option_group *groups,
                        size_t group_count)
{
    static const struct option_spec built_in[] = {
        {.name = "help", .help = "show this help"},
        {.name = "version", .help = "show the version"},
    };
    int indent = heading_width(&built_in[1]) + 2;

    for (size_t i = 0; i < group_count; i++)
        for (const struct option_spec *spec = groups[i].specs; spec->name; spec++)
            if (heading_width(spec) + 2 <= HELP_INDENT_MAX)
                indent = MAX_OF(indent, heading_width(spec) + 2);

    print_lines(out, "usage: ", "       ", usage->synopsis);
    if (usage->summary)
        print_lines(out, "\n", "", usage->summary);
    fputs("\noptions:\n", out);
    for (size_t i = 0; i < group_count; i++)
        for (const struct option_spec *spec = groups[i].specs; spec->name; spec++)
            print_option(out, spec, indent);
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        print_option(out, &built_in[i], indent);
    if (usage->examples)
        print_lines(out, "\nexamples:\n  ", "  ", usage->examples);
}

int option_flag(const char *text, void *field, struct error *err)
{
    (void)text, (void)err;
    *(bool *)field = true;
    return 0;
}

int option_text(const char *text, void *field, struct error *err)
{
    if (*text == '\0')
        return error_set(err, "the value is empty");
    *(const char **)field = text;
    return 0;
}

int option_list(const char *text, void *field, struct error *err)
{
    struct argument_list *list = field;

    (void)err;
    list->items = memory_resize(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = text;
    return 0;
}

int option_number(const char *text, void *field, struct error *err)
{
    return number_parse(text, 0, UINT64_MAX, field, err);
}

int option_duration(const char *text, void *field, struct error *err)
{
    int64_t *duration_ns = field;

    if (duration_parse(text, duration_ns, err) < 0)
        return -1;
    return *duration_ns > 0 ? 0 : error_set(err, "'%s' must be above zero", text);
}

int option_interval(const char *text, void *field, struct error *err)
{
    int64_t *interval_ns = field;

    if (duration_parse(text, interval_ns, err) < 0)
        return -1;
    if (*interval_ns < 100 * NS_PER_MS || *interval_ns > NS_PER_HOUR ||
        *interval_ns % NS_PER_MS != 0 || NS_PER_DAY % *interval_ns != 0)
        return error_set(err,
                         "'%s' must be whole milliseconds from 100ms to 1h that divide a day, "
                         "such as 1s, 10s or 1m",
                         text);
    return 0;
}
