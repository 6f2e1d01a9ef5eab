#include "daemon/device/local/copier.h"

#include <string.h>

#include "daemon/base/worker.h"
#include "daemon/device/local/copier-state.h"
#include "proto/containers.h"

struct sleeper {
	struct list link;
	sem_t alarm;
};

__thread struct copier *this_copier;

/* A condition variable would take the lock back unannounced, and a busy engine not give way. */
void copiers_await_change(struct copiers *copiers, struct engine *engine)
{
	struct sleeper sleeper;

	sem_init(&sleeper.alarm, 0, 0);
	list_append(&copiers->sleepers, &sleeper.link);
	engine_unlock(&engine);
	while (sem_wait(&sleeper.alarm) < 0)
		continue;
	engine_lock(engine);
	list_remove(&sleeper.link);
}

static void announce_change(struct copiers *copiers)
{
	list_for_each(struct sleeper, sleeper, &copiers->sleepers, link)
		sem_post(&sleeper->alarm);
}

void process_review(struct process *process)
{
	if (process->is_busy)
		return;
	if (process->workers) {
		announce_change(process->copiers);
	} else if ((process->has_unmaps || !list_empty(&process->queue)) &&
		   list_empty(&process->link)) {
		list_append(&process->copiers->runnable, &process->link);
		sem_post(&process->copiers->work);
	}
}

