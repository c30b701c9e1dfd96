-- Six times the sum of the first n squares is n (n + 1) (2n + 1).

def sumSquares : Nat → Nat
  | 0 => 0
  | n + 1 => sumSquares n + (n + 1) ^ 2

theorem sum_of_squares (n : Nat) : 6 * sumSquares n = n * (n + 1) * (2 * n + 1) := by
  induction n <;> grind [sumSquares]
