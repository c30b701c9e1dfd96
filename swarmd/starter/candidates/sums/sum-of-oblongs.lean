-- Three times 1·2 + 2·3 + … + n (n + 1) is n (n + 1) (n + 2).

def sumOblongs : Nat → Nat
  | 0 => 0
  | n + 1 => sumOblongs n + (n + 1) * (n + 2)

theorem sum_of_oblongs (n : Nat) : 3 * sumOblongs n = n * (n + 1) * (n + 2) := by
  sorry
