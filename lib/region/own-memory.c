/* Registering the program's own memory. The daemon allows it first, and says what is left to do. */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/userfaultfd.h>
#include <rdma/ib_user_verbs.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "lib/core/lifecycle.h"
#include "lib/region/guard-page.h"
#include "lib/region/marks.h"
#include "lib/region/region.h"
#include "proto/access.h"
#include "proto/text.h"
#include "proto/uverbs.h"

/* One to learn that the daemon needs the process's fds, and more in case it restarts. */
#define ATTEMPTS_MAX 6
#define AGAIN 1

struct attempt {
	struct region *region;
	Rbk__RegisterMemory__Duty duty;
	uint32_t driver_id;
	int context_fd; /* if the reply carried it */
};

/* A device takes every page when it registers. Doing the same also checks the rights. */
static int check_pages(const struct region *region, struct error *error)
{
	uint64_t offset = (uintptr_t)region->mr.addr % base_page_size();
	void *start = (void *)((uintptr_t)region->mr.addr - offset);
	size_t length = region->mr.length + offset;
	bool writes = region->descriptor.access & ACCESS_WRITING;

	if (madvise(start, length, writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0)
		return 0;
	if (madvise(start, 0, MADV_POPULATE_READ) < 0)
		return error_set(error, RBK_E_UNSUPPORTED, "address",
				 "this kernel cannot check the memory; use Linux 5.14 or later, or "
				 "memory from rbk_region_create()");
	if (writes && madvise(start, length, MADV_POPULATE_READ) == 0)
		error_set(error, RBK_E_READ_ONLY, "address",
			  "the memory at %p is read-only, in whole or in part, and was to have %s",
			  region->mr.addr,
			  access_format(region->descriptor.access & ACCESS_WRITING).text);
	else
		error_limit(error, RBK_E_BAD_RANGE, "address", (uintptr_t)region->mr.addr, 0,
			    "the %zu bytes at %p are not all mapped and readable; "
			    "correct the address or the length",
			    region->mr.length, region->mr.addr);
	/* What verbs programs test for. */
	error->errnum = EFAULT;
	return error_result(error);
}

static int explain_refusal(const struct region *region, int result, struct error *error)
{
	struct rlimit limit = { 0 };

	if (result == -EFAULT)
		return check_pages(region, error) < 0
			       ? error_result(error)
			       : error_set(
					 error, RBK_E_UNSUPPORTED, "address",
					 "the kernel will not pin the memory at %p; use anonymous "
					 "memory, or a file of tmpfs that is mapped for writing",
					 region->mr.addr);
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if ((result != -ENOMEM && result != -EPERM) || limit.rlim_cur == RLIM_INFINITY)
		return error_system(error, -result, "register memory on %s",
				    region->device->info.name);
	error_limit(error, RBK_E_MEMLOCK, "length", region->mr.length, limit.rlim_cur,
		    "the kernel will not pin %zu more bytes for this program, whose memlock limit "
		    "is %s; raise it (ulimit -l, or LimitMEMLOCK= in its unit), or use memory from "
		    "rbk_region_create(), to which it does not apply",
		    region->mr.length, size_format(limit.rlim_cur).text);
	error->errnum = ENOMEM;
	return error_result(error);
}

static int context_of(const struct attempt *attempt)
{
	return attempt->context_fd >= 0 ? attempt->context_fd : attempt->region->device->fd;
}

static int register_in_kernel(const struct attempt *attempt, struct error *error)
{
	struct region *region = attempt->region;
	struct ib_uverbs_reg_mr in = {
		.start = (uintptr_t)region->mr.addr,
		.length = region->mr.length,
		.hca_va = region->descriptor.address,
		.pd_handle = region->mr.pd->handle,
		.access_flags = region->descriptor.access,
	};
	struct ib_uverbs_reg_mr_resp out = { 0 };
	int result = uverbs_invoke(
		context_of(attempt), attempt->driver_id,
		&(struct uverbs_call){ IB_USER_VERBS_CMD_REG_MR, UVERBS_IN(in), UVERBS_OUT(out) });

	region->mr.handle = out.mr_handle;
	region->mr.lkey = out.lkey;
	return result < 0 ? explain_refusal(region, result, error) : 0;
}

/*
 * A daemon that ended the session may have looked for the MR before the kernel had made it. Once
 * it says that it has finished, an MR that is still there is nobody else's to deregister.
 */
static void deregister_if_missed(const struct attempt *attempt)
{
	const struct region *region = attempt->region;
	struct error unused;

	if (attempt->duty != RBK__REGISTER_MEMORY__DUTY__REGISTER ||
	    !session_is_lost(region->object.session))
		return;
	session_confirm_end(region->object.session, &unused);
	uverbs_dereg_mr_if_same(context_of(attempt), attempt->driver_id, region->mr.handle,
				region->mr.lkey);
}

/* Pinning can be slow, and need not hold up the session's other threads. */
static int do_duty(const struct attempt *attempt, struct error *error)
{
	struct region *region = attempt->region;
	struct rbk_session *session = region->object.session;

	pthread_mutex_unlock(&session->lock);

	int result = attempt->duty == RBK__REGISTER_MEMORY__DUTY__REGISTER
			     ? register_in_kernel(attempt, error)
			     : check_pages(region, error);
	pthread_mutex_lock(&session->lock);
	if (result < 0 || attempt->duty != RBK__REGISTER_MEMORY__DUTY__MARK)
		return result;
	region->marks = marks_put(session, region->mr.addr, region->mr.length, error);
	return region->marks ? 0 : error_result(error);
}

/* The call closes the fd. While a copy of a userfaultfd is open, a dead daemon would block
 * munmap(). */
static int lend(struct device *device, Rbk__LendProcess__Kind kind, int fd, struct error *error)
{
	/* Posters rely on the userfaultfd, so without one they need not find the process. */
	const struct guard_page *guard =
		kind == RBK__LEND_PROCESS__KIND__UNMAPS ? guard_page_get() : NULL;
	Rbk__LendProcess *wire = MESSAGE(
		LendProcess, lend_process, .kind = kind, .device = device->info.name,
		.identity = guard ? MESSAGE(ProcessIdentity, process_identity, .pid = getpid(),
					    .guard_page = (uintptr_t)guard, .secret = guard->secret)
				  : NULL);

	return call_run(CALL(device->session, DONE, .fds = { 1, { fd } }),
			REQUEST(LEND_PROCESS, lend_process, wire), error);
}

static int lend_file(struct device *device, Rbk__LendProcess__Kind kind, const char *path,
		     int flags, struct error *error)
{
	int fd = open(path, flags | O_CLOEXEC);

	if (fd >= 0)
		return lend(device, kind, fd, error);
	if (errno != EACCES && errno != ENOENT)
		return error_system(error, errno, "open %s", path);
	return error_set(
		error, RBK_E_UNSUPPORTED, "address",
		"`local` reaches the program's memory through %s, which it cannot open; %s, "
		"or use memory from rbk_region_create()",
		path,
		errno == ENOENT ? "mount /proc"
				: "after changing its user call prctl(PR_SET_DUMPABLE, 1)");
}

static int lend_process(struct device *device, struct error *error)
{
	/* Containers often forbid it. The daemon then asks for marks. */
	int unmaps = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);

	if ((unmaps >= 0 && lend(device, RBK__LEND_PROCESS__KIND__UNMAPS, unmaps, error) < 0) ||
	    lend_file(device, RBK__LEND_PROCESS__KIND__MAPPINGS, "/proc/self/smaps", O_RDONLY,
		      error) < 0)
		return error_result(error);
	return lend_file(device, RBK__LEND_PROCESS__KIND__MEMORY, "/proc/self/mem", O_RDWR, error);
}

