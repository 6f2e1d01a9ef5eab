#include "daemon/broker/region-calls.h"

#include <inttypes.h>

#include "daemon/broker/hold.h"
#include "daemon/broker/memory-source.h"
#include "daemon/broker/passed-fd.h"
#include "proto/access.h"
#include "proto/text.h"

#define HOLDERS_NAMED_MAX 8

static int pin(struct call *call)
{
	struct hold *hold = call->object;
	struct region *region = hold->region;

	if (region->memory.fd < 0 && memory_create(&region->memory, region->id, &call->error) < 0)
		return error_result(&call->error);
	return registration_pin(hold->registration, &call->session->ending, &call->error);
}

static void pinned(struct call *call)
{
	struct hold *hold = call->object;
	struct region *region = hold->region;

	if (call_failed(call) || session_check_alive(call->session, &call->error) < 0) {
		registration_destroy(hold->registration, &call->barrier);
		hold_destroy(hold, &call->barrier);
	} else {
		if (call->request->body_case == RBK__REQUEST__BODY_CREATE_REGION)
			region->kept = call->request->create_region->keep;
		list_append(&region->registrations, &hold->registration->link);
		registration_publish(hold->registration);
		hold_reply(call, hold);
	}
	region_resume(region, &call->barrier);
}

/* Gives the session a hold, and first registers the region in `context` if it is not yet. */
static int take_hold(struct call *call, struct region *region, struct context *context)
{
	struct hold *hold = hold_new(call->session, region, &call->error);

	if (!hold) {
		region_collect(region, &call->barrier);
		return error_result(&call->error);
	}
	hold->registration = region_registration(region, context);
	if (hold->registration) {
		hold_reply(call, hold);
		return 0;
	}
	hold->registration = registration_new(region, context, 0, region->memory.length,
					      region->access, &call->error);
	if (!hold->registration) {
		hold_destroy(hold, &call->barrier);
		return error_result(&call->error);
	}
	region->busy = true;
	call->object = hold;
	call_run(call, &region->strand, pin, pinned);
	return 0;
}

static int check_request(const Rbk__CreateRegion *request, uint32_t access, struct error *error)
{
	if (request->keep && !*request->name)
		return error_set(
			error, RBK_E_BAD_NAME, "name",
			"a kept region needs a name, to be opened and deleted by; give it one");
	if (*request->name && name_check(request->name, "name", error) < 0)
		return error_result(error);
	return access_check_region(access, error);
}

int handle_create_region(struct call *call)
{
	const Rbk__CreateRegion *request = call->request->create_region;
	uint32_t access = request->rights_case ? request->access : RBK_ACCESS_DEFAULT;
	struct memory memory;
	struct domain *domain = call->session->domain;
	struct attachment *attachment = NULL;
	int result = check_request(request, access, &call->error);

	if (result == 0)
		result = session_check_access(call->session, access, &call->error);
	if (result == 0)
		result = memory_from_request(&memory, request, access,
					     call->passed ? call->passed->fd : -1, &call->error);
	if (result == 0)
		result = attachment_obtain(call, request->device, &attachment);
	if (result == 0)
		result = registration_check_device(attachment->context->dev.device, memory.length,
						   access, &call->error);
	if (result)
		return result;

	struct region *region = region_find(domain, request->name);
	if (region && region->busy)
		return call_wait(call, &region->waiters);
	if (region)
		return error_set(&call->error, RBK_E_NAME_TAKEN, "name",
				 "domain %s already has a region \"%s\"", domain->name,
				 request->name);
	region = region_new(call->session, request->name, &memory, access, &call->error);
	if (!region)
		return error_result(&call->error);
	if (call->passed)
		region->memory.fd = take_fd(&call->passed->fd);
	return take_hold(call, region, attachment->context);
}

static int find_by_name(struct call *call, const char *name, struct region **region)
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

static int find_by_id(struct call *call, uint64_t id, struct region **region)
{
	*region = registry_find(&regions, id);
	if (!*region || (*region)->domain != call->session->domain)
		return call_bad_handle(call, "region", id);
	return (*region)->busy ? call_wait(call, &(*region)->waiters) : 0;
}

int handle_open_region(struct call *call)
{
	const Rbk__OpenRegion *request = call->request->open_region;
	struct attachment *attachment = NULL;
	struct region *region = NULL;
	int result = request->id && !*request->name ? find_by_id(call, request->id, &region)
						    : find_by_name(call, request->name, &region);

	if (result == 0)
		result = attachment_obtain(call, request->device, &attachment);
	return result ? result : take_hold(call, region, attachment->context);
}

static int refuse_held(struct call *call, struct region *region)
{
	char holders[256] = "";
	uint32_t count = 0;

	list_for_each(struct hold, hold, &region->holds, region_link) {
		char holder[64];

		if (count++ == HOLDERS_NAMED_MAX)
			break;
		snprintf(holder, sizeof(holder), "pid %d (session %" PRIu64 ")",
			 hold->session->identity.credentials.pid, hold->session->id);
		text_append(holders, sizeof(holders), ", ", holder);
	}
	return error_limit(&call->error, RBK_E_IN_USE, "name", region->hold_count, 0,
			   "region \"%s\" is held by %s%s", region->name, holders,
			   region->hold_count > HOLDERS_NAMED_MAX ? " and more" : "");
}

int handle_delete_region(struct call *call)
{
	struct region *region = NULL;
	int result = find_by_name(call, call->request->delete_region->name, &region);

	if (result)
		return result;
	if (!list_empty(&region->holds))
		return refuse_held(call, region);
	region->kept = false;
	region_collect(region, &call->barrier);
	return 0;
}
