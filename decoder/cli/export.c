/* probe-decode export: attributed flows for other systems. Each destination is a row of a table. */
#include <inttypes.h>

#include "common/log.h"
#include "common/units.h"
#include "decoder/cli/command.h"
#include "decoder/cli/export_clickhouse.h"
#include "decoder/export/ipfix_session.h"

struct export_options {
    const char *clickhouse;
    bool overwrites;
    struct ipfix_settings ipfix;
    const char *ipfix_file;
};

#define AT(member) offsetof(struct export_options, member)

static const struct option_spec options[] = {
    {"clickhouse", "URL", option_text, AT(clickhouse),
     "replace these minutes in the store at http://HOST:8123/DATABASE"},
    {"overwrite", NULL, option_flag, AT(overwrites),
     "even where the store has a link that the INPUTs lack"},
    IPFIX_OPTIONS(AT(ipfix)),
    {"ipfix-file", "FILE", option_text, AT(ipfix_file),
     "write flows to an IPFIX file; - is standard output"},
    {0},
};

static enum exit_status fill_store(struct invocation *invocation, const char *target,
                                   struct error *err)
{
    const struct export_options *given = invocation->options;

    return export_to_clickhouse(invocation, target, given->overwrites, err);
}

static enum exit_status send_ipfix(struct invocation *invocation, const char *target,
                                   struct error *err)
{
    const struct export_options *given = invocation->options;
    struct ipfix_settings settings = given->ipfix;
    struct ipfix_totals totals;
    char bytes[UNIT_TEXT_SIZE];

    if (target == given->ipfix_file)
        settings = (struct ipfix_settings){.target = {.text = target, .transport = TRANSPORT_FILE},
                                           .domain = settings.domain};
    if (ipfix_export(invocation->catalog, &invocation->query, &settings, &totals, err) < 0)
        return EXIT_FAILED;
    log_info("exported %" PRIu64 " records to %s: %" PRIu64 " packets, %s of IP", totals.records,
             target, totals.volume.packets, bytes_format((double)totals.volume.ip_bytes, bytes));
    return EXIT_DONE;
}

static const struct destination {
    size_t offset; /* of the option that names it */
    enum exit_status (*send)(struct invocation *invocation, const char *target, struct error *err);
} destinations[] = {
    {AT(clickhouse), fill_store},
    {AT(ipfix_file), send_ipfix},
    {AT(ipfix.target.text), send_ipfix},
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
    if (sent && invocation->warnings.of_kind[WARNING_EXPIRED]) {
        error_format(err,
                     "the export lacks the time whose batches have expired; --since leaves it out");
        return EXIT_FAILED;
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
            .examples = "probe-decode export spool --config wanprobe.conf --ipfix 127.0.0.1:4739\n"
                        "probe-decode export spool --clickhouse http://127.0.0.1:8123/wanprobe",
        },
    .traits = READS_INPUTS,
    .options = options,
    .options_size = sizeof(struct export_options),
    .run = run,
};
