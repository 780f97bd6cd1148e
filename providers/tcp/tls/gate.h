/*
 * Keeps the adapters' threads out of OpenSSL while the process forks, which would leave the child
 * with its locks held, and once it has been shut down, as it is at the exit of a program that uses
 * it too. Every use of OpenSSL lies between gate_enter and gate_leave. They do not nest.
 */
#ifndef PROVIDERS_TCP_TLS_GATE_H
#define PROVIDERS_TCP_TLS_GATE_H

#include <stdbool.h>

/* Starts OpenSSL, once. */
bool gate_open(void);

/* False, with nothing to leave, if OpenSSL is gone. */
bool gate_enter(void);
void gate_leave(void);

#endif
