#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

const char *fuzz_file(const void *data, size_t size)
{
    static char path[32];
    static int fd = -1;

    if (fd >= 0)
        close(fd);
    fd = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && fchmod(fd, 0600) == 0 && write(fd, data, size) == (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return path;
}

struct config *fuzz_load_config(const void *text, size_t size, struct error *err)
{
    return config_load(fuzz_file(text, size), err);
}

const struct config *fuzz_network(void)
{
    static const char text[] =
        "[site ny]\nprefixes = 10.1.0.0/16, fd00:1::/32\n"
        "[site chi]\nprefixes = 10.2.0.0/16, fd00:2::/32\n"
        "[link ny-wan]\nsite = ny\nspeed = 100G\n"
        "[link chi-wan]\nsite = chi\n"
        "[link quirky]\nsite = chi\nduplicates = drop\nframes_have_fcs = yes\n"
        "router_mac = 02:00:00:00:00:02\n"
        "[link remote]\nsite = chi\nmirror = erspan\nduplicates = drop\n"
        "[link broker]\nsite = chi\nframes_are_sliced = yes\ntrailer_bytes = 12\n"
        "[link cloud]\nsite = chi\nmirror = vxlan\n"
        "[link tunnel]\nsite = chi\nmirror = gre\n"
        "[link sniffer]\nsite = chi\nmirror = tzsp\n"
        "[service replicator]\nusers = svc-replica\n"
        "[team research]\nusers = quant1\n";
    static struct config *config;
    struct error err;

    if (!config)
        config = fuzz_load_config(text, sizeof text - 1, &err);
    REQUIRE(config);
    return config;
}
