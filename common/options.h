/*
 * Command lines. A program declares its options in tables, from which both parsing and --help
 * follow. Options and operands may come in any order; "--name=value" and "--" work as usual.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "common/error.h"

/* Stores `text` (NULL for a flag) in `field`. The caller adds the option's name to an error. */
typedef int option_parser(const char *text, void *field, struct error *err);

struct option_spec {
    const char *name;  /* without the dashes; NULL ends a table */
    const char *value; /* its name in help; NULL for a flag */
    option_parser *parse;
    size_t offset; /* of the field in the table's struct */
    const char *help;
};

/* A table, and the struct that it fills. */
struct option_group {
    const struct option_spec *specs;
    void *values;
};

/* Strings of argv. Free `items`. */
struct argument_list {
    const char **items;
    size_t count;
};

struct usage {
    const char *synopsis; /* lines, without "usage: " */
    const char *summary;
    const char *examples; /* lines, or NULL */
};

enum options_result {
    OPTIONS_WRONG = -1, /* the error names the option, and the nearest or allowed ones */
    OPTIONS_PARSED,
    OPTIONS_HELP,    /* -h or --help */
    OPTIONS_VERSION, /* --version */
};

/* Parses argv[1...]. With `operands` NULL, any operand is wrong. */
enum options_result options_parse(int argc, char **argv, const struct option_group *groups,
                                  size_t group_count, struct argument_list *operands,
                                  struct error *err);

/* The same, and adds each option's name and then its value, or NULL, to `given`. */
enum options_result options_parse_noting(int argc, char **argv, const struct option_group *groups,
                                         size_t group_count, struct argument_list *operands,
                                         struct argument_list *given, struct error *err);

void options_print_help(FILE *out, const struct usage *usage, const struct option_group *groups,
                        size_t group_count);

option_parser option_flag;     /* bool */
option_parser option_text;     /* const char * */
option_parser option_list;     /* struct argument_list: the option may repeat */
option_parser option_number;   /* uint64_t */
option_parser option_duration; /* int64_t nanoseconds, above zero */
option_parser option_interval; /* the same: whole milliseconds, 100ms to 1h, that divide a day */
