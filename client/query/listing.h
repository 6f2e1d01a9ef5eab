/* Reading the daemon's paged listings. A new one needs only its columns and a struct listing. */
#pragma once

#include "client/output/column.h"
#include "client/query/session.h"

struct listing {
	const char *name;     /* its field in the reply, and its JSON key */
	Rbk__List__Kind kind; /* none for the devices, which come with the status */
	const struct column *columns;
};

extern const struct listing device_listing, domain_listing, client_listing, region_listing,
	share_listing, window_listing, memory_listing, qp_listing, srq_listing, ah_listing,
	hold_listing, pd_listing, channel_listing, listener_listing, cm_id_listing, error_listing,
	former_user_listing, event_listing;

struct query {
	const struct listing *listing;
	uint64_t about;	    /* only this object, and what belongs to it */
	const char *domain; /* default: that of --domain, else all that the caller may see */
	const char *name;   /* of a region. An older daemon lists the others too. */
};

/* Returns an exit status. The row lasts for the call, which must not use the connection. */
typedef int row_visitor(const ProtobufCMessage *row, void *argument);

/* Holds one page at a time, and stops at the first failure. */
int listing_each(struct control *control, struct query query, row_visitor *visit, void *argument);
