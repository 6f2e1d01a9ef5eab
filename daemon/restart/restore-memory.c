/* Restoring regions, and what hangs on them. */
#include <fcntl.h>
#include <string.h>

#include "daemon/base/random.h"
#include "daemon/memory/memory-source.h"
#include "daemon/record/inheritance.h"
#include "daemon/region/save.h"
#include "daemon/region/share.h"
#include "daemon/region/window.h"
#include "daemon/restart/restore.h"
#include "daemon/service/notify.h"
#include "daemon/tenant/admission.h"
#include "daemon/tenant/named-domains.h"
#include "proto/text.h"

/* Whether the memfd is there, is still sealed, and covers the memory. */
static bool is_intact(const struct memory *memory)
{
	Rbk__CreateRegion request = RBK__CREATE_REGION__INIT;
	struct memory found;
	struct error unused;

	request.import_fd = true;
	request.offset = memory->offset;
	request.length = memory->length;
	return memory_from_request(&found, &request, 0, memory->fd, &unused) == 0 &&
	       found.length == memory->length && found.page_size == memory->page_size;
}

static bool is_sound(const State__Region *state)
{
	struct error unused;

	return state->length && state->length <= REGION_LENGTH_MAX &&
	       state->page_size >= base_page_size() && state->page_size <= REGION_LENGTH_MAX &&
	       !(state->page_size & (state->page_size - 1)) && state->numa_node >= NUMA_NODE_ANY &&
	       state->numa_node < NUMA_NODES_MAX && state->block_order &&
	       (*state->name ? name_check(state->name, "name", &unused) == 0 : !state->kept);
}

static void take_memfd(struct region *region)
{
	region->memory.fd = inheritance_take(STORE_REGION, region->id);
	if (region->memory.fd < 0 || is_intact(&region->memory))
		return;
	store_remove(region->memory.fd);
	close_fd(&region->memory.fd);
}

bool restore_region(const struct restoring *restoring)
{
	const State__Region *state = restoring->entry->region;
	struct domain *domain = is_sound(state) ? restore_domain(state->domain) : NULL;
	struct region_plan plan = {
		.id = restoring->entry->id,
		.uid = state->uid,
		.name = state->name,
		.memory = { state->offset, state->length, state->page_size, -1,
			    (int16_t)state->numa_node, state->imported, state->read_only,
			    state->frozen },
		.block = { state->block_start, state->block_order },
		.access = state->access,
	};
	struct error error;
	struct region *region = domain && !region_find(domain, state->name)
					? region_new(domain, &plan, &error)
					: NULL;

	domain_unref(domain);
	if (!region)
		return false;
	region->generation = state->generation;
	region->unclean = state->unclean;
	region->linger_ms = state->linger_ms;
	region->linger_deadline_ms = state->linger_deadline_ms;
	region->creator = restoring->entry->session;
	region->origin = restoring->entry->origin;
	region->has_memory = true;
	region->slot = take_slot(restoring);
	take_memfd(region);
	region->kept = state->kept && region->memory.fd >= 0;
	/* A crash can fall between recording that it is kept and telling the keeper. */
	if (region->kept && store_kind_of(region->memory.fd) != STORE_KEPT)
		store_put(STORE_KEPT, region->id, region->memory.fd);
	if (region->memory.fd >= 0 || !region->name)
		return true;
	/* Its holders can go on using it on a direct path, but nobody can open it again. */
	log_warning("region \"%s\" of domain %s has lost its memfd, and ends with its present "
		    "holders",
		    region->name, region->domain->name);
	region_unname(region);
	save_region(region);
	return true;
}

void recover_kept_regions(void)
{
	Rbk__CreateRegion whole = RBK__CREATE_REGION__INIT;
	struct region_plan plan = { .access = RBK_ACCESS_DEFAULT };
	char name[48];
	int fd;

	whole.import_fd = true;
	whole.length = RBK_TO_END;
	plan.name = name;
	while ((fd = inheritance_take_any(STORE_KEPT, &plan.id)) >= 0) {
		struct domain *root = admission_domain(0, "root");
		struct region *region = NULL;
		struct error error = { .message = "its id is impossible, or is taken" };

		snprintf(name, sizeof(name), "recovered-%" PRIu64, plan.id);
		if (root && plan.id && plan.id <= INHERITED_COUNT_MAX && !region_find(root, name) &&
		    memory_from_request(&plan.memory, &whole, 0, fd, &error) == 0)
			region = region_new(root, &plan, &error);
		domain_unref(root);
		if (!region) {
			log_error("kept region %" PRIu64
				  " has no record, and cannot be recovered: %s",
				  plan.id, error.message);
			store_remove(fd);
			close(fd);
			continue;
		}
		region->memory.fd = fd;
		region->kept = region->has_memory = region->unclean = true;
		save_region(region);
		log_warning(
			"kept region %" PRIu64
			" (%s) has no record; its bytes are now the region \"%s\" of domain root",
			plan.id, size_format(region->memory.length).text, name);
	}
}

