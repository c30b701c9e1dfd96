-- The sum of the first n cubes is the square of n (n + 1) / 2.

def sumCubes : Nat → Nat
  | 0 => 0
  | n + 1 => sumCubes n + (n + 1) ^ 3

theorem sum_of_cubes (n : Nat) : 4 * sumCubes n = (n * (n + 1)) ^ 2 := by
  induction n <;> grind [sumCubes]