static void use_keys(struct region *region, const Rbk__Keys *keys)
{
	region->mr.handle = region->handle = keys->handle;
	region->mr.lkey = region->lkey = keys->lkey;
	region->mr.rkey = region->descriptor.rkey = keys->rkey;
}

static bool is_local(const struct device *device)
{
	return strcmp(device->info.name, "local") == 0;
}

/* The process's memory is lent for no device that does not need it. */
static bool suits(Rbk__RegisterMemory__Duty duty, const struct device *device)
{
	if (!device_is_relayed(device))
		return duty == RBK__REGISTER_MEMORY__DUTY__REGISTER;
	return duty == RBK__REGISTER_MEMORY__DUTY__NONE ||
	       duty == RBK__REGISTER_MEMORY__DUTY__MARK ||
	       (duty == RBK__REGISTER_MEMORY__DUTY__LEND && is_local(device));
}

static int take_permission(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	const Rbk__Region *wire = reply->region;
	struct attempt *attempt = call->data;
	struct region *region = attempt->region;
	bool lends = wire->duty == RBK__REGISTER_MEMORY__DUTY__LEND;

	if (!suits(wire->duty, region->device) || (!lends && !wire->keys))
		return reply_malformed(&call->error, "does not say how to register the memory");
	attempt->duty = wire->duty;
	if (lends)
		return 0;
	region->id = region->object.id = wire->hold;
	region->descriptor.access = wire->access;
	region->descriptor.generation = wire->hold;
	region->mr.pd->handle = wire->pd_handle;
	use_keys(region, wire->keys);
	region->ends_with_daemon = device_is_relayed(region->device);
	attempt->driver_id = wire->driver_id;
	if (fds->count)
		attempt->context_fd = take_fd(&fds->fd[0]);
	return object_add(&region->object, &call->error);
}

