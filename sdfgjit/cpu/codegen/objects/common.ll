; The routines that shortcuts are made of. A module gets those that it uses. `ir.objects.layout` checks the offsets.
;
; Accesses to objects are volatile, since calls that LLVM takes to leave memory alone may run any Python code.

declare void @Py_DecRef(ptr)
declare ptr @PyList_New(i64)
declare ptr @PyTuple_New(i64)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyInterpreterState_Get()
declare ptr @_PyInterpreterState_GetEvalFrameFunc(ptr)
declare void @_PyInterpreterState_SetEvalFrameFunc(ptr, ptr)
declare void @sdfgjit_fetch_exception(ptr)
@sdfgjit_tripwire = external global i8
@PyList_Type = external global i8
@PyTuple_Type = external global i8
@PyEnum_Type = external global i8
@PyZip_Type = external global i8
@PySeqIter_Type = external global i8
@PyType_Type = external global i8
@PyFunction_Type = external global i8
@PyFloat_Type = external global i8
@PyLong_Type = external global i8

define internal ptr @py.pointer(ptr %object, i64 %offset) alwaysinline {
  %field = getelementptr i8, ptr %object, i64 %offset
  %pointer = load volatile ptr, ptr %field
  ret ptr %pointer
}

define internal i64 @py.integer(ptr %object, i64 %offset) alwaysinline {
  %field = getelementptr i8, ptr %object, i64 %offset
  %integer = load volatile i64, ptr %field
  ret i64 %integer
}

define internal i1 @py.is_a(ptr %object, ptr %class) alwaysinline {
  %own = call ptr @py.pointer(ptr %object, i64 8)
  %is = icmp eq ptr %own, %class
  ret i1 %is
}

define internal i1 @py.is_immortal(i64 %count) alwaysinline {
  %low = trunc i64 %count to i32
  %is = icmp slt i32 %low, 0
  ret i1 %is
}

define internal void @py.retain(ptr %object) alwaysinline {
  %count = load volatile i64, ptr %object
  %is_immortal = call i1 @py.is_immortal(i64 %count)
  br i1 %is_immortal, label %done, label %add
add:
  %more = add i64 %count, 1
  store volatile i64 %more, ptr %object
  br label %done
done:
  ret void
}

; Drops a reference, unless it is null.
define internal void @py.release(ptr %object) alwaysinline {
  %is_null = icmp eq ptr %object, null
  br i1 %is_null, label %done, label %inspect
inspect:
  %count = load volatile i64, ptr %object
  %low = trunc i64 %count to i32
  %is_shared = icmp sgt i32 %low, 1
  br i1 %is_shared, label %subtract, label %ask
subtract:
  %fewer = sub i64 %count, 1
  store volatile i64 %fewer, ptr %object
  br label %done
ask:
  call void @Py_DecRef(ptr %object)
  br label %done
done:
  ret void
}

; Whether dropping one reference to the object can run no code.
define internal i1 @py.dies_quietly(ptr %object) alwaysinline {
  %count = load volatile i64, ptr %object
  %low = trunc i64 %count to i32
  %is_shared = icmp ne i32 %low, 1
  %is_float = call i1 @py.is_a(ptr %object, ptr @PyFloat_Type)
  %is_int = call i1 @py.is_a(ptr %object, ptr @PyLong_Type)
  %is_number = or i1 %is_float, %is_int
  %quiet = or i1 %is_shared, %is_number
  ret i1 %quiet
}

; The value of an `int`, and whether it fits.
define internal { i64, i1 } @py.int_value(ptr %object) alwaysinline {
  %sign = call i64 @py.short_sign(ptr %object)
  %shifted = add i64 %sign, 1
  %is_short = icmp ult i64 %shifted, 3
  br i1 %is_short, label %short, label %long, !prof !{!"branch_weights", i32 100, i32 1}
short:
  %digit.field = getelementptr i8, ptr %object, i64 24
  %digit = load volatile i32, ptr %digit.field
  %magnitude = zext i32 %digit to i64
  %value = mul i64 %magnitude, %sign
  %result = insertvalue { i64, i1 } { i64 0, i1 true }, i64 %value, 0
  ret { i64, i1 } %result
long:
  %found = call { i64, i1 } @py.long_value(ptr %object)
  ret { i64, i1 } %found
}

