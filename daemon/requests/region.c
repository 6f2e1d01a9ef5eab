#include "daemon/requests/region.h"

#include <string.h>

#include "daemon/memory/memory-source.h"
#include "daemon/region/opening.h"
#include "daemon/region/share.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/passed-fd.h"
#include "proto/access.h"
#include "proto/text.h"

static int check_request(const Rbk__CreateRegion *request, uint32_t access, struct error *error)
{
	if ((request->keep || request->reopen) && !*request->name)
		return error_set(
			error, RBK_E_BAD_NAME, "name",
			"a kept region needs a name, to be opened and deleted by; give it one");
	if (*request->name && name_check(request->name, "name", error) < 0)
		return error_result(error);
	if (request->linger_ms && (!request->keep || request->linger_ms > DURATION_MAX_MS))
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "linger_ms", request->linger_ms,
				   DURATION_MAX_MS,
				   "a linger time is for a kept region, and of at most ten years");
	if (request->reopen && request->import_fd)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "reopen",
				 "an import cannot reopen a region; open it by name");
	return access_check_region(access, error);
}

static int check_match(const struct region *region, const struct region_plan *plan,
		       struct error *error)
{
	static const char remedy[] = "ask for what it has, or delete it first";

	if (plan->memory.length != region->memory.length)
		return error_limit(
			error, RBK_E_MISMATCH, "length", plan->memory.length, region->memory.length,
			"region \"%s\" has %" PRIu64 " bytes, and %" PRIu64 " were asked for; %s",
			region->name, region->memory.length, plan->memory.length, remedy);
	if (plan->access != region->access)
		return error_limit(error, RBK_E_MISMATCH, "access", plan->access, region->access,
				   "region \"%s\" has %s, and %s was asked for; %s", region->name,
				   access_format(region->access).text,
				   access_format(plan->access).text, remedy);
	if (plan->memory.page_size != region->memory.page_size)
		return error_limit(error, RBK_E_MISMATCH, "page_size", plan->memory.page_size,
				   region->memory.page_size,
				   "region \"%s\" has pages of %s, and %s was asked for; %s",
				   region->name, size_format(region->memory.page_size).text,
				   size_format(plan->memory.page_size).text, remedy);
	return 0;
}

static int create_again(struct call *call, struct region *region, const struct region_plan *plan,
			struct opening *opening)
{
	const Rbk__CreateRegion *request = call->request->create_region;

	if (region->busy)
		return call_wait(call, &region->waiters);
	/* The daemon before this one made it for this very request. */
	opening->created = request->keep && region->creator == call->session->id &&
			   region->origin == call->id && call->request->replay;

	/* If it was only its holder that kept it, the name may be about to come free. */
	int result = opening_await_dead_holders(call, region);
	if (result)
		return result;
	if (!request->reopen && !opening->created)
		return error_set(&call->error, RBK_E_NAME_TAKEN, "name",
				 "domain %s already has a region \"%s\"", region->domain->name,
				 request->name);
	if (check_match(region, plan, &call->error) < 0)
		return error_result(&call->error);
	opening->fresh_rkey = request->fresh_rkey;
	return opening_start(call, region, opening);
}

static int handle_create_region(struct call *call)
{
	const Rbk__CreateRegion *request = call->request->create_region;
	struct session *session = call->session;
	struct region_plan plan = {
		.uid = session->identity.credentials.uid,
		.name = request->name,
		.access = request->rights_case ? request->access : RBK_ACCESS_DEFAULT,
	};
	struct opening opening = { .exclusive = request->exclusive,
				   .report_progress = request->report_progress };
	int result = check_request(request, plan.access, &call->error);

	if (result == 0)
		result = session_check_access(session, plan.access, &call->error);
	if (result == 0)
		result = memory_from_request(&plan.memory, request, plan.access,
					     call->passed ? call->passed->fd : -1, &call->error);
	if (result == 0)
		result = session_pd_obtain(call, request->pd, request->device, &opening.pd);
	if (result == 0)
		result = registration_check_device(opening.pd->session_device->context->dev.device,
						   plan.memory.length, plan.access, &call->error);
	if (result)
		return result;

	struct region *region = region_find(session->domain, request->name);
	if (region)
		return create_again(call, region, &plan, &opening);
	result = session_pd_prepare(call, opening.pd, NULL);
	if (result)
		return result;
	region = region_new(session->domain, &plan, &call->error);
	if (!region)
		return error_result(&call->error);
	audit(session, region->domain, "region-created", region->id, region->name);
	region->creator = session->id;
	region->origin = call->id;
	if (call->passed) {
		region->memory.fd = take_fd(&call->passed->fd);
		region->has_memory = true;
	}
	opening.created = true;
	return opening_start(call, region, &opening);
}

