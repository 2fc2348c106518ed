/*
 * What a cgroup's name does not tell of a job: a pod's namespace and name, and the number behind
 * Slurm's opaque id. Jobs are listed while they run, as they may be gone when their records come.
 */
#pragma once

#include <stdint.h>

#include "agent/labels.h"

enum { POD_NAMESPACE_SIZE = 64, POD_NAME_SIZE = 254 };

/* What is not known is empty. */
struct job {
    char label[LABEL_SIZE]; /* from label_job() */
    char numbered[32];      /* "slurm:88123" */
    char pod_namespace[POD_NAMESPACE_SIZE], pod[POD_NAME_SIZE];
    int64_t seen_ns;
};

struct jobs;

/* The folders of the kubelet's logs and of cgroup v2. They need not exist. */
struct jobs *jobs_new(const char *pod_logs, const char *cgroup_root);
void jobs_free(struct jobs *jobs);

/* Lists those that run now, and forgets those that ended long ago. */
void jobs_refresh(struct jobs *jobs);

/* NULL if there is nothing to add to the label. Valid until the next refresh. */
const struct job *jobs_find(const struct jobs *jobs, const char *label);
