/*
 * How datrun learns that its job has used DAT. It creates an empty file and names that in
 * NUDAPL_RUN_MARK. At its first connection a process makes the file longer. On a host that has no
 * such file it logs a line instead, which the launcher brings to datrun.
 */
#ifndef BASE_MARK_H
#define BASE_MARK_H

#define MARK_MESSAGE "telling datrun that this process has made a connection"

#endif
