#include "client/transfer/pipeline.h"

#include <endian.h>
#include <poll.h>
#include <string.h>

#include "client/cli/report.h"
#include "client/query/session.h"
#include "client/transfer/file.h"
#include "proto/access.h"

#define SLOT_SIZE_MAX (256 * KIB)
/* How often a wait for a completion looks for events about the connection. */
#define EVENT_CHECK_MS 250
/* For serve to answer, and to scan its region first, which is slow under emulation. */
#define ANSWER_MS 60000
#define SCAN_MS_PER_MIB 100

static int check_offer(struct pipeline *pipeline)
{
	const struct rbk_descriptor *remote = &pipeline->remote;
	struct rbk_qp_info qp = RBK_INIT(rbk_qp_info);

	if (!remote->length)
		return fail_code(RBK_E_BAD_RANGE,
				 "%s describes a region that has no bytes; check what serves there",
				 pipeline->address);
	if (!(remote->access & pipeline->right))
		return fail_code(RBK_E_WC_REGION_RIGHTS,
				 "the region at %s does not allow %s (its access is %s); "
				 "serve one that does",
				 pipeline->address, access_format(pipeline->right).text,
				 access_format(remote->access).text);
	if (rbk_qp_query(pipeline->qp, &qp) < 0)
		return fail_library();
	if (pipeline->right != IBV_ACCESS_REMOTE_READ) {
		pipeline->confirms_writes = pipeline->is_iwarp && qp.initiator_depth;
		return 0;
	}
	/* A read would wait for ever for its turn. */
	if (!qp.initiator_depth)
		return fail_code(
			RBK_E_WC_QP_RIGHTS,
			"%s takes no RDMA reads; it must accept with a responder depth of 1 or "
			"more",
			pipeline->address);
	return 0;
}

static int connect_to_region(struct pipeline *pipeline)
{
	struct rbk_qp_opts opts =
		RBK_INIT(rbk_qp_opts, .send_depth = 2 * PIPELINE_SLOTS_MAX, .recv_depth = 1);
	struct rbk_device_info device = RBK_INIT(rbk_device_info);
	struct rbk_private_data reply;

	/* The route decides the session's device. */
	if (rbk_route(pipeline->session, pipeline->address, &device) < 0 ||
	    rbk_qp_create(pipeline->session, &opts, &pipeline->qp) < 0 ||
	    rbk_connect(pipeline->qp, pipeline->address,
			RBK_OPTS(rbk_connect_opts, .private_data = FILE_GREETING,
				 .private_data_length = FILE_GREETING_SIZE),
			&reply) < 0)
		return fail_library();
	pipeline->knows_files = has_file_greeting(&reply, RBK_DESCRIPTOR_SIZE);
	pipeline->is_iwarp = device.transport == RBK_TRANSPORT_IWARP;
	if (rbk_descriptor_unpack(reply.bytes, reply.length, &pipeline->remote) < 0)
		return fail("%s does not serve a region: " ERROR_FORMAT, pipeline->address,
			    ERROR_WORDS(rbk_last_error()));
	return check_offer(pipeline);
}

static size_t mailbox_offset(const struct pipeline *pipeline)
{
	return round_up(pipeline->slots * pipeline->slot_size, _Alignof(struct file_mailbox));
}

static int create_buffer(struct pipeline *pipeline)
{
	struct rbk_device_info device = RBK_INIT(rbk_device_info);
	/* One byte more than the region, so that the first read shows input that is too long. */
	size_t useful = MIN(pipeline->remote.length, PIPELINE_SLOTS_MAX * SLOT_SIZE_MAX - 1) + 1;
	uint32_t access = IBV_ACCESS_LOCAL_WRITE;

	if (rbk_device_query(pipeline->session, NULL, &device) < 0)
		return fail_library();
	pipeline->slot_size = MIN(useful, SLOT_SIZE_MAX);
	if (device.max_message_length)
		pipeline->slot_size = MIN(pipeline->slot_size, device.max_message_length);
	pipeline->slots = MIN(useful / pipeline->slot_size, PIPELINE_SLOTS_MAX);
	/* On iWARP the answer to a read arrives as a write. Without this the relay copies it. */
	if (pipeline->is_iwarp)
		access |= IBV_ACCESS_REMOTE_WRITE;
	if (rbk_region_create(pipeline->session,
			      mailbox_offset(pipeline) + sizeof(struct file_mailbox), access, NULL,
			      &pipeline->buffer) < 0)
		return fail_library();
	return 0;
}