const struct handler create_region_handler = { .steps = { STEP(handle_create_region) } };

int region_find_own(struct call *call, const char *name, struct region **region)
{
	struct domain *domain = call->session->domain;

	if (name_check(name, "name", &call->error) < 0)
		return error_result(&call->error);
	*region = region_find(domain, name);
	if (!*region)
		return error_set(&call->error, RBK_E_NO_SUCH_REGION, "name",
				 "domain %s has no region \"%s\"", domain->name, name);
	return (*region)->busy ? call_wait(call, &(*region)->waiters) : 0;
}

/* A region that is not shared is not told from one that does not exist. */
static int find_shared(struct call *call, const Rbk__OpenRegion *request, struct region **region)
{
	const char *guest = call->session->domain->name;
	struct domain *owner = domain_find_by_name(request->owner);

	if (name_check(request->name, "name", &call->error) < 0 ||
	    name_check(request->owner, "owner", &call->error) < 0)
		return error_result(&call->error);
	if (owner == call->session->domain)
		return region_find_own(call, request->name, region);
	*region = owner ? region_find(owner, request->name) : NULL;
	if (!*region || !share_for(*region, call->session->domain))
		return error_set(&call->error, RBK_E_NO_SUCH_REGION, "name",
				 "domain %s shares no region \"%s\" with domain %s; ask its owner "
				 "to share it",
				 request->owner, request->name, guest);
	return (*region)->busy ? call_wait(call, &(*region)->waiters) : 0;
}

static int find_by_id(struct call *call, uint64_t id, struct region **region)
{
	const struct domain *domain = call->session->domain;

	*region = registry_find(&regions, id);
	if (!*region || ((*region)->domain != domain && !share_for(*region, domain)))
		return call_bad_handle(call, "region", id);
	return (*region)->busy ? call_wait(call, &(*region)->waiters) : 0;
}

static int handle_open_region(struct call *call)
{
	const Rbk__OpenRegion *request = call->request->open_region;
	struct opening opening = { .exclusive = request->exclusive,
				   .fresh_rkey = request->fresh_rkey,
				   .read_only = request->read_only };
	struct region *region = NULL;
	int result = request->id && !*request->name ? find_by_id(call, request->id, &region)
		     : *request->owner		    ? find_shared(call, request, &region)
						    : region_find_own(call, request->name, &region);

	if (result == 0 && request->no_keys && (request->fresh_rkey || request->pd))
		result = error_set(&call->error, RBK_E_INVALID_ARGUMENT, "flags",
				   "a region that is opened without keys has no PD and no rkey to "
				   "renew; leave one or the other out");
	if (result == 0 && !request->no_keys)
		result = session_pd_obtain(call, request->pd, request->device, &opening.pd);
	if (result == 0)
		result = opening_await_dead_holders(call, region);
	return result ? result : opening_start(call, region, &opening);
}

const struct handler open_region_handler = { .steps = { STEP(handle_open_region) } };

static int handle_delete_region(struct call *call)
{
	struct session *session = call->session;
	struct region *region = NULL;
	int result = region_find_own(call, call->request->delete_region->name, &region);

	if (result == 0)
		result = opening_await_dead_holders(call, region);
	if (result)
		return result;
	if (region->hold_count > region->guest_count)
		return opening_refuse_held(call, region, "release it there first");
	session->delete_request = call->id;
	session->deleted_region = region->id;
	session_save(session);
	region->kept = false;
	region_collect(region, &call->pending);
	return 0;
}

const struct handler delete_region_handler = { .steps = { STEP(handle_delete_region) } };

/* A part counts too, such as a buffer of a pool. */
static bool covers(const struct registration *registration, uint64_t address, uint64_t length)
{
	uint64_t offset = address - registration->address;

	return offset < registration->length && length <= registration->length - offset;
}

static int handle_check_descriptor(struct call *call)
{
	const Rbk__CheckDescriptor *request = call->request->check_descriptor;

	list_for_each(struct context, context, &call->session->domain->contexts, link) {
		const struct registration *found =
			registration_find_described(context, request->rkey, request->generation);

		if (found && found->generation == request->generation &&
		    covers(found, request->address, request->length))
			return 0;
	}
	return error_limit(&call->error, RBK_E_STALE, "generation", request->generation, 0,
			   "the descriptor is stale: no region or window of domain %s has its "
			   "range, rkey and generation",
			   call->session->domain->name);
}

const struct handler check_descriptor_handler = { .steps = { STEP(handle_check_descriptor) } };
