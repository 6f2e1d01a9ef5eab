#include "daemon/device/local/copier.h"

#include <string.h>

#include "daemon/base/worker.h"
#include "daemon/device/local/address-space.h"
#include "proto/containers.h"

struct process {
	struct address_space space;
	struct copiers *copiers;
	struct engine *engine;
	struct watch unmaps;
	struct list link;  /* among the runnable */
	struct list queue; /* parties */
	bool is_busy;
	bool has_unmaps;
	unsigned int workers; /* that wait to enter; they go first */
};

enum copy_kind {
	COPY_NONE,
	COPY_READ,
	COPY_WRITE,
	COPY_ATOMIC,
};

struct copy {
	enum copy_kind kind;
	struct span_part place;
	struct copy_party *party; /* NULL if it has cancelled */
	struct copy_party *receiver;
	bool is_over;
	bool succeeded;
	struct ring_send atomic;
	const struct task_group *domain; /* of an atomic's word */
};

struct copier {
	pthread_t thread;
	struct copiers *copiers;
	struct engine *engine;
	struct list link;
	struct copier *next; /* among those in atomics */
	bool serves_queued;  /* a party that has had its wait */
	struct copy copy;
	_Alignas(uint64_t) char buffer[OWN_COPY_BYTES];
};

struct sleeper {
	struct list link;
	sem_t alarm;
};

static __thread struct copier *self;

static struct process *process_of(struct address_space *space)
{
	return container_of(space, struct process, space);
}

static struct process *process_at(const struct span_part *part)
{
	return part->own ? process_of(part->own->space) : NULL;
}

/* A condition variable would take the lock back unannounced, and a busy engine not give way. */
static void sleep_until_change(struct copiers *copiers, struct engine *engine)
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

/* If the process is free, calls whoever is next. */
static void review(struct process *process)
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
	announce_change(self->copiers);
}

static bool has_copy_to_run(void)
{
	return self->copy.kind != COPY_NONE && !self->copy.is_over;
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
	struct copy *copy = &self->copy;
	struct process *process = process_at(&copy->place);

	engine_unlock(&self->engine);
	copy->succeeded = carry_out(copy, self->buffer);
	engine_lock(self->engine);
	copy->is_over = true;
	if (copy->kind == COPY_ATOMIC)
		LL_DELETE(self->copiers->in_atomics, self);
	process->is_busy = false;
	end_incoming(copy->receiver);
	if (copy->party) {
		copy->party->copier = NULL;
		serve_party(copy->party);
	}
	review(process);
}

static void take_unmaps(struct process *process)
{
	process->has_unmaps = false;
	process->is_busy = true;
	engine_unlock(&self->engine);

	bool has_more = space_take_unmaps(&process->space);
	engine_lock(self->engine);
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
		self->serves_queued = true;
		serve_party(party);
		self->serves_queued = false;
	}
	review(process);
	while (has_copy_to_run())
		run_copy();
	self->copy.kind = COPY_NONE;
}

