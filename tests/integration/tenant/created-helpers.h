/* For tests of domains that are made at run time. */
#pragma once

#include <signal.h>

#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/region/kept-helpers.h"
#include "tests/support/broker.h"

/* These send the requests themselves, as the tool is slow to start under emulation. */
#define try_create(name, ...) ask_to_create(name, LIST(__VA_ARGS__))
#define create_domain(...) assert_reply(try_create(__VA_ARGS__), DONE)
#define destroy_domain(name) assert_reply(try_destroy(name), DONE)

static inline Rbk__Reply *ask_as_admin(Rbk__Request *request)
{
	struct raw *raw = raw_open(getenv(WIRE_DIR_VARIABLE), WIRE_CONTROL_SOCKET);
	Rbk__Reply *reply = raw_call(raw, request);

	raw_close(raw);
	return reply;
}

static inline Rbk__Request *create_request(const char *name, const char *const *settings)
{
	Rbk__CreateDomain *body = allocate(sizeof(*body));
	Rbk__Request *request = allocate(sizeof(*request));

	rbk__create_domain__init(body);
	body->name = (char *)name;
	body->settings = (char **)settings;
	while (settings[body->n_settings])
		body->n_settings++;
	*request = *REQUEST(CREATE_DOMAIN, create_domain, body);
	return request;
}

static inline Rbk__Request *destroy_request(const char *name)
{
	Rbk__DestroyDomain *body = allocate(sizeof(*body));
	Rbk__Request *request = allocate(sizeof(*request));

	rbk__destroy_domain__init(body);
	body->name = (char *)name;
	*request = *REQUEST(DESTROY_DOMAIN, destroy_domain, body);
	return request;
}

static inline Rbk__Reply *ask_to_create(const char *name, const char *const *settings)
{
	return ask_as_admin(create_request(name, settings));
}

static inline Rbk__Reply *try_destroy(const char *name)
{
	return ask_as_admin(destroy_request(name));
}

/* NULL if there is none. */
static inline const Rbk__DomainInfo *listed_domain(const char *name)
{
	Rbk__List list = RBK__LIST__INIT;

	list.kind = RBK__LIST__KIND__DOMAINS;
	list.domain = (char *)name;

	const Rbk__Listing *listing =
		assert_reply(ask_as_admin(REQUEST(LIST, list, &list)), LISTING)->listing;
	return listing->n_domains ? listing->domains[0] : NULL;
}

static inline uint64_t used_of(Rbk__Usage **usage, const char *key)
{
	while (strcmp((*usage)->key, key) != 0)
		usage++;
	return (*usage)->used;
}

static inline uint64_t limit_in(const char *domain, const char *key)
{
	const Rbk__DomainInfo *info = listed_domain(domain);

	assert_non_null(info);
	for (size_t i = 0; i < info->n_usage; i++)
		if (strcmp(info->usage[i]->key, key) == 0)
			return info->usage[i]->limit;
	fail_test("there is no limit %s", key);
}

/* The domain that a new session of this process gets, or "" if it is refused. */
static inline const char *domain_given(const char *dir, const char *socket, const char *asked)
{
	struct raw *raw = raw_connect(dir ? dir : getenv(WIRE_DIR_VARIABLE), socket);
	Rbk__Hello hello = RBK__HELLO__INIT;

	hello.version = WIRE_VERSION;
	hello.domain = (char *)asked;

	const Rbk__Reply *reply = raw_call(raw, REQUEST(HELLO, hello, &hello));
	raw_close(raw);
	return reply->body_case == RBK__REPLY__BODY_WELCOME ? reply->welcome->domain : "";
}

static inline bool holds_kept(struct rbk_session *session, const char *name, const char *owner)
{
	struct ibv_mr *mr;

	if (rbk_region_open(session, name, RBK_OPTS(rbk_region_opts, .owner = owner), &mr) < 0) {
		assert_int_equal(rbk_last_error()->code, RBK_E_NO_SUCH_REGION);
		return false;
	}
	assert_pattern(mr->addr, KEPT_BYTES, 1);
	assert_ok(rbk_region_release(mr));
	return true;
}
