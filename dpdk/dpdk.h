/*
 * DPDK ports as a source of bursts. This header shows nothing of DPDK, so its headers and compiler
 * flags stay in this folder. The EAL starts once in a process, and so does this.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/burst.h"
#include "common/error.h"
#include "common/preflight.h"

struct dpdk_settings {
    const char *eal_arguments; /* one string, quoted as for a shell */
    unsigned queues;           /* of each port; 0: by the driver and the lcores */
    unsigned spread;           /* lcores that share each queue's frames; 0: only its own */
    unsigned mbuf_bytes;       /* 0: by the driver */
    bool busy_poll;            /* never sleep when idle */
};

/* Frames that no loop saw. */
struct dpdk_drops {
    uint64_t nic_frames, mbuf_frames, kernel_frames;
};

/* Where the bursts go. Each loop has a `reader` of its own, which only its thread uses. */
struct dpdk_consumer {
    void *context;

    /* On a loop's thread. */
    void *(*open)(void *context, unsigned loop, struct error *err);
    void (*tick)(void *reader, int64_t now_ns, unsigned backlog_percent);
    void (*count)(void *reader, const struct burst *burst);
    /* With `spread`: frames that get equal hashes are counted by the same loop. */
    void (*hash)(void *reader, const struct burst *burst, uint32_t hashes[BURST_MAX]);

    /*
     * Live ports, on a thread that does not poll: `ready` once every loop is open, then `watch`
     * many times a second with the new drops, and once more when the loops have ended.
     */
    void (*ready)(void *context, const char *ports);
    void (*watch)(void *context, const struct dpdk_drops *drops);

    /* Files: the message names the file, the offset and the cause. The rest is still read. */
    void (*damaged)(void *context, const char *message);
};

struct dpdk;

/* Whether dpdk_open could split the string into words. */
int dpdk_check_arguments(const char *eal_arguments, struct error *err);

/* The caller checks what virtual devices read. */
struct dpdk_needs {
    struct preflight *preflight;
    void (*interface)(struct preflight *preflight, const char *name);
    void (*file)(struct preflight *preflight, const char *path);
};

/* Notes what dpdk_open would lack, without starting the EAL. */
void dpdk_preflight(const char *eal_arguments, const struct dpdk_needs *needs);

/*
 * Starts the EAL and every port. Leaves the calling thread on the CPUs that will not poll, if there
 * are any, so that the threads it starts next stay out of the loops' way.
 */
struct dpdk *dpdk_open(const struct dpdk_settings *settings, struct error *err);
void dpdk_close(struct dpdk *dpdk);

/* True if the ports read files once, by the files' clock. Then there is one loop, and no tick. */
bool dpdk_reads_files(const struct dpdk *dpdk);
unsigned dpdk_loop_count(const struct dpdk *dpdk);

/* The AF_PACKET sockets behind ports on kernel interfaces. They stay the drivers'. */
const int *dpdk_packet_sockets(const struct dpdk *dpdk, size_t *count);

/* Both return on daemon_stopping(); files also at their end, or after that much packet time. */
int dpdk_run_live(struct dpdk *dpdk, const struct dpdk_consumer *consumer, struct error *err);
int dpdk_run_files(struct dpdk *dpdk, const struct dpdk_consumer *consumer, int64_t duration_ns,
                   struct error *err);
