/* revoke, kick and reload: the commands that only an administrator may give. */
#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/output/json-output.h"
#include "client/query/lookup.h"

/* Takes over `ids`. */
static int print_ended(const struct invocation *call, const char *done, const char *kind,
		       json_object *ids)
{
	if (call->option[OPTION_JSON] || !ids)
		return json_write(stdout, json_with(json_object_new_object(), done, ids), "\n");
	for (size_t i = 0; i < json_object_array_length(ids); i++)
		printf("%s %s %s\n", done, kind,
		       json_object_get_string(json_object_array_get_idx(ids, i)));
	json_object_put(ids);
	return 0;
}

static int end_operand(const struct invocation *call, bool kick)
{
	CLEANUP(control_close) struct control control = { 0 };
	CLEANUP(object_close) struct object object = { 0 };
	int status = session_open_admin(call, &control);

	if (!status)
		status = object_look_up(&control, call->operand[0], &object);
	if (status)
		return status;
	if (kick != (object.listing == &client_listing))
		return fail("%s is a %s; kick takes a client, and revoke a region, memory, window "
			    "or QP",
			    call->operand[0], object.kind);
	if (control_call(&control,
			 kick ? REQUEST(KICK, kick, TARGET(object.id))
			      : REQUEST(REVOKE, revoke, TARGET(object.id)),
			 RBK__REPLY__BODY_DONE) < 0)
		return fail_library();
	return print_ended(call, kick ? "kicked" : "revoked", object.kind,
			   json_append(json_object_new_array(), json_object_new_uint64(object.id)));
}

int run_revoke(const struct invocation *call)
{
	return end_operand(call, false);
}

struct process_search {
	int pid;
	json_object *ids;
};

static int note_if_of_process(const ProtobufCMessage *row, void *argument)
{
	const Rbk__ClientInfo *client = (const Rbk__ClientInfo *)row;
	struct process_search *search = argument;

	if (client->pid == (uint32_t)search->pid)
		search->ids = json_append(search->ids, json_object_new_uint64(client->id));
	return 0;
}

static int kick_each(struct control *control, const struct process_search *search)
{
	size_t count = json_object_array_length(search->ids);

	if (!count)
		return fail("no client has pid %d; see \"" PROGRAM " clients\"", search->pid);
	for (size_t i = 0; i < count; i++) {
		uint64_t id = json_object_get_uint64(json_object_array_get_idx(search->ids, i));

		/* A process that loses one session may close its others. */
		if (control_call(control, REQUEST(KICK, kick, TARGET(id)), RBK__REPLY__BODY_DONE) <
			    0 &&
		    rbk_last_error()->code != RBK_E_BAD_HANDLE)
			return fail_library();
	}
	return 0;
}

static int kick_process(const struct invocation *call, int pid)
{
	CLEANUP(control_close) struct control control = { 0 };
	struct process_search search = { pid, json_object_new_array() };
	int status = session_open_admin(call, &control);

	if (!status)
		status = listing_each(&control, (struct query){ .listing = &client_listing },
				      note_if_of_process, &search);
	if (!status)
		status = search.ids ? kick_each(&control, &search) : fail_no_memory();
	if (!status)
		return print_ended(call, "kicked", "client", search.ids);
	json_object_put(search.ids);
	return status;
}

int run_kick(const struct invocation *call)
{
	const char *id = call->operand[0];

	if (!id == !call->option[OPTION_PID])
		return fail_usage("give either a client's ID or --pid PID");
	if (id && !id_parse(id))
		return fail_usage("\"%s\" is not an id; see \"" PROGRAM " clients\"", id);
	return id ? end_operand(call, true) : kick_process(call, (int)call->number[OPTION_PID]);
}

int run_reload(const struct invocation *call)
{
	CLEANUP(control_close) struct control control = { 0 };
	int status = session_open_admin(call, &control);

	if (!status &&
	    control_call(&control, REQUEST(RELOAD, reload, EMPTY), RBK__REPLY__BODY_DONE) < 0)
		return fail_library();
	return status;
}
