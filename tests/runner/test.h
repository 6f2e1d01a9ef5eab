/* Declaring tests. Assertions are cmocka's; a failed one ends the test from any of its threads. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* A test is selected only in a run that offers everything it needs. */
enum test_need {
	NEEDS_VERBS = 1 << 0,	 /* a kernel RDMA device */
	NEEDS_DIRECT = 1 << 1,	 /* the direct data path */
	NEEDS_RELAY = 1 << 2,	 /* shared-memory rings: the relay or the local device */
	NEEDS_LOCAL = 1 << 3,	 /* the local device */
	NEEDS_GUEST = 1 << 4,	 /* a machine that it may change: links, mounts, huge pages */
	NEEDS_SYSTEMD = 1 << 5,	 /* systemd as PID 1; a run that offers it selects no other test */
	NEEDS_ONCE = 1 << 6,	 /* the same on every back end; see RBK_TEST_ONCE */
	NEEDS_ROOT = 1 << 7,	 /* the right to run processes as other users */
	NEEDS_PARALLEL = 1 << 8, /* two processors, so that a client and the daemon run at once */
};

struct test {
	const char *file;
	int line;
	const char *behaviour;
	unsigned needs;
	void (*body)(void);
	char name[192];
	struct test *next;
};

void test_register(struct test *test);

/* TEST(name) { ... } or TEST(name, NEEDS_X | NEEDS_Y) { ... } defines the test file-stem/name. */
#define TEST(id, ...)                                                                              \
	static void test_body_##id(void);                                                          \
	__attribute__((constructor)) static void test_register_##id(void)                          \
	{                                                                                          \
		static struct test test = { .file = __FILE__,                                      \
					    .line = __LINE__,                                      \
					    .behaviour = #id,                                      \
					    .needs = __VA_OPT__((__VA_ARGS__) |) 0,                \
					    .body = test_body_##id };                              \
		test_register(&test);                                                              \
	}                                                                                          \
	static void test_body_##id(void)

/* Ends a test that should have run here and cannot. With CI=true that fails the run. */
_Noreturn void test_skip(const char *reason);

/* Ends a test that needs what the device lacks. It neither passes nor fails, in CI too. */
_Noreturn void test_not_applicable(const char *reason);

/* Gives the running test this long from its start, in place of RBK_TEST_TIMEOUT. */
void test_set_timeout(unsigned seconds);

/* Hooks that a test program may define. These four run in the runner's own process: */
unsigned test_offers(void);    /* the NEEDS bits of this run; called first */
void test_suite_begin(void);   /* before the first test */
void test_suite_recover(void); /* after a test has failed and its processes are gone */
void test_suite_end(void);     /* after the last test */

/* These two run in the test's process, and may assert. */
void test_begin(void);
void test_end(void); /* unless the test has failed */
