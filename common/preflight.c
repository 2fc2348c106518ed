#include "common/preflight.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/timex.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/text.h"
#include "common/units.h"

enum { FREE_BYTES_MIN = 1 << 20, FREE_BYTES_ADVISED = 1 << 30 };

static void write_line(struct preflight *preflight, const char *verdict, const char *subject,
                       const char *format, va_list arguments) PRINTF_LIKE(4, 0);

static void write_line(struct preflight *preflight, const char *verdict, const char *subject,
                       const char *format, va_list arguments)
{
    struct error line;

    vsnprintf(line.message, sizeof line.message, format, arguments);

    char *printable = text_printable(line.message);
    fprintf(preflight->out, "%-8s %-14s %s\n", verdict, subject, printable);
    free(printable);
}

void preflight_note(struct preflight *preflight, enum verdict verdict, const char *subject,
                    const char *format, ...)
{
    static const char *const words[] = {"ok", "warning", "MISSING"};
    va_list arguments;

    preflight->counts[verdict]++;
    va_start(arguments, format);
    write_line(preflight, words[verdict], subject, format, arguments);
    va_end(arguments);
}

void preflight_fix(struct preflight *preflight, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(preflight, "", "          fix:", format, arguments);
    va_end(arguments);
}

void preflight_check_config(struct preflight *preflight, const struct config *config)
{
    if (config->site_map) {
        preflight_note(preflight, VERDICT_OK, "configuration", "%s", config->path);
        return;
    }
    preflight_note(preflight, VERDICT_WARNING, "configuration",
                   "no sites are known, so traffic within a site is recorded too");
    preflight_fix(preflight, "give --config FILE, with a [site NAME] for each site");
}

static void check_room(struct preflight *preflight, const char *existing)
{
    struct statvfs disk;
    char size[UNIT_TEXT_SIZE];

    if (statvfs(existing, &disk) < 0)
        disk.f_bavail = disk.f_frsize = 0;

    const uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    preflight_note(preflight,
                   free_bytes < FREE_BYTES_MIN       ? VERDICT_MISSING
                   : free_bytes < FREE_BYTES_ADVISED ? VERDICT_WARNING
                                                     : VERDICT_OK,
                   "disk", "%s has %s free", existing, bytes_format((double)free_bytes, size));
    if (free_bytes < FREE_BYTES_ADVISED)
        preflight_fix(preflight, "make room (du -xh %s), or give --out a larger disk", existing);
}

void preflight_check_spool(struct preflight *preflight, const char *folder)
{
    char *copy = memory_strdup(folder), *existing = copy;
    struct stat status = {0};

    /* A run makes the folder, within the nearest one that there is. */
    while (stat(existing, &status) < 0 && (errno == ENOENT || errno == ENOTDIR) &&
           strcmp(existing, ".") != 0)
        existing = dirname(existing);
    if (status.st_mode && !S_ISDIR(status.st_mode)) {
        preflight_note(preflight, VERDICT_MISSING, "disk", "%s is not a folder", existing);
        preflight_fix(preflight, "give --out a folder");
    } else if (faccessat(AT_FDCWD, existing, W_OK | X_OK, AT_EACCESS) < 0) {
        const int cause = errno;

        preflight_note(preflight, VERDICT_MISSING, "disk", "cannot write in %s: %m", existing);
        if (cause == EROFS)
            preflight_fix(preflight, "mount -o remount,rw $(findmnt -no TARGET -T %s)", existing);
        else
            preflight_fix(preflight, "install -d -m 750 -o %u %s", geteuid(), folder);
    } else {
        check_room(preflight, existing);
    }
    free(copy);
}

void preflight_check_clock(struct preflight *preflight)
{
    struct timex clock = {0}; /* no mode is set, so this only reads */

    if (adjtimex(&clock) >= 0 && !(clock.status & STA_UNSYNC)) {
        preflight_note(preflight, VERDICT_OK, "clock", "synchronised, to within %ld ms",
                       clock.maxerror / 1000 + 1);
        return;
    }
    preflight_note(preflight, VERDICT_WARNING, "clock",
                   "not synchronised; once it drifts, short connections lose their owners");
    preflight_fix(preflight, "apt install chrony");
}

enum exit_status preflight_finish(const struct preflight *preflight)
{
    const unsigned missing = preflight->counts[VERDICT_MISSING];

    fprintf(preflight->out, "\n%s: %u missing, %u to improve.\n",
            missing ? "It cannot run" : "It can run", missing, preflight->counts[VERDICT_WARNING]);
    return missing ? EXIT_FAILED : EXIT_DONE;
}

bool process_has_capability(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}
