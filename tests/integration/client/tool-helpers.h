/* What the tests of rdmabrokerctl share. */
#pragma once

#include <fcntl.h>

#include "tests/support/support.h"

#define TOOL "rdmabrokerctl"
#define tool(...) run(TOOL, __VA_ARGS__)
#define tool_ok(...) run_ok(TOOL, __VA_ARGS__)
#define tool_json(...) json_parse(tool_ok(__VA_ARGS__, "--json")->out)

/* It ends with this status and one line on stderr, which has the words that follow. */
#define assert_complaint(process, status, ...)                                                     \
	check_complaint(HERE, process, status, LIST((TOOL ": "), __VA_ARGS__))

static inline void check_complaint(const char *file, int line, struct process *process, int status,
				   const char *const *words)
{
	check_contains(file, line, check_status(file, line, process, status)->err, words);
	if (strcspn(process->err, "\n") + 1 != strlen(process->err) || process->out_length)
		fail_at(file, line, "not one line on stderr alone:\n%s%s", process->out,
			process->err);
}

static inline void assert_file_pattern(const char *path, size_t length, unsigned seed)
{
	size_t actual;
	const char *bytes = read_file(path, &actual);

	assert_int_equal(actual, length);
	assert_pattern(bytes, length, seed);
}

static inline const char *pattern_file(size_t length, unsigned seed)
{
	return scratch_file(format("pattern%u", seed), make_pattern(length, seed), length);
}

/* The region "data", which the test holds and fills with pattern 1. */
static inline struct ibv_mr *make_data(size_t length, uint32_t access)
{
	struct ibv_mr *mr = make_region(open_session(), length, access, .name = "data");

	fill_pattern(mr->addr, length, 1);
	return mr;
}

struct server {
	struct process *process;
	const char *address;
};

/* Serves "data" on a free port. More arguments may follow. */
#define serve_data(...)                                                                            \
	await_server(start(TOOL, "serve", "data", "--listen",                                      \
			   "127.0.0.1:0" __VA_OPT__(, ) __VA_ARGS__))

static inline struct server await_server(struct process *process)
{
	const char *address = process_await_output(process, "serving data on ");

	address += strlen("serving data on ");
	return (struct server){ process, format("%.*s", (int)strcspn(address, "\n"), address) };
}

struct pipe_ends {
	int read;
	int write;
};

static inline struct pipe_ends make_pipe(void)
{
	int ends[2];

	assert_sys(pipe2(ends, O_CLOEXEC));
	return (struct pipe_ends){ ends[0], ends[1] };
}

#define tool_as_other(...) run_with(.argv = LIST(TOOL, __VA_ARGS__), .uid = OTHER_UID)

static inline const char *decimal(uint64_t number)
{
	return format("%ju", (uintmax_t)number);
}

static inline size_t count_of(const char *text, const char *word)
{
	size_t count = 0;

	for (; (text = strstr(text, word)); text++)
		count++;
	return count;
}

/* The id of the listing's only row that passes the filter. */
static inline const char *only_id(const char *listing, const char *filter)
{
	json_object *all = tool_json(listing, "--filter", filter);

	assert_int_equal(json_count(all, listing), 1);
	return decimal(json_number(json_item(all, listing, 0), "id"));
}

/* A daemon of the test's own, which the tool and new sessions then use. */
#define use_own_daemon(...) use_daemon(start_daemon(__VA_ARGS__))

static inline struct daemon *use_daemon(struct daemon *daemon)
{
	daemon_use(daemon);
	return daemon;
}
