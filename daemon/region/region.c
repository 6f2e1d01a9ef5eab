#include "daemon/region/region.h"

#include <string.h>

#include "daemon/base/random.h"
#include "daemon/memory/dmabuf.h"
#include "daemon/memory/memory-source.h"
#include "daemon/record/inheritance.h"
#include "daemon/region/hole-detector.h"
#include "daemon/tenant/admission.h"
#include "proto/text.h"

/* What a slot of the record has room for. Beside two long names, the origin is cut. */
#define ENTRY_TEXT_MAX (2 * RBK_NAME_MAX + 64)

/* It is apart from the region, so that an anonymous one takes less of the heap. */
struct region_name {
	UT_hash_handle hh; /* in its domain */
	struct region *region;
	char text[]; /* and after it the origin, since only a named region can outlive its maker */
};

struct registry regions;

static int add_name(struct region *region, const char *text, const char *made_by)
{
	unsigned int length = (unsigned int)strlen(text);
	struct region_name *name = calloc(1, sizeof(*name) + length + 1 + strlen(made_by) + 1);

	if (!name)
		return -ENOMEM;
	stpcpy(stpcpy(name->text, text) + 1, made_by);
	HASH_ADD(hh, region->domain->region_names, text[0], length, name);
	if (!hash_added(name)) {
		free(name);
		return -ENOMEM;
	}
	name->region = region;
	region->name = name->text;
	return 0;
}

static void remove_name(struct region *region)
{
	struct region_name *name = container_of(region->name, struct region_name, text[0]);

	HASH_DEL(region->domain->region_names, name);
	free(name);
	region->name = NULL;
}

void region_unlist(struct region *region)
{
	registry_remove(&regions, region->id);
	if (region->name)
		remove_name(region);
}

/* By now its block may have merged into a whole range, which must not be lost. */
static void free_with_addresses(struct retry *freeing)
{
	struct region *region = container_of(freeing, struct region, freeing);

	if (address_free(&region->block) < 0)
		loop_retry(freeing, free_with_addresses);
	else
		free(region);
}

void region_free(struct region *region)
{
	hole_detector_free(region->hole_detector);
	charge_refund(&region->charge);
	domain_unref(region->domain);
	region->freeing = (struct retry){ 0 };
	free_with_addresses(&region->freeing);
}

/* A dma-buf is not mapped, so it has the address that its importer chose. */
static int find_address(struct region *region, const struct region_plan *plan, uint64_t span)
{
	if (plan->memory.is_dmabuf) {
		region->block = (struct address_block){ .start = plan->block.start };
		return 0;
	}
	return plan->block.order ? address_claim(&plan->block, &region->block)
				 : address_allocate(span, &region->block);
}

static int enlist(struct region *region, const struct region_plan *plan, uint64_t span,
		  struct error *error)
{
	int result = find_address(region, plan, span);

	if (result == -ENOSPC)
		return error_limit(error, RBK_E_NO_MEMORY, "length", span, 0,
				   "the daemon has no range of addresses left for %s",
				   size_format(span).text);
	region->id = result < 0 ? 0 : plan->id;
	if (result < 0 || registry_add(&regions, region, &region->id) < 0 ||
	    (*plan->name && add_name(region, plan->name, plan->made_by ? plan->made_by : "") < 0))
		return error_no_memory(error);
	return 0;
}

struct region *region_new(struct domain *domain, const struct region_plan *plan,
			  struct error *error)
{
	uint64_t span = memory_span(&plan->memory, 0, plan->memory.length);
	bool is_dmabuf = plan->memory.is_dmabuf;
	struct region *region = NEW_CHARGED(struct region, domain,
					    COST([RESOURCE_PINNED] = is_dmabuf ? 0 : span,
						 [RESOURCE_DMABUF] = is_dmabuf ? span : 0,
						 [RESOURCE_REGIONS] = 1, [RESOURCE_FDS] = 1),
					    error);

	if (!region)
		return NULL;
	region->domain = domain_ref(domain);
	region->uid = plan->uid;
	region->memory = plan->memory;
	region->access = plan->access;
	region->generation = random_number();
	list_init(&region->waiters);
	list_init(&region->holds);
	list_init(&region->registrations);
	list_init(&region->shares);
	if (enlist(region, plan, span, error) < 0) {
		region_unlist(region);
		region_free(region);
		return NULL;
	}
	return region;
}

struct region *region_find(struct domain *domain, const char *name)
{
	struct region_name *found;

	HASH_FIND(hh, domain->region_names, name, (unsigned int)strlen(name), found);
	return found ? found->region : NULL;
}

const char *region_made_by(const struct region *region)
{
	if (region->name)
		return region->name + strlen(region->name) + 1;

	const struct session *maker = registry_find(&sessions, region->creator);
	return maker ? maker->identity.origin : "";
}

