/* A connection to a served region, with a ring of buffers for the requests in flight. */
#pragma once

#include "client/cli/command.h"
#include "client/transfer/file-message.h"
#include "rdmabroker.h"

#define PIPELINE_SLOTS_MAX 8

struct pipeline {
	const char *address;
	uint32_t right; /* IBV_ACCESS_REMOTE_READ or IBV_ACCESS_REMOTE_WRITE */
	struct rbk_session *session;
	struct ibv_qp *qp;
	struct rbk_descriptor remote;
	bool knows_files; /* the server takes pipeline_ask() */
	bool is_iwarp;
	bool confirms_writes;  /* by a read after each */
	struct ibv_mr *buffer; /* the slots, then a struct file_mailbox */
	size_t slot_size;
	size_t slots;
	size_t lengths[PIPELINE_SLOTS_MAX];
	uint64_t posted; /* requests */
	uint64_t completed;
	uint64_t offset; /* in the remote region, of the next request */
};

/* Connects to the first operand, whose region must grant `right`. Close it whatever the result. */
int pipeline_open(struct pipeline *pipeline, const struct invocation *call, uint32_t right);
void pipeline_close(struct pipeline *pipeline);

size_t pipeline_in_flight(const struct pipeline *pipeline);
/* The buffer of the next request, or NULL while all are in flight. */
void *pipeline_free_slot(const struct pipeline *pipeline);
/* Reads or writes the next `length` bytes of the region, through the free slot. */
int pipeline_post(struct pipeline *pipeline, size_t length);
/* Waits for the oldest request. Its bytes last until the next post. */
int pipeline_complete(struct pipeline *pipeline, const void **bytes, size_t *length);
/* A request to serve, while nothing else is in flight. `answer` may be NULL. */
int pipeline_ask(struct pipeline *pipeline, enum file_request kind, uint64_t number,
		 uint64_t *answer);
/* Waits until `fd` is readable, an event comes or time is up. It fails if the connection ends. */
int pipeline_wait_readable(struct pipeline *pipeline, int fd, int timeout_ms);
