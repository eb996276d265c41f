// Runs the processes of a launch as fibers. Each goes on until it waits. The caller allows one launch at a time.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "abi.h"
#include "fibers.h"

namespace sj_simulator {

struct Fiber {
    void* context;
    char* stack;
    const char* name;
    void (*body)(void*);
    void* closure;
    Fiber* parent;
    // The region that it has open.
    int children;
    Fifo* streams;
    Fifo* awaited;
    Fiber *next_made, *next;  // The second links either the ready ones or the free ones.
};

}  // namespace sj_simulator

using namespace sj_simulator;

namespace {

// On-chip buffers are local arrays. No FPGA has nearly this much.
constexpr size_t stack_bytes = size_t(1) << 30;
constexpr int steps_between_pauses = 1 << 20;

enum Status { finished, paused, deadlock, fault, no_memory };

struct Buffer {
    char* start;
    long size, loads, stores, word_bytes;
};

Fiber *made, *spare, *first_ready, *last_ready, *current;
int made_count, steps;
Buffer* buffers;
long buffer_count;
Usage* usages;
Entry* entry;
void* host;
Status status;
char problem[1 << 14];
size_t problem_length;

__attribute__((format(printf, 1, 2))) void say(const char* format, ...) {
    if (problem_length >= sizeof problem) return;
    va_list values;
    va_start(values, format);
    problem_length += vsnprintf(problem + problem_length, sizeof problem - problem_length, format, values);
    va_end(values);
}

// Only a pause is ever resumed. Kernels have nothing to unwind.
void leave(Status why) {
    status = why;
    switch_fiber(&current->context, host);
}

// Returning to Python now and then lets it handle signals.
inline void step() {
    if (!(++steps &= steps_between_pauses - 1)) leave(paused);
}

inline void make_ready(Fiber* fiber) {
    fiber->next = nullptr;
    (first_ready ? last_ready->next : first_ready) = fiber;
    last_ready = fiber;
}

void fail_stuck() {
    say("no process can go on:");
    for (Fiber* fiber = made; fiber; fiber = fiber->next_made)
        if (const Fifo* fifo = fiber->awaited)
            say("\n  %s waits to %s stream '%s' (depth %ld)", fiber->name,
                fifo->fill ? "write to the full" : "read from the empty", fifo->usage->name, fifo->depth);
    leave(deadlock);
}

inline void run_next() {
    if (!first_ready) fail_stuck();
    Fiber* self = current;
    current = first_ready;
    first_ready = current->next;
    switch_fiber(&self->context, current->context);
}

void run_fiber() {
    current->body(current->closure);
    if (!current->parent) leave(finished);
    if (!--current->parent->children) make_ready(current->parent);
    current->next = spare;
    spare = current;
    run_next();
}

Fiber* take_fiber(const char* name, void (*body)(void*), void* closure, Fiber* parent) {
    Fiber* fiber = spare;
    if (fiber) spare = fiber->next;
    else {
        char* stack = new_stack(stack_bytes, made_count++);
        if (!stack || !(fiber = static_cast<Fiber*>(malloc(sizeof *fiber)))) {
            say("there is no address space for the stack of %s", name);
            return nullptr;
        }
        fiber->stack = stack, fiber->next_made = made, made = fiber;
    }
    *fiber = {new_fiber(fiber->stack, run_fiber), fiber->stack, name, body, closure, parent, 0, nullptr, nullptr,
              fiber->next_made, nullptr};
    return fiber;
}

void declare(Fifo* fifo) {
    fifo->next = current->streams;
    current->streams = fifo;
    if (Usage* usage = fifo->usage; !usage->is_listed) usage->is_listed = true, usage->next = usages, usages = usage;
}

void spawn(const char* name, void (*body)(void*), void* closure) {
    Fiber* fiber = take_fiber(name, body, closure, current);
    if (!fiber) leave(no_memory);
    ++current->children;
    make_ready(fiber);
}

void join() {
    if (current->children) run_next();
    for (Fifo* fifo = current->streams; fifo; fifo = fifo->next) {
        if (!fifo->fill) continue;
        if (!problem_length) say("a region of %s has ended with data left over:", current->name);
        say("\n  stream '%s' (depth %ld) still holds %ld", fifo->usage->name, fifo->depth, fifo->fill);
    }
    if (problem_length) leave(deadlock);
    current->streams = nullptr;
    step();
}

void wait_for(Fifo* fifo, Fiber** as) {
    if (*as) {
        say("%s and %s both use one end of stream '%s'", (*as)->name, current->name, fifo->usage->name);
        leave(fault);
    }
    *as = current;
    current->awaited = fifo;
    step();
    run_next();
}

void wake(Fiber** waiting) {
    (*waiting)->awaited = nullptr;
    make_ready(*waiting);
    *waiting = nullptr;
}

Buffer* buffer_at(size_t address) {
    for (Buffer* buffer = buffers; buffer < buffers + buffer_count; ++buffer)
        if (address - size_t(buffer->start) < size_t(buffer->size)) return buffer;
    return nullptr;
}

void count_access(const char* name, const void* port, long position, long word_bytes, bool is_store) {
    // The port's own buffer comes first, or a stray word might land in another one unnoticed.
    Buffer* buffer = buffer_at(size_t(port));
    if (!buffer) buffer = buffer_at(size_t(port) + size_t(position) * word_bytes);
    __int128 offset = __int128(position) * word_bytes + (buffer ? long(size_t(port) - size_t(buffer->start)) : 0);
    if (!buffer || offset < 0 || offset + word_bytes > buffer->size) {
        say("%s %s word %ld of %s, which is outside ", current->name, is_store ? "stores" : "loads", position, name);
        if (buffer) say("its buffer of %ld words", buffer->size / word_bytes);
        else say("every buffer");
        leave(fault);
    }
    ++(is_store ? buffer->stores : buffer->loads);
    if (word_bytes > buffer->word_bytes) buffer->word_bytes = word_bytes;
    step();
}

const Scheduler scheduler = {declare, spawn, join, wait_for, wake, count_access};

void run_kernel(void* arguments) { entry(&scheduler, static_cast<void**>(arguments)); }

}  // namespace

#define EXPORT extern "C" __attribute__((visibility("default")))

// Forgets the last launch, finished or not.
EXPORT int start(const char* name, Entry* kernel, void** arguments, Buffer* given, long count) {
    entry = kernel, buffers = given, buffer_count = count;
    first_ready = nullptr, problem_length = 0;
    for (; usages; usages = usages->next) usages->is_listed = false, usages->highest = 0;
    for (Fiber* fiber = spare = made; fiber; fiber = fiber->next_made)
        fiber->next = fiber->next_made, fiber->awaited = nullptr;
    current = take_fiber(name, run_kernel, arguments, nullptr);
    return current ? paused : no_memory;
}

EXPORT int resume() {
    switch_fiber(&host, current->context);
    return status;
}

EXPORT const char* last_problem() { return problem; }
EXPORT const Usage* stream_usages() { return usages; }
