; What differs between processors: x86-64.

declare void @llvm.x86.sse2.pause()

; One beat of a spin loop.
define internal void @relax() nounwind {
  call void @llvm.x86.sse2.pause()
  ret void
}