int pipeline_open(struct pipeline *pipeline, const struct invocation *call, uint32_t right)
{
	*pipeline = (struct pipeline){ .address = call->operand[0], .right = right };
	if (session_open(call, &pipeline->session) < 0)
		return fail_library();

	int status = connect_to_region(pipeline);
	return status ? status : create_buffer(pipeline);
}

void pipeline_close(struct pipeline *pipeline)
{
	session_close(&pipeline->session);
}

size_t pipeline_in_flight(const struct pipeline *pipeline)
{
	return (size_t)(pipeline->posted - pipeline->completed);
}

static void *slot_of(const struct pipeline *pipeline, uint64_t request)
{
	return (char *)pipeline->buffer->addr + request % pipeline->slots * pipeline->slot_size;
}

void *pipeline_free_slot(const struct pipeline *pipeline)
{
	if (pipeline_in_flight(pipeline) == pipeline->slots)
		return NULL;
	return slot_of(pipeline, pipeline->posted);
}

static int fail_disconnected(const struct pipeline *pipeline)
{
	if (pipeline->is_iwarp)
		return fail_code(
			RBK_E_CONNECTION_LOST,
			"%s at %s failed: the connection was lost, which on iWARP is also how a "
			"peer refuses; check that it is still serving, and what it allows",
			access_format(pipeline->right).text, pipeline->address);
	return fail_code(RBK_E_CONNECTION_LOST,
			 "the connection to %s was lost; check that the peer is still serving",
			 pipeline->address);
}

static int fail_completion(const struct pipeline *pipeline, const struct ibv_wc *wc)
{
	struct rbk_explanation why = RBK_INIT(rbk_explanation);

	/* Requests are taken in order, so a flush here follows no failure of ours. */
	if (wc->status == IBV_WC_WR_FLUSH_ERR)
		return fail_disconnected(pipeline);
	if (rbk_wc_explain(pipeline->qp, wc, &pipeline->remote, &why) < 0)
		return fail("the transfer with %s failed: %s", pipeline->address,
			    ibv_wc_status_str(wc->status));
	if (why.code == RBK_E_WC_PEER_SILENT)
		return fail_code(why.code, "the connection to %s was lost: %s", pipeline->address,
				 why.message);
	return fail_code(why.code, "%s at %s failed: %s%s", access_format(pipeline->right).text,
			 pipeline->address, why.message,
			 why.code == RBK_E_WC_QP_RIGHTS ? " (see --qp-access of serve)" : "");
}

static int check_events(struct pipeline *pipeline)
{
	struct rbk_event *event;
	int status = 0;

	while (!status) {
		int result = rbk_event_next(pipeline->session, 0, &event);

		if (result < 0)
			return result == -EAGAIN ? 0 : fail_library();
		if (event->type == RBK_EVENT_DISCONNECTED)
			status = fail_disconnected(pipeline);
		else if (event->error)
			status = fail_error(event->error);
		rbk_event_free(event);
	}
	return status;
}

/* On iWARP a write completes once it is sent. A read, even of no bytes, waits for the peer. */
static int post_confirmed_write(struct pipeline *pipeline, void *slot, size_t length)
{
	struct ibv_sge bytes = { (uintptr_t)slot, (uint32_t)length, pipeline->buffer->lkey };
	struct ibv_sge none = { bytes.addr, 0, bytes.lkey };
	struct ibv_send_wr write = {
		.wr_id = pipeline->posted,
		.sg_list = &bytes,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.wr.rdma = { pipeline->remote.address + pipeline->offset, pipeline->remote.rkey },
	};
	struct ibv_send_wr read = write;

	read.sg_list = &none;
	read.opcode = IBV_WR_RDMA_READ;
	read.send_flags = IBV_SEND_SIGNALED;
	write.next = &read;
	return rbk_post_send_list(pipeline->qp, &write, NULL);
}

int pipeline_post(struct pipeline *pipeline, size_t length)
{
	void *slot = slot_of(pipeline, pipeline->posted);
	int result;

	if (pipeline->right == IBV_ACCESS_REMOTE_READ)
		result = rbk_post_read(pipeline->qp, pipeline->posted, pipeline->buffer, slot,
				       length, &pipeline->remote, pipeline->offset);
	else if (pipeline->confirms_writes)
		result = post_confirmed_write(pipeline, slot, length);
	else
		result = rbk_post_write(pipeline->qp, pipeline->posted, pipeline->buffer, slot,
					length, &pipeline->remote, pipeline->offset);
	if (result < 0)
		return fail_library();
	pipeline->lengths[pipeline->posted++ % pipeline->slots] = length;
	pipeline->offset += length;
	return 0;
}

