-- Keeping every other item of a list keeps half of them, rounded up.

def everyOther : List Nat → List Nat
  | [] => []
  | [x] => [x]
  | x :: _ :: xs => x :: everyOther xs

theorem every_other_halves (xs : List Nat) : (everyOther xs).length = (xs.length + 1) / 2 := by
  fun_induction everyOther <;> grind