bool restore_share(const struct restoring *restoring)
{
	const State__Share *state = restoring->entry->share;
	struct region *region = registry_find(&regions, state->region);
	uid_t uid = state->uid_plus_one - 1;
	const char *guest = named_domain_of_share(state, admission_config());
	struct error unused;
	struct share *share = region && region->name && guest
				      ? share_new(region, guest, uid, state->writable, &unused)
				      : NULL;

	if (share)
		share->slot = take_slot(restoring);
	if (share && share->guest && !state->definition)
		save_share(share);
	return share;
}

/* No worker may unpin a region while this thread pins it. */
static struct list discarded = LIST_INIT_STATIC(discarded);

static void discard(struct registration *registration)
{
	if (registration)
		list_append(&discarded, &registration->link);
}

void restore_end_discarded(void)
{
	list_for_each(struct registration, registration, &discarded, link)
		registration_destroy(registration, NULL);
}

/* Takes over the kernel's MR if there still is one, and else registers the memory again. */
static struct registration *register_again(const struct restoring *restoring, struct region *region,
					   struct pd *pd, const State__Registration *state)
{
	uint64_t length = state ? state->length : 0;
	struct error error;

	if (!region || !state || !pd ||
	    range_check(state->offset, &length, region->memory.length, "region", &error) < 0)
		return NULL;

	struct registration *registration =
		registration_new(region, pd, state->offset, length, state->access, &error);
	if (!registration)
		return NULL;
	registration->address = state->address;
	/* One that pages on demand did so through the old daemon's mapping. */
	if (!(state->access & IBV_ACCESS_ON_DEMAND) &&
	    handles_claim(restoring->handles, HANDLE_MR, state->handle)) {
		registration->mr = (struct dev_mr){ .handle = state->handle,
						    .lkey = state->lkey,
						    .rkey = state->rkey };
		registration->generation = state->generation;
		registration->pinned = true;
		pin_inherit(&registration->pin);
	} else {
		notify_needs_time(length);
		registration->generation = random_number();
		if (registration_pin(registration, &(struct progress){ 0 }, &error) < 0) {
			log_warning("cannot register region %" PRIu64 " again: %s", region->id,
				    error.message);
			discard(registration);
			return NULL;
		}
		handles_claim(restoring->handles, HANDLE_MR, registration->mr.handle);
	}
	/* Keys that work are worth more than being able to check their descriptor. */
	registration_publish(registration, &error);
	return registration;
}

/* For one that the last daemon was moving, and that may be in either PD. */
static struct pd *new_pd_for(const struct restoring *restoring)
{
	struct pd *pd = restoring->context ? pd_new(restoring->context, 0) : NULL;

	if (!pd || pd_allocate(pd) < 0) {
		pd_unref(pd, NULL);
		return NULL;
	}
	pd->ready = true;
	handles_claim(restoring->handles, HANDLE_PD, pd->dev.handle);
	save_pd(pd);
	return pd;
}

static bool move_again(struct registration *registration)
{
	struct dev_context *context = &registration->context->dev;
	struct dev_mr mr = registration->mr;

	if (!context->device->moves_mrs ||
	    context->backend->move_mr(context, &mr, &registration->pd->dev) < 0)
		return false;
	registration_set_keys(registration, &mr);
	return true;
}

bool restore_registration(const struct restoring *restoring)
{
	const State__Registration *state = restoring->entry->registration;
	struct region *region = registry_find(&regions, state->region);
	struct pd *pd = state->is_moving ? new_pd_for(restoring) : restored_pd(restoring);
	struct registration *registration = region && !region_registration(region, pd)
						    ? register_again(restoring, region, pd, state)
						    : NULL;

	if (state->is_moving)
		pd_unref(pd, NULL);
	if (!registration)
		return false;
	if (state->is_moving && !move_again(registration)) {
		discard(registration);
		return false;
	}
	registration->program = state->program;
	registration->holder_died = state->holder_died;
	list_append(&region->registrations, &registration->link);
	registration->slot = take_slot(restoring);
	if (state->is_moving || registration->generation != state->generation)
		save_registration(registration);
	return true;
}

