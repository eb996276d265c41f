// Stacks, and switches between them. `swapcontext` would make a system call at each switch.
#pragma once
#include <sys/mman.h>

// Pushes the registers that a call must preserve, stores the stack pointer in `from`, and continues with `to`.
extern "C" __attribute__((visibility("hidden"))) void switch_fiber(void** from, void* to) asm("switch_fiber");

#if defined(__x86_64__)
// The last word stands for the return address of a call, which aligns the stack as a function expects.
constexpr int frame_words = 8, return_word = 6;
asm(R"(
    .text
    .p2align 4
switch_fiber:
    .irp name, rbp, rbx, r12, r13, r14, r15
    pushq %\name
    .endr
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    .irp name, r15, r14, r13, r12, rbx, rbp
    popq %\name
    .endr
    ret
)");
#elif defined(__aarch64__)
constexpr int frame_words = 20, return_word = 11;
asm(R"(
    .text
    .p2align 4
    .macro each_pair instruction
    \instruction x19, x20, [sp, #0]
    \instruction x21, x22, [sp, #16]
    \instruction x23, x24, [sp, #32]
    \instruction x25, x26, [sp, #48]
    \instruction x27, x28, [sp, #64]
    \instruction x29, x30, [sp, #80]
    \instruction d8, d9, [sp, #96]
    \instruction d10, d11, [sp, #112]
    \instruction d12, d13, [sp, #128]
    \instruction d14, d15, [sp, #144]
    .endm
switch_fiber:
    sub sp, sp, #160
    each_pair stp
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    each_pair ldp
    add sp, sp, #160
    ret
)");
#else
#error "devices can be emulated only on x86-64 and AArch64"
#endif

// The top of a new stack, or null. Only the pages that are touched take memory.
inline char* new_stack(size_t size, unsigned number) {
    constexpr unsigned guard = 64 << 10;
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    mprotect(start, guard, PROT_NONE);
    // Tops at the same offset in their pages would compete for a few sets of the cache.
    return static_cast<char*>(start) + size - number % 64 * 320;
}

// What to switch to in order to call `entry`, which must not return.
inline void* new_fiber(char* top, void (*entry)()) {
    void** frame = reinterpret_cast<void**>(top) - frame_words;
    for (int i = 0; i < frame_words; ++i) frame[i] = nullptr;
    frame[return_word] = reinterpret_cast<void*>(entry);
    return frame;
}
