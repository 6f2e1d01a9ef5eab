#include "daemon/device/direct/self-test.h"

#include <poll.h>
#include <sys/mman.h>

#include "daemon/device/backend-wire.h"
#include "daemon/device/memlock.h"
#include "daemon/device/path.h"
#include "proto/driver/driver.h"

#define WAIT_MS 3000
#define DEPTH 4
#define PKEY_FULL_MEMBER 0x8000
/* Inline, this is more than one block of an mlx5 send queue. */
#define MESSAGE_SIZE 100
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

struct buffers {
	uint8_t from[MESSAGE_SIZE];
	uint8_t to[MESSAGE_SIZE];
};

/* In the order in which they are made. */
enum stage {
	NOTHING,
	CONTEXT,
	CLIENT,
	PD,
	REGION,
	CQ,
	QP
};

struct rig {
	const struct backend *backend;
	const struct driver *driver;
	enum stage stage;
	struct buffers *buffers;
	/* The daemon's side. */
	struct dev_context context;
	struct dev_client client;
	struct dev_pd pd;
	struct dev_mr mr;
	struct dev_cq cq;
	struct dev_qp qp;
	/* The client's side. */
	struct doorbell_page doorbells;
	void *driver_cq;
	void *driver_qp;
};

static void take_down(struct rig *rig)
{
	if (rig->driver_qp)
		rig->driver->detach_qp(rig->driver_qp, false);
	if (rig->driver_cq)
		rig->driver->detach_cq(rig->driver_cq);
	if (rig->doorbells.start)
		munmap(rig->doorbells.start, rig->doorbells.size);
	free(rig->driver_qp);
	free(rig->driver_cq);
	if (rig->stage >= QP)
		rig->backend->destroy_qp(&rig->client, &rig->qp);
	if (rig->stage >= CQ)
		rig->backend->destroy_cq(&rig->client, &rig->cq);
	close_fd(&rig->cq.notify_fd);
	if (rig->stage >= REGION)
		rig->backend->dereg_mr(&rig->context, &rig->mr);
	if (rig->stage >= PD)
		rig->backend->dealloc_pd(&rig->context, &rig->pd);
	if (rig->stage >= CLIENT)
		rig->backend->detach(&rig->client);
	if (rig->stage >= CONTEXT)
		rig->backend->close(&rig->context);
	if (rig->buffers)
		munmap(rig->buffers, sizeof(*rig->buffers));
}

/* Returns whether the step worked. */
static bool reach(struct rig *rig, enum stage stage, int result, const char *action,
		  struct error *error)
{
	if (result == 0)
		rig->stage = stage;
	else if (memlock_explain(result, base_page_size(), error) == 0)
		device_error(error, rig->context.device, result, action);
	return result == 0;
}

static bool make_objects(struct rig *rig, struct error *error)
{
	const struct backend *backend = rig->backend;
	void *start = mmap(NULL, sizeof(*rig->buffers), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (!reach(rig, NOTHING, start == MAP_FAILED ? -errno : 0, "get memory", error))
		return false;
	rig->buffers = start;
	return reach(rig, CONTEXT, backend->open(&rig->context), "open a context", error) &&
	       reach(rig, CLIENT, backend->attach(&rig->client), "serve a session", error) &&
	       reach(rig, PD, backend->alloc_pd(&rig->context, &rig->pd), "allocate a PD", error) &&
	       reach(rig, REGION,
		     backend->reg_mr(&rig->context, &rig->pd, start, sizeof(*rig->buffers),
				     (uintptr_t)start, ACCESS, &rig->mr),
		     "register memory", error) &&
	       reach(rig, CQ, backend->create_cq(&rig->client, &rig->cq), "create a CQ", error) &&
	       reach(rig, QP, backend->create_qp(&rig->client, &rig->qp), "create a QP", error);
}

/* A limited member of an InfiniBand partition cannot reach itself. */
static uint16_t full_partition(const struct device *device)
{
	uint16_t pkey;

	for (uint16_t index = 0; index < device->limits.pkey_count; index++)
		if (device->ops->query_pkey(device, index, &pkey) == 0 && pkey > PKEY_FULL_MEMBER)
			return index;
	return 0;
}

static bool connect_to_itself(struct rig *rig, struct local_end *end,
			      const struct conn_options *options, struct error *error)
{
	struct device *device = rig->context.device;
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT,
				    .pkey_index = full_partition(device),
				    .port_num = device->port,
				    .qp_access_flags = ACCESS };
	struct path path;

	end->endpoint.qpn = rig->qp.qpn;
	if (path_between(&path, device, end, &end->endpoint, options, error) < 0)
		return false;

	int result = rig->backend->modify_qp(&rig->client, &rig->qp, &init, IBV_QP_STATE | TO_INIT);
	if (result == 0)
		result = rig->backend->modify_qp(&rig->client, &rig->qp, &path.rtr, path.rtr_mask);
	if (result == 0)
		result = rig->backend->modify_qp(&rig->client, &rig->qp, &path.rts, path.rts_mask);
	if (!is_unreachable(result))
		return reach(rig, QP, result, "connect a QP to itself", error);
	error_set(error, RBK_E_NO_ROUTE, NULL, "%s has no route to its own address", device->name);
	error->retry = true;
	return false;
}