/* `alias` may be NULL. */
static void tell_new_keys(struct session *session, uint64_t id,
			  const struct registration *registration, const struct registration *alias,
			  Rbk__Event__Kind kind)
{
	Rbk__Event event = RBK__EVENT__INIT;
	Rbk__Keys alias_keys;
	Rbk__Keys keys;

	keys_to_wire(registration, &keys);
	event.kind = kind;
	event.object = id;
	event.keys = &keys;
	event.generation = registration->generation;
	if (alias) {
		keys_to_wire(alias, &alias_keys);
		event.alias_keys = &alias_keys;
	}
	session_send_event(session, &event);
}

static struct hold *make_hold(const struct restoring *restoring)
{
	const State__Hold *state = restoring->entry->hold;
	struct region *region = registry_find(&regions, state->region);
	struct error unused;

	if (!region || !restoring->session ||
	    (region->domain != restoring->session->domain &&
	     !share_for(region, restoring->session->domain)))
		return NULL;
	if (state->no_keys)
		return hold_new(restoring->session, region, restoring->entry->id, &unused);

	struct session_pd *pd = restored_session_pd(restoring);
	struct registration *registration = pd ? region_registration(region, pd->pd) : NULL;
	if (!registration)
		return NULL;

	struct registration *alias = register_again(restoring, region, pd->pd, state->alias);
	struct hold *hold = state->alias && !alias ? NULL
						   : hold_new(restoring->session, region,
							      restoring->entry->id, &unused);
	if (!hold) {
		discard(alias);
		return NULL;
	}
	hold_use(hold, pd, registration);
	hold->alias = alias;
	return hold;
}

bool restore_hold(const struct restoring *restoring)
{
	const State__Hold *state = restoring->entry->hold;
	struct hold *hold = make_hold(restoring);
	struct error reason;

	if (!hold) {
		struct region *region = registry_find(&regions, state->region);

		if (region && !restoring->session && !state->read_only)
			region_note_ending(region, false);
		error_set(&reason, RBK_E_RESTARTED, NULL,
			  "the region did not survive the daemon's restart; release it, and open "
			  "or create it again");
		if (restoring->session)
			session_notify(restoring->session, RBK__EVENT__KIND__REGION_REVOKED,
				       restoring->entry->id, &reason);
		return false;
	}
	hold->origin = restoring->entry->origin;
	hold->created = state->created;
	hold->read_only = state->read_only;
	hold->slot = take_slot(restoring);
	if (state->exclusive)
		hold_make_exclusive(hold);
	else if (state->no_keys && state->read_only)
		hold_make_onlooker(hold);
	if (state->no_keys)
		return true;
	if (hold->registration->generation != state->told_generation ||
	    (hold->alias && hold->alias->generation != state->alias->generation)) {
		tell_new_keys(hold->session, hold->id, hold->registration, hold->alias,
			      RBK__EVENT__KIND__REGION_REKEYED);
		save_hold(hold);
	}
	return true;
}

bool restore_window(const struct restoring *restoring)
{
	const State__Window *state = restoring->entry->window;
	struct hold *hold = registry_find(&holds, state->hold);
	struct session_pd *pd = restored_session_pd(restoring);
	bool wanted = pd && hold && hold->pd && hold->session == restoring->session &&
		      (!state->deadline_ms || state->deadline_ms > monotonic_ms());
	struct registration *registration =
		wanted ? register_again(restoring, hold->region, pd->pd, state->registration)
		       : NULL;
	struct error unused;
	struct window *window =
		registration ? window_new(hold, pd, restoring->entry->id, state->access, &unused)
			     : NULL;

	if (window) {
		window->registration = registration;
		window->origin = restoring->entry->origin;
		window->slot = take_slot(restoring);
	}
	if (window && window_open(window, state->deadline_ms) == 0) {
		inheritance_take(STORE_DEADLINE, window->id);
		if (registration->generation != state->registration->generation) {
			tell_new_keys(hold->session, window->id, registration, NULL,
				      RBK__EVENT__KIND__WINDOW_REKEYED);
			save_window(window);
		}
		return true;
	}
	if (window)
		window_destroy(window, NULL);
	else
		discard(registration);
	if (restoring->session)
		session_notify(restoring->session, RBK__EVENT__KIND__WINDOW_ENDED,
			       restoring->entry->id, NULL);
	return false;
}
