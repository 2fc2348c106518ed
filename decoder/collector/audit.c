#include "decoder/collector/audit.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"
#include "decoder/archive/database_file.h"
#include "decoder/archive/staleness.h"
#include "decoder/collector/audit_totals.h"
#include "decoder/collector/view.h"
#include "decoder/input/folder.h"

#define LISTING_WAIT_NS (30 * NS_PER_SECOND)

/* True if it is sound or absent. */
static bool audit_database(const char *folder, const char *name, audit_visitor *report,
                           void *context)
{
    char *path = memory_printf("%s/%s", folder, name);
    struct error err;
    const int condition = database_examine(path, INT64_MAX, &err);
    const char *problem = NULL;

    if (condition < 0)
        problem = err.message;
    else if (condition == DATABASE_DAMAGED)
        problem = "the database is corrupt; `serve --rebuild` sets it aside, saves what can be "
                  "read, and makes the rest again from the batches";
    else if (condition == DATABASE_ABSENT && access(path, F_OK) == 0)
        problem =
            "the database is empty; the collector makes it again from the batches at its start";
    if (problem)
        report(context, path, problem);
    free(path);
    return !problem;
}

static int audit_generations(struct archive *archive, bool rollups_are_sound, audit_visitor *report,
                             void *context, struct error *err)
{
    char *rollups = archive_path(archive, ARCHIVE_ROLLUPS);
    struct span_set stale = {0};
    const int result = staleness_find(archive, true, &stale, err);

    if (rollups_are_sound && stale.count)
        report(context, rollups,
               "it is older than the index; at its start the collector joins again what it lacks");
    span_set_release(&stale);
    free(rollups);
    return result;
}

static int audit_listed_files(struct archive *archive, audit_visitor *report, void *context,
                              struct error *err)
{
    sqlite3_stmt *row =
        database_query(archive->index, "SELECT path, size FROM files WHERE NOT retired", "");
    struct stat status;

    while (database_next(archive->index, row)) {
        char *path = archive_path(archive, column_text(row, 0));

        if (stat(path, &status) < 0)
            report(context, path, "the index lists it, but it is not there");
        else if (status.st_size < sqlite3_column_int64(row, 1))
            report(context, path, "it is shorter than the index says, or was found damaged");
        free(path);
    }
    return database_check(archive->index, err);
}

struct listing_audit {
    struct archive *archive;
    audit_visitor *report;
    void *context;
};

/* A collector writes a file a moment before it lists it. */
static void audit_stored_file(void *context, const char *path, int cause)
{
    const struct listing_audit *audit = context;
    const char *relative = path + strlen(audit->archive->folder) + 1;
    struct stat status;

    if (cause || !strstr(basename(path), BATCH_SUFFIX))
        return;
    while (!database_number(audit->archive->index, 0, "SELECT 1 FROM files WHERE path = ?", "t",
                            relative) &&
           stat(path, &status) == 0) {
        if (llabs(time_now() - status.st_mtime * NS_PER_SECOND) > LISTING_WAIT_NS) {
            audit->report(audit->context, path,
                          "the index does not list it; the collector takes it in at its start");
            return;
        }
        usleep(100000);
    }
}

static int audit_unlisted_files(struct archive *archive, audit_visitor *report, void *context,
                                struct error *err)
{
    char *batches = archive_path(archive, ARCHIVE_BATCHES);
    const int result = folder_walk(batches, audit_stored_file,
                                   &(struct listing_audit){archive, report, context}, err);

    free(batches);
    return result < 0 ? -1 : database_check(archive->index, err);
}

void audit_data_folder(struct archive *archive, const char *folder, audit_visitor *report,
                       void *context)
{
    struct error err;

    *archive = (struct archive){0};

    /* The rollups were made with this one, whichever `check` was given. */
    struct config *config = view_load_config(folder, &err);
    const bool rollups_are_sound = audit_database(folder, ARCHIVE_ROLLUPS, report, context);
    if (audit_database(folder, ARCHIVE_INDEX, report, context) &&
        (archive_open(archive, folder, config, false, &err) < 0 ||
         audit_generations(archive, rollups_are_sound, report, context, &err) < 0 ||
         audit_listed_files(archive, report, context, &err) < 0 ||
         audit_unlisted_files(archive, report, context, &err) < 0 ||
         (config && rollups_are_sound && audit_totals(archive, report, context, &err) < 0)))
        report(context, folder, err.message);
    archive->config = NULL;
    config_free(config);
}

bool audit_is_bookkeeping(const char *path)
{
    /* SQLite's logs have their database's name and a suffix. */
    static const char *const starts[] = {ARCHIVE_INDEX, ARCHIVE_ROLLUPS, ARCHIVE_CONFIG};
    const char *name = basename(path);

    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts_with(name, starts[i]))
            return true;
    return false;
}
