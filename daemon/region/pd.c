#include "daemon/region/pd.h"

#include <string.h>

#include "proto/text.h"

static struct registry pds;

struct pd *pd_new(struct context *context, uint64_t id)
{
	struct pd *pd = calloc(1, sizeof(*pd));

	if (!pd || registry_add(&pds, pd, &id) < 0) {
		free(pd);
		return NULL;
	}
	pd->id = id;
	pd->context = context_ref(context);
	pd->references = 1;
	list_init(&pd->program_link);
	list_init(&pd->sessions);
	list_init(&pd->waiters);
	list_init(&pd->peers);
	list_init(&pd->unheld);
	return pd;
}

int pd_allocate(struct pd *pd)
{
	struct dev_context *context = &pd->context->dev;

	return context->backend->alloc_pd(context, &pd->dev);
}

struct pd *pd_ref(struct pd *pd)
{
	pd->references++;
	return pd;
}

/* One that the device will not free has no quota to answer for, and ends with its context. */
static void free_on_worker(struct job *job)
{
	struct pd *pd = container_of(job, struct pd, job);
	struct dev_context *context = &pd->context->dev;

	if (pd->ready)
		context->backend->dealloc_pd(context, &pd->dev);
}

static void freed(struct job *job)
{
	struct pd *pd = container_of(job, struct pd, job);
	struct completion_counter *pending = pd->pending;

	context_unref(pd->context, pending);
	free(pd);
	counter_done(pending);
}

void pd_unref(struct pd *pd, struct completion_counter *pending)
{
	if (!pd || --pd->references)
		return;
	record_drop(&pd->slot);
	registry_remove(&pds, pd->id);
	pd_unname(pd);
	list_remove(&pd->program_link);
	pd->pending = counter_add(pending);
	job_submit(&pd->job, &pd->context->domain->destroy_queue, NULL, free_on_worker, freed);
}

int pd_set_name(struct pd *pd, const char *name)
{
	pd->name = strdup(name);
	if (pd->name)
		HASH_ADD_KEYPTR(hh, pd->context->named_pds, pd->name, (unsigned int)strlen(name),
				pd);
	if (hash_added(pd))
		return 0;
	pd_unname(pd);
	return -ENOMEM;
}

void pd_unname(struct pd *pd)
{
	if (hash_added(pd))
		HASH_DEL(pd->context->named_pds, pd);
	pd->hh.tbl = NULL;
	free(pd->name);
	pd->name = NULL;
}

struct pd *pd_find_by_name(struct context *context, const char *name)
{
	struct pd *pd;

	HASH_FIND(hh, context->named_pds, name, (unsigned int)strlen(name), pd);
	return pd;
}

void pd_set_program(struct pd *pd, bool is_default, uint64_t program)
{
	list_remove(&pd->program_link);
	pd->program = program;
	if (is_default && !pd->context->dev.device->moves_mrs)
		list_append(&pd->context->programs_pds, &pd->program_link);
}

void pd_save(struct pd *pd)
{
	State__Pd state = STATE__PD__INIT;

	state.handle = pd->dev.handle;
	state.name = pd->name;
	state.program = pd->program;
	state.is_default = !list_empty(&pd->program_link);
	record_save(&pd->slot,
		    &ENTRY(DEVICE_PD, device_pd, &state, .id = pd->id, .context = pd->context->id));
}

struct pd *pd_allocate_now(const struct restoring *restoring, uint64_t id)
{
	struct pd *pd = restoring->context ? pd_new(restoring->context, id) : NULL;

	if (!pd || pd_allocate(pd) < 0) {
		pd_unref(pd, NULL);
		return NULL;
	}
	pd->ready = true;
	handles_claim(restoring->handles, HANDLE_PD, pd->dev.handle);
	return pd;
}

/* Takes over the kernel's PD, or on the relay makes another. */
static struct pd *bring_back(const struct restoring *restoring, uint64_t id, uint32_t handle)
{
	if (!restoring->handles)
		return pd_allocate_now(restoring, id);

	struct pd *pd = handles_can_claim(restoring->handles, HANDLE_PD, handle)
				? pd_new(restoring->context, id)
				: NULL;
	if (pd) {
		pd->dev.handle = handle;
		pd->ready = handles_claim(restoring->handles, HANDLE_PD, handle);
	}
	return pd;
}

bool pd_restore(const struct restoring *restoring)
{
	const State__Pd *state = restoring->entry->device_pd;
	struct error unused;

	if (*state->name && name_check(state->name, "name", &unused) < 0)
		return false;

	struct pd *pd = bring_back(restoring, restoring->entry->id, state->handle);
	if (!pd)
		return false;
	if (*state->name && !pd_find_by_name(pd->context, state->name))
		pd_set_name(pd, state->name);
	pd_set_program(pd, state->is_default, state->program);
	pd->slot = take_slot(restoring);
	return true;
}

void pd_restore_only(struct context *context, struct handles *handles, uint32_t handle)
{
	struct pd *pd = bring_back(&(struct restoring){ .context = context, .handles = handles },
				   context->id, handle);

	if (pd)
		pd_save(pd);
	context_save(context);
}

struct pd *restored_pd(const struct restoring *restoring, uint64_t id)
{
	struct pd *pd = registry_find(&pds, id);

	return pd && pd->ready && pd->context == restoring->context ? pd : NULL;
}

void pds_settle(void)
{
	registry_for_each(struct pd, pd, &pds)
		if (pd->id <= record_inherited_ids())
			pd_unref(pd, NULL);
}
