-- No item of a list exceeds the running maximum taken over the whole list.

def tallest : List Nat → Nat
  | [] => 0
  | x :: xs => max x (tallest xs)

theorem tallest_bounds_all (xs : List Nat) : ∀ x ∈ xs, x ≤ tallest xs := by
  induction xs <;> grind [tallest]
