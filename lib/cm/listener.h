/* Listeners. */
#pragma once

#include "lib/cm/address.h"
#include "lib/core/session.h"

/* Gets a listener's requests in place of the program. One that it does not take is rejected. */
struct request_handler {
	bool (*take)(struct request_handler *handler, const Rbk__Event *request);
};

struct rbk_listener {
	struct object object;
	void *user_data;
	struct request_handler *handler; /* NULL in a listener of the program's */
	char address[RBK_ADDRESS_SIZE];
	struct error failure; /* why it is dead, if it is */
};

extern const struct object_type listener_type;

/* It needs the session's lock. On failure it gives NULL. */
struct rbk_listener *listener_create(struct rbk_session *session, struct address *address,
				     const struct rbk_listen_opts *opts,
				     struct request_handler *handler, struct error *error);
/* The same, for a request that has its address. */
struct rbk_listener *listener_submit(struct rbk_session *session, Rbk__Listen *listen,
				     const struct rbk_listen_opts *opts,
				     struct request_handler *handler, struct error *error);
/* Copies and checks the caller's options. */
int listener_read_options(struct rbk_listen_opts *options, const struct rbk_listen_opts *opts,
			  struct error *error);
