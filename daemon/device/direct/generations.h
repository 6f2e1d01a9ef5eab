/*
 * A client can destroy an object by its handle, which the kernel then gives to the next one made.
 * Counting each handle's uses keeps the daemon from taking that one for the old. For any thread.
 */
#pragma once

#include "daemon/device/backend.h"

/* Notes that the daemon has made an object with this handle, and gives its generation. */
uint32_t generation_next(struct dev_context *context, uint32_t handle);
/* Whether the daemon has since been given the handle for another object. */
bool generation_is_past(struct dev_context *context, uint32_t handle, uint32_t generation);
void generations_free(struct dev_context *context);
