/* Every path that the server answers, but for the console's files. */
#pragma once

#include "decoder/server/question.h"

/* The kind decides the method, the token that is needed, and the gate to wait at. */
enum route_kind {
    ROUTE_QUESTION,
    ROUTE_SOURCES, /* a question that reads more than the scan, and so cannot be masked */
    ROUTE_METRICS,
    ROUTE_UPLOAD,
    ROUTE_HEALTH
};

struct route {
    const char *path;
    enum route_kind kind;
    answerer *answer;
    unsigned takes; /* enum parameter_set */
};

/* NULL if there is none. */
const struct route *route_find(const char *path);

/* Their paths, with commas between. */
void routes_list(char *list, size_t size);
