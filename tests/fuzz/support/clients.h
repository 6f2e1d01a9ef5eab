/* The daemon's clients, which do as a script says and check what they are told. */
#pragma once

#include "tests/fuzz/steps.pb-c.h"
#include "tests/fuzz/support/script.h"

/* The target's own. It sees each reply and event that has passed the checks. */
void note_reply(const Rbk__Reply *reply);

/* Connects a client as if to the daemon before, and returns the daemon's end; or -1. */
int clients_resume(uint64_t number);
/* The record says that this client awaits the answer to a goodbye. */
void clients_note_goodbye(uint64_t number);
/* `item` is the field of the RequestStep. */
void clients_run(const struct item *item, const Fuzz__RequestStep *step);
/* The same, where `item` is the RequestStep itself, as a part of another step. */
void clients_run_inner(const struct item *item, const Fuzz__RequestStep *step);
/* Fails unless each request gets its answer, and hangs up. */
void clients_finish(void);
