/* Finding and checking a region for a request, deleting it, and checking a descriptor. */
#include "daemon/requests/region/region.h"

#include "daemon/region/own-mr.h"
#include "daemon/region/share.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/session-end.h"
#include "proto/access.h"
#include "proto/text.h"

#define HOLDERS_NAMED_MAX 8

struct region *region_find_own(struct call *call, const char *name)
{
	struct domain *domain = call->session->domain;
	struct region *region = region_find(domain, name);

	if (!region && name_check(name, "name", &call->error) == 0)
		error_set(&call->error, RBK_E_NO_SUCH_REGION, "name",
			  "domain %s has no region \"%s\"", domain->name, name);
	return region;
}

int region_await_holders(struct call *call, struct region *region)
{
	if (region->busy || !region->owner_holds || region->domain != call->session->domain)
		return region_await_idle(call, region);
	sessions_find_dead();

	struct hold *first = container_of(region->holds.next, struct hold, region_link);
	struct session *holder = first->object.session;
	if (!holder->is_dead || holder == call->session || hold_is_guest(first))
		return 0;
	return session_end_and_wait(call, holder, NULL);
}

static int refuse_held(struct call *call, struct region *region, const char *remedy)
{
	char holders[256] = "";
	uint32_t count = 0;

	list_for_each(struct hold, hold, &region->holds, region_link) {
		char holder[64];

		if (hold_is_guest(hold))
			continue;
		if (count++ == HOLDERS_NAMED_MAX)
			break;
		snprintf(holder, sizeof(holder), "pid %d (session %" PRIu64 ")",
			 hold->object.session->identity.credentials.pid, hold->object.session->id);
		text_append(holders, sizeof(holders), ", ", holder);
	}
	return error_limit(&call->error, RBK_E_IN_USE, "name", region->owner_holds, 0,
			   "region \"%s\" is held%s by %s%s; %s", region->name ? region->name : "",
			   region->exclusive ? " exclusively" : "", holders,
			   region->owner_holds > HOLDERS_NAMED_MAX ? " and more" : "", remedy);
}

int region_check_match(const struct region *region, const struct region_plan *plan,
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

/* A direct client sends its own commands to the kernel, which alone can refuse them. */
static int check_stays_read_only(struct call *call, const struct region *region,
				 const struct context *context)
{
	const struct share *share = share_for(region, call->session->domain);

	if (!share || share->writable || !context->dev.device->widens_mrs ||
	    context->dev.backend->datapath != RBK_DATAPATH_DIRECT)
		return 0;
	return error_set(&call->error, RBK_E_UNSUPPORTED, "owner",
			 "this kernel would let a direct client of %s write to a read-only share; "
			 "set datapath = relay for domain %s, or update the kernel",
			 context->dev.device->name, call->session->domain->name);
}

/* A program that took a dma-buf for mapped would use an address that its importer chose. */
static int refuse_kind(const struct region *region, struct error *error)
{
	return error_set(error, RBK_E_MISMATCH, "flags", "%s",
			 region->memory.is_dmabuf
				 ? "the region is a dma-buf, which is never mapped; a program can "
				   "open it with RBK_REGION_DMABUF"
				 : "the region is not a dma-buf; leave RBK_REGION_DMABUF out");
}

int region_check_terms(struct call *call, struct region *region, const struct hold_terms *terms)
{
	bool wants_it_alone = terms->exclusive || terms->fresh_rkey;

	if (region->memory.fd < 0)
		return memory_refuse_lost(&call->error);
	if (region->memory.is_dmabuf != terms->dmabuf)
		return refuse_kind(region, &call->error);
	if (region->domain != call->session->domain && wants_it_alone)
		return error_set(&call->error, RBK_E_PERMISSION, "flags",
				 "only domain %s can own the region exclusively or renew its rkey; "
				 "leave the flag out",
				 region->domain->name);
	if (region->domain != call->session->domain)
		return terms->pd ? check_stays_read_only(call, region,
							 terms->pd->object.device->context)
				 : 0;
	if (terms_only_view(terms))
		return 0;
	if (wants_it_alone && region->owner_holds > region->viewer_holds)
		return refuse_held(
			call, region,
			"to hold it exclusively or get a fresh rkey, wait until nobody holds it");
	if (region->exclusive && region->exclusive->object.session != call->session)
		return refuse_held(call, region, "wait until it lets go");
	return 0;
}

void region_begin_pinning(struct call *call, struct region *region)
{
	region->busy++;
	region->is_pinning = true;
	call->serial_queue = &region->serial_queue;
}

static int delete_by_name(struct call *call)
{
	struct region *region = region_find_own(call, call->request->delete_region->name);

	if (!region)
		return error_result(&call->error);
	if (region_await_holders(call, region))
		return STEP_REPEAT;
	if (region->owner_holds)
		return refuse_held(call, region, "release it there first");
	call->session->delete_request = call->id;
	call->session->deleted_region = region->id;
	session_save(call->session);
	region->kept = false;
	region_collect(region, &call->pending);
	return STEP_NEXT;
}

/* By now the name may be another region's. */
static bool was_deleted(struct call *call)
{
	const struct session *session = call->session;

	if (call->id < session->delete_request)
		error_set(&call->error, RBK_E_RESTARTED, NULL,
			  "the daemon restarted, and the region may or may not be deleted; look, "
			  "and ask again");
	return call_failed(call) || (call->id == session->delete_request &&
				     !registry_find(&regions, session->deleted_region));
}

const struct handler delete_region_handler = { .steps = { STEP(delete_by_name) },
					       .answer_replay = was_deleted };

/* A part counts too, such as a buffer of a pool. */
static bool covers(const struct registration *registration, uint64_t address, uint64_t length)
{
	uint64_t offset = address - registration->address;

	return offset < registration->length && length <= registration->length - offset;
}

/* Its generation is its id. */
static bool is_of_own_mr(const struct domain *domain, const Rbk__CheckDescriptor *request)
{
	const struct own_mr *mr = registry_find(&own_mrs, request->generation);

	if (!mr || !object_is_live(&mr->object) || mr->object.session->domain != domain)
		return false;

	uint64_t offset = request->address - mr->dev.iova;
	return mr->dev.mr.rkey == request->rkey && offset < mr->dev.length &&
	       request->length <= mr->dev.length - offset;
}

static int check_descriptor(struct call *call)
{
	const Rbk__CheckDescriptor *request = call->request->check_descriptor;

	if (is_of_own_mr(call->session->domain, request))
		return STEP_NEXT;
	list_for_each(struct context, context, &call->session->domain->contexts, link) {
		const struct registration *found =
			registration_find(context, request->rkey, request->generation);

		if (found && found->generation == request->generation &&
		    covers(found, request->address, request->length))
			return STEP_NEXT;
	}
	return error_limit(&call->error, RBK_E_STALE, "generation", request->generation, 0,
			   "the descriptor is stale: no region or window of domain %s has its "
			   "range, rkey and generation",
			   call->session->domain->name);
}

const struct handler check_descriptor_handler = { .steps = { STEP(check_descriptor) } };
