-- Of all rectangles with a given perimeter, the square has the largest area.

theorem square_beats_rectangle (a b : Int) : 4 * (a * b) ≤ (a + b) ^ 2 := by
  sorry
