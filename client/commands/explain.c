/* explain: the library's table of error codes. */
#include <ctype.h>
#include <string.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/output/json-output.h"

#define ANY_ERRNO (-1)
#define ERRNO_LAST EHWPOISON
#define NAME_WIDTH 24
#define ERRNO_WIDTH 15

struct spelling {
	char text[64];
};

/* Leaves letters and digits, so that "[no-daemon]", "NO_DAEMON" and "NoDaemon" are all alike. */
static struct spelling simplify(const char *word)
{
	struct spelling result = { "" };

	for (size_t length = 0; *word && length < sizeof(result.text) - 1; word++)
		if (isalnum((unsigned char)*word))
			result.text[length++] = (char)tolower((unsigned char)*word);
	return result;
}

static const char *errno_name(int errnum)
{
	const char *name = errnum ? strerrorname_np(errnum) : NULL;

	return name ? name : "";
}

static bool names_code(const char *word, unsigned int code, const char *name)
{
	const char *prefix = code == RBK_OK ? "rbk" : "rbke";
	struct spelling given = simplify(word);
	const char *text = given.text;
	char *end;
	long number = strtol(word, &end, 10);

	if (!*end)
		return number == (long)code;
	if (strncmp(text, prefix, strlen(prefix)) == 0)
		text += strlen(prefix);
	return strcmp(text, simplify(name).text) == 0;
}

/* By name, or as the negative number that a call returns. 0 if it is neither. */
static int find_errno(const char *word)
{
	struct spelling given = simplify(word);
	char *end;
	long number = strtol(word, &end, 10);

	for (int errnum = 1; errnum <= ERRNO_LAST; errnum++)
		if (*errno_name(errnum) &&
		    (*end ? strcasecmp(given.text, errno_name(errnum)) == 0 : number == -errnum))
			return errnum;
	return 0;
}

static json_object *code_to_json(unsigned int code, const struct error_kind *info)
{
	json_object *object = json_object_new_object();

	object = json_with(object, "code", json_object_new_uint64(code));
	object = json_with(object, "name", json_object_new_string(info->name));
	object = json_with(object, "errno", json_object_new_string(errno_name(info->errnum)));
	object = json_with(object, "errnum", json_object_new_int(info->errnum));
	object = json_with(object, "retry", json_object_new_boolean(info->retry));
	object = json_with(object, "meaning", json_object_new_string(info->meaning));
	return json_with(object, "remedy", json_object_new_string(info->remedy));
}

static int print_code(unsigned int code, const struct error_kind *info, bool json)
{
	if (json)
		return json_write(stdout, code_to_json(code, info), "\n");
	printf("name     %s\ncode     %u\n", info->name, code);
	if (info->errnum)
		printf("errno    %s (%s)\nretry    %s\n", errno_name(info->errnum),
		       strerror(info->errnum),
		       info->retry ? "the same call may succeed later" : "no");
	printf("meaning  %s\nremedy   %s\n", info->meaning, info->remedy);
	return 0;
}

static bool has_errno(unsigned int code, int errnum)
{
	return errnum == ANY_ERRNO || errnum == error_kind(code)->errnum;
}

static int print_json_list(int errnum)
{
	json_object *codes = json_object_new_array();

	for (unsigned int code = 0; error_kind(code); code++)
		if (has_errno(code, errnum))
			codes = json_append(codes, code_to_json(code, error_kind(code)));
	return json_write(stdout, json_with(json_object_new_object(), "codes", codes), "\n");
}

static int print_list(int errnum, bool json)
{
	const struct error_kind *info;
	unsigned int code = 0;

	while (error_kind(code) && !has_errno(code, errnum))
		code++;
	if (!error_kind(code))
		return fail("no code uses %s (%s)", errno_name(errnum), strerror(errnum));
	if (json)
		return print_json_list(errnum);
	printf("CODE %-*s %-*s MEANING\n", NAME_WIDTH, "NAME", ERRNO_WIDTH, "ERRNO");
	for (; (info = error_kind(code)); code++)
		if (has_errno(code, errnum))
			printf("%4u %-*s %-*s %s\n", code, NAME_WIDTH, info->name, ERRNO_WIDTH,
			       info->errnum ? errno_name(info->errnum) : "-", info->meaning);
	return 0;
}

int run_explain(const struct invocation *call)
{
	const char *word = call->operand[0];
	bool json = call->option[OPTION_JSON];

	if (!word)
		return print_list(ANY_ERRNO, json);
	for (unsigned int code = 0; error_kind(code); code++)
		if (names_code(word, code, error_kind(code)->name))
			return print_code(code, error_kind(code), json);

	int errnum = find_errno(word);
	if (!errnum)
		return fail_usage("\"%s\" is neither a code nor an errno; \"" PROGRAM
				  " explain\" lists the codes",
				  word);
	return print_list(errnum, json);
}
