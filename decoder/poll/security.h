/* SNMP v3's algorithms by name, and its keys from passwords. */
#pragma once

#include "decoder/poll/session.h"

/* Sets the level, algorithms and keys. It calls Net-SNMP, so the caller holds the library's lock.
 */
int security_set(netsnmp_session *model, const struct secrets *secrets, struct error *err);
