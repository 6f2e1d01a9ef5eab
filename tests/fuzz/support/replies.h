/* What the files of the target `replies` share. */
#pragma once

#include <rdmabroker.h>

#include "tests/fuzz/steps.pb-c.h"
#include "tests/fuzz/support/fuzz.h"

#define ADDRESS "127.0.0.1:7000"

enum kind {
	REGION,
	WINDOW,
	MW,
	CQ,
	QP,
	LISTENER,
	REQUEST,
	CM_ID,
	KINDS,
};

extern struct rbk_session *session;

/* A failure must come with a sound error. */
bool ok(int result);
/* Whether a call that destroys an object has freed it. */
bool is_destroyed(int result);

void keep(enum kind kind, void *handle);
/* NULL if there is none. */
void *pick(enum kind kind, uint32_t number);
void forget(enum kind kind, uint32_t number);

/* connection-calls.c */

void start_listening(const Fuzz__Call *call);
void find_route(const Fuzz__Call *call);
void connect_qp(const Fuzz__Call *call);
void answer_request(const Fuzz__Call *call);
void create_cm_id(const Fuzz__Call *call);
void use_cm_id(const Fuzz__Call *call);
void check_cm_info(const struct rbk_cm_info *info);
