#include "agent/tracer.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

/* The analyzer takes it that no library function frees, and so finds a leak in the skeleton. */
#ifdef __clang_analyzer__
#include <bpf/libbpf.h>
#define bpf_object__destroy_skeleton free
#endif

#include "agent/agent.skel.h"
#include "agent/site_table.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/preflight.h"

enum {
    ACTIVITIES_PER_OWNER = 8,
    OWNER_TABLE_MIN = 64,
    DRAIN_AT_ONE_IN = 4, /* leaves room for what comes while we write a batch */
    DRAIN_CHUNK = 512,
};

struct tracer {
    struct agent_bpf *bpf;
    struct hooks *hooks;
    bool nfs_tried;
    struct site_version sites, next_sites;
    uint32_t activities_max, owners_max;
};

bool tracer_is_allowed(void)
{
    return process_has_capability(CAP_SYS_ADMIN) ||
           (process_has_capability(CAP_BPF) && process_has_capability(CAP_PERFMON) &&
            process_has_capability(CAP_NET_ADMIN));
}

static int check_privileges(struct error *err)
{
    if (tracer_is_allowed())
        return 0;
    return error_set(err, "not allowed to load eBPF programs; run as root, or with CAP_BPF, "
                          "CAP_PERFMON and CAP_NET_ADMIN");
}

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
    PRINTF_LIKE(2, 0);

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

/* The coarse clock moves once in each tick of the kernel's. */
static uint64_t jiffy_ns(void)
{
    struct timespec step = {0};

    clock_getres(CLOCK_MONOTONIC_COARSE, &step);
    return (uint64_t)step.tv_nsec;
}

static int open_programs(struct tracer *tracer, const struct tracer_settings *settings,
                         struct error *err)
{
    agent_bpf__destroy(tracer->bpf);

    struct agent_bpf *bpf = tracer->bpf = agent_bpf__open();

    if (!bpf)
        return error_set(err, "cannot open the built-in eBPF programs: %m");
    bpf->rodata->interval_ns = (uint64_t)settings->interval_ns;
    bpf->rodata->jiffy_ns = jiffy_ns();
    bpf->rodata->confining_cgroup_id = settings->cgroup->id;
    bpf->rodata->activities_max = tracer->activities_max;
    bpf->rodata->owners_max = tracer->owners_max;
    if (getrandom(&bpf->rodata->same_site_seed, sizeof bpf->rodata->same_site_seed, 0) < 0)
        return error_set(err, "cannot get random bytes: %m");
    bpf->bss->wall_offset_ns = (uint64_t)settings->wall_offset_ns;
    bpf_map__set_max_entries(bpf->maps.sites, SITE_TABLE_ENTRIES_MAX);
    bpf_map__set_max_entries(bpf->maps.activities_0, tracer->activities_max);
    bpf_map__set_max_entries(bpf->maps.activities_1, tracer->activities_max);
    bpf_map__set_max_entries(bpf->maps.owners_0, tracer->owners_max);
    bpf_map__set_max_entries(bpf->maps.owners_1, tracer->owners_max);
    return 0;
}

static const char *load_advice(int cause)
{
    switch (cause) {
    case EPERM:
        return "run as root on the host itself: a container, a seccomp filter or kernel lockdown "
               "can forbid eBPF";
    case ENOMEM:
    case E2BIG:
        return "lower --table-size, or raise the memory limit";
    default:
        return "the agent needs Linux 5.10 or later with CONFIG_CGROUP_BPF and CONFIG_BPF_EVENTS; "
               "--verbose shows the kernel's reason";
    }
}

/* All at once is quickest. Failing that, the required ones, and then each of the rest. */
static int load_programs(struct tracer *tracer, const struct tracer_settings *settings,
                         struct error *err)
{
    if (hooks_survey(tracer->hooks, HOOKS_SOCKETS, err) || open_programs(tracer, settings, err))
        return -1;
    hooks_choose(tracer->hooks, tracer->bpf->obj, true);
    if (agent_bpf__load(tracer->bpf) == 0)
        return 0;
    if (open_programs(tracer, settings, err))
        return -1;
    hooks_choose(tracer->hooks, tracer->bpf->obj, false);
    if (agent_bpf__load(tracer->bpf))
        return error_set(err, "the kernel refused the eBPF programs: %m; %s", load_advice(errno));
    hooks_load_each(tracer->hooks, tracer->bpf->obj);
    return 0;
}

