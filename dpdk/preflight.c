/* What the EAL would need for its arguments, read from /sys without starting it. */
#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/capability.h>
#include <mntent.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/interface.h"
#include "common/memory.h"
#include "common/units.h"
#include "dpdk/arguments.h"
#include "dpdk/dpdk.h"
#include "dpdk/driver.h"

#define PCI_DEVICES "/sys/bus/pci/devices/"
#define NODES "/sys/devices/system/node/"

enum { ANY_NODE = -1, WORD_SIZE = 256, HUGEPAGE_BYTES_ADVISED = 256 << 20 };

struct survey {
    struct preflight *preflight;
    struct arguments arguments;
    unsigned nics, vfio_nics;
    bool uses_hugepages;
};

/* The file's first line, or the last part of the link's target; empty if there is neither. */
static const char *read_sysfs(char word[WORD_SIZE], const char *folder, const char *name)
{
    char *path = memory_printf("%s/%s", folder, name), target[PATH_MAX] = "";
    FILE *file;

    *word = '\0';
    if (readlink(path, target, sizeof target - 1) > 0) {
        snprintf(word, WORD_SIZE, "%.255s", basename(target));
    } else if ((file = fopen(path, "re"))) {
        if (fgets(word, WORD_SIZE, file))
            word[strcspn(word, "\n")] = '\0';
        fclose(file);
    }
    free(path);
    return word;
}

/* Hugepages */

static uint64_t free_hugepage_bytes(int node)
{
    char *pattern = node == ANY_NODE ? memory_strdup("/sys/kernel/mm/hugepages/hugepages-*kB")
                                     : memory_printf(NODES "node%d/hugepages/hugepages-*kB", node);
    char pages[WORD_SIZE];
    uint64_t bytes = 0;
    glob_t pools = {0};

    glob(pattern, 0, NULL, &pools);
    for (size_t i = 0; i < pools.gl_pathc; i++)
        bytes += strtoull(strrchr(pools.gl_pathv[i], '-') + 1, NULL, 10) * 1024 *
                 strtoull(read_sysfs(pages, pools.gl_pathv[i], "free_hugepages"), NULL, 10);
    globfree(&pools);
    free(pattern);
    return bytes;
}

/* A NIC's mbufs come from its own node, and from no other. */
static void check_hugepages(struct survey *survey, int node, const char *nic)
{
    const uint64_t bytes = free_hugepage_bytes(node);
    char size[UNIT_TEXT_SIZE], place[WORD_SIZE] = "";

    if (node != ANY_NODE)
        snprintf(place, sizeof place, " on node %d", node);
    preflight_note(survey->preflight,
                   !bytes                           ? VERDICT_MISSING
                   : bytes < HUGEPAGE_BYTES_ADVISED ? VERDICT_WARNING
                                                    : VERDICT_OK,
                   "hugepages", "%s free%s", bytes_format((double)bytes, size), place);
    if (bytes < HUGEPAGE_BYTES_ADVISED)
        preflight_fix(survey->preflight, "wanprobe-hugepages reserve 2G%s%s --persist",
                      nic ? " --nic " : "", nic ?: "");
}

static void check_hugetlbfs(struct survey *survey)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    bool found = false;

    for (const struct mntent *mount; mounts && !found && (mount = getmntent(mounts));)
        found = !strcmp(mount->mnt_type, "hugetlbfs") &&
                !faccessat(AT_FDCWD, mount->mnt_dir, W_OK, AT_EACCESS);
    if (mounts)
        endmntent(mounts);
    if (found)
        return;
    preflight_note(survey->preflight, VERDICT_MISSING, "hugepages",
                   "no hugetlbfs is mounted that this user can write to");
    preflight_fix(survey->preflight, "add --in-memory to the EAL arguments");
}

/* NUMA */

/* "2-6,8". The EAL judges its own arguments, so whatever else is there ends the list. */
static cpu_set_t parse_cpus(const char *text)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    for (char *end; text && *text >= '0' && *text <= '9'; text = end + (*end == ',')) {
        const unsigned long first = strtoul(text, &end, 10),
                            last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

        for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, &cpus);
    }
    return cpus;
}

static void check_placement(struct survey *survey, const char *nic, int node)
{
    char *folder = memory_printf(NODES "node%d", node), near_text[WORD_SIZE], all_text[WORD_SIZE];
    const char *given = arguments_next_value(&survey->arguments, &(size_t){0}, "-l", NULL);
    const cpu_set_t near = parse_cpus(read_sysfs(near_text, folder, "cpulist")),
                    used = parse_cpus(
                        given ?: read_sysfs(all_text, "/sys/devices/system/cpu", "online"));
    cpu_set_t both;

    free(folder);
    if (arguments_mention(&survey->arguments, "--lcores") ||
        arguments_next_value(&survey->arguments, &(size_t){0}, "-c", NULL))
        return;
    CPU_AND(&both, &near, &used);

    const int far = CPU_COUNT(&used) - CPU_COUNT(&both);
    preflight_note(survey->preflight, far ? VERDICT_WARNING : VERDICT_OK, "NUMA",
                   "%s is on node %d, and so are %d of the %d lcores", nic, node, CPU_COUNT(&both),
                   CPU_COUNT(&used));
    if (far)
        preflight_fix(survey->preflight, "give -l cores among %s", near_text);
}

