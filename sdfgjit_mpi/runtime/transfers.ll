; Moves rows of an array between the ranks. Every rank has the array at full size, so a row keeps its address.

declare i32 @MPI_Comm_rank($handle, ptr)
declare i32 @MPI_Comm_size($handle, ptr)
declare i32 @MPI_Isend(ptr, i32, $handle, i32, i32, $handle, ptr)
declare i32 @MPI_Irecv(ptr, i32, $handle, i32, i32, $handle, ptr)
declare i32 @MPI_Waitall(i32, ptr, ptr)
declare i32 @MPI_Type_contiguous(i32, $handle, ptr)
declare i32 @MPI_Type_create_struct(i32, ptr, ptr, ptr, ptr)
declare i32 @MPI_Type_commit(ptr)
declare i32 @MPI_Type_free(ptr)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)

@bytes_sent = global i64 0
@in_flight = global i64 0

; As in passes/spans.py: extent, shift, start, stop, scale, low, high.
%Span = type [7 x i64]
; The number of requests, then the requests.
%Pending = type {i64, [0 x $handle]}

; The first iteration of a rank.
define internal i64 @first(%Span %span, i64 %rank, i64 %size) nounwind {
  %extent = extractvalue %Span %span, 0
  %shift = extractvalue %Span %span, 1
  %start = extractvalue %Span %span, 2
  %stop = extractvalue %Span %span, 3
  %scaled = mul i64 %extent, %rank
  %row = sdiv i64 %scaled, %size
  %shifted = sub i64 %row, %shift
  %is_beyond = icmp eq i64 %rank, %size
  %limited = call i64 @llvm.smin.i64(i64 %shifted, i64 %stop)
  %upper = select i1 %is_beyond, i64 %stop, i64 %limited
  %clamped = call i64 @llvm.smax.i64(i64 %upper, i64 %start)
  %is_first = icmp eq i64 %rank, 0
  %first = select i1 %is_first, i64 %start, i64 %clamped
  ret i64 %first
}

; The first row of a rank's span, and the one after its last.
define internal [2 x i64] @rows(%Span %span, i64 %rank, i64 %size) nounwind {
  %scale = extractvalue %Span %span, 4
  %low = extractvalue %Span %span, 5
  %high = extractvalue %Span %span, 6
  %next = add i64 %rank, 1
  %first = call i64 @first(%Span %span, i64 %rank, i64 %size)
  %stop = call i64 @first(%Span %span, i64 %next, i64 %size)
  %last = sub i64 %stop, 1
  %lowest = mul i64 %first, %scale
  %highest = mul i64 %last, %scale
  %from = add i64 %lowest, %low
  %reach = add i64 %highest, %high
  %has_work = icmp slt i64 %first, %stop
  %is_for_all = icmp eq i64 %scale, 0
  %is_needed = or i1 %has_work, %is_for_all
  %to = select i1 %is_needed, i64 %reach, i64 %from
  %half = insertvalue [2 x i64] undef, i64 %from, 0
  %rows = insertvalue [2 x i64] %half, i64 %to, 1
  ret [2 x i64] %rows
}

; Whether a peer's rows, and so those of the ranks after it, lie past these. An empty range says nothing of its end.
define internal i1 @is_beyond([2 x i64] %peers, [2 x i64] %own, i1 %is_rising) nounwind {
  %from = extractvalue [2 x i64] %peers, 0
  %to = extractvalue [2 x i64] %peers, 1
  %own_from = extractvalue [2 x i64] %own, 0
  %own_to = extractvalue [2 x i64] %own, 1
  %is_above = icmp sge i64 %from, %own_to
  %has_rows = icmp slt i64 %from, %to
  %ends_before = icmp sle i64 %to, %own_from
  %is_below = and i1 %has_rows, %ends_before
  %is_beyond = select i1 %is_rising, i1 %is_above, i1 %is_below
  ret i1 %is_beyond
}