; The sign of an `int` that has at most one digit, and for any other a number outside -1 to 1.
define internal i64 @py.short_sign(ptr %object) alwaysinline {
  %tag = call i64 @py.integer(ptr %object, i64 16)
  %code = and i64 %tag, 3
  %sign = sub i64 1, %code
  %is_short = icmp ult i64 %tag, 16
  %result = select i1 %is_short, i64 %sign, i64 2
  ret i64 %result
}

define internal { i64, i1 } @py.long_value(ptr %object) noinline {
  %overflow.slot = alloca i32
  %value = call i64 @PyLong_AsLongLongAndOverflow(ptr %object, ptr %overflow.slot)
  %overflow = load i32, ptr %overflow.slot
  %fits = icmp eq i32 %overflow, 0
  %half = insertvalue { i64, i1 } poison, i64 %value, 0
  %result = insertvalue { i64, i1 } %half, i1 %fits, 1
  ret { i64, i1 } %result
}

; The members of a list or a tuple.
define internal ptr @py.members(ptr %sequence) alwaysinline {
  %is_list = call i1 @py.is_a(ptr %sequence, ptr @PyList_Type)
  br i1 %is_list, label %list, label %tuple
list:
  %apart = call ptr @py.pointer(ptr %sequence, i64 24)
  ret ptr %apart
tuple:
  %within = getelementptr i8, ptr %sequence, i64 $TUPLE_ITEMS
  ret ptr %within
}

; Whether the object is a member of the tuple.
define internal i1 @py.is_among(ptr %object, ptr %tuple) alwaysinline {
entry:
  %size.field = getelementptr i8, ptr %tuple, i64 16
  %size = load i64, ptr %size.field
  %members = getelementptr i8, ptr %tuple, i64 $TUPLE_ITEMS
  br label %test
test:
  %position = phi i64 [ 0, %entry ], [ %next, %step ]
  %more = icmp slt i64 %position, %size
  br i1 %more, label %step, label %done
step:
  %place = getelementptr ptr, ptr %members, i64 %position
  %member = load volatile ptr, ptr %place
  %next = add i64 %position, 1
  %is_same = icmp eq ptr %member, %object
  br i1 %is_same, label %done, label %test
done:
  ret i1 %more
}

; Whether asking the iterator for an item only reads containers. `classes` are those that always do.
define internal i1 @py.only_reads(ptr %iterator, ptr %classes, ptr %array_class) noinline {
entry:
  %class = call ptr @py.pointer(ptr %iterator, i64 8)
  %counts = icmp eq ptr %class, @PyEnum_Type
  br i1 %counts, label %enumerate, label %not_enumerate
enumerate:
  %counted = call ptr @py.pointer(ptr %iterator, i64 24)
  %counted_reads = call i1 @py.only_reads(ptr %counted, ptr %classes, ptr %array_class)
  ret i1 %counted_reads
not_enumerate:
  %zips = icmp eq ptr %class, @PyZip_Type
  br i1 %zips, label %zip, label %not_zip
zip:
  %inner = call ptr @py.pointer(ptr %iterator, i64 24)
  %size = call i64 @py.integer(ptr %inner, i64 16)
  %members = getelementptr i8, ptr %inner, i64 $TUPLE_ITEMS
  br label %test
test:
  %position = phi i64 [ 0, %zip ], [ %next, %step ]
  %is_through = icmp eq i64 %position, %size
  br i1 %is_through, label %zipped, label %step
step:
  %place = getelementptr ptr, ptr %members, i64 %position
  %member = load ptr, ptr %place
  %next = add i64 %position, 1
  %member_reads = call i1 @py.only_reads(ptr %member, ptr %classes, ptr %array_class)
  br i1 %member_reads, label %test, label %zipped
zipped:
  ret i1 %is_through
not_zip:
  %indexes = icmp eq ptr %class, @PySeqIter_Type
  br i1 %indexes, label %indexing, label %other
indexing:
  %sequence = call ptr @py.pointer(ptr %iterator, i64 24)
  %has_ended = icmp eq ptr %sequence, null
  br i1 %has_ended, label %other, label %array
array:
  %is_array = call i1 @py.is_a(ptr %sequence, ptr %array_class)
  ret i1 %is_array
other:
  %is_listed = call i1 @py.is_among(ptr %class, ptr %classes)
  ret i1 %is_listed
}

