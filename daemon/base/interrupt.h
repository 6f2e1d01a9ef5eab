/* Ending a system call in which another thread than the loop waits. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

/* For the calling thread. While it is on, its system calls can fail with EINTR. */
void interrupts_allow(bool on);
void thread_interrupt(pthread_t thread);
/* A read that gives up with EINTR after 10 ms, for a file whose O_NONBLOCK a client can clear. */
ssize_t read_briefly(int fd, void *buffer, size_t size);
