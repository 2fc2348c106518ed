/* One request and its reply: libmicrohttpd's callbacks, whose context is the service. */
#pragma once

#include <microhttpd.h>

#include "decoder/server/access.h"
#include "decoder/server/clients.h"
#include "decoder/server/gate.h"
#include "decoder/server/server.h"

/* What all connections share. */
struct service {
    struct server_settings settings;
    struct backend backend;
    struct access access;
    struct clients clients;
    struct gate questions, scrapes, verifications;
    atomic_size_t held_bytes; /* of uploads and of answers on their way */
};

void service_init(struct service *service, const struct server_settings *settings);

enum MHD_Result exchange_advance(void *context, struct MHD_Connection *connection, const char *path,
                                 const char *method, const char *version, const char *data,
                                 size_t *size, void **state);
void exchange_end(void *context, struct MHD_Connection *connection, void **state,
                  enum MHD_RequestTerminationCode how);
void exchange_track_connection(void *context, struct MHD_Connection *connection, void **client,
                               enum MHD_ConnectionNotificationCode event);
