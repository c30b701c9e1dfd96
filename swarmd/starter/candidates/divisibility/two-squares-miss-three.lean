-- A sum of two squares never leaves remainder 3 when divided by 4.

theorem two_squares_miss_three (a b : Nat) : (a ^ 2 + b ^ 2) % 4 ≠ 3 := by
  have residues : ∀ r < 4, ∀ s < 4, (r ^ 2 % 4 + s ^ 2 % 4) % 4 ≠ 3 := by decide
  rw [Nat.add_mod, Nat.pow_mod a, Nat.pow_mod b]
  exact residues _ (by omega) _ (by omega)
