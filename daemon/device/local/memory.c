#include "daemon/device/local/memory.h"

#include "proto/access.h"

/* Gives the MR behind the window, and turns `address` into one of that MR. */
static const struct relay_mr *through_window(const struct relay_qp *qp, uint32_t rkey,
					     uint64_t *address, uint32_t length, uint32_t right)
{
	const struct relay_mw *mw = relay_find_mw(qp, rkey);

	if (!mw || !mw->mr || mw->rkey != rkey || !(mw->access & right) ||
	    (mw->type == IBV_MW_TYPE_2 && mw->qpn != qp->qpn))
		return NULL;
	if (mw->access & IBV_ACCESS_ZERO_BASED)
		*address += mw->address;
	return range_contains(mw->address, mw->length, *address, length) ? mw->mr : NULL;
}

bool span_of_remote(struct span *span, const struct relay_qp *qp, uint32_t rkey, uint64_t address,
		    uint32_t length, uint32_t right)
{
	const struct relay_mr *mr = relay_find_mr(qp, rkey);

	if (!mr)
		mr = through_window(qp, rkey, &address, length, right);
	else if (!(mr->access & right))
		mr = NULL;

	char *start = mr ? mr_bytes(mr, address, length) : NULL;
	span_of_bytes(span, start, length);
	span->parts[0].own = start ? mr->own : NULL;
	/* An access of no bytes succeeds with any key. */
	return start || !length;
}

static bool may_bind(const struct relay_mr *mr, const struct ring_send *entry)
{
	return mr && mr->access & IBV_ACCESS_MW_BIND &&
	       (!(entry->bind.access & ACCESS_REMOTE_WRITING) ||
		mr->access & IBV_ACCESS_LOCAL_WRITE) &&
	       range_contains(mr->iova, mr->length, entry->remote_addr, entry->bind.length);
}

bool local_bind(struct relay_qp *qp, const struct ring_send *entry)
{
	struct relay_mw *mw = relay_find_mw(qp, entry->immediate);
	struct relay_mr *mr = entry->bind.length ? relay_find_mr(qp, entry->bind.lkey) : NULL;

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

bool local_invalidate(const struct relay_qp *qp, uint32_t rkey)
{
	struct relay_mw *mw = relay_find_mw(qp, rkey);

	if (!mw || mw->rkey != rkey || mw->type != IBV_MW_TYPE_2)
		return false;
	mw->mr = NULL;
	return true;
}
