/* probe-decode export: attributed flows for other systems. Each destination is a row of a table. */
#include "decoder/cli/command.h"

struct export_options {
    const char *clickhouse;
};

#define AT(member) offsetof(struct export_options, member)

static const struct option_spec options[] = {
    {0},
};

static const struct destination {
    size_t offset; /* of the option that names it */
    enum exit_status (*send)(struct invocation *invocation, const char *target, struct error *err);
} destinations[] = {
    {0},
};

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    bool sent = false;

    for (const struct destination *to = destinations; to->send; to++) {
        const char *target = *(const char **)((char *)invocation->options + to->offset);
        const enum exit_status status = target ? to->send(invocation, target, err) : EXIT_DONE;

        if (status != EXIT_DONE)
            return status;
        sent |= target != NULL;
    }
    if (!sent)
        error_format(err, "no destination: say where the flows go");
    return sent ? EXIT_DONE : EXIT_USAGE;
}

const struct command export_command = {
    .name = "export",
    .brief = "attributed flows for other systems",
    .usage =
        {
            .synopsis = "probe-decode export INPUT... DESTINATION... [OPTION]...",
            .summary = "Joins flows with socket records, and sends them on with their owners.",
        },
    .traits = READS_INPUTS,
    .options = options,
    .options_size = sizeof(struct export_options),
    .run = run,
};
