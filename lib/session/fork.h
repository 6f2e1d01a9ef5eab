/* Keeps the library's state whole in a child of fork(), whatever other threads were doing. */
#pragma once

struct rbk_session;

/* A fork waits for the lock of each session that is watched. Call these without that lock. */
void fork_watch(struct rbk_session *session);
void fork_unwatch(struct rbk_session *session);
