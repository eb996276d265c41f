// What a simulated kernel and the scheduler, which are built apart, know of each other.
#pragma once

namespace sj_simulator {

struct Fiber;

// One for each declaration of a stream, however often its region is entered.
struct Usage {
    const char* name;
    long depth, highest;
    Usage* next;
    bool is_listed;
};

struct Fifo {
    Usage* usage;
    long depth, first, fill;
    // The process that waits for a word, and the one that waits for room.
    Fiber *reader, *writer;
    Fifo* next;
};

struct Scheduler {
    void (*declare)(Fifo*);
    void (*spawn)(const char* name, void (*body)(void*), void* closure);
    void (*join)();
    void (*wait)(Fifo*, Fiber** as);
    void (*wake)(Fiber** waiting);
    void (*access)(const char* name, const void* port, long position, long word_bytes, bool is_store);
};

typedef void Entry(const Scheduler*, void** arguments);

}  // namespace sj_simulator
