; Python objects in compiled code. Everything here but @count_object and @drop_object needs the GIL.
;
; A buffer may keep one object alive for as long as compiled code refers to the buffer. Either the buffer is a mere
; holder, of size -1, or it was lent to Python, and the object is the one array that owns its memory. That array's
; reference is not counted until compiled code lets go, so Python's threads never touch a count that is in use.

declare i32 @PyGILState_Ensure() nounwind
declare void @PyGILState_Release(i32) nounwind
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr) nounwind
declare void @PyErr_NormalizeException(ptr, ptr, ptr) nounwind
declare i32 @PyException_SetTraceback(ptr, ptr) nounwind
@_Py_NoneStruct = external global i8

; The start of NumPy's array object, fixed by its ABI. 1: data, 2: rank, 3: shape, 4: strides, 6: dtype, 7: flags
%Array = type { [2 x ptr], ptr, i32, ptr, ptr, ptr, ptr, i32 }

; The call that is watching for Python code, if any; see codegen/objects/common.ll.
@sdfgjit_tripwire = global ptr null

; The owner for a new reference to an object: its address plus one. None needs none.
define ptr @sdfgjit_hold_object(ptr %object) nounwind {
entry:
  %is_none = icmp eq ptr %object, @_Py_NoneStruct
  br i1 %is_none, label %nothing, label %hold

hold:
  call void @Py_IncRef(ptr %object)
  %owner = getelementptr i8, ptr %object, i64 1
  ret ptr %owner

nothing:
  ret ptr null
}

; Applies Py_IncRef or Py_DecRef to the object of such an owner. It takes the GIL.
define internal void @count_object(ptr %owner, ptr %change) nounwind {
  %gil = call i32 @PyGILState_Ensure()
  %object = getelementptr i8, ptr %owner, i64 -1
  call void %change(ptr %object)
  call void @PyGILState_Release(i32 %gil)
  ret void
}

; A holder for an array. None needs none.
define ptr @sdfgjit_hold(ptr %object) nounwind {
entry:
  %is_none = icmp eq ptr %object, @_Py_NoneStruct
  br i1 %is_none, label %nothing, label %make

make:  ; Without memory for a holder the object is leaked, which is safe.
  call void @Py_IncRef(ptr %object)
  %holder = call ptr @sdfgjit_allocate(ptr null, i64 0)
  %missing = icmp eq ptr %holder, null
  br i1 %missing, label %nothing, label %fill

fill:
  %size.field = getelementptr %Header, ptr %holder, i64 -1, i32 3
  store i64 -1, ptr %size.field
  %object.field = getelementptr %Header, ptr %holder, i64 -1, i32 5
  store ptr %object, ptr %object.field
  ret ptr %holder

nothing:
  ret ptr null
}

; Compiled code has dropped its last reference to a buffer that has an object.
define internal void @drop_object(ptr %buffer) nounwind {
entry:
  %gil = call i32 @PyGILState_Ensure()
  %object.field = getelementptr %Header, ptr %buffer, i64 -1, i32 5
  %object = load ptr, ptr %object.field
  store ptr null, ptr %object.field
  %count.field = getelementptr %Header, ptr %buffer, i64 -1, i32 4
  store i64 1, ptr %count.field
  %size = call i64 @sdfgjit_buffer_size(ptr %buffer)
  %is_holder = icmp slt i64 %size, 0
  %unwanted = select i1 %is_holder, ptr %buffer, ptr null
  call void @sdfgjit_release(ptr %unwanted)
  call void @Py_DecRef(ptr %object)
  call void @PyGILState_Release(i32 %gil)
  ret void
}

; A new reference to an object, or to None for null.
define ptr @sdfgjit_box_object(ptr %object) nounwind {
  %missing = icmp eq ptr %object, null
  %result = select i1 %missing, ptr @_Py_NoneStruct, ptr %object
  call void @Py_IncRef(ptr %result)
  ret ptr %result
}

