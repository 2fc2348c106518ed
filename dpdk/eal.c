#include "dpdk/eal.h"

#include <errno.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>

#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_log.h>

#include "common/log.h"
#include "common/memory.h"
#include "dpdk/arguments.h"

#define WITHOUT_HUGEPAGES "add --no-huge -m 512 --no-shconf, which serves virtual devices"

/* The EAL is global, and so is what belongs to it. The stream's lock guards the log. */
static struct {
    struct arguments arguments; /* the EAL keeps pointers into these */
    bool started;
    FILE *stream;
    bool verbose, forwarding;
    char held[8192];
    size_t held_size;
} eal;

/* rte_errno says little, so the cause is found in the log. The first match wins. */
static const struct {
    const char *logged, *advice;
} remedies[] = {
    {"Invalid 'command line' arguments",
     "the EAL refused its arguments, which --dpdk=--help lists; probe-capture's own options go "
     "outside the quotes"},
    {"Cannot create lock",
     "another DPDK program is running; add --file-prefix NAME or --in-memory"},
    {"runtime directory", "run as root, or set XDG_RUNTIME_DIR to a folder that you can write"},
    {"DMA mask", "the IOMMU cannot address DPDK's memory; add --iova-mode=pa"},
    {"hugepage", "reserve and mount hugepages with wanprobe-hugepages and run as root, "
                 "or " WITHOUT_HUGEPAGES},
    {"IOVA", "turn the IOMMU on (intel_iommu=on iommu=pt) and run as root"},
    {"memory", "ask for less with -m, or reserve more hugepages with wanprobe-hugepages"},
    {"unsupported cpu", "DPDK needs SSE4.2; use --interface on this machine"},
};

static ssize_t write_log(void *cookie, const char *text, size_t size)
{
    const int line_size = (int)(size && text[size - 1] == '\n' ? size - 1 : size);
    const size_t kept = MIN_OF(size, sizeof eal.held - 1 - eal.held_size);

    (void)cookie;
    if (eal.verbose)
        fwrite(text, 1, size, stderr);
    else if (eal.forwarding && rte_log_cur_msg_loglevel() <= (int)RTE_LOG_WARNING)
        log_warning("DPDK: %.*s", line_size, text);
    memcpy(eal.held + eal.held_size, text, kept);
    eal.held_size += kept;
    return (ssize_t)size;
}

void eal_show_log(void)
{
    if (!eal.stream || eal.verbose)
        return;
    flockfile(eal.stream);
    char *lines = memory_strdup(eal.held), *rest = lines;
    funlockfile(eal.stream);

    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line && !strstr(line, "EAL: Detected"))
            log_info("DPDK: %s", line);
    free(lines);
}

void eal_forward_log(void)
{
    flockfile(eal.stream);
    eal.forwarding = true;
    funlockfile(eal.stream);
}

static int explain_failure(int cause, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(remedies); i++)
        if (strcasestr(eal.held, remedies[i].logged))
            return error_set(err, "DPDK did not start: %s", remedies[i].advice);
    return error_set(err, "DPDK did not start (%s): check the lines above, and run as root",
                     rte_strerror(cause));
}

static bool has_port(const struct rte_devargs *wanted)
{
    uint16_t id;

    for (id = 0; id < RTE_MAX_ETHPORTS; id++) {
        struct rte_eth_dev_info info;

        if (rte_eth_dev_is_valid_port(id) && rte_eth_dev_info_get(id, &info) == 0 &&
            rte_dev_devargs(info.device) == wanted)
            return true;
    }
    return false;
}

/* The EAL goes on without a device that fails, which would leave part of a link unmetered. */
static int check_devices(struct error *err)
{
    for (struct rte_devargs *device = NULL; (device = rte_devargs_next("vdev", device));) {
        if (has_port(device))
            continue;
        return error_set(err, "DPDK could not open %s,%s: %s", device->name, device->args,
                         strstr(device->args, "rx_pcap=")
                             ? "check that the file can be read, and is a pcap or pcapng capture"
                             : "check its arguments, and that an interface exists and is up; "
                               "capturing needs root, or CAP_NET_RAW and CAP_IPC_LOCK");
    }
    for (struct rte_devargs *device = NULL; (device = rte_devargs_next("pci", device));) {
        if (device->policy == RTE_DEV_ALLOWED && !has_port(device))
            return error_set(err,
                             "DPDK could not open %s: check the address with lspci -D, bind the "
                             "NIC to vfio-pci with wanprobe-bind-nic, and run as root",
                             device->name);
    }
    if (rte_eth_dev_count_avail() == 0)
        return error_set(err, "DPDK found no ports: bind a NIC to vfio-pci with wanprobe-bind-nic "
                              "and name it with -a PCI_ADDRESS, or add a virtual device such as "
                              "--vdev net_af_packet0,iface=NAME");
    return 0;
}

int eal_start(const char *arguments, struct error *err)
{
    if (arguments_split(arguments, &eal.arguments, err) < 0)
        return -1;
    arguments_enlarge_rings(&eal.arguments);

    eal.verbose = arguments_mention(&eal.arguments, "--log-level");
    eal.stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_log});
    if (!eal.stream)
        return error_set(err, "cannot open a stream for DPDK's log: %m");
    rte_openlog_stream(eal.stream);

    /* A wrong argument makes the EAL print pages of usage, which would bury the error. */
    static char usage[16384];

    setvbuf(stdout, usage, _IOFBF, sizeof usage);

    /* The EAL reorders and overwrites the pointers that it is given. */
    const size_t count = eal.arguments.count;
    char **words = memory_alloc(count + 1, sizeof *words);

    memcpy(words, eal.arguments.words, count * sizeof *words);
    const int parsed = rte_eal_init((int)count, words);
    int result = parsed < 0 ? explain_failure(rte_errno, err) : 0;

    __fpurge(stdout);
    eal.started = parsed >= 0;
    if (eal.started && (size_t)parsed + 1 < count)
        result =
            error_set(err, "\"%s\" is not an EAL option; a device needs -a or --vdev before it",
                      words[parsed + 1]);
    free(words);
    return result < 0 ? -1 : check_devices(err);
}

void eal_stop(void)
{
    if (eal.started)
        rte_eal_cleanup();
    eal.started = false;
    arguments_free(&eal.arguments);
}
