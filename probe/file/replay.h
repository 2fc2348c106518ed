/* Capture files through the meter, by their own clock. */
#pragma once

#include "probe/meter/recorder.h"

struct replay {
    const char *const *paths; /* files or folders, in any order; "-" is standard input */
    size_t path_count;
    int64_t duration_ns; /* of packet time; 0: all */

    /* The message names the file, the offset and the cause. What can be read is still metered. */
    void (*damaged)(void *context, const char *message);
    void *context;
};

/*
 * Whether a file that starts so is a capture, compressed or not. zstd gives nothing before the end
 * of its first block, so pass REPLAY_RECOGNISE_BYTES, or the whole file if it is shorter.
 */
enum { REPLAY_RECOGNISE_BYTES = 132 << 10 };
bool replay_recognise(const void *data, size_t size);

/*
 * Whether a capture follows on from one with these first and last packets, and is no copy of it.
 * Several queues can leave the packets around a rotation a little out of order.
 */
bool replay_continues(int64_t first_ns, int64_t last_ns, int64_t next_first_ns);

/*
 * Meters the files in the order of their first packets. A file that holds the same packets as an
 * earlier one starts a new run, so that the decoder counts only one of them. Ends early, cleanly,
 * when daemon_stopping().
 */
int replay_run(const struct replay *replay, const struct meter_settings *settings,
               struct batch_sink sink, struct error *err);
