#include "daemon/tenant/definition.h"

#include <string.h>

#include "daemon/base/bytes.h"
#include "daemon/base/registry.h"

/* What fits in a slot of the record, beside the longest name. */
#define MEMBERS_RECORDED_MAX 56

static uint64_t digest_of(const struct config_domain *section)
{
	/* The counts keep a uid from passing for a gid, and either for a path. */
	uint64_t digest = FNV_START ^ ((uint64_t)section->users.count << 48 |
				       (uint64_t)section->groups.count << 32);

	if (!config_domain_has_members(section))
		return fnv_add(digest, section->socket, strlen(section->socket));
	digest = fnv_add(digest, section->users.ids, section->users.count * sizeof(uid_t));
	return fnv_add(digest, section->groups.ids, section->groups.count * sizeof(gid_t));
}

void members_set(struct members *members, const id_t *ids, size_t count)
{
	members->count = MIN(count, MEMBERS_MAX);
	if (count)
		memcpy(members->ids, ids, members->count * sizeof(*ids));
}

void definition_follow(struct definition *definition, const struct config_domain *section)
{
	copy_string(definition->name, sizeof(definition->name), section->name);
	definition->users = section->users;
	definition->groups = section->groups;
	definition->digest = digest_of(section);
	definition->retired = false;
	definition->suffix = 0;
}

/* Both lists rise. */
static size_t count_common(const struct members *members, const id_t *ids, size_t count)
{
	size_t common = 0;

	for (size_t a = 0, b = 0; a < members->count && b < count;) {
		id_t lower = MIN(members->ids[a], ids[b]);

		common += members->ids[a] == ids[b];
		a += members->ids[a] == lower;
		b += ids[b] == lower;
	}
	return common;
}

/*
 * Adding members is a grant, and removing them admits nobody new. A change that does both cannot be
 * told from a new tenant. Nor can a socket that comes back, since nothing says who is behind it.
 */
bool definition_is_continued_by(const struct definition *definition,
				const struct config_domain *section)
{
	size_t common =
		count_common(&definition->users, section->users.ids, section->users.count) +
		count_common(&definition->groups, section->groups.ids, section->groups.count);
	bool same = definition->digest == digest_of(section);
	bool adds_none = common && common == section->users.count + section->groups.count;
	bool removes_none = common && common == definition->users.count + definition->groups.count;

	if (definition->created || definition->ending ||
	    strcmp(definition->name, section->name) != 0)
		return false;
	if (definition->retired)
		return adds_none || (same && config_domain_has_members(section));
	return same || adds_none || removes_none || !definition->digest;
}

void definition_save(struct definition *definition)
{
	State__Definition state = STATE__DEFINITION__INIT;

	if (!definition->number)
		return;
	state.name = definition->name;
	if (definition->users.count + definition->groups.count <= MEMBERS_RECORDED_MAX) {
		state.users = definition->users.ids;
		state.n_users = definition->users.count;
		state.groups = definition->groups.ids;
		state.n_groups = definition->groups.count;
	}
	state.digest = definition->digest;
	state.retired = definition->retired;
	state.created = definition->created;
	state.ending = definition->ending;
	state.suffix = definition->suffix;
	state.owns_unnumbered = definition->owns_unnumbered;
	record_save(&definition->slot,
		    &ENTRY(DEFINITION, definition, &state, .id = definition->number));
}

uint64_t definition_number(struct definition *definition)
{
	if (!definition->number)
		definition->number = id_next();
	if (!definition->slot)
		definition_save(definition);
	return definition->number;
}

void definition_read(struct definition *definition, const State__Entry *entry)
{
	const State__Definition *state = entry->definition;

	*definition = (struct definition){ .digest = state->digest,
					   .retired = state->retired,
					   .created = state->created,
					   .ending = state->ending,
					   .suffix = state->suffix,
					   .number = entry->id,
					   .owns_unnumbered = state->owns_unnumbered };
	copy_string(definition->name, sizeof(definition->name), state->name);
	members_set(&definition->users, state->users, state->n_users);
	members_set(&definition->groups, state->groups, state->n_groups);
}