; A committed datatype of any number of bytes, also stored at `result`: whole pieces, and then the rest.
define internal $handle @type_of_length(i64 %bytes, ptr %result) nounwind {
  %counts = alloca [2 x i32]
  %offsets = alloca [2 x i64]
  %types = alloca [2 x $handle]
  %pieces = udiv i64 %bytes, $longest
  %rest = urem i64 %bytes, $longest
  %pieces32 = trunc i64 %pieces to i32
  %rest32 = trunc i64 %rest to i32
  %first_count = insertvalue [2 x i32] undef, i32 %pieces32, 0
  %both_counts = insertvalue [2 x i32] %first_count, i32 %rest32, 1
  store [2 x i32] %both_counts, ptr %counts
  %rest_offset = sub i64 %bytes, %rest
  %both_offsets = insertvalue [2 x i64] zeroinitializer, i64 %rest_offset, 1
  store [2 x i64] %both_offsets, ptr %offsets
  %byte = call $handle @handle(i64 $byte)
  %rest_type = getelementptr $handle, ptr %types, i64 1
  store $handle %byte, ptr %rest_type
  call i32 @MPI_Type_contiguous(i32 $longest, $handle %byte, ptr %types)
  call i32 @MPI_Type_create_struct(i32 2, ptr %counts, ptr %offsets, ptr %types, ptr %result)
  call i32 @MPI_Type_free(ptr %types)
  call i32 @MPI_Type_commit(ptr %result)
  %type = load $handle, ptr %result
  ret $handle %type
}

; Starts to send or receive the rows that two ranges have in common.
define internal i32 @post(ptr %routine, ptr %array, i64 %row_bytes, [2 x i64] %one, [2 x i64] %other, i64 %peer,
                          ptr %pending) nounwind {
entry:
  %long_type = alloca $handle
  %one_from = extractvalue [2 x i64] %one, 0
  %one_to = extractvalue [2 x i64] %one, 1
  %other_from = extractvalue [2 x i64] %other, 0
  %other_to = extractvalue [2 x i64] %other, 1
  %from = call i64 @llvm.smax.i64(i64 %one_from, i64 %other_from)
  %to = call i64 @llvm.smin.i64(i64 %one_to, i64 %other_to)
  %rows = sub i64 %to, %from
  %bytes = mul i64 %rows, %row_bytes
  %has_no_rows = icmp sle i64 %bytes, 0
  %is_unbound = icmp eq ptr %array, null  ; A variable that is an array only on another path.
  %is_empty = or i1 %has_no_rows, %is_unbound
  br i1 %is_empty, label %nothing, label %something

nothing:
  ret i32 0

something:
  %is_sent = icmp eq ptr %routine, @MPI_Isend
  %counted = select i1 %is_sent, i64 %bytes, i64 0
  %before = load i64, ptr @bytes_sent
  %after = add i64 %before, %counted
  store i64 %after, ptr @bytes_sent
  %position = load i64, ptr %pending
  %request = getelementptr %Pending, ptr %pending, i64 0, i32 1, i64 %position
  %following = add i64 %position, 1
  store i64 %following, ptr %pending
  store i64 %following, ptr @in_flight
  %offset = mul i64 %from, %row_bytes
  %buffer = getelementptr i8, ptr %array, i64 %offset
  %world = call $handle @handle(i64 $world)
  %byte = call $handle @handle(i64 $byte)
  %rank = trunc i64 %peer to i32
  %is_short = icmp sle i64 %bytes, $longest
  br i1 %is_short, label %in_bytes, label %long

in_bytes:
  %count = trunc i64 %bytes to i32
  %code = call i32 %routine(ptr %buffer, i32 %count, $handle %byte, i32 %rank, i32 0, $handle %world, ptr %request)
  ret i32 %code

long:
  %type = call $handle @type_of_length(i64 %bytes, ptr %long_type)
  %result = call i32 %routine(ptr %buffer, i32 1, $handle %type, i32 %rank, i32 0, $handle %world, ptr %request)
  call i32 @MPI_Type_free(ptr %long_type)
  ret i32 %result
}

