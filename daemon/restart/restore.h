/* Taking over from the daemon that ran before. It all happens before any request is read. */
#pragma once

/* Starts the record, after restoring all that was inherited. What cannot be restored is ended. */
void restore_all(void);
