#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "agent/labels.h"
#include "common/memory.h"

/* Words are written with '|' for NUL, and returned in a block of exactly their size. */
static char *words(const char *text)
{
    char *block = memory_alloc(strlen(text) + !*text, 1);

    for (size_t i = 0; text[i]; i++)
        if (text[i] != '|')
            block[i] = text[i];
    return block;
}

static void scripts_are_named_only_when_certain(void **state)
{
    static const char *const cases[][3] = {
        {"python3.11", "/home/quant1/train.py|--token|secret|", "train.py"},
        {"python3", "-uB|-m|http.server|8000|", "-m http.server"},
        {"bash", "-eu|./sync.sh|", "sync.sh"},
        {"python3", "-c|login('secret')|", ""},
        {"python3", "-W|secret|train.py|", ""},
        {"python3", "-|secret|", ""},
        {"python3", "-m|", ""},
        {"python3", "/a/path/that/was/cut", ""},
        {"python3", "", ""},
        {"perl", "-e|secret|", ""},
        {"node", "--token|secret|app.js|", ""},
        {"node_exporter", "secret|", ""},
        {"curl", "https://quant1:secret@host/|", ""},
    };
    char label[LABEL_SIZE];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *arguments = words(cases[i][1]);
        const char *script = label_script(cases[i][0], arguments, strlen(cases[i][1]), label);

        assert_string_equal(script ? script : "", cases[i][2]);
        free(arguments);
    }
}

#define HEX "0123456789abcdef0123456789abcdef"

static void jobs_are_named_from_cgroups(void **state)
{
    static const char *const cases[][2] = {
        {"task_0|user|step_0|job_88123|slurmstepd.scope|", "slurm:88123"},
        {"step_0|sEKNKTV3WPV500|gpu07_slurmstepd.scope|", "slurm:sEKNKTV3WPV500"},
        {"cri-containerd-0123456789abcdef.scope|"
         "kubepods-burstable-pod0a1b2c3d_0000_1111_2222_333344445555.slice|",
         "k8s:0a1b2c3d-0000-1111-2222-333344445555"},
        /* Under the kubelet's --cgroup-root, as in kind, the name is too long to be read whole. */
        {"kubelet-kubepods-besteffort-pod0a1b2c3d_0000_1111_2222_333344445555.sli|"
         "kubelet-kubepods-besteffort.slice|",
         "k8s:0a1b2c3d-0000-1111-2222-333344445555"},
        {"0123456789abcdef|pod0a1b2c3d-0000-1111-2222-333344445555|burstable|",
         "k8s:0a1b2c3d-0000-1111-2222-333344445555"},
        {"docker-0123456789abcdef0123.scope|system.slice|", "docker:0123456789ab"},
        {"0123456789abcdef0123|docker|", "docker:0123456789ab"},
        {"kubepods-besteffort-pod0a1b2c3d_0000_1111_2222_333344445555.slice:cri-c|containerd."
         "service|",
         "k8s:0a1b2c3d-0000-1111-2222-333344445555"},
        {HEX HEX "|pod" HEX "|burstable|", "k8s:" HEX},
        {"container|libpod-" HEX HEX "|", "podman:0123456789ab"},
        {"libpod-conmon-" HEX "01234|machine.slice|", "podman:0123456789ab"},
        {"libpod-payload-" HEX "01234|web.service|", "podman:0123456789ab"},
        {"nerdctl-" HEX "01234|system.slice|", "containerd:0123456789ab"},
        {"cri-containerd-" HEX "01234|system.slice|", "containerd:0123456789ab"},
        {HEX HEX "|k8s.io|", "containerd:0123456789ab"},
        {"redis|default||", "containerd:redis"},
        {"containerd.service|system.slice||", "systemd:containerd.service"},
        {"nginx.service|system.slice||", "systemd:nginx.service"},
        {"session-4.scope|user-1000.slice|user.slice||", ""},
        {"job_12", ""},
        {"", ""},
    };
    char label[LABEL_SIZE];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *cgroups = words(cases[i][0]);
        const char *job = label_job(cgroups, strlen(cases[i][0]), label);

        assert_string_equal(job ? job : "", cases[i][1]);
        free(cgroups);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scripts_are_named_only_when_certain),
        cmocka_unit_test(jobs_are_named_from_cgroups),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
