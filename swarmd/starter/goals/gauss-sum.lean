-- Twice the sum of the numbers from 1 to n is n (n + 1).

def sumUpTo : Nat → Nat
  | 0 => 0
  | n + 1 => sumUpTo n + (n + 1)

theorem gauss_sum (n : Nat) : 2 * sumUpTo n = n * (n + 1) := by
  sorry
