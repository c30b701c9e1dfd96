-- The Fibonacci numbers before the nth add up to one less than the one after it.

def fibonacci : Nat → Nat
  | 0 => 0
  | 1 => 1
  | n + 2 => fibonacci n + fibonacci (n + 1)

def sumFibonacci : Nat → Nat
  | 0 => 0
  | n + 1 => sumFibonacci n + fibonacci n

theorem sum_of_fibonacci (n : Nat) : sumFibonacci n + 1 = fibonacci (n + 1) := by
  induction n <;> grind [sumFibonacci, fibonacci]
