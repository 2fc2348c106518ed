#include "agent/jobs.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/map.h"
#include "common/memory.h"
#include "common/timestamp.h"

/* A job's closed connections can outlive it by minutes. */
#define REMEMBERED_NS (20 * NS_PER_MINUTE)

#define NO_JOBS MAP_OF(struct job, label)

struct jobs {
    const char *pod_logs;
    char *steps_pattern;
    struct map known;
    bool has_warned;
};

struct jobs *jobs_new(const char *pod_logs, const char *cgroup_root)
{
    struct jobs *jobs = memory_alloc(1, sizeof *jobs);

    jobs->pod_logs = pod_logs;
    jobs->steps_pattern = memory_printf(
        "%s/{,*/}*slurmstepd.scope/s[0-9A-Z]*/step_*/slurm/cgroup.procs", cgroup_root);
    jobs->known = NO_JOBS;
    return jobs;
}

void jobs_free(struct jobs *jobs)
{
    if (!jobs)
        return;
    map_release(&jobs->known);
    free(jobs->steps_pattern);
    free(jobs);
}

static struct job *note_job(struct jobs *jobs, const char *system, const char *id)
{
    char label[LABEL_SIZE] = "";

    snprintf(label, sizeof label, "%s:%s", system, id);

    struct job *job = map_obtain(&jobs->known, label);

    job->seen_ns = time_monotonic();
    return job;
}

/* Each has a folder NAMESPACE_POD_UID, and none of the three may have an underscore. */
static void list_pods(struct jobs *jobs)
{
    DIR *folder = opendir(jobs->pod_logs);
    char pod_namespace[POD_NAMESPACE_SIZE], pod[POD_NAME_SIZE], uid[65], more;

    if (!folder) {
        if (errno != ENOENT && !jobs->has_warned) {
            log_warning("cannot list %s (%m), so pods have only a UID", jobs->pod_logs);
            jobs->has_warned = true;
        }
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (sscanf(entry->d_name, "%63[^_]_%253[^_]_%64[^_]%c", pod_namespace, pod, uid, &more) !=
            3)
            continue;

        struct job *job = note_job(jobs, "k8s", uid);

        snprintf(job->pod_namespace, sizeof job->pod_namespace, "%s", pod_namespace);
        snprintf(job->pod, sizeof job->pod, "%s", pod);
    }
    closedir(folder);
}

/* A step's daemon is root's, and calls itself "slurmstepd: [88123.batch]". */
static void read_title(struct job *job, const char *pid)
{
    char *path = memory_printf("/proc/%s/cmdline", pid);
    FILE *in = fopen(path, "re");
    char number[21], dot;

    free(path);
    if (!in)
        return;
    if (fscanf(in, "slurmstepd: [%20[0-9]%c", number, &dot) == 2 && dot == '.')
        snprintf(job->numbered, sizeof job->numbered, "slurm:%s", number);
    fclose(in);
}

static void number_job(struct job *job, const char *processes_path)
{
    FILE *in = fopen(processes_path, "re");
    char pid[11];

    if (!in)
        return;
    while (!*job->numbered && fscanf(in, " %10[0-9]", pid) == 1)
        read_title(job, pid);
    fclose(in);
}

static void list_slurm_jobs(struct jobs *jobs)
{
    static const char scope[] = "slurmstepd.scope/";
    glob_t steps = {0};

    glob(jobs->steps_pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &steps);
    for (size_t i = 0; i < steps.gl_pathc; i++) {
        char id[15];

        snprintf(id, sizeof id, "%s", strstr(steps.gl_pathv[i], scope) + strlen(scope));

        struct job *job = note_job(jobs, "slurm", id);

        if (!*job->numbered)
            number_job(job, steps.gl_pathv[i]);
    }
    globfree(&steps);
}

void jobs_refresh(struct jobs *jobs)
{
    struct map kept = NO_JOBS;

    for (size_t i = 0; i < jobs->known.count; i++) {
        const struct job *job = map_item(&jobs->known, i);

        if (time_monotonic() - job->seen_ns < REMEMBERED_NS)
            *(struct job *)map_obtain(&kept, job->label) = *job;
    }
    map_release(&jobs->known);
    jobs->known = kept;
    list_pods(jobs);
    list_slurm_jobs(jobs);
}

const struct job *jobs_find(const struct jobs *jobs, const char *label)
{
    char key[LABEL_SIZE] = "";

    if (!jobs || !label)
        return NULL;
    snprintf(key, sizeof key, "%s", label);
    return map_find(&jobs->known, key);
}
