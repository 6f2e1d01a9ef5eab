/* A connection's life. connection-state.c has the transitions, and connection.c the actions. */
#pragma once

enum connection_state {
	CONNECTION_NO_STATE, /* where an impossible transition leads */
	CONNECTION_NEW,

	/* The side that connects */
	CONNECTION_RESOLVING, /* its CM id looks for a route to one of the peer's addresses */
	CONNECTION_SENDING,   /* the request has yet to leave, which on iWARP can take long */
	CONNECTION_REQUESTED,
	CONNECTION_REQUESTED_WITH_QP, /* on siw, where a failure now fails the QP too */
	CONNECTION_RETRYING,	      /* a worker destroys the CM id of an address that failed */
	CONNECTION_RESPONDED,	      /* the peer has accepted, and a worker moves the QP to RTS */
	CONNECTION_CONFIRMING,	      /* it tells the peer that the QP is ready */

	/* The side that accepts */
	CONNECTION_ACCEPTING, /* a worker moves the QP to RTS */
	CONNECTION_ACCEPTED,  /* the peer has been answered, and has yet to confirm */

	CONNECTION_ESTABLISHED,
	CONNECTION_CLOSING, /* a worker moves the QP to the error state */
	CONNECTION_CLOSED,  /* it has left its QP, and a worker destroys its CM id */
	CONNECTION_FREED,
	CONNECTION_STATES,
};

enum connection_event {
	NO_EVENT,
	/* From the client */
	ON_CONNECT,
	ON_ACCEPT,
	/* From the CM id */
	ON_RESOLVED,
	ON_SENT,
	ON_SENT_WITH_QP,
	ON_RESPONSE,
	ON_ESTABLISHED,
	ON_ADDRESS_FAILED, /* and the peer has another that is worth trying */
	/* From a worker */
	ON_QP_READY,
	ON_QP_FAILED,
	ON_ID_DESTROYED,
	/* It has failed or timed out, or either side has ended it. */
	ON_END,
	CONNECTION_EVENTS,
};

/* An event that leads to the same state is ignored. */
extern const enum connection_state connection_transitions[CONNECTION_STATES][CONNECTION_EVENTS];