static int await_completion(struct pipeline *pipeline, uint64_t deadline_ms)
{
	struct ibv_wc wc;
	int result;

	while ((result = rbk_cq_wait(pipeline->qp->send_cq, EVENT_CHECK_MS, &wc)) == -ETIMEDOUT) {
		int status = check_events(pipeline);

		if (status)
			return status;
		if (monotonic_ms() > deadline_ms)
			return fail_code(RBK_E_NO_ANSWER,
					 "%s does not answer; check that serve is not stopped",
					 pipeline->address);
	}
	if (result < 0)
		return fail_library();
	return wc.status == IBV_WC_SUCCESS ? 0 : fail_completion(pipeline, &wc);
}

int pipeline_complete(struct pipeline *pipeline, const void **bytes, size_t *length)
{
	int status = await_completion(pipeline, UINT64_MAX);

	if (status)
		return status;
	*bytes = slot_of(pipeline, pipeline->completed);
	*length = pipeline->lengths[pipeline->completed++ % pipeline->slots];
	return 0;
}

static int fail_request(const struct pipeline *pipeline, enum file_request kind, uint32_t code)
{
	const struct error_kind *known = error_kind(code);
	const struct error_kind *cause = known ? known : error_kind(RBK_E_UNSUPPORTED);
	const char *address = pipeline->address;

	if (code == RBK_E_UNFINISHED && kind == FILE_CHECK)
		return fail("a load or put changed the region at %s during the copy; copy it again "
			    "[%s]",
			    address, cause->name);
	if (code == RBK_E_UNFINISHED)
		return fail("the file at %s is unfinished; %s [%s]", address, cause->remedy,
			    cause->name);
	if (code == RBK_E_IN_USE)
		return fail("another load or put is writing to the region at %s; wait until it has "
			    "finished [%s]",
			    address, cause->name);
	if (code == RBK_E_WC_QP_RIGHTS)
		return fail("%s at %s failed: the peer's QP does not allow it (see --qp-access of "
			    "serve) [%s]",
			    access_format(pipeline->right).text, address, cause->name);
	if (code == RBK_E_BAD_HANDLE)
		return fail_code(RBK_E_REVOKED, "the region at %s is no longer served", address);
	return fail("%s at %s failed on that host: %s [%s]", access_format(pipeline->right).text,
		    address, cause->meaning, cause->name);
}

static int exchange(struct pipeline *pipeline, struct file_mailbox *mailbox)
{
	uint64_t deadline_ms =
		monotonic_ms() + ANSWER_MS + pipeline->remote.length / MIB * SCAN_MS_PER_MIB;
	struct ibv_mr *mr = pipeline->buffer;
	int status = 0;

	mailbox->in = (struct file_message){ .kind = htobe32(RBK_E_BAD_MESSAGE) };
	if (rbk_post_recv(pipeline->qp, 0, mr, &mailbox->in, sizeof(mailbox->in)) < 0 ||
	    rbk_post_send(pipeline->qp, 0, mr, &mailbox->out, sizeof(mailbox->out)) < 0)
		return fail_library();
	for (int completed = 0; completed < 2 && !status; completed++)
		status = await_completion(pipeline, deadline_ms);
	return status;
}

int pipeline_ask(struct pipeline *pipeline, enum file_request kind, uint64_t number,
		 uint64_t *answer)
{
	struct file_mailbox *mailbox =
		(void *)((char *)pipeline->buffer->addr + mailbox_offset(pipeline));
	int waited_ms = 0;
	int status;

	mailbox->out = (struct file_message){ .kind = htobe32(kind), .number = htobe64(number) };
	do
		status = exchange(pipeline, mailbox);
	while (!status && file_wait_for_turn(be32toh(mailbox->in.kind), &waited_ms));
	if (status)
		return status;
	if (mailbox->in.kind)
		return fail_request(pipeline, kind, be32toh(mailbox->in.kind));
	number = be64toh(mailbox->in.number);
	if (number > pipeline->remote.length)
		return fail_request(pipeline, kind, RBK_E_BAD_RANGE);
	if (answer)
		*answer = number;
	return 0;
}

int pipeline_wait_readable(struct pipeline *pipeline, int fd, int timeout_ms)
{
	struct pollfd fds[] = { { .fd = fd, .events = POLLIN }, { .events = POLLIN } };

	if (rbk_event_fd(pipeline->session, &fds[1].fd) < 0)
		return fail_library();
	if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), timeout_ms)) < 0)
		return fail("cannot wait for input: %s", strerror(errno));
	return fds[1].revents ? check_events(pipeline) : 0;
}
