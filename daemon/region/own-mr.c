#include "daemon/region/own-mr.h"

#include "daemon/region/registration.h"

/* The kernel lists no more in one call. It begins with the newest. */
#define LISTED_MAX (UINT16_MAX / sizeof(uint32_t))

struct registry own_mrs;

static struct own_mr *adopted;

struct own_mr *own_mr_new(struct session_pd *pd, uint64_t id, const struct dev_own_mr *wanted,
			  struct error *error)
{
	uint64_t page = base_page_size();
	uint64_t span = round_up(wanted->address % page + wanted->length, page);
	struct own_mr *mr = object_new(
		&own_mr_type, pd->object.session, pd->object.device, id,
		COST([RESOURCE_REGIONS] = 1, [RESOURCE_PINNED] =
						     wanted->access & IBV_ACCESS_ON_DEMAND ? 0
											   : span),
		error);

	if (!mr)
		return NULL;
	mr->pd = pd;
	mr->dev = *wanted;
	mr->dev.pd = &pd->pd->dev;
	pd->users++;
	return mr;
}

uint32_t own_mr_access(const struct session *session, const struct device *device, uint32_t asked)
{
	/* Drivers take these two for ordinary memory, and do nothing about them. */
	uint32_t ignored = IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB;
	uint32_t offered = device->limits.access & session->domain->policy.allow_access;

	return asked & ~(ignored | (IBV_ACCESS_OPTIONAL_RANGE & ~offered));
}

static struct dev_context *dev_context_of(const struct own_mr *mr)
{
	return &object_context(&mr->object)->dev;
}

/* For any thread. Gives -ENOENT for an MR of another range. */
static int query_alike(const struct own_mr *mr, uint32_t handle, struct dev_mr *keys)
{
	struct dev_context *context = dev_context_of(mr);
	struct dev_own_mr found = { .mr.handle = handle };
	int result = context->backend->query_mr(context, &found);

	if (result < 0)
		return result;
	*keys = found.mr;
	return found.iova == mr->dev.iova && found.length == mr->dev.length ? 0 : -ENOENT;
}

static bool is_of_a_region(struct context *context, const struct dev_mr *keys)
{
	if (keys->rkey)
		return registration_find(context, keys->rkey, 0);
	for (struct registration *other = context->by_rkey; other; other = other->hh.next)
		if (other->mr.handle == keys->handle && other->mr.lkey == keys->lkey)
			return true;
	return false;
}

static int note_adopted(struct own_mr *mr, const struct dev_mr *keys)
{
	struct own_mr *owner;

	mr->key = (struct adopted_key){ object_context(&mr->object), keys->handle, keys->lkey };
	HASH_FIND(hh, adopted, &mr->key, sizeof(mr->key), owner);
	if (owner)
		return -ENOENT;
	/* Without memory it is still the daemon's to destroy. */
	HASH_ADD(hh, adopted, key, sizeof(mr->key), mr);
	mr->dev.mr = *keys;
	mr->is_registered = true;
	return 0;
}

int own_mr_adopt(struct own_mr *mr, uint32_t handle)
{
	struct context *context = object_context(&mr->object);
	struct dev_mr keys;
	int result = query_alike(mr, handle, &keys);

	if (result < 0)
		return result;
	if (is_of_a_region(context, &keys) || note_adopted(mr, &keys) < 0)
		return -ENOENT;
	context->dev.backend->adopt_mr(&context->dev, &mr->dev.mr);
	return 0;
}

const struct own_mr *own_mr_find(struct pd *pd, uint32_t rkey)
{
	list_for_each(struct session_pd, user, &pd->sessions, pd_link)
		session_for_each(struct own_mr, mr, user->object.session, &own_mr_type)
			if (mr->pd == user && mr->is_confirmed && mr->dev.mr.rkey == rkey)
				return mr;
	return NULL;
}

static void find_candidates(struct job *job)
{
	struct own_mr *mr = container_of(job, struct own_mr, job);
	struct dev_context *context = dev_context_of(mr);
	uint32_t *handles = mr->candidates = calloc(LISTED_MAX, sizeof(*handles));
	int count =
		handles ? context->backend->list_handles(context, HANDLE_MR, handles, LISTED_MAX)
			: 0;
	struct dev_mr keys;

	for (int i = 0; i < count; i++)
		if (query_alike(mr, handles[i], &keys) == 0)
			handles[mr->candidate_count++] = handles[i];
}

