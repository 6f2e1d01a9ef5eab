check_PROGRAMS += tests/faults/rdmabrokerd-faulty

# The calls that tests/faults/wrap-*.c stand in for.
FAULTY_CALLS = \
	_ibv_query_gid_ex _ibv_query_gid_table accept4 access asprintf bind calloc chmod \
	connect epoll_create1 epoll_ctl event_add event_base_dispatch event_base_new event_free \
	event_new eventfd fallocate fchmod fchmodat fcntl fopen free fstat fstatfs ftruncate \
	getgrnam_r getifaddrs getpwnam_r getpwuid_r getrandom getsockopt ibv_alloc_pd \
	ibv_create_comp_channel ibv_create_cq ibv_create_qp ibv_dealloc_pd ibv_dereg_mr \
	ibv_destroy_cq ibv_destroy_qp ibv_modify_qp ibv_open_device ibv_query_pkey ibv_query_qp \
	ibv_attach_mcast ibv_create_ah ibv_create_srq ibv_destroy_ah ibv_destroy_srq \
	ibv_detach_mcast ibv_modify_srq ibv_query_srq \
	ibv_reg_dmabuf_mr ibv_reg_mr_iova2 ioctl listen lstat madvise malloc memfd_create mkdir \
	mlock2 mmap open pipe2 pread protobuf_c_message_free_unpacked protobuf_c_message_unpack \
	pthread_create pwrite rdma_accept rdma_bind_addr rdma_connect rdma_create_event_channel \
	rdma_create_id rdma_establish rdma_get_cm_event rdma_init_qp_attr rdma_join_multicast_ex \
	rdma_listen rdma_migrate_id rdma_reject rdma_resolve_addr rdma_resolve_route \
	rdma_set_option read recvmsg scandir sched_getaffinity sd_notify sd_notifyf \
	sd_pid_get_unit sendmsg setsockopt socket socketpair stat strdup \
	inotify_add_watch inotify_init1 syscall timerfd_settime unlink write

tests_faults_rdmabrokerd_faulty_SOURCES = $(daemon_rdmabrokerd_SOURCES) \
	tests/faults/fabric.c tests/faults/fabric.h \
	tests/faults/faults.c \
	tests/faults/injector.c tests/faults/injector.h \
	tests/faults/orders.h \
	tests/faults/wrap-device.c \
	tests/faults/wrap-heap.c \
	tests/faults/wrap-loop.c \
	tests/faults/wrap-system.c
tests_faults_rdmabrokerd_faulty_CPPFLAGS = $(daemon_rdmabrokerd_CPPFLAGS)
tests_faults_rdmabrokerd_faulty_CFLAGS = $(daemon_rdmabrokerd_CFLAGS)
tests_faults_rdmabrokerd_faulty_LDADD = $(daemon_rdmabrokerd_LDADD)
tests_faults_rdmabrokerd_faulty_LDFLAGS = -Wl,--wrap=devices_open,--wrap=local_end_choose \
	-Wl,--wrap=qp_modify,--wrap=range_write \
	$(FAULTY_CALLS:%=-Wl,--wrap=%)

tests_integration_tests_SOURCES += \
	tests/faults/census.c tests/faults/census.h \
	tests/faults/injected-failures.c \
	tests/faults/restart-sweep.c \
	tests/faults/scenarios/admin.c \
	tests/faults/scenarios/connections.c \
	tests/faults/scenarios/ids.c \
	tests/faults/scenarios/memory.c \
	tests/faults/scenarios/queues.c \
	tests/faults/scenarios/regions.c \
	tests/faults/scenarios/sessions.c \
	tests/faults/sweep.c tests/faults/sweep.h \
	tests/faults/trial.c tests/faults/trial.h \
	tests/faults/wrapped-calls.c