/* NICs */

static void check_vfio(struct survey *survey, const char *nic, const char *group)
{
    char *device = memory_printf("/dev/vfio/%s", group);

    survey->vfio_nics++;
    if (faccessat(AT_FDCWD, device, R_OK | W_OK, AT_EACCESS) == 0) {
        preflight_note(survey->preflight, VERDICT_OK, "NIC", "%s is bound to vfio-pci", nic);
    } else {
        preflight_note(survey->preflight, VERDICT_MISSING, "privileges", "cannot open %s: %m",
                       device);
        preflight_fix(survey->preflight, "chown %u %s, or run as root", geteuid(), device);
    }
    free(device);
}

/* DPDK works through these kernel drivers, and then takes the frames that the kernel would get. */
static const char *const shared_drivers[] = {"mlx5_core", "mlx4_core", "mana"};

static bool is_shared(const char *driver)
{
    for (size_t i = 0; i < COUNT_OF(shared_drivers); i++)
        if (!strcmp(driver, shared_drivers[i]))
            return true;
    return false;
}

static void check_not_management(struct preflight *preflight, const char *nic, const char *folder)
{
    char *pattern = memory_printf("%s/net/*", folder);
    glob_t interfaces = {0};

    glob(pattern, 0, NULL, &interfaces);
    for (size_t i = 0; i < interfaces.gl_pathc; i++) {
        const char *name = basename(interfaces.gl_pathv[i]);
        const enum interface_use use = interface_find_use(name);
        const bool routed = use == INTERFACE_HAS_DEFAULT_ROUTE;

        if (use == INTERFACE_UNUSED)
            continue;
        preflight_note(preflight, routed ? VERDICT_MISSING : VERDICT_WARNING, "NIC",
                       "%s (%s) carries %s, and DPDK would take its frames from the kernel", nic,
                       name, routed ? "the default route" : "an address of this machine");
        preflight_fix(preflight,
                      "name the mirror's port with -a; wanprobe-bind-nic status lists the NICs");
    }
    globfree(&interfaces);
    free(pattern);
}

/* The names that ice_load_pkg() and rte_firmware_read() try. */
static bool has_ice_package(void)
{
    glob_t found = {0};
    const int status = glob("/lib/firmware/{updates/,}intel/ice/ddp/ice{,-????????????????}.pkg"
                            "{,.xz,.zst}",
                            GLOB_BRACE, NULL, &found);
    bool readable = false;

    for (size_t i = 0; status == 0 && i < found.gl_pathc; i++)
        readable |= faccessat(AT_FDCWD, found.gl_pathv[i], R_OK, AT_EACCESS) == 0;
    globfree(&found);
    return readable;
}

static void check_firmware(struct preflight *preflight, const char *nic, const char *folder,
                           const char *given)
{
    char vendor[WORD_SIZE], device[WORD_SIZE];
    const bool safe_mode = strstr(given, ",safe-mode-support=1");

    if (!driver_is_ice((unsigned)strtoul(read_sysfs(vendor, folder, "vendor"), NULL, 16),
                       (unsigned)strtoul(read_sysfs(device, folder, "device"), NULL, 16)) ||
        strstr(given, ",ddp_pkg_file=") || has_ice_package())
        return;
    preflight_note(preflight, safe_mode ? VERDICT_WARNING : VERDICT_MISSING, "firmware",
                   "without ice.pkg, %s %s", nic,
                   safe_mode ? "runs in safe mode, which has no RSS"
                             : "starts only in safe mode, which has no RSS");
    preflight_fix(preflight, "install linux-firmware's /lib/firmware/intel/ice/ddp/ice.pkg");
}

static void check_driver(struct survey *survey, const char *nic, const char *folder)
{
    struct preflight *preflight = survey->preflight;
    char driver[WORD_SIZE], group[WORD_SIZE];

    read_sysfs(driver, folder, "driver");
    if (is_shared(driver)) {
        preflight_note(preflight, VERDICT_OK, "NIC", "%s works through its driver %s", nic, driver);
        check_not_management(preflight, nic, folder);
        return;
    }
    if (*read_sysfs(group, folder, "iommu_group")) {
        preflight_note(preflight, VERDICT_OK, "IOMMU", "%s is in group %s", nic, group);
    } else {
        preflight_note(preflight, VERDICT_MISSING, "IOMMU", "%s is behind no IOMMU", nic);
        preflight_fix(preflight,
                      "enable VT-d or AMD-Vi in the firmware, add intel_iommu=on iommu=pt to "
                      "GRUB_CMDLINE_LINUX in /etc/default/grub, then: update-grub && reboot");
    }
    if (strcmp(driver, "vfio-pci") != 0) {
        preflight_note(preflight, VERDICT_MISSING, "NIC", "%s is bound to %s, not to vfio-pci", nic,
                       *driver ? driver : "nothing");
        preflight_fix(preflight, "wanprobe-bind-nic bind %s --persist", nic);
    } else if (*group) {
        check_vfio(survey, nic, group);
    }
}

