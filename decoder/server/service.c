#include "decoder/server/service.h"

enum { QUESTIONS_MAX = 4, VERIFICATIONS_MAX = 2 };

/* Not until an upload succeeds: a balancer sends none to a collector that says it is failing. */
#define FAILING_FOR_NS NS_PER_MINUTE

void service_init(struct service *service, const struct server_settings *settings)
{
    service->settings = *settings;
    service->clients.timeout_ns = settings->timeout_ns;
    pthread_mutex_init(&service->clients.lock, NULL);
    pthread_mutex_init(&service->lock, NULL);
    gate_init(&service->questions, QUESTIONS_MAX);
    gate_init(&service->scrapes, 1);
    gate_init(&service->verifications, VERIFICATIONS_MAX);
}

struct setup *service_hold_setup(struct service *service)
{
    pthread_mutex_lock(&service->lock);
    struct setup *setup = setup_hold(service->setup);
    pthread_mutex_unlock(&service->lock);
    return setup;
}

void service_count_refusal(struct service *service, enum refusal refusal)
{
    pthread_mutex_lock(&service->lock);
    service->refusals[refusal]++;
    pthread_mutex_unlock(&service->lock);
}

void service_note_upload(struct service *service, bool stored)
{
    pthread_mutex_lock(&service->lock);
    service->failing_until_ns = stored ? 0 : time_monotonic() + FAILING_FOR_NS;
    pthread_mutex_unlock(&service->lock);
}

struct server_status service_status(struct service *service)
{
    struct server_status status = {
        .collector = collector_status(service->backend.collector),
        .connections = service->clients.count,
    };

    pthread_mutex_lock(&service->lock);
    status.collector.failing |= time_monotonic() < service->failing_until_ns;
    status.reload_failed = service->reload_failed;
    status.certificate_expiry_seconds = service->setup->certificate.expiry_seconds;
    memcpy(status.refusals, service->refusals, sizeof status.refusals);
    pthread_mutex_unlock(&service->lock);
    return status;
}
