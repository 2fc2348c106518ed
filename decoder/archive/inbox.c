#include "decoder/archive/inbox.h"

#include <fts.h>
#include <sys/stat.h>

#include "decoder/archive/archive.h"

static bool is_the_collectors(const char *name)
{
    return !strcmp(name, ARCHIVE_BATCHES) || !strcmp(name, ARCHIVE_REJECTED) ||
           !strcmp(name, ARCHIVE_CONFIG) || strstr(name, ".sqlite");
}

void inbox_visit(const char *folder, inbox_visitor *visit, void *context)
{
    char *roots[] = {(char *)folder, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);

    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        const bool at_top = entry->fts_level == 1;

        if (entry->fts_level == 0 || (at_top && !strcmp(entry->fts_name, ARCHIVE_ACCEPTED)))
            continue;
        if (entry->fts_name[0] == '.' || (at_top && is_the_collectors(entry->fts_name))) {
            fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_F) {
            const struct stat *status = entry->fts_statp;

            visit(context, &(struct inbox_file){
                               .path = entry->fts_path,
                               .verified = entry->fts_level == 2 &&
                                           !strcmp(entry->fts_parent->fts_name, ARCHIVE_ACCEPTED),
                               .size = (uint64_t)status->st_size,
                               .changed_ns =
                                   status->st_ctim.tv_sec * NS_PER_SECOND + status->st_ctim.tv_nsec,
                           });
        }
    }
    if (walk)
        fts_close(walk);
}
