-- For every n, 3 ^ (2n + 1) + 2 ^ (n + 2) is a multiple of 7.

theorem seven_divides_mixed_powers (n : Nat) : 7 ∣ 3 ^ (2 * n + 1) + 2 ^ (n + 2) := by
  induction n <;> grind
