// Takes the place of AMD's header, whose streams are unbounded and whose processes run one after the other.
#pragma once
#include "abi.h"

namespace sj_simulator {

static const Scheduler* scheduler;

// Converts to whichever pointer a kernel declares.
struct Port {
    void* address;
    template <class Word> operator Word*() const { return static_cast<Word*>(address); }
};

template <class Body> void run(void* body) { (*static_cast<Body*>(body))(); }

inline long checked(const char* name, const void* port, long position, long word_bytes, bool is_store) {
    scheduler->access(name, port, position, word_bytes, is_store);
    return position;
}

}  // namespace sj_simulator

namespace hls {

template <class T> class stream {
    static_assert(__is_trivially_copyable(T), "a stream's words are copied as bytes");
    sj_simulator::Fifo fifo;
    T* slots;

public:
    stream(sj_simulator::Usage* usage, void* memory)
        : fifo{usage, usage->depth, 0, 0, nullptr, nullptr, nullptr}, slots(static_cast<T*>(memory)) {
        sj_simulator::scheduler->declare(&fifo);
    }
    stream(const stream&) = delete;

    // Not inlined, since compiling takes longer than most simulations.
    __attribute__((noinline)) T read() {
        while (!fifo.fill) sj_simulator::scheduler->wait(&fifo, &fifo.reader);
        if (fifo.writer) sj_simulator::scheduler->wake(&fifo.writer);
        const T& word = slots[fifo.first];
        if (++fifo.first == fifo.depth) fifo.first = 0;
        --fifo.fill;
        return word;
    }

    __attribute__((noinline)) void write(const T& word) {
        while (fifo.fill == fifo.depth) sj_simulator::scheduler->wait(&fifo, &fifo.writer);
        if (fifo.reader) sj_simulator::scheduler->wake(&fifo.reader);
        long slot = fifo.first + fifo.fill;
        __builtin_memcpy(slots + (slot < fifo.depth ? slot : slot - fifo.depth), &word, sizeof word);
        if (++fifo.fill > fifo.usage->highest) fifo.usage->highest = fifo.fill;
    }
};

}  // namespace hls

#define SJ_STREAM(name, depth, ...)                                                \
    static_assert((depth) > 0, "a stream has room for at least one word");         \
    static sj_simulator::Usage sj_usage_##name = {#name, depth, 0, nullptr, false}; \
    alignas(__VA_ARGS__) char sj_slots_##name[(depth) * sizeof(__VA_ARGS__)];      \
    hls::stream<__VA_ARGS__> name(&sj_usage_##name, sj_slots_##name)

#define SJ_PASTE(prefix, number) prefix##number
#define SJ_BODY(number) SJ_PASTE(sj_body_, number)
#define SJ_SPAWN(body, name, ...)     \
    auto body = [&] { __VA_ARGS__; }; \
    sj_simulator::scheduler->spawn(name, sj_simulator::run<decltype(body)>, &body)
#define SJ_PROCESS(function, ...) SJ_SPAWN(SJ_BODY(__COUNTER__), #function, function(__VA_ARGS__))
#define SJ_JOIN() sj_simulator::scheduler->join()
#define SJ_WORD(port, position, is_store) (port)[sj_simulator::checked(#port, port, position, sizeof *(port), is_store)]
