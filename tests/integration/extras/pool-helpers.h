/* The pool's calls, in forms that must succeed. */
#pragma once

#include "tests/support/support.h"

#define make_pool(session, ...) make_pool_with(session, RBK_OPTS(rbk_pool_opts, __VA_ARGS__))

static inline struct rbk_pool *make_pool_with(struct rbk_session *session,
					      const struct rbk_pool_opts *opts)
{
	struct rbk_pool *pool = NULL;

	assert_ok(rbk_pool_create(session, ACCESS_ALL, opts, &pool));
	return pool;
}

static inline struct rbk_buffer *get_buffer(struct rbk_pool *pool, size_t size)
{
	struct rbk_buffer *buffer = NULL;

	assert_ok(rbk_pool_get(pool, size, &buffer));
	return buffer;
}

static inline struct rbk_pool_info pool_info(struct rbk_pool *pool)
{
	struct rbk_pool_info info = RBK_INIT(rbk_pool_info);

	assert_ok(rbk_pool_query(pool, &info));
	return info;
}
