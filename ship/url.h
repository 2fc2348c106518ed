/* The collector's URL, as the user gives it. */
#pragma once

#include <stdbool.h>

#include "common/error.h"

struct collector_url {
    char *upload; /* where uploads go; free it */
    bool tls, loopback;
};

int collector_url_parse(const char *text, struct collector_url *url, struct error *err);
