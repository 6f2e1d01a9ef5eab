/* Another domain's leave to open a named region. The owner goes on paying for its pages. */
#pragma once

#include "daemon/broker/region.h"

struct share {
	struct list link; /* in its region */
	struct region *region;
	char *domain;	      /* its name: the present one of `guest`, or else `user` */
	struct domain *guest; /* a named domain, so that the share stays with it and not its name */
	char user[RBK_NAME_MAX + 1];
	bool writable;
	record_slot slot;
	struct charge charge;
};

/* NULL, with `error` filled, if refused. */
struct share *share_new(struct region *region, const char *domain, bool writable,
			struct error *error);
struct share *share_find(const struct region *region, const char *domain);
/* Also takes away that domain's holds. The region must be marked busy, so that it outlasts them. */
void share_withdraw(struct share *share, struct barrier *barrier);

call_handler handle_share_region;
