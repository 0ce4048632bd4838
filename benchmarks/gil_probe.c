// Samples whether threads hold the GIL: a timer interrupts each one, and the handler asks the interpreter.
#define _GNU_SOURCE
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum { kMaxThreads = 1024 };

static int (*holds_gil)(void);
static atomic_long hits;
static timer_t timers[kMaxThreads];
static int watched;

static void sample(int number, siginfo_t* info, void* context) {
  if (holds_gil()) hits += 1 + info->si_overrun;
}

// Returns 0 on success.
int watch(int (*check)(void), int thread_id, long period_ns) {
  holds_gil = check;
  struct sigaction action = {.sa_sigaction = sample, .sa_flags = SA_SIGINFO | SA_RESTART};
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN};
  event._sigev_un._tid = thread_id;
  struct itimerspec every = {{0, period_ns}, {0, period_ns}};
  if (watched == kMaxThreads || sigaction(SIGRTMIN, &action, 0)) return -1;
  if (timer_create(CLOCK_MONOTONIC, &event, &timers[watched])) return -1;
  return timer_settime(timers[watched++], 0, &every, 0);
}

// Returns the number of samples that found the GIL held.
long finish(void) {
  while (watched) timer_delete(timers[--watched]);
  return atomic_exchange(&hits, 0);
}
