/* For tests of rbk_memory_register(). */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "tests/support/memory.h"
#include "tests/support/support.h"

#define PAGE ((size_t)base_page_size())

static inline bool is_local(void)
{
	return driver_is("local");
}

static inline void require_own_memory(void)
{
	if (test_datapath() == RBK_DATAPATH_RELAY && !is_local())
		test_not_applicable("the relay registers only regions");
}

static inline struct ibv_mr *register_own(struct ibv_pd *pd, const void *bytes, size_t length,
					  uint32_t access)
{
	struct ibv_mr *mr;

	assert_ok(rbk_memory_register(pd, (void *)bytes, length, (uintptr_t)bytes, access, &mr));
	return mr;
}

/* `fd` is -1 for anonymous memory. With an `address`, it replaces what is there. */
static inline uint8_t *map(void *address, size_t length, int flags, int fd)
{
	void *bytes = mmap(address, length, PROT_READ | PROT_WRITE,
			   flags | (fd < 0 ? MAP_ANONYMOUS : 0) | (address ? MAP_FIXED : 0), fd, 0);

	assert_ptr_not_equal(bytes, MAP_FAILED);
	return bytes;
}

/* An end whose requests use `mr` for their own side. */
static inline struct end end_with(const struct end *end, struct ibv_mr *mr)
{
	return (struct end){ end->session, end->qp, mr, mr->addr, describe(mr) };
}

static inline uint8_t *attach_new_segment(void *address, size_t length)
{
	int segment = assert_sys(shmget(IPC_PRIVATE, length, 0600));
	void *bytes = shmat(segment, address, 0);

	assert_sys(shmctl(segment, IPC_RMID, NULL));
	return bytes;
}

/* As Docker's default filter does with userfaultfd. */
static inline void forbid_system_call(uint32_t number)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	assert_sys(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	assert_sys(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
			 &(struct sock_fprog){ ARRAY_SIZE(rules), rules }));
}
