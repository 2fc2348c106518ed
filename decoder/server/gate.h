/* Lets a few threads at a time do costly work. The others wait a little, and are then refused. */
#pragma once

#include <errno.h>
#include <semaphore.h>
#include <stdbool.h>
#include <time.h>

enum { GATE_WAIT_SECONDS = 5 };

struct gate {
    sem_t places;
};

static inline void gate_init(struct gate *gate, unsigned places)
{
    sem_init(&gate->places, 0, places);
}

static inline bool gate_enter(struct gate *gate)
{
    struct timespec deadline;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += GATE_WAIT_SECONDS;
    while (sem_clockwait(&gate->places, CLOCK_MONOTONIC, &deadline) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

static inline void gate_leave(struct gate *gate)
{
    sem_post(&gate->places);
}
