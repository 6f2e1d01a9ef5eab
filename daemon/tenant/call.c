#include "daemon/tenant/call.h"

#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/passed-fd.h"
#include "daemon/tenant/session.h"

#define PROGRESS_PERIOD_MS 100

/* A client that was sent CLOSING may read no more, and an unread packet counts as fds in flight. */
static void send_reply(struct session *session, uint64_t id, Rbk__Reply *reply,
		       const struct wire_fds *fds)
{
	reply->id = id;
	if (!session->was_dismissed)
		session->ops->send(session, reply, fds);
}

int call_reply_with_fds(struct call *call, Rbk__Reply *reply, const struct wire_fds *fds)
{
	if (fds->count && !call->session->was_dismissed &&
	    call->session->ops->afford_fds(call->session, fds->count, &call->error) < 0)
		return error_result(&call->error);
	call->replied = true;
	send_reply(call->session, call->id, reply, fds);
	return 0;
}

static void send_refusal(struct session *session, uint64_t id, Rbk__Error *wire)
{
	audit_refusal(session, wire);
	send_reply(session, id, &REPLY(ERROR, error, wire), &(const struct wire_fds){ 0 });
}

void session_refuse(struct session *session, uint64_t id, const char *operation,
		    const struct error *error)
{
	Rbk__Error wire;

	error_to_wire(error, operation, &wire);
	send_refusal(session, id, &wire);
}

int call_refuse(struct call *call, Rbk__Error *wire)
{
	call->replied = true;
	send_refusal(call->session, call->id, wire);
	return error_result(&call->error);
}

void call_detach(struct call *call)
{
	if (!call->request)
		return;
	rbk__request__free_unpacked(call->request, NULL);
	call->request = NULL;
	call->session->load -= call->weight;
	call->session->ops->load_changed(call->session);
}

int error_not_destroyed(struct error *error, int result)
{
	return error_set(error, RBK_E_DEVICE_FAILURE, NULL,
			 "the device refused to destroy the object (%s), so peers may still have "
			 "access; end all of the domain's sessions and regions on the device",
			 strerror(-result));
}

static void finish(struct call *call)
{
	struct session *session = call->session;
	Rbk__Empty done = RBK__EMPTY__INIT;

	/* The old daemon may have left the QP halfway, in a state that the client never chose. */
	if (call->is_replay &&
	    (call->error.code == RBK_E_QP_STATE || call->error.code == RBK_E_QP_TRANSITION))
		error_set(&call->error, RBK_E_RESTARTED, NULL,
			  "the daemon restarted while it was moving the QP; try again with a new "
			  "or reset QP");
	if (call->pending.failure && !call_failed(call))
		error_not_destroyed(&call->error, call->pending.failure);
	if (!call->replied && call_failed(call))
		session_refuse(session, call->id, call->operation, &call->error);
	else if (!call->replied)
		CALL_REPLY(call, -1, DONE, done, &done);
	passed_fd_release(call->passed);
	call_detach(call);
	list_remove(&call->session_link);
	free(call);
	counter_done(&session->teardown);
}

void call_start(struct call *call)
{
	call->session->ops->load_changed(call->session);
	counter_done(&call->pending);
}

static void run_step(struct call *call)
{
	int result = call->step->run ? call->step->run(call) : STEP_NEXT;

	call->repeats = result == STEP_REPEAT;
	if (result == STEP_NEXT)
		call->step++;
	else if (result == STEP_SKIP)
		call->step += 2;
	else if (!call->repeats)
		call->step = NULL;
	call_start(call);
}

static void work(struct job *job)
{
	struct call *call = container_of(job, struct call, job);

	if (!call_failed(call))
		call->step->on_worker(call);
}

static void worked(struct job *job)
{
	struct call *call = container_of(job, struct call, job);

	loop_cancel(&call->progress_timer);
	run_step(call);
}

/* All that the last step started is done. */
static void go_on(struct completion_counter *pending)
{
	struct call *call = container_of(pending, struct call, pending);

	counter_add(pending);
	if (call->repeats)
		pending->failure = 0;
	if (call->step && call->step->on_worker)
		job_submit(&call->job, session_work_queue(call->session), call->serial_queue, work,
			   worked);
	else if (call->step && call->step->run && !call_failed(call) &&
		 call_check_wanted(call) == 0)
		run_step(call);
	else
		finish(call);
}

struct call *call_new(struct session *session, const struct handler *handler, const char *operation,
		      Rbk__Request *request, struct passed_fd *passed, unsigned int weight)
{
	struct call *call = calloc(1, sizeof(*call) + handler->state_size);

	if (!call)
		return NULL;
	call->session = session;
	call->id = request->id;
	call->operation = operation;
	call->request = request;
	call->passed = passed;
	call->weight = weight;
	call->is_replay = request->replay;
	call->step = handler->steps;
	call->repeats = true;
	call->pending = counter_start(go_on);
	call->state = call + 1;
	list_append(&session->calls, &call->session_link);
	counter_add(&session->teardown);
	session->load += weight;
	request_count++;
	return call;
}

void calls_resume(struct list *waiters, const struct error *error)
{
	struct list calls;

	list_take_all(&calls, waiters);
	/* Resuming one can take others off the list. */
	for (struct call *call; (call = list_first(&calls, struct call, link));) {
		list_remove(&call->link);
		call->awaits_session = false;
		if (error)
			call->error = *error;
		counter_done(&call->pending);
	}
}

void call_cancel(struct call *call)
{
	call->progress.cancelled = true;
	if (!call->awaits_session)
		return;
	call->awaits_session = false;
	list_remove(&call->link);
	call_check_wanted(call);
	counter_done(&call->pending);
}

int call_check_wanted(struct call *call)
{
	if (call->progress.cancelled && !call->session->ending)
		return error_set(&call->error, RBK_E_CANCELLED, NULL, "the request was cancelled");
	return session_check_alive(call->session, &call->error);
}

static void on_progress_due(int fd, short what, void *argument)
{
	struct call *call = argument;
	Rbk__Event event = RBK__EVENT__INIT;
	uint64_t done = call->progress.bytes_done;

	event.kind = RBK__EVENT__KIND__PROGRESS;
	event.object = call->id;
	event.bytes_done = MIN(done, call->progress_total);
	event.bytes_total = call->progress_total;
	if (!call->session->ops->is_behind(call->session))
		session_send_event(call->session, &event);
	loop_timer_restart(call->progress_timer, PROGRESS_PERIOD_MS);
}

void call_report_progress(struct call *call, uint64_t total)
{
	call->progress_total = total;
	call->progress_timer = loop_timer(0, on_progress_due, call);
}

int call_bad_handle(struct call *call, const char *kind, uint64_t id)
{
	const struct refused *refused = &call->session->refused;

	if (refused->result && id >= refused->first_id && id <= refused->last_id)
		error_not_destroyed(&call->error, refused->result);
	else if (call->session->restored && id && id <= record_inherited_ids())
		error_limit(&call->error, RBK_E_RESTARTED, kind, id, 0,
			    "the %s with id %" PRIu64 " did not survive the daemon's restart", kind,
			    id);
	else
		error_limit(&call->error, RBK_E_BAD_HANDLE, kind, id, 0,
			    "this session has no %s with id %" PRIu64, kind, id);
	return error_result(&call->error);
}
