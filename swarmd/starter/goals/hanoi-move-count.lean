-- Moving a Tower of Hanoi of n discs by the recursive method takes one move fewer than 2 ^ n.

def hanoiMoves : Nat → Nat
  | 0 => 0
  | n + 1 => hanoiMoves n + 1 + hanoiMoves n

theorem hanoi_move_count (n : Nat) : hanoiMoves n + 1 = 2 ^ n := by
  sorry
