/* Running the user's program, as if the shell had started it. */
#pragma once

/* Becomes the program. Returns a shell's status, 126 or 127, if that fails. */
int program_exec(char **argv);

/*
 * Runs it as a child, passes signals on, and gives its wait status. This process closes its
 * standard streams and other fds meanwhile, all but `kept_fd`, and leaves all signals blocked.
 */
int program_supervise(char **argv, int kept_fd);

/* Gives the exit status in a wait status, or dies of the signal in it. */
int program_end_alike(int wait_status);

/* `kept_fd` is above the standard streams. */
void close_all_but(int kept_fd);
