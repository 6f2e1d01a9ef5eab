/* Reads and checks the command line. */
#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "client/cli/command.h"
#include "client/cli/report.h"
#include "proto/access.h"
#include "proto/text.h"
#include "proto/wire.h"

/* What getopt_long() returns for a word that is no option, and for our first option. */
#define GOT_WORD 1
#define GOT_OPTION 256

#define SECONDS_MAX 1e9

#define SEE_HELP "; see \"" PROGRAM " --help\""
#define fail_with_synopsis(command, format, ...)                                                   \
	fail_usage(format "; usage: " PROGRAM " %s", __VA_ARGS__, command_synopsis(command).text)

static int take_command(struct invocation *call, const struct command *commands, const char *word)
{
	if (strcmp(word, "help") == 0) {
		call->option[OPTION_HELP] = "";
		return 0;
	}
	for (const struct command *command = commands; command->name; command++) {
		if (strcmp(word, command->name) == 0) {
			call->command = command;
			return 0;
		}
	}
	return fail_usage("\"%s\" is not a command" SEE_HELP, word);
}

/* `words` are the rest of the command line. */
static int take_word(struct invocation *call, const struct command *commands, char **words)
{
	const char *word = *words;

	if (!call->command)
		return take_command(call, commands, word);
	if (call->command->runs_program) {
		call->program = words;
		return 0;
	}
	for (unsigned int i = 0; i < command_operand_count(call->command); i++) {
		if (!call->operand[i]) {
			call->operand[i] = word;
			return 0;
		}
	}
	if (!call->command->takes_settings || call->setting_count == SETTINGS_MAX)
		return fail_with_synopsis(call->command, "\"%s\" is one argument too many", word);
	call->setting[call->setting_count++] = word;
	return 0;
}

static int take_device(struct invocation *call, const char *name)
{
	for (unsigned int i = 0; i < call->device_count; i++)
		if (strcmp(call->device[i], name) == 0)
			return 0;
	if (call->device_count == DEVICES_MAX)
		return fail_usage("--device is given more than %d times", DEVICES_MAX);
	call->device[call->device_count++] = name;
	call->option[OPTION_DEVICE] = call->device[0];
	return 0;
}

static int take_filter(struct invocation *call, const char *filter)
{
	if (call->filter_count == FILTERS_MAX)
		return fail_usage("--filter is given more than %d times", FILTERS_MAX);
	call->filter[call->filter_count++] = filter;
	call->option[OPTION_FILTER] = filter;
	return 0;
}

static int take_network(struct invocation *call, const char *text)
{
	struct network_list *allowed = &call->allowed;

	if (allowed->count == NETWORKS_MAX)
		return fail_usage("--allow is given more than %d times", NETWORKS_MAX);
	if (!network_parse(text, &allowed->networks[allowed->count++]))
		return fail_usage("--allow: \"%s\" is not an IP address or network; write one "
				  "like " NETWORK_EXAMPLES ", and repeat --allow for more",
				  text);
	call->option[OPTION_ALLOW] = text;
	return 0;
}

static int take_option(struct invocation *call, int id, const char *value)
{
	const struct option_spec *spec = &option_specs[id];

	/* An unset shell variable must not select a default, such as the caller's own domain. */
	if (spec->value && (!value || !*value))
		return fail_usage("--%s needs a value: --%s %s", spec->name, spec->name,
				  spec->value);
	if (spec->value && id == OPTION_DEVICE)
		return take_device(call, value);
	if (spec->value && id == OPTION_ALLOW)
		return take_network(call, value);
	if (spec->value && id == OPTION_FILTER)
		return take_filter(call, value);
	if (spec->value && call->option[id] && strcmp(call->option[id], value) != 0)
		return fail_usage("--%s is given as both \"%s\" and \"%s\"; give it once",
				  spec->name, call->option[id], value);
	call->option[id] = spec->value ? value : "";
	return 0;
}

static int take_getopt_result(struct invocation *call, int got, const char *word)
{
	if (got == 'h')
		return take_option(call, OPTION_HELP, NULL);
	if (got == 'o' || (got == ':' && optopt == 'o'))
		return take_option(call, OPTION_COLUMNS, got == 'o' ? optarg : NULL);
	if (got >= GOT_OPTION)
		return take_option(call, got - GOT_OPTION, optarg);
	if (got == ':')
		return take_option(call, optopt - GOT_OPTION, NULL);
	if (optopt >= GOT_OPTION)
		return fail_usage("--%s takes no value", option_specs[optopt - GOT_OPTION].name);
	return fail_usage("\"%s\" is not an option" SEE_HELP, word);
}

