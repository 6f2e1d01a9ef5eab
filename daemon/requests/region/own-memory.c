/* Registering a client's own memory. */
#include "daemon/region/lent-process.h"
#include "daemon/region/own-mr.h"
#include "daemon/region/registration.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/passed-fd.h"
#include "proto/access.h"

static int check(struct call *call, const struct device *device, const struct dev_own_mr *wanted)
{
	struct error *error = &call->error;

	if (!own_range_is_valid(wanted))
		return error_limit(
			error, RBK_E_BAD_RANGE, "length", wanted->length, 0,
			"%" PRIu64 " bytes at %#" PRIx64 " with the iova %#" PRIx64
			" are not a range of memory; give at least one byte that is mapped",
			wanted->length, wanted->address, wanted->iova);
	if ((wanted->address ^ wanted->iova) % base_page_size())
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "iova", wanted->iova, 0,
				   "the iova %#" PRIx64 " and the address %#" PRIx64
				   " differ in their offset in the page; make that the same",
				   wanted->iova, wanted->address);
	if (access_check_region(wanted->access, error) < 0 ||
	    session_check_access(call->session, wanted->access, error) < 0)
		return error_result(error);
	return registration_check_device(device, wanted->length, wanted->access, error);
}

static int refuse_relay(struct call *call, const struct device *device)
{
	return error_set(&call->error, RBK_E_UNSUPPORTED, "address",
			 "on the relay, %s can register only memory that lies in a region, at the "
			 "region's own address; "
			 "get the memory from rbk_region_create() or rbk_region_import(), or %s",
			 device->name,
			 device->direct ? "ask the administrator for datapath = direct"
					: "use another device");
}

static int make_mr(struct call *call)
{
	const Rbk__RegisterMemory *request = call->request->register_memory;
	struct session_device *device = NULL;
	struct session_pd *pd;
	int result = session_pd_open_device(call, request->pd, request->device, &device);

	if (result)
		return result;

	const struct dev_context *context = &device->context->dev;
	const struct dev_own_mr wanted = {
		.address = request->address,
		.length = request->length,
		.iova = request->iova,
		.access = own_mr_access(call->session, context->device, request->access),
	};
	struct lent_process *process = lent_process_find(call->session, device);

	if ((result = check(call, context->device, &wanted)))
		return result;
	if (!context->backend->adopt_mr && !context->backend->reg_own_mr)
		return refuse_relay(call, context->device);
	if (context->backend->reg_own_mr && !lent_process_is_complete(process)) {
		Rbk__Region reply = RBK__REGION__INIT;

		reply.duty = RBK__REGISTER_MEMORY__DUTY__LEND;
		CALL_REPLY(call, -1, REGION, region, &reply);
		return STEP_LAST;
	}
	if ((result = session_pd_find(call, request->pd, device, &pd)) ||
	    (result = session_pd_prepare(call, pd, NULL)))
		return result;

	struct own_mr *mr = call->object = own_mr_new(pd, 0, &wanted, &call->error);
	if (!mr)
		return error_result(&call->error);
	if (!process)
		return STEP_NEXT;
	mr->dev.process = &process->dev;
	call->serial_queue = &process->serial_queue;
	return STEP_SKIP;
}

static int reply_with_mr(struct call *call)
{
	struct own_mr *mr = call->object;
	Rbk__Region reply = RBK__REGION__INIT;
	Rbk__Keys keys = RBK__KEYS__INIT;

	if (object_created(call) < 0)
		return error_result(&call->error);

	const struct dev_context *context = &object_context(&mr->object)->dev;
	bool is_direct = own_mr_is_direct(mr);
	mr->is_confirmed = !is_direct && !mr->dev.needs_marks;
	reply.duty = mr->is_confirmed ? RBK__REGISTER_MEMORY__DUTY__NONE
		     : is_direct      ? RBK__REGISTER_MEMORY__DUTY__REGISTER
				      : RBK__REGISTER_MEMORY__DUTY__MARK;
	reply.id = reply.hold = mr->object.id;
	reply.access = mr->dev.access;
	reply.pd_handle = mr->dev.pd->handle;
	reply.driver_id = context->backend->driver_id;
	reply.keys = mr_keys_to_wire(&mr->dev.mr, &keys);

	bool sends_fd = is_direct && call->request->register_memory->wants_context;
	if (CALL_REPLY(call, sends_fd ? context->fd : -1, REGION, region, &reply) < 0) {
		mr->is_unused = true;
		object_destroy(&mr->object, &call->pending);
	}
	return STEP_LAST;
}

