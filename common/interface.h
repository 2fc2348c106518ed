/* Whether this machine itself depends on a kernel interface. A mirror port has no such use. */
#pragma once

#include <stdbool.h>

/* Any but the link-local one that every interface gives itself. */
bool interface_has_address(const char *name);

enum interface_use { INTERFACE_UNUSED, INTERFACE_HAS_ADDRESS, INTERFACE_HAS_DEFAULT_ROUTE };

/*
 * The weightiest use of the interface and of the bonds, bridges and VLANs on it. Of IPv4 routes
 * only the main table's are seen.
 */
enum interface_use interface_find_use(const char *name);
