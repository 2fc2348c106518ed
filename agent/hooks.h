/* Which of the eBPF programs this kernel gets, and attaching them. */
#pragma once

#include <bpf/libbpf.h>

#include "common/error.h"

/* NFS has its hooks in a module that may come at any time, so its programs are loaded apart. */
enum hook_group { HOOKS_SOCKETS, HOOKS_NFS };

/* Before loading: turns off other groups' programs, and those whose hooks the kernel lacks. */
int hooks_choose(struct bpf_object *object, enum hook_group group, struct error *err);

/*
 * After a failed load: turns off the optional programs on function entry and exit, which a kernel
 * may have and still forbid.
 */
void hooks_drop_trampolines(struct bpf_object *object);

/* After choosing: each hook that the kernel lacks, and what is lost without it. */
typedef void lacking_hook_visitor(void *context, const char *hook, const char *without);
void hooks_visit_lacking(struct bpf_object *object, enum hook_group group,
                         lacking_hook_visitor *visit, void *context);

struct hooks;

/* Warns once of each feature that is off, and finds the holders of sockets already open. */
struct hooks *hooks_attach(struct bpf_object *object, enum hook_group group, int cgroup_fd,
                           struct error *err);
void hooks_detach(struct hooks *hooks);
