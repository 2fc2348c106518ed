#include "agent/cgroup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/memory.h"

/* Beside cgroup v1 it is not at /sys/fs/cgroup. */
static char *find_mount(void)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    char *path = NULL;

    if (!mounts)
        return NULL;
    for (const struct mntent *mount; !path && (mount = getmntent(mounts));)
        if (strcmp(mount->mnt_type, "cgroup2") == 0)
            path = memory_strdup(mount->mnt_dir);
    endmntent(mounts);
    return path;
}

static int open_folder(struct cgroup *cgroup, struct error *err)
{
    struct statfs filesystem;
    struct stat folder;

    cgroup->fd = open(cgroup->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cgroup->fd < 0 || fstatfs(cgroup->fd, &filesystem) || fstat(cgroup->fd, &folder))
        return error_set(err, "cannot open the cgroup %s: %m", cgroup->path);
    if (filesystem.f_type != CGROUP2_SUPER_MAGIC)
        return error_set(err, "%s is not a cgroup v2 folder", cgroup->path);
    cgroup->id = folder.st_ino;
    return 0;
}

int cgroup_open(struct cgroup *cgroup, const char *path, struct error *err)
{
    *cgroup = (struct cgroup){.path = path ? memory_strdup(path) : find_mount(), .fd = -1};
    if (!cgroup->path)
        return error_set(err, "no cgroup v2 hierarchy is mounted; mount one with `mount -t cgroup2 "
                              "none DIR`, and enter a namespace with nsenter, since `ip netns "
                              "exec` hides it");
    if (open_folder(cgroup, err)) {
        const struct error cause = *err;

        cgroup_close(cgroup);
        return error_set(err,
                         "%s; --cgroup takes a folder under the mount that `findmnt -t "
                         "cgroup2` shows",
                         cause.message);
    }
    if (!path)
        cgroup->id = 0;
    return 0;
}

void cgroup_close(struct cgroup *cgroup)
{
    if (cgroup->fd >= 0)
        close(cgroup->fd);
    free(cgroup->path);
    *cgroup = (struct cgroup){.fd = -1};
}
