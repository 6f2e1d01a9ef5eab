/* What the kernel says about a process and a device. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

unsigned count_fds(pid_t pid);
/* Counts those whose link in /proc begins with `prefix`. `path` may be NULL, and gets one of them.
 */
unsigned find_fds(pid_t pid, const char *prefix, const char **path);
/* Those that are shared, or are of a memfd or a device. The rest is code, heap and stacks. */
unsigned count_shared_mappings(pid_t pid);
/* A number in /proc/PID/status, such as "VmRSS" (in KiB). */
uint64_t status_number(pid_t pid, const char *key);
/* How often its threads have gone to sleep. */
uint64_t count_sleeps(pid_t pid);
/* Whether every thread is in this state: 'S' for asleep, 'T' for stopped. */
bool threads_are(pid_t pid, char state);
/* Waits until all of its threads sleep, and none has woken between two looks. */
void await_quiet(pid_t pid);

/* As in `rdma resource show`: "pd", "cq", "qp", "cm_id", "mr" or "ctx". NULL adds them all up. */
uint64_t count_kernel_objects(const char *device, const char *kind);
/* All those of the run's device; 0 outside a guest, where other programs may be using it. */
uint64_t count_own_kernel_objects(void);
