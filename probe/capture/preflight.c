/* --check: what an interface or a file needs. */
#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "probe/capture/run.h"

static void check_privileges(struct preflight *preflight)
{
    if (process_has_capability(CAP_NET_RAW)) {
        preflight_note(preflight, VERDICT_OK, "privileges", "may capture");
        return;
    }
    preflight_note(preflight, VERDICT_MISSING, "privileges", "capturing takes CAP_NET_RAW");
    preflight_fix(preflight, "run as root, or: systemctl start wanprobe-capture@LINK");
}

static void check_mtu(struct preflight *preflight, int fd, const char *name)
{
    struct netdev netdev = {.fd = fd};

    snprintf(netdev.name, sizeof netdev.name, "%s", name);

    const int mtu = netdev_small_mtu(&netdev);

    if (!mtu)
        return;
    preflight_note(preflight, VERDICT_WARNING, "MTU",
                   "%s has %d, so the NIC drops a mirror's longer frames", name, mtu);
    preflight_fix(preflight, "ip link set %s mtu 9000", name);
}

void capture_check_interface(struct preflight *preflight, const char *name)
{
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {0};

    strncpy(request.ifr_name, name, sizeof request.ifr_name - 1);
    if (strlen(name) >= sizeof request.ifr_name || ioctl(fd, SIOCGIFFLAGS, &request) < 0) {
        preflight_note(preflight, VERDICT_MISSING, "interface", "there is no %s", name);
        preflight_fix(preflight, "ip -brief link lists the interfaces");
    } else if (!(request.ifr_flags & IFF_UP)) {
        preflight_note(preflight, VERDICT_MISSING, "interface", "%s is down", name);
        preflight_fix(preflight, "ip link set %s up", name);
    } else if (!(request.ifr_flags & IFF_RUNNING)) {
        preflight_note(preflight, VERDICT_WARNING, "interface", "%s has no carrier", name);
        preflight_fix(preflight, "check the cable, and the switch's mirror port");
    } else {
        preflight_note(preflight, VERDICT_OK, "interface", "%s is up", name);
    }
    check_mtu(preflight, fd, name);
    close(fd);
    check_privileges(preflight);
}

void capture_check_file(struct preflight *preflight, const char *path)
{
    if (!strcmp(path, "-") || faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) == 0)
        preflight_note(preflight, VERDICT_OK, "capture", "%s", path);
    else
        preflight_note(preflight, VERDICT_MISSING, "capture", "cannot read %s: %m", path);
}
