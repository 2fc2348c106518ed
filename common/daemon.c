#include "common/daemon.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "common/log.h"
#include "common/timestamp.h"

/* A futex, because a signal handler may wake one, and every sleeping thread hears it. */
static atomic_int stopping;

void daemon_stop(void)
{
    const int saved_errno = errno;

    atomic_store(&stopping, 1);
    syscall(SYS_futex, &stopping, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    errno = saved_errno;
}

static void on_signal(int number)
{
    (void)number;
    daemon_stop();
}

void daemon_catch_signals(void)
{
    const struct sigaction stop = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    const struct sigaction ignore = {.sa_handler = SIG_IGN};

    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGPIPE, &ignore, NULL);
}

bool daemon_stopping(void)
{
    return atomic_load_explicit(&stopping, memory_order_relaxed);
}

bool daemon_sleep(int64_t duration_ns)
{
    const int64_t end_ns = time_monotonic() + duration_ns;

    for (int64_t left_ns = duration_ns; left_ns > 0 && !daemon_stopping();
         left_ns = end_ns - time_monotonic()) {
        const struct timespec timeout = {left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND};

        syscall(SYS_futex, &stopping, FUTEX_WAIT_PRIVATE, 0, &timeout, NULL, 0);
    }
    return !daemon_stopping();
}

void daemon_ready(const char *format, ...)
{
    char message[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    log_info("ready: %s", message);
}
