/* A request that reads: its parameters, parsed, and its view of the data folder. */
#pragma once

#include "decoder/collector/collector.h"
#include "decoder/collector/view.h"
#include "decoder/query/bill.h"
#include "decoder/server/reply.h"

/* Rows before `top`, for report.groups_max. */
enum { QUESTION_GROUPS_MAX = 250000 };

struct server_status {
    struct collector_status collector; /* `failing` also tells of uploads that were not stored */
    size_t connections;
    uint64_t refusals[REFUSAL_COUNT];   /* since the start */
    int64_t certificate_expiry_seconds; /* 0 without TLS */
    bool reload_failed;
};

struct question;

/* Writes the answer to question->out. */
typedef int answerer(struct question *question, struct error *err);

/* What the server answers for. */
struct backend {
    const char *folder;
    struct collector *collector;
    uint64_t query_bytes_max;
    answerer *answer_in_print; /* for `print`: as the route's command would */

    /* The server sets these for each request. */
    const char *path;
    const struct config *config;
    const struct viewer *viewer; /* NULL unless a proxy has signed someone on */
    struct server_status status;
    struct cancellation cancellation;
};

/* Which parameters a route takes. */
enum parameter_set {
    TAKES_RANGE = 1 << 0,    /* since, until, time_zone */
    TAKES_TOP = 1 << 1,      /* top */
    TAKES_GROUPING = 1 << 2, /* by, step */
    TAKES_THRESHOLD = 1 << 3,
    TAKES_WHERE = 1 << 4,
    TAKES_WINDOW = 1 << 15,
    TAKES_MONTH = 1 << 8,
    TAKES_WEEK = 1 << 9,
    TAKES_BASIS = 1 << 10,
    TAKES_DIMENSIONS = 1 << 11, /* by, without step */
    TAKES_FILTER = TAKES_RANGE | TAKES_WHERE,
};

struct parameter {
    const char *name, *value;
};

struct question {
    const struct backend *backend;
    const struct parameter *parameters;
    size_t parameter_count;
    const char *print; /* a format of the command line, or NULL */
    bool unicode;      /* what is printed may have block characters */
    int64_t window_ns; /* if not 0: only this much of the latest data */
    struct query query;
    bool has_since; /* which may be 0, like none */
    struct time_zone *zone;
    enum bill_basis basis;
    double threshold;
    struct names *names;
    struct warnings warnings;
    struct view *view; /* of the query's range */

    FILE *out;        /* for the answer */
    const char *type; /* of the answer: JSON unless changed */

    /* What a failure is answered with, unless the view refused: REFUSAL_FAILED unless changed. */
    enum refusal refusal;
};

struct reply question_ask(const struct backend *backend, answerer *answer, unsigned takes,
                          const struct parameter *parameters, size_t count);
