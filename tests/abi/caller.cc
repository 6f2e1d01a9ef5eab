// The header's macros, as a C++ program uses them. The argument is a folder that has no daemon.
#include <cassert>
#include <cstring>
#include <rdmabroker.h>

int main(int, char **argv)
{
	rbk_code_info info = RBK_INIT(rbk_code_info);
	auto tuning = RBK_INIT(rbk_connect_opts, .retry_count = RBK_EXACTLY(0), .rnr_retry = 3);
	rbk_session *session;

	assert(tuning.size == sizeof(tuning) && tuning.retry_count == RBK_ZERO && !tuning.mtu);
	assert(RBK_INIT(rbk_pool_opts, .idle_bytes = RBK_ZERO).idle_bytes == RBK_ZERO);
	assert(rbk_open(RBK_OPTS(rbk_open_opts, .dir = argv[1], .timeout_ms = 1000), &session) < 0);
	assert(std::strstr(rbk_last_error()->message, argv[1]));
	assert(rbk_code_query(rbk_last_error()->code, &info) == 0);
	assert(std::strcmp(info.name, "no-daemon") == 0);
}
