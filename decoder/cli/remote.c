#include "decoder/cli/remote.h"

#include <stdlib.h>

#include "common/api.h"
#include "common/collector_client.h"
#include "decoder/cli/table.h"

enum { HTTP_OK = 200, HTTP_BAD_REQUEST = 400, HTTP_UNAUTHORIZED = 401, HTTP_NOT_FOUND = 404 };

struct remote {
    struct collector_client settings;
    CURL *curl;
    char curl_error[CURL_ERROR_SIZE];
    char *parameters;
};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

static int encode_options(struct remote *remote, const struct invocation *invocation,
                          struct error *err)
{
    static const char *const for_files[] = {"config", "link", "interval", NULL};
    static const char *const for_this_end[] = {"token-file", "ca-file", "format",
                                               "refresh",    "count",   NULL};
    const struct argument_list *given = &invocation->given;
    size_t size;
    FILE *out = memory_stream(&remote->parameters, &size);
    int result = 0;

    fprintf(out, "print=%s&unicode=%s", output_format_names[invocation->format],
            terminal_has_unicode() ? "yes" : "no");
    for (size_t i = 0; i < given->count && result == 0; i += 2) {
        if (is_among(given->items[i], for_files))
            result = error_set(
                err, "--%s is for files: a collector answers by its own configuration%s",
                given->items[i], strcmp(given->items[i], "link") ? "" : "; try --where link=NAME");
        if (is_among(given->items[i], for_this_end))
            continue;

        char *value = memory_checked(curl_easy_escape(remote->curl, given->items[i + 1] ?: "", 0));

        fputc('&', out);
        for (const char *at = given->items[i]; *at; at++)
            fputc(*at == '-' ? '_' : *at, out);
        fprintf(out, "=%s", value);
        curl_free(value);
    }
    fclose(out);
    return result;
}

static int connect_remote(struct remote *remote, const struct invocation *invocation,
                          struct error *err)
{
    struct collector_client *settings = &remote->settings;

    if (invocation->operands.count > 1)
        return error_set(err, "a collector's URL must be the only INPUT");
    if (collector_url_parse(invocation->operands.items[0], &settings->url, err) < 0)
        return -1;
    settings->token_file = invocation->token_file;
    settings->ca_file = invocation->ca_file;
    remote->curl = collector_client_open(settings, "probe-decode/" WANPROBE_VERSION, err);
    if (!remote->curl)
        return -1;
    curl_easy_setopt(remote->curl, CURLOPT_ERRORBUFFER, remote->curl_error);
    return encode_options(remote, invocation, err);
}

struct remote *remote_open(const struct invocation *invocation, struct error *err)
{
    struct remote *remote = memory_alloc(1, sizeof *remote);

    if (connect_remote(remote, invocation, err) == 0)
        return remote;
    remote_close(remote);
    return NULL;
}

void remote_close(struct remote *remote)
{
    if (!remote)
        return;
    curl_easy_cleanup(remote->curl);
    free(remote->settings.url.base);
    free(remote->parameters);
    free(remote);
}

static enum exit_status explain_refusal(const struct remote *remote, long status, json_t *reply,
                                        struct error *err)
{
    const char *base = remote->settings.url.base, *message;

    if (json_unpack(reply, "{s:{s:s}}", "error", "message", &message) < 0) {
        error_format(err,
                     "%s answers HTTP %ld, but not as a collector does; ClickHouse's URL needs a "
                     "database, as in http://host:8123/wanprobe",
                     base, status);
    } else if (status == HTTP_NOT_FOUND || strstr(message, "unknown parameter")) {
        error_format(err, "the collector at %s is too old for this question: %.400s", base,
                     message);
    } else {
        error_format(err, "%s: %.600s%s", base, message,
                     status == HTTP_UNAUTHORIZED ? "; see --token-file" : "");
        return status == HTTP_BAD_REQUEST ? EXIT_USAGE : EXIT_FAILED;
    }
    return EXIT_FAILED;
}

static bool read_answer(json_t *reply, struct warnings *warnings, struct remote_answer *answer)
{
    const char *text, *end = json_string_value(json_object_get(reply, "data_end")), *message;
    json_t *list, *item;
    size_t i;

    if (json_unpack(reply, "{s:s,s:o}", "text", &text, "warnings", &list) < 0)
        return false;
    *answer = (struct remote_answer){.text = memory_strdup(text)};
    if (end)
        time_parse(end, &answer->data_end_ns, &(struct error){0});
    json_array_foreach(list, i, item)
    {
        const char *code = json_string_value(json_object_get(item, "code"));

        if (code && (message = json_string_value(json_object_get(item, "message"))))
            warnings_add_foreign(warnings, code, message);
    }
    return true;
}

enum exit_status remote_ask(struct remote *remote, struct invocation *invocation, const char *route,
                            const char *more, struct remote_answer *answer, struct error *err)
{
    char *url = memory_printf("%s" API_PATH "%s?%s%s", remote->settings.url.base, route,
                              remote->parameters, more);
    char *body;
    size_t size;
    long status = 0;
    FILE *in = memory_stream(&body, &size);

    curl_easy_setopt(remote->curl, CURLOPT_URL, url);
    curl_easy_setopt(remote->curl, CURLOPT_WRITEDATA, in);

    const CURLcode code = curl_easy_perform(remote->curl);

    fclose(in);
    curl_easy_getinfo(remote->curl, CURLINFO_RESPONSE_CODE, &status);

    json_t *reply = json_loadb(body, size, 0, NULL);
    enum exit_status result = EXIT_DONE;

    if (code) {
        collector_client_explain(code, remote->curl_error, err);
        error_prepend(err, "cannot ask %s", remote->settings.url.base);
        result = EXIT_FAILED;
    } else if (status != HTTP_OK || !read_answer(reply, &invocation->warnings, answer)) {
        result = explain_refusal(remote, status, reply, err);
    }
    json_decref(reply);
    free(body);
    free(url);
    return result;
}

enum exit_status remote_run(struct invocation *invocation, const struct command *command,
                            struct error *err)
{
    struct remote *remote = remote_open(invocation, err);
    struct remote_answer answer = {0};
    const enum exit_status status =
        remote ? remote_ask(remote, invocation, command->name, "", &answer, err) : EXIT_USAGE;

    fputs(answer.text ?: "", invocation->out);
    free(answer.text);
    remote_close(remote);
    return status;
}
