/*
 * For LD_PRELOAD: steps one program's wall clock, and nobody else's. The file that STEPPED_CLOCK
 * names holds the offset, as 64 bits of seconds, and may be changed in place at any time.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const _Atomic int64_t *offset_s;

__attribute__((constructor)) static void map_offset(void)
{
    const char *path = getenv("STEPPED_CLOCK");
    const int fd = path ? open(path, O_RDONLY) : -1;

    offset_s = mmap(NULL, sizeof *offset_s, PROT_READ, MAP_SHARED, fd, 0);
    if (offset_s == MAP_FAILED)
        abort();
    close(fd);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    const int result = (int)syscall(SYS_clock_gettime, clock, time);

    if (result == 0 && clock == CLOCK_REALTIME && offset_s)
        time->tv_sec += *offset_s;
    return result;
}
