#include "decoder/cli/screen.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "common/daemon.h"
#include "common/memory.h"
#include "common/timestamp.h"

/* The alternate screen, without a cursor, and long lines cut rather than wrapped. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define ERASE_LINE "\033[2K"
#define ERASE_BELOW "\033[J"

struct screen {
    bool taken, reads_keys;
    struct termios before;
    FILE *page;
    char *text;
    size_t size;
};

struct screen *screen_open(bool wanted)
{
    struct screen *screen = memory_alloc(1, sizeof *screen);
    const char *terminal = getenv("TERM");

    screen->taken = wanted && isatty(STDOUT_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    screen->reads_keys = screen->taken && tcgetattr(STDIN_FILENO, &screen->before) == 0;
    if (screen->reads_keys) {
        struct termios keys = screen->before;

        keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        keys.c_cc[VSUSP] = _POSIX_VDISABLE; /* it would leave the shell on our screen */
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    if (screen->taken)
        fputs(ENTER, stdout);
    return screen;
}

void screen_close(struct screen *screen)
{
    if (screen->taken)
        fputs(LEAVE, stdout);
    if (screen->reads_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &screen->before);
    free(screen);
}

size_t screen_lines(const struct screen *screen)
{
    struct winsize size;

    return screen->taken && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_row : 0;
}

FILE *screen_begin(struct screen *screen)
{
    return screen->page = screen->taken ? memory_stream(&screen->text, &screen->size) : stdout;
}

bool screen_show(struct screen *screen)
{
    if (screen->taken) {
        const size_t lines = screen_lines(screen);

        fclose(screen->page);
        fputs(HOME, stdout);

        char *rest = screen->text;
        for (size_t line = 1; rest && (!lines || line <= lines); line++)
            printf("%s" ERASE_LINE "%s", line > 1 ? "\n" : "", strsep(&rest, "\n"));
        fputs(rest ? "" : ERASE_BELOW, stdout);
        free(screen->text);
    }
    return fflush(stdout) == 0;
}

bool screen_wait(const struct screen *screen, int64_t duration_ns)
{
    struct pollfd keys = {.fd = STDIN_FILENO, .events = POLLIN};
    char key = 0;

    if (!screen->reads_keys)
        return daemon_sleep(duration_ns);
    if (!daemon_stopping() &&
        poll(&keys, 1, (int)(MIN_OF(duration_ns, NS_PER_HOUR) / NS_PER_MS)) > 0 &&
        read(STDIN_FILENO, &key, 1) != 1)
        return false;
    return key != 'q' && !daemon_stopping();
}
