#include "decoder/archive/database_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/files.h"
#include "decoder/archive/page_checksums.h"

static const char *const log_suffixes[] = {"-wal", "-shm", "-journal"};

static bool is_well_formed(struct database *db)
{
    return database_number(db, 0, "SELECT quick_check = 'ok' FROM pragma_quick_check LIMIT 1", "");
}

int database_examine(const char *path, int64_t bytes_max, struct error *err)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return errno == ENOENT ? DATABASE_ABSENT : error_set(err, "cannot read %s: %m", path);
    if (!status.st_size)
        return DATABASE_ABSENT;

    struct database *db = database_open(path, NULL, false, err);
    if (!db)
        return -1;

    const bool has_checksums = page_checksums_state(database_handle(db))->has_checksums;
    const bool whole = !has_checksums || status.st_size <= bytes_max;
    const bool sound =
        page_checksums_verify(database_handle(db), &(int64_t){0}, bytes_max / PAGE_BYTES) &&
        (whole ? is_well_formed(db)
               : database_number(db, -1, "SELECT count(*) FROM sqlite_master", "") >= 0);
    int condition = has_checksums ? DATABASE_SOUND : DATABASE_WITHOUT_CHECKSUMS;

    /* What SQLite calls a plain error here is a header or a schema that it cannot make out. */
    const int code = database_failure_code(db);
    if (database_check(db, err) < 0 && code != SQLITE_CORRUPT && code != SQLITE_NOTADB &&
        code != SQLITE_ERROR)
        condition = -1;
    else if (!sound)
        condition = DATABASE_DAMAGED;
    database_close(db);
    return condition;
}

void database_roll_back_journal(const char *path)
{
    char *journal = memory_printf("%s-journal", path);

    if (access(journal, F_OK) == 0)
        database_close(database_open(path, NULL, true, &(struct error){0}));
    free(journal);
}

bool database_verify_part(const char *path, int64_t *page, int64_t bytes)
{
    struct database *db = database_open(path, NULL, false, &(struct error){0});
    const bool sound = !db || page_checksums_verify(database_handle(db), page, bytes / PAGE_BYTES);

    if (!db)
        *page = 0;
    database_close(db);
    return sound;
}

static int sync_path(const char *path, struct error *err)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const int result = fd < 0 || fsync(fd) < 0 ? error_set(err, "cannot sync %s: %m", path) : 0;

    if (fd >= 0)
        close(fd);
    return result;
}

/* Moves all of the log into the file, so that the log can go. */
static int empty_log(const char *path, struct error *err)
{
    struct database *db = database_open(path, NULL, true, err);

    if (!db)
        return -1;

    const bool busy = database_number(db, 0, "PRAGMA wal_checkpoint(TRUNCATE)", "");
    int result = database_check(db, err);
    if (result == 0 && busy)
        result = error_set(err, "another program is using %s", path);
    database_close(db);
    return result;
}

int database_copy(const char *from, const char *to, struct error *err)
{
    struct database *db = database_open(from, NULL, false, err);

    if (!db)
        return -1;
    database_remove(to);
    database_create_file(to);
    database_choose_layout(db);
    database_run(db, "VACUUM INTO ?", "t", to);

    const int result =
        database_check(db, err) < 0 ? error_wrap(err, "cannot make %s", to) : sync_path(to, err);
    database_close(db);
    if (result < 0)
        database_remove(to);
    return result;
}

int database_copy_pages(struct database *db, const char *to, struct error *err)
{
    sqlite3 *copy = NULL;

    /* Not through our VFS: the pages have their checksums, or no room for any. */
    database_create_file(to);

    int code = sqlite3_open_v2(to, &copy, SQLITE_OPEN_READWRITE, NULL);
    sqlite3_backup *backup =
        code == SQLITE_OK ? sqlite3_backup_init(copy, "main", database_handle(db), "main") : NULL;
    code = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy);
    sqlite3_backup_finish(backup);
    sqlite3_close(copy);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return error_set(err, "%s is damaged; `serve --rebuild` on its folder repairs it",
                         sqlite3_db_filename(database_handle(db), "main"));
    if (code != SQLITE_DONE)
        return error_set(err, "cannot write %s: %s", to, sqlite3_errstr(code));

    /* This leaves the log's files, which a reader who may not write in the folder needs. */
    return empty_log(to, err);
}

void database_remove_logs(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(log_suffixes); i++) {
        char *log = memory_printf("%s%s", path, log_suffixes[i]);

        unlink(log);
        free(log);
    }
}

/* The file first: without its log it would pass for whole. */
void database_remove(const char *path)
{
    unlink(path);
    database_remove_logs(path);
}

/* A second name keeps the file in place until its replacement is. Some file systems have none. */
static int keep_aside(const char *path, const char *aside, struct error *err)
{
    char *log = memory_printf("%s-wal", path), *log_aside = memory_printf("%s-wal", aside);
    const int result = link(path, aside) < 0 && rename(path, aside) < 0
                           ? error_set(err, "cannot keep %s as %s: %m", path, aside)
                           : 0;

    if (result == 0)
        rename(log, log_aside);
    free(log);
    free(log_aside);
    return result;
}

int database_replace(const char *path, const char *replacement, const char *aside,
                     struct error *err)
{
    if (empty_log(replacement, err) < 0 ||
        (aside ? keep_aside(path, aside, err) : empty_log(path, err)) < 0)
        return -1;
    database_remove_logs(replacement);
    database_remove_logs(path);

    /* After a power cut, the old log must not lie beside the new file. */
    char *copy = memory_strdup(path);
    const char *folder = dirname(copy);
    int result = sync_path(folder, err);
    if (result == 0)
        result = rename(replacement, path) < 0 ? error_set(err, "cannot replace %s: %m", path)
                                               : sync_path(folder, err);
    free(copy);
    return result;
}

int64_t database_used_bytes(struct database *db)
{
    return database_number(db, 0,
                           "SELECT (page_count - freelist_count) * page_size "
                           "FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                           "");
}

/* A reader in the way is not waited for: the next call goes on. */
int database_shrink(struct database *db, struct error *err)
{
    database_execute(db, "PRAGMA incremental_vacuum(8192); PRAGMA busy_timeout = 100;"
                         "PRAGMA wal_checkpoint(TRUNCATE)");
    sqlite3_busy_timeout(database_handle(db), DATABASE_BUSY_WAIT_MS);
    return database_check(db, err);
}
