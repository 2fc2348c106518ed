/* Stands in for from_dpdk.c in a build without DPDK. */
#include "probe/capture/run.h"

int check_dpdk_arguments(const char *eal_arguments, struct error *err)
{
    (void)eal_arguments;
    return error_set(err, "this probe-capture was built without DPDK; install libdpdk-dev and "
                          "build again, or use --interface");
}

int capture_from_dpdk(struct capture_run *capture, struct error *err)
{
    return check_dpdk_arguments(capture->line->eal_arguments, err);
}

void capture_check_dpdk(struct preflight *preflight, const char *eal_arguments)
{
    struct error err;

    if (check_dpdk_arguments(eal_arguments, &err) < 0)
        preflight_note(preflight, VERDICT_MISSING, "DPDK", "%s", err.message);
}
