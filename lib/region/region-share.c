/* Letting another domain open a region. */
#include "lib/core/wait.h"
#include "proto/text.h"

static int set_share(const char *operation, struct rbk_session *handle, const char *name,
		     const char *domain, Rbk__ShareRegion__Mode mode)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(handle, &session_type, &error);
	Rbk__ShareRegion *wire = MESSAGE(ShareRegion, share_region, .name = api_text(name),
					 .domain = api_text(domain), .mode = mode);

	if (!session || api_require(name, "name", &error) < 0 ||
	    api_require(domain, "domain", &error) < 0 || name_check(name, "name", &error) < 0 ||
	    name_check(domain, "domain", &error) < 0 ||
	    call_run(CALL(session, DONE, .slow = true), REQUEST(SHARE_REGION, share_region, wire),
		     &error) < 0)
		return api_fail(operation, &error);
	return 0;
}

int rbk_region_share(struct rbk_session *session, const char *name, const char *domain,
		     enum rbk_share mode)
{
	struct error error;

	/* The modes have the same numbers on the wire. */
	if (mode == RBK_SHARE_READ_ONLY || mode == RBK_SHARE_WRITABLE)
		return set_share(__func__, session, name, domain, (Rbk__ShareRegion__Mode)mode);
	error_limit(&error, RBK_E_INVALID_ARGUMENT, "mode", mode, RBK_SHARE_WRITABLE,
		    "there is no mode %d; use RBK_SHARE_READ_ONLY or RBK_SHARE_WRITABLE",
		    (int)mode);
	return api_fail(__func__, &error);
}

int rbk_region_unshare(struct rbk_session *session, const char *name, const char *domain)
{
	return set_share(__func__, session, name, domain, RBK__SHARE_REGION__MODE__WITHDRAWN);
}
