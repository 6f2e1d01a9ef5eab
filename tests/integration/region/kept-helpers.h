/* For tests of kept and shared regions. */
#pragma once

#include "tests/integration/config/policy-helpers.h"
#include "tests/support/memory.h"

#define KEPT_BYTES 8192
#define HOUR_MS 3600000

/* Fields of rbk_region_opts may follow. */
#define try_keep(session, name, mr, ...)                                                           \
	rbk_region_open_or_create(session, name, KEPT_BYTES, ACCESS_ALL,                           \
				  RBK_OPTS(rbk_region_opts, __VA_ARGS__), mr)
#define keep(session, name, ...)                                                                   \
	({                                                                                         \
		struct ibv_mr *kept_;                                                              \
		assert_ok(try_keep(session, name, &kept_, __VA_ARGS__));                           \
		kept_;                                                                             \
	})

static inline bool has_flag(const struct ibv_mr *mr, uint32_t flag)
{
	return region_info(mr).flags & flag;
}

/* Leaves a kept region with the pattern of seed 1, which nobody holds. */
static inline struct rbk_descriptor leave_kept(struct rbk_session *session, const char *name)
{
	struct ibv_mr *mr = keep(session, name);
	struct rbk_descriptor descriptor = describe(mr);

	fill_pattern(mr->addr, KEPT_BYTES, 1);
	assert_ok(rbk_region_release(mr));
	return descriptor;
}

static inline void assert_same_descriptor(struct rbk_descriptor a, struct rbk_descriptor b)
{
	assert_memory_equal(&a, &b, sizeof(a));
}

static inline void assert_stale(struct rbk_session *session, struct rbk_descriptor descriptor)
{
	assert_refused(rbk_descriptor_check(session, &descriptor), ESTALE, RBK_E_STALE, "stale");
}

static inline struct rbk_descriptor describe_window(const struct rbk_window *window)
{
	struct rbk_descriptor descriptor;

	assert_ok(rbk_window_describe(window, &descriptor));
	return descriptor;
}

static inline struct pair pair_in(struct rbk_session *session)
{
	struct pair pair = { make_end(session, NULL), make_end(session, NULL) };

	reset_pair(&pair, REMOTE_ALL);
	return pair;
}

static inline void hold_until_killed(void *name)
{
	struct rbk_session *session = open_session();

	fill_pattern(keep(session, name)->addr, KEPT_BYTES, 1);
	pair_in(session);
	puts("holding");
	fflush(stdout);
	pause();
}

/* A process that has written the pattern of seed 1, and has two QPs and two more regions. */
static inline struct process *start_holder(const char *name)
{
	struct process *holder =
		start_with(.function = hold_until_killed, .argument = (void *)name);

	process_await_output(holder, "holding");
	return holder;
}

/* The caller is in each of them, and lands in the first. */
static inline const char *three_domains(void)
{
	return format("[domain owner]\nusers = %u\n[domain guest]\nusers = %u, %u\n"
		      "[domain stranger]\nusers = %u\n",
		      geteuid(), geteuid(), OTHER_UID, geteuid());
}

static inline int try_shared(struct rbk_session *session, const char *name, struct ibv_mr **mr)
{
	return rbk_region_open(session, name, RBK_OPTS(rbk_region_opts, .owner = "owner"), mr);
}

static inline struct ibv_mr *open_shared(struct rbk_session *session, const char *name)
{
	struct ibv_mr *mr;

	assert_ok(try_shared(session, name, &mr));
	return mr;
}
