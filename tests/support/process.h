/* Running programs and functions in processes of their own. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "tests/support/check.h"

struct limit {
	bool set;
	int resource;
	rlim_t value;
};

#define LIMIT(resource, value) { true, resource, value }

struct launch {
	const char *const *argv;  /* LIST("rdmabrokerctl", "status"), found on PATH */
	void (*function)(void *); /* instead of a program; it may assert */
	void *argument;
	const char *const *env; /* LIST("NAME=value", "NAME_TO_UNSET") */
	const void *input;	/* arrives through a pipe; default: none */
	size_t input_length;	/* default: strlen(input) */
	int stdio[3];		/* an fd that is not 0 replaces that stream */
	uid_t uid;		/* and gid, with no groups; 0 keeps the user. NEEDS_ROOT. */
	struct limit limits[4]; /* { LIMIT(RLIMIT_MEMLOCK, 0) } */
	const char *log;	/* the stem of its output files; default: one for this test */
};

struct process {
	pid_t pid;
	bool ended;
	int status; /* the exit status, or 128 and the signal */
	/* As of the latest call below. Both end with a zero. */
	char *out;
	char *err;
	size_t out_length;
	const char *name;
	const char *out_path;
	const char *err_path;
};

#define LAUNCH(...) (&(struct launch){ __VA_ARGS__ })

/* To the end: run("rdmabrokerctl", "status"), or run_with(.argv = LIST(...), .uid = OTHER_UID). */
#define run(...) run_with(.argv = LIST(__VA_ARGS__))
#define run_with(...) process_wait(process_start(LAUNCH(__VA_ARGS__)))
/* The same, and it must succeed. */
#define run_ok(...) assert_status(run(__VA_ARGS__), 0)
#define run_as(user, body, data)                                                                   \
	assert_status(run_with(.uid = (user), .function = (body), .argument = (data)), 0)

/* In the background. One that still runs at the end of the test is killed. */
#define start(...) start_with(.argv = LIST(__VA_ARGS__))
#define start_with(...) process_start(LAUNCH(__VA_ARGS__))

/* Shows the output if the status is another. Gives the process. */
#define assert_status(process, status) check_status(HERE, process, status)

struct process *process_start(const struct launch *launch);
/* These fail the test if a sanitizer has reported anything. */
struct process *process_wait(struct process *process);
struct process *process_stop(struct process *process, int signal);
bool process_has_ended(struct process *process);
/* Waits until either stream has `text`, and returns the output from there on. */
const char *process_await_output(struct process *process, const char *text);
void process_read_output(struct process *process);
bool has_sanitizer_report(const char *output);

/* For good, and with no groups. NEEDS_ROOT. */
void become_user(uid_t uid);
/* Empties /dev/infiniband for this process and those that it starts from now on. NEEDS_GUEST. */
void hide_device_nodes(void);

struct process *check_status(const char *file, int line, struct process *process, int status);
