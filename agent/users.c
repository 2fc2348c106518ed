#include "agent/users.h"

#include <errno.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/timestamp.h"

#define REFRESH_NS (10 * NS_PER_MINUTE)

enum { USERS_MAX = 8192, PASSWD_BUFFER_SIZE = 65536 };

struct user {
    uint32_t uid;
    bool wanted, answered;
    int64_t asked_ns;
    char name[USER_NAME_SIZE]; /* empty: there is none */
};

struct users {
    user_lookup *lookup;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct user *cache;
    size_t count, capacity;
    bool looking, stopping;
};

bool user_lookup_nss(uint32_t uid, char name[USER_NAME_SIZE])
{
    char *buffer = memory_alloc(PASSWD_BUFFER_SIZE, 1);
    struct passwd entry, *found = NULL;

    if (getpwuid_r(uid, &entry, buffer, PASSWD_BUFFER_SIZE, &found) == 0 && found)
        snprintf(name, USER_NAME_SIZE, "%s", entry.pw_name);
    free(buffer);
    return found;
}

static struct user *find_user(struct users *users, uint32_t uid)
{
    for (size_t i = 0; i < users->count; i++)
        if (users->cache[i].uid == uid)
            return &users->cache[i];
    return NULL;
}

static struct user *find_wanted(struct users *users)
{
    for (size_t i = 0; i < users->count; i++)
        if (users->cache[i].wanted)
            return &users->cache[i];
    return NULL;
}

/* Drops the lock meanwhile. A name that was once found outlives an outage of the directory. */
static void answer(struct users *users, uint32_t uid)
{
    char name[USER_NAME_SIZE];

    users->looking = true;
    pthread_mutex_unlock(&users->lock);

    const bool found = users->lookup(uid, name);

    pthread_mutex_lock(&users->lock);
    users->looking = false;

    struct user *user = find_user(users, uid);

    if (!user)
        return;
    if (found)
        memcpy(user->name, name, sizeof name);
    user->wanted = false;
    user->answered = true;
    pthread_cond_broadcast(&users->changed);
}

/* The thread frees the cache, because a stop cannot wait for a look-up that hangs. */
static void *serve(void *context)
{
    struct users *users = context;

    pthread_mutex_lock(&users->lock);
    while (!users->stopping) {
        const struct user *user = find_wanted(users);

        if (user)
            answer(users, user->uid);
        else
            pthread_cond_wait(&users->changed, &users->lock);
    }
    pthread_mutex_unlock(&users->lock);
    free(users->cache);
    free(users);
    return NULL;
}

struct users *users_new(user_lookup *lookup, struct error *err)
{
    struct users *users = memory_alloc(1, sizeof *users);

    users->lookup = lookup;
    pthread_mutex_init(&users->lock, NULL);
    pthread_cond_init(&users->changed, NULL);
    errno = pthread_create(&users->thread, NULL, serve, users);
    if (errno) {
        error_format(err, "cannot start the thread that looks up users: %m");
        free(users);
        return NULL;
    }
    return users;
}

void users_free(struct users *users)
{
    if (!users)
        return;
    pthread_mutex_lock(&users->lock);

    const pthread_t thread = users->thread;
    const bool may_hang = users->looking;

    users->stopping = true;
    pthread_cond_broadcast(&users->changed);
    pthread_mutex_unlock(&users->lock);
    if (may_hang)
        pthread_detach(thread);
    else
        pthread_join(thread, NULL);
}

static struct user *request(struct users *users, uint32_t uid)
{
    const int64_t now_ns = time_monotonic();
    struct user *user = find_user(users, uid);

    if (user && now_ns - user->asked_ns < REFRESH_NS)
        return user;
    if (!user) {
        if (users->count == USERS_MAX)
            users->count = 0;
        users->cache =
            memory_reserve(users->cache, &users->capacity, users->count + 1, sizeof *user);
        user = &users->cache[users->count++];
        *user = (struct user){.uid = uid};
    }
    user->wanted = true;
    user->asked_ns = now_ns;
    pthread_cond_broadcast(&users->changed);
    return user;
}

const char *users_name(struct users *users, uint32_t uid, int64_t deadline_ns,
                       char name[USER_NAME_SIZE])
{
    const struct timespec deadline = {deadline_ns / NS_PER_SECOND, deadline_ns % NS_PER_SECOND};

    pthread_mutex_lock(&users->lock);

    const struct user *user = request(users, uid);

    while (!user->answered &&
           !pthread_cond_clockwait(&users->changed, &users->lock, CLOCK_MONOTONIC, &deadline))
        continue;
    if (*user->name)
        memcpy(name, user->name, USER_NAME_SIZE);
    else
        snprintf(name, USER_NAME_SIZE, "%u", uid);
    pthread_mutex_unlock(&users->lock);
    return name;
}
