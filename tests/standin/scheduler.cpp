#include "scheduler.h"

#include <stdlib.h>
#include <ucontext.h>

namespace standin {

Index threadIdx, blockIdx, blockDim{1, 1, 1}, gridDim{1, 1, 1};

namespace {

constexpr unsigned kMostThreads = 1024, kStackBytes = 256 << 10;

struct Thread {
  unsigned barriers, exchanges, members[2];
  unsigned long long offered[2];
};

// A fiber runs one thread after another, until one of them has to wait.
struct Fiber {
  ucontext_t context;
  char* stack;
  bool finished;
};

Thread threads[kMostThreads];
Fiber fibers[kMostThreads], *running;
ucontext_t scheduler;
unsigned started, at_barrier, barriers_passed;
unsigned long long progress;
const char* failure;
void (*body)(void*);
void* body_context;

void work() {
  while (started < blockDim.x) {
    threadIdx.x = started++;
    ++progress;
    body(body_context);
  }
  running->finished = true;
  ++progress;
}

template <class Condition>
void wait_until(Condition holds) {
  ++progress;
  for (unsigned self = threadIdx.x; !holds(); threadIdx.x = self)
    swapcontext(&running->context, &scheduler);
  ++progress;
}

void resume(Fiber& fiber) {
  running = &fiber;
  swapcontext(&scheduler, &fiber.context);
}

void run_block() {
  started = at_barrier = barriers_passed = 0;
  for (unsigned i = 0; i < blockDim.x; ++i) threads[i] = {};
  unsigned count = 0;
  while (started < blockDim.x) {
    Fiber& fiber = fibers[count++];
    if (!fiber.stack) fiber.stack = (char*)malloc(kStackBytes);
    fiber.finished = false;
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack, 0, kStackBytes};
    fiber.context.uc_link = &scheduler;
    makecontext(&fiber.context, work, 0);
    resume(fiber);
  }
  for (bool waiting = true; waiting && !failure;) {
    unsigned long long before = progress;
    waiting = false;
    for (unsigned i = 0; i < count; ++i) {
      if (!fibers[i].finished) resume(fibers[i]);
      waiting |= !fibers[i].finished;
    }
    if (waiting && progress == before) failure = "threads wait for one that never arrives";
  }
}

}  // namespace

void block_barrier() {
  unsigned mine = ++threads[threadIdx.x].barriers;
  if (++at_barrier == blockDim.x) at_barrier = 0, ++barriers_passed;
  wait_until([=] { return barriers_passed >= mine; });
}

unsigned long long warp_exchange(unsigned members, unsigned long long value, unsigned source_lane) {
  Thread *warp = threads + (threadIdx.x & ~31u), &self = threads[threadIdx.x];
  unsigned turn = ++self.exchanges;
  self.offered[turn & 1] = value;
  self.members[turn & 1] = members;
  if (!(members >> (threadIdx.x & 31) & members >> source_lane & 1))
    failure = "a shuffle involves a lane outside its mask";
  for (unsigned lane = 0; lane < 32; ++lane) {
    if (!(members >> lane & 1)) continue;
    wait_until([=] { return warp[lane].exchanges >= turn; });
    if (warp[lane].members[turn & 1] != members) failure = "the lanes of a shuffle disagree";
  }
  return warp[source_lane].offered[turn & 1];
}

const char* run_grid(const Request& request, void (*thread)(void*), void* context) {
  if (request.threads > kMostThreads) return "too many threads in a block";
  body = thread;
  body_context = context;
  failure = nullptr;
  blockDim.x = request.threads;
  gridDim.x = request.blocks;
  // Last block first, as no order is promised.
  for (unsigned block = request.blocks; block > request.first_block && !failure; --block) {
    blockIdx.x = block - 1;
    run_block();
  }
  return failure;
}

}  // namespace standin
