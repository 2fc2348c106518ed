/*
 * For LD_PRELOAD: kills one program just before its Nth step, where KILLED_AT_STEP gives N. A step
 * is a call whose effect outlasts the program: a sync, a rename, a removal, or a message to a
 * client or a server. Counting these, and not time, spreads kills over the work on a machine of any
 * speed.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>

static atomic_long steps_left;

__attribute__((constructor)) static void read_step(void)
{
    const char *step = getenv("KILLED_AT_STEP");

    if (!step)
        abort();
    steps_left = strtol(step, NULL, 10);
}

static void *take_step(const char *function)
{
    if (--steps_left == 0)
        raise(SIGKILL);
    return dlsym(RTLD_NEXT, function);
}

/* The label gives the symbol its name, so that glibc's own declaration cannot conflict. */
#define STEP(type, name, parameters, arguments)                    \
    type counted_##name parameters __asm__(#name);                 \
    type counted_##name parameters                                 \
    {                                                              \
        __typeof__(counted_##name) *const next = take_step(#name); \
                                                                   \
        return next arguments;                                     \
    }

STEP(int, fsync, (int fd), (fd))
STEP(int, fdatasync, (int fd), (fd))
STEP(int, unlink, (const char *path), (path))
STEP(int, unlinkat, (int folder, const char *path, int flags), (folder, path, flags))
STEP(int, rename, (const char *from, const char *to), (from, to))
STEP(int, renameat, (int from_folder, const char *from, int to_folder, const char *to),
     (from_folder, from, to_folder, to))
STEP(int, renameat2,
     (int from_folder, const char *from, int to_folder, const char *to, unsigned flags),
     (from_folder, from, to_folder, to, flags))
STEP(long, send, (int fd, const void *data, size_t size, int flags), (fd, data, size, flags))
STEP(long, sendmsg, (int fd, const void *message, int flags), (fd, message, flags))
