/* The configuration's sections and keys, and what their values mean. Only its loader uses it. */
#pragma once

#include "common/config_loader.h"

extern const struct section_spec config_sections[];

void config_set_defaults(struct config *config);

/* The `add` of [site]. */
void *loader_add_site(struct loader *loader, char *name);
