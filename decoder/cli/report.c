/* probe-decode report */
#include "decoder/cli/command.h"
#include "decoder/cli/report_output.h"

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    struct query *query = &invocation->query;
    const struct warnings *warnings = invocation->traffic.catalog->warnings;
    struct report report;

    query_default_dimensions(query);
    report_init(&report, query, invocation->names);
    report.groups_max = invocation->groups_max;
    if (report_make(&report, &invocation->traffic, err) < 0) {
        invocation->too_costly = report.too_many_groups;
        report_release(&report);
        return EXIT_FAILED;
    }

    if (invocation->format == FORMAT_JSON)
        report_write_json(&report, warnings, invocation->out);
    else if (invocation->format == FORMAT_CSV)
        report_print_csv(&report, invocation->out);
    else
        report_print_table(&report, warnings, invocation->out);
    report_release(&report);
    return EXIT_DONE;
}

const struct command report_command = {
    .name = "report",
    .brief = "who moved the bytes (the default)",
    .usage =
        {
            .synopsis = "probe-decode [report] INPUT... [OPTION]...",
            .summary =
                "Joins flows with socket records, and sums WAN bytes by owner or by any other\n"
                "dimensions. Traffic that several probes saw counts once, unless `link` is in\n"
                "--by or --where.",
            .examples =
                "probe-decode /var/spool/wanprobe --config wanprobe.conf\n"
                "probe-decode spool --by job,host --where user=quant1 --since -15m\n"
                "probe-decode ny-wan=ny.pcap sockets.jsonl --by time,user --step 1m --top 0",
        },
    .traits = READS_INPUTS | GROUPS_ROWS | USES_ROLLUPS,
    .run = run,
};
