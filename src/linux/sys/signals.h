/*
 * signals.h - the list of signals that users, timers and service managers send to ask a process to
 * exit.
 */
#ifndef LINUX_SYS_SIGNALS_H
#define LINUX_SYS_SIGNALS_H

#include <signal.h>

/* For an array's initializer. */
#define STOP_SIGNALS SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGPWR

#endif