; An array for a window on the memory of `owner`, which is a buffer, null, or a tag for the array `argument`.
; It is the very array that has this window, if there is one. `extents` holds the shape, then the strides in bytes.
define ptr @sdfgjit_box_array(ptr %owner, ptr %argument, ptr %data, ptr %dtype, i64 %item_bytes, i32 %rank,
                              ptr %extents) nounwind {
entry:
  %flat = alloca [2 x i64]
  %strides = getelementptr i64, ptr %extents, i32 %rank
  %is_unbound = icmp eq ptr %owner, null
  br i1 %is_unbound, label %unbound, label %classify

unbound:  ; The variable holds something else on this path.
  %none = call ptr @sdfgjit_box_object(ptr null)
  ret ptr %none

classify:
  %is_tag = icmp ult ptr %owner, inttoptr (i64 65536 to ptr)
  br i1 %is_tag, label %compare, label %look_up

look_up:
  %object.field = getelementptr %Header, ptr %owner, i64 -1, i32 5
  %known = load ptr, ptr %object.field
  %is_first = icmp eq ptr %known, null
  br i1 %is_first, label %lend, label %compare

lend:
  %size = call i64 @sdfgjit_buffer_size(ptr %owner)
  %count = sdiv i64 %size, %item_bytes
  store i64 %count, ptr %flat
  %flat_strides = getelementptr i64, ptr %flat, i64 1
  store i64 %item_bytes, ptr %flat_strides
  %fills = call i1 @fills(i64 %size, i64 %item_bytes, i32 %rank, ptr %extents, ptr %strides)
  %at_start = icmp eq ptr %data, %owner
  %is_whole = and i1 %fills, %at_start
  %own_rank = select i1 %is_whole, i32 %rank, i32 1
  %own_shape = select i1 %is_whole, ptr %extents, ptr %flat
  %own_strides = select i1 %is_whole, ptr %strides, ptr %flat_strides
  call void @sdfgjit_retain(ptr %owner)
  %adopted = call ptr @sdfgjit_adopt(ptr %owner, ptr %dtype, i32 %own_rank, ptr %own_shape, ptr %own_strides)
  %failed = icmp eq ptr %adopted, null
  br i1 %failed, label %give_up, label %record

give_up:
  ret ptr null

record:
  call void @sdfgjit_release(ptr %owner)
  store ptr %adopted, ptr %object.field
  br label %compare

compare:
  %base = phi ptr [ %argument, %classify ], [ %known, %look_up ], [ %adopted, %record ]
  %is_same = call i1 @has_window(ptr %base, ptr %data, i32 %rank, ptr %extents, ptr %strides)
  br i1 %is_same, label %same, label %view

same:
  call void @Py_IncRef(ptr %base)
  ret ptr %base

view:
  %flags.field = getelementptr %Array, ptr %base, i64 0, i32 7
  %flags = load i32, ptr %flags.field
  %writeable = and i32 %flags, 1024
  %array = call ptr @sdfgjit_view(ptr %base, ptr %data, ptr %dtype, i32 %rank, ptr %extents, ptr %strides, i32 %writeable)
  ret ptr %array
}

; Likewise for a window in words: its owner, its address, its shape and its strides. A tag is a place in `arguments`.
define ptr @sdfgjit_box_window(ptr %window, ptr %arguments, ptr %dtype, i64 %item_bytes, i32 %rank) nounwind {
  %owner = load ptr, ptr %window
  %tag = ptrtoint ptr %owner to i64
  %is_tag = icmp ult i64 %tag, 65536
  %place = select i1 %is_tag, i64 %tag, i64 0
  %argument.slot = getelementptr ptr, ptr %arguments, i64 %place
  %argument = load ptr, ptr %argument.slot
  %data.slot = getelementptr ptr, ptr %window, i64 1
  %data = load ptr, ptr %data.slot
  %extents = getelementptr i64, ptr %window, i64 2
  %array = call ptr @sdfgjit_box_array(
    ptr %owner, ptr %argument, ptr %data, ptr %dtype, i64 %item_bytes, i32 %rank, ptr %extents)
  ret ptr %array
}

; Whether a window has as many elements as fit in `size` bytes, and reaches the last of them.
define internal i1 @fills(i64 %size, i64 %item_bytes, i32 %rank, ptr %shape, ptr %strides) nounwind {
entry:
  br label %test

test:
  %axis = phi i32 [ 0, %entry ], [ %next, %step ]
  %bytes = phi i64 [ %item_bytes, %entry ], [ %more_bytes, %step ]
  %reach = phi i64 [ %item_bytes, %entry ], [ %more_reach, %step ]
  %more = icmp slt i32 %axis, %rank
  br i1 %more, label %step, label %done

step:
  %extent.slot = getelementptr i64, ptr %shape, i32 %axis
  %extent = load i64, ptr %extent.slot
  %stride.slot = getelementptr i64, ptr %strides, i32 %axis
  %stride = load i64, ptr %stride.slot
  %more_bytes = mul i64 %bytes, %extent
  %last = sub i64 %extent, 1
  %span = mul i64 %last, %stride
  %more_reach = add i64 %reach, %span
  %next = add i32 %axis, 1
  br label %test

done:
  %as_many = icmp eq i64 %bytes, %size
  %as_far = icmp eq i64 %reach, %size
  %is_empty = icmp eq i64 %size, 0
  %spans = or i1 %as_far, %is_empty
  %fills = and i1 %as_many, %spans
  ret i1 %fills
}

