-- The sum of k · k! over all k below n is one less than n!.

def factorialOf : Nat → Nat
  | 0 => 1
  | n + 1 => (n + 1) * factorialOf n

def sumWeightedFactorials : Nat → Nat
  | 0 => 0
  | n + 1 => sumWeightedFactorials n + n * factorialOf n

theorem weighted_factorials (n : Nat) : sumWeightedFactorials n + 1 = factorialOf n := by
  induction n <;> grind [sumWeightedFactorials, factorialOf]
