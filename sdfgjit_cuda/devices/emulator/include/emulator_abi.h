// What a program and the scheduler know of each other.
#pragma once

struct uint3 {
    unsigned x, y, z;
};

namespace emulator {

using Word = unsigned long long;

enum class Collective { syncwarp, any, all, ballot, shuffle, shuffle_up, shuffle_down, shuffle_xor };

// The running thread's view. Each program has one, which the scheduler keeps up to date.
struct State {
    uint3 thread, block, block_shape, grid_shape;
    unsigned lane;
    // Returns how many threads of the block voted.
    int (*barrier)(int line, bool vote);
    Word (*collective)(Collective kind, unsigned mask, Word value, unsigned source, int line);
    void (*fault)(const char* problem, int line);
};

struct Kernel {
    const char* signature;
    void (*run)(const Word* arguments);
    State* state;
};

}  // namespace emulator
