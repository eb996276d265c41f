"""CuPy's bindings of cuBLAS and cuSOLVER for the fake CuPy. `dgemm` is the method `gemm` with the prefix "d"."""

import ctypes
from functools import partial

import numpy as np

from sdfgjit.cpu.runtime.blas import routine_address
from sdfgjit_cuda.devices.checks import PRECISIONS
from sdfgjit_cuda.devices.emulator.memory import Heap
from sdfgjit_cuda.devices.emulator.routines import call_routine
from sdfgjit_cuda.devices.interface import Pointer

OPERATIONS, TRIANGLES = "NTC", "LU"


class Library:
    def __init__(self, machine):
        self.machine = machine

    def __getattr__(self, name):
        if name[0] not in PRECISIONS:
            raise AttributeError(name)
        return partial(getattr(type(self), name[1:]), self, name[0])

    def queue(self, handle, name, letters, *values):
        assert handle == self.handle
        arguments = [Pointer(value) if letter == "p" else value for letter, value in zip(letters, values, strict=True)]
        self.machine.stream.submit(partial(call_routine, routine_address(name), name, letters, arguments, Heap()))


class Cublas(Library):
    handle = 11
    CUBLAS_POINTER_MODE_HOST = CUBLAS_DEFAULT_MATH = 0
    pointer_mode = math_mode = 0

    def getPointerMode(self, handle):
        return self.pointer_mode

    def setPointerMode(self, handle, mode):
        self.pointer_mode = mode

    def getMathMode(self, handle):
        return self.math_mode

    def setMathMode(self, handle, mode):
        self.math_mode = mode

    def read(self, prefix, address):
        assert self.pointer_mode == 0, "the factor would be read from device memory"
        assert self.math_mode == 0, "the product might be rounded to TF32"
        dtype = np.dtype(PRECISIONS[prefix])
        return np.frombuffer(ctypes.string_at(address, dtype.itemsize), dtype)[0]

    def gemm(self, prefix, handle, transa, transb, m, n, k, alpha, A, lda, B, ldb, beta, C, ldc):
        flags, alpha, beta = (OPERATIONS[transa], OPERATIONS[transb]), self.read(prefix, alpha), self.read(prefix, beta)
        self.queue(handle, prefix + "gemm", "ffiiispipispi", *flags, m, n, k, alpha, A, lda, B, ldb, beta, C, ldc)

    def syrk(self, prefix, handle, uplo, trans, n, k, alpha, A, lda, beta, C, ldc):
        flags, alpha, beta = (TRIANGLES[uplo], OPERATIONS[trans]), self.read(prefix, alpha), self.read(prefix, beta)
        self.queue(handle, prefix + "syrk", "ffiispispi", *flags, n, k, alpha, A, lda, beta, C, ldc)

    def gemv(self, prefix, handle, trans, m, n, alpha, A, lda, x, incx, beta, y, incy):
        flag, alpha, beta = OPERATIONS[trans], self.read(prefix, alpha), self.read(prefix, beta)
        self.queue(handle, prefix + "gemv", "fiispipispi", flag, m, n, alpha, A, lda, x, incx, beta, y, incy)

    def axpy(self, prefix, handle, n, alpha, x, incx, y, incy):
        self.queue(handle, prefix + "axpy", "ispipi", n, self.read(prefix, alpha), x, incx, y, incy)


class Cusolver(Library):
    handle = 12

    def scribble(self, prefix, work, length):
        """Fails if the workspace is too small."""
        content = np.ones(length, PRECISIONS[prefix]).view(np.uint8)
        self.machine.stream.submit(partial(self.machine.emulator.upload, work, content))

    def getrf_bufferSize(self, prefix, handle, m, n, A, lda):
        return m * n + 7

    def getrf(self, prefix, handle, m, n, A, lda, work, devIpiv, devInfo):
        self.scribble(prefix, work, m * n + 7)
        self.queue(handle, prefix + "getrf", "iipipp", m, n, A, lda, devIpiv, devInfo)

    def getrs(self, prefix, handle, trans, n, nrhs, A, lda, devIpiv, B, ldb, devInfo):
        self.queue(handle, prefix + "getrs", "fiipippip", OPERATIONS[trans], n, nrhs, A, lda, devIpiv, B, ldb, devInfo)

    def potrf_bufferSize(self, prefix, handle, uplo, n, A, lda):
        return n + 3

    def potrf(self, prefix, handle, uplo, n, A, lda, work, lwork, devInfo):
        assert lwork >= n + 3
        self.scribble(prefix, work, lwork)
        self.queue(handle, prefix + "potrf", "fipip", TRIANGLES[uplo], n, A, lda, devInfo)
