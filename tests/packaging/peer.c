/* peer HOST PORT ADDRESS RKEY writes there with stock verbs until SIGTERM, and fails if a write
 * does. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/integration/service/systemd-peer.h"

static struct stock_peer peer;

static void hang_up(int number)
{
	(void)number;
	peer.hang_up = 1;
}

int main(int argc, char **argv)
{
	if (argc != 5)
		return 2;
	peer.host = argv[1];
	peer.port = argv[2];
	peer.address = strtoull(argv[3], NULL, 0);
	peer.rkey = (uint32_t)strtoul(argv[4], NULL, 0);
	signal(SIGTERM, hang_up);
	stock_peer_run(&peer);
	printf("%" PRIu64 "\n", peer.written);
	return 0;
}
