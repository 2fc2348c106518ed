#include "probe/file/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/timestamp.h"

#define ERASE_TO_END "\033[K"

struct progress progress_start(uint64_t total_bytes)
{
    return (struct progress){
        .total_bytes = total_bytes,
        .due_ns = isatty(STDERR_FILENO) ? time_monotonic() + NS_PER_SECOND : 0,
    };
}

void progress_advance(struct progress *progress, uint32_t frames, uint64_t file_offset)
{
    char share[32] = "";

    progress->frames += frames;
    if (!progress->due_ns || time_monotonic() < progress->due_ns)
        return;
    if (progress->total_bytes)
        snprintf(share, sizeof share, ", %" PRIu64 "%%",
                 MIN_OF(100 * (progress->done_bytes + file_offset) / progress->total_bytes, 100));
    /* The cursor goes back, so that a warning takes the line's place. */
    fprintf(stderr, "read %" PRIu64 " frames%s" ERASE_TO_END "\r", progress->frames, share);
    progress->shown = true;
    progress->due_ns = time_monotonic() + NS_PER_SECOND / 4;
}

void progress_clear(struct progress *progress)
{
    if (progress->shown)
        fputs(ERASE_TO_END, stderr);
    progress->shown = false;
}
