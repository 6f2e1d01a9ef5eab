/* The daemon's notes of the files in a region. */
#include "lib/core/reply.h"
#include "lib/core/wait.h"
#include "lib/region/region.h"

static int ask(const struct ibv_mr *mr, Rbk__Request *request, uint64_t room, Rbk__Reply **reply,
	       struct error *error)
{
	const struct object *hold = &region_of(mr)->object;

	if (call_run(CALL(hold->session, FILE, .reply = reply, .slow = hold->slow), request,
		     error) < 0)
		return error_result(error);
	if ((*reply)->file->length > room || (*reply)->file->earlier_length > room)
		return reply_malformed(error, "has a file that is longer than its room");
	return 0;
}

int rbk_file_find(const struct ibv_mr *mr, uint64_t offset, uint64_t room,
		  struct rbk_file_info *info)
{
	struct error error;
	ENTERED struct rbk_session *session = region_enter(mr, &error);
	Rbk__FindFile *wire = MESSAGE(FindFile, find_file, .offset = offset, .room = room);
	CLEANUP(reply_free) Rbk__Reply *reply = NULL;

	if (!session)
		return api_fail(__func__, &error);
	wire->hold = region_of(mr)->object.id;
	if (ask(mr, REQUEST(FIND_FILE, find_file, wire), room, &reply, &error) < 0)
		return api_fail(__func__, &error);

	struct rbk_file_info known = {
		.length = reply->file->length,
		.digest = reply->file->digest,
		.readable = reply->file->readable,
		.version = reply->file->version,
	};
	return api_result(__func__, api_write_info(info, &known, sizeof(known), &error), &error);
}

int rbk_file_mark(const struct ibv_mr *mr, const struct rbk_file_mark *mark,
		  uint64_t *earlier_length)
{
	struct error error;
	ENTERED struct rbk_session *session = region_enter(mr, &error);
	Rbk__MarkFile wire = RBK__MARK_FILE__INIT;
	CLEANUP(reply_free) Rbk__Reply *reply = NULL;
	struct rbk_file_mark given;

	if (!session || api_read_options(&given, sizeof(given), mark, &error) < 0 ||
	    api_check_reserved(given.reserved, &error) < 0)
		return api_fail(__func__, &error);
	wire.hold = region_of(mr)->object.id;
	wire.offset = given.offset;
	wire.room = given.room;
	wire.step = given.step;
	wire.ticket = given.ticket;
	wire.length = given.length;
	wire.digest = given.digest;
	if (ask(mr, REQUEST(MARK_FILE, mark_file, &wire), given.room, &reply, &error) < 0)
		return api_fail(__func__, &error);
	if (earlier_length)
		*earlier_length = reply->file->earlier_length;
	return 0;
}
