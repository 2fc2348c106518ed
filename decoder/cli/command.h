/* A subcommand of probe-decode, and what main has made ready by the time it runs. */
#pragma once

#include "common/options.h"
#include "decoder/collector/view.h"

enum output_format { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON, FORMAT_COUNT };

extern const char *const output_format_names[FORMAT_COUNT];
option_parser output_format_parse;

#define SERVE_LISTEN_DEFAULT "127.0.0.1:8750"

struct invocation {
    const char *config_path;
    enum output_format format;
    struct argument_list operands;
    struct argument_list conditions;
    struct argument_list given; /* each option's name, then its value */
    const char *link, *token_file, *ca_file;
    const char *since, *until, *week, *month, *zone_name; /* as typed; NULL unless given */
    struct time_zone *zone;
    int64_t interval_ns; /* for raw captures; 0 unless given */
    struct query query;
    void *options; /* the command's own, zeroed before parsing */

    FILE *out;         /* for the answer */
    bool is_remote;    /* the operand is a collector's URL */
    size_t groups_max; /* where a collector runs the command: as in struct report */
    bool too_costly;   /* it failed at that limit */

    struct config *config;
    struct names *names;
    struct warnings warnings; /* main shows them; a JSON answer must also hold them */
    bool warnings_shown;      /* the command did so itself */
    int64_t written_since_ns; /* batch files in folders that are older are left out */
    int64_t latest_ns;        /* if not 0: only this much of a data folder, from its end */
    struct view **views;      /* of the operands that are data folders */
    size_t view_count;
    struct store_url store_url; /* if that is the operand */
    struct store *store;
    struct catalog *catalog; /* of the operands, if the command has READS_INPUTS */
    struct traffic traffic;  /* the same, for commands that rollups can serve */
};

/* The shared options and operands that a command takes. */
enum command_trait {
    TAKES_INPUTS = 1 << 0,                /* INPUT..., --link, --where, --since, --until */
    READS_INPUTS = 1 << 1 | TAKES_INPUTS, /* and at least one, which main puts in the catalog */
    LIMITS_ROWS = 1 << 2,                 /* --top */
    GROUPS_ROWS = 1 << 3 | LIMITS_ROWS,   /* and --by, --step */
    USES_ROLLUPS = 1 << 4,    /* it needs only `traffic`, so a data folder gives no catalog */
    JUDGES_FILES = 1 << 5,    /* INPUT... alone; it loads them and the configuration itself */
    ASKS_BY_ITSELF = 1 << 15, /* its run() can ask a collector's URL */
    ASKS_COLLECTORS = USES_ROLLUPS | ASKS_BY_ITSELF, /* either will do */
    NAMES_MONTH = 1 << 8,
    NAMES_WEEK = 1 << 9,
    TAKES_BY = 1 << 10, /* without --step and --top */
};

struct command {
    const char *name;
    const char *brief; /* for the list of commands */
    struct usage usage;
    unsigned traits;
    int64_t lookback_ns, lookahead_ns; /* it reads this much before --since, and after --until */
    const struct option_spec *options; /* may be NULL */
    size_t options_size;

    /* The error is shown unless this gives EXIT_DONE. */
    enum exit_status (*run)(struct invocation *invocation, struct error *err);
};

extern const struct command report_command, ledger_command, why_command, slow_command, top_command,
    chargeback_command, review_command, dump_command, poll_command, check_command, export_command,
    serve_command, notify_command, backup_command, restore_command;

enum options_result invocation_parse(struct invocation *invocation, const struct command *command,
                                     int argc, char **argv, struct error *err);
void invocation_print_help(const struct command *command);

/* Loads the configuration and the conditions. */
enum exit_status invocation_prepare(struct invocation *invocation, const struct command *command,
                                    struct error *err);

/* Makes the catalog of the operands, anew if there is one. */
int invocation_read_inputs(struct invocation *invocation, const struct command *command,
                           struct error *err);
void invocation_close_inputs(struct invocation *invocation);
void invocation_release(struct invocation *invocation);