; Words: pending requests, array, bytes of a row, the span that each rank has, the span that each needs; error code.
define void @call.start_transfer(ptr %words) nounwind {
entry:
  %answer = alloca i32
  %given = load {ptr, ptr, i64, %Span, %Span}, ptr %words
  %pending = extractvalue {ptr, ptr, i64, %Span, %Span} %given, 0
  %array = extractvalue {ptr, ptr, i64, %Span, %Span} %given, 1
  %row_bytes = extractvalue {ptr, ptr, i64, %Span, %Span} %given, 2
  %had = extractvalue {ptr, ptr, i64, %Span, %Span} %given, 3
  %needed = extractvalue {ptr, ptr, i64, %Span, %Span} %given, 4
  %world = call $handle @handle(i64 $world)
  call i32 @MPI_Comm_rank($handle %world, ptr %answer)
  %rank32 = load i32, ptr %answer
  call i32 @MPI_Comm_size($handle %world, ptr %answer)
  %size32 = load i32, ptr %answer
  %rank = sext i32 %rank32 to i64
  %size = sext i32 %size32 to i64
  %i_have = call [2 x i64] @rows(%Span %had, i64 %rank, i64 %size)
  %i_need = call [2 x i64] @rows(%Span %needed, i64 %rank, i64 %size)
  %above = add i64 %rank, 1
  %below = sub i64 %rank, 1
  br label %next

; The ranks above, then those below, in each direction only as far as rows can be in common.
next:
  %peer = phi i64 [%above, %entry], [%further, %exchange], [%below, %turn]
  %step = phi i64 [1, %entry], [%step, %exchange], [-1, %turn]
  %code = phi i32 [0, %entry], [%outcome, %exchange], [%code, %turn]
  %is_rising = icmp eq i64 %step, 1
  %has_more = icmp ult i64 %peer, %size
  %is_fine = icmp eq i32 %code, 0
  %goes_on = and i1 %has_more, %is_fine
  br i1 %goes_on, label %exchange, label %turn

turn:
  br i1 %is_rising, label %next, label %done

exchange:
  %it_has = call [2 x i64] @rows(%Span %had, i64 %peer, i64 %size)
  %it_needs = call [2 x i64] @rows(%Span %needed, i64 %peer, i64 %size)
  %sent = call i32 @post(ptr @MPI_Isend, ptr %array, i64 %row_bytes, [2 x i64] %i_have, [2 x i64] %it_needs, i64 %peer, ptr %pending)
  %got = call i32 @post(ptr @MPI_Irecv, ptr %array, i64 %row_bytes, [2 x i64] %it_has, [2 x i64] %i_need, i64 %peer, ptr %pending)
  %was_sent = icmp eq i32 %sent, 0
  %outcome = select i1 %was_sent, i32 %got, i32 %sent
  %needs_beyond = call i1 @is_beyond([2 x i64] %it_needs, [2 x i64] %i_have, i1 %is_rising)
  %has_beyond = call i1 @is_beyond([2 x i64] %it_has, [2 x i64] %i_need, i1 %is_rising)
  %is_last = and i1 %needs_beyond, %has_beyond
  %neighbour = add i64 %peer, %step
  %further = select i1 %is_last, i64 %size, i64 %neighbour
  br label %next

done:
  %wide = sext i32 %code to i64
  %result = getelementptr i64, ptr %words, i64 17
  store i64 %wide, ptr %result
  ret void
}

; Words: pending requests; error code.
define void @call.finish_transfers(ptr %words) nounwind {
  %pending = load ptr, ptr %words
  %count = load i64, ptr %pending
  store i64 0, ptr %pending
  %count32 = trunc i64 %count to i32
  %requests = getelementptr %Pending, ptr %pending, i64 0, i32 1
  %statuses = alloca [$status_bytes x i8], i64 %count, align 8
  %code = call i32 @MPI_Waitall(i32 %count32, ptr %requests, ptr %statuses)
  store i64 0, ptr @in_flight
  %wide = sext i32 %code to i64
  %result = getelementptr i64, ptr %words, i64 1
  store i64 %wide, ptr %result
  ret void
}