static int take_keys(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	use_keys(call->data, reply->keys);
	return 0;
}

static int confirm(struct region *region, struct error *error)
{
	Rbk__ConfirmMemory *wire = MESSAGE(ConfirmMemory, confirm_memory, .id = region->object.id,
					   .handle = region->mr.handle);
	struct rbk_session *session = region->object.session;

	if (call_run(CALL(session, KEYS, .on_reply = take_keys, .data = region),
		     REQUEST(CONFIRM_MEMORY, confirm_memory, wire), error) == 0)
		return 0;
	/* The daemon looks for the kernel's MR, whose handle may be another's by now. */
	call_post(CALL(session, DONE), REQUEST(RELEASE_REGION, release_region, TARGET(wire->id)));
	return object_is_unknown(error) ? AGAIN : error_result(error);
}

/* Gives 0, a negative errno, or AGAIN with the error to report if that was the last try. */
static int try_once(struct region *region, Rbk__RegisterMemory *wire, struct error *error)
{
	struct rbk_session *session = region->object.session;
	struct attempt attempt = { region, .context_fd = -1 };

	if (call_run(CALL(session, REGION, .expect_fds = wire->wants_context ? 1 : 0,
			  .on_reply = take_permission, .data = &attempt,
			  .slow = region->object.slow),
		     REQUEST(REGISTER_MEMORY, register_memory, wire), error) < 0) {
		close_fd(&attempt.context_fd);
		return error_result(error);
	}
	if (attempt.duty == RBK__REGISTER_MEMORY__DUTY__LEND) {
		if (lend_process(region->device, error) < 0)
			return error_result(error);
		reply_malformed(error, "asks again and again for the process's fds");
		return AGAIN;
	}

	int result = do_duty(&attempt, error);
	if (result < 0)
		reply_discard(session, &region_type, region->object.id);
	else if (attempt.duty != RBK__REGISTER_MEMORY__DUTY__NONE &&
		 (result = confirm(region, error)))
		deregister_if_missed(&attempt);
	close_fd(&attempt.context_fd);
	if (result == 0 && region->object.dead) {
		object_dead_error(&region->object, "address", error);
		return AGAIN;
	}
	return result;
}

