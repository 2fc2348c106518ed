/* A Net-SNMP session, as snmp.c needs it: one request at a time, safe beside other threads. */
#pragma once

/* The configuration must come first. */
// clang-format off
#include <net-snmp/net-snmp-config.h>
#include <net-snmp/net-snmp-includes.h>
// clang-format on

#include "decoder/poll/snmp.h"

/* Makes a request without variables. */
netsnmp_pdu *session_new_request(int command);

/*
 * Connects if need be, and asks up to SNMP_ATTEMPTS times. Frees `request`. Gives the response, for
 * snmp_free_pdu(). After a failure the next request starts afresh, from the switch's name.
 */
netsnmp_pdu *session_ask(struct snmp_client *client, netsnmp_pdu *request, int64_t *time_ns,
                         struct error *err);
