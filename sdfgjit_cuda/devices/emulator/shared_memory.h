// Finds a program's `__shared__` variables, which are all of its thread-local storage.
#pragma once
#include <stddef.h>

struct SharedMemory {
    size_t module, size;
};

#if defined(__linux__)
#include <link.h>

extern "C" void* __tls_get_addr(size_t* module_and_offset);

inline SharedMemory find_shared_memory(const void* address_in_program) {
    struct Search {
        size_t address;
        SharedMemory found;
    } search{reinterpret_cast<size_t>(address_in_program), {}};
    auto visit = [](dl_phdr_info* library, size_t, void* data) -> int {
        Search& search = *static_cast<Search*>(data);
        bool is_program = false;
        size_t size = 0;
        for (int i = 0; i < library->dlpi_phnum; ++i) {
            const auto& segment = library->dlpi_phdr[i];
            size_t offset = search.address - library->dlpi_addr - segment.p_vaddr;
            is_program |= segment.p_type == PT_LOAD && offset < segment.p_memsz;
            if (segment.p_type == PT_TLS) size = segment.p_memsz;
        }
        if (is_program) search.found = {library->dlpi_tls_modid, size};
        return is_program;
    };
    dl_iterate_phdr(visit, &search);
    return search.found;
}

inline void* start_on_this_thread(const SharedMemory& shared) {
    size_t index[] = {shared.module, 0};
    return __tls_get_addr(index);
}
#else
inline SharedMemory find_shared_memory(const void*) { return {}; }
inline void* start_on_this_thread(const SharedMemory&) { return nullptr; }
#endif
