-- A number and its fifth power end in the same decimal digit.

theorem fifth_power_last_digit (n : Nat) : n ^ 5 % 10 = n % 10 := by
  have digits : ∀ d < 10, d ^ 5 % 10 = d := by decide
  rw [Nat.pow_mod, digits _ (Nat.mod_lt n (by decide))]
