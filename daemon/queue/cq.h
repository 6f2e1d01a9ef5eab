/* A completion queue, made for one session. */
#pragma once

#include "daemon/tenant/session-device.h"

struct cq {
	struct dev_cq dev;
	struct session *session;
	struct session_device *session_device;
	struct list link; /* in its session, once made */
	unsigned int users;
	bool overrun;
	int result; /* of destroying */
	uint64_t origin;
	record_slot slot;
	struct charge charge;
	struct completion_counter *pending;
	struct job job;
};

extern struct registry cqs;

/* The device has yet to make it. `id` is 0 unless it is being restored. NULL if refused. */
struct cq *cq_new(struct session *session, struct session_device *session_device, uint64_t id,
		  uint32_t entries, struct error *error);
int cq_find(struct call *call, uint64_t id, struct cq **cq);
/* It must have no users. */
void cq_destroy(struct cq *cq, struct completion_counter *pending);
void cq_report_overrun(const struct context *context, uint64_t id);

/* About what a queue takes: rings hold a power of two of entries, each a power of two in size. */
uint64_t queue_memory(uint32_t entries, uint32_t entry_size);
/* Explains why the device did not make a queue of about `bytes`. */
int queue_error(struct error *error, uint64_t bytes, const struct device *device, int result,
		const char *action);

call_handler handle_create_cq, handle_destroy_cq;
