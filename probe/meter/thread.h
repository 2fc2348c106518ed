/* The threads behind the meters. */
#pragma once

#include <pthread.h>

#include "common/error.h"

/* With signals blocked, so that they interrupt the threads that wait for packets. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context,
                 struct error *err);