; The stride of an axis that has no second element does not count.
define internal i1 @has_window(ptr %array, ptr %data, i32 %rank, ptr %shape, ptr %strides) nounwind {
entry:
  %own = load %Array, ptr %array
  %own_data = extractvalue %Array %own, 1
  %own_rank = extractvalue %Array %own, 2
  %own_shape = extractvalue %Array %own, 3
  %own_strides = extractvalue %Array %own, 4
  %same_data = icmp eq ptr %own_data, %data
  %same_rank = icmp eq i32 %own_rank, %rank
  %alike = and i1 %same_data, %same_rank
  br i1 %alike, label %test, label %differs

test:
  %axis = phi i32 [ 0, %entry ], [ %next, %step ]
  %same_strides = phi i1 [ true, %entry ], [ %still_same, %step ]
  %is_empty = phi i1 [ false, %entry ], [ %now_empty, %step ]
  %more = icmp slt i32 %axis, %rank
  br i1 %more, label %step, label %done

step:
  %extent.slot = getelementptr i64, ptr %shape, i32 %axis
  %extent = load i64, ptr %extent.slot
  %own_extent.slot = getelementptr i64, ptr %own_shape, i32 %axis
  %own_extent = load i64, ptr %own_extent.slot
  %stride.slot = getelementptr i64, ptr %strides, i32 %axis
  %stride = load i64, ptr %stride.slot
  %own_stride.slot = getelementptr i64, ptr %own_strides, i32 %axis
  %own_stride = load i64, ptr %own_stride.slot
  %same_stride = icmp eq i64 %stride, %own_stride
  %is_single = icmp eq i64 %extent, 1
  %fine = or i1 %same_stride, %is_single
  %still_same = and i1 %same_strides, %fine
  %has_none = icmp eq i64 %extent, 0
  %now_empty = or i1 %is_empty, %has_none
  %next = add i32 %axis, 1
  %same_extent = icmp eq i64 %extent, %own_extent
  br i1 %same_extent, label %test, label %differs

done:
  %same = or i1 %same_strides, %is_empty
  ret i1 %same

differs:
  ret i1 false
}

; Call a function and drop the references to its arguments. On failure, which a null argument stands for too,
; the result is null and `error` gets a reference to the exception.
define ptr @sdfgjit_call(ptr %function, ptr %arguments, i64 %count, ptr %error) nounwind {
entry:
  br label %test

test:
  %position = phi i64 [ 0, %entry ], [ %next, %inspect ]
  %more = icmp slt i64 %position, %count
  br i1 %more, label %inspect, label %call

inspect:
  %argument.slot = getelementptr ptr, ptr %arguments, i64 %position
  %argument = load ptr, ptr %argument.slot
  %next = add i64 %position, 1
  %missing = icmp eq ptr %argument, null
  br i1 %missing, label %fetch, label %test

call:
  %returned = call ptr @tallied_call(ptr %function, ptr %arguments, i64 %count)
  %failed = icmp eq ptr %returned, null
  br i1 %failed, label %fetch, label %clean

fetch:
  call void @sdfgjit_fetch_exception(ptr %error)
  br label %clean

clean:
  %result = phi ptr [ %returned, %call ], [ null, %fetch ], [ %result, %drop ]
  %left = phi i64 [ %count, %call ], [ %count, %fetch ], [ %fewer, %drop ]
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %drop, label %done

drop:
  %fewer = sub i64 %left, 1
  %used.slot = getelementptr ptr, ptr %arguments, i64 %fewer
  %used = load ptr, ptr %used.slot
  call void @Py_DecRef(ptr %used)
  br label %clean

done:
  ret ptr %result
}

; Moves the exception that is set, with its traceback, to `error`.
define void @sdfgjit_fetch_exception(ptr %error) nounwind {
  %type.slot = alloca ptr
  %traceback.slot = alloca ptr
  call void @PyErr_Fetch(ptr %type.slot, ptr %error, ptr %traceback.slot)
  call void @PyErr_NormalizeException(ptr %type.slot, ptr %error, ptr %traceback.slot)
  %type = load ptr, ptr %type.slot
  %exception = load ptr, ptr %error
  %traceback = load ptr, ptr %traceback.slot
  %attached = call ptr @sdfgjit_box_object(ptr %traceback)
  call i32 @PyException_SetTraceback(ptr %exception, ptr %attached)
  call void @Py_DecRef(ptr %attached)
  call void @Py_DecRef(ptr %traceback)
  call void @Py_DecRef(ptr %type)
  ret void
}
