#include "daemon/base/worker.h"

#include <malloc.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "daemon/base/loop.h"

#define THREAD_STACK_SIZE (512 * KIB)
/* More idle workers than this end, since each keeps the stack and the heap blocks that it used. */
#define IDLE_WORKERS_MAX 8
#define JOBS_PER_TRIM 1024

struct worker {
	pthread_t thread;
	bool must_be_joined; /* the loop's own */
	bool is_running;
};

/* Shared with the workers. */
static struct worker workers[WORKERS_MAX];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
static struct list runnable = LIST_INIT_STATIC(runnable);
static struct list finished = LIST_INIT_STATIC(finished);
static unsigned int unfinished;
static unsigned int thread_count;
static unsigned int jobs_since_trim;
static bool stopping;
static int finished_fd = -1;

/* The loop's own. */
static size_t job_count;
static struct event *finished_watch;

int thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument)
{
	pthread_attr_t attributes;
	sigset_t blocked;
	sigset_t before;

	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	int failure = pthread_create(thread, &attributes, body, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	if (!failure && name)
		pthread_setname_np(*thread, name);
	return -failure;
}

/* NULL if the worker is to end. */
static struct job *wait_for_job(struct worker *worker)
{
	pthread_mutex_lock(&lock);
	/* By itself the allocator gives back only the end of its heap. */
	if (!unfinished && jobs_since_trim >= JOBS_PER_TRIM) {
		jobs_since_trim = 0;
		pthread_mutex_unlock(&lock);
		malloc_trim(0);
		pthread_mutex_lock(&lock);
	}
	while (list_empty(&runnable) && !stopping && thread_count <= unfinished + IDLE_WORKERS_MAX)
		pthread_cond_wait(&wake, &lock);

	struct job *job = list_first(&runnable, struct job, link);
	if (job) {
		list_remove(&job->link);
		jobs_since_trim++;
	} else {
		worker->is_running = false;
		thread_count--;
	}
	pthread_mutex_unlock(&lock);
	return job;
}

static void *work(void *worker)
{
	for (struct job *job; (job = wait_for_job(worker));) {
		job->run(job);

		pthread_mutex_lock(&lock);
		bool first = list_empty(&finished);
		list_append(&finished, &job->link);
		unfinished--;
		pthread_mutex_unlock(&lock);
		if (first)
			eventfd_write(finished_fd, 1);
	}
	return NULL;
}

static void join(struct worker *worker)
{
	if (worker->must_be_joined)
		pthread_join(worker->thread, NULL);
	worker->must_be_joined = false;
}

static int add_thread(void)
{
	struct worker *worker = workers;

	pthread_mutex_lock(&lock);
	while (worker->is_running)
		worker++;
	worker->is_running = true;
	thread_count++;
	pthread_mutex_unlock(&lock);
	join(worker);

	int result = thread_start(&worker->thread, "worker", work, worker);
	worker->must_be_joined = result == 0;
	if (result < 0) {
		pthread_mutex_lock(&lock);
		worker->is_running = false;
		thread_count--;
		pthread_mutex_unlock(&lock);
	}
	return result;
}

static void hand_to_worker(struct job *job)
{
	job->work_queue->running++;
	pthread_mutex_lock(&lock);
	list_append(&runnable, &job->link);
	unfinished++;
	bool needs_thread = thread_count < MIN(unfinished, WORKERS_MAX);
	pthread_mutex_unlock(&lock);

	/* If no thread can be added, those that there are get to the job in turn. */
	if (needs_thread)
		add_thread();
	pthread_cond_signal(&wake);
}

static void enter_work_queue(struct job *job)
{
	if (!job->work_queue->running)
		list_init(&job->work_queue->waiting);
	if (job->work_queue->running < QUEUE_WORKERS_MAX)
		hand_to_worker(job);
	else
		list_append(&job->work_queue->waiting, &job->link);
}

static void complete(struct job *job)
{
	struct job *waiting = list_first(&job->work_queue->waiting, struct job, link);
	struct job *successor = NULL;

	job->work_queue->running--;
	if (waiting) {
		list_remove(&waiting->link);
		hand_to_worker(waiting);
	}
	if (job->serial_queue) {
		successor = list_first(&job->serial_queue->waiting, struct job, link);
		job->serial_queue->busy = successor;
	}
	if (successor)
		list_remove(&successor->link);
	job->done(job);
	if (successor)
		enter_work_queue(successor);
	job_count--;
}

static void on_finished(int fd, short what, void *unused)
{
	struct list jobs;
	eventfd_t count;

	eventfd_read(fd, &count);
	pthread_mutex_lock(&lock);
	list_take_all(&jobs, &finished);
	pthread_mutex_unlock(&lock);
	list_for_each(struct job, job, &jobs, link) {
		list_remove(&job->link);
		complete(job);
	}
}

void job_submit(struct job *job, struct work_queue *work_queue, struct serial_queue *serial_queue,
		void (*run)(struct job *job), void (*done)(struct job *job))
{
	*job = (struct job){
		.run = run, .done = done, .work_queue = work_queue, .serial_queue = serial_queue
	};
	job_count++;
	if (serial_queue && serial_queue->busy) {
		list_append(&serial_queue->waiting, &job->link);
		return;
	}
	if (serial_queue) {
		serial_queue->busy = true;
		list_init(&serial_queue->waiting);
	}
	enter_work_queue(job);
}

bool workers_idle(void)
{
	return job_count == 0;
}

int workers_start(void)
{
	stopping = false;
	finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (finished_fd < 0)
		return -errno;
	finished_watch = loop_watch(finished_fd, on_finished, NULL);
	if (!finished_watch)
		return -ENOMEM;
	/* Else each thread may get a heap of its own, whose end no trim gives back. */
	mallopt(M_ARENA_MAX, 1);
	return add_thread();
}

void workers_finish(void)
{
	while (!workers_idle())
		event_base_loop(loop, EVLOOP_ONCE);
}

void workers_stop(void)
{
	workers_finish();
	pthread_mutex_lock(&lock);
	stopping = true;
	pthread_cond_broadcast(&wake);
	pthread_mutex_unlock(&lock);
	for (size_t i = 0; i < WORKERS_MAX; i++)
		join(&workers[i]);
	loop_cancel(&finished_watch);
	close_fd(&finished_fd);
}
