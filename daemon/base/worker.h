/* Threads for whatever can take long, so that the loop never waits. */
#pragma once

#include <pthread.h>

#include "daemon/base/list.h"

#define WORKERS_MAX 256
#define QUEUE_WORKERS_MAX 8

/* Jobs of one domain. It gets only a share of the threads, so it cannot starve another. */
struct work_queue {
	struct list waiting;
	unsigned int running;
};

/* The jobs of one object. Each starts after the one before it has run and is done. */
struct serial_queue {
	struct list waiting;
	bool busy;
};

/* Part of the object that it works on, so that destroying needs no memory. */
struct job {
	void (*run)(struct job *job);  /* on a worker */
	void (*done)(struct job *job); /* then on the loop; it may free the job */
	struct work_queue *work_queue;
	struct serial_queue *serial_queue;
	struct list link;
};

int workers_start(void);
/* Waits for all jobs, running the loop meanwhile, and ends the threads. */
void workers_stop(void);
bool workers_idle(void);
/* Runs the loop until they are. */
void workers_finish(void);

/* `serial_queue` may be NULL. Both queues start as zeros. */
void job_submit(struct job *job, struct work_queue *work_queue, struct serial_queue *serial_queue,
		void (*run)(struct job *job), void (*done)(struct job *job));

/* Starts a thread that takes no signals and has a small stack. Returns a negative errno. */
int thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument);
