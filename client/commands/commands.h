/* The table of commands, and the function that runs each. These return an exit status. */
#pragma once

#include "client/cli/command.h"

/* Ends with a zero entry. */
extern const struct command commands[];

/* Describes `call->command`, or the whole tool if that is NULL. */
int run_help(const struct invocation *call);
int run_create(const struct invocation *call);
int run_delete(const struct invocation *call);
int run_share(const struct invocation *call);
int run_unshare(const struct invocation *call);
int run_load(const struct invocation *call);
int run_dump(const struct invocation *call);
int run_serve(const struct invocation *call);
int run_get(const struct invocation *call);
int run_put(const struct invocation *call);
int run_program(const struct invocation *call);
int run_listing(const struct invocation *call);
int run_show(const struct invocation *call);
int run_watch(const struct invocation *call);
int run_top(const struct invocation *call);
int run_metrics(const struct invocation *call);
int run_doctor(const struct invocation *call);
int run_revoke(const struct invocation *call);
int run_kick(const struct invocation *call);
int run_domain(const struct invocation *call);
int run_status(const struct invocation *call);
int run_explain(const struct invocation *call);
int run_reload(const struct invocation *call);
