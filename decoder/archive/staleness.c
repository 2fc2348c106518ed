#include "decoder/archive/staleness.h"

#include <stdlib.h>

#include "decoder/archive/expiry_record.h"
#include "decoder/archive/generation.h"

/* Of rollups that cannot be read, all time is in doubt. */
static struct generation examine_rollups(struct archive *archive, bool unattended,
                                         struct span_set *doubted)
{
    const int64_t known = generation_read(archive->index).other;
    char *path = archive_path(archive, ARCHIVE_ROLLUPS);
    struct generation generation = {0};
    struct error ignored; /* the store reports it */
    struct database *rollups = database_open(path, NULL, false, &ignored);

    if (rollups) {
        generation = generation_read(rollups);
        generation_read_lost(rollups, &archive->lost);
        if (database_check(rollups, &ignored) < 0 ||
            (unattended && generation_has_foreign_log(path)))
            span_set_add(doubted, ALL_TIME);
        else if (generation.own < known)
            generation_add_joined_since(archive, generation.own, doubted);
    }
    database_close(rollups);
    free(path);
    return generation;
}

int staleness_find(struct archive *archive, bool unattended, struct span_set *stale,
                   struct error *err)
{
    struct span_set doubted = {0};
    struct generation rollups = {0};
    struct expiry_record record = {0};
    char *index = archive_path(archive, ARCHIVE_INDEX);

    /* In this order, a collector at work can only make each file seem newer. */
    if (!archive->config || !archive->config->store.server_count)
        rollups = examine_rollups(archive, unattended, &doubted);
    if (unattended)
        expiry_record_read(archive->folder, &record);

    const bool is_old =
        generation_read(archive->index).own < MAX_OF(rollups.other, record.index_generation) ||
        (unattended && generation_has_foreign_log(index));
    archive_split_by_expiry(archive, &doubted, stale, &archive->lost);
    span_set_release(&doubted);
    span_set_release(&record.expired);
    free(index);
    if (database_check(archive->index, err) < 0)
        return -1;
    if (is_old)
        return error_set(err,
                         "%s/" ARCHIVE_INDEX " is older than the rest of the folder: run "
                         "`probe-decode serve` on it once, which makes the index again",
                         archive->folder);
    return 0;
}

void staleness_warn_of_loss(const struct archive *archive, struct span range,
                            struct warnings *warnings)
{
    const struct span_set *lost = &archive->lost;
    char length[TIME_TEXT_SIZE], start[TIME_TEXT_SIZE];

    if (span_set_overlap(lost, range))
        warnings_add(
            warnings, WARNING_LOST_ROLLUPS,
            "the rollups of %s of this time, from %s on, may lack traffic: " ARCHIVE_ROLLUPS
            " was damaged, old or removed, and the batches have expired",
            duration_format(span_set_overlap(lost, range), length),
            time_format(span_set_extent(lost, range).start_ns, start));
}