static uint64_t atomic_result(const struct ring_send *entry, uint64_t old)
{
	if (entry->opcode == IBV_WR_ATOMIC_WRITE)
		return entry->atomic.compare_add;
	if (entry->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		return old + entry->atomic.compare_add;
	return old == entry->atomic.compare_add ? entry->atomic.swap : old;
}

static bool carry_out(const struct copy *copy, void *buffer)
{
	const struct span_part *place = &copy->place;
	uint64_t address = (uintptr_t)place->start;

	if (copy->kind == COPY_WRITE)
		return range_write(place->own, address, buffer, place->length);
	if (!range_read(place->own, address, buffer, place->length))
		return false;
	if (copy->kind == COPY_READ)
		return true;

	uint64_t old;
	memcpy(&old, buffer, sizeof(old));

	uint64_t result = atomic_result(&copy->atomic, old);
	return result == old || range_write(place->own, address, &result, sizeof(result));
}

static void end_incoming(struct copy_party *receiver)
{
	if (!receiver || --receiver->incoming || !receiver->awaits_incoming)
		return;
	receiver->awaits_incoming = false;
	task_wake(receiver->task);
	announce_change(this_copier->copiers);
}

static bool has_copy_to_run(void)
{
	return this_copier->copy.kind != COPY_NONE && !this_copier->copy.is_over;
}

static void serve_party(struct copy_party *party)
{
	party->task->ops->serve(party->task);
	if (!has_copy_to_run() && list_empty(&party->link))
		task_wake(party->task);
}

/* The result is taken before a worker can enter, so an MR outlasts the request that wrote to it. */
static void run_copy(void)
{
	struct copy *copy = &this_copier->copy;
	struct process *process = process_at(&copy->place);

	engine_unlock(&this_copier->engine);
	copy->succeeded = carry_out(copy, this_copier->buffer);
	engine_lock(this_copier->engine);
	copy->is_over = true;
	if (copy->kind == COPY_ATOMIC)
		LL_DELETE(this_copier->copiers->in_atomics, this_copier);
	process->is_busy = false;
	end_incoming(copy->receiver);
	if (copy->party) {
		copy->party->copier = NULL;
		serve_party(copy->party);
	}
	process_review(process);
}

static void take_unmaps(struct process *process)
{
	process->has_unmaps = false;
	process->is_busy = true;
	engine_unlock(&this_copier->engine);

	bool has_more = space_take_unmaps(&process->space);
	engine_lock(this_copier->engine);
	process->has_unmaps |= has_more;
	process->is_busy = false;
}

static void take_turn(struct process *process)
{
	list_remove(&process->link);
	if (process->is_busy || process->workers)
		return;
	if (process->has_unmaps)
		take_unmaps(process);

	struct copy_party *party = list_first(&process->queue, struct copy_party, link);
	if (party) {
		list_remove(&party->link);
		this_copier->serves_queued = true;
		serve_party(party);
		this_copier->serves_queued = false;
	}
	process_review(process);
	while (has_copy_to_run())
		run_copy();
	this_copier->copy.kind = COPY_NONE;
}

static void *run(void *argument)
{
	this_copier = argument;

	struct copiers *copiers = this_copier->copiers;
	for (;;) {
		while (sem_wait(&copiers->work) < 0)
			continue;

		ENGINE_LOCKED(this_copier->engine);
		if (copiers->surplus) {
			copiers->surplus--;
			list_append(&copiers->ended, &this_copier->link);
			announce_change(copiers);
			return NULL;
		}

		struct process *process = list_first(&copiers->runnable, struct process, link);
		if (process)
			take_turn(process);
	}
}

static bool on_unmaps(struct watch *watch)
{
	struct process *process = container_of(watch, struct process, unmaps);

	process->has_unmaps = true;
	process_review(process);
	return false;
}

static int start(struct process *process, struct copier *copier, struct task_group *group)
{
	struct copiers *copiers = process->copiers;
	ENGINE_LOCKED(process->engine);

	if (!copiers->runnable.next) {
		sem_init(&copiers->work, 0, 0);
		list_init(&copiers->runnable);
		list_init(&copiers->ended);
		list_init(&copiers->sleepers);
	}

	int result = process->unmaps.fd < 0 ? 0 : engine_watch(group, &process->unmaps);
	if (result == 0 && thread_start(&copier->thread, "copier", run, copier) < 0)
		result = -ENOMEM;
	if (result < 0)
		engine_unwatch(&process->unmaps);
	return result;
}

int process_open(struct copiers *copiers, struct relay_context *context, struct dev_process *dev)
{
	CLEANUP(free_pointer) struct process *process = calloc(1, sizeof(*process));
	CLEANUP(free_pointer) struct copier *copier = calloc(1, sizeof(*copier));
	int result = process && copier ? space_open(&process->space, dev) : -ENOMEM;

	if (result < 0)
		return result;
	process->copiers = copier->copiers = copiers;
	process->engine = copier->engine = context->engine;
	process->unmaps = (struct watch){ process->space.unmaps_fd, .fired = on_unmaps };
	list_init(&process->link);
	list_init(&process->queue);
	result = start(process, copier, &context->group);
	if (result < 0)
		return result;
	dev->state = process;
	process = NULL;
	copier = NULL;
	return 0;
}

/* Gives a copier that has ended. One is sure to be idle, as no copier is in this process. */
static struct copier *stop(struct process *process)
{
	struct copiers *copiers = process->copiers;
	ENGINE_LOCKED(process->engine);

	engine_unwatch(&process->unmaps);
	list_remove(&process->link);
	list_for_each(struct copy_party, party, &process->queue, link) {
		list_remove(&party->link);
		task_wake(party->task);
	}
	copiers->surplus++;
	sem_post(&copiers->work);
	while (list_empty(&copiers->ended))
		copiers_await_change(copiers, process->engine);

	struct copier *copier = list_first(&copiers->ended, struct copier, link);
	list_remove(&copier->link);
	return copier;
}

void process_close(struct dev_process *dev)
{
	struct process *process = dev->state;

	space_enter(&process->space);

	struct copier *copier = stop(process);
	pthread_join(copier->thread, NULL);
	free(copier);
	free(process);
}

struct address_space *process_space(const struct dev_process *dev)
{
	return &((struct process *)dev->state)->space;
}

void space_enter(struct address_space *space)
{
	struct process *process = process_of(space);
	ENGINE_LOCKED(process->engine);

	process->workers++;
	while (process->is_busy)
		copiers_await_change(process->copiers, process->engine);
	process->workers--;
	process->is_busy = true;
}

void space_leave(struct address_space *space)
{
	struct process *process = process_of(space);
	ENGINE_LOCKED(process->engine);

	process->is_busy = false;
	process_review(process);
}
