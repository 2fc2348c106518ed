/* probe-capture --survey: what a mirror sends, for people, and then the [link] section to paste. */
#pragma once

#include <stdio.h>

#include "common/config.h"
#include "probe/survey/sample.h"

/* `link` may be NULL. Fails if the sample is empty. */
int survey_report(const struct sample *sample, const struct config *config, const char *link,
                  FILE *out, struct error *err);
