/* The state of the data folder, for the metrics. Counts are since the start. */
#pragma once

#include <stdint.h>

struct folder_status {
    uint64_t bytes, max_bytes, disk_free_bytes;
    uint64_t batch_bytes_trimmed, rollup_bytes_trimmed; /* deleted early, for max_size */
    uint64_t databases_repaired;
    int64_t lost_ns; /* time that the rollups lack for good */
};
