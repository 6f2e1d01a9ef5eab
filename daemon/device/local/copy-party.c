/* A QP's side of copier.h: it copies what it can itself, and hands the rest to a copier. */
#include <string.h>

#include "daemon/device/local/copier-state.h"
#include "proto/containers.h"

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
		copiers_await_change(copiers, engine);
}

/* Queues the party, unless this thread is a copier and may go into the process now. */
static bool must_wait(struct copy_party *party, struct process *process, bool has_begun)
{
	if (!process)
		return false;
	if (this_copier && !process->is_busy && !process->workers &&
	    (has_begun || this_copier->serves_queued ||
	     (list_empty(&process->queue) && !process->has_unmaps)))
		return false;
	list_append(&process->queue, &party->link);
	process_review(process);
	return true;
}

static enum copy_status begin(enum copy_kind kind, const struct span_part *place,
			      struct copy_party *party, struct copy_party *receiver)
{
	this_copier->copy = (struct copy){ kind, *place, .party = party, .receiver = receiver };
	process_at(place)->is_busy = true;
	party->copier = this_copier;
	if (receiver)
		receiver->incoming++;
	return COPY_LATER;
}

/* Takes the result of the copy that this thread has just made, if that was at `place`. */
static bool take_result(enum copy_kind kind, const struct span_part *place)
{
	if (!this_copier || this_copier->copy.kind != kind ||
	    this_copier->copy.place.own != place->own ||
	    this_copier->copy.place.start != place->start ||
	    this_copier->copy.place.length > place->length)
		return false;
	this_copier->copy.kind = COPY_NONE;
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
		*length = this_copier->copy.place.length;
		return this_copier->copy.succeeded ? COPY_DONE : COPY_BAD_TARGET;
	}
	if (take_result(COPY_READ, &source)) {
		*length = target.length = this_copier->copy.place.length;
		if (!this_copier->copy.succeeded)
			return COPY_BAD_SOURCE;
		if (!target.own) {
			memcpy(target.start, this_copier->buffer, *length);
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
	source.length = target.length = (uint32_t)MIN(*length, sizeof(this_copier->buffer));
	if (source.own)
		return begin(COPY_READ, &source, party, NULL);
	memcpy(this_copier->buffer, source.start, source.length);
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
		memcpy(old, this_copier->buffer, sizeof(*old));
		return this_copier->copy.succeeded ? COPY_DONE : COPY_BAD_TARGET;
	}
	if (must_wait(party, find_rival(copiers, domain, place->start), false) ||
	    must_wait(party, process_at(place), false))
		return COPY_LATER;
	if (!place->own) {
		*old = run_atomic_here(entry, (uint64_t *)(void *)place->start);
		return COPY_DONE;
	}
	begin(COPY_ATOMIC, place, party, receiver);
	this_copier->copy.atomic = *entry;
	this_copier->copy.domain = domain;
	LL_PREPEND(copiers->in_atomics, this_copier);
	return COPY_LATER;
}
