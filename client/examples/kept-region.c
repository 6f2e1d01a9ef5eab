/*
 * Owns a region that outlives it. Kill it and start it again: the data and the rkey are the same.
 */
#include <err.h>
#include <rdmabroker.h>
#include <stdio.h>
#include <unistd.h>

#define LENGTH 4096

static void check(int result)
{
	if (result < 0)
		errx(1, "%s: %s", rbk_last_error()->operation, rbk_last_error()->message);
}

int main(void)
{
	const uint32_t access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
	struct rbk_region_info info = RBK_INIT(rbk_region_info);
	struct rbk_session *session;
	struct ibv_mr *mr;

	check(rbk_open(NULL, &session));
	check(rbk_region_open_or_create(session, "cache", LENGTH, access,
					RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_EXCLUSIVE),
					&mr));
	check(rbk_region_query(mr, &info));

	const char *how = info.flags & RBK_REGION_UNCLEAN ? "reopened after a crash" : "reopened";
	if (info.flags & RBK_REGION_CREATED) {
		how = "created";
		snprintf(mr->addr, LENGTH, "written by process %d", getpid());
	}
	printf("%s: address %p, rkey %#x, \"%.*s\"\n", how, mr->addr, mr->rkey, LENGTH,
	       (char *)mr->addr);
	fflush(stdout);
	pause();
	return 0;
}
