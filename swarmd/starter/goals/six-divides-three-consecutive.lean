-- The product of three consecutive integers is a multiple of 6.

theorem six_divides_three_consecutive (n : Int) : 6 ∣ n * (n + 1) * (n + 2) := by
  sorry
