/* What all connections share. */
#pragma once

#include "decoder/server/clients.h"
#include "decoder/server/gate.h"
#include "decoder/server/server.h"

struct service {
    struct server_settings settings;
    struct backend backend; /* without a configuration: each request has its setup's */
    struct clients clients;
    struct gate questions, scrapes, verifications;
    atomic_size_t held_bytes; /* of uploads and of answers on their way */

    pthread_mutex_t lock; /* of the rest */
    struct setup *setup;
    bool reload_failed;
    uint64_t refusals[REFUSAL_COUNT];
    int64_t failing_until_ns;
};

void service_init(struct service *service, const struct server_settings *settings);

/* The present one, for the caller to drop. */
struct setup *service_hold_setup(struct service *service);

void service_count_refusal(struct service *service, enum refusal refusal);
void service_note_upload(struct service *service, bool stored);
struct server_status service_status(struct service *service);
