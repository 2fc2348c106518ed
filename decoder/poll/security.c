#include "decoder/poll/security.h"

#include <ctype.h>

#include "common/text.h"

struct algorithm {
    const char *name; /* NULL ends a table */
    int type;
};

static const struct algorithm auth_algorithms[] = {
    {"MD5", NETSNMP_USMAUTH_HMACMD5},           {"SHA", NETSNMP_USMAUTH_HMACSHA1},
    {"SHA-1", NETSNMP_USMAUTH_HMACSHA1},        {"SHA-224", NETSNMP_USMAUTH_HMAC128SHA224},
    {"SHA-256", NETSNMP_USMAUTH_HMAC192SHA256}, {"SHA-384", NETSNMP_USMAUTH_HMAC256SHA384},
    {"SHA-512", NETSNMP_USMAUTH_HMAC384SHA512}, {0},
};

static const struct algorithm privacy_algorithms[] = {
    {"AES", USM_CREATE_USER_PRIV_AES},
    {"AES-128", USM_CREATE_USER_PRIV_AES},
    {"AES-192", USM_CREATE_USER_PRIV_AES192},
    {"AES-256", USM_CREATE_USER_PRIV_AES256},
    {"AES-192-C", USM_CREATE_USER_PRIV_AES192_CISCO},
    {"AES-256-C", USM_CREATE_USER_PRIV_AES256_CISCO},
    {0},
};

/* Vendors write SHA-256, sha256 and SHA_256. */
static bool is_same_name(const char *given, const char *known)
{
    for (;; given++, known++) {
        given += strspn(given, "-_ ");
        known += *known == '-';
        if (toupper((unsigned char)*given) != *known)
            return false;
        if (!*known)
            return true;
    }
}

static int find_algorithm(const struct algorithm *table, const char *key, const char *name,
                          struct error *err)
{
    char allowed[128] = "";

    for (; table->name; table++) {
        if (is_same_name(name, table->name))
            return table->type;
        text_list_add(allowed, sizeof allowed, table->name);
    }
    return error_set(err, "%s must be one of %s", key, allowed);
}

static int derive_key(const netsnmp_session *model, const char *password, u_char *key, size_t *size,
                      struct error *err)
{
    if (generate_Ku(model->securityAuthProto, (u_int)model->securityAuthProtoLen,
                    (const u_char *)password, strlen(password), key, size) != SNMPERR_SUCCESS)
        return error_set(err, "this machine's OpenSSL does not allow that auth algorithm");
    return 0;
}

int security_set(netsnmp_session *model, const struct secrets *secrets, struct error *err)
{
    int type;

    model->securityLevel = SNMP_SEC_LEVEL_NOAUTH;
    if (!secrets->auth)
        return 0;
    if ((type = find_algorithm(auth_algorithms, "auth", secrets->auth, err)) < 0)
        return -1;
    model->securityLevel = SNMP_SEC_LEVEL_AUTHNOPRIV;
    model->securityAuthProto = sc_get_auth_oid(type, &model->securityAuthProtoLen);
    model->securityAuthKeyLen = sizeof model->securityAuthKey;
    if (derive_key(model, secrets->auth_password, model->securityAuthKey,
                   &model->securityAuthKeyLen, err) < 0)
        return -1;
    if (!secrets->privacy)
        return 0;
    if ((type = find_algorithm(privacy_algorithms, "privacy", secrets->privacy, err)) < 0)
        return -1;
    model->securityLevel = SNMP_SEC_LEVEL_AUTHPRIV;
    model->securityPrivProto = sc_get_priv_oid(type, &model->securityPrivProtoLen);
    model->securityPrivKeyLen = sizeof model->securityPrivKey;
    return derive_key(model, secrets->privacy_password, model->securityPrivKey,
                      &model->securityPrivKeyLen, err);
}
