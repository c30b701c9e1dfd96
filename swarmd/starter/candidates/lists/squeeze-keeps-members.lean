-- Collapsing each run of equal items to one item loses no value.

def squeeze : List Nat → List Nat
  | x :: y :: rest => if x = y then squeeze (y :: rest) else x :: squeeze (y :: rest)
  | short => short

theorem squeeze_keeps_members (a : Nat) (xs : List Nat) : a ∈ squeeze xs ↔ a ∈ xs := by
  fun_induction squeeze <;> grind
