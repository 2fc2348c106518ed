/* The kernel's half of the agent: loads the eBPF programs, and empties their tables. */
#pragma once

#include "agent/bpf/shared.h"
#include "agent/cgroup.h"
#include "agent/hooks.h"
#include "common/config.h"

struct tracer_settings {
    const struct config *config;
    const struct cgroup *cgroup;
    const char *pod_logs;
    int64_t interval_ns;
    int64_t wall_offset_ns; /* wall time less monotonic time */
    uint32_t table_size;
    bool verbose; /* pass on libbpf's messages and the verifier's */
};

struct tracer_visitor {
    void (*owner)(void *context, const struct owner_key *key, const struct owner *owner);
    void (*activity)(void *context, const struct activity_key *key,
                     const struct activity *activity);
    void *context;
};

struct tracer;

/* Whether this process has the capabilities. */
bool tracer_is_allowed(void);

/* Loads the programs and drops them again, with nothing attached. */
int tracer_try(const struct tracer_settings *settings, lacking_hook_visitor *visit, void *context,
               struct error *err);

struct tracer *tracer_start(const struct tracer_settings *settings, struct error *err);
void tracer_stop(struct tracer *tracer);

/* Call often: starts to watch NFS once the kernel has it. Warns once if that fails. */
void tracer_follow_nfs(struct tracer *tracer);

/* Whether the tables should be drained before the interval ends. Makes no system call. */
bool tracer_is_filling(const struct tracer *tracer);

/* Visits and removes all that was booked before the call. */
int tracer_drain(struct tracer *tracer, const struct tracer_visitor *visitor, struct error *err);

/*
 * A reload: the first may be repeated, and changes nothing until the second. A configuration must
 * last until another has taken its place.
 */
int tracer_prepare_sites(struct tracer *tracer, const struct config *config, struct error *err);
int tracer_switch_sites(struct tracer *tracer, struct error *err);

/* The events of that interval that found no room, since the last call. */
uint64_t tracer_take_lost(struct tracer *tracer, uint64_t interval);

void tracer_set_wall_offset(struct tracer *tracer, int64_t wall_offset_ns);
