#include "decoder/input/batch_files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/files.h"
#include "common/memory.h"

uint32_t batch_files_add(struct batch_files *files, const char *path, bool in_scratch)
{
    files->items =
        memory_reserve(files->items, &files->capacity, files->count + 1, sizeof *files->items);
    files->items[files->count] = (struct batch_file){memory_strdup(path), in_scratch};
    return (uint32_t)files->count++;
}

static int open_file(struct batch_files *files, uint32_t file, struct error *err)
{
    if (files->is_open && files->open_file == file)
        return 0;
    if (files->is_open)
        close(files->open_fd);
    files->open_file = file;
    files->open_fd = open(files->items[file].path, O_RDONLY | O_CLOEXEC);
    files->is_open = files->open_fd >= 0;
    return files->is_open ? 0 : error_set(err, "cannot be opened again: %m");
}

const void *batch_files_read(struct batch_files *files, uint32_t file, uint64_t offset, size_t size,
                             struct error *err)
{
    files->frame = memory_reserve(files->frame, &files->frame_capacity, size, 1);
    if (files->items[file].in_scratch)
        return scratch_read(&files->scratch, offset, files->frame, size, err) < 0 ? NULL
                                                                                  : files->frame;
    if (open_file(files, file, err) < 0 ||
        file_read_at(files->open_fd, offset, files->frame, size, err) < 0)
        return NULL;
    return files->frame;
}

void batch_files_release(struct batch_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].path);
    if (files->is_open)
        close(files->open_fd);
    scratch_release(&files->scratch);
    free(files->items);
    free(files->frame);
}
