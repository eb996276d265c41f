; The parts of the C library, and the intrinsics, that the runtime uses on every platform.

declare ptr @malloc(i64) nounwind
declare ptr @calloc(i64, i64) nounwind
declare void @free(ptr) nounwind
declare ptr @memcpy(ptr, ptr, i64) nounwind
declare ptr @memset(ptr, i32, i64) nounwind
declare void @qsort(ptr, i64, i64, ptr) nounwind
declare ptr @bsearch(ptr, ptr, i64, i64, ptr) nounwind

declare i32 @getpagesize() nounwind
declare ptr @mmap(ptr, i64, i32, i32, i32, i64) nounwind
declare i32 @munmap(ptr, i64) nounwind
declare i32 @mprotect(ptr, i64, i32) nounwind
declare i32 @madvise(ptr, i64, i32) nounwind
declare i32 @mincore(ptr, i64, ptr) nounwind

declare i32 @usleep(i32) nounwind
declare i32 @clock_gettime(i32, ptr) nounwind
declare i32 @sched_yield() nounwind
declare i32 @sigfillset(ptr) nounwind
declare i32 @sigdelset(ptr, i32) nounwind

declare i32 @pthread_sigmask(i32, ptr, ptr) nounwind
declare i32 @pthread_attr_init(ptr) nounwind
declare i32 @pthread_attr_setstacksize(ptr, i64) nounwind
declare i32 @pthread_attr_destroy(ptr) nounwind
declare i32 @pthread_create(ptr, ptr, ptr, ptr) nounwind
declare i32 @pthread_detach(ptr) nounwind
declare ptr @pthread_self() nounwind
declare i32 @pthread_key_create(ptr, ptr) nounwind
declare ptr @pthread_getspecific(i64) nounwind
declare i32 @pthread_setspecific(i64, ptr) nounwind
declare i32 @pthread_mutex_init(ptr, ptr) nounwind
declare i32 @pthread_mutex_lock(ptr) nounwind
declare i32 @pthread_mutex_unlock(ptr) nounwind
declare i32 @pthread_cond_init(ptr, ptr) nounwind
declare i32 @pthread_cond_wait(ptr, ptr) nounwind
declare i32 @pthread_cond_signal(ptr) nounwind

declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)
declare i32 @llvm.ucmp.i32.i64(i64, i64)
