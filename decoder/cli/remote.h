/*
 * A question put to a collector's URL. Its options become the parameters of the route of the same
 * name, and the collector runs the same command and sends back what that printed. So a command
 * that has a route, and prints to invocation->out, needs only a place in remote_answer.c.
 */
#pragma once

#include "decoder/cli/command.h"
#include "decoder/server/question.h"

/* The asking end */

struct remote;

/* Fails only for wrong usage: nothing is sent yet. */
struct remote *remote_open(const struct invocation *invocation, struct error *err);
void remote_close(struct remote *remote);

struct remote_answer {
    char *text;          /* free it */
    int64_t data_end_ns; /* of the collector's latest data; 0 without any */
};

/* `more` are parameters, encoded, that replace the options'. It adds the answer's warnings. */
enum exit_status remote_ask(struct remote *remote, struct invocation *invocation, const char *route,
                            const char *more, struct remote_answer *answer, struct error *err);

enum exit_status remote_run(struct invocation *invocation, const struct command *command,
                            struct error *err);

/* The answering end */

answerer remote_answer_in_print;
