#include "decoder/collector/forward.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/files.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "decoder/archive/archive.h"

enum { FILE_BYTES = 2 << 20 };

int forward_check_folders(const struct argument_list *folders, const char *data_folder,
                          struct error *err)
{
    for (size_t i = 0; i < folders->count; i++) {
        if (folder_make(folders->items[i], err) < 0)
            return -1;
        if (path_lies_within(folders->items[i], data_folder))
            return error_set(err, "--forward %s must lie outside the data folder",
                             folders->items[i]);
    }
    return 0;
}

static int flush(struct forward *forward, struct error *err)
{
    char *name = memory_printf("forward-%" PRId64 "-%08x" BATCH_SUFFIX, time_now(), arc4random());
    int result = 0;

    for (size_t i = 0; result == 0 && forward->size && i < forward->folders->count; i++)
        result = file_publish(forward->folders->items[i], name, forward->frames, forward->size,
                              true, err);
    forward->size = 0;
    free(name);
    return result;
}

int forward_add_frame(struct forward *forward, const void *frame, size_t size, struct error *err)
{
    if (!forward->folders->count)
        return 0;
    if (forward->size + size > FILE_BYTES && flush(forward, err) < 0)
        return -1;
    forward->frames = memory_reserve(forward->frames, &forward->capacity, forward->size + size, 1);
    memcpy(forward->frames + forward->size, frame, size);
    forward->size += size;
    return 0;
}

int forward_finish(struct forward *forward, struct error *err)
{
    const int result = flush(forward, err);

    free(forward->frames);
    *forward = (struct forward){.folders = forward->folders};
    return result;
}