/*
 * Another session may be about to report an MR of the same range, and this may take that one. Its
 * confirmation then fails, its own search takes the one that is left, and its client begins again.
 */
static void adopt_a_candidate(struct job *job)
{
	struct own_mr *mr = container_of(job, struct own_mr, job);

	for (size_t i = 0; i < mr->candidate_count && !mr->is_registered; i++)
		own_mr_adopt(mr, mr->candidates[i]);
	free(mr->candidates);
	counter_done(&mr->object.work);
}

/* A client that dies between registering and reporting leaves an MR that only the kernel knows. */
static void stop(struct object *object, bool was_live)
{
	struct own_mr *mr = (struct own_mr *)object;

	if (!was_live || !own_mr_is_direct(mr) || mr->is_registered || mr->is_unused)
		return;
	counter_add(&object->work);
	job_submit(&mr->job, &object->session->domain->destroy_queue, NULL, find_candidates,
		   adopt_a_candidate);
}

static int destroy(struct object *object)
{
	struct own_mr *mr = (struct own_mr *)object;
	struct dev_context *context = dev_context_of(mr);
	struct dev_own_mr now = { .mr.handle = mr->dev.mr.handle };

	if (!mr->is_registered)
		return 0;
	/* Clients are given handles too, so one may be in new use before its generation tells. */
	if (own_mr_is_direct(mr) && context->backend->query_mr(context, &now) == 0 &&
	    now.mr.lkey != mr->dev.mr.lkey)
		return 0;
	return context->backend->dereg_mr(context, &mr->dev.mr);
}

static void release(struct object *object)
{
	struct own_mr *mr = (struct own_mr *)object;
	struct error reason;

	if (hash_added(mr))
		HASH_DEL(adopted, mr);
	mr->pd->users--;
	mr->pd->pd->has_stuck_object |= object->work.failure < 0;
	if (!mr->revoked)
		return;
	error_set(&reason, RBK_E_REVOKED, NULL, "an administrator revoked the MR");
	session_notify(object->session, RBK__EVENT__KIND__REGION_REVOKED, object->id, &reason);
}

static void save(struct object *object)
{
	const struct own_mr *mr = (struct own_mr *)object;
	State__OwnMr state = STATE__OWN_MR__INIT;

	state.address = mr->dev.address;
	state.length = mr->dev.length;
	state.iova = mr->dev.iova;
	state.access = mr->dev.access;
	state.confirmed = mr->is_confirmed;
	state.handle = mr->dev.mr.handle;
	state.lkey = mr->dev.mr.lkey;
	state.rkey = mr->dev.mr.rkey;
	if (own_mr_is_direct(mr))
		object_save(object,
			    ENTRY(OWN_MR, own_mr, &state, .pd = session_pd_wire_id(mr->pd)));
}

static bool restore(const struct restoring *restoring)
{
	const State__OwnMr *state = restoring->entry->own_mr;
	const struct dev_own_mr wanted = { .address = state->address,
					   .length = state->length,
					   .iova = state->iova,
					   .access = state->access };
	struct session_pd *pd = restored_session_pd(restoring);
	struct own_mr *mr = NULL;
	struct dev_mr keys;
	struct error unused;

	if (pd && restoring->handles && own_range_is_valid(&wanted))
		mr = own_mr_new(pd, restoring->entry->id, &wanted, &unused);
	if (mr && state->confirmed) {
		mr->is_confirmed = query_alike(mr, state->handle, &keys) == 0 &&
				   keys.lkey == state->lkey &&
				   handles_claim(restoring->handles, HANDLE_MR, state->handle) &&
				   note_adopted(mr, &keys) == 0;
		if (!mr->is_confirmed) {
			object_free(&mr->object);
			mr = NULL;
		}
	}
	if (!mr)
		return object_lost(restoring, &own_mr_type, RBK__EVENT__KIND__REGION_REVOKED);
	object_restored(&mr->object, restoring);
	return true;
}

const struct object_type own_mr_type = {
	.name = "registration",
	.size = sizeof(struct own_mr),
	.registry = &own_mrs,
	.end_stage = END_MEMORY,
	.gives_access = true,
	.entry = STATE__ENTRY__OBJECT_OWN_MR,
	.save = save,
	.restore = restore,
	.stop = stop,
	.destroy = destroy,
	.release = release,
};
