/* The kernel's own list of what an inherited context holds, against which the record is checked. */
#pragma once

#include "daemon/device/backend.h"

struct handles;

/* NULL if it cannot be had. */
struct handles *handles_list(struct dev_context *context);
/* Whether the kernel has it, and nobody has claimed it. NULL has none. */
bool handles_can_claim(const struct handles *handles, enum handle_kind kind, uint32_t handle);
/* Takes it, and returns true, if it can. */
bool handles_claim(struct handles *handles, enum handle_kind kind, uint32_t handle);
/* Destroys the objects that nobody claimed, returns how many, and frees the list. */
size_t handles_sweep(struct handles *handles);
