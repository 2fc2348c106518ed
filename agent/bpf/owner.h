/* Who a task is. Telling two apart takes a few loads; the names are read once for each. */
#pragma once

#include "agent/bpf/maps.h"

enum { CGROUP_NAME_SIZE = 72, CGROUP_LEVELS = 5 };

/* Only a program that may sleep can read another task's memory. */
enum reach { REACH_NO_MEMORY, REACH_OWN_MEMORY, REACH_OTHERS_MEMORY };

/*
 * From Linux 5.15, which also brought this helper, a cgroup's program can have the running task as
 * a typed pointer, and load through it without a call.
 */
#define TASKS_ARE_TYPED bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs)

#define TASK_LOAD(place)                                                                    \
    ({                                                                                      \
        typeof(place) *from = &(place), copy;                                               \
                                                                                            \
        TASKS_ARE_TYPED ? *from : (bpf_probe_read_kernel(&copy, sizeof *from, from), copy); \
    })

static __always_inline struct task_struct *current_task(void)
{
    return TASKS_ARE_TYPED ? bpf_get_current_task_btf() : (void *)bpf_get_current_task();
}

static __always_inline bool is_kernel_thread(struct task_struct *task)
{
    return TASK_LOAD(task->flags) & PF_KTHREAD;
}

/* A task's place under one cgroup controller. A kernel may be built without it. */
#define CONTROLLER_STATE(cgroups, id)                                                   \
    (bpf_core_enum_value_exists(enum cgroup_subsys_id, id)                              \
         ? TASK_LOAD((cgroups)->subsys[bpf_core_enum_value(enum cgroup_subsys_id, id)]) \
         : NULL)

static __always_inline __u64 serial_of(struct cgroup_subsys_state *state)
{
    return state ? TASK_LOAD(state->serial_nr) : 0;
}

static __always_inline __u64 owner_id(struct task_struct *task)
{
    struct cred *cred = (struct cred *)TASK_LOAD(task->cred);
    struct task_struct *leader = TASK_LOAD(task->group_leader);
    struct css_set *cgroups = TASK_LOAD(task->cgroups);
    struct cgroup *cgroup = TASK_LOAD(cgroups->dfl_cgrp);
    struct kernfs_node *node = TASK_LOAD(cgroup->kn);
    __u64 hash = hash_step((__u64)TASK_LOAD(task->tgid) << 32 | TASK_LOAD(cred->uid.val), 0);

    hash = hash_step(hash, TASK_LOAD(leader->start_time));
    hash = hash_step(hash, TASK_LOAD(leader->self_exec_id));
    hash = hash_step(hash, serial_of(CONTROLLER_STATE(cgroups, freezer_cgrp_id)) << 32 ^
                               serial_of(CONTROLLER_STATE(cgroups, cpuset_cgrp_id)));
    return hash_step(hash, TASK_LOAD(node->id));
}

static __always_inline long read_task_memory(void *to, __u32 size, unsigned long from,
                                             struct task_struct *task, enum reach reach)
{
    return reach == REACH_OWN_MEMORY ? bpf_probe_read_user(to, size, (void *)from)
                                     : bpf_copy_from_user_task(to, size, (void *)from, task, 0);
}

/* Reads from `start` up to `end`: the environment lies right behind the arguments. */
static __always_inline __u32 read_arguments(struct owner *owner, unsigned long start,
                                            unsigned long end, struct task_struct *task,
                                            enum reach reach)
{
    __u64 size = start < end ? end - start : 0;

    barrier_var(size);
    if (size > OWNER_ARGUMENTS_SIZE)
        size = OWNER_ARGUMENTS_SIZE;
    return read_task_memory(owner->arguments, size, start, task, reach) ? 0 : size;
}

static __always_inline void describe_arguments(struct owner *owner, struct task_struct *task,
                                               enum reach reach)
{
    const unsigned long start = BPF_CORE_READ(task, mm, arg_start),
                        end = BPF_CORE_READ(task, mm, arg_end);

