/* The cgroup v2 folder that the agent watches, with everything below it. */
#pragma once

#include <stdint.h>

#include "common/error.h"

struct cgroup {
    char *path;
    int fd;
    uint64_t id; /* 0: the whole host */
};

/* A NULL path is the root of the hierarchy, wherever it is mounted. */
int cgroup_open(struct cgroup *cgroup, const char *path, struct error *err);
void cgroup_close(struct cgroup *cgroup);
