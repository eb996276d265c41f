"""The kernels of these tests, and copies of whole arrays."""

import re
from functools import cache

import numpy as np

from sdfgjit_cuda.devices.emulator.device import the_emulator

# These are right on any device.
SOURCE = r"""
#include <mma.h>
#define KERNEL extern "C" __global__ void
using Long = long long;
__device__ Long position() { return (Long(blockIdx.x) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }

KERNEL affine(double* out, const double* in, Long n, double factor, double term) {
    if (position() < n) out[position()] = in[position()] * factor + term;
}
KERNEL halve(float* x) { x[position()] /= 2; }
KERNEL __launch_bounds__(64) bounded(Long* out, Long value) { out[position()] = value; }
KERNEL coordinates(Long* out) {
    Long* own = out + 7 * position();
    own[0] = blockIdx.x, own[1] = threadIdx.y, own[2] = threadIdx.x;
    own[3] = gridDim.x, own[4] = blockDim.y, own[5] = blockDim.x;
    own[6] = __shfl_sync(~0u, position(), 0);
}
KERNEL block_sums(double* out, const double* in) {
    __shared__ double parts[1024];
    parts[threadIdx.x] = in[position()];
    for (unsigned half = blockDim.x / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
    }
    if (!threadIdx.x) out[blockIdx.x] = parts[0];
}
KERNEL barrier_votes(int* out, Long below) {
    int *own = out + 3 * position(), vote = threadIdx.x < below;
    own[0] = __syncthreads_count(vote), own[1] = !!__syncthreads_or(vote), own[2] = !!__syncthreads_and(vote);
}
KERNEL shuffles(double* out, Long width) {
    double *own = out + 4 * position(), value = threadIdx.x + 0.1;
    own[0] = __shfl_sync(~0u, value, 35, width), own[1] = __shfl_up_sync(~0u, value, 3, width);
    own[2] = __shfl_down_sync(~0u, value, 3, width), own[3] = __shfl_xor_sync(~0u, value, 5, width);
}
KERNEL groups_of_eight(Long* out, const Long* in) {
    unsigned mask = 0xFFu << (threadIdx.x & 24);
    Long *own = out + 4 * position(), value = in[position()];
    // The groups are at different operations at the same time.
    for (unsigned i = 0; i < threadIdx.x / 8; ++i) __syncwarp(mask);
    own[0] = __ballot_sync(mask, value) & mask, own[1] = !!__any_sync(mask, value), own[2] = !!__all_sync(mask, value);
    for (int step = 4; step; step /= 2) value += __shfl_xor_sync(mask, value, step);
    own[3] = value;
}
KERNEL survivors(unsigned* out, Long first, Long end) {
    if (threadIdx.x >= first && threadIdx.x < end) out[threadIdx.x] = __ballot_sync(~0u, 1);
}
KERNEL atomics(double* sum, int* out) {
    int own = position();
    atomicAdd(sum, double(own));
    atomicMax(out, own), atomicMin(out + 1, -own), atomicOr(out + 2, 1 << own % 9);
    if (atomicCAS(out + 3, 0, 1) == 0) atomicAdd(out + 4, 1);
    out[6 + atomicAdd(out + 5, 1)] = own;
}
KERNEL tile_product(double* c, const double* a, const double* b) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 8, 8, 4, double, row_major> left;
    fragment<matrix_b, 8, 8, 4, double, col_major> right;
    fragment<accumulator, 8, 8, 4, double> sum;
    load_matrix_sync(sum, c, 8, mem_row_major);
    for (int k = 0; k < 12; k += 4) {
        load_matrix_sync(left, a + k, 12), load_matrix_sync(right, b + k, 12);
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(c, sum, 8, mem_col_major);
}
"""


def kernel_names(source):
    return re.findall(
        r'^(?:KERNEL|extern "C" __global__ void) (?:__launch_bounds__\(.*?\) )?(\w+)', source, re.MULTILINE
    )


@cache
def emulated_binary(source):
    return the_emulator().build(source, kernel_names(source))


def put(device, array):
    memory = device.allocate(array.nbytes)
    device.upload(memory.ptr, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    return memory


def get(device, memory, shape, dtype=np.float64):
    result = np.empty(shape, dtype)
    device.download(result.reshape(-1).view(np.uint8), memory.ptr)
    return result


def run(device, module, name, shape, *arguments):
    """Arrays are copied to the device and back in place."""
    arrays = {i: put(device, argument) for i, argument in enumerate(arguments) if isinstance(argument, np.ndarray)}
    signature = "".join({np.ndarray: "p", int: "q", float: "d"}[type(argument)] for argument in arguments)
    module.kernel(name, signature)(*shape, *(arrays[i].ptr if i in arrays else x for i, x in enumerate(arguments)))
    for i, memory in arrays.items():
        arguments[i][...] = get(device, memory, arguments[i].shape, arguments[i].dtype)
