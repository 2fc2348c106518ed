/* Names that people recognise, from what the kernel copied out of a process. */
#pragma once

#include <stddef.h>

enum { LABEL_SIZE = 136 };

/*
 * What an interpreter runs: "train.py" or "-m http.server". `arguments` are those after argv[0],
 * each ended by NUL, and perhaps cut. Arguments hold secrets, so where it is not certain which one
 * names the script, the answer is NULL.
 */
const char *label_script(const char *program, const char *arguments, size_t size,
                         char label[LABEL_SIZE]);

/*
 * "slurm:88123", "k8s:POD-UID", "docker:ID", "podman:ID", "containerd:ID", "systemd:NAME.service",
 * or NULL. `cgroups` are names from the leaf upwards, each ended by NUL.
 */
const char *label_job(const char *cgroups, size_t size, char label[LABEL_SIZE]);
