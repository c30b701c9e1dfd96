-- A square leaves remainder 0 or 1 when divided by 4.

theorem square_mod_four (n : Nat) : n ^ 2 % 4 = 0 ∨ n ^ 2 % 4 = 1 := by
  sorry
