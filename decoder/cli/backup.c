/* probe-decode backup and restore */
#include <inttypes.h>

#include "common/units.h"
#include "decoder/archive/backup.h"
#include "decoder/cli/command.h"
#include "decoder/cli/prose.h"
#include "decoder/query/answer.h"

static void print_result(const struct backup *backup, enum output_format format)
{
    char copied[UNIT_TEXT_SIZE], linked[UNIT_TEXT_SIZE];

    if (format == FORMAT_JSON)
        answer_write(json_pack("{sI sI sI}", "files", (json_int_t)backup->files, "copied_bytes",
                               (json_int_t)backup->copied_bytes, "linked_bytes",
                               (json_int_t)backup->linked_bytes),
                     stdout);
    else if (format == FORMAT_CSV)
        printf("files,copied_bytes,linked_bytes\n%" PRIu64 ",%" PRIu64 ",%" PRIu64 "\n",
               backup->files, backup->copied_bytes, backup->linked_bytes);
    else
        print_line(stdout, "%s has %" PRIu64 " files: %s copied, %s linked.", backup->to,
                   backup->files, bytes_format((double)backup->copied_bytes, copied),
                   bytes_format((double)backup->linked_bytes, linked));
}

static enum exit_status copy(struct invocation *invocation, const char *needed, struct error *err)
{
    struct backup *backup = invocation->options;

    if (!backup->from || !*backup->from || !backup->to || !*backup->to) {
        error_format(err, "give both folders: %s", needed);
        return EXIT_USAGE;
    }
    if (backup_copy(backup, err) < 0)
        return EXIT_FAILED;
    print_result(backup, invocation->format);
    return EXIT_DONE;
}

static enum exit_status run_backup(struct invocation *invocation, struct error *err)
{
    return copy(invocation, "--data DIR --to DIR", err);
}

static enum exit_status run_restore(struct invocation *invocation, struct error *err)
{
    return copy(invocation, "--from DIR --data DIR", err);
}

#define AT(member) offsetof(struct backup, member)

static const struct option_spec backup_options[] = {
    {"data", "DIR", option_text, AT(from), "the collector's folder"},
    {"to", "DIR", option_text, AT(to), "a new or empty folder for the backup"},
    {"previous", "DIR", option_text, AT(previous),
     "an earlier backup on the same disk: its batch files are linked, not copied again"},
    {0},
};

static const struct option_spec restore_options[] = {
    {"from", "DIR", option_text, AT(from), "the backup"},
    {"data", "DIR", option_text, AT(to), "a new or empty folder for the collector"},
    {0},
};

const struct command backup_command = {
    .name = "backup",
    .brief = "copy a collector's data folder, even while it runs",
    .usage =
        {
            .synopsis = "probe-decode backup --data DIR --to DIR [OPTION]...",
            .summary =
                "Copies one moment of the batches, index, rollups and configuration, with every\n"
                "upload accepted before it began. The backup is itself a data folder, which\n"
                "`check` verifies. Rollups in ClickHouse are not part of it.",
            .examples = "probe-decode backup --data /var/lib/wanprobe --to /backup/tuesday \\\n"
                        "    --previous /backup/monday",
        },
    .options = backup_options,
    .options_size = sizeof(struct backup),
    .run = run_backup,
};

const struct command restore_command = {
    .name = "restore",
    .brief = "make a collector's data folder from a backup",
    .usage =
        {
            .synopsis = "probe-decode restore --from DIR --data DIR [OPTION]...",
            .summary = "Copies a backup into an empty folder, and verifies its databases on the\n"
                       "way. Stop the collector, and move its old folder aside, first.",
            .examples = "probe-decode restore --from /backup/tuesday --data /var/lib/wanprobe",
        },
    .options = restore_options,
    .options_size = sizeof(struct backup),
    .run = run_restore,
};
