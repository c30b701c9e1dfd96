-- The square of an odd number is one more than a multiple of 8.

theorem odd_square_mod_eight (n : Nat) (odd : n % 2 = 1) : n ^ 2 % 8 = 1 := by
  have residues : ∀ r < 8, r % 2 = 1 → r ^ 2 % 8 = 1 := by decide
  rw [Nat.pow_mod]
  exact residues _ (by omega) (by omega)
