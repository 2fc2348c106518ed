/* What lets us into a switch. It has a file of its own, since every host has the configuration. */
#pragma once

#include "common/error.h"

/* Either `community` for SNMP v2c, or `user` and the rest for v3. NULL where not given. */
struct secrets {
    char *community;
    char *user, *context;
    char *auth, *auth_password;
    char *privacy, *privacy_password;
};

/* No message quotes the file: any part of a mistyped line may be a password. */
int secrets_read(struct secrets *secrets, const char *path, struct error *err);
void secrets_release(struct secrets *secrets);
