/* --check: loads the eBPF programs to see that the kernel takes them, and attaches none. */
#pragma once

#include <stdio.h>

#include "agent/tracer.h"

/* `settings.cgroup` is not used: `cgroup_path` is the option's value. */
enum exit_status agent_check(struct tracer_settings settings, const char *cgroup_path,
                             const char *spool, FILE *out);