static int check_complete(const struct invocation *call)
{
	const struct command *command = call->command;

	if (!command)
		return fail_usage("no command was given" SEE_HELP);
	if (command->runs_program && !call->program)
		return fail_with_synopsis(command, "%s is missing", "PROGRAM");
	if (call->device_count > 1 && !command->several_devices)
		return fail_usage("--device is given as both \"%s\" and \"%s\"; %s takes one",
				  call->device[0], call->device[1], command->name);
	for (unsigned int i = 0; i < command_operand_count(command); i++) {
		bool optional = i >= command_operand_count(command) - command->optional_operands;

		if (call->operand[i] ? !*call->operand[i] : !optional)
			return fail_with_synopsis(command, "%s is %s", command->operands[i],
						  call->operand[i] ? "empty" : "missing");
	}
	for (unsigned int id = 0; id < OPTION_COUNT; id++) {
		const struct option_spec *spec = &option_specs[id];

		if (call->option[id] && !command_takes(command, id))
			return fail_with_synopsis(command, "%s does not take --%s", command->name,
						  spec->name);
		if (!call->option[id] && command->required & OPTION_BIT(id))
			return fail_with_synopsis(command, "--%s is missing", spec->name);
	}
	return 0;
}

static int parse_value(const struct option_spec *spec, const char *text, uint64_t *number)
{
	struct error error;
	uint32_t access;
	double seconds;
	char *end;

	switch (spec->type) {
	case VALUE_TEXT:
		return 0;
	case VALUE_SIZE:
		if (size_parse(text, spec->name, number, &error) < 0)
			return fail_usage("--%s: " ERROR_FORMAT, spec->name, ERROR_WORDS(&error));
		break;
	case VALUE_ACCESS:
		if (access_parse(text, &access, &error) < 0)
			return fail_usage("--%s: " ERROR_FORMAT, spec->name, ERROR_WORDS(&error));
		*number = access;
		break;
	case VALUE_INTEGER:
		*number = (uint64_t)strtoll(text, &end, 10);
		if (*end || *number > INT_MAX)
			return fail_usage("--%s: \"%s\" is not a whole number from 0 to %d",
					  spec->name, text, INT_MAX);
		break;
	case VALUE_SECONDS:
		seconds = strtod(text, &end);
		if ((*end && strcmp(end, "s") != 0) ||
		    !(seconds >= 0.001 && seconds <= SECONDS_MAX))
			return fail_usage(
				"--%s: \"%s\" is not a number of seconds from 0.001 to %.0f",
				spec->name, text, SECONDS_MAX);
		*number = (uint64_t)(seconds * 1000);
		break;
	}
	return !*number && spec->if_zero ? fail_usage("--%s is 0; %s", spec->name, spec->if_zero)
					 : 0;
}

int arguments_parse(int argc, char **argv, const struct command *commands, struct invocation *call)
{
	struct option options[OPTION_COUNT + 1] = { 0 };
	int status = 0;

	for (int id = 0; id < OPTION_COUNT; id++)
		options[id] = (struct option){
			.name = option_specs[id].name,
			.has_arg = option_specs[id].value ? required_argument : no_argument,
			.val = GOT_OPTION + id,
		};
	while (!status && !call->program && optind < argc) {
		const char *word = argv[optind];
		int got = getopt_long(argc, argv, "-:ho:", options, NULL);

		if (got < 0)
			break;
		status = got == GOT_WORD ? take_word(call, commands, &argv[optind - 1])
					 : take_getopt_result(call, got, word);
	}
	/* What follows "--". */
	while (!status && !call->program && optind < argc)
		status = take_word(call, commands, &argv[optind++]);
	if (status || call->option[OPTION_HELP] || call->option[OPTION_VERSION])
		return status;

	const char *domain = secure_getenv(WIRE_DOMAIN_VARIABLE);
	if (!call->option[OPTION_DOMAIN] && domain && *domain)
		call->option[OPTION_DOMAIN] = domain;
	status = check_complete(call);
	for (int id = 0; !status && id < OPTION_COUNT; id++)
		if (call->option[id])
			status =
				parse_value(&option_specs[id], call->option[id], &call->number[id]);
	return status;
}
