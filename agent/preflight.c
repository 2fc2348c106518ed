#include "agent/preflight.h"

#include <linux/capability.h>
#include <unistd.h>

#include "common/preflight.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

static bool check_privileges(struct preflight *preflight)
{
    if (!tracer_is_allowed()) {
        preflight_note(preflight, VERDICT_MISSING, "privileges",
                       "eBPF takes CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN");
        preflight_fix(preflight, "run as root, or: systemctl start wanprobe-agent");
        return false;
    }
    preflight_note(preflight, VERDICT_OK, "privileges", "may load eBPF programs");
    if (!process_has_capability(CAP_SYS_ADMIN) && access("/sys/kernel/btf/sunrpc", F_OK) == 0) {
        preflight_note(preflight, VERDICT_WARNING, "privileges",
                       "the hooks in the NFS module take CAP_SYS_ADMIN, so NFS traffic goes to "
                       "the user `kernel`");
        preflight_fix(preflight, "run as root, or add CAP_SYS_ADMIN");
    }
    return true;
}

static bool check_btf(struct preflight *preflight)
{
    if (access(KERNEL_BTF, R_OK) == 0) {
        preflight_note(preflight, VERDICT_OK, "BTF", KERNEL_BTF);
        return true;
    }
    preflight_note(preflight, VERDICT_MISSING, "BTF", "cannot read " KERNEL_BTF ": %m");
    preflight_fix(preflight, "boot a kernel with CONFIG_DEBUG_INFO_BTF=y: apt install "
                             "linux-image-amd64 && reboot");
    return false;
}

static void on_lacking_hook(void *preflight, const char *hook, const char *without)
{
    preflight_note(preflight, VERDICT_WARNING, "eBPF", "no usable hook on %s, so %s", hook,
                   without);
}

static void check_programs(struct preflight *preflight, const struct tracer_settings *settings)
{
    struct error err;

    if (tracer_try(settings, on_lacking_hook, preflight, &err) == 0)
        preflight_note(preflight, VERDICT_OK, "eBPF", "the kernel accepts the programs");
    else
        preflight_note(preflight, VERDICT_MISSING, "eBPF", "%s", err.message);
}

enum exit_status agent_check(struct tracer_settings settings, const char *cgroup_path,
                             const char *spool, FILE *out)
{
    struct preflight preflight = {.out = out};
    struct cgroup cgroup;
    struct error err;

    preflight_check_config(&preflight, settings.config);
    if (cgroup_open(&cgroup, cgroup_path, &err) == 0)
        preflight_note(&preflight, VERDICT_OK, "cgroup2", "%s", cgroup.path);
    else
        preflight_note(&preflight, VERDICT_MISSING, "cgroup2", "%s", err.message);
    settings.cgroup = &cgroup;

    const bool allowed = check_privileges(&preflight);
    if (check_btf(&preflight) && allowed)
        check_programs(&preflight, &settings);
    cgroup_close(&cgroup);
    preflight_check_clock(&preflight);
    preflight_check_spool(&preflight, spool);
    return preflight_finish(&preflight);
}
