/* Letting another domain open a region. */
#include "lib/region/region.h"
#include "proto/text.h"

static int set_share(struct rbk_session *handle, const char *name, const char *domain,
		     Rbk__ShareRegion__Mode mode, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	struct call call = { .session = session,
			     .expect = RBK__REPLY__BODY_DONE,
			     .open_ended = true };
	Rbk__ShareRegion share = RBK__SHARE_REGION__INIT;

	if (!session)
		return -error->errnum;
	if (!name || !domain)
		return api_null(name ? "domain" : "name", error);
	if (name_check(name, "name", error) < 0 || name_check(domain, "domain", error) < 0)
		return -error->errnum;
	share.name = api_text(name);
	share.domain = api_text(domain);
	share.mode = mode;
	return transport_call(&call, REQUEST(SHARE_REGION, share_region, &share), error);
}

int rbk_region_share(struct rbk_session *session, const char *name, const char *domain,
		     enum rbk_share mode)
{
	struct error error;
	int result;

	if (mode == RBK_SHARE_READ_ONLY)
		result = set_share(session, name, domain, RBK__SHARE_REGION__MODE__READ_ONLY,
				   &error);
	else if (mode == RBK_SHARE_WRITABLE)
		result =
			set_share(session, name, domain, RBK__SHARE_REGION__MODE__WRITABLE, &error);
	else
		result = error_limit(
			&error, RBK_E_INVALID_ARGUMENT, "mode", mode, RBK_SHARE_WRITABLE,
			"there is no mode %d; use RBK_SHARE_READ_ONLY or RBK_SHARE_WRITABLE",
			(int)mode);
	return api_result(__func__, result, &error);
}

int rbk_region_unshare(struct rbk_session *session, const char *name, const char *domain)
{
	struct error error;
	int result = set_share(session, name, domain, RBK__SHARE_REGION__MODE__WITHDRAWN, &error);

	return api_result(__func__, result, &error);
}
