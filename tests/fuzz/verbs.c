/*
 * The replacement libibverbs and librdmacm, called with any arguments, over the whole daemon on the
 * local device. As a program must, it passes only objects that exist and buffers of the right size.
 */
#include <poll.h>
#include <string.h>

#include "tests/fuzz/support/broker.h"
#include "tests/fuzz/support/program.h"
#include "tests/fuzz/support/script.h"
#include "tests/fuzz/support/simulation.h"
#include "tests/fuzz/support/verbs-objects.h"

#define OBJECTS_MAX 6

const struct script_language script_language = {
	.step = &fuzz__verbs_step__descriptor,
	.words = (const char *const[]){ "", "127.0.0.1", "::1", "7000", "\x7f\x01\x01\x01",
					"\xef\x01\x01\x01", NULL },
};

static struct {
	size_t count;
	struct made all[OBJECTS_MAX];
} objects[KINDS];

_Alignas(64 * KIB) uint8_t memory[MEMORY_SIZE];
/* What `memory` must hold, where no request may change it. */
static uint8_t shadow[MEMORY_SIZE];

bool has_room(enum kind kind)
{
	return objects[kind].count < OBJECTS_MAX;
}

size_t count_of(enum kind kind)
{
	return objects[kind].count;
}

bool gives_zero(int result)
{
	if (result && fuzz_tracing)
		dprintf(STDERR_FILENO, "  %s\n", strerror(result));
	require(result >= 0 && result <= EHWPOISON);
	return result == 0;
}

bool succeeds(int result)
{
	require(result == 0 || (result == -1 && errno));
	return gives_zero(result ? errno : 0);
}

struct made *keep(enum kind kind, void *handle, struct ibv_context *context)
{
	if (!succeeds(handle ? 0 : -1))
		return NULL;
	require(has_room(kind));
	objects[kind].all[objects[kind].count] = (struct made){ handle, .context = context };
	return &objects[kind].all[objects[kind].count++];
}

struct made *pick_made(enum kind kind, uint32_t number)
{
	size_t count = objects[kind].count;

	return count ? &objects[kind].all[count - 1 - number % count] : NULL;
}

void *pick(enum kind kind, uint32_t number)
{
	return objects[kind].count ? pick_made(kind, number)->handle : NULL;
}

void forget(enum kind kind, const void *handle)
{
	size_t kept = 0;

	for (size_t i = 0; i < objects[kind].count; i++)
		if (objects[kind].all[i].handle != handle)
			objects[kind].all[kept++] = objects[kind].all[i];
	objects[kind].count = kept;
}

/* Whatever an event points to is still there. */
static void take_events(const Fuzz__Arguments *arguments)
{
	struct ibv_comp_channel *channel = pick(CHANNEL, arguments->other);
	struct ibv_context *context = pick(CONTEXT, arguments->object);
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *cq_context;

	while (channel && succeeds(ibv_get_cq_event(channel, &cq, &cq_context))) {
		require(cq->channel == channel && cq_context == memory);
		ibv_ack_cq_events(cq, 1);
	}
	while (poll(&(struct pollfd){ context->async_fd, POLLIN, 0 }, 1, 0) > 0) {
		require(ibv_get_async_event(context, &event) == 0);
		require(event.element.qp->context == context);
		ibv_ack_async_event(&event);
	}
}

static bool close_device(struct ibv_context *context)
{
	for (enum kind kind = 0; kind < CONTEXT; kind++)
		for (size_t i = objects[kind].count; i--;)
			if (objects[kind].all[i].context == context)
				forget(kind, objects[kind].all[i].handle);
	return succeeds(ibv_close_device(context));
}

static bool destroy_made(enum kind kind, const struct made *made)
{
	void *handle = made->handle;
	bool is_gone = made->is_borrowed ? false
		       : kind == ID	 ? cm_destroy(handle)
		       : kind == CONTEXT ? close_device(handle)
		       : kind == MW	 ? gives_zero(ibv_dealloc_mw(handle))
		       : kind == QP	 ? gives_zero(ibv_destroy_qp(handle))
		       : kind == AH	 ? gives_zero(ibv_destroy_ah(handle))
		       : kind == SRQ	 ? gives_zero(ibv_destroy_srq(handle))
		       : kind == MR	 ? gives_zero(ibv_dereg_mr(handle))
		       : kind == CQ	 ? gives_zero(ibv_destroy_cq(handle))
		       : kind == CHANNEL ? gives_zero(ibv_destroy_comp_channel(handle))
					 : gives_zero(ibv_dealloc_pd(handle));

	if (is_gone)
		forget(kind, handle);
	return is_gone;
}

static void destroy(const Fuzz__Arguments *arguments)
{
	enum kind kind = arguments->number % KINDS;

	if (objects[kind].count)
		destroy_made(kind, pick_made(kind, arguments->object));
}

static void wait_ms(const Fuzz__Arguments *arguments)
{
	simulation_pass_time(arguments->number % 100000);
}

static verbs_call *call_for(Fuzz__VerbsStep__StepCase step)
{
	return step == STEP(EVENTS)    ? take_events
	       : step == STEP(DESTROY) ? destroy
	       : step == STEP(WAIT)    ? wait_ms
				       : (object_call(step) ?: post_call(step) ?: cm_call(step));
}

static void accept_changes(const struct made *mrs, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct ibv_mr *mr = mrs[i].handle;

		if (mrs[i].is_writable)
			memcpy(shadow + ((uint8_t *)mr->addr - memory), mr->addr, mr->length);
	}
}

static void run_step(const struct item *item, const void *message)
{
	const Fuzz__VerbsStep *step = message;

	errno = 0;
	/* The calls are all of one type, and share a union. */
	call_for(step->step_case)(step->open);
	program_settle();
	accept_changes(objects[MR].all, objects[MR].count);
	require(memcmp(memory, shadow, sizeof(memory)) == 0);
}

static void destroy_all(void)
{
	for (size_t i = 0; i < objects[QP].count; i++)
		for (uint64_t number = 0;
		     number < 4 && ((struct ibv_qp *)pick(QP, (uint32_t)i))->qp_type == IBV_QPT_UD;
		     number++)
			ibv_detach_mcast(pick(QP, (uint32_t)i),
					 (union ibv_gid[]){ group_of(number) }, 0);
	for (enum kind kind = 0; kind < KINDS; kind++)
		for (size_t i = objects[kind].count; i--;)
			require(objects[kind].all[i].is_borrowed ||
				destroy_made(kind, &objects[kind].all[i]));
	memset(objects, 0, sizeof(objects));
	simulation_pass_time(100000);
	program_settle();
}

static void run_script(const void *script, size_t size, struct ibv_pd *pd)
{
	keep(CONTEXT, pd->context, NULL)->is_borrowed = true;
	keep(PD, pd, NULL)->is_borrowed = true;
	for (size_t i = 0; i < sizeof(memory); i++)
		memory[i] = shadow[i] = (uint8_t)(i % 251);
	posts_reset();
	script_run(script, size, run_step);
	destroy_all();
}

/*
 * librdmacm never closes its session, so the daemon and that session last for all inputs. The first
 * script makes what they keep: a PD, the relay's thread and the lent memory.
 */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char first[] = "mr { } cq { } qp { }";
	static struct ibv_pd *pd;

	if (!pd) {
		broker_start_plain();
		pd = cm_start();
		run_script(first, strlen(first), pd);
	}

	struct holdings before = holdings_now();
	broker_note_usage();
	run_script(data, size, pd);
	broker_require_usage();
	require_holdings(before);
	return 0;
}
