-- Multiplying 1 + r + … + r ^ (n - 1) by r - 1 gives r ^ n - 1.

def sumPowers (r : Int) : Nat → Int
  | 0 => 0
  | n + 1 => sumPowers r n + r ^ n

theorem geometric_series (r : Int) (n : Nat) : (r - 1) * sumPowers r n = r ^ n - 1 := by
  induction n <;> grind [sumPowers]
