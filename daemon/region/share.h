/* A share lets another domain open a named region. The owner goes on paying for its pages. */
#pragma once

#include "daemon/region/region.h"

struct share {
	struct list link; /* in its region */
	struct region *region;
	char *domain;	      /* its name: the present one of `guest`, or else `user` */
	struct domain *guest; /* a named domain, so that the share stays with it and not its name */
	char user[RBK_NAME_MAX + 1];
	uid_t uid; /* of that user; NO_UID for a named domain, or in an older record */
	bool writable;
	record_slot slot;
	struct charge charge;
};

/* NULL, with `error` filled, if refused. */
struct share *share_new(struct region *region, const char *domain, uid_t uid, bool writable,
			struct error *error);
/* By uid, or else by the name that listings give. It grants nothing, as names can change hands. */
struct share *share_find(const struct region *region, const char *domain, uid_t uid);
/* The share that lets this domain in, or NULL. */
struct share *share_for(const struct region *region, const struct domain *domain);
void share_free(struct share *share);
/* Also takes away that domain's holds. The region must be marked busy, so that it outlasts them. */
void share_withdraw(struct share *share, struct completion_counter *pending);

void share_save(struct share *share);
bool share_restore(const struct restoring *restoring);