/* "3b:00.0" or "0000:3b:00.0", with any driver arguments after a comma. */
static void check_nic(struct survey *survey, const char *given)
{
    const int length = (int)strcspn(given, ",");
    char *folder = memory_printf(PCI_DEVICES "%s%.*s", length < 12 ? "0000:" : "", length, given);
    char *nic = folder + strlen(PCI_DEVICES), word[WORD_SIZE];

    for (char *at = nic; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    survey->nics++;
    if (access(folder, F_OK) < 0) {
        preflight_note(survey->preflight, VERDICT_MISSING, "NIC", "there is no PCI device %s", nic);
        preflight_fix(survey->preflight, "wanprobe-bind-nic status lists the NICs");
    } else {
        const int node =
            *read_sysfs(word, folder, "numa_node") ? (int)strtol(word, NULL, 10) : ANY_NODE;

        check_driver(survey, nic, folder);
        check_firmware(survey->preflight, nic, folder, given);
        if (node != ANY_NODE)
            check_placement(survey, nic, node);
        if (survey->uses_hugepages)
            check_hugepages(survey, node, nic);
    }
    free(folder);
}

static bool is_blocked(const struct survey *survey, const char *nic)
{
    const char *given;

    for (size_t at = 0; (given = arguments_next_value(&survey->arguments, &at, "-b", "--block"));)
        if (!strcasecmp(given, nic) || !strcasecmp(given, nic + strlen("0000:")))
            return true;
    return false;
}

static void check_nics_of(struct survey *survey, const char *driver)
{
    char *pattern = memory_printf("/sys/bus/pci/drivers/%s/*:*", driver);
    glob_t bound = {0};

    glob(pattern, 0, NULL, &bound);
    for (size_t i = 0; i < bound.gl_pathc; i++)
        if (!is_blocked(survey, basename(bound.gl_pathv[i])))
            check_nic(survey, basename(bound.gl_pathv[i]));
    globfree(&bound);
    free(pattern);
}

/* Without -a the EAL takes all that it can drive. */
static void check_unnamed_nics(struct survey *survey)
{
    check_nics_of(survey, "vfio-pci");
    for (size_t i = 0; i < COUNT_OF(shared_drivers); i++)
        check_nics_of(survey, shared_drivers[i]);
    if (survey->nics || arguments_mention(&survey->arguments, "--vdev"))
        return;
    preflight_note(survey->preflight, VERDICT_MISSING, "NIC",
                   "none is named with -a, and none is bound to vfio-pci");
    preflight_fix(survey->preflight, "wanprobe-bind-nic status lists the NICs");
}

static void check_pinning(struct survey *survey)
{
    struct rlimit locked = {0};

    getrlimit(RLIMIT_MEMLOCK, &locked);
    if (process_has_capability(CAP_IPC_LOCK) || locked.rlim_cur >= HUGEPAGE_BYTES_ADVISED)
        return;
    preflight_note(survey->preflight, VERDICT_MISSING, "privileges",
                   "this user may not pin enough memory for a NIC");
    preflight_fix(survey->preflight, "ulimit -l unlimited, or run as root");
}

static void check_virtual_device(const char *given, const struct dpdk_needs *needs)
{
    char *copy = memory_strdup(given), *rest = copy;

    for (const char *key; (key = strsep(&rest, ","));) {
        const char *value = strchr(key, '=');

        if (value && strstr(key, "iface") && strstr(key, "iface") < value)
            needs->interface(needs->preflight, value + 1);
        else if (value && !strncmp(key, "rx_pcap=", strlen("rx_pcap=")))
            needs->file(needs->preflight, value + 1);
    }
    free(copy);
}

void dpdk_preflight(const char *eal_arguments, const struct dpdk_needs *needs)
{
    struct survey survey = {.preflight = needs->preflight};
    struct arguments *arguments = &survey.arguments;
    struct error checked_before;
    const char *value;

    if (arguments_split(eal_arguments, arguments, &checked_before) < 0)
        return;
    survey.uses_hugepages = !arguments_mention(arguments, "--no-huge");
    for (size_t at = 0; (value = arguments_next_value(arguments, &at, "-a", "--allow"));)
        check_nic(&survey, value);
    if (!survey.nics && !arguments_mention(arguments, "--no-pci"))
        check_unnamed_nics(&survey);
    for (size_t at = 0; (value = arguments_next_value(arguments, &at, NULL, "--vdev"));)
        check_virtual_device(value, needs);

    if (survey.uses_hugepages && !survey.nics)
        check_hugepages(&survey, ANY_NODE, NULL);
    if (survey.uses_hugepages && !arguments_mention(arguments, "--in-memory"))
        check_hugetlbfs(&survey);
    if (survey.vfio_nics)
        check_pinning(&survey);
    arguments_free(arguments);
}