/* From the messages and fds that a client is sent. */
static int map_queues(struct rig *rig, struct error *error)
{
	const struct driver *driver = rig->driver;
	Rbk__Device device = RBK__DEVICE__INIT;
	struct cq_message cq;
	struct qp_message qp;

	device.driver = driver_info_to_wire(&rig->context.info);
	if (driver->map_doorbells &&
	    driver->map_doorbells(&rig->doorbells, &device, rig->client.fd, error) < 0)
		return error_result(error);

	struct queue_source source = { rig->client.fd, rig->cq.ring_fd, rig->doorbells.start };
	rig->driver_cq = calloc(1, driver->cq_size);
	if (!rig->driver_cq)
		return error_no_memory(error);
	if (driver->attach_cq(rig->driver_cq, cq_to_wire(&rig->cq, &cq), &source, error) < 0)
		return error_result(error);
	source.ring_fd = rig->qp.ring_fd;
	rig->driver_qp = calloc(1, driver->qp_size);
	if (!rig->driver_qp)
		return error_no_memory(error);
	return driver->attach_qp(
		rig->driver_qp,
		&(struct qp_parts){ rig->qp.type, rig->driver_cq, rig->driver_cq, NULL },
		qp_to_wire(&rig->qp, &qp), &source, error);
}

static int post(struct rig *rig, enum ibv_wr_opcode opcode)
{
	const struct driver *driver = rig->driver;
	struct ibv_sge from = { (uintptr_t)rig->buffers->from, MESSAGE_SIZE, rig->mr.lkey };
	struct ibv_sge to = { (uintptr_t)rig->buffers->to, MESSAGE_SIZE, rig->mr.lkey };
	bool reads = opcode == IBV_WR_RDMA_READ;
	struct ibv_send_wr wr = {
		.wr_id = opcode,
		.sg_list = reads ? &to : &from,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { reads ? from.addr : to.addr, rig->mr.rkey },
	};

	if (opcode == IBV_WR_SEND) {
		wr.send_flags |= IBV_SEND_INLINE;
		driver->write_recv(rig->driver_qp, &(struct ibv_recv_wr){ opcode, NULL, &to, 1 },
				   MESSAGE_SIZE);
		if (driver->commit_recvs)
			driver->commit_recvs(rig->driver_qp);
	}
	/* Clients use both writers. */
	if (opcode == IBV_WR_RDMA_WRITE)
		driver->write_plain(rig->driver_qp, &wr, MESSAGE_SIZE, false);
	else
		driver->write_send(rig->driver_qp, &wr, MESSAGE_SIZE, NULL);
	if (driver->commit_sends)
		driver->commit_sends(rig->driver_qp);
	return driver->ring_sends ? driver->ring_sends(rig->driver_qp) : 0;
}

