#include "common/notify_config.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/memory.h"

int notify_parse_url(const char *text, void *field, struct error *err)
{
    const bool is_http = !strncasecmp(text, "http://", 7) || !strncasecmp(text, "https://", 8);

    if (!is_http || !strstr(text, "://")[3] || text[strcspn(text, " \t\r\n")])
        return error_set(err, "it must be one URL that starts with https:// or http://");
    *(char **)field = memory_strdup(text);
    return 0;
}

int notify_config_check(const struct notify_config *config, struct error *err)
{
    const int targets =
        config->is_withheld + !!config->webhook + !!config->webhook_file + !!config->alertmanager;

    if (targets == 1)
        return 0;
    return error_set(err, "[notify %s] needs %s of webhook, webhook_file and alertmanager",
                     config->name, targets ? "only one" : "one");
}

void notify_config_release(struct notify_config *config)
{
    free(config->name);
    free(config->webhook);
    free(config->webhook_file);
    free(config->alertmanager);
    free(config->console);
}
