/* probe-decode notify: a test message. */
#include "common/log.h"
#include "common/text.h"
#include "decoder/cli/command.h"
#include "decoder/cli/prose.h"
#include "decoder/notify/notifier.h"

struct notify_options {
    const char *to;
};

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    const struct notify_options *options = invocation->options;
    const struct config *config = invocation->config;
    size_t tried = 0, failed = 0;
    char known[256] = "";

    for (size_t i = 0; i < config->notify_count; i++) {
        const struct notify_config *receiver = &config->notify[i];

        text_list_add(known, sizeof known, receiver->name);
        if (options->to && strcmp(options->to, receiver->name) != 0)
            continue;
        tried++;
        if (notifier_send_test(receiver, "http://" SERVE_LISTEN_DEFAULT, err) == 0) {
            print_line(stdout, "[notify %s] took the test message.", receiver->name);
        } else {
            log_error("%s", err->message);
            failed++;
        }
    }
    if (!tried && *known)
        error_format(err, "there is no [notify %.80s]; there are %s", options->to, known);
    else if (!tried)
        error_format(err, "give --config with a [notify NAME] section");
    else
        error_format(err, "%zu of %zu test messages were not delivered", failed, tried);
    return !tried ? EXIT_USAGE : failed ? EXIT_FAILED : EXIT_DONE;
}

static const struct option_spec options[] = {
    {"to", "NAME", option_text, offsetof(struct notify_options, to), "only this [notify] section"},
    {0},
};

const struct command notify_command = {
    .name = "notify",
    .brief = "send a test message to the configured webhooks and Alertmanagers",
    .usage =
        {
            .synopsis = "probe-decode notify --config FILE [OPTION]...",
            .summary = "Sends a test message to each [notify] section, and says whether it was\n"
                       "taken. A collector sends the real ones, of full links and silent sources.",
            .examples = "probe-decode notify --config wanprobe.conf --to chat",
        },
    .options = options,
    .options_size = sizeof(struct notify_options),
    .run = run,
};
