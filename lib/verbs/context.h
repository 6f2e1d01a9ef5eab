/* Opening and closing contexts. Each that ibv_open_device() gives has a session of its own. */
#pragma once

#include "rdmabroker.h"

/*
 * Gives the context itself, unless it was opened before fork(). Then it gives one of this process
 * on the same device, which it opens at the first time.
 */
struct ibv_context *context_current(struct ibv_context *verbs);
