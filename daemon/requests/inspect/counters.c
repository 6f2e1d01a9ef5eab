#include "daemon/requests/inspect/counters.h"

#include <string.h>

#include "daemon/tenant/context.h"

static const char *const transfers[TRANSFER_KINDS] = {
	[TRANSFER_SEND] = "send", [TRANSFER_RECEIVE] = "receive", [TRANSFER_WRITE] = "write",
	[TRANSFER_READ] = "read", [TRANSFER_ATOMIC] = "atomic",
};

/* The enumerators' names, which libibverbs does not give. The relay counts others as general. */
static const char *const statuses[TALLY_STATUSES] = {
	[IBV_WC_LOC_LEN_ERR] = "loc_len_err",
	[IBV_WC_LOC_QP_OP_ERR] = "loc_qp_op_err",
	[IBV_WC_LOC_EEC_OP_ERR] = "loc_eec_op_err",
	[IBV_WC_LOC_PROT_ERR] = "loc_prot_err",
	[IBV_WC_MW_BIND_ERR] = "mw_bind_err",
	[IBV_WC_BAD_RESP_ERR] = "bad_resp_err",
	[IBV_WC_LOC_ACCESS_ERR] = "loc_access_err",
	[IBV_WC_REM_INV_REQ_ERR] = "rem_inv_req_err",
	[IBV_WC_REM_ACCESS_ERR] = "rem_access_err",
	[IBV_WC_REM_OP_ERR] = "rem_op_err",
	[IBV_WC_RETRY_EXC_ERR] = "retry_exc_err",
	[IBV_WC_RNR_RETRY_EXC_ERR] = "rnr_retry_exc_err",
	[IBV_WC_LOC_RDD_VIOL_ERR] = "loc_rdd_viol_err",
	[IBV_WC_REM_INV_RD_REQ_ERR] = "rem_inv_rd_req_err",
	[IBV_WC_REM_ABORT_ERR] = "rem_abort_err",
	[IBV_WC_INV_EECN_ERR] = "inv_eecn_err",
	[IBV_WC_INV_EEC_STATE_ERR] = "inv_eec_state_err",
	[IBV_WC_FATAL_ERR] = "fatal_err",
	[IBV_WC_RESP_TIMEOUT_ERR] = "resp_timeout_err",
	[IBV_WC_GENERAL_ERR] = "general_err",
};

/* Other events are no errors. */
static const char *const events[TALLY_STATUSES] = {
	[IBV_EVENT_CQ_ERR] = "cq_err",
	[IBV_EVENT_QP_FATAL] = "qp_fatal",
	[IBV_EVENT_QP_REQ_ERR] = "qp_req_err",
	[IBV_EVENT_QP_ACCESS_ERR] = "qp_access_err",
	[IBV_EVENT_PATH_MIG_ERR] = "path_mig_err",
	[IBV_EVENT_SRQ_ERR] = "srq_err",
};

/* Those that are not 0. Without `names`, an index is an error's code. */
static size_t list_counts(struct page *page, Rbk__Count ***rows, const uint64_t *counts,
			  uint32_t size, const char *const *names)
{
	size_t count = 0;

	*rows = page_allocate(page, size * sizeof(void *));
	for (uint32_t i = 0; i < size; i++) {
		if (!counts[i] || (names && !names[i]))
			continue;

		Rbk__Count *row = page_message(page, &rbk__count__descriptor);
		row->name = (char *)(names ? names[i] : error_kind(i)->name);
		row->count = counts[i];
		(*rows)[count++] = row;
	}
	return count;
}

static size_t list_traffic(struct page *page, Rbk__Count ***rows, const _Atomic uint64_t *counts,
			   uint32_t size, const char *const *names)
{
	uint64_t plain[TALLY_STATUSES];

	for (uint32_t i = 0; i < size; i++)
		plain[i] = counts[i];
	return list_counts(page, rows, plain, size, names);
}

static Rbk__Counters *to_wire(struct page *page, const struct tally *tally)
{
	Rbk__Counters *wire = page_message(page, &rbk__counters__descriptor);
	const struct traffic *traffic = &tally->traffic;

	wire->n_refusals = list_counts(page, &wire->refusals, tally->refusals, TALLY_CODES, NULL);
	wire->n_connection_errors = list_counts(page, &wire->connection_errors,
						tally->connection_errors, TALLY_CODES, NULL);
	wire->n_queue_errors =
		list_counts(page, &wire->queue_errors, tally->queue_errors, TALLY_STATUSES, events);
	wire->n_completion_errors = list_traffic(page, &wire->completion_errors, traffic->failures,
						 TALLY_STATUSES, statuses);
	wire->n_relay_requests = list_traffic(page, &wire->relay_requests, traffic->requests,
					      TRANSFER_KINDS, transfers);
	wire->n_relay_bytes =
		list_traffic(page, &wire->relay_bytes, traffic->bytes, TRANSFER_KINDS, transfers);
	return wire;
}

static void add_open_contexts(struct tally *sum, const struct domain *domain)
{
	list_for_each(struct context, context, &domain->contexts, link) {
		struct dev_context *dev = &context->dev;

		if (context->ready && dev->backend->add_traffic)
			dev->backend->add_traffic(dev, &sum->traffic);
		else
			traffic_add(&sum->traffic, &dev->traffic);
	}
}

Rbk__Counters *counters_of_domain(struct page *page, const struct domain *domain)
{
	struct tally sum = domain->tally;

	add_open_contexts(&sum, domain);
	return to_wire(page, &sum);
}

Rbk__Counters *counters_of_host(struct page *page)
{
	struct tally sum = host_tally;

	registry_for_each(struct domain, domain, &domains)
		add_open_contexts(&sum, domain);
	return to_wire(page, &sum);
}

uint64_t counters_of_former_users(struct page *page, Rbk__Listing *listing, uint64_t after)
{
	listing->former_users = page_allocate(page, FORMER_USERS_MAX * sizeof(void *));
	for (uint64_t i = after; i < FORMER_USERS_MAX; i++) {
		const struct former_user *user = &former_users[i];

		if (!user->order || (*page->domain && strcmp(page->domain, user->name) != 0))
			continue;
		if (!page_has_room(page))
			return i;

		Rbk__DomainInfo *row = page_message(page, &rbk__domain_info__descriptor);
		row->name = page_text(page, user->name);
		row->uid = user->uid;
		row->counters = to_wire(page, &user->tally);
		listing->former_users[listing->n_former_users++] = row;
	}
	return 0;
}
