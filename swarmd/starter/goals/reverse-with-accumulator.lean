-- Pushing the items of a list onto a stack leaves them on top of it in reverse order.

def pushAll : List Nat → List Nat → List Nat
  | [], stack => stack
  | x :: xs, stack => pushAll xs (x :: stack)

theorem reverse_with_accumulator (xs stack : List Nat) : pushAll xs stack = xs.reverse ++ stack := by
  sorry
