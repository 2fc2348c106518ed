/* The collector's end of a command that was given its URL. */
#include <stdlib.h>

#include "common/api.h"
#include "decoder/cli/remote.h"
#include "decoder/cli/table.h"
#include "decoder/query/answer.h"

/* The commands that print a route's answer. Each has the route's name, and USES_ROLLUPS. */
static const struct command *find_command(const char *route)
{
    static const struct command *const commands[] = {
        &report_command, &ledger_command,     &why_command,
        &slow_command,   &chargeback_command, &review_command,
    };

    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (!strcmp(route, commands[i]->name))
            return commands[i];
    return NULL;
}

/* The question has checked every parameter, and holds those that all commands share. */
static int take_own_options(struct invocation *invocation, const struct command *command,
                            const struct question *question, struct error *err)
{
    for (const struct option_spec *spec = command->options; spec && spec->name; spec++) {
        char name[64];

        snprintf(name, sizeof name, "%s", spec->name);
        for (char *at = name; (at = strchr(at, '-'));)
            *at = '_';
        for (size_t i = 0; i < question->parameter_count; i++)
            if (!strcmp(name, question->parameters[i].name) &&
                spec->parse(spec->value ? question->parameters[i].value : NULL,
                            (char *)invocation->options + spec->offset, err) < 0)
                return error_wrap(err, "%s", name);
    }
    return 0;
}

static void write_answer(struct question *question, const char *text, size_t size)
{
    const struct span extent = view_extent(question->view);
    json_t *answer = json_pack("{s:s%,s:n}", "text", text, size, "data_end");

    if (span_length(extent))
        answer_put_time(answer, "data_end", extent.end_ns);
    warnings_put_json(&question->warnings, answer);
    answer_write(answer, question->out);
}

static enum exit_status run(struct question *question, const struct command *command,
                            struct invocation *invocation, struct error *err)
{
    if (output_format_parse(question->print, &invocation->format, err) < 0) {
        error_prepend(err, "print");
        return EXIT_USAGE;
    }
    if (take_own_options(invocation, command, question, err) < 0)
        return EXIT_USAGE;

    const struct traffic *traffic = view_traffic(question->view, err);

    if (!traffic)
        return EXIT_FAILED;
    invocation->traffic = *traffic;
    terminal_assume_unicode(question->unicode);
    return command->run(invocation, err);
}

int remote_answer_in_print(struct question *question, struct error *err)
{
    const struct command *command = find_command(question->backend->path + strlen(API_PATH));
    char *text;
    size_t size;

    if (!command) {
        question->refusal = REFUSAL_BAD_REQUEST;
        return error_set(err, "print: no command prints this route's answer");
    }

    struct invocation invocation = {
        .query = question->query,
        .options = memory_alloc(1, command->options_size),
        .names = question->names,
        .out = memory_stream(&text, &size),
        .groups_max = QUESTION_GROUPS_MAX,
    };
    const enum exit_status status = run(question, command, &invocation, err);

    question->query = invocation.query;
    fclose(invocation.out);
    if (status == EXIT_DONE)
        write_answer(question, text, size);
    else if (status == EXIT_USAGE || invocation.too_costly)
        question->refusal = invocation.too_costly ? REFUSAL_TOO_COSTLY : REFUSAL_BAD_REQUEST;
    free(text);
    free(invocation.options);
    return status == EXIT_DONE ? 0 : -1;
}
