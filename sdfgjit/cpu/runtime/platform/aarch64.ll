; What differs between processors: AArch64.

declare void @llvm.aarch64.isb(i32)

; One beat of a spin loop. YIELD does nothing on most cores, while ISB really waits.
define internal void @relax() nounwind {
  call void @llvm.aarch64.isb(i32 15)
  ret void
}
