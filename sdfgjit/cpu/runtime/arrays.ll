; NumPy arrays over our buffers. The exported functions need the GIL, and return a new reference, or null with a
; Python exception set.

declare void @Py_IncRef(ptr) nounwind
declare void @Py_DecRef(ptr) nounwind
declare void @PyErr_Fetch(ptr, ptr, ptr) nounwind
declare void @PyErr_Restore(ptr, ptr, ptr) nounwind
declare ptr @PyCapsule_New(ptr, ptr, ptr) nounwind

@PyArray_Type = external global i8
declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr) nounwind
declare i32 @PyArray_SetBaseObject(ptr, ptr) nounwind
declare ptr @PyDataMem_SetHandler(ptr) nounwind

; A PyDataMem_Handler: its name in 127 bytes, the version, a context, and the four functions.
@handler = internal constant { [7 x i8], [120 x i8], i8, ptr, ptr, ptr, ptr, ptr } {
  [7 x i8] c"sdfgjit", [120 x i8] zeroinitializer, i8 1, ptr null,
  ptr @handler_malloc, ptr @handler_calloc, ptr @handler_realloc, ptr @handler_free
}
@capsule_name = private constant [12 x i8] c"mem_handler\00"

; The buffer that the handler hands out next, in place of a new one. Guarded by the GIL.
@offered = internal global ptr null

@capsule = internal global ptr null

define void @sdfgjit_prepare_arrays() nounwind {
  %capsule = call ptr @PyCapsule_New(ptr @handler, ptr @capsule_name, ptr null)
  store ptr %capsule, ptr @capsule
  ret void
}

; An array that owns `buffer`. NumPy owns only what it got from a handler, so ours is installed for one allocation
; and answers with the buffer. The caller's reference is consumed even on failure.
define ptr @sdfgjit_adopt(ptr %buffer, ptr %dtype, i32 %rank, ptr %shape, ptr %strides) nounwind {
entry:
  %capsule = load ptr, ptr @capsule
  %previous = call ptr @PyDataMem_SetHandler(ptr %capsule)
  %failed = icmp eq ptr %previous, null
  br i1 %failed, label %give_up, label %create

create:  ; No Python code, and so no other thread, runs while the offer stands.
  store ptr %buffer, ptr @offered
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr @PyArray_NewFromDescr(
    ptr @PyArray_Type, ptr %dtype, i32 %rank, ptr %shape, ptr %strides, ptr null, i32 0, ptr null)
  %declined = load ptr, ptr @offered
  store ptr null, ptr @offered
  call void @sdfgjit_release(ptr %declined)
  call void @restore_handler(ptr %previous)
  ret ptr %array

give_up:
  call void @sdfgjit_release(ptr %buffer)
  ret ptr null
}

; An array over memory that `base` keeps alive.
define ptr @sdfgjit_view(ptr %base, ptr %data, ptr %dtype, i32 %rank, ptr %shape, ptr %strides, i32 %flags) nounwind {
entry:
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr @PyArray_NewFromDescr(
    ptr @PyArray_Type, ptr %dtype, i32 %rank, ptr %shape, ptr %strides, ptr %data, i32 %flags, ptr null)
  %missing = icmp eq ptr %array, null
  br i1 %missing, label %failed, label %attach

attach:
  call void @Py_IncRef(ptr %base)
  %status = call i32 @PyArray_SetBaseObject(ptr %array, ptr %base)
  %attached = icmp eq i32 %status, 0
  br i1 %attached, label %done, label %failed

done:
  ret ptr %array

failed:
  call void @Py_DecRef(ptr %array)
  ret ptr null
}

; Reinstall a handler and drop the reference to it, leaving a pending exception as it is.
define internal void @restore_handler(ptr %previous) nounwind {
  %type.slot = alloca ptr
  %value.slot = alloca ptr
  %traceback.slot = alloca ptr
  call void @PyErr_Fetch(ptr %type.slot, ptr %value.slot, ptr %traceback.slot)
  %ours = call ptr @PyDataMem_SetHandler(ptr %previous)
  call void @Py_DecRef(ptr %ours)
  call void @Py_DecRef(ptr %previous)
  %type = load ptr, ptr %type.slot
  %value = load ptr, ptr %value.slot
  %traceback = load ptr, ptr %traceback.slot
  call void @PyErr_Restore(ptr %type, ptr %value, ptr %traceback)
  ret void
}

; ---- The handler. An array keeps it for life, and calls it again to resize, unpickle and free. ----

define internal ptr @handler_malloc(ptr %context, i64 %bytes) nounwind {
entry:
  %offered = load ptr, ptr @offered
  %no_offer = icmp eq ptr %offered, null
  br i1 %no_offer, label %allocate, label %accept

accept:
  store ptr null, ptr @offered
  ret ptr %offered

allocate:
  %buffer = call ptr @sdfgjit_allocate(ptr null, i64 %bytes)
  ret ptr %buffer
}

; NumPy has checked the product for overflow. An offered buffer keeps its content.
define internal ptr @handler_calloc(ptr %context, i64 %count, i64 %item_bytes) nounwind {
entry:
  %bytes = mul i64 %count, %item_bytes
  %offered = load ptr, ptr @offered
  %buffer = call ptr @handler_malloc(ptr %context, i64 %bytes)
  %is_new = icmp ne ptr %buffer, %offered
  br i1 %is_new, label %clear, label %done

clear:
  call ptr @memset(ptr %buffer, i32 0, i64 %bytes)
  br label %done

done:
  ret ptr %buffer
}

; Always moves, because compiled code may hold another reference to the old buffer.
define internal ptr @handler_realloc(ptr %context, ptr %old, i64 %bytes) nounwind {
entry:
  %new = call ptr @sdfgjit_allocate(ptr null, i64 %bytes)
  %has_new = icmp ne ptr %new, null
  %has_old = icmp ne ptr %old, null
  %has_both = and i1 %has_new, %has_old
  br i1 %has_both, label %move, label %done

move:
  %old_bytes = call i64 @sdfgjit_buffer_size(ptr %old)
  %kept = call i64 @llvm.smin.i64(i64 %old_bytes, i64 %bytes)
  call ptr @memcpy(ptr %new, ptr %old, i64 %kept)
  call void @sdfgjit_release(ptr %old)
  br label %done

done:
  ret ptr %new
}

define internal void @handler_free(ptr %context, ptr %buffer, i64 %bytes) nounwind {
  call void @sdfgjit_release(ptr %buffer)
  ret void
}