    /* argv[0] is often a long path, so measure it and read again from behind it. */
    read_arguments(owner, start, end, task, reach);

    const long skip =
        bpf_probe_read_kernel_str(owner->cgroups, OWNER_ARGUMENTS_SIZE, owner->arguments);

    __builtin_memset(owner->cgroups, 0, OWNER_ARGUMENTS_SIZE);
    if (skip > 0 && skip < OWNER_ARGUMENTS_SIZE)
        owner->arguments_size = read_arguments(owner, start + skip, end, task, reach);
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
    struct css_set *cgroups = TASK_LOAD(task->cgroups);
    struct cgroup *cgroup = v1_cgroup(CONTROLLER_STATE(cgroups, freezer_cgrp_id));

    if (!cgroup)
        cgroup = v1_cgroup(CONTROLLER_STATE(cgroups, cpuset_cgrp_id));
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

static __always_inline void read_program(char name[OWNER_PROGRAM_SIZE], struct task_struct *task)
{
    bpf_probe_read_kernel_str(name, OWNER_PROGRAM_SIZE,
                              BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
}

/* An owner is too large for a program's stack, so each running thread writes it here first. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 512);
    __type(key, __u64);
    __type(value, struct owner);
} drafts SEC(".maps");

static __always_inline struct owner *draft_begin(__u64 id, __u32 uid)
{
    static const struct owner blank = {.login_uid = UID_NONE};
    const __u64 key = (__u64)bpf_get_current_task();
    struct owner *draft = bpf_map_update_elem(&drafts, &key, &blank, BPF_NOEXIST)
                              ? NULL
                              : bpf_map_lookup_elem(&drafts, &key);

    if (draft) {
        draft->id = id;
        draft->uid = uid;
    }
    return draft;
}

static __always_inline void draft_finish(const struct owner *draft)
{
    const __u64 key = (__u64)bpf_get_current_task();

    bpf_map_update_elem(&recent_owners, &draft->id, draft, BPF_NOEXIST);
    bpf_map_delete_elem(&drafts, &key);
}

static __always_inline void describe(struct task_struct *task, __u64 id, enum reach reach)
{
    struct owner *owner = draft_begin(id, BPF_CORE_READ(task, cred, uid.val));

    if (!owner)
        return;
    owner->pid = BPF_CORE_READ(task, tgid);
    if (bpf_core_field_exists(task->loginuid))
        owner->login_uid = BPF_CORE_READ(task, loginuid.val);
    read_program(owner->program, task);
    read_program(owner->parent, BPF_CORE_READ(task, real_parent));
    if (reach != REACH_NO_MEMORY)
        describe_arguments(owner, task, reach);
    describe_cgroups(owner, task);
    draft_finish(owner);
}

/* A function of its own, so that each hook has one copy of it. */
static __noinline int describe_current(__u64 id)
{
    describe(current_task(), id, REACH_OWN_MEMORY);
    return 0;
}

static __always_inline const struct owner *find_owner(struct task_struct *task, __u64 id,
                                                      enum reach reach)
{
    const struct owner *owner = bpf_map_lookup_elem(&recent_owners, &id);

    if (owner)
        return owner;
    if (reach == REACH_OWN_MEMORY)
        describe_current(id);
    else
        describe(task, id, reach);
    owner = bpf_map_lookup_elem(&recent_owners, &id);
    if (!owner)
        count_loss();
    return owner;
}

/* The running process. A kernel thread works for somebody else, so there the owner stays. */
static __always_inline const struct owner *current_owner(const struct socket_state *state)
{
    struct task_struct *task = current_task();
    const __u64 id = owner_id(task);

    if (id == state->owner.id || is_kernel_thread(task))
        return &state->owner;

    const struct owner *owner = find_owner(task, id, REACH_OWN_MEMORY);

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
