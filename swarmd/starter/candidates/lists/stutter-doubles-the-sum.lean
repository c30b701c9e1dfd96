-- Repeating every item of a list doubles its sum.

def stutter : List Nat → List Nat
  | [] => []
  | x :: xs => x :: x :: stutter xs

theorem stutter_doubles_the_sum (xs : List Nat) : (stutter xs).sum = 2 * xs.sum := by
  sorry
