/* The test stands in for systemd. A stop is for good, so that case comes last. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/daemon.h"
#include "common/timestamp.h"
#include "tests/unit/checks.h"

static int64_t now_ns;
static int systemd;

int64_t fake_monotonic(void) __asm__("__wrap_time_monotonic");
int64_t fake_monotonic(void)
{
    return now_ns;
}

static const char *heard(void)
{
    static char message[256];
    const ssize_t size = recv(systemd, message, sizeof message - 1, MSG_DONTWAIT);

    message[size < 0 ? 0 : size] = '\0';
    return message;
}

static int start(void **state)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char name[64];
    const int length = snprintf(name, sizeof name, "@wanprobe-test-%d", getpid());

    (void)state;
    memcpy(address.sun_path + 1, name + 1, length - 1);
    setenv("NOTIFY_SOCKET", name, 1);
    setenv("WATCHDOG_USEC", "40000000", 1);
    unsetenv("WATCHDOG_PID");
    daemon_catch_signals();
    systemd = socket(AF_UNIX, SOCK_DGRAM, 0);
    return bind(systemd, (struct sockaddr *)&address, sizeof address.sun_family + length);
}

TEST(systemd_hears_that_the_daemon_is_ready)
{
    daemon_ready("testing");
    assert_string_equal(heard(), "READY=1");
}

TEST(the_watchdog_is_fed_four_times_a_period)
{
    daemon_alive();
    assert_string_equal(heard(), "WATCHDOG=1");
    now_ns += 10 * NS_PER_SECOND - 1;
    daemon_alive();
    assert_string_equal(heard(), "");
    now_ns += 1;
    daemon_alive();
    assert_string_equal(heard(), "WATCHDOG=1");
}

TEST(hangups_ask_for_one_reload)
{
    assert_false(daemon_take_reload());
    raise(SIGHUP);
    raise(SIGHUP);
    assert_true(daemon_take_reload());
    assert_false(daemon_take_reload());
    assert_false(daemon_stopping());
}

TEST(systemd_hears_once_of_the_stop)
{
    raise(SIGTERM);
    assert_false(daemon_sleep(NS_PER_DAY));
    assert_true(daemon_stopping());
    assert_string_equal(heard(), "STOPPING=1");
    assert_string_equal(heard(), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(systemd_hears_that_the_daemon_is_ready),
        cmocka_unit_test(the_watchdog_is_fed_four_times_a_period),
        cmocka_unit_test(hangups_ask_for_one_reload),
        cmocka_unit_test(systemd_hears_once_of_the_stop),
    };

    return cmocka_run_group_tests(tests, start, NULL);
}
