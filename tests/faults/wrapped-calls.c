/* Whatever the daemon calls in a library is wrapped so that it can fail, or is excused here. */
#include <fnmatch.h>

#include "tests/support/support.h"

/* Patterns, with spaces between them. */
static const char *const excused[] = {
	/* The compiler's and the sanitizers' own, and variables. */
	"__* _ITM_* in6addr_any optarg optind program_invocation_short_name stdout stderr "
	"protobuf_c_empty_string",
	/* They only compute. */
	"bsearch memrchr basename dirname hton? ntoh? inet_ntop inet_pton memchr memcmp memcpy "
	"memmem "
	"memmove mempcpy "
	"fnmatch memset qsort "
	"snprintf vsnprintf stpcpy str[!dn]* strnc* tolower toupper "
	"getenv secure_getenv getauxval sysconf sigaddset sigdelset sigemptyset sigfillset "
	"siglongjmp rdma_event_str ibv_wc_status_str ibv_qp_to_qp_ex "
	"rdma_get_src_port protobuf_c_message_get_packed_size protobuf_c_message_init "
	"protobuf_c_message_pack*",
	/* With valid arguments they cannot fail. */
	"_exit exit abort clock_gettime geteuid getpid getrlimit poll raise sched_yield setitimer "
	"shutdown "
	"sigaction signal usleep eventfd_read eventfd_write pthread_attr_* pthread_cond_* "
	"pthread_join pthread_kill pthread_self pthread_mutex_* pthread_sigmask event_active "
	"event_del pthread_spin_* "
	"event_base_loop* ibv_ack_* rdma_ack_cm_event",
	"pthread_mutexattr_* sem_init sem_post sem_wait lseek",
	/* They let go of something, and leave nothing to do if they fail. */
	"mallopt malloc_trim "
	"close fclose munmap rmdir recvmmsg freeifaddrs event_base_free ibv_close_device "
	"ibv_destroy_comp_channel ibv_free_device_list rdma_destroy_* rdma_free_devices "
	"rdma_leave_multicast inotify_rm_watch",
	/* The log, and names that have a fallback. */
	"if_indextoname fprintf fputs fwrite printf puts sd_journal_* pthread_setname_np",
	/* Only for a configuration in UTF-16, whose failure to convert the unit tests see. */
	"iconv iconv_open iconv_close",
	/* Reading a file of the kernel's that is open already. */
	"fgets",
	/*
	 * No request calls them: they serve the start, devices that come and go, or the data path.
	 */
	"execv flock getopt_long lchown setenv setrlimit sd_is_socket_unix "
	"sd_listen_fds_with_names "
	"sd_watchdog_enabled timerfd_create recv readlink ibv_get_device_list ibv_query_device "
	"rdma_get_devices ibv_get_async_event ibv_get_cq_event epoll_wait ppoll "
	"timer_create timer_settime timer_delete gettid "
	"opendir readdir closedir dirfd readlinkat dup3 mprotect glob globfree",
	/* If they fail, the relay carries out the request. */
	"process_vm_*",
	/* They start a keeper, which is tried again until it works. */
	"posix_spawn* environ",
	/* Only for old providers, which no test device is. */
	"ibv_query_port",
#ifdef WITH_GCOV
	"fdopen fread fseek sprintf vfprintf",
#endif
};

static bool is_excused(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(excused); i++) {
		char *rest = format("%s", excused[i]);

		for (const char *pattern; (pattern = strsep(&rest, " "));)
			if (fnmatch(pattern, name, 0) == 0)
				return true;
	}
	return false;
}

static char *symbols_of(const char *program, const char *which)
{
	return run_ok("sh", "-c", "nm --just-symbols \"$1\" \"$(command -v \"$0\")\"", program,
		      which)
		->out;
}

TEST(leave_out_nothing_that_a_request_can_see_fail, NEEDS_LOCAL | NEEDS_ONCE)
{
	const char *wrapped = symbols_of("rdmabrokerd-faulty", "--defined-only");
	char *called = symbols_of("rdmabrokerd", "--undefined-only");
	const char *missing = "";

	assert_contains(called, "\naccept4");
	for (char *name; (name = strsep(&called, "\n"));) {
		name[strcspn(name, "@")] = '\0';
		if (*name && !strstr(wrapped, format("\n__wrap_%s\n", name)) && !is_excused(name))
			missing = format("%s %s", missing, name);
	}
	if (*missing)
		fail_test("wrap these in tests/faults/wrap-*.c, or excuse them here:%s", missing);
}
