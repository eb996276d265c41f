"""Library operations: whole computations that a graph holds as one node.

A *library node* is the definition of such an operation, a subclass of `definition.LibraryNode`. Ours and users' are
written alike. A *library call* is a node of the IR that applies a definition to memlets.

    definition   `LibraryNode`, and the calls `Application` and `Extension`
    products     Gemm, Gemv, Dot, Syrk and Axpy, and the call `Product` that the optimizer rewrites
    einsum       Einsum
    lapack       the table of LAPACK routines, and their call `Factorization`
    fortran      how BLAS and LAPACK take their arguments
    native       `NativeFunction`, a C function that compiled code calls through an `ExternCall`

Whatever needs the tracer or the builder stands higher: `extension.expansion` and `handbuilt.reduce`.
"""
