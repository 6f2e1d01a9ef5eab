/* The library's calls, in forms that must succeed. */
#pragma once

#include "tests/support/check.h"
#include "tests/support/device.h"

#define REMOTE_READ_WRITE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
/* With remote-atomic only if the device has it. */
#define REMOTE_ALL (REMOTE_READ_WRITE | (device_traits()->access & IBV_ACCESS_REMOTE_ATOMIC))
#define ACCESS_ALL (IBV_ACCESS_LOCAL_WRITE | REMOTE_ALL)

/* Closed at the end of the test, or sooner by close_session(). */
#define open_session(...) open_session_with(RBK_OPTS(rbk_open_opts, __VA_ARGS__))
struct rbk_session *open_session_with(const struct rbk_open_opts *opts);
void close_session(struct rbk_session *session);

/* Has the sessions that the test and its programs open from now on share their default PD. */
void share_one_pd(void);
#define SHARED_PD "shared"

struct rbk_device_info device_info(struct rbk_session *session);
/* "HOST:PORT", with the device's own address. */
const char *device_address(struct rbk_session *session, unsigned port);
/* "127.0.0.1:PORT", with a port on which nothing listens. */
const char *free_address(void);
unsigned port_of(const char *address);

/* Fields of rbk_region_opts may follow: make_region(session, 4096, ACCESS_ALL, .name = "a"). */
#define make_region(session, length, access, ...)                                                  \
	make_region_with(session, length, access, RBK_OPTS(rbk_region_opts, __VA_ARGS__))
struct ibv_mr *make_region_with(struct rbk_session *session, uint64_t length, uint32_t access,
				const struct rbk_region_opts *opts);
struct ibv_mr *open_region(struct rbk_session *session, const char *name);
struct rbk_region_info region_info(const struct ibv_mr *mr);
struct rbk_descriptor describe(const struct ibv_mr *mr);
/* Deletes a kept region of the caller's domain, after what the test opens later is closed. */
void delete_at_end(const char *name);

#define make_pd(session, ...) make_pd_with(session, RBK_OPTS(rbk_pd_opts, __VA_ARGS__))
struct ibv_pd *make_pd_with(struct rbk_session *session, const struct rbk_pd_opts *opts);
struct ibv_cq *make_cq(struct rbk_session *session, uint32_t entries);
#define make_qp(session, ...) make_qp_with(session, RBK_OPTS(rbk_qp_opts, __VA_ARGS__))
struct ibv_qp *make_qp_with(struct rbk_session *session, const struct rbk_qp_opts *opts);
struct rbk_qp_info qp_info(struct ibv_qp *qp);
/* On a free port of the loopback address. */
struct rbk_listener *make_listener(struct rbk_session *session);
struct rbk_request *next_request(struct rbk_listener *listener);

/* Waits for the session's next event, which must be of this type. */
#define expect_event(session, type) check_event(HERE, session, type)
/* Waits for the CQ's next completion, which must have this status. */
#define expect_completion(cq, status) check_completion(HERE, cq, status)
#define expect_success(cq) expect_completion(cq, IBV_WC_SUCCESS)

/* Bytes that differ with their position and the seed. */
void fill_pattern(void *bytes, size_t length, unsigned seed);
void *make_pattern(size_t length, unsigned seed);
#define assert_pattern(bytes, length, seed)                                                        \
	assert_memory_equal(bytes, make_pattern(length, seed), length)
bool is_zero(const void *bytes, size_t length);

struct rbk_event *check_event(const char *file, int line, struct rbk_session *session,
			      enum rbk_event_type type);
struct ibv_wc check_completion(const char *file, int line, struct ibv_cq *cq,
			       enum ibv_wc_status status);