static void *run(void *argument)
{
	self = argument;

	struct copiers *copiers = self->copiers;
	for (;;) {
		while (sem_wait(&copiers->work) < 0)
			continue;

		ENGINE_LOCKED(self->engine);
		if (copiers->surplus) {
			copiers->surplus--;
			list_append(&copiers->ended, &self->link);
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
	review(process);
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
		sleep_until_change(copiers, process->engine);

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
		sleep_until_change(process->copiers, process->engine);
	process->workers--;
	process->is_busy = true;
}

void space_leave(struct address_space *space)
{
	struct process *process = process_of(space);
	ENGINE_LOCKED(process->engine);

	process->is_busy = false;
	review(process);
}

void party_init(struct copy_party *party, struct task *task)
{
	*party = (struct copy_party){ .task = task };
	list_init(&party->link);
}

void party_cancel(struct copy_party *party)
{
	list_remove(&party->link);
	if (party->copier)
		party->copier->copy.party = NULL;
	party->copier = NULL;
}

bool party_has_incoming(struct copy_party *party)
{
	party->awaits_incoming = party->incoming;
	return party->incoming;
}

void party_await_incoming(struct copy_party *party, struct copiers *copiers, struct engine *engine)
{
	ENGINE_LOCKED(engine);

	while (party_has_incoming(party))
		sleep_until_change(copiers, engine);
}

/* Queues the party, unless this thread is a copier and may go into the process now. */
static bool must_wait(struct copy_party *party, struct process *process, bool has_begun)
{
	if (!process)
		return false;
	if (self && !process->is_busy && !process->workers &&
	    (has_begun || self->serves_queued ||
	     (list_empty(&process->queue) && !process->has_unmaps)))
		return false;
	list_append(&process->queue, &party->link);
	review(process);
	return true;
}

static enum copy_status begin(enum copy_kind kind, const struct span_part *place,
			      struct copy_party *party, struct copy_party *receiver)
{
	self->copy = (struct copy){ kind, *place, .party = party, .receiver = receiver };
	process_at(place)->is_busy = true;
	party->copier = self;
	if (receiver)
		receiver->incoming++;
	return COPY_LATER;
}

/* Takes the result of the copy that this thread has just made, if that was at `place`. */
static bool take_result(enum copy_kind kind, const struct span_part *place)
{
	if (!self || self->copy.kind != kind || self->copy.place.own != place->own ||
	    self->copy.place.start != place->start || self->copy.place.length > place->length)
		return false;
	self->copy.kind = COPY_NONE;
	return true;
}

enum copy_status party_copy(struct copy_party *party, struct copy_party *receiver,
			    const struct span *to, const struct span *from, uint64_t offset,
			    uint64_t *length)
{
	struct span_part target = span_part_at(to, offset, *length);
	struct span_part source = span_part_at(from, offset, target.length);

	*length = target.length = source.length;
	if (!source.own && !target.own) {
		memmove(target.start, source.start, *length);
		return COPY_DONE;
	}
	if (take_result(COPY_WRITE, &target)) {
		*length = self->copy.place.length;
		return self->copy.succeeded ? COPY_DONE : COPY_BAD_TARGET;
	}
	if (take_result(COPY_READ, &source)) {
		*length = target.length = self->copy.place.length;
		if (!self->copy.succeeded)
			return COPY_BAD_SOURCE;
		if (!target.own) {
			memcpy(target.start, self->buffer, *length);
			return COPY_DONE;
		}
		/* Reading again later is better than keeping a buffer for a slow process. */
		return must_wait(party, process_at(&target), true)
			       ? COPY_LATER
			       : begin(COPY_WRITE, &target, party, receiver);
	}
	if (must_wait(party, process_at(&target), false) ||
	    must_wait(party, process_at(&source), false))
		return COPY_LATER;
	source.length = target.length = (uint32_t)MIN(*length, sizeof(self->buffer));
	if (source.own)
		return begin(COPY_READ, &source, party, NULL);
	memcpy(self->buffer, source.start, source.length);
	return begin(COPY_WRITE, &target, party, receiver);
}

static uint64_t run_atomic_here(const struct ring_send *entry, uint64_t *word)
{
	uint64_t old = entry->atomic.compare_add; /* or an atomic write's bytes */

	if (entry->opcode == IBV_WR_ATOMIC_WRITE)
		return __atomic_exchange_n(word, old, __ATOMIC_SEQ_CST);
	if (entry->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		return __atomic_fetch_add(word, old, __ATOMIC_SEQ_CST);
	__atomic_compare_exchange_n(word, &old, entry->atomic.swap, false, __ATOMIC_SEQ_CST,
				    __ATOMIC_SEQ_CST);
	return old;
}

/*
 * The process in which an atomic is half done that may be on this word, or NULL. Processes and
 * regions can share a page, and only the offset in it is sure to be the same. Other domains do not
 * count, since a slow page of theirs would then hold this one up.
 */
static struct process *find_rival(const struct copiers *copiers, const struct task_group *domain,
				  const char *word)
{
	for (const struct copier *other = copiers->in_atomics; other; other = other->next) {
		const struct copy *copy = &other->copy;

		if (copy->domain == domain &&
		    ((uintptr_t)copy->place.start - (uintptr_t)word) % base_page_size() == 0)
			return process_at(&copy->place);
	}
	return NULL;
}

enum copy_status party_run_atomic(struct copiers *copiers, struct copy_party *party,
				  struct copy_party *receiver, const struct span *word,
				  const struct ring_send *entry, uint64_t *old)
{
	const struct span_part *place = &word->parts[0];
	const struct task_group *domain = receiver->task->group;

	if (take_result(COPY_ATOMIC, place)) {
		memcpy(old, self->buffer, sizeof(*old));
		return self->copy.succeeded ? COPY_DONE : COPY_BAD_TARGET;
	}
	if (must_wait(party, find_rival(copiers, domain, place->start), false) ||
	    must_wait(party, process_at(place), false))
		return COPY_LATER;
	if (!place->own) {
		*old = run_atomic_here(entry, (uint64_t *)(void *)place->start);
		return COPY_DONE;
	}
	begin(COPY_ATOMIC, place, party, receiver);
	self->copy.atomic = *entry;
	self->copy.domain = domain;
	LL_PREPEND(copiers->in_atomics, self);
	return COPY_LATER;
}
