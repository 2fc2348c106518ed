/* Logs, once, what a probe's intervals show to be wrong with its mirror. */
#pragma once

#include "proto/batch.h"

struct mirror_watch {
    bool judges_directions; /* live and unfiltered, both must show */
    struct mirror_signs signs;
    uint64_t frames;
    bool told_of_copies, told_of_strays, told_of_slices, told_of_one_way;
};

void mirror_watch_interval(struct mirror_watch *watch, const struct batch_header *header,
                           const struct batch_rows *rows);
