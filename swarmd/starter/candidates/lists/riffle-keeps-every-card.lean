-- Riffling two piles of cards together gives a pile as large as both.

def riffle : List Nat → List Nat → List Nat
  | x :: xs, y :: ys => x :: y :: riffle xs ys
  | [], ys => ys
  | xs, [] => xs

theorem riffle_keeps_every_card (xs ys : List Nat) : (riffle xs ys).length = xs.length + ys.length := by
  fun_induction riffle <;> grind