/* One of the session's that has the range, where the daemon has it too; or NULL. */
static const struct region *region_around(const struct device *device,
					  const Rbk__RegisterMemory *wire)
{
	for (struct object *object = object_first(device->session, &region_type); object;
	     object = object->by_id.next) {
		const struct region *region = object->self;
		uint64_t offset = wire->address - (uintptr_t)region->mr.addr;

		if (region->mapping && region->device == device && offset < region->mr.length &&
		    wire->length <= region->mr.length - offset &&
		    wire->iova == region->descriptor.address + offset)
			return region;
	}
	return NULL;
}

static int take_window(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct region *region = call->data;

	if (!reply->window->keys)
		return reply_malformed(&call->error, "lacks the MR's keys");
	region->id = region->object.id = reply->window->id;
	region->descriptor.access = reply->window->access;
	region->descriptor.generation = reply->window->generation;
	use_keys(region, reply->window->keys);
	return object_add(&region->object, &call->error);
}

/* A relayed adapter reaches only what the daemon has mapped. To the daemon this is a window. */
static int try_in_region(struct region *region, const struct region *whole,
			 const Rbk__RegisterMemory *asked, struct error *error)
{
	Rbk__CreateWindow *wire =
		MESSAGE(CreateWindow, create_window, .hold = whole->object.id,
			.offset = asked->address - (uintptr_t)whole->mr.addr,
			.length = asked->length, .access = asked->access, .as_mr = true,
			.place_case = RBK__CREATE_WINDOW__PLACE_PD, .pd = asked->pd);

	region->object.slow = whole->object.slow;
	return call_run(CALL(whole->object.session, WINDOW, .on_reply = take_window, .data = region,
			     .slow = whole->object.slow),
			REQUEST(CREATE_WINDOW, create_window, wire), error);
}

static int register_memory(struct pd *pd, Rbk__RegisterMemory *wire, struct ibv_mr **mr,
			   struct error *error)
{
	struct rbk_session *session = pd->device->session;
	int result = AGAIN;

	wire->device = pd->device->info.name;
	wire->pd = pd->object.id;
	if (!device_open(session, wire->device, error))
		return error_result(error);
	wire->wants_context = !device_is_relayed(pd->device) && pd->device->fd < 0;
	for (int attempts = 0; result == AGAIN && attempts < ATTEMPTS_MAX; attempts++) {
		struct region *region =
			object_new(session, &region_type, sizeof(*region) + 1, error);

		if (!region)
			return error_result(error);
		region->mr = (struct ibv_mr){ .context = pd->verbs.context,
					      .pd = pd_get(pd),
					      .addr = (void *)(uintptr_t)wire->address,
					      .length = wire->length };
		region->is_own_memory = true;
		region->device = pd->device;
		region->descriptor.address = wire->iova;
		region->descriptor.length = wire->length;
		region->page_size = base_page_size();
		region->object.slow = region_is_large(wire->length);

		const struct region *whole = device_is_relayed(pd->device) && !is_local(pd->device)
						     ? region_around(pd->device, wire)
						     : NULL;
		result = whole ? try_in_region(region, whole, wire, error)
			       : try_once(region, wire, error);
		if (result == 0) {
			*mr = &region->mr;
			return 0;
		}
		object_free(&region->object);
	}
	wait_for_background(session);
	return error_result(error);
}

int rbk_memory_register(struct ibv_pd *pd, void *address, uint64_t length, uint64_t iova,
			uint32_t access, struct ibv_mr **mr)
{
	struct error error;
	ENTERED struct rbk_session *session = pd_enter(pd, &error);
	Rbk__RegisterMemory *wire =
		MESSAGE(RegisterMemory, register_memory, .address = (uintptr_t)address,
			.length = length, .iova = iova, .access = access);

	if (!session || api_require(mr, "mr", &error) < 0)
		return api_fail(__func__, &error);
	return api_result(__func__, register_memory(pd_of(pd), wire, mr, &error), &error);
}
