/* A completion queue, made for one session. */
#pragma once

#include "daemon/queue/channel.h"

struct cq {
	struct object object;
	struct dev_cq dev;
	unsigned int users;	 /* QPs */
	struct channel *channel; /* NULL if it has its own */
	bool overrun;
	bool resizing;
};

extern const struct object_type cq_type;
extern struct registry cqs;

/* The device has yet to make it. `id` is 0 unless it is being restored. NULL if refused. */
struct cq *cq_new(struct session *session, struct session_device *device, uint64_t id,
		  uint32_t entries, struct error *error);
/* Before it is made. */
void cq_use_channel(struct cq *cq, struct channel *channel);
int cq_check_entries(const struct device *device, uint32_t entries, struct error *error);
/* On a worker. */
int cq_create(struct cq *cq, struct error *error);

/* About what a queue takes: rings hold a power of two of entries, each a power of two in size. */
uint64_t queue_memory(uint32_t entries, uint32_t entry_size);
uint64_t cq_memory(uint32_t entries);
uint64_t receive_queue_memory(uint32_t entries, uint32_t sge);
/* Explains why the device did not make a queue of about `bytes`. */
int queue_error(struct error *error, uint64_t bytes, const struct device *device, int result,
		const char *action);
