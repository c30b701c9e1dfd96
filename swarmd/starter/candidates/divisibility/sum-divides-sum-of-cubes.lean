-- The sum of two integers divides the sum of their cubes.

theorem sum_divides_sum_of_cubes (a b : Int) : a + b ∣ a ^ 3 + b ^ 3 := by
  exact ⟨a ^ 2 - a * b + b ^ 2, by grind⟩