static int sites_fd(const struct tracer *tracer)
{
    return bpf_map__fd(tracer->bpf->maps.sites);
}

/* A module cannot be hooked until it has finished starting. A built-in one has no such state. */
static bool kernel_has_nfs(void)
{
    if (access("/proc/net/rpc", F_OK))
        return false;

    FILE *state = fopen("/sys/module/sunrpc/initstate", "re");

    if (!state)
        return true;

    char word[sizeof "live"];
    const bool is_live = fgets(word, sizeof word, state) && strcmp(word, "live") == 0;

    fclose(state);
    return is_live;
}

static int watch_nfs(struct tracer *tracer, struct error *err)
{
    if (hooks_survey(tracer->hooks, HOOKS_NFS, err))
        return -1;
    if (!hooks_load_each(tracer->hooks, tracer->bpf->obj))
        return error_set(err, "the kernel refused the eBPF programs for NFS, which take "
                              "CAP_SYS_ADMIN and the sunrpc module's BTF");
    return hooks_attach(tracer->hooks, HOOKS_NFS, -1, err);
}

void tracer_follow_nfs(struct tracer *tracer)
{
    struct error err;

    if (tracer->nfs_tried || !kernel_has_nfs())
        return;
    tracer->nfs_tried = true;
    if (watch_nfs(tracer, &err) == 0)
        log_info("NFS is loaded: watching its calls");
    else
        log_warning("%s, so NFS traffic goes to the user `kernel`", err.message);
}

static struct tracer *tracer_load(const struct tracer_settings *settings, struct error *err)
{
    struct tracer *tracer = memory_alloc(1, sizeof *tracer);
    size_t image_size;
    const void *image = agent_bpf__elf_bytes(&image_size);

    tracer->hooks = hooks_new(image, image_size);
    tracer->sites = tracer->next_sites = (struct site_version){settings->config, 0};
    tracer->activities_max = settings->table_size;
    tracer->owners_max = MAX_OF(settings->table_size / ACTIVITIES_PER_OWNER, OWNER_TABLE_MIN);
    libbpf_set_print(settings->verbose ? print_libbpf : NULL);
    if (!check_privileges(err) && !load_programs(tracer, settings, err) &&
        !site_table_add(sites_fd(tracer), tracer->sites, err))
        return tracer;
    tracer_stop(tracer);
    return NULL;
}

int tracer_try(const struct tracer_settings *settings, lacking_hook_visitor *visit, void *context,
               struct error *err)
{
    struct tracer *tracer = tracer_load(settings, err);

    if (!tracer)
        return -1;
    hooks_visit_lacking(tracer->hooks, HOOKS_SOCKETS, visit, context);
    tracer_stop(tracer);
    return 0;
}

struct tracer *tracer_start(const struct tracer_settings *settings, struct error *err)
{
    struct tracer *tracer = tracer_load(settings, err);

    if (!tracer)
        return NULL;
    if (hooks_attach(tracer->hooks, HOOKS_SOCKETS, settings->cgroup->fd, err)) {
        tracer_stop(tracer);
        return NULL;
    }
    tracer_follow_nfs(tracer);
    return tracer;
}

void tracer_stop(struct tracer *tracer)
{
    if (!tracer)
        return;
    hooks_free(tracer->hooks);
    agent_bpf__destroy(tracer->bpf);
    free(tracer);
}

bool tracer_is_filling(const struct tracer *tracer)
{
    const struct agent_bpf__bss *shared = tracer->bpf->bss;
    const uint32_t set = shared->generation;

    return __atomic_load_n(&shared->activity_count[set], __ATOMIC_RELAXED) >
               tracer->activities_max / DRAIN_AT_ONE_IN ||
           __atomic_load_n(&shared->owner_count[set], __ATOMIC_RELAXED) >
               tracer->owners_max / DRAIN_AT_ONE_IN;
}

typedef void entry_visitor(const struct tracer_visitor *visitor, const void *key,
                           const void *value);

static void visit_owner(const struct tracer_visitor *visitor, const void *key, const void *value)
{
    visitor->owner(visitor->context, key, value);
}

