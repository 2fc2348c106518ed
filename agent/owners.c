#include "agent/owners.h"

#include <stdlib.h>

#include "agent/labels.h"
#include "common/memory.h"
#include "common/timestamp.h"

/* For all of an interval's users together: the kernel's tables fill meanwhile. */
#define NSS_PATIENCE_NS (250 * NS_PER_MS)

struct named_owner {
    uint64_t id; /* first, for compare_ids() */
    uint32_t pid, uid;
    name_id user, program, script, job, parent, pod_namespace, pod;
};

struct owners {
    struct names *names;
    struct named_owner *items;
    size_t count, capacity;
};

struct owners *owners_new(void)
{
    struct owners *owners = memory_alloc(1, sizeof *owners);

    owners->names = names_new();
    return owners;
}

void owners_free(struct owners *owners)
{
    if (!owners)
        return;
    names_free(owners->names);
    free(owners->items);
    free(owners);
}

void owners_add(struct owners *owners, const struct owner *owner)
{
    struct names *names = owners->names;
    struct named_owner named = {.id = owner->id, .pid = owner->pid, .uid = owner->uid};
    char label[LABEL_SIZE];

    if (owner->uid == UID_NONE) {
        named.user = named.program = names_add(names, "kernel");
    } else {
        const size_t arguments_size = MIN_OF(owner->arguments_size, sizeof owner->arguments);

        /* "root" tells nobody whom to call; the person behind sudo does. */
        if (owner->uid == 0 && owner->login_uid != UID_NONE)
            named.uid = owner->login_uid;
        named.program =
            names_add_sized(names, owner->program, strnlen(owner->program, sizeof owner->program));
        named.parent =
            names_add_sized(names, owner->parent, strnlen(owner->parent, sizeof owner->parent));
        if (named.program)
            named.script = names_add(names, label_script(names_text(names, named.program),
                                                         owner->arguments, arguments_size, label));
        named.job = names_add(names, label_job(owner->cgroups, sizeof owner->cgroups, label));
    }
    owners->items =
        memory_reserve(owners->items, &owners->capacity, owners->count + 1, sizeof named);
    owners->items[owners->count++] = named;
}

static int compare_ids(const void *a, const void *b)
{
    const uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

    return (first > second) - (first < second);
}

static void complete_job(struct named_owner *owner, const struct jobs *jobs, struct names *names)
{
    const struct job *job = jobs_find(jobs, names_text(names, owner->job));

    if (!job)
        return;
    if (*job->numbered)
        owner->job = names_add(names, job->numbered);
    owner->pod_namespace = names_add(names, job->pod_namespace);
    owner->pod = names_add(names, job->pod);
}

void owners_resolve(struct owners *owners, struct users *users, const struct jobs *jobs)
{
    const int64_t deadline_ns = time_monotonic() + NSS_PATIENCE_NS;
    char name[USER_NAME_SIZE];

    for (size_t i = 0; i < owners->count; i++) {
        struct named_owner *owner = &owners->items[i];

        if (!owner->user)
            owner->user =
                names_add(owners->names, users_name(users, owner->uid, deadline_ns, name));
        complete_job(owner, jobs, owners->names);
    }
    if (owners->count)
        qsort(owners->items, owners->count, sizeof *owners->items, compare_ids);
}

static const struct named_owner *find(const struct owners *owners, uint64_t id)
{
    return owners->count
               ? bsearch(&id, owners->items, owners->count, sizeof *owners->items, compare_ids)
               : NULL;
}

void owners_copy(struct owners *to, const struct owners *from, uint64_t id)
{
    if (!find(from, id))
        return;

    struct named_owner copy = *find(from, id);
    name_id *const labels[] = {&copy.user,   &copy.program,       &copy.script, &copy.job,
                               &copy.parent, &copy.pod_namespace, &copy.pod};

    for (size_t i = 0; i < COUNT_OF(labels); i++)
        *labels[i] = names_add(to->names, names_text(from->names, *labels[i]));
    to->items = memory_reserve(to->items, &to->capacity, to->count + 1, sizeof copy);
    to->items[to->count++] = copy;
}

bool owners_describe(const struct owners *owners, uint64_t id, struct socket_record *record)
{
    const struct named_owner *owner = find(owners, id);

    if (!owner)
        return false;
    record->user = owner->user;
    record->program = owner->program;
    record->script = owner->script;
    record->job = owner->job;
    record->parent = owner->parent;
    record->pod_namespace = owner->pod_namespace;
    record->pod = owner->pod;
    record->pid = owner->pid;
    if (owner->uid != UID_NONE) {
        record->uid = owner->uid;
        record->flags |= SOCKET_HAS_UID;
    }
    return true;
}

struct names *owners_names(const struct owners *owners)
{
    return owners->names;
}
