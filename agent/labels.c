#include "agent/labels.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/memory.h"

/* A run of strings, each ended by NUL. One that was cut short is never returned. */
struct words {
    const char *at, *end;
};

static const char *next_word(struct words *words)
{
    const char *word = words->at, *nul = memchr(word, '\0', (size_t)(words->end - word));

    if (!nul)
        return NULL;
    words->at = nul + 1;
    return word;
}

static const struct interpreter {
    const char *name;     /* may be followed by a version */
    const char *switches; /* the one-letter options that take no value */
    const char *naming;   /* the option whose value names what runs */
} interpreters[] = {
    {"python", "bBdEiIOPqsSuvx", "-m"},
    {"pypy", "bBdEiIOPqsSuvx", "-m"},
    {"perl", "tTwWX", NULL},
    {"ruby", "dvw", NULL},
    {"node", "", NULL},
    {"php", "nq", "-f"},
    {"julia", "q", NULL},
    {"bash", "eluvx", NULL},
    {"dash", "eluvx", NULL},
    {"zsh", "eluvx", NULL},
};

static const struct interpreter *find_interpreter(const char *program)
{
    for (size_t i = 0; i < COUNT_OF(interpreters); i++) {
        const size_t length = strlen(interpreters[i].name);

        if (strncmp(program, interpreters[i].name, length) == 0 &&
            program[length + strspn(program + length, "0123456789.")] == '\0')
            return &interpreters[i];
    }
    return NULL;
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

const char *label_script(const char *program, const char *arguments, size_t size,
                         char label[LABEL_SIZE])
{
    const struct interpreter *interpreter = find_interpreter(program);
    struct words words = {arguments, arguments + size};

    for (const char *word; interpreter && (word = next_word(&words)) && *word;) {
        if (*word != '-') {
            snprintf(label, LABEL_SIZE, "%s", base_name(word));
            return label;
        }
        if (interpreter->naming && strcmp(word, interpreter->naming) == 0) {
            const char *value = next_word(&words);

            if (!value)
                return NULL;
            snprintf(label, LABEL_SIZE, "%s %s", word, base_name(value));
            return label;
        }
        if (!word[1] || word[1 + strspn(word + 1, interpreter->switches)])
            return NULL;
    }
    return NULL;
}

#define HEX_4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define HEX_32 HEX_4 HEX_4 HEX_4 HEX_4 HEX_4 HEX_4 HEX_4 HEX_4

/* The first that matches at any level wins: a Slurm job also lies within a systemd unit. */
static const struct job_pattern {
    const char *system;
    const char *glob;   /* of a cgroup's name */
    const char *parent; /* a glob for its parent's, or NULL */
    const char *before; /* the id follows the last of these */
    const char *stops;  /* and ends at any of these characters */
    int length_max;
    bool is_escaped; /* systemd's slices have '_' for '-' */
} job_patterns[] = {
    {"slurm", "job_[0-9]*", NULL, "job_", "", 20, false},
    {"slurm", "s?????????????", "*slurmstepd.scope", "", "", 14, false},
    {"k8s", "*kubepods*-pod*", NULL, "-pod", ".", 36, true},
    {"k8s", "pod*-*-*-*-*", NULL, "pod", "", 36, false},
    {"k8s", "pod" HEX_32, NULL, "pod", "", 32, false}, /* a static pod */
    {"docker", "docker-????????????*", NULL, "docker-", ".", 12, false},
    {"docker", "????????????*", "docker", "", "", 12, false},
    {"podman", "libpod-*" HEX_32 "*", NULL, "-", ".", 12, false},
    {"containerd", "*containerd-" HEX_32 "*", NULL, "-", ".", 12, false},
    {"containerd", "nerdctl-" HEX_32 "*", NULL, "-", ".", 12, false},
    {"containerd", HEX_32 HEX_32, NULL, "", "", 12, false}, /* in any of its namespaces */
    {"containerd", "*", "default", "", "", 76, false},      /* named by hand, with ctr */
    {"systemd", "*.service", NULL, "", "", 100, false},
};

static const char *format_job(const struct job_pattern *pattern, const char *name,
                              char label[LABEL_SIZE])
{
    const char *id = name;

    for (const char *at; *pattern->before && (at = strstr(id, pattern->before));)
        id = at + strlen(pattern->before);

    const int length = (int)strcspn(id, pattern->stops);

    snprintf(label, LABEL_SIZE, "%s:%.*s", pattern->system, MIN_OF(length, pattern->length_max),
             id);
    for (char *at = label; pattern->is_escaped && (at = strchr(at, '_'));)
        *at = '-';
    return label;
}

const char *label_job(const char *cgroups, size_t size, char label[LABEL_SIZE])
{
    for (size_t i = 0; i < COUNT_OF(job_patterns); i++) {
        const struct job_pattern *pattern = &job_patterns[i];
        struct words words = {cgroups, cgroups + size};

        for (const char *name = next_word(&words), *parent; name && *name; name = parent) {
            parent = next_word(&words);
            if (fnmatch(pattern->glob, name, 0) == 0 &&
                (!pattern->parent || (parent && fnmatch(pattern->parent, parent, 0) == 0)))
                return format_job(pattern, name, label);
        }
    }
    return NULL;
}