; Whether a `defaultdict` makes its missing values by a class or a Python function, and not by something's C method.
define internal i1 @py.has_plain_factory(ptr %mapping) alwaysinline {
  %factory = call ptr @py.pointer(ptr %mapping, i64 $FACTORY)
  %is_null = icmp eq ptr %factory, null
  %callable = select i1 %is_null, ptr @PyType_Type, ptr %factory
  %is_class = call i1 @py.is_a(ptr %callable, ptr @PyType_Type)
  %is_function = call i1 @py.is_a(ptr %callable, ptr @PyFunction_Type)
  %is_plain = or i1 %is_class, %is_function
  ret i1 %is_plain
}

; The `ClassRecord` for the object's class in a table, or null.
define internal ptr @py.record(ptr %object, ptr %table) alwaysinline {
  %class = call ptr @py.pointer(ptr %object, i64 8)
  %tag.field = getelementptr i8, ptr %class, i64 384
  %tag.32 = load volatile i32, ptr %tag.field
  %tag = zext i32 %tag.32 to i64
  %position = urem i64 %tag, $CLASS_RECORDS
  %record = getelementptr inbounds [4 x i64], ptr %table, i64 %position
  %version = load volatile i64, ptr %record
  %is_current = icmp eq i64 %version, %tag
  %result = select i1 %is_current, ptr %record, ptr null
  ret ptr %result
}

; The address of the attribute that a record is about, or null if only Python can find it.
define internal ptr @py.attribute(ptr %object, ptr %record) alwaysinline {
entry:
  %offset = call i64 @py.integer(ptr %record, i64 16)
  %is_known = icmp sge i64 %offset, 0
  br i1 %is_known, label %known, label %unknown
known:
  %keys = call ptr @py.pointer(ptr %record, i64 8)
  %is_slot = icmp eq ptr %keys, null
  br i1 %is_slot, label %found, label %shared
shared:
  %values = call ptr @py.values(ptr %object, ptr %keys)
  %has_values = icmp ne ptr %values, null
  br i1 %has_values, label %found, label %unknown
found:
  %base = phi ptr [ %object, %known ], [ %values, %shared ]
  %place = getelementptr inbounds i8, ptr %base, i64 %offset
  ret ptr %place
unknown:
  ret ptr null
}

; The row of values of an instance whose attributes have the shared names `keys`, or null.
define internal ptr @py.values(ptr %object, ptr %keys) alwaysinline {
  %flag.field = getelementptr i8, ptr %object, i64 19
  %flag = load volatile i8, ptr %flag.field
  %are_inline = icmp ne i8 %flag, 0
  %inline = getelementptr i8, ptr %object, i64 24
  %values = select i1 %are_inline, ptr %inline, ptr null
  ret ptr %values
}

; Likewise for an instance that has been given this dict.
define internal ptr @py.values_in_dict(ptr %dict, ptr %keys) alwaysinline {
  %is_null = icmp eq ptr %dict, null
  br i1 %is_null, label %none, label %inspect
inspect:
  %own_keys = call ptr @py.pointer(ptr %dict, i64 32)
  %own_values = call ptr @py.pointer(ptr %dict, i64 40)
  %is_shared = icmp eq ptr %own_keys, %keys
  %values = select i1 %is_shared, ptr %own_values, ptr null
  ret ptr %values
none:
  ret ptr null
}

; Whether an instance has only attributes whose names were known when its class got a record in the table.
define internal i1 @py.has_known_names(ptr %object, ptr %table) alwaysinline {
  %record = call ptr @py.record(ptr %object, ptr %table)
  %is_known = icmp ne ptr %record, null
  br i1 %is_known, label %inspect, label %unknown
inspect:
  %keys = call ptr @py.pointer(ptr %record, i64 8)
  %values = call ptr @py.values(ptr %object, ptr %keys)
  %has_values = icmp ne ptr %values, null
  %then = call i64 @py.integer(ptr %record, i64 16)
  %now = call i64 @py.integer(ptr %keys, i64 24)
  %are_same = icmp eq i64 %then, %now
  %result = and i1 %has_values, %are_same
  ret i1 %result
unknown:
  ret i1 false
}

; Whether an array has this dtype and rank, and these of the flags for C order, alignment and being writeable.
define internal i1 @py.is_array_of(ptr %array, ptr %dtype, i32 %rank, i32 %flags) alwaysinline {
  %own_dtype = call ptr @py.pointer(ptr %array, i64 56)
  %rank.field = getelementptr i8, ptr %array, i64 24
  %own_rank = load volatile i32, ptr %rank.field
  %flags.field = getelementptr i8, ptr %array, i64 64
  %all_flags = load volatile i32, ptr %flags.field
  %own_flags = and i32 %all_flags, u0x501
  %same_dtype = icmp eq ptr %own_dtype, %dtype
  %same_rank = icmp eq i32 %own_rank, %rank
  %same_flags = icmp eq i32 %own_flags, %flags
  %alike = and i1 %same_dtype, %same_rank
  %result = and i1 %alike, %same_flags
  ret i1 %result
}

