#include "tests/support/objects.h"

#include <string.h>

#include "proto/wire.h"
#include "tests/support/defer.h"

static void end_session(void *session)
{
	rbk_close(session);
}

struct rbk_session *open_session_with(const struct rbk_open_opts *opts)
{
	struct rbk_session *session;

	assert_ok(rbk_open(opts, &session));
	defer(end_session, session);
	return session;
}

void close_session(struct rbk_session *session)
{
	defer_cancel(end_session, session);
	rbk_close(session);
}

struct rbk_device_info device_info(struct rbk_session *session)
{
	struct rbk_device_info info = RBK_INIT(rbk_device_info);

	assert_ok(rbk_device_query(session, NULL, &info));
	return info;
}

const char *device_address(struct rbk_session *session, unsigned port)
{
	struct rbk_device_info info = device_info(session);

	assert_true(*info.address);
	return format(strchr(info.address, ':') ? "[%s]:%u" : "%s:%u", info.address, port);
}

unsigned port_of(const char *address)
{
	assert_contains(address, ":");
	return (unsigned)strtoul(strrchr(address, ':') + 1, NULL, 10);
}

const char *free_address(void)
{
	struct rbk_session *session = open_session();
	struct rbk_listener *listener = make_listener(session);
	unsigned port = port_of(rbk_listener_address(listener));

	assert_ok(rbk_listener_destroy(listener));
	close_session(session);
	return format("127.0.0.1:%u", port);
}

struct ibv_mr *make_region_with(struct rbk_session *session, uint64_t length, uint32_t access,
				const struct rbk_region_opts *opts)
{
	struct ibv_mr *mr;

	assert_ok(rbk_region_create(session, length, access, opts, &mr));
	return mr;
}

struct ibv_mr *open_region(struct rbk_session *session, const char *name)
{
	struct ibv_mr *mr;

	assert_ok(rbk_region_open(session, name, NULL, &mr));
	return mr;
}

struct rbk_region_info region_info(const struct ibv_mr *mr)
{
	struct rbk_region_info info = RBK_INIT(rbk_region_info);

	assert_ok(rbk_region_query(mr, &info));
	return info;
}

struct rbk_descriptor describe(const struct ibv_mr *mr)
{
	struct rbk_descriptor descriptor;

	assert_ok(rbk_region_describe(mr, &descriptor));
	return descriptor;
}

struct kept_region {
	const char *dir;
	const char *name;
};

static void delete_region(void *argument)
{
	const struct kept_region *region = argument;
	struct rbk_session *session = open_session(.dir = region->dir);
	int result;

	/* The daemon may not have seen the last holder go yet. */
	wait_until((result = rbk_region_delete(session, region->name)) != -EBUSY);
	assert_ok(result);
	close_session(session);
}

void delete_at_end(const char *name)
{
	struct kept_region *region = allocate(sizeof(*region));

	*region = (struct kept_region){ format("%s", wire_runtime_dir(NULL)), format("%s", name) };
	defer(delete_region, region);
}

void share_one_pd(void)
{
	assert_sys(setenv("RDMABROKER_PD", SHARED_PD, 1));
}

struct ibv_pd *make_pd_with(struct rbk_session *session, const struct rbk_pd_opts *opts)
{
	struct ibv_pd *pd;

	assert_ok(rbk_pd_create(session, opts, &pd));
	return pd;
}

struct ibv_cq *make_cq(struct rbk_session *session, uint32_t entries)
{
	struct ibv_cq *cq;

	assert_ok(rbk_cq_create(session, entries, NULL, &cq));
	return cq;
}

struct ibv_qp *make_qp_with(struct rbk_session *session, const struct rbk_qp_opts *opts)
{
	struct ibv_qp *qp;

	assert_ok(rbk_qp_create(session, opts, &qp));
	return qp;
}

struct rbk_qp_info qp_info(struct ibv_qp *qp)
{
	struct rbk_qp_info info = RBK_INIT(rbk_qp_info);

	assert_ok(rbk_qp_query(qp, &info));
	return info;
}

struct rbk_listener *make_listener(struct rbk_session *session)
{
	struct rbk_listener *listener;

	assert_ok(rbk_listen(session, "127.0.0.1:0", NULL, &listener));
	return listener;
}

struct rbk_request *next_request(struct rbk_listener *listener)
{
	struct rbk_request *request;

	assert_ok(rbk_listener_next(listener, WAIT_LIMIT_MS, &request));
	return request;
}

static void free_event(void *event)
{
	rbk_event_free(event);
}

struct rbk_event *check_event(const char *file, int line, struct rbk_session *session,
			      enum rbk_event_type type)
{
	struct rbk_event *event;

	check_ok(file, line, "rbk_event_next", rbk_event_next(session, WAIT_LIMIT_MS, &event));
	if (event->type != type)
		fail_at(file, line, "the event is of type %d, not %d\n%s", event->type, type,
			event->error ? event->error->message : "");
	defer(free_event, event);
	return event;
}

struct ibv_wc check_completion(const char *file, int line, struct ibv_cq *cq,
			       enum ibv_wc_status status)
{
	struct ibv_wc wc;

	check_ok(file, line, "rbk_cq_wait", rbk_cq_wait(cq, WAIT_LIMIT_MS, &wc));
	if (wc.status != status)
		fail_at(file, line, "request %llu completed with \"%s\", not \"%s\"",
			(unsigned long long)wc.wr_id, ibv_wc_status_str(wc.status),
			ibv_wc_status_str(status));
	return wc;
}

void fill_pattern(void *bytes, size_t length, unsigned seed)
{
	uint32_t state = seed;

	for (size_t i = 0; i < length; i++) {
		state = state * 1664525 + 1013904223;
		((uint8_t *)bytes)[i] = (uint8_t)(state >> 24 ^ seed);
	}
}

void *make_pattern(size_t length, unsigned seed)
{
	void *bytes = allocate(length);

	fill_pattern(bytes, length, seed);
	return bytes;
}

bool is_zero(const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (((const uint8_t *)bytes)[i])
			return false;
	return true;
}
