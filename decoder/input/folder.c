#include "decoder/input/folder.h"

#include <string.h>

int folder_compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

int folder_walk(const char *folder, folder_visitor *visit, void *context, struct error *err)
{
    char *roots[] = {(char *)folder, NULL};
    FTS *walk = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, folder_compare_names);

    if (!walk)
        return error_set(err, "cannot be listed: %m");
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_level > 0 && entry->fts_name[0] == '.')
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F)
            visit(context, entry->fts_path, 0);
        else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
            visit(context, entry->fts_path, entry->fts_errno);
    }
    fts_close(walk);
    return 0;
}
