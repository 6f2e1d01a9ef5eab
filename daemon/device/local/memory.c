#include "daemon/device/local/memory.h"

#include <setjmp.h>
#include <signal.h>
#include <string.h>

#include "proto/access.h"

static bool contains(uint64_t start, uint64_t size, uint64_t address, uint64_t length)
{
	return address - start <= size && length <= size - (address - start);
}

static char *bytes_at(const struct relay_mr *mr, uint64_t address, uint64_t length)
{
	return contains(mr->iova, mr->length, address, length) ? mr->start + (address - mr->iova)
							       : NULL;
}

static void append(struct span *span, char *start, uint32_t length)
{
	span->parts[span->count].start = start;
	span->parts[span->count++].length = length;
	span->length += length;
}

void span_of_bytes(struct span *span, void *start, uint32_t length)
{
	span->count = 0;
	span->length = 0;
	append(span, start, length);
}

void span_of_list(struct span *span, struct relay_context *context, const struct ibv_sge *sges,
		  uint32_t count, uint32_t wanted, uint32_t access)
{
	span->count = 0;
	span->length = 0;
	for (const struct ibv_sge *sge = sges; sge < sges + count && span->length < wanted; sge++) {
		uint32_t length = (uint32_t)MIN(sge->length, wanted - span->length);
		if (!length)
			continue;

		const struct relay_mr *mr = relay_find_mr(context, sge->lkey);
		char *start =
			mr && !(access & ~mr->access) ? bytes_at(mr, sge->addr, length) : NULL;
		if (!start)
			return;
		append(span, start, length);
	}
}

static char *through_window(const struct relay_qp *qp, uint32_t rkey, uint64_t address,
			    uint32_t length, uint32_t right)
{
	const struct relay_mw *mw = relay_find_mw(qp->context, rkey);

	if (!mw || !mw->mr || mw->rkey != rkey || !(mw->access & right) ||
	    (mw->type == IBV_MW_TYPE_2 && mw->qpn != qp->qpn))
		return NULL;
	if (mw->access & IBV_ACCESS_ZERO_BASED)
		address += mw->address;
	return contains(mw->address, mw->length, address, length)
		       ? bytes_at(mw->mr, address, length)
		       : NULL;
}

bool span_of_remote(struct span *span, const struct relay_qp *qp, uint32_t rkey, uint64_t address,
		    uint32_t length, uint32_t right)
{
	const struct relay_mr *mr = relay_find_mr(qp->context, rkey);
	char *start = !mr		   ? through_window(qp, rkey, address, length, right)
		      : mr->access & right ? bytes_at(mr, address, length)
					   : NULL;

	span_of_bytes(span, start, length);
	/* An access of no bytes succeeds with any key. */
	return start || !length;
}

/* The bytes at `offset`, of which at most `*length` lie together. */
static char *locate(const struct span *span, uint64_t offset, uint64_t *length)
{
	uint32_t part = 0;

	while (offset >= span->parts[part].length)
		offset -= span->parts[part++].length;
	*length = MIN(*length, span->parts[part].length - offset);
	return span->parts[part].start + offset;
}

void span_copy(const struct span *to, const struct span *from, uint64_t offset, uint64_t length)
{
	for (uint64_t end = offset + length; offset < end; offset += length) {
		length = end - offset;

		char *target = locate(to, offset, &length);
		const char *source = locate(from, offset, &length);
		memmove(target, source, length);
	}
}

static bool may_bind(const struct relay_mr *mr, const struct ring_send *entry)
{
	return mr && mr->access & IBV_ACCESS_MW_BIND &&
	       (!(entry->bind.access & ACCESS_REMOTE_WRITING) ||
		mr->access & IBV_ACCESS_LOCAL_WRITE) &&
	       contains(mr->iova, mr->length, entry->remote_addr, entry->bind.length);
}

bool local_bind(struct relay_qp *qp, const struct ring_send *entry)
{
	struct relay_mw *mw = relay_find_mw(qp->context, entry->immediate);
	struct relay_mr *mr =
		entry->bind.length ? relay_find_mr(qp->context, entry->bind.lkey) : NULL;

	if (!mw || mw->rkey != entry->immediate || (entry->bind.length && !may_bind(mr, entry)))
		return false;
	if (mw->type == IBV_MW_TYPE_1 ? entry->bind.access & IBV_ACCESS_ZERO_BASED : mw->mr || !mr)
		return false;
	mw->rkey = mw->index << MW_KEY_BITS | (uint8_t)entry->rkey;
	mw->mr = mr;
	mw->address = entry->remote_addr;
	mw->length = entry->bind.length;
	mw->access = entry->bind.access;
	mw->qpn = qp->qpn;
	return true;
}

bool local_invalidate(struct relay_context *context, uint32_t rkey)
{
	struct relay_mw *mw = relay_find_mw(context, rkey);

	if (!mw || mw->rkey != rkey || mw->type != IBV_MW_TYPE_2)
		return false;
	mw->mr = NULL;
	return true;
}

static __thread sigjmp_buf *volatile escape;

static void on_bus_error(int number)
{
	if (escape)
		siglongjmp(*escape, 1);
	signal(number, SIG_DFL);
	raise(number);
}

void local_memory_guard_install(void)
{
	struct sigaction action = { .sa_handler = on_bus_error, .sa_flags = SA_NODEFER };

	sigaction(SIGBUS, &action, NULL);
}

bool local_memory_guard(void (*body)(void *), void *argument)
{
	sigjmp_buf here;

	if (sigsetjmp(here, 0)) {
		escape = NULL;
		return false;
	}
	escape = &here;
	body(argument);
	escape = NULL;
	return true;
}