static bool await_event(struct rig *rig, uint64_t deadline_ms)
{
	struct pollfd channel = { rig->cq.notify_fd, POLLIN, 0 };
	uint64_t now_ms = monotonic_ms();
	uint64_t event;

	if (poll(&channel, 1, (int)(deadline_ms - MIN(now_ms, deadline_ms))) != 1 ||
	    read(channel.fd, &event, sizeof(event)) != sizeof(event))
		return false;
	if (rig->driver->count_event)
		rig->driver->count_event(rig->driver_cq);
	return true;
}

static int fail(struct error *error, const char *request, const char *fault)
{
	return error_set(error, RBK_E_DEVICE_FAILURE, NULL, "a %s %s", request, fault);
}

/* The CQ is armed before, and again after. */
static int await_completions(struct rig *rig, enum ibv_wr_opcode opcode, const char *name,
			     struct error *error)
{
	uint64_t deadline_ms = monotonic_ms() + WAIT_MS;
	struct ibv_wc wc;

	for (int awaited = opcode == IBV_WR_SEND ? 2 : 1; awaited > 0;) {
		bool woken = await_event(rig, deadline_ms);

		rig->driver->arm(rig->driver_cq, false);
		for (; awaited && rig->driver->poll(rig->driver_cq, 1, &wc) == 1; awaited--) {
			if (wc.status != IBV_WC_SUCCESS)
				return error_set(error, RBK_E_DEVICE_FAILURE, NULL,
						 "a %s ended with \"%s\"", name,
						 ibv_wc_status_str(wc.status));
			if (wc.wr_id != opcode)
				return fail(error, name, "got another request's completion");
		}
		if (!woken)
			return fail(error, name,
				    awaited ? "did not complete" : "raised no CQ event");
	}
	return 0;
}

static int transfer(struct rig *rig, enum ibv_wr_opcode opcode, const char *name,
		    struct error *error)
{
	for (size_t i = 0; i < MESSAGE_SIZE; i++)
		rig->buffers->from[i] = (uint8_t)(i + 1 + opcode);
	memset(rig->buffers->to, 0, MESSAGE_SIZE);
	if (post(rig, opcode) < 0)
		return fail(error, name, "was refused");
	if (await_completions(rig, opcode, name, error) < 0)
		return error_result(error);
	if (memcmp(rig->buffers->from, rig->buffers->to, MESSAGE_SIZE) != 0)
		return fail(error, name, "delivered wrong bytes");
	return 0;
}

static int run_from(struct device *device, int ip_version, struct error *error)
{
	CLEANUP(take_down)
	struct rig rig = {
		.backend = device->direct,
		.driver = device->direct->driver,
		.context = { device->direct, device, .fd = -1, .event_fd = -1 },
		.client = { .context = &rig.context },
		.cq = { .entries = 2 * DEPTH, .notify_fd = -1, .ring_fd = -1 },
		.qp = { .pd = &rig.pd,
			.send_cq = &rig.cq,
			.recv_cq = &rig.cq,
			.type = IBV_QPT_RC,
			.cap = { DEPTH, DEPTH, 1, 1, MESSAGE_SIZE },
			.ring_fd = -1 },
	};
	struct local_end end;
	struct conn_options options;

	conn_options_from_wire(&options, NULL, device, error);
	options.ip_version = ip_version;
	if (local_end_choose(&end, device, &options, error) < 0) {
		error->retry = true;
		return error_result(error);
	}
	if (!make_objects(&rig, error) || !connect_to_itself(&rig, &end, &options, error) ||
	    map_queues(&rig, error) < 0)
		return error_result(error);
	if (rig.driver->arm(rig.driver_cq, false) < 0)
		return fail(error, "CQ", "could not be armed");
	if (transfer(&rig, IBV_WR_RDMA_WRITE, "write", error) < 0 ||
	    transfer(&rig, IBV_WR_RDMA_READ, "read", error) < 0)
		return error_result(error);
	return transfer(&rig, IBV_WR_SEND, "send", error);
}

int self_test_run(struct device *device, struct error *error)
{
	int result = run_from(device, OPTION_UNSET, error);

	/* Routing rules that force traffic onto the wire rarely cover IPv6 too. */
	if (result == 0 || error->code != RBK_E_NO_ROUTE)
		return result;
	*error = (struct error){ 0 };
	return run_from(device, 6, error);
}
