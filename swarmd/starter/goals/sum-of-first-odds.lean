-- The first n odd numbers add up to n squared.

def sumOdds : Nat → Nat
  | 0 => 0
  | n + 1 => sumOdds n + (2 * n + 1)

theorem sum_of_first_odds (n : Nat) : sumOdds n = n * n := by
  sorry
