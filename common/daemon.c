#include "common/daemon.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <systemd/sd-daemon.h>
#include <time.h>
#include <unistd.h>

#include "common/config.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/timestamp.h"

/* A futex, because a signal handler may wake one, and every sleeping thread hears it. */
static atomic_int stopping;
static atomic_bool stop_announced, reload_wanted;
static _Atomic int64_t alive_period_ns; /* 0 without a watchdog */
static _Atomic int64_t next_alive_ns;

/* Does nothing outside systemd. */
static void notify(const char *state)
{
    const int saved_errno = errno;
    const int result = sd_notify(0, state);

    if (result < 0)
        log_warning("cannot send %s to systemd: %s", state, strerror(-result));
    errno = saved_errno;
}

void daemon_stop(void)
{
    const int saved_errno = errno;

    atomic_store(&stopping, 1);
    syscall(SYS_futex, &stopping, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    errno = saved_errno;
}

static void on_signal(int number)
{
    if (number == SIGHUP)
        atomic_store(&reload_wanted, true);
    else
        daemon_stop();
}

void daemon_catch_stop_signals(void)
{
    const struct sigaction stop = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    const struct sigaction ignore = {.sa_handler = SIG_IGN};

    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGPIPE, &ignore, NULL);
}

void daemon_catch_signals(void)
{
    const struct sigaction reload = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    uint64_t watchdog_us;

    daemon_catch_stop_signals();
    sigaction(SIGHUP, &reload, NULL);
    if (sd_watchdog_enabled(0, &watchdog_us) > 0)
        alive_period_ns = (int64_t)MIN_OF(watchdog_us, INT64_MAX / 1000) * 1000 / 4;
}

bool daemon_stopping(void)
{
    if (!atomic_load_explicit(&stopping, memory_order_relaxed))
        return false;
    /* Here, because a signal handler may not call sd_notify. */
    if (!atomic_exchange(&stop_announced, true))
        notify("STOPPING=1");
    return true;
}

bool daemon_take_reload(void)
{
    return atomic_exchange(&reload_wanted, false);
}

void daemon_reload_config(const char *path, config_adopter *adopt, void *context)
{
    struct error err;

    if (!config_can_reload(path)) {
        log_warning("there is nothing to reload %s", path ? "from a pipe" : "without --config");
        return;
    }

    struct config *config = config_load(path, &err);

    if (config && adopt(context, config, &err) == 0) {
        log_info("reloaded %s; it applies from the next interval", path);
        return;
    }
    config_free(config);
    log_error("not reloaded, so the old configuration stays: %s", err.message);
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
    notify("READY=1");
}

void daemon_alive(void)
{
    if (!alive_period_ns)
        return;

    const int64_t now_ns = time_monotonic();

    if (now_ns < next_alive_ns)
        return;
    next_alive_ns = now_ns + alive_period_ns;
    notify("WATCHDOG=1");
}