void region_save(struct region *region)
{
	State__Region state = STATE__REGION__INIT;
	const struct memory *memory = &region->memory;
	char made_by[ORIGIN_SIZE];
	State__Domain domain;

	state.domain = domain_to_record(region->domain, &domain);
	state.uid = region->uid;
	state.name = region->name;
	if (region->name) {
		size_t room = ENTRY_TEXT_MAX - strlen(region->name) - strlen(region->domain->name);

		state.made_by = (char *)text_escape(made_by, MIN(room, sizeof(made_by)),
						    region_made_by(region));
	}
	state.offset = memory->offset;
	state.length = memory->length;
	state.page_size = memory->page_size;
	state.numa_node = memory->numa_node;
	state.imported = memory->imported;
	state.read_only = memory->read_only;
	state.frozen = memory->frozen;
	state.dmabuf = memory->is_dmabuf;
	state.block_start = region->block.start;
	state.block_order = region->block.order;
	state.access = region->access;
	state.generation = region->generation;
	state.kept = region->kept;
	state.unclean = region->unclean;
	state.linger_ms = region->linger_ms;
	state.linger_deadline_ms = region->linger_deadline_ms;
	record_save(&region->slot, &ENTRY(REGION, region, &state, .id = region->id,
					  .session = region->creator, .origin = region->origin));
}

/* The entry comes before the fd and goes after it, so only damage leaves a memfd without one. */
int region_persist(struct region *region, struct error *error)
{
	enum store_kind kind = region->kept ? STORE_KEPT : STORE_REGION;
	int fd = region->memory.fd;

	region_save(region);
	if (!region->slot || (store_kind_of(fd) != kind && !store_put(kind, region->id, fd)))
		return region->kept ? error_system(error, ENOMEM, "record the region") : 0;

	int result = region->kept ? store_flush() : 0;
	if (result == -EAGAIN)
		return error_set(error, RBK_E_NO_KEEPER, NULL,
				 "the region cannot be kept, as the keeper does not answer");
	return result < 0 ? error_set(error, RBK_E_NO_KEEPER, NULL,
				      "the region cannot be kept, as no keeper runs")
			  : 0;
}

bool region_is_durable(const struct region *region)
{
	return store_kind_of(region->memory.fd) && region->slot;
}

void region_note_ending(struct region *region, bool clean)
{
	if (region->unclean != clean)
		return;
	region->unclean = !clean;
	if (region->slot)
		region_save(region);
}

static bool is_sound(const State__Region *state)
{
	struct error unused;

	return state->length && state->length <= REGION_LENGTH_MAX &&
	       state->page_size >= base_page_size() && state->page_size <= REGION_LENGTH_MAX &&
	       !(state->page_size & (state->page_size - 1)) && state->numa_node >= NUMA_NODE_ANY &&
	       state->numa_node < NUMA_NODES_MAX && (state->block_order || state->dmabuf) &&
	       (*state->name ? name_check(state->name, "name", &unused) == 0 : !state->kept);
}

/* Takes it only if it is still of its kind, and covers the memory. */
static void take_memfd(struct memory *memory, uint64_t id)
{
	struct memory found;
	struct error unused;

	memory->fd = inheritance_take(STORE_REGION, id);
	errno = 0;

	int result = (memory->is_dmabuf ? memory_from_dmabuf : memory_from_memfd)(
		&found, memory->fd, memory->offset, memory->length, 0, &unused);
	if (result == 0 && found.page_size == memory->page_size)
		return;
	record_exit_if_short_of_memory();
	store_remove(memory->fd);
	close_fd(&memory->fd);
}

bool region_restore(const struct restoring *restoring)
{
	const State__Region *state = restoring->entry->region;
	struct domain *domain = is_sound(state) ? domain_restore(state->domain) : NULL;
	struct region_plan plan = {
		.id = restoring->entry->id,
		.uid = state->uid,
		.name = state->name,
		.made_by = strlen(state->made_by) < ORIGIN_SIZE ? state->made_by : NULL,
		.memory = { state->offset, state->length, state->page_size, -1,
			    (int16_t)state->numa_node, state->imported, state->read_only,
			    .frozen = state->frozen, .is_dmabuf = state->dmabuf },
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
	take_memfd(&region->memory, region->id);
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
	remove_name(region);
	region_save(region);
	return true;
}

void regions_recover(void)
{
	char name[48];
	struct region_plan plan = { .name = name, .access = RBK_ACCESS_DEFAULT };
	int fd;

	while ((fd = inheritance_take_any(STORE_KEPT, &plan.id)) >= 0) {
		errno = 0;

		struct domain *root = admission_domain(0, "root");
		struct region *region = NULL;
		struct error error = { .message = "its id is impossible, or is taken" };

		snprintf(name, sizeof(name), "recovered-%" PRIu64, plan.id);
		if (root && plan.id && plan.id <= INHERITED_COUNT_MAX && !region_find(root, name) &&
		    (memory_from_dmabuf(&plan.memory, fd, 0, RBK_TO_END, 0, &error) == 0 ||
		     memory_from_memfd(&plan.memory, fd, 0, RBK_TO_END, 0, &error) == 0))
			region = region_new(root, &plan, &error);
		domain_unref(root);
		if (!region) {
			record_exit_if_short_of_memory();
			log_error("kept region %" PRIu64
				  " has no record, and cannot be recovered: %s",
				  plan.id, error.message);
			store_remove(fd);
			close(fd);
			continue;
		}
		region->memory.fd = fd;
		region->kept = region->has_memory = region->unclean = true;
		region_save(region);
		log_warning(
			"kept region %" PRIu64
			" (%s) has no record; its bytes are now the region \"%s\" of domain root",
			plan.id, size_format(region->memory.length).text, name);
	}
}
