/* --check: a list of what a run needs, with the remedy for all that is missing. It changes nothing.
 */
#pragma once

#include <stdio.h>

#include "common/config.h"

#define PREFLIGHT_OPTION(at)                                                                     \
    {                                                                                            \
        "check", NULL, option_flag, at, "start nothing: list what this run lacks, and the fixes" \
    }

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING, /* it would run, but worse */
    VERDICT_MISSING,
    VERDICT_COUNT
};

struct preflight {
    FILE *out;
    unsigned counts[VERDICT_COUNT];
};

void preflight_note(struct preflight *preflight, enum verdict verdict, const char *subject,
                    const char *format, ...) PRINTF_LIKE(4, 5);

/* For the note before it. */
void preflight_fix(struct preflight *preflight, const char *format, ...) PRINTF_LIKE(2, 3);

/* What probe and agent both need. */
void preflight_check_config(struct preflight *preflight, const struct config *config);
void preflight_check_spool(struct preflight *preflight, const char *folder);
void preflight_check_clock(struct preflight *preflight);

/* Sums up, and gives the exit status. */
enum exit_status preflight_finish(const struct preflight *preflight);

/* Whether this process has that CAP_ in effect. */
bool process_has_capability(int capability);