; Calls a C function, and notes in `tripped` whether that runs Python code. `before(*witness)` is called ahead of any.
; A tripwire is the record of such a call. 0: the interpreter, 1: its own function for frames, 2: before, 3: witness.
define internal ptr @py.call_watching(ptr %function, ptr %arguments, i64 %count, ptr %before, ptr %witness, ptr %tripped) noinline {
entry:
  %tripwire = alloca [4 x ptr]
  %interpreter = call ptr @PyInterpreterState_Get()
  %usual = call ptr @_PyInterpreterState_GetEvalFrameFunc(ptr %interpreter)
  %with_interpreter = insertvalue [4 x ptr] poison, ptr %interpreter, 0
  %with_usual = insertvalue [4 x ptr] %with_interpreter, ptr %usual, 1
  %with_before = insertvalue [4 x ptr] %with_usual, ptr %before, 2
  %record = insertvalue [4 x ptr] %with_before, ptr %witness, 3
  store [4 x ptr] %record, ptr %tripwire
  store ptr %tripwire, ptr @sdfgjit_tripwire
  call void @_PyInterpreterState_SetEvalFrameFunc(ptr %interpreter, ptr @py.trip)
  %result = call ptr @PyObject_Vectorcall(ptr %function, ptr %arguments, i64 %count, ptr null)
  %present = load ptr, ptr @sdfgjit_tripwire
  %has_tripped = icmp ne ptr %present, %tripwire
  store i1 %has_tripped, ptr %tripped
  br i1 %has_tripped, label %done, label %remove
remove:
  store ptr null, ptr @sdfgjit_tripwire
  call void @_PyInterpreterState_SetEvalFrameFunc(ptr %interpreter, ptr %usual)
  br label %done
done:
  ret ptr %result
}

; The interpreter's function for frames while a tripwire is set. It removes that, and runs the frame as usual.
define internal ptr @py.trip(ptr %thread, ptr %frame, i32 %throws) noinline {
  %tripwire = load ptr, ptr @sdfgjit_tripwire
  %record = load [4 x ptr], ptr %tripwire
  %interpreter = extractvalue [4 x ptr] %record, 0
  %usual = extractvalue [4 x ptr] %record, 1
  %before = extractvalue [4 x ptr] %record, 2
  %witness = extractvalue [4 x ptr] %record, 3
  store ptr null, ptr @sdfgjit_tripwire
  call void @_PyInterpreterState_SetEvalFrameFunc(ptr %interpreter, ptr %usual)
  %is_throwing = icmp ne i32 %throws, 0
  br i1 %is_throwing, label %run, label %announce
announce:  ; If this raises, as for Ctrl-C, the frame does.
  %answer = call ptr @PyObject_Vectorcall(ptr %before, ptr %witness, i64 3, ptr null)
  call void @Py_DecRef(ptr %answer)
  %has_raised = icmp eq ptr %answer, null
  %raises = zext i1 %has_raised to i32
  br label %run
run:
  %flag = phi i32 [ %throws, %0 ], [ %raises, %announce ]
  %result = call ptr %usual(ptr %thread, ptr %frame, i32 %flag)
  ret ptr %result
}

; A callback's outcome: a list of the result, or for null a tuple of the exception that is set. It is null without memory.
define internal ptr @py.outcome(ptr %result) noinline cold {
entry:
  %error.slot = alloca ptr
  %has_raised = icmp eq ptr %result, null
  br i1 %has_raised, label %raised, label %returned
raised:
  call void @sdfgjit_fetch_exception(ptr %error.slot)
  %error = load ptr, ptr %error.slot
  %tuple = call ptr @PyTuple_New(i64 1)
  br label %check
returned:
  call void @py.retain(ptr %result)
  %list = call ptr @PyList_New(i64 1)
  br label %check
check:
  %outcome = phi ptr [ %tuple, %raised ], [ %list, %returned ]
  %member = phi ptr [ %error, %raised ], [ %result, %returned ]
  %is_made = icmp ne ptr %outcome, null
  br i1 %is_made, label %fill, label %done
fill:
  %members = call ptr @py.members(ptr %outcome)
  store ptr %member, ptr %members
  br label %done
done:
  ret ptr %outcome
}
