/* probe-decode: finds the subcommand, runs it, and turns its outcome into an exit status. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "common/text.h"
#include "decoder/cli/remote.h"

static const struct command *const commands[] = {
    &report_command, &ledger_command,     &why_command,     &slow_command,
    &top_command,    &chargeback_command, &review_command,  &dump_command,
    &poll_command,   &check_command,      &export_command,  &serve_command,
    &notify_command, &backup_command,     &restore_command, NULL,
};

/* Where the first operand is, if only options with values come before it; else argc or more. */
static int find_first_operand(int argc, char **argv)
{
    int at = 1;

    while (at < argc && !strncmp(argv[at], "--", 2) && argv[at][2])
        at += strchr(argv[at], '=') || !strcmp(argv[at], "--help") ? 1 : 2;
    return at;
}

/* The command whose name is within that many edits of the word, or NULL. */
static const struct command *command_find(const char *word, size_t edits)
{
    for (size_t i = 0; commands[i]; i++)
        if (edits ? text_distance(word, commands[i]->name) <= edits
                  : !strcmp(word, commands[i]->name))
            return commands[i];
    return NULL;
}

static void print_commands(void)
{
    puts("\nCommands, each with its own --help:");
    for (size_t i = 0; commands[i]; i++)
        printf("  %-11s %s\n", commands[i]->name, commands[i]->brief);
}

static enum exit_status run(struct invocation *invocation, const struct command *command,
                            struct error *err)
{
    const enum exit_status status = invocation_prepare(invocation, command, err);

    if (status != EXIT_DONE)
        return status;
    if (invocation->is_remote && !(command->traits & ASKS_BY_ITSELF))
        return remote_run(invocation, command, err);
    if ((command->traits & READS_INPUTS) == READS_INPUTS &&
        invocation_read_inputs(invocation, command, err) < 0)
        return EXIT_FAILED;
    return command->run(invocation, err);
}

/* Damage fails the run, so it is on standard error even where the answer also holds it. */
static void show_warnings(const struct invocation *invocation)
{
    const struct warnings *warnings = &invocation->warnings;

    for (const struct warning *item = warnings->items; item != warnings->items + warnings->count;
         item++) {
        if (item->kind == WARNING_DAMAGED_INPUT)
            log_error("%s", item->message);
        else if (invocation->format != FORMAT_JSON)
            log_info("warning: %s", item->message);
    }
}

static enum exit_status parse_and_run(struct invocation *invocation, const struct command *named,
                                      int argc, char **argv, struct error *err)
{
    const struct command *command = named ? named : &report_command;

    switch (invocation_parse(invocation, command, argc, argv, err)) {
    case OPTIONS_PARSED:
        return run(invocation, command, err);
    case OPTIONS_HELP:
        invocation_print_help(command);
        if (!named)
            print_commands();
        return EXIT_DONE;
    case OPTIONS_VERSION:
        puts("probe-decode " WANPROBE_VERSION);
        return EXIT_DONE;
    case OPTIONS_WRONG:
        break;
    }
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], "help") && access(argv[1], F_OK) < 0)
        argv[1] = (char *)"--help";

    const int at = find_first_operand(argc, argv);
    const struct command *named = at < argc ? command_find(argv[at], 0) : NULL;
    struct invocation invocation;
    struct error err;

    log_set_program("probe-decode");
    if (named) {
        memmove(argv + at, argv + at + 1, (size_t)(argc - at) * sizeof *argv);
        argc--;
    } else if (at < argc && strlen(argv[at]) > 2 && access(argv[at], F_OK) < 0 &&
               command_find(argv[at], 2)) {
        log_error("\"%s\" is neither a command nor a file; did you mean %s?", argv[at],
                  command_find(argv[at], 2)->name);
        return EXIT_USAGE;
    }

    enum exit_status status = parse_and_run(&invocation, named, argc, argv, &err);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE) {
        error_format(&err, "cannot write the answer: %s", strerror(errno));
        status = EXIT_FAILED;
    }
    if (!invocation.warnings_shown)
        show_warnings(&invocation);
    if (status != EXIT_DONE)
        log_error("%s", err.message);
    if (status == EXIT_USAGE)
        log_info("see probe-decode %s%s--help", named ? named->name : "", named ? " " : "");
    if (status == EXIT_DONE && invocation.warnings.of_kind[WARNING_DAMAGED_INPUT])
        status = EXIT_FAILED;
    invocation_release(&invocation);
    return status;
}
