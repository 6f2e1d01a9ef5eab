/* Each allocation, system call and device call of each request fails in turn. See sweep.h. */
#include "tests/faults/sweep.h"
#include "tests/support/cgroup.h"

static void sweep_device(const struct scenario *scenarios)
{
	if (!(test_offers() & NEEDS_PARALLEL) && !chosen_in_full())
		test_not_applicable("the short form runs where the loop and the workers can race");
	sweep(scenarios);
}

#define SWEEP(group, scenarios)                                                                    \
	TEST(group##_on_local, NEEDS_LOCAL | NEEDS_ONCE)                                           \
	{                                                                                          \
		sweep(scenarios);                                                                  \
	}                                                                                          \
	TEST(group##_on_a_device, NEEDS_VERBS | NEEDS_GUEST)                                       \
	{                                                                                          \
		sweep_device(scenarios);                                                           \
	}

SWEEP(sessions, session_scenarios)
SWEEP(administration, admin_scenarios)
SWEEP(regions, region_scenarios)
SWEEP(own_memory, memory_scenarios)
SWEEP(queues, queue_scenarios)
SWEEP(connections, connection_scenarios)
SWEEP(ids, id_scenarios)

TEST(restart_on_local, NEEDS_LOCAL | NEEDS_ONCE)
{
	sweep_restart();
}

TEST(restart_on_a_device, NEEDS_VERBS | NEEDS_GUEST)
{
	if (!chosen_in_full())
		test_not_applicable("it has no short form on a device");
	sweep_restart();
}

TEST(pods, NEEDS_GUEST | NEEDS_ONCE)
{
	mount_cgroups();
	make_cgroup("/kubepods");
	sweep(pod_scenarios);
}

static bool has_scenario(uint32_t kind)
{
	static const struct scenario *const groups[] = { session_scenarios, admin_scenarios,
							 region_scenarios,  memory_scenarios,
							 queue_scenarios,   connection_scenarios,
							 id_scenarios };

	for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
		for (const struct scenario *scenario = groups[i]; scenario->name; scenario++)
			if (scenario->kind == kind)
				return true;
	return false;
}

TEST(cover_every_kind_of_request, NEEDS_LOCAL | NEEDS_ONCE)
{
	const ProtobufCMessageDescriptor *request = &rbk__request__descriptor;

	for (const ProtobufCFieldDescriptor *field = request->fields;
	     field < request->fields + request->n_fields; field++)
		if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && !has_scenario(field->id))
			fail_test("no scenario sends %s", field->name);
}
