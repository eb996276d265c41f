// Processes, streams and memory ports. A simulator defines the macros in its own <hls_stream.h>.
#pragma once

#include <hls_stream.h>

// In a dataflow region, a process is a plain call, and the streams' depths are set by pragmas.
#ifndef SJ_PROCESS
#define SJ_PROCESS(function, ...) function(__VA_ARGS__)
#define SJ_STREAM(name, depth, ...) hls::stream<__VA_ARGS__> name(#name)
#define SJ_JOIN()
// Around every access to global memory: a port, the position of a word, and whether it is a store.
#define SJ_WORD(port, position, is_store) (port)[position]
#endif
