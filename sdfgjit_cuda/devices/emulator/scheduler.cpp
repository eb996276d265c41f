// Runs the threads of a launch as fibers. The caller allows one launch at a time.
//
// The first thread that is ready always goes next (or the last, in reverse order). A warp thus gets as far ahead of
// the others as it can, which is what exposes a missing barrier. A thread that ends without waiting hands its stack
// to the next, so a kernel that never synchronizes never switches.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "fibers.h"
#include "include/emulator_abi.h"
#include "shared_memory.h"

using namespace emulator;

namespace {

constexpr int most_threads = 1024;
constexpr size_t stack_bytes = 704 << 10;  // With room for CUDA's 512 KiB of local memory.

struct Thread {
    void* fiber;  // Null until it first waits.
    Word value, result;
    uint3 index;
    unsigned mask, source;
    Collective kind;
    int line;
};

// Each is a set of lanes. `waiting` are those in a warp operation.
struct Warp {
    unsigned live, ready, waiting;
};

struct Block {
    int live, at_barrier, barrier_line, votes, last_votes;
    unsigned ready_warps;
};

Thread threads[most_threads];
Warp warps[most_threads / 32];
Block block;
int thread_count, warp_count, current;
bool reverse;

const Kernel* kernel;
const Word* arguments;
State* state;

char* stacks[most_threads];
char* free_stacks[most_threads];
int stack_count, free_count;
char* starting_stack;
void *host, *abandoned;
char problem[400];

// Abandons the launch. Device code has nothing to unwind.
[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...) {
    int length = snprintf(problem, sizeof problem, "block %u: ", state->block.x);
    va_list values;
    va_start(values, format);
    vsnprintf(problem + length, sizeof problem - length, format, values);
    va_end(values);
    switch_fiber(&abandoned, host);
    __builtin_unreachable();
}

void fault(const char* what, int line) { fail("thread %d, line %d: %s", current, line, what); }

[[noreturn]] void fail_stuck() {
    for (int w = 0; w < warp_count; ++w) {
        if (!warps[w].waiting) continue;
        int id = 32 * w + __builtin_ctz(warps[w].waiting);
        fail("deadlock: thread %d waits at line %d for the lanes 0x%08x, which do not all reach the same operation "
             "with the same mask", id, threads[id].line, threads[id].mask);
    }
    fail("divergent barrier: %d threads wait at line %d, and %d have exited", block.at_barrier, block.barrier_line,
         thread_count - block.live);
}

inline int lowest(unsigned set) { return __builtin_ctz(set); }
inline int first(unsigned set) { return reverse ? 31 - __builtin_clz(set) : lowest(set); }

inline void make_ready(int warp, unsigned lanes) {
    warps[warp].ready |= lanes;
    block.ready_warps |= 1u << warp;
}

inline Thread& choose_next() {
    if (!block.ready_warps) fail_stuck();
    int warp = first(block.ready_warps), lane = first(warps[warp].ready);
    if (!(warps[warp].ready &= ~(1u << lane))) block.ready_warps &= ~(1u << warp);
    Thread& next = threads[current = 32 * warp + lane];
    state->thread = next.index;
    state->lane = lane;
    return next;
}

// Completes the warp operation that this thread is in, if every lane of its mask has arrived or exited.
void try_collective(int id) {
    Warp& warp = warps[id / 32];
    Thread *lanes = &threads[id & ~31], &self = threads[id];
    unsigned members = self.mask & warp.live, votes = 0;
    if (members & ~warp.waiting) return;
    for (unsigned rest = members; rest; rest &= rest - 1) {
        const Thread& other = lanes[lowest(rest)];
        if (other.mask != self.mask || other.kind != self.kind) return;
        votes |= unsigned(other.value & 1) << lowest(rest);
    }
    bool is_shuffle = self.kind >= Collective::shuffle;
    for (unsigned rest = members; rest; rest &= rest - 1) {
        Thread& other = lanes[lowest(rest)];
        if (is_shuffle && !(members >> other.source & 1))
            fail("thread %d, line %d: a shuffle reads lane %u, which %s 0x%08x", int(&other - threads), other.line,
                 other.source, self.mask >> other.source & 1 ? "is not running but is in the mask" : "is outside the mask",
                 self.mask);
        other.result = is_shuffle ? lanes[other.source].value : votes;
    }
    warp.waiting &= ~members;
    make_ready(id / 32, members);
}

void run_threads() {
    char* stack = starting_stack;
    void* next;
    do {
        kernel->run(arguments);
        Warp& warp = warps[current / 32];
        threads[current].fiber = nullptr;
        warp.live &= ~(1u << (current & 31));
        for (unsigned rest = warp.waiting; rest; rest &= (rest - 1) & warp.waiting)
            try_collective((current & ~31) + lowest(rest));
        next = --block.live ? choose_next().fiber : host;
    } while (!next);
    free_stacks[free_count++] = stack;
    switch_fiber(&abandoned, next);
}

// Null if there is no memory for its stack.
void* start_fiber() {
    if (free_count) starting_stack = free_stacks[--free_count];
    else if ((starting_stack = new_stack(stack_bytes, stack_count))) stacks[stack_count++] = starting_stack;
    else return nullptr;
    return new_fiber(starting_stack, run_threads);
}

inline void wait_for_turn(Thread& self) {
    Thread& next = choose_next();
    if (&next == &self) return;
    void* fiber = next.fiber ? next.fiber : start_fiber();
    if (!fiber) fail("there is no memory for a thread's stack");
    switch_fiber(&self.fiber, fiber);
}

int barrier(int line, bool vote) {
    if (block.at_barrier && line != block.barrier_line)
        fail("divergent barrier: thread %d waits at line %d, and others at line %d", current, line, block.barrier_line);
    block.barrier_line = line;
    block.votes += vote;
    if (++block.at_barrier == thread_count) {
        block.last_votes = block.votes;
        block.at_barrier = block.votes = 0;
        for (int w = 0; w < warp_count; ++w) make_ready(w, warps[w].live);
    }
    wait_for_turn(threads[current]);
    return block.last_votes;
}

Word collective(Collective kind, unsigned mask, Word value, unsigned source, int line) {
    Thread& self = threads[current];
    unsigned own = 1u << (current & 31);
    if (!(mask & own)) fail("thread %d, line %d: its own lane is outside the mask 0x%08x", current, line, mask);
    self.kind = kind, self.mask = mask, self.value = value, self.source = source, self.line = line;
    warps[current / 32].waiting |= own;
    try_collective(current);
    wait_for_turn(self);
    return self.result;
}

void run_block() {
    block = {};
    block.live = thread_count;
    for (int w = 0; w < warp_count; ++w) {
        int lanes = thread_count - 32 * w;
        warps[w] = {lanes < 32 ? (1u << lanes) - 1 : ~0u, 0, 0};
        make_ready(w, warps[w].live);
    }
    choose_next();
    if (void* fiber = start_fiber()) switch_fiber(&host, fiber);
    else strcpy(problem, "there is no memory for a thread's stack");
}

}  // namespace

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT void locate_shared_memory(const Kernel* of, SharedMemory* shared) { *shared = find_shared_memory(of); }

// Returns null, or what went wrong.
EXPORT const char* launch(const Kernel* launched, const SharedMemory* shared, const Word* words, unsigned blocks,
                          unsigned x, unsigned y, bool in_reverse) {
    kernel = launched, arguments = words, reverse = in_reverse, state = launched->state;
    *state = {{}, {}, {x, y, 1}, {blocks, 1, 1}, 0, barrier, collective, fault};
    thread_count = x * y, warp_count = (thread_count + 31) / 32;
    for (unsigned id = 0; id < x * y; ++id) threads[id].fiber = nullptr, threads[id].index = {id % x, id / x, 0};
    void* shared_start = shared->size ? start_on_this_thread(*shared) : nullptr;
    problem[0] = 0;
    for (unsigned i = 0; i < blocks && !problem[0]; ++i) {
        state->block.x = reverse ? blocks - 1 - i : i;
        if (shared_start) memset(shared_start, 0xFF, shared->size);
        run_block();
    }
    if (!problem[0]) return nullptr;
    memcpy(free_stacks, stacks, sizeof stacks);
    free_count = stack_count;
    return problem;
}
