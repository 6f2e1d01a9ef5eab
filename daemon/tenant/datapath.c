#include "daemon/tenant/datapath.h"

#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/device/adapter.h"
#include "daemon/device/direct/self-test.h"
#include "daemon/tenant/context.h"
#include "proto/qp.h"

/* Calls wait no longer, even for a test that is stuck in the kernel. It is below their timeout. */
#define WAIT_MAX_MS 8000
/* Between attempts at a test that could not be made. */
#define PAUSE_MS 1000
#define NEVER UINT64_MAX

struct self_test {
	struct device *device;
	struct list waiters;
	struct event *timer; /* NULL once calls no longer wait */
	bool outdated;	     /* the device has changed since it began */
	struct error error;
	struct job job;
};

static struct work_queue work_queue;

/* The log gets each reason once, however often the test is tried. */
static void give_relay(struct device *device, uint64_t next_test_ms, const char *format, ...)
	PRINTF_LIKE(3, 4);
static void give_relay(struct device *device, uint64_t next_test_ms, const char *format, ...)
{
	char reason[sizeof(device->relay_reason)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	if (strcmp(reason, device->relay_reason) != 0)
		log_message(next_test_ms == NEVER ? LOG_WARNING : LOG_INFO,
			    "%s gets the relay under datapath auto: %s", device->name, reason);
	copy_string(device->relay_reason, sizeof(device->relay_reason), reason);
	device->direct_works = false;
	device->next_self_test_ms = next_test_ms;
}

void datapath_distrust(struct device *device, const char *what, const struct error *cause)
{
	give_relay(device, NEVER, "%s: %s", what, cause->message);
}

static void run_test(struct job *job)
{
	struct self_test *test = container_of(job, struct self_test, job);

	self_test_run(test->device, &test->error);
}

static void stop_waiting(struct self_test *test)
{
	loop_cancel(&test->timer);
	calls_resume(&test->waiters, NULL);
}

static void test_ended(struct job *job)
{
	struct self_test *test = container_of(job, struct self_test, job);
	struct device *device = test->device;

	device->self_test = NULL;
	if (test->error.code == RBK_OK) {
		device->direct_works = true;
		device->relay_reason[0] = '\0';
		log_info("%s passed the self-test of its direct data path", device->name);
	} else if (test->error.retry || test->outdated) {
		give_relay(device, monotonic_ms() + PAUSE_MS,
			   "its self-test could not be made yet: %s", test->error.message);
	} else {
		datapath_distrust(device, "its self-test failed", &test->error);
	}
	stop_waiting(test);
	device_drop_context(device);
	free(test);
}

static void on_overdue(int fd, short what, void *argument)
{
	struct self_test *test = argument;

	give_relay(test->device, NEVER, "its self-test has not ended after %d s",
		   WAIT_MAX_MS / 1000);
	stop_waiting(test);
}

static void start_test(struct device *device)
{
	struct self_test *test = calloc(1, sizeof(*test));

	if (test)
		test->timer = loop_timer(WAIT_MAX_MS, on_overdue, test);
	if (!test || !test->timer) {
		free(test);
		give_relay(device, 0, "there was no memory for its self-test");
		return;
	}
	test->device = device;
	list_init(&test->waiters);
	device->self_test = test;
	device->contexts++;
	job_submit(&test->job, &work_queue, NULL, run_test, test_ended);
}

void datapath_prepare(struct device *device, enum rbk_datapath datapath)
{
	if (datapath != RBK_DATAPATH_AUTO || !device->direct || device->direct_works ||
	    device->self_test || monotonic_ms() < device->next_self_test_ms)
		return;
	if (device->direct->not_auto)
		give_relay(device, NEVER, "%s", device->direct->not_auto);
	else if (!device_is_active(device))
		give_relay(device, 0, "its self-test waits for the port to come up");
	else
		start_test(device);
}

int datapath_await(struct call *call, struct device *device)
{
	enum rbk_datapath datapath = call->session->domain->policy.datapath;

	if (datapath != RBK_DATAPATH_AUTO || !device->self_test || !device->self_test->timer)
		return 0;
	return call_wait(call, &device->self_test->waiters);
}

void datapath_reconsider(struct device *device)
{
	device->next_self_test_ms = 0;
	if (device->self_test)
		device->self_test->outdated = true;
}

int datapath_of_domain(struct domain *domain, const struct device *device,
		       const struct backend **backend, struct error *error)
{
	enum rbk_datapath datapath = domain->policy.datapath;

	/* While no test can be made, what an earlier daemon proved holds, and rkeys stay valid. */
	if (datapath == RBK_DATAPATH_AUTO && device->next_self_test_ms != NEVER &&
	    context_find(domain, device, device->direct))
		datapath = RBK_DATAPATH_DIRECT;
	return device_choose_backend(device, datapath, backend, error);
}

int datapath_choose(struct call *call, struct device *device, const struct backend **backend)
{
	const struct session *session = call->session;
	enum rbk_datapath asked = session->domain->policy.datapath;
	const char *reason = asked == RBK_DATAPATH_AUTO ? device->relay_reason : "";

	datapath_prepare(device, asked);
	if (datapath_await(call, device))
		return STEP_REPEAT;
	if (datapath_of_domain(session->domain, device, backend, &call->error) < 0)
		return error_result(&call->error);
	if ((*backend)->is_optional && !(session->drivers >> (*backend)->driver_id & 1)) {
		if (asked == RBK_DATAPATH_DIRECT || session->require_direct)
			return error_set(&call->error, RBK_E_DATAPATH, "datapath",
					 "this client lacks the direct path for %s; use a 64-bit "
					 "librdmabroker as new as the daemon, or datapath auto",
					 device->name);
		*backend = device->relay;
	}
	if (session->require_direct && (*backend)->datapath != RBK_DATAPATH_DIRECT)
		return error_set(&call->error, RBK_E_DATAPATH, "datapath",
				 "the session insists on the direct path, and domain %s gets the "
				 "relay on %s%s%s",
				 session->domain->name, device->name, *reason ? ", since " : "",
				 reason);
	return 0;
}

uint64_t datapath_drivers(const Rbk__Hello *hello)
{
	const struct backend *backend;
	uint64_t drivers = 0;

	/* A simple client may only want keys that work with the rest of its domain. */
	if (!hello->n_backends && !hello->resumable)
		return UINT64_MAX;
	for (size_t i = 0; (backend = adapters_direct_backend(i)); i++)
		for (size_t named = 0; named < hello->n_backends; named++)
			if (strcmp(hello->backends[named], backend->name) == 0)
				drivers |= 1ULL << backend->driver_id;
	return drivers;
}
