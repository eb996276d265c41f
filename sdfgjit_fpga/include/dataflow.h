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

namespace sj {

template <class T, int Lanes> struct word {
    T lane[Lanes];
};
template <class T, int Lanes> using stream = hls::stream<word<T, Lanes>>;

template <class T, int V> T load(const word<T, V>* port, long long address) {
    return SJ_WORD(port, (unsigned long long)address / V, false).lane[(unsigned long long)address % V];
}
template <class T, int V> T& element(word<T, V>* port, long long address) {
    return SJ_WORD(port, (unsigned long long)address / V, true).lane[(unsigned long long)address % V];
}

template <int W, class T> void move(T* target, const T* source) {
#pragma HLS INLINE
    for (int l = 0; l < W; ++l) {
#pragma HLS UNROLL
        target[l] = source[l];
    }
}

template <class T, int W> void receive(stream<T, W>& in, T (&lanes)[W]) {
#pragma HLS INLINE
    const word<T, W> next = in.read();
    move<W>(lanes, next.lane);
}
template <class T, int W> void send(stream<T, W>& out, const T (&lanes)[W]) {
#pragma HLS INLINE
    word<T, W> next;
    move<W>(next.lane, lanes);
    out.write(next);
}

// One burst of the aligned words that hold `count` elements.
template <class T, int V> void burst_read(const word<T, V>* port, long long first, long long count, stream<T, V>& out) {
    const long long start = first / V, words = count > 0 ? (first % V + count + V - 1) / V : 0;
    for (long long w = 0; w < words; ++w) {
#pragma HLS PIPELINE II=1
        out.write(SJ_WORD(port, start + w, false));
    }
}

template <class T, int V> void merge_word(word<T, V>* port, long long position, int from, int to, stream<T, V>& in) {
    const word<T, V> next = in.read();
    word<T, V> merged = SJ_WORD(port, position, false);
    for (int l = 0; l < V; ++l) {
#pragma HLS UNROLL
        if (from <= l && l < to) merged.lane[l] = next.lane[l];
    }
    SJ_WORD(port, position, true) = merged;
}

// Likewise. A word at either end that is only partly covered keeps its other elements.
template <class T, int V> void burst_write(word<T, V>* port, long long first, long long count, stream<T, V>& in) {
    if (count <= 0) return;
    long long start = first / V, stop = (first + count) / V;
    const int head = first % V, tail = (first + count) % V;
    if (start == stop) return merge_word(port, start, head, tail, in);
    if (head) merge_word(port, start++, head, V, in);
    for (long long w = start; w < stop; ++w) {
#pragma HLS PIPELINE II=1
        SJ_WORD(port, w, true) = in.read();
    }
    if (tail) merge_word(port, stop, 0, tail, in);
}

// A gearbox's register: elements enter at the end, and leave at the front.
template <class T, int Size> struct funnel {
    T held[Size] = {};
    int count = 0;

    template <int W> void append(const word<T, W>& next, int from, int to) {
#pragma HLS INLINE
        for (int l = 0; l < Size; ++l) {
#pragma HLS UNROLL
            if (count <= l && l < count + to - from) held[l] = next.lane[l - count + from];
        }
        count += to - from;
    }
    template <int W> word<T, W> take(int taken) {
#pragma HLS INLINE
        word<T, W> next;
        for (int l = 0; l < Size; ++l) {
#pragma HLS UNROLL
            if (l < W) next.lane[l] = held[l];
            if (l + taken < Size) held[l] = held[l + taken];
        }
        count -= taken;
        return next;
    }
};

// From a burst's aligned words to words of W lanes, in which each row starts a word.
template <class T, int V, int W>
void unpack(long long first, long long rows, long long columns, stream<T, V>& in, stream<T, W>& out) {
    funnel<T, V + W> gears;
#pragma HLS ARRAY_PARTITION variable=gears.held type=complete
    int skipped = first % V;
    for (long long row = 0, left = columns; row < rows && columns > 0;) {
#pragma HLS PIPELINE II=1
        const int wanted = left < W ? left : W;
        if (gears.count < wanted) {
            gears.append(in.read(), skipped, V);
            skipped = 0;
        }
        if (gears.count >= wanted) {
            out.write(gears.template take<W>(wanted));
            if ((left -= wanted) == 0) left = columns, ++row;
        }
    }
}

// The reverse.
template <class T, int V, int W>
void pack(long long first, long long rows, long long columns, stream<T, W>& in, stream<T, V>& out) {
    if (rows <= 0 || columns <= 0) return;
    funnel<T, V + W> gears;
#pragma HLS ARRAY_PARTITION variable=gears.held type=complete
    gears.count = first % V;
    for (long long row = 0, left = columns; row < rows || gears.count > 0;) {
#pragma HLS PIPELINE II=1
        if (row < rows && gears.count < V) {
            const int given = left < W ? left : W;
            gears.append(in.read(), 0, given);
            if ((left -= given) == 0) left = columns, ++row;
        }
        if (gears.count >= V || row == rows) out.write(gears.template take<V>(gears.count < V ? gears.count : V));
    }
}

// A kernel's scalar results take 16 bytes each.
template <class T> void give(word<unsigned char, 16>* port, int position, T value) {
    word<unsigned char, 16> bytes = {};
    __builtin_memcpy(bytes.lane, &value, sizeof value);
    SJ_WORD(port, position, true) = bytes;
}

}  // namespace sj
