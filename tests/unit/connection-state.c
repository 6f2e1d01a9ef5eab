#include "daemon/queue/connection-state.h"

#include <stdbool.h>

#include "tests/runner/test.h"

static bool leads_to(enum connection_state from, enum connection_state to)
{
	bool reached[CONNECTION_STATES] = { false };

	reached[from] = true;
	for (int round = 0; round < CONNECTION_STATES; round++)
		for (int state = CONNECTION_NEW; state < CONNECTION_STATES; state++)
			for (int event = 0; reached[state] && event < CONNECTION_EVENTS; event++)
				reached[connection_transitions[state][event]] = true;
	return reached[to];
}

TEST(every_state_lies_between_new_and_freed)
{
	for (enum connection_state state = CONNECTION_NEW; state < CONNECTION_STATES; state++)
		if (!leads_to(CONNECTION_NEW, state) || !leads_to(state, CONNECTION_FREED))
			fail_msg("state %d does not", state);
}

/* An impossible event is answered with ON_END, so that must never be impossible itself. */
TEST(a_connection_can_end_in_every_state_and_never_comes_back)
{
	for (enum connection_state state = CONNECTION_NEW; state < CONNECTION_FREED; state++) {
		enum connection_state next = connection_transitions[state][ON_END];

		if (next == CONNECTION_NO_STATE || leads_to(next, CONNECTION_ESTABLISHED))
			fail_msg("ending leads from state %d to %d", state, next);
	}
}
