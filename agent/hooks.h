/* Which of the eBPF programs this kernel gets, and attaching them. */
#pragma once

#include <bpf/libbpf.h>

#include "common/error.h"

/* NFS has its hooks in a module that may come at any time, so its programs are loaded apart. */
enum hook_group { HOOKS_SOCKETS, HOOKS_NFS };

struct hooks;

/* `image` is the compiled programs, and must outlast the result. */
struct hooks *hooks_new(const void *image, size_t image_size);

/* Finds which of the group's hooks the kernel has. The next two go by that. */
int hooks_survey(struct hooks *hooks, enum hook_group group, struct error *err);

/* Turns off the other programs of an object that the caller will load. Replaces an earlier choice.
 */
void hooks_choose(struct hooks *hooks, struct bpf_object *object, bool with_optional);

/*
 * Loads each program that is still wanted by itself, with the tables of `first`, so that one that
 * the kernel refuses costs only its own feature. Returns how many it accepted.
 */
size_t hooks_load_each(struct hooks *hooks, const struct bpf_object *first);

/* After loading: each hook that the kernel lacks or refused, and what is lost without it. */
typedef void lacking_hook_visitor(void *context, const char *hook, const char *without);
void hooks_visit_lacking(const struct hooks *hooks, enum hook_group group,
                         lacking_hook_visitor *visit, void *context);

/* Warns once of each feature that is off, and finds the holders of sockets already open. */
int hooks_attach(struct hooks *hooks, enum hook_group group, int cgroup_fd, struct error *err);
void hooks_free(struct hooks *hooks);
