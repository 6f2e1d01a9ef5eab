#include "tests/support/defer.h"

#include <pthread.h>
#include <stdalign.h>
#include <sys/mman.h>

#include "tests/support/check.h"

struct deferred {
	void (*function)(void *);
	void *argument;
	struct deferred *next;
};

struct block {
	struct block *next;
	alignas(max_align_t) char bytes[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct deferred *deferred;
static struct block *volatile blocks;

void *allocate(size_t size)
{
	struct block *block = calloc(1, sizeof(*block) + size);

	assert_non_null(block);
	pthread_mutex_lock(&lock);
	block->next = blocks;
	blocks = block;
	pthread_mutex_unlock(&lock);
	return block->bytes;
}

void *allocate_shared(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	assert_true(memory != MAP_FAILED);
	return memory;
}

char *format(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
	va_end(arguments);

	char *text = allocate(size);
	va_start(arguments, format);
	vsnprintf(text, size, format, arguments);
	va_end(arguments);
	return text;
}

void defer(void (*function)(void *), void *argument)
{
	struct deferred *call = allocate(sizeof(*call));

	pthread_mutex_lock(&lock);
	*call = (struct deferred){ function, argument, deferred };
	deferred = call;
	pthread_mutex_unlock(&lock);
}

void defer_cancel(void (*function)(void *), void *argument)
{
	pthread_mutex_lock(&lock);
	for (struct deferred **place = &deferred; *place; place = &(*place)->next) {
		if ((*place)->function == function && (*place)->argument == argument) {
			*place = (*place)->next;
			break;
		}
	}
	pthread_mutex_unlock(&lock);
}

void defer_run(void)
{
	while (deferred) {
		struct deferred *call = deferred;

		deferred = call->next;
		call->function(call->argument);
	}
}

void defer_forget(void)
{
	deferred = NULL;
}
