/* signals.h - the signals with which people, timers and service managers ask a process to end. */
#ifndef LINUX_SYS_SIGNALS_H
#define LINUX_SYS_SIGNALS_H

#include <signal.h>

/* For an array's initializer. */
#define STOP_SIGNALS SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGPWR

#endif
