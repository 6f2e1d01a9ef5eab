/*
 * How a test steers rdmabrokerd-faulty: it sends an order on the packet socket whose number is in
 * ORDERS_VARIABLE. Once the daemon has nothing else to do, it reports and takes the order up.
 * An order that is there from the start is taken up at once, with no report.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ORDERS_VARIABLE "RBK_FAULT_ORDERS"

struct order {
	uint32_t fail_at;      /* which call is to fail, counting from 1; 0 for none */
	bool device_only;      /* count only calls to the device, and those of workers */
	bool memory_stays_out; /* after that call, every allocation fails too */
	bool hurry;	       /* timers of under a second expire at once */
	bool congested;	       /* the first packet finds its socket full */
};

struct fault {
	char call[32]; /* empty if none has failed */
	int errnum;
	bool keeps_object; /* the device refused to destroy something */
	uint64_t site;	   /* the caller's offset in the program, for addr2line */
};

struct report {
	struct fault fault; /* under the order before */
	bool retrying;	    /* it has yet to repeat a step that failed */
	uint64_t usage[32]; /* of the host's quota, by enum resource */
	uint64_t sessions;
	uint64_t stored_fds;
	uint64_t reserve_pieces;
	uint64_t blocks; /* on the heap, without the bounded history of refusals */
	uint64_t newest_block_site;
};