static int register_in_daemon(struct call *call)
{
	struct own_mr *mr = call->object;
	struct dev_context *context = &object_context(&mr->object)->dev;
	int result = context->backend->reg_own_mr(context, &mr->dev);

	mr->is_registered = result == 0;
	if (result == -EBADF)
		return error_set(&call->error, RBK_E_BAD_MESSAGE, "fds",
				 "the session has lent other files than its memory and mappings; "
				 "open a new one, and lend /proc/self/mem and /proc/self/smaps");
	return result < 0 ? device_error(&call->error, context->device, result, "register memory")
			  : 0;
}

/* A direct path has nothing for a worker to do, and answers in the second step. */
const struct handler register_memory_handler = {
	.steps = { STEP(make_mr), STEP(reply_with_mr),
		   WORKER_STEP(register_in_daemon, reply_with_mr) },
};

static int reply_with_keys(struct call *call, struct own_mr *mr)
{
	Rbk__Keys keys;

	mr->is_confirmed = true;
	mr->object.type->save(&mr->object);
	CALL_REPLY(call, -1, KEYS, keys, mr_keys_to_wire(&mr->dev.mr, &keys));
	return STEP_LAST;
}

static int adopt(struct call *call)
{
	const Rbk__ConfirmMemory *request = call->request->confirm_memory;
	struct own_mr *mr = call->object = object_find(call, &own_mr_type, request->id);

	if (!mr)
		return error_result(&call->error);
	if (!mr->is_confirmed && !own_mr_is_direct(mr)) {
		counter_add(&mr->object.work);
		return STEP_NEXT;
	}

	int result = mr->is_confirmed ? 0 : own_mr_adopt(mr, request->handle);
	if (result == -ENOMEM)
		return error_no_memory(&call->error);
	if (result < 0)
		return error_limit(&call->error, RBK_E_BAD_HANDLE, "handle", request->handle, 0,
				   "handle %u is not of a new MR with the length and iova that "
				   "were allowed; release this one, and register again",
				   request->handle);
	return reply_with_keys(call, mr);
}

static int look_for_marks(struct call *call)
{
	struct own_mr *mr = call->object;
	int result = object_context(&mr->object)->dev.backend->confirm_marks(&mr->dev);

	if (result != -EFAULT)
		return result < 0
			       ? error_system(&call->error, -result, "read the program's mappings")
			       : 0;
	return error_set(&call->error, RBK_E_UNSUPPORTED, "address",
			 "the daemon could not tell when this memory is unmapped, as "
			 "/proc/self/smaps does not show its marks; allow the program the system "
			 "call userfaultfd, or use memory from rbk_region_create()");
}

static int reply_if_marked(struct call *call)
{
	struct own_mr *mr = call->object;

	if (!object_is_live(&mr->object))
		call_bad_handle(call, own_mr_type.name, mr->object.id);
	if (!call_failed(call))
		reply_with_keys(call, mr);
	counter_done(&mr->object.work);
	return STEP_LAST;
}

const struct handler confirm_memory_handler = {
	.steps = { STEP(adopt), WORKER_STEP(look_for_marks, reply_if_marked) },
};

static int lend(struct call *call)
{
	const Rbk__LendProcess *request = call->request->lend_process;
	struct session_device *device = NULL;
	int result = session_device_obtain(call, request->device, &device);

	if (result)
		return result;
	if ((unsigned int)request->kind >= LENT_FDS)
		return error_limit(&call->error, RBK_E_INVALID_ARGUMENT, "kind",
				   (uint32_t)request->kind, LENT_FDS - 1,
				   "there is no fd of kind %d to lend", request->kind);
	if (!device->context->dev.backend->reg_own_mr)
		return error_set(&call->error, RBK_E_UNSUPPORTED, "device",
				 "%s does not copy between processes; lend only to `local`",
				 device->name);
	return lent_process_add(call->session, device, request, &call->passed->fd, &call->error);
}

const struct handler lend_process_handler = { .steps = { STEP(lend) } };
