/* The daemon's notes of the files in a region. */
#include "lib/region/region.h"

struct answer {
	struct rbk_file_info info;
	uint64_t earlier_length;
};

static int take_file(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	const Rbk__File *wire = reply->file;

	(void)fds;
	*(struct answer *)call->data = (struct answer){
		.info = { .length = wire->length,
			  .digest = wire->digest,
			  .readable = wire->readable,
			  .version = wire->version },
		.earlier_length = wire->earlier_length,
	};
	return 0;
}

static int ask(const struct ibv_mr *mr, Rbk__Request *request, uint64_t room, struct answer *answer,
	       struct error *error)
{
	struct call call = {
		.session = region_of(mr)->object.session,
		.expect = RBK__REPLY__BODY_FILE,
		.on_reply = take_file,
		.data = answer,
		.extra_ms = patience_for_ms(mr->length),
	};

	if (transport_call(&call, request, error) < 0)
		return error_result(error);
	if (answer->info.length > room || answer->earlier_length > room)
		return reply_malformed(error, "has a file that is longer than its room");
	return 0;
}

static int find(const struct ibv_mr *mr, uint64_t offset, uint64_t room, struct rbk_file_info *info,
		struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(mr, OBJECT_REGION, error);
	Rbk__FindFile wire = RBK__FIND_FILE__INIT;
	struct answer answer = { 0 };

	if (!session)
		return error_result(error);
	wire.hold = region_of(mr)->object.id;
	wire.offset = offset;
	wire.room = room;
	if (ask(mr, REQUEST(FIND_FILE, find_file, &wire), room, &answer, error) < 0)
		return error_result(error);
	return api_write_info(info, &answer.info, sizeof(answer.info), error);
}

int rbk_file_find(const struct ibv_mr *mr, uint64_t offset, uint64_t room,
		  struct rbk_file_info *info)
{
	struct error error;

	return api_result(__func__, find(mr, offset, room, info, &error), &error);
}

static int send_mark(const struct ibv_mr *mr, const struct rbk_file_mark *given,
		     uint64_t *earlier_length, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(mr, OBJECT_REGION, error);
	Rbk__MarkFile wire = RBK__MARK_FILE__INIT;
	struct answer answer = { 0 };
	struct rbk_file_mark mark;

	if (!session || api_read_options(&mark, sizeof(mark), given, error) < 0 ||
	    api_check_reserved(mark.reserved, error) < 0)
		return error_result(error);
	wire.hold = region_of(mr)->object.id;
	wire.offset = mark.offset;
	wire.room = mark.room;
	wire.step = mark.step;
	wire.ticket = mark.ticket;
	wire.length = mark.length;
	wire.digest = mark.digest;
	if (ask(mr, REQUEST(MARK_FILE, mark_file, &wire), mark.room, &answer, error) < 0)
		return error_result(error);
	if (earlier_length)
		*earlier_length = answer.earlier_length;
	return 0;
}

int rbk_file_mark(const struct ibv_mr *mr, const struct rbk_file_mark *mark,
		  uint64_t *earlier_length)
{
	struct error error;

	return api_result(__func__, send_mark(mr, mark, earlier_length, &error), &error);
}
