#include "probe/meter/thread.h"

#include <signal.h>
#include <string.h>

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context,
                 struct error *err)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    const int failure = pthread_create(thread, NULL, run, context);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return error_set(err, "cannot start the %s thread: %s", name, strerror(failure));
    pthread_setname_np(*thread, name);
    return 0;
}