static void visit_activity(const struct tracer_visitor *visitor, const void *key, const void *value)
{
    visitor->activity(visitor->context, key, value);
}

static int drain_table(const struct bpf_map *table, entry_visitor *visit,
                       const struct tracer_visitor *visitor, struct error *err)
{
    const size_t key_size = bpf_map__key_size(table), value_size = bpf_map__value_size(table);
    char *keys = memory_alloc(DRAIN_CHUNK, key_size);
    char *values = memory_alloc(DRAIN_CHUNK, value_size);
    uint32_t position = 0;
    int result = 0;

    while (result == 0) {
        uint32_t count = DRAIN_CHUNK;

        result = bpf_map_lookup_and_delete_batch(bpf_map__fd(table), &position, &position, keys,
                                                 values, &count, NULL);
        if (result && result != -ENOENT) {
            error_format(err, "cannot read the eBPF table %s: %m", bpf_map__name(table));
            break;
        }
        for (size_t i = 0; i < count; i++)
            visit(visitor, keys + i * key_size, values + i * value_size);
    }
    free(keys);
    free(values);
    return result == -ENOENT ? 0 : -1;
}

/* An update of a map of maps waits for them to end, even if it changes nothing. */
static int await_running_programs(struct tracer *tracer, struct error *err)
{
    const int table_fd = bpf_map__fd(tracer->bpf->maps.activities_0);
    const uint32_t set = 0;

    if (bpf_map_update_elem(bpf_map__fd(tracer->bpf->maps.activities), &set, &table_fd, BPF_ANY))
        return error_set(err, "cannot swap the eBPF tables: %m");
    return 0;
}

int tracer_drain(struct tracer *tracer, const struct tracer_visitor *visitor, struct error *err)
{
    struct agent_bpf *bpf = tracer->bpf;
    const uint32_t set = bpf->bss->generation;
    const struct bpf_map *activities = set ? bpf->maps.activities_1 : bpf->maps.activities_0;
    const struct bpf_map *owners = set ? bpf->maps.owners_1 : bpf->maps.owners_0;

    __atomic_store_n(&bpf->bss->generation, !set, __ATOMIC_SEQ_CST);
    if (await_running_programs(tracer, err))
        return -1;
    if (bpf->bss->owner_count[set] && (drain_table(owners, visit_owner, visitor, err) ||
                                       drain_table(activities, visit_activity, visitor, err)))
        return -1;
    bpf->bss->activity_count[set] = bpf->bss->owner_count[set] = 0;
    memset(bpf->bss->activities_held[set], 0, sizeof bpf->bss->activities_held[set]);
    memset(bpf->bss->owners_held[set], 0, sizeof bpf->bss->owners_held[set]);
    return 0;
}

int tracer_prepare_sites(struct tracer *tracer, const struct config *config, struct error *err)
{
    const struct site_version next = {config, tracer->next_sites.number + 1};

    if (site_table_add(sites_fd(tracer), next, err))
        return -1;
    if (tracer->next_sites.number != tracer->sites.number)
        site_table_remove(sites_fd(tracer), tracer->next_sites);
    tracer->next_sites = next;
    return 0;
}

int tracer_switch_sites(struct tracer *tracer, struct error *err)
{
    struct agent_bpf__bss *shared = tracer->bpf->bss;

    __atomic_store_n(&shared->sites_version, tracer->next_sites.number, __ATOMIC_SEQ_CST);
    /* At once, and again for what programs that were running put there by the old sites. */
    memset(shared->same_site_pairs, 0, sizeof shared->same_site_pairs);
    if (await_running_programs(tracer, err))
        return -1;
    memset(shared->same_site_pairs, 0, sizeof shared->same_site_pairs);
    site_table_remove(sites_fd(tracer), tracer->sites);
    tracer->sites = tracer->next_sites;
    return 0;
}

uint64_t tracer_take_lost(struct tracer *tracer, uint64_t interval)
{
    return __atomic_exchange_n(&tracer->bpf->bss->lost[interval % LOSS_SLOTS], 0, __ATOMIC_RELAXED);
}

void tracer_set_wall_offset(struct tracer *tracer, int64_t wall_offset_ns)
{
    tracer->bpf->bss->wall_offset_ns = (uint64_t)wall_offset_ns;
}
