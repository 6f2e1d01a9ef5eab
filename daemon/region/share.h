/* Another domain's leave to open a named region. The owner goes on paying for its pages. */
#pragma once

#include "daemon/region/region.h"

struct share {
	struct list link; /* in its region */
	struct region *region;
	char *domain;	      /* its name: the present one of `guest`, or else `user` */
	struct domain *guest; /* a named domain, so that the share stays with it and not its name */
	char user[RBK_NAME_MAX + 1];
	uid_t uid; /* of that user; NO_UID for a named domain, or if an older release made the share
		    */
	bool writable;
	record_slot slot;
	struct charge charge;
};

/* NULL, with `error` filled, if refused. */
struct share *share_new(struct region *region, const char *domain, uid_t uid, bool writable,
			struct error *error);
/* By the name that listings give. That name may be another's by now, so it grants nothing. */
struct share *share_find(const struct region *region, const char *domain);
/* The share that lets this domain in, or NULL. */
struct share *share_for(const struct region *region, const struct domain *domain);
/* Also takes away that domain's holds. The region must be marked busy, so that it outlasts them. */
void share_withdraw(struct share *share, struct completion_counter *pending);
