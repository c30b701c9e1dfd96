-- The cubes of three consecutive integers add up to a multiple of 9.

theorem nine_divides_three_cubes (n : Int) : 9 ∣ n ^ 3 + (n + 1) ^ 3 + (n + 2) ^ 3 := by
  sorry
