/* Who a task is. Telling two apart takes a few loads; the names are read once for each. */
#pragma once

#include "agent/bpf/maps.h"

enum { CGROUP_NAME_SIZE = 72, CGROUP_LEVELS = 5 };

/* A task's place under one cgroup controller. A kernel may be built without it. */
#define CONTROLLER_STATE(task, id)                                                 \
    (bpf_core_enum_value_exists(enum cgroup_subsys_id, id)                         \
         ? (task)->cgroups->subsys[bpf_core_enum_value(enum cgroup_subsys_id, id)] \
         : NULL)

static __always_inline __u64 serial_of(const struct cgroup_subsys_state *state)
{
    return state ? state->serial_nr : 0;
}

static __always_inline __u64 owner_id(struct task_struct *task)
{
    __u64 hash = hash_step((__u64)task->tgid << 32 | task->cred->uid.val, 0);

    hash = hash_step(hash, task->group_leader->start_time);
    hash = hash_step(hash, task->group_leader->self_exec_id);
    hash = hash_step(hash, serial_of(CONTROLLER_STATE(task, freezer_cgrp_id)) << 32 ^
                               serial_of(CONTROLLER_STATE(task, cpuset_cgrp_id)));
    return hash_step(hash, task->cgroups->dfl_cgrp->kn->id);
}

/* Only a program that may sleep can read another task's memory. */
static __always_inline long read_task_memory(void *to, __u32 size, unsigned long from,
                                             struct task_struct *task, bool is_current)
{
    return is_current ? bpf_probe_read_user(to, size, (void *)from)
                      : bpf_copy_from_user_task(to, size, (void *)from, task, 0);
}

/* Reads from `start` up to `end`: the environment lies right behind the arguments. */
static __always_inline __u32 read_arguments(struct owner *owner, unsigned long start,
                                            unsigned long end, struct task_struct *task,
                                            bool is_current)
{
    __u64 size = start < end ? end - start : 0;

    barrier_var(size);
    if (size > OWNER_ARGUMENTS_SIZE)
        size = OWNER_ARGUMENTS_SIZE;
    return read_task_memory(owner->arguments, size, start, task, is_current) ? 0 : size;
}

static __always_inline void describe_arguments(struct owner *owner, struct task_struct *task,
                                               bool is_current)
{
    const unsigned long start = task->mm->arg_start, end = task->mm->arg_end;

    /* argv[0] is often a long path, so measure it and read again from behind it. */
    read_arguments(owner, start, end, task, is_current);

    const long skip =
        bpf_probe_read_kernel_str(owner->cgroups, OWNER_ARGUMENTS_SIZE, owner->arguments);

    __builtin_memset(owner->cgroups, 0, OWNER_ARGUMENTS_SIZE);
    if (skip > 0 && skip < OWNER_ARGUMENTS_SIZE)
        owner->arguments_size = read_arguments(owner, start + skip, end, task, is_current);
}

/* NULL unless it is in a v1 hierarchy, and below the root. */
static __always_inline struct cgroup *v1_cgroup(struct cgroup_subsys_state *state)
{
    struct cgroup *cgroup = BPF_CORE_READ(state, cgroup);

    return BPF_CORE_READ(state, parent) && BPF_CORE_READ(cgroup, root, hierarchy_id) ? cgroup
                                                                                     : NULL;
}

/* systemd leaves v1's freezer and cpuset alone, so a place there was given by a job's manager. */
static __always_inline struct cgroup *job_cgroup(struct task_struct *task)
{
    struct cgroup *cgroup = v1_cgroup(CONTROLLER_STATE(task, freezer_cgrp_id));

    if (!cgroup)
        cgroup = v1_cgroup(CONTROLLER_STATE(task, cpuset_cgrp_id));
    return cgroup ? cgroup : BPF_CORE_READ(task, cgroups, dfl_cgrp);
}

static __always_inline void describe_cgroups(struct owner *owner, struct task_struct *task)
{
    struct cgroup *cgroup = job_cgroup(task);
    __u64 used = 0;

    for (int level = 0; level < CGROUP_LEVELS && cgroup; level++) {
        barrier_var(used);
        if (used > OWNER_CGROUPS_SIZE - CGROUP_NAME_SIZE)
            break;

        const long size = bpf_probe_read_kernel_str(owner->cgroups + used, CGROUP_NAME_SIZE,
                                                    BPF_CORE_READ(cgroup, kn, name));

        if (size <= 0)
            break;
        used += size;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
}

static __always_inline void describe(struct task_struct *task, __u64 id, bool is_current)
{
    struct owner owner = {
        .id = id,
        .pid = task->tgid,
        .uid = task->cred->uid.val,
        .login_uid = bpf_core_field_exists(task->loginuid) ? task->loginuid.val : UID_NONE,
    };

    bpf_probe_read_kernel_str(owner.program, sizeof owner.program,
                              task->mm->exe_file->f_path.dentry->d_name.name);
    describe_arguments(&owner, task, is_current);
    describe_cgroups(&owner, task);
    bpf_map_update_elem(&recent_owners, &owner.id, &owner, BPF_NOEXIST);
}

/* A function of its own, so that the description's stack is not added to book()'s. */
static __noinline int describe_current(__u64 id)
{
    describe(bpf_get_current_task_btf(), id, true);
    return 0;
}

static __always_inline const struct owner *find_owner(struct task_struct *task, __u64 id,
                                                      bool is_current)
{
    const struct owner *owner = bpf_map_lookup_elem(&recent_owners, &id);

    if (owner)
        return owner;
    if (is_current)
        describe_current(id);
    else
        describe(task, id, false);
    owner = bpf_map_lookup_elem(&recent_owners, &id);
    if (!owner)
        count_loss();
    return owner;
}

/* The running process. A kernel thread works for somebody else, so there the owner stays. */
static __always_inline const struct owner *current_owner(const struct socket_state *state)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 id = owner_id(task);

    if (id == state->owner.id || task->flags & PF_KTHREAD)
        return &state->owner;

    const struct owner *owner = find_owner(task, id, true);

    return owner ? owner : &state->owner;
}

static __always_inline void hand_over(struct socket_state *state, const struct owner *owner,
                                      enum evidence evidence)
{
    if (owner->id != state->owner.id) {
        bpf_probe_read_kernel(&state->owner, sizeof state->owner, owner);
        state->booked_jiffy = 0;
    }
    state->evidence = evidence;
}

/* For a socket that no process stands behind. `uid` is UID_NONE for the kernel's own. */
static __always_inline void hand_over_to_uid(struct socket_state *state, __u32 uid)
{
    __builtin_memset(&state->owner, 0, sizeof state->owner);
    state->owner.id = state->owner.uid = uid;
    state->owner.login_uid = UID_NONE;
    state->evidence = uid == UID_NONE ? EVIDENCE_KERNEL : EVIDENCE_UID;
}
