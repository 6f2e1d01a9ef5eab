/*
 * The latest keys by which peers could reach a region, and no longer may. mlx5_ib would give such a
 * key to the next registration. Nothing is kept on other devices.
 */
#pragma once

#include "daemon/region/registration.h"

#define SPENT_KEYS_MAX 8

/* Before each registration is made, so that noting its key cannot fail. */
int spent_keys_prepare(const struct region *region, const struct context *context,
		       struct error *error);
void spent_keys_free(const struct region *region);
/* Before the device ends the registration. */
void spent_keys_note(const struct registration *registration);

/* These two are for any thread. They ask what a new registration must avoid. */
bool spent_keys_may_return(const struct registration *registration);
bool spent_keys_have(const struct registration *registration, uint32_t lkey);
